/* What the firmware with threads in C shares. */
#include "board.h"
#include "cmm_runtime.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define EXPECT(condition) ((condition) ? (void)0 : fail(__LINE__))

static inline void fail(int line) {
    board_print("failed at line ");
    board_print_u32(line);
    board_exit(1);
}

void cmm_write(const char *text, size_t length) {
    while (length--) board_print((char[]){*text++, 0});
}

void cmm_exit(int status) { board_exit(status); }

/* Short ticks keep the tests quick. */
static inline void start_ticks(void) { REGISTER(0xE000E014) = 9999, REGISTER(0xE000E010) = 7; }

/* Holds a pattern in s16 to s31, and a rounding mode in FPSCR, across `action`. */
static __attribute__((noinline, unused)) void holding_floats(uint32_t seed, void (*action)(void)) {
#ifdef __ARM_FP
    uint32_t outer[16], given[16], found[16], outer_status, status;
    for (int i = 0; i < 16; i++) given[i] = seed * 100 + i;
    __asm__ volatile("vstm %1, {s16-s31}; vmrs %0, fpscr" : "=r"(outer_status) : "r"(outer) : "memory");
    __asm__ volatile("vldm %0, {s16-s31}; vmsr fpscr, %1" : : "r"(given), "r"(seed % 4 << 22) : "memory");
    action();
    __asm__ volatile("vstm %1, {s16-s31}; vmrs %0, fpscr" : "=r"(status) : "r"(found) : "memory");
    __asm__ volatile("vldm %0, {s16-s31}; vmsr fpscr, %1" : : "r"(outer), "r"(outer_status) : "memory");
    for (int i = 0; i < 16; i++) EXPECT(found[i] == given[i]);
    EXPECT((status >> 22 & 3) == seed % 4);
#else
    action();
#endif
}
