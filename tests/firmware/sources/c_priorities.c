/* Threads in C, of three priorities. */
#include "hosts.h"

static uint32_t wake_middle, wake_high, from_tick;
static volatile uint32_t laps, ticks_seen;
static char order[16], *next = order;

static void on_tick(void) {
    if (from_tick) cmm_sem_signal(from_tick);
}

static void wait_high(void) { EXPECT(cmm_sem_wait(wake_high, CMM_FOREVER) == CMM_OK); }
static void wait_tick(void) { EXPECT(cmm_sem_wait(from_tick, 5) == CMM_OK); }

static uint32_t high(void *unused) {
    for (int i = 0; i < 2; i++) {
        holding_floats(5, wait_high);
        *next++ = 'h';
    }
    return 5;
}

static uint32_t middle(void *unused) {
    for (;;) {
        if (cmm_sem_wait(wake_middle, CMM_FOREVER) == CMM_CANCELLED) return 2;
        *next++ = 'm';
        uint32_t old = cmm_raise_priority(5);
        EXPECT(!cmm_may_block());
        cmm_sem_signal(wake_high);
        *next++ = 'M';
        cmm_restore_priority(old);
        *next++ = 'n';
    }
}

static uint32_t periodic(void *unused) {
    for (uint32_t due = cmm_now_ms() + 2; laps < 20; due += 2, laps++) {
        EXPECT(cmm_thread_sleep_until(due) == CMM_OK && cmm_now_ms() == due);
    }
    return 0;
}

static uint32_t ticked(void *unused) {
    for (; ticks_seen < 30; ticks_seen++) holding_floats(ticks_seen, wait_tick);
    return 0;
}

static void never_yield(void) {
    while (laps < 20 || ticks_seen < 30) {}
}

/* Ticks that grow longer fall all over the switches between C stacks, at two priorities. */
enum { SWEPT_TICKS = 1000 };
static volatile uint32_t swept;

static void nap(void) { EXPECT(cmm_thread_sleep_ms(1) == CMM_OK); }

static uint32_t sweeper(void *unused) {
    for (; swept < SWEPT_TICKS; swept++) REGISTER(0xE000E014) = 4000 + swept, holding_floats(swept, nap);
    return 0;
}

static uint32_t yielder(void *seed) {
    while (swept < SWEPT_TICKS) holding_floats((uint32_t)seed, cmm_thread_yield);
    return 0;
}

static void sweep_at(uint32_t priority) {
    swept = 0;
    uint32_t old = cmm_raise_priority(7);
    uint32_t threads[] = {cmm_thread_spawn(sweeper, 0, 1024, 5), cmm_thread_spawn(yielder, (void *)1, 1024, priority),
                          cmm_thread_spawn(yielder, (void *)2, 1024, priority)};
    cmm_restore_priority(old);
    for (int i = 0; i < 3; i++) EXPECT(cmm_thread_join(threads[i], NULL, CMM_FOREVER) == CMM_OK);
}

#ifdef KERNEL
static uint32_t signalled(void *semaphore) {
    static uint32_t place;
    EXPECT(cmm_sem_wait((uint32_t)semaphore, CMM_FOREVER) == CMM_OK);
    return ++place;
}

static void interrupt_with_middle(void) {
    before_waking = 0;
    cmm_sem_signal(wake_middle);
}
#endif

static uint32_t low(void *unused) {
    uint32_t result = 0;
    wake_middle = cmm_sem_new(0), wake_high = cmm_sem_new(0);
    uint32_t at_5 = cmm_thread_spawn(high, 0, 1024, 5), at_2 = cmm_thread_spawn(middle, 0, 512, 2);
    cmm_sem_signal(wake_middle);
    *next++ = 'l';
    uint32_t old = cmm_raise_priority(2);
    cmm_sem_signal(wake_middle);
    *next++ = 'L';
    cmm_restore_priority(old);
    EXPECT(cmm_thread_join(at_5, &result, 0) == CMM_OK && result == 5);
    cmm_thread_cancel(at_2);
    EXPECT(cmm_thread_join(at_2, &result, 0) == CMM_OK && result == 2);

    from_tick = cmm_sem_new(0);
    cmm_thread_detach(cmm_thread_spawn(periodic, 0, 512, 5));
    cmm_thread_detach(cmm_thread_spawn(ticked, 0, 1024, 2));
    holding_floats(3, never_yield);
    EXPECT(cmm_thread_sleep_ms(3) == CMM_OK);
    sweep_at(0), sweep_at(2);
#ifdef KERNEL
    /* The middle task pre-empts this one just before it can resume the high one. */
    at_5 = cmm_thread_spawn(signalled, (void *)wake_high, 512, 5);
    at_2 = cmm_thread_spawn(signalled, (void *)wake_middle, 512, 2);
    before_waking = interrupt_with_middle;
    cmm_sem_signal(wake_high);
    EXPECT(cmm_thread_join(at_5, &result, 0) == CMM_OK && result == 1);
    EXPECT(cmm_thread_join(at_2, &result, 0) == CMM_OK && result == 2);
    /* The manual's figure. */
    for (int priority = 0; priority < TASKS; priority++) EXPECT(kernel_stack_bytes(priority) <= 768);
#endif
    board_print(order);
    board_exit(0);
}

int main(void) {
    prepare_host();
    cmm_thread_detach(cmm_thread_spawn(low, 0, 1024, 0));
    run_host();
}
