//! What a traced runtime tells `cmmc run --trace`. It makes a mark by storing a word at a reserved address of the
//! System Control Space, which QEMU ignores but can log. `runtime/trace.h` has the other side.

/// Each says what its word is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// The record of a new thread or continuation.
    Record,
    /// The procedure of the newest record.
    Procedure,
    /// Its priority, unless that is 0.
    Priority,
    /// A thread that is about to be made ready. One wake-up may be marked twice, and a spawn may be marked too.
    Wakes,
    /// A thread that is being switched to.
    Runs,
    /// Nothing: no thread is ready.
    Idles,
    /// A priority is entered: not 0 if by an exception.
    Enters,
    /// The running priority is left: not 0 if by an exception.
    Leaves,
    /// When the running thread's timer will be due, in the units of `Clock`.
    Due,
    /// The time that the clock has reached, before it rings any alarm.
    Clock,
    /// A thread whose timer is due, and that is about to be woken unless it has been.
    Expires,
}

impl Mark {
    pub const ALL: [Mark; 11] = {
        use Mark::*;
        [Record, Procedure, Priority, Wakes, Runs, Idles, Enters, Leaves, Due, Clock, Expires]
    };

    /// From the start of the System Control Space, past the priorities of the last possible interrupt.
    pub fn offset(self) -> u32 {
        0x800 + 4 * self as u32
    }

    /// As `-D` would give it to the runtime: `MARK_RUNS=2064`.
    pub fn definition(self) -> String {
        format!("MARK_{self:?}={}", self.offset()).to_uppercase()
    }
}
