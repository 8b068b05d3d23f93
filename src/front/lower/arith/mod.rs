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
mod wide;

pub use memory::AccessMode;
pub use operator::{FloatOperator, OperandRole, Operator, ResultType, TypeClass};
pub use prim::{Prim, PrimParameter, special_register, special_register_names};
pub use routine::Routines;
pub use types::{Rvalue, Type};

use smallvec::SmallVec;

use crate::front::check::Remarks;
use crate::ir::{BinaryOp, Builder, Intrinsic, Op, Value};
use crate::options::Options;

pub struct Arith<'a> {
    pub ir: Builder<'a>,
    pub options: &'a Options,
    pub routines: &'a mut dyn Routines,
    pub remarks: &'a mut Remarks,
}

impl Arith<'_> {
    /// Applies an operator to operands that fit its signature.
    pub fn apply(&mut self, operator: Operator, operands: &[Rvalue]) -> Rvalue {
        let (a, b) = (operands[0], operands[operands.len() - 1]);
        let shared = if operator == Operator::Select { b.ty } else { a.ty };
        let ty = operator.result_type(shared);
        let result = match operator {
            Operator::Add => self.add(a, b),
            Operator::Sub => self.subtract(a, b),
            Operator::Mul => self.multiply(a, b),
            Operator::Neg => self.negate(a),
            Operator::And => self.bitwise(BinaryOp::And, a, b),
            Operator::Or => self.bitwise(BinaryOp::Or, a, b),
            Operator::Xor => self.bitwise(BinaryOp::Xor, a, b),
            Operator::Com => self.bitwise_constant(BinaryOp::Xor, a, u64::MAX),
            Operator::Quot | Operator::DivU | Operator::Rem | Operator::ModU => self.divide(operator, a, b),
            Operator::MulMayOverflow => self.product_overflows(a, b),
            Operator::Shl => self.shift(BinaryOp::Shl, a, b.low()),
            Operator::Shrl => self.shift(BinaryOp::Shr, a, b.low()),
            Operator::Shra => self.shift(BinaryOp::Sar, a, b.low()),
            Operator::Rotl => self.rotate_left(a, b.low()),
            Operator::Rotr => self.rotate_right(a, b.low()),
            Operator::Intrinsic(Intrinsic::Clz) => self.leading_zeros(a),
            Operator::Ctz => self.trailing_zeros(a),
            Operator::Popcnt => self.count_ones(a),
            Operator::Intrinsic(Intrinsic::Rev) => self.reverse_bytes(a),
            Operator::Intrinsic(Intrinsic::Rbit) => self.reverse_bits(a),
            Operator::Intrinsic(intrinsic) => {
                let words: Vec<Value> = operands.iter().map(|operand| operand.low()).collect();
                Rvalue::word(self.intrinsic(intrinsic, &words)[0])
            }
            Operator::Compare(comparison) => Rvalue::word(self.compare(comparison, a, b)),
            Operator::ZeroExtend(_) => self.resize(a, ty),
            Operator::SignExtend(_) => self.sign_extend(a, ty),
            Operator::Float(operator) => self.float(operator, operands),
            Operator::FloatToFloat(_) => self.float_to_float(a, ty),
            Operator::IntToFloat(_) => self.integer_to_float(a, ty),
            Operator::FloatToInt(_) => self.float_to_integer(a, ty),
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

    /// A parameter or result as its receiver sees it: the sender may have set more bits than a narrow type has.
    pub fn receive(&mut self, ty: Type, words: &[Value]) -> Rvalue {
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
        let words: SmallVec<[Value; 2]> =
            a.words().iter().zip(b.words()).map(|(&a, &b)| f(&mut self.ir, a, b)).collect();
        Rvalue::new(a.ty, &words)
    }

    fn select(&mut self, condition: Value, if_set: Rvalue, if_zero: Rvalue) -> Rvalue {
        self.wordwise(if_set, if_zero, |ir, a, b| ir.select(condition, a, b))
    }

    fn constant(&mut self, ty: Type, bits: u64) -> Rvalue {
        Rvalue::constant(&mut self.ir, ty, bits)
    }

    fn is_zero(&self, word: Value) -> bool {
        self.ir.as_constant(word) == Some(0)
    }
}
