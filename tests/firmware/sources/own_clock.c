/* The clock is the MPS2's prescaled counter, cut down to BITS, and the alarm is its timer 1. The counter steps every GRAIN
   cycles, which the runtime is told is HZ. */
#include "board.h"
#include "cmm_runtime.h"

#include "own_clock.h"

#define COUNTER ((volatile uint32_t *)0x40028018)
#define ALARM ((volatile uint32_t *)0x40001000)
#define NVIC_ENABLE (*(volatile uint32_t *)0xE000E100)
#define VTOR (*(void (*volatile *volatile *)(void))0xE000ED08)

#define EXPECT(condition) if (!(condition)) board_print_hex(__LINE__), board_exit(1)

/* In counts: the runtime's own time, and the alarm's phase. */
#define LATENCY (2000 / GRAIN + 4)

static uint64_t heap[256];
static void (*volatile vectors[32])(void) __attribute__((aligned(128)));
static uint32_t first_forecast, wakes;

uint32_t cmm_clock_count(void) { return COUNTER[0] & UINT32_MAX >> (32 - BITS); }

void cmm_clock_alarm(uint32_t counts) { ALARM[1] = counts * GRAIN, ALARM[0] = 9; }

static void alarm_handler(void) {
    ALARM[0] = 0, ALARM[3] = 1;
    cmm_clock_ring();
}

/* No WFI, which QEMU leaves late. */
void cmm_idle(void) {
    if (first_forecast == 0) first_forecast = cmm_next_wake_us();
}

void cmm_wake(void) { __atomic_fetch_add(&wakes, 1, __ATOMIC_RELAXED); }

static uint32_t counts_in(uint32_t us) { return (uint64_t)us * HZ / 1000000; }

int main(void) {
    vectors[16 + 9] = alarm_handler;
    VTOR = vectors;
    NVIC_ENABLE = 1 << 9;
    ALARM[2] = 1 << 30;
    COUNTER[1] = GRAIN - 1;
    /* It soon wraps. */
    COUNTER[0] = -counts_in(20000);

    /* The clock goes on from where the ticks have brought it, and then ignores them. */
    cmm_init(heap, sizeof heap);
    cmm_tick(4294960);
    cmm_clock_start(HZ, BITS);
    cmm_tick(1000);
    EXPECT(read_ms() == 4294960);
    EXPECT(cmm_next_wake_us() == CMM_FOREVER);
    uint32_t first_us = read_us(), first_count = COUNTER[0];

    for (uint32_t us = 300; us < 20000; us += us / 4) {
        first_forecast = 0;
        uint32_t before = COUNTER[0];
        cmm_run(nap, us);
        EXPECT(COUNTER[0] - before - counts_in(us) - 1 <= LATENCY);
        EXPECT(us + 40 - first_forecast < 120);
    }

    cmm_start(nap, 2500);
    EXPECT(cmm_poll() == 3);
    uint32_t before = COUNTER[0];
    __atomic_store_n(&wakes, 0, __ATOMIC_RELAXED);
    while (__atomic_load_n(&wakes, __ATOMIC_RELAXED) == 0) {}
    EXPECT(COUNTER[0] - before + LATENCY - counts_in(2500) <= 2 * LATENCY);
    EXPECT(cmm_poll() == CMM_FOREVER);

    uint32_t last_us = read_us(), last_count = COUNTER[0];
    EXPECT(last_count - first_count - counts_in(last_us - first_us) + 2 + 50 / GRAIN <= 4 + 100 / GRAIN);
    board_print("ok");
    return 0;
}
