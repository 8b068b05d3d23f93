//! Floats: an FPU instruction where there is one, integer operations for signs and order, and else a routine.

use super::routine::Routine::{self, Guarded, Own, Standard};
use super::{Arith, Rvalue, Scalar};
use crate::ir::{BinaryOp, Comparison, FloatOp, Op, Precision};
use crate::target::Fpu;

/// The routine for an instruction that the processor lacks.
fn routine(op: FloatOp, ty: Scalar) -> Routine {
    let (single, double) = match op {
        // GCC 12's double addition rounds some sums wrongly, when the exponents are 32 or 33 apart.
        FloatOp::Add => (Standard("__aeabi_fadd"), Guarded { standard: "__aeabi_dadd", guard: "add_f64" }),
        FloatOp::Sub => (Standard("__aeabi_fsub"), Guarded { standard: "__aeabi_dsub", guard: "subtract_f64" }),
        FloatOp::Mul => (Standard("__aeabi_fmul"), Standard("__aeabi_dmul")),
        FloatOp::Div => (Standard("__aeabi_fdiv"), Standard("__aeabi_ddiv")),
        FloatOp::Eq => (Standard("__aeabi_fcmpeq"), Standard("__aeabi_dcmpeq")),
        FloatOp::Lt => (Standard("__aeabi_fcmplt"), Standard("__aeabi_dcmplt")),
        FloatOp::Le => (Standard("__aeabi_fcmple"), Standard("__aeabi_dcmple")),
        FloatOp::FromInt => (Standard("__aeabi_i2f"), Standard("__aeabi_i2d")),
        FloatOp::Resize => (Standard("__aeabi_d2f"), Standard("__aeabi_f2d")),
        FloatOp::Sqrt => (Own("sqrt_f32"), Own("sqrt_f64")),
        FloatOp::MulAdd => (Own("fma_f32"), Own("fma_f64")),
        FloatOp::ToInt => (Own("f32_to_i32"), Own("f64_to_i32")),
        FloatOp::FromUnsigned | FloatOp::ToUnsigned => unreachable!("`unsigned` asks only for the instructions"),
    };
    if ty == Scalar::Float32 { single } else { double }
}

fn sign_bit(ty: Scalar) -> u64 {
    1 << (ty.bits() - 1)
}

impl Arith<'_, '_> {
    pub(super) fn compare_floats(&mut self, comparison: Comparison, a: Rvalue, b: Rvalue) -> Rvalue {
        match comparison {
            Comparison::Eq => self.instruction(FloatOp::Eq, a.ty, &[a, b]),
            Comparison::LtU => self.instruction(FloatOp::Lt, a.ty, &[a, b]),
            Comparison::LeU => self.instruction(FloatOp::Le, a.ty, &[a, b]),
            Comparison::GtU | Comparison::GeU => self.compare_floats(comparison.swapped(), b, a),
            _ => {
                let equal = self.instruction(FloatOp::Eq, a.ty, &[a, b]);
                Rvalue::word(self.ir.compare(Comparison::Eq, equal.low(), 0))
            }
        }
    }

    pub(super) fn has_instruction(&self, op: FloatOp, ty: Scalar) -> bool {
        match self.scope.options.target.fpu {
            Fpu::None => false,
            Fpu::V4Single | Fpu::V5Single => ty == Scalar::Float32 && op != FloatOp::Resize,
            Fpu::V5Double => true,
        }
    }

    /// What the FPU's instruction for floats of type `ty` gives, whether or not there is one.
    pub(super) fn instruction(&mut self, op: FloatOp, ty: Scalar, operands: &[Rvalue]) -> Rvalue {
        let gives_word = matches!(op, FloatOp::Eq | FloatOp::Lt | FloatOp::Le | FloatOp::ToInt | FloatOp::ToUnsigned);
        let result = if gives_word { Scalar::Bits32 } else { ty };
        let words = Rvalue::all_words(operands);
        if !self.has_instruction(op, ty) && words.iter().any(|&word| self.ir.as_constant(word).is_none()) {
            return self.compute(routine(op, ty), operands, result);
        }
        let precision = if ty == Scalar::Float32 { Precision::Single } else { Precision::Double };
        Rvalue::new(result, &self.ir.emit(Op::Float(op, precision), &words, result.words()))
    }

    pub(super) fn flip_sign(&mut self, a: Rvalue, flip: bool) -> Rvalue {
        self.bitwise_constant(BinaryOp::Xor, a, if flip { sign_bit(a.ty) } else { 0 })
    }

    pub(super) fn magnitude(&mut self, a: Rvalue) -> Rvalue {
        self.bitwise_constant(BinaryOp::And, a, sign_bit(a.ty) - 1)
    }

    /// IEEE 754's `minimumNumber` or `maximumNumber`: a number wins over a NaN, and -0 is below +0.
    pub(super) fn extremum(&mut self, wins: Comparison, a: Rvalue, b: Rvalue) -> Rvalue {
        let infinity = if a.ty == Scalar::Float32 { f32::INFINITY.to_bits().into() } else { f64::INFINITY.to_bits() };
        let infinity = self.constant(a.ty.as_integer(), infinity);
        let [(a_rank, a_is_nan), (b_rank, b_is_nan)] = [a, b].map(|float| {
            // With a negative float's magnitude complemented, floats are in the order of signed integers.
            let bits = float.retyped(infinity.ty);
            let (sign, magnitude) = (self.sign_mask(bits), self.magnitude(bits));
            (self.bitwise(BinaryOp::Xor, magnitude, sign), self.compare(Comparison::GtU, magnitude, infinity))
        });
        let a_wins = self.compare(wins, a_rank, b_rank);
        let a_wins = self.ir.or(a_wins, b_is_nan);
        let a_wins = self.ir.select(a_is_nan, 0, a_wins);
        self.select(a_wins, a, b)
    }

    pub(super) fn integer_to_float(&mut self, a: Rvalue, ty: Scalar) -> Rvalue {
        if a.ty.words() == 1 || self.is_sign_extended(a) {
            let word = self.extended(a, true);
            return self.instruction(FloatOp::FromInt, ty, &[Rvalue::word(word)]);
        }
        match (a.as_constant(&self.ir), ty) {
            (Some(bits), Scalar::Float32) => self.constant(ty, (bits as i64 as f32).to_bits().into()),
            (Some(bits), _) => self.constant(ty, (bits as i64 as f64).to_bits()),
            (None, Scalar::Float32) => self.compute(Standard("__aeabi_l2f"), &[a], ty),
            (None, _) => self.compute(Standard("__aeabi_l2d"), &[a], ty),
        }
    }

    pub(super) fn float_to_integer(&mut self, a: Rvalue, ty: Scalar) -> Rvalue {
        if ty == Scalar::Bits64 {
            return match (a.as_constant(&self.ir), a.ty) {
                (Some(bits), Scalar::Float32) => self.constant(ty, f32::from_bits(bits as u32) as i64 as u64),
                (Some(bits), _) => self.constant(ty, f64::from_bits(bits) as i64 as u64),
                (None, Scalar::Float32) => self.compute(Own("f32_to_i64"), &[a], ty),
                (None, _) => self.compute(Own("f64_to_i64"), &[a], ty),
            };
        }
        let mut word = self.instruction(FloatOp::ToInt, a.ty, &[a]).low();
        if ty != Scalar::Bits32 {
            let largest = ty.mask() as u32 >> 1;
            for (beyond, limit) in [(Comparison::GtS, largest), (Comparison::LtS, !largest)] {
                let is_beyond = self.ir.compare(beyond, word, limit);
                word = self.ir.select(is_beyond, limit, word);
            }
        }
        self.truncated(ty, word)
    }
}
