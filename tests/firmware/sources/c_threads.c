/* Each call of cmm_runtime.h, in threads of priority 0. */
#include "checks.h"

CMM_PROC(application);
CMM_PROC(heap_in_use);
static uint64_t heap[2048];
static uint32_t channels[2], gate;

void SysTick_Handler(void) {
    EXPECT(!cmm_may_block());
    cmm_tick(1);
}

void HAL_Delay(uint32_t ms) {
    uint32_t end = cmm_now_ms() + ms;
    while ((int32_t)(cmm_now_ms() - end) < 0)
        if (cmm_may_block()) cmm_thread_sleep_until(end);
}

uint32_t read_sensor(void *offset) {
    HAL_Delay(10);
    return 40 + (uint32_t)offset;
}

static void nap(void) { EXPECT(cmm_thread_sleep_ms(2) == CMM_OK); }

static uint32_t napper(void *seed) {
    holding_floats((uint32_t)seed, nap);
    holding_floats((uint32_t)seed + 1, cmm_thread_yield);
    return (uint32_t)seed;
}

static uint32_t producer(void *count) {
    for (uint32_t i = 1; i <= (uint32_t)count; i++) EXPECT(cmm_chan_send(channels[1], i, CMM_FOREVER) == CMM_OK);
    cmm_chan_close(channels[1]);
    return 0;
}

static uint32_t doomed(void *unused) {
    EXPECT(cmm_sem_wait(gate, CMM_FOREVER) == CMM_CANCELLED);
    nap();
    return 5;
}

/* Its calls never have to wait. */
static uint32_t busy(void *unused) {
    for (;; cmm_thread_yield()) {
        cmm_sem_signal(gate);
        if (cmm_sem_wait(gate, CMM_FOREVER) == CMM_CANCELLED) return 6;
    }
}

static uint32_t cancelled(cmm_function *function) {
    uint32_t result = 0, thread = cmm_thread_spawn(function, 0, 1024, 0);
    EXPECT(cmm_thread_join(thread, &result, 2) == CMM_TIMEOUT);
    cmm_thread_cancel(thread);
    EXPECT(cmm_thread_join(thread, &result, CMM_FOREVER) == CMM_OK);
    return result;
}

static uint32_t principal(void *argument) {
    uint32_t value = 0, sum = 0, first = cmm_thread_spawn(napper, (void *)1, 1024, 0);
    uint32_t second = cmm_thread_spawn(napper, (void *)2, 1024, 0);
    EXPECT(cmm_thread_join(first, &value, CMM_FOREVER) == CMM_OK && value == 1);
    EXPECT(cmm_thread_join(second, NULL, 100) == CMM_OK);
    EXPECT(cmm_thread_spawn(napper, 0, sizeof heap, 0) == 0 && cmm_thread_spawn(napper, 0, SIZE_MAX, 0) == 0);

    uint32_t start = cmm_now_us();
    EXPECT(cmm_thread_sleep_until_us(start + 1500) == CMM_OK && cmm_now_us() - start == 2000);
    EXPECT(cmm_thread_sleep_us(1500) == CMM_OK && cmm_now_us() - start == 5000);

    size_t index = 9;
    channels[0] = cmm_chan_new(1), channels[1] = cmm_chan_new(0), gate = cmm_sem_new(0);
    EXPECT(cmm_chan_recv(channels[0], &value, 0) == CMM_TIMEOUT && cmm_chan_send(channels[1], 1, 2) == CMM_TIMEOUT);
    EXPECT(cmm_chan_select(channels, 2, &index, &value, 2) == CMM_TIMEOUT && index == 9 && value == 1);
    cmm_thread_detach(cmm_thread_spawn(producer, (void *)10, 512, 0));
    EXPECT(cmm_chan_select(channels, 2, &index, &sum, CMM_FOREVER) == CMM_OK && index == 1);
    while (cmm_chan_recv(channels[1], &value, CMM_FOREVER) == CMM_OK) sum += value;
    EXPECT(sum == 55 && cmm_chan_send(channels[1], 1, 5) == CMM_CLOSED);
    EXPECT(cmm_chan_select(channels, 2, NULL, NULL, 5) == CMM_CLOSED);

    EXPECT(cmm_sem_wait(gate, 2) == CMM_TIMEOUT && cancelled(doomed) == 5 && cancelled(busy) == 6);
    cmm_chan_free(channels[0]), cmm_chan_free(channels[1]), cmm_sem_free(gate);
    return (uint32_t)argument;
}

static void run(void) {
    uint32_t before = cmm_run(heap_in_use, 0);
    EXPECT(cmm_thread_run(principal, (void *)7, 1024) == 7);
    EXPECT(cmm_run(heap_in_use, 0) == before);
    EXPECT(cmm_run(application, 0) == 0);
}

int main(void) {
    start_ticks();
    HAL_Delay(2);
    cmm_init(heap, sizeof heap);
    holding_floats(7, run);
    board_print("ok\n");
    return 0;
}
