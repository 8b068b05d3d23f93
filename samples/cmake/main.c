#include "board.h"
#include "cmm_runtime.h"

#include "blink.h"

#define SYSTICK ((volatile uint32_t *)0xE000E010)
enum { CONTROL, RELOAD, CYCLES_PER_MS = 25000 };

static uint64_t heap[256];

void SysTick_Handler(void) { cmm_tick(1); }

void flash_lamp(const char *lamp, float brightness) {
    board_print(lamp);
    board_print(" ");
    board_print_u32((uint32_t)(100 * brightness));
    board_print("%\n");
}

int main(void) {
    cmm_init(heap, sizeof heap);
    cmm_start(lamps, 0);
    SYSTICK[RELOAD] = CYCLES_PER_MS - 1;
    SYSTICK[CONTROL] = 7;
    for (;;) {
        /* The rest of the firmware's work goes here. The next tick ends any wait. */
        if (cmm_poll() != 0) __asm__ volatile("wfi");
    }
}
