/* A low thread wakes two high ones, while a tick strikes at every instruction and wakes a middle one. That makes the same
   calls, so by then the high ones must have run: none may be left half woken by the thread that has been pre-empted. */
#include "hosts.h"

enum { BY_SIGNAL, BY_SEND, BY_SEND_FROM_OUTSIDE, BY_CLOSE, BY_CANCEL, WAYS };
enum { STEPS = 700 };

static uint32_t way, semaphore, channel, strikes, highs[2];
static volatile uint32_t is_armed, is_checked, woken;

static void on_tick(void) {
    REGISTER(0xE000E014) = 24999, REGISTER(0xE000E018) = 0;
    /* A short period has pended it again. */
    REGISTER(0xE000ED04) = 1 << 25;
    if (is_armed) is_armed = 0, cmm_sem_signal(strikes);
}

static void wake_both(void) {
    for (int i = 0; i < 2; i++) {
        if (way == BY_SIGNAL) cmm_sem_signal(semaphore);
        if (way == BY_SEND) cmm_chan_send(channel, 1, 0);
        if (way == BY_SEND_FROM_OUTSIDE) cmm_try_send(channel, 1);
        if (way == BY_CLOSE) cmm_chan_close(channel);
        if (way == BY_CANCEL) cmm_thread_cancel(highs[i]);
    }
}

static uint32_t high(void *bit) {
    uint32_t value = 0;
    cmm_status status = way == BY_SIGNAL ? cmm_sem_wait(semaphore, CMM_FOREVER) : cmm_chan_recv(channel, &value, CMM_FOREVER);
    EXPECT(status == (way == BY_CLOSE ? CMM_CLOSED : way == BY_CANCEL ? CMM_CANCELLED : CMM_OK));
    EXPECT(value == (way == BY_SEND || way == BY_SEND_FROM_OUTSIDE));
    __atomic_fetch_or(&woken, (uint32_t)bit, __ATOMIC_RELAXED);
    return 0;
}

static uint32_t middle(void *unused) {
    while (cmm_sem_wait(strikes, CMM_FOREVER) == CMM_OK) {
        wake_both();
        EXPECT(woken == 3);
        is_checked = 1;
    }
    return 0;
}

static uint32_t low(void *unused) {
    strikes = cmm_sem_new(0);
    cmm_thread_spawn(middle, 0, 512, 2);
    for (way = 0; way < WAYS; way++) {
        for (uint32_t step = 0; step < STEPS; step++) {
            semaphore = cmm_sem_new(0), channel = cmm_chan_new(0), woken = is_checked = 0;
            highs[0] = cmm_thread_spawn(high, (void *)1, 512, 5), highs[1] = cmm_thread_spawn(high, (void *)2, 512, 4);
            __asm__ volatile("cpsid i");
            REGISTER(0xE000E014) = 8 + step, REGISTER(0xE000E018) = 0, is_armed = 1;
            __asm__ volatile("cpsie i");
            wake_both();
            while (!is_checked) {}
            for (int i = 0; i < 2; i++) EXPECT(cmm_thread_join(highs[i], NULL, CMM_FOREVER) == CMM_OK);
            cmm_sem_free(semaphore), cmm_chan_free(channel);
        }
    }
    board_print("ok\n");
    board_exit(0);
}

int main(void) {
    prepare_host();
    cmm_thread_spawn(low, 0, 1024, 0);
    run_host();
}
