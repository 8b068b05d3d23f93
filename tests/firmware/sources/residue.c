/* Says whether `reverse` leaves any word of its key in a core register, an s register or the stack below sp. */
#include "board.h"

#define MARK 0x5ec2e700u
enum { CORE = 5, SINGLES = 16, STACK = 64 };

static uint32_t key[21], seen[CORE + SINGLES + STACK];

__attribute__((naked)) static void call_and_look(uint32_t *key, uint32_t *seen, uint32_t extra) {
    __asm__("push {r4, lr}; mov r4, r1; vmov s0, r2; movs r2, #0; bl reverse;"
            "stm r4!, {r0-r3, r12}; vstm r4!, {s0-s15};"
            "sub r0, sp, #256; 1: ldr r1, [r0], #4; str r1, [r4], #4; cmp sp, r0; bne 1b; pop {r4, pc}");
}

static void report(uint32_t first, uint32_t count) {
    uint32_t found = 0;
    for (uint32_t i = first; i < first + count; i++) found |= (seen[i] & ~0xffu) == MARK;
    board_print(found ? "dirty " : "clean ");
}

int main(void) {
    for (uint32_t i = 0; i < 20; i++) key[i] = MARK + i;
    call_and_look(key, seen, MARK);
    report(0, CORE);
    report(CORE, SINGLES);
    report(CORE + SINGLES, STACK);
    return 0;
}
