/* Calls ROUTINE on each WORDS of CASES, and prints what it leaves. Only X25519 takes more than the first argument. */
#include "board.h"

void ROUTINE(uint32_t *first, uint32_t *second, uint32_t *third);

static uint32_t words[] = {CASES};

int main(void) {
    *(volatile uint32_t *)0xE000ED88 |= 0xFu << 20; /* CPACR: turn the FPU on */
    __asm__ volatile("dsb; isb");
    for (uint32_t *data = words; data != words + sizeof words / 4; data += WORDS) {
        ROUTINE(data, data + 8, data + 16);
        for (int i = 0; i < WORDS; i++) board_print_hex(data[i]);
    }
    return 0;
}
