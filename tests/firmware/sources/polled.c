/* With TASK, PendSV at the lowest priority stands for an RTOS task: SysTick pre-empts it, and only cmm_wake or its own
   timeout resumes it. */
#include "board.h"
#include "cmm_runtime.h"

#include "polled.h"

#define SYSTICK ((volatile uint32_t *)0xE000E010)
#define ICSR (*(volatile uint32_t *)0xE000ED04)
#define PENDSV_PRIORITY (*(volatile uint8_t *)0xE000ED22)

volatile uint32_t readings;
static uint32_t next_reading = 1;
static uint64_t heap[256];

#ifdef TASK
static volatile uint32_t timeout;

void cmm_wake(void) { ICSR = 1u << 28; }

void PendSV_Handler(void) {
    uint32_t wait;
    while ((wait = cmm_poll()) == 0) {}
    timeout = wait == CMM_FOREVER ? 0 : wait;
}
#endif

void SysTick_Handler(void) {
    cmm_tick(1);
    if (readings && cmm_try_send(readings, next_reading)) next_reading++;
#ifdef TASK
    if (timeout && --timeout == 0) cmm_wake();
#endif
}

int main(void) {
    PENDSV_PRIORITY = 0xff;
    cmm_init(heap, sizeof heap);
    cmm_start(adder, 200);
    SYSTICK[1] = 2499, SYSTICK[0] = 7;
    for (;;) {
#ifdef SUPERLOOP
        if (cmm_poll() == 0) continue;
#endif
        __asm__ volatile("wfi");
    }
}
