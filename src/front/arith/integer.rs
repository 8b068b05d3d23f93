//! Integer arithmetic, comparisons and conversions. `wide` has the cases of two words.

use super::{Arith, Rvalue, Scalar};
use crate::ir::{BinaryOp, Comparison, Op, UnaryOp, Value};

impl Arith<'_, '_> {
    /// The low bits of a word, as a type of at most 32.
    pub(super) fn truncated(&mut self, ty: Scalar, word: Value) -> Rvalue {
        Rvalue::new(ty, &[self.ir.and(word, ty.mask() as u32)])
    }

    /// An integer of at most 32 bits, sign-extended or zero-extended to a word.
    pub(super) fn extended(&mut self, a: Rvalue, signed: bool) -> Value {
        match a.ty {
            Scalar::Bits8 if signed => self.ir.unary(UnaryOp::SignExtend8, a.low()),
            Scalar::Bits16 if signed => self.ir.unary(UnaryOp::SignExtend16, a.low()),
            _ => a.low(),
        }
    }

    /// Truncates or zero-extends.
    pub fn resize(&mut self, a: Rvalue, ty: Scalar) -> Rvalue {
        match (a.ty.words(), ty.words()) {
            (1, 2) => Rvalue::new(ty, &[a.low(), self.ir.constant(0)]),
            _ if ty.bits() < a.ty.bits() => self.truncated(ty, a.low()),
            _ => a.retyped(ty),
        }
    }

    pub(super) fn sign_extend(&mut self, a: Rvalue, ty: Scalar) -> Rvalue {
        if ty.bits() <= a.ty.bits() {
            return self.resize(a, ty);
        }
        let low = self.extended(a, true);
        if ty.words() == 1 { self.truncated(ty, low) } else { Rvalue::new(ty, &[low, self.ir.sar(low, 31)]) }
    }

    fn wrapping(&mut self, op: BinaryOp, a: Rvalue, b: Rvalue) -> Rvalue {
        let word = self.ir.binary(op, a.low(), b.low());
        self.truncated(a.ty, word)
    }

    pub(super) fn add(&mut self, a: Rvalue, b: Rvalue) -> Rvalue {
        if a.ty.words() == 1 { self.wrapping(BinaryOp::Add, a, b) } else { self.add_wide(a, b) }
    }

    pub(super) fn subtract(&mut self, a: Rvalue, b: Rvalue) -> Rvalue {
        if a.ty.words() == 1 { self.wrapping(BinaryOp::Sub, a, b) } else { self.subtract_wide(a, b) }
    }

    pub(super) fn multiply(&mut self, a: Rvalue, b: Rvalue) -> Rvalue {
        if a.ty.words() == 1 { self.wrapping(BinaryOp::Mul, a, b) } else { self.multiply_wide(a, b) }
    }

    pub(super) fn negate(&mut self, a: Rvalue) -> Rvalue {
        let zero = self.constant(a.ty, 0);
        self.subtract(zero, a)
    }

    pub(super) fn bitwise(&mut self, op: BinaryOp, a: Rvalue, b: Rvalue) -> Rvalue {
        self.wordwise(a, b, |ir, a, b| ir.binary(op, a, b))
    }

    pub(super) fn bitwise_constant(&mut self, op: BinaryOp, a: Rvalue, bits: u64) -> Rvalue {
        let b = self.constant(a.ty, bits);
        self.bitwise(op, a, b)
    }

    pub(super) fn compare(&mut self, comparison: Comparison, a: Rvalue, b: Rvalue) -> Value {
        if a.ty.words() == 2 {
            return self.compare_wide(comparison, a, b);
        }
        let [a, b] = [a, b].map(|side| self.extended(side, comparison.is_signed()));
        self.ir.compare(comparison, a, b)
    }

    /// The high and low halves of a product of twice the operands' width.
    pub(super) fn full_product(&mut self, a: Rvalue, b: Rvalue, signed: bool) -> [Rvalue; 2] {
        match a.ty.bits() {
            64 => [self.high_product_wide(a, b, signed), self.multiply_wide(a, b)],
            32 => {
                let product = self.ir.emit(Op::MulWide { signed }, &[a.low(), b.low()], 2);
                [product[1], product[0]].map(Rvalue::word)
            }
            bits => {
                let [x, y] = [a, b].map(|factor| self.extended(factor, signed));
                let product = self.ir.mul(x, y);
                let high = self.ir.shr(product, bits);
                [self.truncated(a.ty, high), self.truncated(a.ty, product)]
            }
        }
    }

    /// Whether a signed product's high half is more than the sign of its low half, and then those halves.
    pub(super) fn signed_product(&mut self, a: Rvalue, b: Rvalue) -> [Rvalue; 3] {
        let [high, low] = self.full_product(a, b, true);
        let sign = self.sign_mask(low);
        let overflows = self.compare(Comparison::Ne, high, sign);
        [self.small(a.ty, overflows), high, low]
    }

    /// All ones if the top bit is set, else 0.
    pub(super) fn sign_mask(&mut self, a: Rvalue) -> Rvalue {
        self.shift_by(BinaryOp::Sar, a, a.ty.bits() - 1)
    }

    /// A word that is known to fit any integer type, as that type.
    pub(super) fn small(&mut self, ty: Scalar, word: Value) -> Rvalue {
        self.resize(Rvalue::new(Scalar::Bits8, &[word]), ty)
    }
}
