/* A pre-emptive kernel with one task for each priority. As in the usual RTOSes, tasks run on PSP, PendSV switches them
   and saves their registers on whatever stack they are using, and a notification is remembered. */

enum { TASKS = 8, TASK_WORDS = 256, PAINT = 0x5a5a5a5a };

struct task {
    uint32_t *sp;
    volatile uint32_t is_ready, is_notified, timeout;
    uint32_t stack[TASK_WORDS] __attribute__((aligned(8)));
};

/* The last is the code that started the kernel, which idles. */
static struct task tasks[TASKS + 1], *running = &tasks[TASKS];

static void reschedule(void) {
    REGISTER(0xE000ED04) = 1u << 28;
    __asm__ volatile("dsb; isb" ::: "memory");
}

__attribute__((used)) uint32_t *kernel_switch(uint32_t *sp) {
    running->sp = sp;
    running = &tasks[TASKS];
    for (int i = 0; i < TASKS; i++)
        if (tasks[i].is_ready) running = &tasks[i];
    return running->sp;
}

#ifdef __ARM_FP
#define IF_EXTENDED(instruction) "tst lr, #16; it eq;" instruction
#else
#define IF_EXTENDED(instruction)
#endif
#if __ARM_ARCH >= 8
#define IF_LIMITS(instruction) instruction
#else
#define IF_LIMITS(instruction)
#endif

__attribute__((naked)) void PendSV_Handler(void) {
    __asm__ volatile("mrs r0, psp;" IF_LIMITS("mrs r3, psplim;") IF_EXTENDED("vstmdbeq r0!, {s16-s31};")
                     "stmdb r0!, {r3-r11, lr}; bl kernel_switch; ldmia r0!, {r3-r11, lr};"
                     IF_EXTENDED("vldmiaeq r0!, {s16-s31};") IF_LIMITS("msr psplim, r3;") "msr psp, r0; bx lr");
}

static void kernel_create(uint32_t priority, void (*body)(uint32_t)) {
    struct task *task = &tasks[priority];
    for (int i = 0; i < TASK_WORDS; i++) task->stack[i] = PAINT;
    uint32_t *sp = task->sp = &task->stack[TASK_WORDS - 18];
    sp[0] = (uint32_t)task->stack, sp[9] = 0xfffffffd, sp[10] = priority;
    sp[16] = (uint32_t)body & ~1u, sp[17] = 1u << 24;
    task->is_ready = 1;
}

static void kernel_notify(uint32_t priority) {
    tasks[priority].is_notified = tasks[priority].is_ready = 1;
    if (REGISTER(0xE000E010) & 1) reschedule();
}

static void kernel_wait(uint32_t ticks) {
    struct task *self = running;
    __asm__ volatile("cpsid i" ::: "memory");
    if (!self->is_notified && ticks != 0) self->is_ready = 0, self->timeout = ticks;
    __asm__ volatile("cpsie i" ::: "memory");
    reschedule();
    self->is_notified = 0;
}

static inline void kernel_tick(void) {
    for (int i = 0; i < TASKS; i++)
        if (!tasks[i].is_ready && tasks[i].timeout != 0 && --tasks[i].timeout == 0) kernel_notify(i);
}

/* The most that a task has used of its own stack. */
static inline uint32_t kernel_stack_bytes(uint32_t priority) {
    int unused = 0;
    while (tasks[priority].stack[unused] == PAINT) unused++;
    return 4 * (TASK_WORDS - unused);
}

static _Noreturn void kernel_start(void) {
    *(volatile uint8_t *)0xE000ED22 = 0xff;
    __asm__ volatile("mov r0, sp; msr psp, r0; mrs r0, control; orr r0, #2; msr control, r0; isb; msr msp, %0"
                     :
                     : "r"(&tasks[TASKS].stack[TASK_WORDS])
                     : "r0", "memory");
    start_ticks();
    for (reschedule();;) __asm__ volatile("wfi");
}
