//! When rules and value numbering may reach back past a call.
//!
//! A value that lives across a `call` costs a store and a load. So a rule looks into an earlier instruction only if it
//! has one variable operand, which then crosses the call in the result's place. And only what is dear is reused.
//!
//! ```text
//! before:  q = p + 8; d = a / b; call f(); return (W_[q], a / b);
//! after:   d = a / b; call f(); return (W_[p + 8], d);
//! ```

use super::Simplifier;
use crate::ir::{BinaryOp, InstData, Op, Value};
use crate::middle::opt::analysis::{CallFreeRegion, Crossing};

impl Simplifier<'_> {
    /// Whether the operands of the instruction behind a value may be used here.
    pub(super) fn reaches_operands(&self, value: Value) -> bool {
        let crossing = self.made_in[value].0.crossing_to(self.region);
        crossing == Crossing::Nothing
            || self
                .function
                .definition(value)
                .is_some_and(|inst| self.variable_operands(inst).count() <= 1 && self.may_cross(inst, crossing))
    }

    /// The part of the procedure in which an equal instruction may stand for this one.
    pub(super) fn region_of_reuse(&self, inst: &InstData) -> CallFreeRegion {
        if !matches!(inst.op, Op::Binary(BinaryOp::DivU | BinaryOp::DivS) | Op::CCall(_)) {
            return self.region;
        }
        let may_move = self.may_cross(inst, Crossing::MovingCall);
        self.region.ignoring(if may_move { Crossing::MovingCall } else { Crossing::Call })
    }

    fn may_cross(&self, inst: &InstData, crossing: Crossing) -> bool {
        let Some(survivors) = &self.survivors else { return true };
        inst.op != Op::Context && self.variable_operands(inst).all(|arg| survivors.allows(arg, crossing))
    }

    fn variable_operands<'a>(&'a self, inst: &'a InstData) -> impl Iterator<Item = Value> + 'a {
        inst.args.iter().copied().filter(|&arg| !self.function.is_immediate(arg))
    }
}
