// The structures that the whole runtime shares. The compiler holds them to the few offsets that its code needs
// (src/target/abi/layout.rs), and cmm-gdb.py reads them from the debugging information.

// `Context` points to this, at the machine sp. A C entry sets the first three words; the rest are the scheduler's.
struct ContextBlock {
  W_ sp_lim;
  // 1 in the scheduler's context while nothing needs its attention, and 0 in any other, so one test guards a switch.
  volatile W_ calm;
  // The upper end of a C entry's own stack, plus IS_SET_UP.
  W_ entry_top;
  Thread *current;
  // The thread whose link is `current`.
  Thread *tail;
  // Used only where the block stands in for a thread's record, with `current` as its limit.
  W_ handler;
  Thread *innermost;
  // The link of a dummy thread, which is the front of the run queue while the processor idles.
  Thread *idle_link;
  // Argument and result words past the tenth.
  W_ extra_words[];
};

// The block stands in for a thread, or is the archive's scheduler's. Until then, no stack that can move is in use.
const IS_SET_UP = 1;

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
#if TRACKING
  // Where it waits, or 0.
  Queue *queue;
  Thread *previous;
  // The object that it waits for, plus a Reason.
  W_ reason;
  Flags flags;
#endif
  W_ stack[];
};

struct Flags {
  bits8 is_cancelled;
  // It waits in `block_until`, which must tidy up before a cancellation is thrown.
  bits8 is_timed;
  bits8 value_is_root;
  bits8 result_is_root;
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

// Threads that wait. A queue of at most one thread can do without `last`, and so fits any word.
struct Queue {
  Thread *first, *last;
};

// In place of a procedure's need of stack. No larger, so that a root scan cannot take it for the second half of a `bl`.
const UNBOUNDED = 0xcfff;
