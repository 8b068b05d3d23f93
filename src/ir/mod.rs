//! The middle end's SSA form.
//!
//! Every value is one 32-bit word: narrow integers are kept zero-extended, 64-bit values are two words, and floats are
//! their bits. Blocks take parameters instead of φs. Sp is an ordinary value, which calls take and give back.
//!
//! A pass gets analyses from the procedure itself, as in `function.cfg()`, and `cache` keeps them until the next edit.

mod blocks;
mod builder;
mod cache;
mod call_graph;
mod calls;
mod cfg;
pub mod dataflow;
pub mod dead_code;
pub mod eval;
mod function;
mod globals;
#[cfg(test)]
pub mod interpret;
pub mod labels;
mod liveness;
mod loops;
mod memory_facts;
mod op;
#[cfg(test)]
pub mod parse;
pub mod print;
pub mod reciprocal;
pub mod slots;
mod ssa;
mod stack_values;
pub mod stack_weights;
#[cfg(test)]
pub mod test_operands;
mod trace;
mod tracing;
pub mod verify;

pub use blocks::*;
pub use builder::{Builder, IntoValue, Results};
pub use cache::Analysis;
pub use call_graph::*;
pub use calls::*;
pub use cfg::*;
pub use function::*;
pub use globals::*;
pub use liveness::*;
pub use loops::*;
pub use memory_facts::*;
pub use op::*;
pub use ssa::*;
pub use stack_values::*;
pub use trace::*;

use cranelift_entity::SecondaryMap;

pub use crate::base::{Symbol, Value, Variable};
use crate::options::{Level, Options};
pub use crate::target::abi::FrameMap;
pub use crate::target::{AtomicOp, BinaryOp, FloatOp, Intrinsic, Precision, Size, SystemOp};

#[derive(Clone, Default)]
pub struct Module {
    pub globals: Globals,
    pub functions: Vec<Function>,
}

impl Module {
    /// Where each procedure is in `functions`.
    pub fn positions(&self) -> SecondaryMap<Symbol, Option<usize>> {
        self.functions.iter().enumerate().map(|(position, function)| (function.symbol, Some(position))).collect()
    }

    /// Where each procedure is that a direct call is sure to reach. A weak one may be replaced, so it is left out.
    pub fn strong_positions(&self) -> SecondaryMap<Symbol, Option<usize>> {
        let mut positions = self.positions();
        let weak = self.globals.symbols.iter().filter(|(_, info)| info.linkage == Linkage::Weak);
        weak.for_each(|(symbol, _)| positions[symbol] = None);
        positions
    }
}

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
