/* Prints how much machine stack one call of mix takes. */
#include "board.h"

uint32_t mix(uint32_t, uint32_t);

int main(void) {
    volatile uint32_t *sp;
    __asm__ volatile("mov %0, sp" : "=r"(sp));
    for (int i = 1; i <= 256; i++) sp[-i] = 0xa5a5a5a5;
    mix(6, 7);
    int words = 256;
    while (words > 0 && sp[-words] == 0xa5a5a5a5) words--;
    board_print_u32(4 * words);
    return 0;
}
