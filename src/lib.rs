//! A compiler from Cmm with an explicit stack pointer to ARM Cortex-M.
//!
//! The modules are layers, listed from the bottom. Each uses only those before it; `tests/layers.rs` checks that.

mod base;

mod target;

mod options;

mod ir;

mod front;

mod middle;

mod backend;

mod object;

mod pipeline;

mod driver;

pub use driver::Build;
#[doc(hidden)]
pub use driver::main;
