//! The front end: from source text to a checked module in SSA form, with every error and warning.
//!
//! `syntax` parses. `scope` finds what each name stands for, and queues the definitions that are reached. `typing` makes
//! a typed `tree` of each procedure and evaluates constants, `lower` builds SSA form from that, and `check` looks at the
//! flow of the whole. `arith` says what each operator and prim means, both for constants and for lowering.
//! `script` reads the memory map of a linker script.

mod arith;
mod builtins;
pub mod check;
mod ghc;
mod leaves;
pub mod lower;
pub mod runtime;
mod scope;
pub mod script;
pub mod syntax;
mod tree;
mod typing;
