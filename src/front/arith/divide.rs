//! Division. A remainder is always `a - a / b * b`, so `a / 0 = 0` gives `a % 0 = a`.

use super::routine::Routine;
use super::{Arith, Operator, Rvalue, Scalar};
use crate::ir::{BinaryOp, RoutineKind};

impl Arith<'_, '_> {
    pub(super) fn divide(&mut self, operator: Operator, a: Rvalue, b: Rvalue) -> Rvalue {
        let start = self.ir.function.insts.next_key();
        let signed = matches!(operator, Operator::Quot | Operator::Rem);
        let is_quotient = matches!(operator, Operator::Quot | Operator::DivU);
        let result = if is_quotient { self.quotient(a, b, signed) } else { self.remainder(a, b, signed) };
        if a.ty.words() == 2 && b.as_constant(&self.ir).is_some() {
            self.remarks.wide_divisions.push(start..self.ir.function.insts.next_key());
        }
        result
    }

    fn quotient(&mut self, a: Rvalue, b: Rvalue, signed: bool) -> Rvalue {
        match (a.ty.words(), signed, b.as_constant(&self.ir)) {
            (_, false, Some(divisor)) if divisor.is_power_of_two() => self.shift_by(BinaryOp::Shr, a, divisor.ilog2()),
            (1, false, _) => Rvalue::new(a.ty, &[self.ir.binary(BinaryOp::DivU, a.low(), b.low())]),
            (1, true, _) => {
                let (x, y) = (self.extended(a, true), self.extended(b, true));
                let quotient = self.ir.binary(BinaryOp::DivS, x, y);
                self.truncated(a.ty, quotient)
            }
            (_, _, Some(0)) => b,
            (_, false, Some(divisor)) => self.quotient_by_reciprocal(a, divisor, false),
            (_, true, Some(divisor)) => self.signed_quotient_by_constant(a, divisor as i64),
            (_, false, None) if self.is_zero(a.high()) && self.is_zero(b.high()) => {
                let quotient = self.quotient(Rvalue::word(a.low()), Rvalue::word(b.low()), false);
                self.resize(quotient, a.ty)
            }
            (_, false, None) => self.call(Routine::Own("divide_u64"), &[a, b], Scalar::Bits64, RoutineKind::Division),
            (_, true, None) => self.call(Routine::Own("divide_i64"), &[a, b], Scalar::Bits64, RoutineKind::Division),
        }
    }

    fn remainder(&mut self, a: Rvalue, b: Rvalue, signed: bool) -> Rvalue {
        if let Some(divisor) = b.as_constant(&self.ir).filter(|divisor| !signed && divisor.is_power_of_two()) {
            return self.bitwise_constant(BinaryOp::And, a, divisor - 1);
        }
        let quotient = self.quotient(a, b, signed);
        if a.ty.words() == 2 {
            let multiple = self.multiply(quotient, b);
            return self.subtract(a, multiple);
        }
        let multiple = self.ir.mul(quotient.low(), b.low());
        let rest = self.ir.sub(a.low(), multiple);
        if signed { self.truncated(a.ty, rest) } else { Rvalue::new(a.ty, &[rest]) }
    }

    /// Granlund and Montgomery's method, for a divisor that is not 0. A dividend that `is_small`, at most 2^63, can do
    /// with a reciprocal that is one bit less accurate.
    fn quotient_by_reciprocal(&mut self, a: Rvalue, divisor: u64, is_small: bool) -> Rvalue {
        let (shift, twos) = (divisor.ilog2(), divisor.trailing_zeros());
        if shift == twos {
            return self.shift_by(BinaryOp::Shr, a, shift);
        }
        let divisor = u128::from(divisor);
        let scale = 1u128 << (64 + shift);
        let (reciprocal, rest) = (scale / divisor, scale % divisor);
        let is_accurate = is_small || divisor - rest < 1 << shift;
        if !is_accurate && twos > 0 {
            let smaller = self.shift_by(BinaryOp::Shr, a, twos);
            return self.quotient_by_reciprocal(smaller, divisor as u64 >> twos, true);
        }
        // Otherwise the reciprocal needs a 65th bit, which stands for adding the dividend.
        let factor = if is_accurate { reciprocal } else { 2 * reciprocal + u128::from(2 * rest >= divisor) } + 1;
        let factor = self.constant(Scalar::Bits64, factor as u64);
        let mut scaled = self.high_product_wide(a, factor, false);
        if !is_accurate {
            let gap = self.subtract(a, scaled);
            let half_gap = self.shift_by(BinaryOp::Shr, gap, 1);
            scaled = self.add(scaled, half_gap);
        }
        self.shift_by(BinaryOp::Shr, scaled, shift)
    }

    fn signed_quotient_by_constant(&mut self, a: Rvalue, divisor: i64) -> Rvalue {
        let sign = self.sign_mask(a);
        let magnitude = self.negate_where(sign, a);
        let quotient = self.quotient_by_reciprocal(magnitude, divisor.unsigned_abs(), true);
        let sign = self.bitwise_constant(BinaryOp::Xor, sign, (divisor >> 63) as u64);
        self.negate_where(sign, quotient)
    }

    /// Negates if `sign` is all ones, and does nothing if it is 0.
    fn negate_where(&mut self, sign: Rvalue, a: Rvalue) -> Rvalue {
        let flipped = self.bitwise(BinaryOp::Xor, a, sign);
        self.subtract(flipped, sign)
    }
}
