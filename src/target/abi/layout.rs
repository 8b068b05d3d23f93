//! The runtime's data that generated code and debuggers read.
//!
//! Objects have these numbers built in, so they are part of the convention. Each is written with its meaning in terms of
//! `runtime/layout.h`, and becomes an assertion that the runtime includes. If the two differ, no runtime compiles:
//!
//! ```text
//! CALM: i32 = 4 => "offsetof(ContextBlock, calm)";      static_assert(offsetof(ContextBlock, calm) == 4, "...");
//! ```
//!
//! With `>=` for `=>` the number is only an upper bound, as an image's runtime drops the fields that it does not need.

macro_rules! relation {
    (=>) => {
        " == "
    };
    (>=) => {
        " <= "
    };
}

macro_rules! agree {
    ($($(#[$about:meta])* mod $module:ident {
        $($(#[$doc:meta])* $name:ident: $ty:ty = $value:literal $relation:tt $meaning:literal;)*
    })*) => {
        $($(#[$about])* pub mod $module {
            $($(#[$doc])* pub const $name: $ty = $value;)*
        })*

        /// Cmm source that holds the runtime to these numbers.
        pub const LAYOUT_ASSERTIONS: &str =
            concat!($($("static_assert(", $meaning, relation!($relation), $value, ", \"generated code relies on it\");\n",)*)*);
    };
}

agree! {
    /// Byte offsets in the context block, which every `foreign "C"` procedure that runs Cmm makes at the machine sp.
    mod context {
        /// `SpLim`. An entry sets it to the low end of its Cmm stack.
        SP_LIM: i32 = 0 => "offsetof(ContextBlock, sp_lim)";
        /// Not 0 in a context that runs threads, while it has no wake-up or timer to attend to. An entry sets it to 0.
        CALM: i32 = 4 => "offsetof(ContextBlock, calm)";
        /// The upper end of the entry's own Cmm stack, set by the entry.
        ENTRY_TOP: i32 = 8 => "offsetof(ContextBlock, entry_top)";
        /// The running thread's record. An entry leaves this and the runtime's other words unset.
        CURRENT: i32 = 12 => "offsetof(ContextBlock, current)";
        /// Argument and result words past the tenth.
        EXTRA_WORDS: i32 = 32 => "offsetof(ContextBlock, extra_words)";
    }

    /// The words of the scheduler's state that the handler of pre-emption loads, in one `ldm`.
    mod scheduler {
        IS_LEAVING: i32 = 0 => "offsetof(Scheduler, is_leaving)";
        READY: i32 = 4 => "offsetof(Scheduler, ready)";
        CEILING: i32 = 8 => "offsetof(Scheduler, ceiling)";
    }

    /// What a thread exchanges with CONTROL, PSP and PSPLIM as it moves on to a C stack or off it.
    mod machine_state {
        CONTROL: i32 = 0 => "offsetof(MachineState, control)";
        POINTER: i32 = 4 => "offsetof(MachineState, pointer)";
        LIMIT: i32 = 8 => "offsetof(MachineState, limit)";
    }

    /// The header that stands before each block of the runtime's heap.
    mod heap {
        HEADER_BYTES: u32 = 4 => "HEADER_BYTES";
        SIZE_MASK: u32 = 0xffff_fff8 => "SIZE_BITS";
        /// Set for a block from `alloc`, as a stack that can move is, and clear for a record.
        PLAIN_BLOCK: u32 = 2 => "PLAIN_BLOCK";
    }

    /// A channel in data is this header and its buffer, all zeros but for the capacity. No heap header precedes it.
    mod channel {
        HEADER_BYTES: u32 = 40 >= "offsetof(Channel, buffer)";
        CAPACITY: u32 = 20 => "offsetof(Channel, capacity)";
    }

    /// A semaphore in data is all zeros but for its permits.
    mod semaphore {
        BYTES: u32 = 12 >= "sizeof(Semaphore)";
        PERMITS: u32 = 8 => "offsetof(Semaphore, permits)";
    }

    /// The machine stack is counted for the priorities up to this one.
    mod priority {
        HIGHEST_PRIORITY: u32 = 7 >= "LEVELS - 1";
    }

    /// The halfword before a procedure's public entry, which holds its need of stack.
    mod need {
        /// It has no bound that fits there.
        UNBOUNDED_NEED: u16 = 0xcfff => "UNBOUNDED";
    }
}

/// The runtime keeps tags in the low bits of a channel's or a semaphore's address.
pub const HANDLE_ALIGNMENT: u64 = 8;

pub use need::UNBOUNDED_NEED;
pub use priority::HIGHEST_PRIORITY;
