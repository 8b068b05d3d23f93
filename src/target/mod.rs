//! The description of the target: cores, registers, instructions, timing and the ABI.
//!
//! Passes ask these tables, and name no core. `docs/architecture.md` says how to add an instruction or a core.

pub mod abi;
pub mod boards;
pub mod chip;
mod cores;
mod immediates;
mod inst;
pub mod intrinsics;
pub mod marks;
pub mod meaning;
pub mod names;
mod operations;
mod properties;
mod records;
mod registers;
pub mod special;
pub mod timing;

pub use abi::CallKind;
pub use cores::*;
pub use immediates::*;
pub use inst::*;
pub use intrinsics::Intrinsic;
pub use operations::*;
pub use properties::*;
pub use registers::*;
