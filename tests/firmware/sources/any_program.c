/* Hosts a one-file program whose main has been renamed. */
#include "board.h"
#include "cmm_runtime.h"

#define SYSTICK ((volatile uint32_t *)0xE000E010)

CMM_PROC(app);
static uint64_t heap[16384];

void cmm_write(const char *text, size_t length) {
    while (length--) board_print((char[]){*text++, 0});
}

void cmm_exit(int status) { board_exit(status); }

void SysTick_Handler(void) { cmm_tick(1); }

int main(void) {
    cmm_init(heap, sizeof heap);
    cmm_use_vector(-2);
    SYSTICK[1] = 24999, SYSTICK[2] = 0, SYSTICK[0] = 7;
    cmm_run(app, 0);
    return 0;
}
