//! A cursor that appends instructions to a block, unless their results are already known.
//!
//! It folds only operations on constants and identities with a constant operand, such as `x + 0`. Neither relates two
//! computed values, so both are allowed in `exact` code.

use smallvec::{SmallVec, smallvec};

use super::{BinaryOp, Block, Comparison, Function, Op, UnaryOp, Value, ValueDef, eval};
use crate::base::Span;

pub type Results = SmallVec<[Value; 2]>;

pub struct Builder<'f> {
    pub function: &'f mut Function,
    pub block: Block,
    pub span: Span,
    pub exact: bool,
}

/// An argument of an instruction: a value, or a `u32` for that constant.
pub trait IntoValue: Copy {
    fn value(self, function: &mut Function) -> Value;
}

impl IntoValue for Value {
    fn value(self, _: &mut Function) -> Value {
        self
    }
}

impl IntoValue for u32 {
    fn value(self, function: &mut Function) -> Value {
        function.constant(self)
    }
}

macro_rules! binary_shorthands {
    ($($name:ident: $op:ident),*) => {
        $(pub fn $name(&mut self, a: impl IntoValue, b: impl IntoValue) -> Value {
            self.binary(BinaryOp::$op, a, b)
        })*
    };
}

impl<'f> Builder<'f> {
    pub fn new(function: &'f mut Function, block: Block, span: Span, exact: bool) -> Self {
        Self { function, block, span, exact }
    }

    pub fn constant(&mut self, word: u32) -> Value {
        self.function.constant(word)
    }

    pub fn as_constant(&self, value: Value) -> Option<u32> {
        self.function.as_constant(value)
    }

    /// Any operation, with `results` results.
    pub fn emit(&mut self, op: Op, args: &[Value], results: usize) -> Results {
        if let Some(known) = self.fold(&op, args) {
            return known;
        }
        let inst = self.function.append(self.block, op, args, results, self.span);
        self.function.insts[inst].exact = self.exact;
        self.function.insts[inst].results.clone()
    }

    pub fn binary(&mut self, op: BinaryOp, a: impl IntoValue, b: impl IntoValue) -> Value {
        let mut args = [a.value(self.function), b.value(self.function)];
        if op.is_commutative() && self.as_constant(args[0]).is_some() {
            args.reverse();
        }
        self.emit(Op::Binary(op), &args, 1)[0]
    }

    binary_shorthands!(add: Add, sub: Sub, mul: Mul, and: And, or: Or, xor: Xor, shl: Shl, shr: Shr, sar: Sar);

    pub fn unary(&mut self, op: UnaryOp, a: Value) -> Value {
        self.emit(Op::Unary(op), &[a], 1)[0]
    }

    pub fn compare(&mut self, comparison: Comparison, a: impl IntoValue, b: impl IntoValue) -> Value {
        let args = [a.value(self.function), b.value(self.function)];
        self.emit(Op::Compare(comparison), &args, 1)[0]
    }

    pub fn select(&mut self, condition: Value, if_set: impl IntoValue, if_zero: impl IntoValue) -> Value {
        let args = [condition, if_set.value(self.function), if_zero.value(self.function)];
        self.emit(Op::Select, &args, 1)[0]
    }

    fn fold(&mut self, op: &Op, args: &[Value]) -> Option<Results> {
        let constants: Option<SmallVec<[u32; 6]>> = args.iter().map(|&arg| self.as_constant(arg)).collect();
        if let Some(words) = constants.and_then(|constants| eval::operation(op, &constants)) {
            return Some(words.iter().map(|&word| self.constant(word)).collect());
        }
        let value = match *op {
            Op::Binary(op) => self.identity(op, args[0], args[1])?,
            Op::Select => args[if self.as_constant(args[0])? != 0 { 1 } else { 2 }],
            _ => return None,
        };
        Some(smallvec![value])
    }

    fn identity(&mut self, op: BinaryOp, a: Value, b: Value) -> Option<Value> {
        use BinaryOp::*;
        match (op, self.function.values[a], self.as_constant(b)) {
            (Add | Sub | Or | Xor | Shl | Shr | Sar | Rotr, _, Some(0)) => Some(a),
            (Mul, _, Some(1)) | (And, _, Some(u32::MAX)) => Some(a),
            (Mul | And, _, Some(0)) => Some(b),
            (Shl | Shr | Sar | Rotr, ValueDef::Const(0), _) => Some(a),
            (Add | Sub, ValueDef::Address(symbol, offset), Some(distance)) => {
                let offset = eval::binary(op, offset as u32, distance) as i32;
                Some(self.function.immediate(ValueDef::Address(symbol, offset)))
            }
            _ => None,
        }
    }
}
