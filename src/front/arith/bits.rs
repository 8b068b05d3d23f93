//! Shifts, rotations and the counting and reversing of bits.
//!
//! Variable two-word shifts rely on the IR reading the low byte of a count: a negative one shifts everything out.

use super::wide::pair;
use super::{Arith, Rvalue, Scalar};
use crate::ir::{BinaryOp, Comparison, Intrinsic, Value};

impl Arith<'_, '_> {
    pub(super) fn shift_by(&mut self, op: BinaryOp, a: Rvalue, count: u32) -> Rvalue {
        let count = self.ir.constant(count);
        self.shift(op, a, count)
    }

    pub(super) fn shift(&mut self, op: BinaryOp, a: Rvalue, count: Value) -> Rvalue {
        if a.ty.words() == 1 {
            let word = self.extended(a, op == BinaryOp::Sar);
            let word = self.ir.binary(op, word, count);
            return if op == BinaryOp::Shr { Rvalue::new(a.ty, &[word]) } else { self.truncated(a.ty, word) };
        }
        // Bits move out of the word `from`, and into the word `into`.
        let (from, into) = if op == BinaryOp::Shl { (a.low(), a.high()) } else { (a.high(), a.low()) };
        let (emptied, filled) = match self.ir.as_constant(count) {
            Some(0) => (from, into),
            Some(count @ 32..) => {
                let fill = if op == BinaryOp::Sar { self.ir.sar(from, 31) } else { self.ir.constant(0) };
                (fill, self.ir.binary(op, from, (count - 32).min(32)))
            }
            Some(_) => (self.ir.binary(op, from, count), self.funnel(op, into, from, count)),
            None => {
                let near = self.funnel(op, into, from, count);
                let excess = self.ir.sub(count, 32);
                let far = self.ir.binary(op, from, excess);
                let filled = if op == BinaryOp::Sar {
                    let is_far = self.ir.compare(Comparison::GeS, excess, 0);
                    self.ir.select(is_far, far, near)
                } else {
                    self.ir.or(near, far)
                };
                (self.ir.binary(op, from, count), filled)
            }
        };
        pair(&if op == BinaryOp::Shl { [emptied, filled] } else { [filled, emptied] })
    }

    /// Shifts `word` by 0 to 32, filling it from `neighbour`.
    fn funnel(&mut self, op: BinaryOp, word: Value, neighbour: Value, count: Value) -> Value {
        let (forth, back) = if op == BinaryOp::Shl { (op, BinaryOp::Shr) } else { (BinaryOp::Shr, BinaryOp::Shl) };
        let rest = self.ir.sub(32, count);
        let kept = self.ir.binary(forth, word, count);
        let entering = self.ir.binary(back, neighbour, rest);
        // The parts share no bit. Joined by xor, each can fold into a xor that uses the result, as hashes do.
        self.ir.xor(kept, entering)
    }

    pub(super) fn rotate_left(&mut self, a: Rvalue, count: Value) -> Rvalue {
        let count = self.ir.sub(0, count);
        self.rotate_right(a, count)
    }

    pub(super) fn rotate_right(&mut self, a: Rvalue, count: Value) -> Rvalue {
        let word = match (a.ty.bits(), self.ir.as_constant(count)) {
            (64, _) => return self.rotate_wide(a, count),
            (32, Some(count)) => self.ir.binary(BinaryOp::Rotr, a.low(), count % 32),
            (32, None) => self.ir.binary(BinaryOp::Rotr, a.low(), count),
            (bits, _) => {
                let above = self.ir.shl(a.low(), bits);
                let twice = self.ir.or(a.low(), above);
                let count = self.ir.and(count, bits - 1);
                self.ir.shr(twice, count)
            }
        };
        self.truncated(a.ty, word)
    }

    fn rotate_wide(&mut self, a: Rvalue, count: Value) -> Rvalue {
        let swaps = self.ir.and(count, 32);
        let a = self.select(swaps, pair(&[a.high(), a.low()]), a);
        let count = self.ir.and(count, 31);
        if self.is_zero(count) {
            return a;
        }
        let low = self.funnel(BinaryOp::Shr, a.low(), a.high(), count);
        pair(&[low, self.funnel(BinaryOp::Shr, a.high(), a.low(), count)])
    }

    pub(super) fn leading_zeros(&mut self, a: Rvalue) -> Rvalue {
        let top = self.intrinsic(Intrinsic::Clz, &[a.high()])[0];
        let count = if a.ty.words() == 1 {
            self.ir.sub(top, 32 - a.ty.bits())
        } else {
            let bottom = self.intrinsic(Intrinsic::Clz, &[a.low()])[0];
            let both = self.ir.add(bottom, 32);
            self.ir.select(a.high(), top, both)
        };
        self.small(a.ty, count)
    }

    pub(super) fn trailing_zeros(&mut self, a: Rvalue) -> Rvalue {
        let stopped = if a.ty.bits() < 32 { Rvalue::word(self.ir.or(a.low(), 1 << a.ty.bits())) } else { a };
        let reversed = self.reverse(Intrinsic::Rbit, stopped);
        self.leading_zeros(reversed).retyped(a.ty)
    }

    /// Sums neighbouring fields of 1, 2 and 4 bits, and then all the bytes by a multiplication.
    pub(super) fn count_ones(&mut self, a: Rvalue) -> Rvalue {
        let mut nibbles = self.ir.constant(0);
        for &word in a.words() {
            let odd = self.ir.shr(word, 1);
            let odd = self.ir.and(odd, 0x5555_5555);
            let pairs = self.ir.sub(word, odd);
            let sums = self.sum_fields(pairs, 2, 0x3333_3333);
            nibbles = self.ir.add(nibbles, sums);
        }
        let bytes = if a.ty.words() == 2 {
            self.sum_fields(nibbles, 4, 0x0f0f_0f0f)
        } else {
            let upper = self.ir.shr(nibbles, 4);
            let sums = self.ir.add(nibbles, upper);
            self.ir.and(sums, 0x0f0f_0f0f)
        };
        if a.ty == Scalar::Bits8 {
            return self.small(a.ty, bytes);
        }
        let total = self.ir.mul(bytes, 0x0101_0101);
        let count = self.ir.shr(total, 24);
        self.small(a.ty, count)
    }

    fn sum_fields(&mut self, word: Value, width: u32, even_fields: u32) -> Value {
        let upper = self.ir.shr(word, width);
        let [lower, upper] = [word, upper].map(|fields| self.ir.and(fields, even_fields));
        self.ir.add(lower, upper)
    }

    pub(super) fn reverse_bytes(&mut self, a: Rvalue) -> Rvalue {
        if a.ty == Scalar::Bits8 { a } else { self.reverse(Intrinsic::Rev, a) }
    }

    pub(super) fn reverse(&mut self, op: Intrinsic, a: Rvalue) -> Rvalue {
        let low = self.intrinsic(op, &[a.high()])[0];
        if a.ty.words() == 2 {
            return pair(&[low, self.intrinsic(op, &[a.low()])[0]]);
        }
        Rvalue::new(a.ty, &[self.ir.shr(low, 32 - a.ty.bits())])
    }
}
