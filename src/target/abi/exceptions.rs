//! What exceptions and pre-emption put on the machine stack.

use super::{MAX_WORDS, SAVED_BY_C_ENTRY, context_bytes};
use crate::target::{Fpu, Reg, Target};

/// An exception frame with no FPU registers.
pub const BASIC_FRAME_BYTES: u32 = 32;

/// The context block of an entry that may run any object's code.
pub const LARGEST_CONTEXT: u32 = context_bytes(MAX_WORDS);

/// The registers that the handler of pre-emption pushes. r12 keeps sp aligned.
pub const SAVED_BY_PREEMPTION: u16 = SAVED_BY_C_ENTRY | Reg::IP.bit();

/// The most that the processor pushes: the FPU's eighteen words too, once it has been used, and a word to align sp.
pub fn exception_frame(target: Target) -> u32 {
    BASIC_FRAME_BYTES + if target.fpu == Fpu::None { 0 } else { 72 } + 4
}

/// All that the handler of pre-emption pushes: its registers, a context block, and the frame that it returns through.
pub fn preemption_frame(context_bytes: u32) -> u32 {
    4 * SAVED_BY_PREEMPTION.count_ones() + context_bytes + BASIC_FRAME_BYTES
}
