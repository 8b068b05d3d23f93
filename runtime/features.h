// What this build of the runtime must support. libcmmrt.a has everything; an image, what its live code uses.
// The compiler defines the macros that this asks about (src/front/runtime.rs). The first two groups are for #if alone.

#define HOSTED (!CMM_IMAGE)

// Printing may go to a channel, and wait for room there.
#define WAITING_PRINT (HOSTED && !CMM_THREADLESS || USES_print_to)
// A thread may run C on a stack of its own.
#define C_CALLS (WAITING_PRINT || USES_call_c || USES_cmm_may_block)
// Code may run outside the threads: in a handler, or in a C entry of the program's or of the runtime's.
#define ENTRIES (HOSTED || C_CALLS || HAS_C_ENTRIES || USES_cmm_try_send || USES_cmm_sem_signal)
#define PRIORITIES (HOSTED || USES_spawn_at || USES_raise_priority || USES_restore_priority)
#define SPAWNING (HOSTED || USES_spawn || USES_spawn_at || USES_spawn_fixed || USES_spawn_gc)
#define SELECTION (HOSTED || USES_select || USES_select_after)
#define TIMEOUTS (SELECTION || USES_send_for || USES_recv_for || USES_join_for || USES_sem_wait_for)
#define TIMERS (TIMEOUTS || USES_sleep_ms || USES_sleep_until || USES_sleep_us || USES_sleep_until_us)
#define MICROSECONDS (USES_now_us || USES_sleep_us || USES_sleep_until_us)
#define CLOCK (TIMERS || USES_now_ms || USES_now_us || USES_cmm_tick)
#define CANCELLATION (HOSTED || USES_cancel)
#define CONTINUATIONS (HOSTED || USES_cont_new || USES_cont_free || USES_resume || USES_suspend)
#define COLLECTOR (USES_gc_init || USES_gc_alloc || USES_gc_collect || USES_gc_live || USES_gc_root)
#define ROOTS (HOSTED || COLLECTOR || USES_for_each_root || USES_spawn_gc || USES_chan_new_gc)
#define DUMPING (HOSTED || USES_dump_threads)
#define FORMATS_INTEGERS (USES_format_u32 || USES_format_i32 || USES_format_u64 || USES_format_i64)
#define FORMATS_BITS (USES_format_bits32 || USES_format_bits64)
#define FORMATS_FLOATS (USES_format_f32 || USES_format_f64 || USES_format_shortest_f32 || USES_format_shortest_f64)
#define FORMATTING (HOSTED || FORMATS_INTEGERS || FORMATS_BITS || FORMATS_FLOATS || USES_format_text || USES_format_char)
// A blocked thread may be given a value, or be told that a channel has closed.
#define CHANNELS (HOSTED || WAITING_PRINT || USES_send || USES_recv)
#define CLOSING (HOSTED || USES_chan_close)
// A wait may end with nothing.
#define EMPTY_WAKES (TIMERS || CANCELLATION || CLOSING)

// A thread records its innermost try and continuation.
#define UNWINDING (CONTINUATIONS || C_CALLS || USES_try)
// A thread records where it waits, so that it can be taken from there.
#define TRACKING (TIMERS || CANCELLATION || ROOTS || DUMPING)
// A thread records its queue and its flags, at least.
#define FLAGS (TRACKING || PRIORITIES || WAITING_PRINT)
// Something may interrupt a thread while it uses a channel or a semaphore.
#define SHARING (ENTRIES || PRIORITIES)
// The runtime may be called with interrupts masked: by the program, or by a hook that runs so.
#define MASKED_CALLERS (HOSTED || MASKS_INTERRUPTS || DEFINES_cmm_idle || OWN_CLOCK)
// Something other than its neighbours in the ring may make a thread ready.
#define INTERRUPTIONS (SHARING || TIMERS)
// Something other than a timer may make a thread ready while none runs, so no deadlock is certain.
#define SIGNALS (USES_try_send || USES_cmm_try_send || USES_try_recv || USES_sem_signal || USES_cmm_sem_signal)
#define WAKERS (HOSTED || HAS_INTERRUPT_HANDLERS || (DEFINES_cmm_idle && SIGNALS))

// Where the time comes from. The archive counts ticks until it is given a clock.
// The compiler sees to it that an image which uses either call defines both hooks.
#define OWN_CLOCK (HOSTED || USES_cmm_clock_start || USES_cmm_clock_ring)
#define SYSTICK_CLOCK (CLOCK && !OWN_CLOCK)
// Nothing needs the ticks at which no timer is due.
#define MAY_IDLE_LONG (SYSTICK_CLOCK && !DEFINES_cmm_idle && !DEFINES_SysTick_Handler)
// Something may read the clock, or arm a timer, while priority 0 idles.
#define IDLE_IS_INTERRUPTED (HAS_INTERRUPT_HANDLERS || PRIORITIES)
// In cycles: time enough to work out a period well within one.
#define SHORTEST_TICK 1000
// The program does not add ticks of its own, and the core is fast enough.
#define PERIODS_MAY_VARY (SYSTICK_CLOCK && !USES_cmm_tick && CMM_CLOCK_HZ >= SHORTEST_TICK * 1000)
#define PERIODS (PERIODS_MAY_VARY && (MICROSECONDS || (MAY_IDLE_LONG && IDLE_IS_INTERRUPTED)))
#define SKIPS_TICKS (TIMERS && MAY_IDLE_LONG && !IDLE_IS_INTERRUPTED && !PERIODS)
// The time can be told between ticks.
#define FINE (OWN_CLOCK || (PERIODS && MICROSECONDS))

// Whether any stack can move. It is no constant: the compiler reads it as 0 if all an image's procedures are bounded.
section "rodata" { stacks_move: W_ 1; }
#define STACKS_MOVE (W_[stacks_move] != 0)

// Whether SpLim must follow the running thread. If not, it stays at the bottom of the heap, and no check can fail.
#if USES_spawn_fixed || WAITING_PRINT || USES_SpLim || (ENTRIES && CONTINUATIONS)
#define LIMITS_MATTER 1
#else
#define LIMITS_MATTER STACKS_MOVE
#endif

// -DCMM_STRESS_STACKS puts SpLim so high that every check fails, and moves the stack each time.
#if CMM_STRESS_STACKS && CMM_IMAGE
#define LIMIT_BIAS 0x20000000
#else
#define LIMIT_BIAS 0
#endif

#define SET_LIMIT(limit) if (LIMITS_MATTER) { SpLim = (limit) + LIMIT_BIAS; }

// For a procedure that jumps on with interrupts masked, or with a thread that it has yet to wake. Inlined, it would make a
// call, and might check the stack first.
#if SHARING
#define MASKING noinline
#else
#define MASKING
#endif

// The archive reaches some procedures through a pointer in a structure, so that firmware links them only if it sets that.
#if HOSTED
#define THROUGH(structure, proc) ((structure)->proc)
#else
#define THROUGH(structure, proc) proc
#endif

// For a statement that uses a field which only some runtimes have.
#if TRACKING
#define IF_TRACKING(statement) statement
#else
#define IF_TRACKING(statement)
#endif

#if FLAGS
#define IF_FLAGS(statement) statement
#else
#define IF_FLAGS(statement)
#endif

#if ROOTS
#define IF_ROOTS(statement) statement
#else
#define IF_ROOTS(statement)
#endif

// A helper on the path of a switch or a message, and one that is kept out of that path.
#if CMM_OPTIMIZE_SIZE
#define HOT static
#define COLD static
#else
#define HOT static inline
#define COLD static noinline
#endif

// A helper that may run with interrupts masked, where there is no time for a call.
#if SHARING
#define BRIEF static inline
#else
#define BRIEF HOT
#endif

// For a load that is to stay beside those before it, though a test follows: loads in a row overlap in the pipeline.
#if SHARING && !CMM_OPTIMIZE_SIZE
#define EARLY %volatile
#else
#define EARLY
#endif

#define RARELY (likely: False)
#define MOSTLY (likely: True)

// A call that uses the heap or the collector begins with this.
#if PRIORITIES
#define LOWEST_PRIORITY_ONLY if (Context->calm != 1) RARELY { refuse_urgent(Context); }
#else
#define LOWEST_PRIORITY_ONLY
#endif
