/* A task that ranks below the runtime's ticks or sends, and is pre-empted at every instruction by a thread that then keeps
   yielding. That must see the sleeper or the receiver wake, once the call has had any effect. */
#include "checks.h"
#include "kernel.h"

enum { OUTSIDER, RUNTIME };
enum { STEPS = 250, TURNS = 5 };

static uint64_t heap[1024];
static uint32_t channel, strikes;
static volatile uint32_t step, is_sending, is_armed, is_called, is_woken;

void cmm_wake(void) { kernel_notify(RUNTIME); }

void SysTick_Handler(void) {
    REGISTER(0xE000E014) = 0xffffff, REGISTER(0xE000E018) = 0, REGISTER(0xE000ED04) = 1 << 25;
    if (is_armed) is_armed = 0, cmm_sem_signal(strikes);
}

static void outsider(uint32_t unused) {
    for (;;) {
        kernel_wait(CMM_FOREVER);
        __asm__ volatile("cpsid i");
        REGISTER(0xE000E014) = 4 + step, REGISTER(0xE000E018) = 0, is_armed = 1;
        __asm__ volatile("cpsie i");
        if (is_sending) cmm_try_send(channel, 1); else cmm_tick(1);
        is_called = 1;
        cmm_sem_signal(strikes);
    }
}

static uint32_t waiter(void *unused) {
    cmm_chan_recv(channel, NULL, is_sending ? CMM_FOREVER : 1);
    return is_woken = 1;
}

static uint32_t judge(void *unused) {
    for (is_sending = 0; is_sending < 2; is_sending++) {
        for (step = 0; step < STEPS; step++) {
            is_called = is_woken = 0;
            uint32_t start = cmm_now_ms(), thread = cmm_thread_spawn(waiter, 0, 512, 0);
            cmm_thread_yield();
            kernel_notify(OUTSIDER);
            cmm_sem_wait(strikes, CMM_FOREVER);
            if (is_sending) cmm_try_send(channel, 2);
            for (int turn = 0; turn < TURNS; turn++) cmm_thread_yield();
            EXPECT(is_woken || (!is_sending && cmm_now_ms() == start));
            cmm_sem_wait(strikes, CMM_FOREVER);
            EXPECT(is_called && cmm_thread_join(thread, NULL, CMM_FOREVER) == CMM_OK);
        }
    }
    board_print("ok\n");
    board_exit(0);
}

static void poll(uint32_t unused) {
    for (;;) kernel_wait(cmm_poll());
}

int main(void) {
    kernel_create(OUTSIDER, outsider), kernel_create(RUNTIME, poll);
    cmm_init(heap, sizeof heap);
#ifdef USES_TASKS
    cmm_use_tasks();
#endif
    channel = cmm_chan_new(0), strikes = cmm_sem_new(0);
    cmm_thread_spawn(judge, 0, 1024, 0);
    kernel_start();
}
