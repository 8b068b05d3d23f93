/* The Cmm runtime, as C firmware sees it. Link with libcmmrt.a. */
#ifndef CMM_RUNTIME_H
#define CMM_RUNTIME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A Cmm procedure. C may pass it on, but cannot call it. */
typedef const struct cmm_proc_code { char first_byte; } cmm_proc;

#ifdef __cplusplus
#define CMM_PROC(name) extern "C" cmm_proc name[]
#else
#define CMM_PROC(name) extern cmm_proc name[]
#endif

#define CMM_FOREVER UINT32_MAX

/* Gives the runtime its heap. Call it once, before anything else here. */
void cmm_init(void *heap, size_t bytes);

/* Spawns entry(arg), runs all threads until it returns, and gives its result. */
uint32_t cmm_run(cmm_proc *entry, uint32_t arg);

/* Spawns entry(arg) detached, without running it. False if memory is short. Not for a thread above priority 0. */
bool cmm_start(cmm_proc *entry, uint32_t arg);

/* Gives each ready thread of priority 0 a turn. Returns 0 if one is still ready, else the milliseconds until one wakes,
   or CMM_FOREVER. cmm_next_wake_us covers every priority. */
uint32_t cmm_poll(void);

/* These three are safe in any maskable interrupt's handler, and in any task. */
void cmm_tick(uint32_t elapsed_ms);
bool cmm_try_send(uint32_t channel, uint32_t value);
void cmm_sem_signal(uint32_t semaphore);

/* A clock of the firmware's own, in place of cmm_tick. The counter counts up at hz, and wraps after that many bits.
   Call cmm_clock_start once, when both hooks are ready, and cmm_clock_ring from the alarm's interrupt. */
void cmm_clock_start(uint32_t hz, uint32_t bits);
void cmm_clock_ring(void);
/* The firmware defines these two, which are called with interrupts masked. */
uint32_t cmm_clock_count(void);
void cmm_clock_alarm(uint32_t counts); /* replaces the alarm by one that many counts from now */

/* For cmm_idle: the microseconds until a sleeper is due, at most 500 seconds, or CMM_FOREVER if none will be. */
uint32_t cmm_next_wake_us(void);

/* For priorities above 0, call one of these two after cmm_init.

   On bare metal, put cmm_vector itself in the vector table, for PendSV (-2) or for a spare interrupt, and give its
   number here. That enables it, at the lowest interrupt priority.

   Under an RTOS, give each priority a task. That of priority 0 calls cmm_poll. Each other calls cmm_poll_at, which
   returns when none of its threads is ready, and then waits for cmm_wake_at. That and cmm_wake run at their caller's
   interrupt priority. */
void cmm_use_vector(int number);
void cmm_use_tasks(void);
void cmm_vector(void);
void cmm_poll_at(uint32_t priority);

/* Threads that run C, and the calls that C can make in them. Define CMM_NO_THREAD_CALLS to leave these names out. */
#ifndef CMM_NO_THREAD_CALLS

typedef uint32_t cmm_function(void *arg);

/* A cancellation is reported once, by the call that is waiting or by the next that gives a cmm_status. */
typedef enum { CMM_OK, CMM_TIMEOUT, CMM_CLOSED, CMM_CANCELLED } cmm_status;

/* Whether the caller may wait: it is in a C thread or under call_c, and has neither masked interrupts nor raised its
   priority. It is safe anywhere, even before cmm_init. Elsewhere a call that would have to wait is a panic. */
bool cmm_may_block(void);

/* As cmm_run, for function(arg) on a stack of that size. */
uint32_t cmm_thread_run(cmm_function *function, void *arg, size_t stack_bytes);

/* Only priority 0 may call these three, or those that make or free a channel or semaphore. A handle is 0 if memory is
   short. A timeout may be 0 or CMM_FOREVER. A result is stored with CMM_OK, unless its pointer is NULL. */
uint32_t cmm_thread_spawn(cmm_function *function, void *arg, size_t stack_bytes, uint32_t priority);
cmm_status cmm_thread_join(uint32_t thread, uint32_t *result, uint32_t timeout_ms);
void cmm_thread_detach(uint32_t thread);

void cmm_thread_cancel(uint32_t thread);
void cmm_thread_yield(void);
cmm_status cmm_thread_sleep_ms(uint32_t ms);
cmm_status cmm_thread_sleep_until(uint32_t time_ms);
cmm_status cmm_thread_sleep_us(uint32_t us);
cmm_status cmm_thread_sleep_until_us(uint32_t time_us);
uint32_t cmm_now_ms(void);
uint32_t cmm_now_us(void);

/* A ceiling lock. Raising gives what to restore. */
uint32_t cmm_raise_priority(uint32_t priority);
void cmm_restore_priority(uint32_t old);

uint32_t cmm_chan_new(uint32_t capacity);
cmm_status cmm_chan_send(uint32_t channel, uint32_t value, uint32_t timeout_ms);
cmm_status cmm_chan_recv(uint32_t channel, uint32_t *value, uint32_t timeout_ms);
/* Receives from the first that is ready or closed, and stores its index with CMM_OK or CMM_CLOSED. */
cmm_status cmm_chan_select(const uint32_t *channels, size_t count, size_t *index, uint32_t *value, uint32_t timeout_ms);
void cmm_chan_close(uint32_t channel);
void cmm_chan_free(uint32_t channel);

uint32_t cmm_sem_new(uint32_t permits);
cmm_status cmm_sem_wait(uint32_t semaphore, uint32_t timeout_ms);
void cmm_sem_free(uint32_t semaphore);

/* Sends what Cmm code prints to a channel, a byte a value, for the thread `drainer` to receive. 0 undoes that. */
void cmm_print_to(uint32_t channel, uint32_t drainer);

#endif

/* The cause of the last panic, or NULL. */
extern const char *cmm_last_panic;

/* Weak hooks, which the firmware may define. A panic goes through cmm_write, then cmm_exit. */
void cmm_write(const char *text, size_t length); /* discards */
void cmm_idle(void);                             /* WFI; called with interrupts masked */
void cmm_exit(int status);                       /* spins */
void cmm_wake(void);                             /* does nothing; a thread became ready from outside cmm_poll */
void cmm_wake_at(uint32_t priority);             /* does nothing; that priority needs cmm_poll_at */

#ifdef __cplusplus
}
#endif

#endif
