/* Each promise of cmm_runtime.h, then a sender that the threads' own task pre-empts at every instruction. */
#include <string.h>

#include "board.h"
#include "cmm_runtime.h"

#define EXPECT(condition) ((condition) ? (void)0 : board_exit(__LINE__))
#define TIMER ((volatile uint32_t *)0x40000000)
#define NVIC_ENABLE (*(volatile uint32_t *)0xE000E100)

CMM_PROC(count_turns);
CMM_PROC(nap);
CMM_PROC(take_permit);
CMM_PROC(set_up);
CMM_PROC(selector);
CMM_PROC(keep_box);
void collect_from_c(void), wait_in_c(void);
extern volatile uint32_t turns, semaphore, shared, nudge, received;

static uint64_t heap[1024];
static volatile uint32_t wakes, fired;

void cmm_wake(void) { wakes++; }

static uint32_t basepri(void) {
    uint32_t value;
    __asm__ volatile("mrs %0, basepri" : "=r"(value));
    return value;
}

static void set_basepri(uint32_t value) { __asm__ volatile("msr basepri, %0" : : "r"(value)); }

/* QEMU would leave a WFI whatever BASEPRI is, though a chip would not. */
void cmm_idle(void) {
    EXPECT(basepri() == 0);
    cmm_tick(1);
}

void cmm_exit(int status) {
    EXPECT(status == 70 && strcmp(cmm_last_panic, "blocking outside a thread") == 0);
    board_print("ok");
    board_exit(0);
}

/* The selectors that have been served leave and come back, and one more is served elsewhere. */
void TIMER0_IRQHandler(void) {
    TIMER[0] = 0, TIMER[3] = 1;
    cmm_try_send(nudge, 0);
    while (cmm_poll() == 0) {}
    fired = 1;
}

static void sweep(void) {
    for (int i = 0; i < 4; i++) EXPECT(cmm_start(selector, i));
    EXPECT(cmm_poll() == CMM_FOREVER);
    NVIC_ENABLE = 1 << 8;
    for (uint32_t step = 0; step < 1200; step++) {
        fired = received = 0;
        TIMER[2] = 1000000, TIMER[1] = 1 + step / 2, TIMER[0] = 9;
        if (step & 1) __asm__ volatile("nop");
        for (uint32_t value = 1; value < 8; value *= 2) EXPECT(cmm_try_send(shared, value));
        while (!fired) {}
        while (cmm_poll() == 0) {}
        EXPECT(received == 7);
    }
}

int main(void) {
    cmm_init(heap, 16);
    EXPECT(!cmm_start(nap, 1));
    cmm_init((char *)heap + 3, sizeof heap - 5);
    EXPECT(cmm_poll() == CMM_FOREVER);
    EXPECT(cmm_run(set_up, 4) == 5);

    EXPECT(cmm_start(count_turns, 2) && cmm_start(count_turns, 1) && turns == 0);
    EXPECT(cmm_poll() == 0 && turns == 2);
    EXPECT(cmm_run(count_turns, 1) == 0 && turns == 4);
    EXPECT(cmm_poll() == CMM_FOREVER);

    set_basepri(0x40);
    cmm_run(nap, 2);
    EXPECT(turns == 5 && basepri() == 0x40);
    set_basepri(0);

    EXPECT(cmm_start(nap, 30) && cmm_start(take_permit, 0) && cmm_poll() == 30);
    wakes = turns = 0;
    cmm_tick(29);
    EXPECT(wakes == 0 && cmm_poll() == 1);
    cmm_tick(2);
    EXPECT(wakes == 1 && cmm_poll() == CMM_FOREVER && turns == 1);

    EXPECT(cmm_start(keep_box, 40) && cmm_poll() == CMM_FOREVER);
    collect_from_c();
    wakes = 0;
    cmm_sem_signal(semaphore);
    cmm_sem_signal(semaphore);
    EXPECT(wakes == 2 && cmm_poll() == CMM_FOREVER && turns == 42);

    sweep();
    EXPECT(cmm_last_panic == NULL);
    wait_in_c();
    return 1;
}
