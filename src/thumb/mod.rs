//! The Thumb-2 instructions that cmmc uses, before and after register allocation.

mod code;
mod inst;

pub use code::*;
pub use inst::*;
