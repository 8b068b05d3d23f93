//! The calling conventions: Cmm's own, and C's.

mod aapcs;
mod exceptions;
mod layout;
mod registers;

pub use aapcs::*;
pub use exceptions::*;
pub use layout::*;
pub use registers::*;

/// Changes whenever objects of the previous version would no longer work with new ones.
pub const CONVENTION_VERSION: u32 = 2;

/// Begins the ELF name of everything in the runtime, so that none clashes with the firmware's.
pub const RUNTIME_PREFIX: &str = "__cmm1_";

/// The most argument or result words.
pub const MAX_WORDS: usize = 64;

/// The size of a context block for calls that pass so many words, which are at least those in registers.
pub const fn context_bytes(words: usize) -> u32 {
    context::EXTRA_WORDS as u32 + 4 * (words - REGISTER_WORDS) as u32
}

/// The most words that calls can pass with a context block of this size.
pub fn context_words(bytes: u32) -> u32 {
    REGISTER_WORDS as u32 + bytes.saturating_sub(context::EXTRA_WORDS as u32).div_ceil(4)
}

/// The Cmm stack, below the return address, that an object sets aside for a call into `libcmmrt.a`. Building the
/// archive fails if a bounded procedure of the runtime needs more.
pub const RUNTIME_CALL_BUDGET: u32 = 64;

/// Called by a failed stack check, with the lowest address needed in r7 and the context block at sp. Gives back that
/// address in r7 as it is after the move, and keeps every other register but r12, lr and the flags.
pub const GROW_STUB: &str = "__cmm1_grow";

/// The same for a procedure whose machine frame is open: the word at sp holds the context block's address.
pub const GROW_IN_FRAME_STUB: &str = "__cmm1_grow_in_frame";

/// Makes the whole check and then does as `GROW_STUB`, for code that is to be small.
pub const CHECK_STUB: &str = "__cmm1_check";

pub const STACK_STUBS: [&str; 3] = [GROW_STUB, GROW_IN_FRAME_STUB, CHECK_STUB];

/// Which words of the frame above an xcall's Sp hold gcptrs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FrameMap {
    /// From the xcall's Sp to the procedure's own return address; 0 if that is not constant.
    pub words: u32,
    /// Indices from the xcall's Sp, ascending.
    pub roots: Vec<u32>,
}
