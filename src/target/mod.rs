//! The description of the target: cores, instructions, timing and the ABI.

pub mod abi;
pub mod boards;
mod cores;
mod inst;
pub mod names;
mod operations;
pub mod timing;

pub use cores::*;
pub use inst::*;
pub use operations::*;
