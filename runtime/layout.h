// Byte offsets in the runtime's shared structures. The compiler reads the numbers that it needs from this file
// (src/target/abi/layout.rs), and a test there holds cmm-gdb.py to them.

// ---- The context block, at the machine sp. A C entry sets the first three words; the rest are the scheduler's.
#define CONTEXT_SP_LIM 0
// 1 in the scheduler's context while nothing needs its attention, and 0 in any other, so one test guards a switch.
#define CALM 4
// The upper end of a C entry's own stack. Bit 0 says that the block has been set up to stand in for a thread, or is
// the archive's scheduler's. While it is clear, no stack that can move is in use.
#define ENTRY_TOP 8
#define CURRENT 12
// The thread whose LINK is CURRENT.
#define TAIL 16
// The LINK of a dummy thread, which is the front of the run queue while the processor idles.
#define IDLE_LINK 28
// Argument and result words past the tenth.
#define EXTRA_WORDS 32

// ---- A heap block is known by the address after its header, which is 8-aligned. Its size counts the header.
#define HEADER_BYTES 4
// The bits of a header that are not its size: AFTER_FREE, and the two that hold the block's kind.
#define FLAG_BITS 7
#define KIND_BITS 6
#define HEADER(block) W_[(block) - HEADER_BYTES]
#define BLOCK_SIZE(block) (HEADER(block) & ~FLAG_BITS)
#define BLOCK_END(block) ((block) - HEADER_BYTES + BLOCK_SIZE(block))
#define BLOCK_KIND(block) (HEADER(block) & KIND_BITS)
#define SIZE_FOR(bytes) (((bytes) + 11) & ~7)
#define AFTER_FREE 1
#define FREE_BLOCK 0
#define PLAIN_BLOCK 2
#define RECORD_BLOCK 4
#define ROOT_CHANNEL_BLOCK 6

// ---- The record of a thread or a continuation. A stack that never moves follows it in the same block; any other is
// a block of its own. A running continuation has exchanged LIMIT, SAVED_SP and HANDLER with its resumer.
// The next in the run queue or a wait queue; for a running continuation, the one that resumed it.
#define LINK 0
// One of the states below, or the thread that waits to join this one.
#define STATE 4
// What the thread is given when it next runs, or offers while it waits to send; at the end, its result.
#define VALUE 8
#define LIMIT 12
#define SAVED_SP 16

#if UNWINDING
// The innermost try's frame, as its distance from the top of the stack; 0 if there is none.
#define HANDLER 20
// The continuation that the thread is running, or 0.
#define INNERMOST 24
#define UNTRACKED_BYTES 28
#else
#define UNTRACKED_BYTES 20
#endif

#if TRACKING
// The queue in which the thread waits, or 0.
#define QUEUE UNTRACKED_BYTES
#define PREVIOUS (UNTRACKED_BYTES + 4)
// The object that it waits for, plus one of the WAITS_ codes.
#define REASON (UNTRACKED_BYTES + 8)
#define FLAGS (UNTRACKED_BYTES + 12)
#define IS_CANCELLED FLAGS
// It waits in `wait_for`, which must tidy up before a cancellation is thrown.
#define IS_TIMED (FLAGS + 1)
#define VALUE_IS_ROOT (FLAGS + 2)
#define RESULT_IS_ROOT (FLAGS + 3)
#define RECORD_BYTES (UNTRACKED_BYTES + 16)
#else
#define RECORD_BYTES UNTRACKED_BYTES
#endif

#define UNCLAIMED 0
#define DETACHED 1
// It has ended, and is there for a join or a detach to take.
#define ENDED 2
// It has ended and has been taken: its joiner has yet to run, or it has been freed.
#define CLAIMED 3
// Its end is the end of the program, or of cmm_run.
#define PRINCIPAL 4
#define SUSPENDED 5
#define RESUMED 6
#define FINISHED 7
#define LAST_STATE 7

#define HAS_ENDED(thread) (W_[(thread) + STATE] | 1 == CLAIMED)

#define WAITS_TO_WAKE 0
#define WAITS_TO_RECEIVE 1
#define WAITS_TO_SEND 2
#define WAITS_TO_SELECT 3
#define WAITS_FOR_SEMAPHORE 4
#define WAITS_TO_JOIN 5

// ---- A wait queue: the first thread or 0, then the last, which a queue of at most one thread can do without.
#define LAST 4

// ---- A channel.
#define RECEIVERS 0
// Holds CLOSED in place of a first thread once the channel is closed.
#define SENDERS 8
#define CLOSED 1
#define COUNT 16
#define CAPACITY 20
#define OLDEST 24

#if SELECTION
// The earliest selector that may still be waiting for this channel, or 0.
#define FIRST_SELECTOR 28
// How many selectors refer to it. The last of them frees an ABANDONED channel.
#define SELECTORS 32
#define ABANDONED 0x80000000
#define BUFFER 36
#else
#define BUFFER 28
#endif

#define IS_READY(channel) ((W_[(channel) + COUNT] | W_[(channel) + SENDERS]) != 0)
#define CARRIES_ROOTS(channel) (BLOCK_KIND(channel) == ROOT_CHANNEL_BLOCK)

// ---- A selector: a call of `select` that waits, in its own frame.
#define NEXT_SELECTOR 0
#define PREVIOUS_SELECTOR 4
#define CHANNEL_ARRAY 8
// How many of the array's channels count it among their SELECTORS.
#define ENROLLED 12
// A wait queue of one.
#define WAITER 16
#define CHOSEN 20
#define SELECTOR_WORDS 6

// ---- The frame of `try`, above the return address of its call.
#define OUTER_HANDLER 4
// The size of the stack as try found it.
#define STACK_AT_TRY 8
#define TRY_BYTES 12

// ---- Before a procedure's entry: the words of stack that it needs below its return address.
#define NEED(proc) %zx32(bits16[(proc) - 3])
// No larger, so that a root scan cannot take it for the second half of a `bl`.
#define UNBOUNDED 53247
