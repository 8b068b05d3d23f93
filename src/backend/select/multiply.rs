//! Products: by shifts and additions, of halfwords, of 64 bits, and with an addend.

use super::Selector;
use super::arithmetic::is_dearer_than_negated;
use crate::ir::{self, BinaryOp, Intrinsic, UnaryOp, Value};
use crate::target::{AluOp, Op, Operand, Reg, Shift};

impl Selector<'_> {
    pub(super) fn multiply(&mut self, result: Value, a: Value, b: Value) {
        match self.source.as_constant(b).map(|factor| (factor, shift_and_add(factor))) {
            Some((factor, _)) if factor.is_power_of_two() => self.shift(Shift::Lsl, result, a, factor.trailing_zeros()),
            Some((_, Some((op, by)))) => self.compute(result, Op::Alu(op, Operand::Shifted(Shift::Lsl, by)), &[a, a]),
            _ => match self.product_of_halves(a, b, false) {
                Some((tops, factors)) => {
                    self.compute_from(result, Op::Intrinsic(Intrinsic::of_halves(tops, false)), &factors)
                }
                None => self.compute(result, Op::Mul, &[a, b]),
            },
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
        is_product && self.keeps_constants()
    }

    pub(super) fn multiply_add(&mut self, subtracts: bool, result: Value, [x, y]: [Value; 2], addend: Value) {
        let addend = self.register(addend);
        if let Some((tops, [n, m])) = self.product_of_halves(x, y, subtracts) {
            return self.compute_from(result, Op::Intrinsic(Intrinsic::of_halves(tops, true)), &[n, m, addend]);
        }
        let (subtracts, m) = match self.source.as_constant(y) {
            Some(factor) if is_dearer_than_negated(factor) => (!subtracts, self.word(factor.wrapping_neg())),
            _ => (subtracts, self.register(y)),
        };
        let n = self.register(x);
        self.compute_from(result, if subtracts { Op::Mls } else { Op::Mla }, &[n, m, addend]);
    }

    /// A product of two signed halfwords, where that saves extending or shifting one of them. Only a constant `b` can
    /// be `negated`.
    fn product_of_halves(&mut self, a: Value, b: Value, negated: bool) -> Option<([bool; 2], [Reg; 2])> {
        // The word that holds the half, and whether that is its top.
        let half = |value: Value| match (&self.source.definition(value)?.op, self.by_constant(value, BinaryOp::Sar)) {
            (_, Some((word, 16))) if self.has_one_local_use(value) => Some((word, true)),
            (ir::Op::Unary(_), _) | (_, Some((_, 16..32))) => Some((self.low_half(value), false)),
            _ => None,
        };
        let saves = |value: Value| half(value).is_some_and(|(word, _)| self.registers[word] != self.registers[value]);
        if !saves(a) && !saves(b) || self.exact || !self.options.target.dsp {
            return None;
        }
        let (n, n_top) = half(a)?;
        let (m, m_top) = match self.source.as_constant(b) {
            Some(word) => {
                let factor = i16::try_from(if negated { word.wrapping_neg() } else { word } as i32).ok()?;
                (self.word((factor as u16).into()), false)
            }
            None if negated => return None,
            None => half(b).map(|(word, is_top)| (self.register(word), is_top))?,
        };
        Some(([n_top, m_top], [self.register(n), m]))
    }

    /// A value with the same low half, which saves the extension that nothing else needs.
    pub(super) fn low_half(&self, value: Value) -> Value {
        match self.source.definition(value) {
            Some(inst) if inst.op == ir::Op::Unary(UnaryOp::SignExtend16) && self.has_one_local_use(value) => {
                inst.args[0]
            }
            _ => value,
        }
    }

    /// The instruction that adds the upper part of a product to something, and its factors.
    pub(super) fn high_product(&self, value: Value) -> Option<(Intrinsic, [Value; 2])> {
        let inst = self.source.definition(value)?;
        let found = match inst.op {
            ir::Op::Intrinsic(Intrinsic::Smulwb) => (Intrinsic::Smlawb, [inst.args[0], self.low_half(inst.args[1])]),
            ir::Op::MulWide { signed } if self.is_high_only(signed, &inst.results) => {
                (Intrinsic::Smmla, [inst.args[0], inst.args[1]])
            }
            _ => return None,
        };
        (self.has_one_local_use(value) && !self.exact).then_some(found)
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
