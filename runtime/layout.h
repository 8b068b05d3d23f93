// The structures that the whole runtime shares. The compiler holds them to the few offsets that its code needs
// (src/target/abi/layout.rs), and cmm-gdb.py reads them from the debugging information.

// `Context` points to this, at the machine sp. A C entry sets the first three words; the rest are the scheduler's.
struct ContextBlock {
  W_ sp_lim;
  // One more than the priority, in a context that runs threads and while nothing needs its attention; else 0. So one
  // test guards a switch or a wake-up.
  volatile W_ calm;
  // The upper end of a C entry's own stack, plus an EntryMark.
  W_ entry_top;
  Thread *current;
  // The thread whose link is `current`.
  Thread *tail;
  // A C entry's block stands in for a thread's record, with the words from `current` to here as its own.
  W_ priority;
  // The ceiling of what it pre-empts.
  W_ outer_ceiling;
  // The link of a dummy thread, which is the front of the run queue while none is ready.
  Thread *idle_link;
  // Argument and result words past the tenth.
  W_ extra_words[];
};

enum EntryMark {
  // The block stands in for a thread, or runs threads. Until then, no stack that can move is in use.
  IS_SET_UP = 1,
  RUNS_THREADS = 2,
  MARK_BITS = 3
};

// The state of pre-emption.
struct Scheduler {
  // The vector has been pended in order to drop a context block.
  W_ is_leaving;
  // The `ready_bit` of each priority that has been alerted and has no context.
  W_ ready;
  // Only a priority above this may be entered: it is the running one, unless that has been raised.
  W_ ceiling;
  // Blocks of the heap that urgent threads have left for priority 0 to free, linked through their first words.
  W_ left_blocks;
#if HOSTED
  // The store that pends the firmware's vector.
  volatile W_ *pend_register;
  W_ pend_value;
  // An RTOS runs each priority in a task, and pre-empts for the runtime. The ceiling stays at the highest.
  W_ uses_tasks;
  // Threads that have been taken from their queues and are not yet ready. See `shield`.
  Thread *undelivered;
#endif
};

// ---- The heap

// A block is known by the address after its header, which is 8-aligned. The header is one word: the block's size, which
// counts the header, plus its kind and AFTER_FREE.
enum Header { HEADER_BYTES = 4, AFTER_FREE = 1, KIND_BITS = 6, SIZE_BITS = 0xfffffff8 };
enum BlockKind { FREE_BLOCK = 0, PLAIN_BLOCK = 2, RECORD_BLOCK = 4, ROOT_CHANNEL_BLOCK = 6 };

// ---- Threads

// The record of a thread or a continuation. A stack that never moves is part of it; any other is a block of its own.
// A running continuation has exchanged `limit`, `saved_sp` and `handler` with its resumer.
//
// The word before `stack` never has the bit of PLAIN_BLOCK, which is how a debugger tells the two kinds of stack apart.
struct Thread {
  // The next in the run queue or a wait queue; for a running continuation, the one that resumed it.
  Thread *link;
  // A State, or the thread that waits to join this one.
  W_ state;
  // What the thread is given when it next runs, or offers while it waits to send; at the end, its result.
  W_ value;
  // The lower end of its stack.
  W_ limit;
  W_ saved_sp;
#if UNWINDING
  // The innermost try's frame, as its distance from the top of the stack; 0 if there is none.
  W_ handler;
  // The continuation that the thread is running, or 0.
  Thread *innermost;
#endif
#if FLAGS
  // Where it waits; else 0 or WOKEN_EMPTY.
  Queue *queue;
  Flags flags;
#endif
#if TRACKING
  Thread *previous;
  // The object that it waits for, plus a Reason.
  W_ reason;
#endif
  W_ stack[];
};

// Its wait has been cut short from another priority, and its own has yet to arrange the result.
const WOKEN_EMPTY = 1;

// No two priorities write the same byte at once.
struct Flags {
  bits8 priority;
  bits8 is_cancelled;
  bits8 value_is_root;
  bits8 notes;
};

enum Note {
  // It waits in `block_until`, which must tidy up before a cancellation is thrown.
  IS_TIMED = 1,
  RESULT_IS_ROOT = 2,
  // It waits where nothing could catch a cancellation, which therefore stays pending.
  HOLDS_CANCELLATION = 4
};

enum State {
  UNCLAIMED,
  DETACHED,
  // It has ended, and is there for a join or a detach to take.
  ENDED,
  // It has ended and has been taken: its joiner has yet to run, or it has been freed.
  CLAIMED,
  // Its end is the end of the program, or of cmm_run.
  PRINCIPAL,
  // A continuation has one of these three.
  SUSPENDED,
  RESUMED,
  FINISHED,
  LAST_STATE = FINISHED
};

enum Reason { WAITS_TO_WAKE, WAITS_TO_RECEIVE, WAITS_TO_SEND, WAITS_TO_SELECT, WAITS_FOR_SEMAPHORE, WAITS_TO_JOIN };

// Threads that wait, by priority and then in the order in which they came. A queue of at most one thread can do without `last`, and so fits any word.
struct Queue {
  Thread *first, *last;
};

// What a thread exchanges with CONTROL, PSP and PSPLIM as it moves on to a C stack or off it.
struct MachineState {
  W_ control, pointer, limit;
};

// In place of a procedure's need of stack. No larger, so that a root scan cannot take it for the second half of a `bl`.
const UNBOUNDED = 0xcfff;
