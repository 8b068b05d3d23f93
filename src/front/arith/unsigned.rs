//! Conversions between floats and unsigned integers. Where the FPU has no instruction, they use the signed ones.

use super::{Arith, Rvalue, Scalar};
use crate::ir::{BinaryOp, Comparison, FloatOp};

impl Arith<'_, '_> {
    pub(super) fn unsigned_to_float(&mut self, a: Rvalue, ty: Scalar) -> Rvalue {
        let wide = self.resize(a, Scalar::Bits64);
        if a.ty.bits() < 32 {
            return self.integer_to_float(Rvalue::word(a.low()), ty);
        }
        if self.is_zero(wide.high()) {
            return match self.has_instruction(FloatOp::FromUnsigned, ty) {
                true => self.instruction(FloatOp::FromUnsigned, ty, &[Rvalue::word(a.low())]),
                false => self.integer_to_float(wide, ty),
            };
        }
        // A number from 2^63 on is halved, and its float doubled. The bit that is shifted out stays, for the rounding.
        let is_large = self.ir.shr(wide.high(), 31);
        let (half, odd) = (self.shift_by(BinaryOp::Shr, wide, 1), self.bitwise_constant(BinaryOp::And, wide, 1));
        let half = self.bitwise(BinaryOp::Or, half, odd);
        let signed = self.select(is_large, half, wide);
        let float = self.integer_to_float(signed, ty);
        let exponent_step = self.ir.shl(is_large, if ty == Scalar::Float32 { 23 } else { 20 });
        let high = self.ir.add(float.high(), exponent_step);
        Rvalue::new(ty, &[float.low(), high][2 - ty.words()..])
    }

    /// Towards zero. A float that is out of range gives the nearest end of it, and a NaN gives 0.
    pub(super) fn float_to_unsigned(&mut self, a: Rvalue, ty: Scalar) -> Rvalue {
        if ty.bits() == 32 && self.has_instruction(FloatOp::ToUnsigned, a.ty) {
            return self.instruction(FloatOp::ToUnsigned, a.ty, &[a]);
        }
        let signed = self.float_to_integer(a, if ty.bits() < 32 { Scalar::Bits32 } else { Scalar::Bits64 });
        let zero = self.constant(signed.ty, 0);
        let is_negative = self.compare(Comparison::LtS, signed, zero);
        let natural = self.select(is_negative, zero, signed);
        if ty.bits() == 64 {
            return self.with_top_bit(a, natural);
        }
        let largest = self.constant(signed.ty, ty.mask());
        let is_beyond = self.compare(Comparison::GtU, natural, largest);
        let clamped = self.select(is_beyond, largest, natural);
        self.resize(clamped, ty)
    }

    /// `below` is the float as a 64-bit integer, if it is less than 2^63.
    fn with_top_bit(&mut self, a: Rvalue, below: Rvalue) -> Rvalue {
        const TOP: u64 = 1 << 63;
        let bits = if a.ty == Scalar::Float32 { (TOP as f32).to_bits().into() } else { (TOP as f64).to_bits() };
        let top = self.constant(a.ty, bits);
        let is_large = self.compare_floats(Comparison::GeU, a, top).low();
        let rest = self.instruction(FloatOp::Sub, a.ty, &[a, top]);
        let rest = self.float_to_integer(rest, Scalar::Bits64);
        let above = self.bitwise_constant(BinaryOp::Or, rest, TOP);
        self.select(is_large, above, below)
    }
}
