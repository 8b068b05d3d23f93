//! The instructions of `target/intrinsics/`, and what they can do to an operand on the way.

use super::Selector;
use crate::ir::{self, InstData, Intrinsic, Value};
use crate::target::intrinsics::Modifiers;
use crate::target::{Op, Shift};

impl Selector<'_> {
    pub(super) fn intrinsic(&mut self, intrinsic: Intrinsic, inst: &InstData) {
        let (results, args) = (&inst.results[..], &inst.args[..]);
        let (last, others) = (args[args.len() - 1], &args[..args.len() - 1]);
        match intrinsic {
            _ if self.has_one_local_use(last)
                && !self.exact
                && let Some((shifting, from)) = self.with_shift(intrinsic, last) =>
            {
                self.plain(Op::Intrinsic(shifting), results, &[others, &[from]].concat());
            }
            Intrinsic::Pkhtb(plain @ Modifiers { shift: None, .. }) => {
                self.plain(Op::Intrinsic(Intrinsic::Pkhbt(plain)), results, &[args[1], args[0]]);
            }
            Intrinsic::Qadd | Intrinsic::Qsub if let Some(x) = self.doubled(last) => {
                let doubling = if intrinsic == Intrinsic::Qadd { Intrinsic::Qdadd } else { Intrinsic::Qdsub };
                self.plain(Op::Intrinsic(doubling), results, &[args[0], x]);
            }
            Intrinsic::Qadd if let Some(x) = self.doubled(args[0]) => {
                self.plain(Op::Intrinsic(Intrinsic::Qdadd), results, &[last, x]);
            }
            _ => self.accumulating(Op::Intrinsic(intrinsic), inst, intrinsic.accumulators()),
        }
    }

    /// The `x` of a `%qdbl(x)` that its user may do on the way.
    fn doubled(&self, value: Value) -> Option<Value> {
        let inst = self.source.definition(value).filter(|_| self.has_one_local_use(value) && !self.exact)?;
        (inst.op == ir::Op::Intrinsic(Intrinsic::Qadd) && inst.args[0] == inst.args[1]).then(|| inst.args[0])
    }

    /// The instruction that also does the shift that makes its last operand, and what that shifts.
    pub(super) fn with_shift(&self, intrinsic: Intrinsic, last: Value) -> Option<(Intrinsic, Value)> {
        [Shift::Asr, Shift::Lsl, Shift::Ror].into_iter().find_map(|shift| {
            let (from, count) = self.by_constant(last, shift.into())?;
            Some((intrinsic.shifting(shift, count.try_into().ok()?)?, from))
        })
    }
}
