//! The Thumb-2 instructions that cmmc uses, before and after register allocation.

mod code;
mod control;
pub mod cost;
mod inst;

pub use code::*;
pub use inst::*;
