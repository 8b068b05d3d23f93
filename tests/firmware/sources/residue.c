/* Calls each procedure of residue.cmm with several keys. Prints its name, the stack that it wrote, and each place
 * that differs from key to key afterwards. */
#include "board.h"

enum { KEYS = 4, BUFFER_WORDS = 64, STACK_WORDS = 2048, PAINT = 0x5a5a5a5a };

struct snapshot {
    uint32_t core[14]; /* r0-r12, lr */
    uint32_t apsr, fpscr, singles[16], stack[STACK_WORDS];
};
static const char *const core_names[] = {"r0", "r1", "r2", "r3", "r4",  "r5",  "r6",
                                         "r7", "r8", "r9", "r10", "r11", "r12", "lr"};
#define ROUNDS_TO_ZERO 0x00c00000

uint32_t sum_of_six(uint32_t a, uint32_t b, uint32_t c, uint32_t d, uint32_t e, uint32_t f) { return a + b + c + d + e + f; }

uint32_t add_bytes(uint32_t a, uint32_t b) {
#ifdef __ARM_FEATURE_SIMD32
    __asm__ volatile("uadd8 %0, %0, %1" : "+r"(a) : "r"(b));
#endif
    return a ^ b;
}

void scatter(const uint32_t *key) {
    volatile uint32_t copy[48];
    for (int i = 0; i < 48; i++) copy[i] = key[i];
    (void)copy[0];
#ifdef __ARM_FP
    __asm__ volatile("vldm %0, {s0-s15}; vcmp.f32 s0, s1" ::"r"(key) : "d0", "d1", "d2", "d3", "d4", "d5", "d6", "d7");
#endif
}

/* Paints the registers and the stack, calls the procedure with p, q, r and three words of paint, and records them. */
__attribute__((naked)) static void observe(uint32_t *p, void (*procedure)(void), struct snapshot *after) {
    __asm__("   push {r2, r4-r11, lr}\n"
            "   mov r12, r1\n"
            "   mov r3, #0x5a5a5a5a\n"
            "   mov r4, r3\n"
            "   push {r3, r4}\n"
            "   sub r1, sp, #8192\n"
            "1: str r3, [r1], #4\n"
            "   cmp sp, r1\n"
            "   bne 1b\n"
            "   .irp register, r5, r6, r7, r8, r9, r10, r11\n"
            "   mov \\register, r3\n"
            "   .endr\n"
#ifdef __ARM_FP
            "   mov r1, #0x00c00000\n"
            "   vmsr fpscr, r1\n"
            "   .irp register, d0, d1, d2, d3, d4, d5, d6, d7\n"
            "   vmov \\register, r3, r3\n"
            "   .endr\n"
#endif
#ifdef __ARM_FEATURE_SIMD32
            "   mov r1, #0\n"
            "   msr APSR_nzcvqg, r1\n"
#endif
            "   add r1, r0, #256\n"
            "   add r2, r0, #512\n"
            "   blx r12\n"
            "   str r0, [sp]\n"
            "   ldr r0, [sp, #8]\n"
            "   add r0, #4\n"
            "   stm r0!, {r1-r12, lr}\n"
            "   ldr r1, [sp]\n"
            "   str r1, [r0, #-56]\n"
            "   mrs r1, APSR\n"
            "   str r1, [r0], #8\n"
#ifdef __ARM_FP
            "   vmrs r1, fpscr\n"
            "   str r1, [r0, #-4]\n"
            "   vstm r0, {s0-s15}\n"
#endif
            "   add r0, #64\n"
            "   sub r1, sp, #8192\n"
            "2: ldr r2, [r1], #4\n"
            "   str r2, [r0], #4\n"
            "   cmp sp, r1\n"
            "   bne 2b\n"
            "   add sp, #12\n"
            "   pop {r4-r11, pc}\n");
}

static struct snapshot seen[KEYS];

/* Names a place if any of its words, given as they are in the first snapshot, is not the same in all. */
static void name_if_differs(const char *name, const uint32_t *words, int count) {
    uint32_t differences = 0;
    for (int key = 1; key < KEYS; key++)
        for (int i = 0; i < count; i++) differences |= words[i] ^ words[key * sizeof *seen / 4 + i];
    if (differences) board_print(" "), board_print(name);
}

static uint32_t results;

static void report(const char *name, void (*procedure)(void)) {
    static uint32_t buffers[3 * BUFFER_WORDS];
    for (int key = 0; key < KEYS; key++) {
        /* An odd key is the complement of the one before, which turns comparisons round. */
        for (uint32_t i = 0, state = 99 + key / 2; i < BUFFER_WORDS; i++) {
            state = state * 1103515245 + 12345;
            buffers[i] = key % 2 ? ~state : state;
        }
        observe(buffers, procedure, &seen[key]);
        for (int i = BUFFER_WORDS; i < 3 * BUFFER_WORDS; i++) results = results * 31 + buffers[i];
    }
    int untouched = 0;
    while (untouched < STACK_WORDS && seen->stack[untouched] == PAINT) untouched++;
    board_print(name), board_print(" "), board_print_u32(4 * (STACK_WORDS - untouched));
    for (int i = 0; i < 14; i++) name_if_differs(core_names[i], &seen->core[i], 1);
    name_if_differs("APSR", &seen->apsr, 1);
    name_if_differs("FPSCR", &seen->fpscr, 1);
    name_if_differs("s0", seen->singles, 1);
    name_if_differs("s1-s15", seen->singles + 1, 15);
    name_if_differs("stack", seen->stack, STACK_WORDS);
    for (int i = 4; i < 12; i++)
        if (seen->core[i] != PAINT) board_print(" destroys-"), board_print(core_names[i]);
#ifdef __ARM_FP
    if ((seen->fpscr & ROUNDS_TO_ZERO) != ROUNDS_TO_ZERO) board_print(" destroys-rounding");
#endif
    board_print("\n");
}

/* The test writes entries.h, with an ENTRY for each procedure. */
int main(void) {
#define ENTRY(name) { void name(void); report(#name, name); }
#include "entries.h"
    board_print_hex(results);
    return 0;
}
