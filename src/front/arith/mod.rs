//! Operators, memory accesses and prims of every source type, in terms of the IR's words.
//!
//! Operands are already type-checked. Nothing here makes a block: what needs a loop or a branch (64-bit division,
//! floats without an FPU, long block moves) is a call of a routine, and all else takes the same time for any data.
//! Constant operands give a constant and emit nothing. What is emitted never depends on the optimisation level, since
//! the check of secrets reads it.
//!
//! This is type legalisation: narrow integers are promoted to a word, and 64-bit ones expanded into two.

mod bits;
mod divide;
mod float;
mod integer;
mod intrinsic;
mod memory;
mod operator;
mod prim;
mod routine;
mod types;
mod unsigned;
mod wide;

pub use memory::AccessMode;
pub use operator::{OperandRole, Operator, ResultType, TypeClass};
pub use prim::{Prim, PrimParameter, SPECIAL_REGISTERS};
pub use types::{Rvalue, Scalar, c_signature};

use super::scope::Scope;
use crate::front::check::Remarks;
use crate::ir::{BinaryOp, Builder, Definition, FloatOp, Intrinsic, Op, Value, ValueDef, Values};

pub struct Arith<'a, 's> {
    pub ir: Builder<'s>,
    pub scope: &'s mut Scope<'a>,
    pub remarks: &'s mut Remarks,
}

impl Arith<'_, '_> {
    /// Applies an operator to operands that fit its signature.
    pub fn apply(&mut self, operator: Operator, operands: &[Rvalue]) -> Rvalue {
        let (a, b) = (operands[0], operands[operands.len() - 1]);
        let shared = if operator == Operator::Select { b.ty } else { a.ty };
        let ty = operator.result_type(shared);
        let result = match operator {
            Operator::Add => self.add(a, b),
            Operator::Sub => self.label_distance(a, b).unwrap_or_else(|| self.subtract(a, b)),
            Operator::Mul => self.multiply(a, b),
            Operator::Neg => self.negate(a),
            Operator::Bitwise(op) => self.bitwise(op, a, b),
            Operator::Com => self.bitwise_constant(BinaryOp::Xor, a, u64::MAX),
            Operator::Quot | Operator::DivU | Operator::Rem | Operator::ModU => self.divide(operator, a, b),
            Operator::MulMayOverflow => self.signed_product(a, b)[0],
            Operator::Shift(op) => self.shift(op, a, b.low()),
            Operator::Rotl => self.rotate_left(a, b.low()),
            Operator::Rotr => self.rotate_right(a, b.low()),
            Operator::Intrinsic(Intrinsic::Clz) => self.leading_zeros(a),
            Operator::Ctz => self.trailing_zeros(a),
            Operator::Popcnt => self.count_ones(a),
            Operator::Intrinsic(Intrinsic::Rev) => self.reverse_bytes(a),
            Operator::Intrinsic(Intrinsic::Rbit) => self.reverse(Intrinsic::Rbit, a),
            Operator::Intrinsic(intrinsic) => self.intrinsic_operator(intrinsic, operands, ty),
            Operator::SaturatingDouble => self.intrinsic_operator(Intrinsic::Qadd, &[a, a], ty),
            Operator::Compare(comparison) => Rvalue::word(self.compare(comparison, a, b)),
            Operator::ZeroExtend(_) => self.resize(a, ty),
            Operator::SignExtend(_) => self.sign_extend(a, ty),
            Operator::Float(op) => self.instruction(op, ty, operands),
            Operator::FloatNeg => self.flip_sign(a, true),
            Operator::FloatExtremum(wins) => self.extremum(wins, a, b),
            Operator::FloatMulAdd(negate_product, negate_addend) => {
                let (factor, addend) = (self.flip_sign(a, negate_product), self.flip_sign(b, negate_addend));
                self.instruction(FloatOp::MulAdd, ty, &[factor, operands[1], addend])
            }
            Operator::FloatCompare(comparison) => self.compare_floats(comparison, a, b),
            Operator::FloatToFloat(_) if a.ty == ty => a,
            Operator::FloatToFloat(_) => self.instruction(FloatOp::Resize, ty, &[a]),
            Operator::IntToFloat(_) => self.integer_to_float(a, ty),
            Operator::FloatToInt(_) => self.float_to_integer(a, ty),
            Operator::UnsignedToFloat(_) => self.unsigned_to_float(a, ty),
            Operator::FloatToUnsigned(_) => self.float_to_unsigned(a, ty),
            Operator::BitsAsFloat | Operator::FloatAsBits => a,
            Operator::Select => {
                let condition = self.condition(a);
                self.select(condition, operands[1], b)
            }
            Operator::Declassify => self.each_word(Op::Declassify, a),
            Operator::ConstantTime => self.vouch_for(a),
        };
        result.retyped(ty)
    }

    /// `a - b` for two labels of one block of data.
    fn label_distance(&mut self, a: Rvalue, b: Rvalue) -> Option<Rvalue> {
        let block_and_offset = |operand: Rvalue| {
            let ValueDef::Address(symbol, distance) = self.ir.function.values[operand.low()] else { return None };
            let Definition::Data { block, offset } = self.scope.globals.symbols[symbol].definition else { return None };
            let is_known = operand.ty.words() == 1 && self.scope.laid_out[block];
            is_known.then_some((block, offset.wrapping_add_signed(distance)))
        };
        let (a, b) = (block_and_offset(a)?, block_and_offset(b)?);
        (a.0 == b.0).then(|| Rvalue::word(self.ir.constant(a.1.wrapping_sub(b.1))))
    }

    /// Takes a parameter or result off the front of `rest`. Its sender may have set more bits than a narrow type has.
    pub fn receive(&mut self, ty: Scalar, rest: &mut &[Value]) -> Rvalue {
        let words = rest.split_off(..ty.words()).unwrap_or_default();
        if ty.words() == 1 { self.truncated(ty, words[0]) } else { Rvalue::new(ty, words) }
    }

    /// A word that is 0 exactly when the integer is.
    pub fn condition(&mut self, a: Rvalue) -> Value {
        if a.ty.words() == 1 { a.low() } else { self.ir.or(a.low(), a.high()) }
    }

    pub fn classify(&mut self, a: Rvalue) -> Rvalue {
        self.each_word(Op::Classify, a)
    }

    /// A copy of a procedure's address, which the check of secrets can tell from the original.
    fn vouch_for(&mut self, a: Rvalue) -> Rvalue {
        let start = self.ir.function.insts.next_key();
        let copy = self.each_word(Op::Declassify, a);
        self.remarks.vouched_targets.push(start..self.ir.function.insts.next_key());
        copy
    }

    fn each_word(&mut self, op: Op, a: Rvalue) -> Rvalue {
        self.wordwise(a, a, |ir, word, _| ir.emit(op.clone(), &[word], 1)[0])
    }

    fn wordwise(&mut self, a: Rvalue, b: Rvalue, mut f: impl FnMut(&mut Builder, Value, Value) -> Value) -> Rvalue {
        let words: Values = a.words().iter().zip(b.words()).map(|(&a, &b)| f(&mut self.ir, a, b)).collect();
        Rvalue::new(a.ty, &words)
    }

    fn select(&mut self, condition: Value, if_set: Rvalue, if_zero: Rvalue) -> Rvalue {
        self.wordwise(if_set, if_zero, |ir, a, b| ir.select(condition, a, b))
    }

    fn constant(&mut self, ty: Scalar, bits: u64) -> Rvalue {
        Rvalue::constant(&mut self.ir, ty, bits)
    }

    fn is_zero(&self, word: Value) -> bool {
        self.ir.as_constant(word) == Some(0)
    }
}
