//! The middle end's SSA form.
//!
//! Every value is one 32-bit word: narrow integers are kept zero-extended, 64-bit values are two words, and floats are
//! their bits. Blocks take parameters instead of φs. Sp is an ordinary value, which calls take and give back.

pub mod blocks;
mod builder;
mod cache;
pub mod call_graph;
mod calls;
pub mod cfg;
pub mod dataflow;
pub mod dead_code;
pub mod eval;
mod function;
#[cfg(test)]
pub mod interpret;
pub mod labels;
pub mod liveness;
pub mod loops;
mod module;
mod op;
pub mod print;
pub mod reciprocal;
pub mod slots;
pub mod ssa;
pub mod stack_values;
pub mod stack_weights;
pub mod verify;

pub use builder::Builder;
pub use cache::{Analysis, Tracked};
pub use calls::*;
pub use function::*;
pub use module::*;
pub use op::*;

pub use crate::base::entities::{Symbol, Variable};
use crate::options::{Level, Options};
pub use crate::target::abi::FrameMap;
pub use crate::target::{AtomicOp, BinaryOp, FloatOp, Intrinsic, Precision, Size, SystemOp};

/// What a pass over one procedure may read.
pub struct Context<'a> {
    pub globals: &'a Globals,
    pub options: &'a Options,
}

impl Context<'_> {
    pub fn level(&self) -> Level {
        self.options.level
    }
}
