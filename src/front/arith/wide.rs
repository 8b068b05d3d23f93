//! Sums, products and comparisons of two words.
//!
//! The two halves of a carry chain are emitted next to each other, so that the carry can stay in the flags. A sum
//! looks at how its operands were just made, because `a * b + c + d` on zero-extended words is one instruction.

use super::{Arith, Rvalue, Scalar};
use crate::ir::{BinaryOp, Comparison, Intrinsic, Op, Value, ValueDef, Values};

/// How far back in its block a product may be to merge into a sum. Earlier ones are likely shared, or outside the loop.
const MERGE_DISTANCE: usize = 16;

pub(super) fn pair(words: &[Value]) -> Rvalue {
    Rvalue::new(Scalar::Bits64, words)
}

impl Arith<'_, '_> {
    pub(super) fn add_wide(&mut self, a: Rvalue, b: Rvalue) -> Rvalue {
        // The earlier one is likelier to have other uses, for which it would be computed a second time.
        let (earlier, later) = if a.low() < b.low() { (a, b) } else { (b, a) };
        if let Some(sum) = self.merged_sum(later, earlier).or_else(|| self.merged_sum(earlier, later)) {
            return sum;
        }
        if self.is_zero(a.high()) && self.is_zero(b.high()) {
            let zero = self.ir.constant(0);
            return pair(&self.ir.emit(Op::AddCarry, &[a.low(), b.low(), zero], 2));
        }
        if self.is_zero(a.low()) || self.is_zero(b.low()) {
            return self.bitwise(BinaryOp::Add, a, b);
        }
        self.chain(Op::AddCarry, a, b).0
    }

    pub(super) fn subtract_wide(&mut self, a: Rvalue, b: Rvalue) -> Rvalue {
        if self.is_zero(b.low()) { self.bitwise(BinaryOp::Sub, a, b) } else { self.chain(Op::SubBorrow, a, b).0 }
    }

    /// The result, and the carry or borrow out of it.
    fn chain(&mut self, op: Op, a: Rvalue, b: Rvalue) -> (Rvalue, Value) {
        let zero = self.ir.constant(0);
        let low = self.ir.emit(op.clone(), &[a.low(), b.low(), zero], 2);
        let high = self.ir.emit(op, &[a.high(), b.high(), low[1]], 2);
        (pair(&[low[0], high[0]]), high[1])
    }

    /// `made + addend`, by adding an operand to the instruction that gave `made`.
    fn merged_sum(&mut self, made: Rvalue, addend: Rvalue) -> Option<Rvalue> {
        let (op, args) = self.recent_definition(made)?;
        let is_word = self.is_zero(addend.high());
        let (op, args): (_, &[Value]) = match op {
            Op::MulWide { signed } => (Op::MulAccumulate { signed }, &[args[0], args[1], addend.low(), addend.high()]),
            Op::MulAccumulate { signed: false } if is_word && self.is_zero(args[3]) => {
                return Some(pair(&self.intrinsic(Intrinsic::Umaal, &[args[0], args[1], args[2], addend.low()])));
            }
            Op::AddCarry if is_word && self.is_zero(args[2]) => {
                let mut terms = [args[0], args[1], addend.low()];
                let carry = terms.iter().rposition(|&term| self.is_bit(term))?;
                terms.swap(carry, 2);
                return Some(pair(&self.ir.emit(Op::AddCarry, &terms, 2)));
            }
            _ => return None,
        };
        Some(pair(&self.ir.emit(op, args, 2)))
    }

    /// The instruction that has just given both words, unless it or the current code is `exact`.
    fn recent_definition(&self, a: Rvalue) -> Option<(Op, Values)> {
        let function = &self.ir.function;
        let ValueDef::Result(inst) = function.values[a.low()] else { return None };
        let data = &function.insts[inst];
        let is_recent = function.blocks[self.ir.block].insts.iter().rev().take(MERGE_DISTANCE).any(|&i| i == inst);
        (is_recent && !self.ir.exact && !data.exact && data.results[..] == *a.words())
            .then(|| (data.op.clone(), data.args.clone()))
    }

    /// Whether a word is plainly 0 or 1.
    pub(super) fn is_bit(&self, mut word: Value) -> bool {
        while let Some(data) = self.ir.function.definition(word) {
            match data.op {
                Op::Classify | Op::Declassify => word = data.args[0],
                Op::Compare(_) => return true,
                Op::AddCarry | Op::SubBorrow => return word == data.results[1],
                _ => return false,
            }
        }
        matches!(self.ir.as_constant(word), Some(0 | 1))
    }

    pub(super) fn multiply_wide(&mut self, a: Rvalue, b: Rvalue) -> Rvalue {
        for (x, y) in [(a, b), (b, a)] {
            if let Some(factor) = y.as_constant(&self.ir).filter(|factor| factor.is_power_of_two()) {
                return self.shift_by(BinaryOp::Shl, x, factor.ilog2());
            }
        }
        let signed = self.is_sign_extended(a) && self.is_sign_extended(b);
        let mut product = self.ir.emit(Op::MulWide { signed }, &[a.low(), b.low()], 2);
        if !signed {
            for (x, y) in [(a.low(), b.high()), (a.high(), b.low())] {
                let cross = self.ir.mul(x, y);
                product[1] = self.ir.add(product[1], cross);
            }
        }
        pair(&product)
    }

    pub(super) fn is_sign_extended(&self, a: Rvalue) -> bool {
        match self.ir.function.definition(a.high()) {
            Some(high) if high.op == Op::Binary(BinaryOp::Sar) => {
                high.args[0] == a.low() && self.ir.as_constant(high.args[1]) == Some(31)
            }
            _ => a.as_constant(&self.ir).is_some_and(|bits| i32::try_from(bits as i64).is_ok()),
        }
    }

    /// Bits 64 to 127 of a product.
    pub(super) fn high_product_wide(&mut self, a: Rvalue, b: Rvalue, signed: bool) -> Rvalue {
        let zero = self.ir.constant(0);
        let accumulate = Op::MulAccumulate { signed: false };
        let lowest = self.ir.emit(Op::MulWide { signed: false }, &[a.low(), b.low()], 2);
        let first = self.ir.emit(accumulate.clone(), &[a.high(), b.low(), lowest[1], zero], 2);
        let second = self.ir.emit(accumulate, &[a.low(), b.high(), first[0], zero], 2);
        let mut high = pair(&self.intrinsic(Intrinsic::Umaal, &[a.high(), b.high(), first[1], second[1]]));
        if signed {
            // Read as unsigned, a negative factor is 2^64 too large.
            for (x, y) in [(a, b), (b, a)] {
                let sign = self.sign_mask(x);
                let excess = self.bitwise(BinaryOp::And, sign, y);
                high = self.subtract_wide(high, excess);
            }
        }
        high
    }

    pub(super) fn compare_wide(&mut self, comparison: Comparison, a: Rvalue, b: Rvalue) -> Value {
        use Comparison::*;
        match comparison {
            GtU | LeU | GtS | LeS => self.compare_wide(comparison.swapped(), b, a),
            Eq | Ne | LtU | GeU if self.is_zero(a.high()) && self.is_zero(b.high()) => {
                self.ir.compare(comparison, a.low(), b.low())
            }
            Eq | Ne => {
                let difference = self.bitwise(BinaryOp::Xor, a, b);
                let differs = self.condition(difference);
                self.ir.compare(comparison, differs, 0)
            }
            _ if self.is_zero(b.low()) || self.ir.as_constant(a.low()) == Some(u32::MAX) => {
                self.ir.compare(comparison, a.high(), b.high())
            }
            LtU | GeU | LtS | GeS => {
                // Flipping both sign bits turns the signed order into the unsigned one.
                let flip = if matches!(comparison, LtS | GeS) { 1 << 63 } else { 0 };
                let [a, b] = [a, b].map(|operand| self.bitwise_constant(BinaryOp::Xor, operand, flip));
                let below = self.chain(Op::SubBorrow, a, b).1;
                if matches!(comparison, LtU | LtS) { below } else { self.ir.compare(Eq, below, 0) }
            }
        }
    }
}
