//! Products: by shifts and additions, of 64 bits, and with an addend.

use super::Selector;
use super::arithmetic::is_dearer_than_negated;
use crate::ir::{self, BinaryOp, Intrinsic, Value};
use crate::options::tuning;
use crate::target::{AluOp, Op, Operand, Shift};

impl Selector<'_> {
    pub(super) fn multiply(&mut self, result: Value, a: Value, b: Value) {
        match self.source.as_constant(b).map(|factor| (factor, shift_and_add(factor))) {
            Some((factor, _)) if factor.is_power_of_two() => self.shift(Shift::Lsl, result, a, factor.trailing_zeros()),
            Some((_, Some((op, by)))) => self.compute(result, Op::Alu(op, Operand::Shifted(Shift::Lsl, by)), &[a, a]),
            _ => self.compute(result, Op::Mul, &[a, b]),
        }
    }

    /// Whether `mla` beats the product on its own and an addition.
    pub(super) fn accumulates(&self, x: Value, y: Value) -> bool {
        let factor = self.source.as_constant(y).or(self.source.as_constant(x));
        let is_free = self.keeps_constants() && !self.options.target.core().slow_multiplier;
        let needs_mul = |factor: u32| !factor.is_power_of_two() && (is_free || shift_and_add(factor).is_none());
        !self.exact && factor.is_none_or(needs_mul)
    }

    /// Whether a constant that is added to this product had best be in a register, so that one instruction
    /// does both. In a loop it may stay there, and if it does not, making it costs only what the addition would have.
    pub(super) fn fuses_with_constant(&self, value: Value) -> bool {
        let is_product = self.absorbable(value, BinaryOp::Mul).is_some() && !self.options.target.core().slow_multiplier;
        is_product && self.keeps_constants() || self.addable(value).is_some() && !tuning::FOR_SIZE[self.options.level]
    }

    pub(super) fn multiply_add(&mut self, subtracts: bool, result: Value, [x, y]: [Value; 2], addend: Value) {
        let addend = self.register(addend);
        let (subtracts, m) = match self.source.as_constant(y) {
            Some(factor) if is_dearer_than_negated(factor) => (!subtracts, self.word(factor.wrapping_neg())),
            _ => (subtracts, self.register(y)),
        };
        let n = self.register(x);
        self.compute_from(result, if subtracts { Op::Mls } else { Op::Mla }, &[n, m, addend]);
    }

    /// The intrinsic that adds a value to something while it makes it, and its other operands.
    pub(super) fn addable(&self, value: Value) -> Option<(Intrinsic, [Value; 2])> {
        let inst = self.source.definition(value).filter(|_| self.has_one_local_use(value) && !self.exact)?;
        let intrinsic = match inst.op {
            ir::Op::Intrinsic(intrinsic) => intrinsic.with_addend()?,
            ir::Op::MulWide { signed } if self.is_high_only(signed, &inst.results) => Intrinsic::Smmla,
            _ => return None,
        };
        Some((intrinsic, [inst.args[0], inst.args[1]]))
    }

    /// Gives whether `total - product` has a constant half for a factor, and so is one addition by its negation.
    pub(super) fn subtract_halves(&mut self, result: Value, total: Value, product: Value) -> bool {
        let Some((intrinsic @ (Intrinsic::Smlabb | Intrinsic::Smlatb), [x, y])) = self.addable(product) else {
            return false;
        };
        let Some(negated) = self.source.as_constant(y).and_then(|word| (word as i16).checked_neg()) else {
            return false;
        };
        let uses = [self.register(x), self.word((negated as u16).into()), self.register(total)];
        self.compute_from(result, Op::Intrinsic(intrinsic), &uses);
        true
    }

    fn is_high_only(&self, signed: bool, results: &[Value]) -> bool {
        signed && self.usage[results[0]].count == 0 && self.options.target.dsp
    }

    pub(super) fn long_multiply(&mut self, signed: bool, results: &[Value], args: &[Value]) {
        match self.is_high_only(signed, results) {
            true => self.plain(Op::Intrinsic(Intrinsic::Smmul), &results[1..], args),
            false => self.plain(Op::MulLong { signed }, results, args),
        }
    }
}

/// `x * factor` as `x op (x << amount)`.
fn shift_and_add(factor: u32) -> Option<(AluOp, u8)> {
    let (less, more) = (factor.wrapping_sub(1), factor.wrapping_add(1));
    let forms = [(AluOp::Add, less), (AluOp::Rsb, more), (AluOp::Sub, less.wrapping_neg())];
    let (op, power) = forms.into_iter().find(|&(_, power)| power > 1 && power.is_power_of_two())?;
    Some((op, power.trailing_zeros() as u8))
}
