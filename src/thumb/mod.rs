//! The Thumb-2 instructions that cmmc uses, before and after register allocation.

pub mod call_graph;
mod code;
mod control;
pub mod cost;
mod inst;

pub use code::*;
pub use inst::*;
