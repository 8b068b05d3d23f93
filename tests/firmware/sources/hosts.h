/* Runs every priority: with KERNEL in the tasks of a pre-emptive kernel; else on the vector VECTOR, over a superloop. */
#include "checks.h"

static uint64_t heap[8192];
static void on_tick(void);

#ifdef KERNEL
#include "kernel.h"

static void (*before_waking)(void);

static void poll_lowest(uint32_t unused) {
    for (;;) kernel_wait(cmm_poll());
}

static void poll_urgent(uint32_t priority) {
    for (;; kernel_wait(CMM_FOREVER)) cmm_poll_at(priority);
}

void cmm_wake(void) { kernel_notify(0); }

void cmm_wake_at(uint32_t priority) {
    if (before_waking) before_waking();
    kernel_notify(priority);
}

void SysTick_Handler(void) { cmm_tick(1), on_tick(), kernel_tick(); }

static void prepare_host(void) {
    for (uint32_t priority = 0; priority < TASKS; priority++) kernel_create(priority, priority ? poll_urgent : poll_lowest);
    cmm_init(heap, sizeof heap);
    cmm_use_tasks();
}

static _Noreturn void run_host(void) { kernel_start(); }
#else
void SysTick_Handler(void) { cmm_tick(1), on_tick(); }

/* The vector table must hold cmm_vector itself. */
static void (*vectors[128])(void) __attribute__((aligned(512)));

static void prepare_host(void) {
    void (**first)(void) = (void (**)(void))REGISTER(0xE000ED08);
    __asm__ volatile("" : "+r"(first));
    for (int i = 0; i < 16; i++) vectors[i] = first[i];
    vectors[16 + VECTOR] = cmm_vector;
    REGISTER(0xE000ED08) = (uint32_t)vectors;
    cmm_init(heap, sizeof heap);
    cmm_use_vector(VECTOR);
}

static _Noreturn void run_host(void) {
    for (start_ticks();;) cmm_poll();
}
#endif
