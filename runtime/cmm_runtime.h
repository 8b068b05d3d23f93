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

/* Spawns entry(arg) detached, without running it. False if memory is short. */
bool cmm_start(cmm_proc *entry, uint32_t arg);

/* Gives each ready thread a turn. Returns 0 if one is still ready, else the milliseconds to the next wake-up, or
   CMM_FOREVER. */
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

/* The cause of the last panic, or NULL. */
extern const char *cmm_last_panic;

/* Weak hooks, which the firmware may define. A panic goes through cmm_write, then cmm_exit. */
void cmm_write(const char *text, size_t length); /* discards */
void cmm_idle(void);                             /* WFI; called with interrupts masked */
void cmm_exit(int status);                       /* spins */
void cmm_wake(void);                             /* does nothing; a thread became ready from outside cmm_poll */

#ifdef __cplusplus
}
#endif

#endif
