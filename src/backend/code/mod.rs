//! Finished code: what the back end gives the assembler, and the analyses that read it.

pub mod call_graph;
mod control;
mod procedure;

pub use procedure::*;
