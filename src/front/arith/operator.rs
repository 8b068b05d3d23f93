//! Every operator and `%op`, with the types that it takes and gives.

use super::Scalar;
use crate::ir::{BinaryOp, Comparison, FloatOp, Intrinsic};
use crate::target::intrinsics::{Gives, Takes};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Add,
    Sub,
    Mul,
    Neg,
    Bitwise(BinaryOp),
    Com,
    Quot,
    Rem,
    DivU,
    ModU,
    MulMayOverflow,
    Shift(BinaryOp),
    Rotl,
    Rotr,
    Ctz,
    Popcnt,
    /// One with a single result. Three of them take integers of any width, and the rest take words.
    Intrinsic(Intrinsic),
    SaturatingDouble,
    Compare(Comparison),
    /// Or truncate, if the type is narrower.
    ZeroExtend(Scalar),
    SignExtend(Scalar),
    /// One of the four basic operations.
    Float(FloatOp),
    FloatNeg,
    /// The minimum for `LtS`, and the maximum for `GtS`.
    FloatExtremum(Comparison),
    /// With whether the product is negated, and whether the addend is.
    FloatMulAdd(bool, bool),
    /// With the unsigned comparisons, which the infix operators stand for.
    FloatCompare(Comparison),
    FloatToFloat(Scalar),
    IntToFloat(Scalar),
    FloatToInt(Scalar),
    UnsignedToFloat(Scalar),
    FloatToUnsigned(Scalar),
    BitsAsFloat,
    FloatAsBits,
    Select,
    Declassify,
    /// Its operand, as the target of a call that the program vouches for.
    ConstantTime,
}

/// The types that an operator works on. A gcptr counts as `bits32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TypeClass {
    Integer,
    Word,
    /// `bits32` or `bits64`.
    FloatSizedInteger,
    Float,
    Any,
}

impl TypeClass {
    pub fn admits(self, ty: Scalar) -> bool {
        match self {
            TypeClass::Integer => !ty.is_float(),
            TypeClass::FloatSizedInteger => !ty.is_float() && ty.bits() >= 32,
            TypeClass::Word => !ty.is_float() && ty.bits() == 32,
            TypeClass::Float => ty.is_float(),
            TypeClass::Any => true,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OperandRole {
    /// All such operands have one type, of the operator's class, which bare literals among them take.
    Shared,
    /// Any integer type, whatever the others have; a literal one must be less than their width.
    ShiftCount,
    /// Any integer type, whatever the others have: a rotation's count, or a condition.
    Independent,
    /// A 64-bit integer, whatever the others are.
    Accumulator,
    /// A constant integer, which becomes part of the instruction.
    Constant,
}

/// The type of an operator's result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResultType {
    /// That of its shared operands, so the context's type reaches them.
    Shared,
    Fixed(Scalar),
    /// The float of a shared integer's width, or the integer of a shared float's.
    OtherKind,
}

#[derive(Clone, Copy, Debug)]
pub struct OperatorType {
    pub operands: &'static [OperandRole],
    pub class: TypeClass,
    pub result: ResultType,
}

#[rustfmt::skip]
const NAMES: &[(&str, Operator)] = {
    use {BinaryOp as B, Comparison::*, FloatOp as F, Operator::*, Scalar::*};
    &[
        ("add", Add), ("sub", Sub), ("mul", Mul), ("neg", Neg), ("com", Com),
        ("and", Bitwise(B::And)), ("or", Bitwise(B::Or)), ("xor", Bitwise(B::Xor)), ("ctz", Ctz), ("popcnt", Popcnt),
        ("quot", Quot), ("rem", Rem), ("divu", DivU), ("modu", ModU), ("mulmayoflo", MulMayOverflow),
        ("shl", Shift(B::Shl)), ("shrl", Shift(B::Shr)), ("shra", Shift(B::Sar)), ("rotl", Rotl), ("rotr", Rotr),
        ("qdbl", SaturatingDouble),
        ("eq", Compare(Eq)), ("ne", Compare(Ne)),
        ("lt", Compare(LtS)), ("le", Compare(LeS)), ("gt", Compare(GtS)), ("ge", Compare(GeS)),
        ("ltu", Compare(LtU)), ("leu", Compare(LeU)), ("gtu", Compare(GtU)), ("geu", Compare(GeU)),
        ("lobits8", ZeroExtend(Bits8)), ("lobits16", ZeroExtend(Bits16)),
        ("lobits32", ZeroExtend(Bits32)), ("lobits64", ZeroExtend(Bits64)),
        ("zx16", ZeroExtend(Bits16)), ("zx32", ZeroExtend(Bits32)), ("zx64", ZeroExtend(Bits64)),
        ("sx16", SignExtend(Bits16)), ("sx32", SignExtend(Bits32)), ("sx64", SignExtend(Bits64)),
        ("fadd", Float(F::Add)), ("fsub", Float(F::Sub)), ("fmul", Float(F::Mul)), ("fquot", Float(F::Div)),
        ("fneg", FloatNeg), ("fmin", FloatExtremum(LtS)), ("fmax", FloatExtremum(GtS)),
        ("fmadd", FloatMulAdd(false, false)), ("fmsub", FloatMulAdd(false, true)),
        ("fnmadd", FloatMulAdd(true, false)), ("fnmsub", FloatMulAdd(true, true)),
        ("feq", FloatCompare(Eq)), ("flt", FloatCompare(LtU)), ("fle", FloatCompare(LeU)),
        ("fne", FloatCompare(Ne)), ("fgt", FloatCompare(GtU)), ("fge", FloatCompare(GeU)),
        ("f2f32", FloatToFloat(Float32)), ("f2f64", FloatToFloat(Float64)),
        ("i2f32", IntToFloat(Float32)), ("i2f64", IntToFloat(Float64)),
        ("f2i8", FloatToInt(Bits8)), ("f2i16", FloatToInt(Bits16)),
        ("f2i32", FloatToInt(Bits32)), ("f2i64", FloatToInt(Bits64)),
        ("w2f_bitcast", BitsAsFloat), ("f2w_bitcast", FloatAsBits),
        ("select", Select), ("declassify", Declassify), ("constant_time", ConstantTime),
        // No table stands beside the code, so an address is its own entry.
        ("ENTRY_CODE", ZeroExtend(Bits32)),
    ]
};

impl Operator {
    /// The `%op` of this name, given without its `%`.
    pub fn named(name: &str) -> Option<Operator> {
        Self::all().find(|entry| entry.0 == name).map(|entry| entry.1)
    }

    pub fn names() -> impl Iterator<Item = &'static str> {
        Self::all().map(|entry| entry.0)
    }

    fn all() -> impl Iterator<Item = (&'static str, Operator)> {
        let intrinsics = Intrinsic::all().filter(|intrinsic| intrinsic.row().gives != Gives::Pair);
        let named = intrinsics.filter_map(|intrinsic| Some((intrinsic.row().name?, Operator::Intrinsic(intrinsic))));
        NAMES.iter().copied().chain(named)
    }

    /// What an infix or prefix operator means on floats, if anything.
    pub fn on_floats(self) -> Option<Operator> {
        Some(match self {
            Operator::Add => Operator::Float(FloatOp::Add),
            Operator::Sub => Operator::Float(FloatOp::Sub),
            Operator::Mul => Operator::Float(FloatOp::Mul),
            Operator::DivU => Operator::Float(FloatOp::Div),
            Operator::Neg => Operator::FloatNeg,
            Operator::Compare(comparison) if !comparison.is_signed() => Operator::FloatCompare(comparison),
            _ => return None,
        })
    }

    /// What an infix operator means if an operand is signed.
    pub fn on_signed(self) -> Operator {
        match self {
            Operator::DivU => Operator::Quot,
            Operator::ModU => Operator::Rem,
            Operator::Shift(BinaryOp::Shr) => Operator::Shift(BinaryOp::Sar),
            Operator::Compare(Comparison::LtU) => Operator::Compare(Comparison::LtS),
            Operator::Compare(Comparison::LeU) => Operator::Compare(Comparison::LeS),
            Operator::Compare(Comparison::GtU) => Operator::Compare(Comparison::GtS),
            Operator::Compare(Comparison::GeU) => Operator::Compare(Comparison::GeS),
            same => same,
        }
    }

    pub fn signature(self) -> OperatorType {
        use crate::ir::Intrinsic as I;
        use OperandRole::{Accumulator, Constant, Independent, Shared, ShiftCount};
        use Operator::*;
        use TypeClass::{Any, FloatSizedInteger, Integer, Word};
        const SAME: ResultType = ResultType::Shared;
        const WORD: ResultType = ResultType::Fixed(Scalar::Bits32);
        let (operands, class, result): (&[OperandRole], _, _) = match self {
            Add | Sub | Mul | Bitwise(_) | Quot | Rem | DivU | ModU | MulMayOverflow => (&[Shared; 2], Integer, SAME),
            Neg | Com | Ctz | Popcnt | Intrinsic(I::Clz | I::Rbit | I::Rev) => (&[Shared], Integer, SAME),
            Intrinsic(intrinsic) => match intrinsic.row() {
                row if row.gives == Gives::Int64 => {
                    (&[Shared, Shared, Accumulator], Word, ResultType::Fixed(Scalar::Bits64))
                }
                row if row.takes == Takes::Nothing => (&[Shared; 4][..row.uses.len()], Word, WORD),
                row => (&[Shared, Shared, Constant][2 - row.uses.len()..], Word, WORD),
            },
            SaturatingDouble => (&[Shared], Word, WORD),
            Shift(_) => (&[Shared, ShiftCount], Integer, SAME),
            Rotl | Rotr => (&[Shared, Independent], Integer, SAME),
            Compare(_) => (&[Shared; 2], Integer, WORD),
            ZeroExtend(ty) | SignExtend(ty) | IntToFloat(ty) | UnsignedToFloat(ty) => {
                (&[Shared], Integer, ResultType::Fixed(ty))
            }
            FloatToFloat(ty) | FloatToInt(ty) | FloatToUnsigned(ty) => {
                (&[Shared], TypeClass::Float, ResultType::Fixed(ty))
            }
            FloatNeg => (&[Shared], TypeClass::Float, SAME),
            Float(_) | FloatExtremum(_) => (&[Shared; 2], TypeClass::Float, SAME),
            FloatMulAdd(..) => (&[Shared; 3], TypeClass::Float, SAME),
            FloatCompare(_) => (&[Shared; 2], TypeClass::Float, WORD),
            BitsAsFloat => (&[Shared], FloatSizedInteger, ResultType::OtherKind),
            FloatAsBits => (&[Shared], TypeClass::Float, ResultType::OtherKind),
            Select => (&[Independent, Shared, Shared], Any, SAME),
            Declassify => (&[Shared], Any, SAME),
            ConstantTime => (&[Shared], Integer, SAME),
        };
        OperatorType { operands, class, result }
    }

    /// Whether its result is signed, whatever its operands are.
    pub fn is_always_signed(self) -> bool {
        match self {
            Operator::Intrinsic(intrinsic) => matches!(intrinsic.row().gives, Gives::Int32 | Gives::Int64),
            other => other == Operator::SaturatingDouble,
        }
    }

    /// The result's type, given that of the shared operands.
    pub fn result_type(self, shared: Scalar) -> Scalar {
        let signature = self.signature();
        match signature.result {
            ResultType::Shared if signature.class == TypeClass::Integer => shared.as_integer(),
            ResultType::Shared => shared,
            ResultType::Fixed(ty) => ty,
            ResultType::OtherKind if shared.is_float() => shared.as_integer(),
            ResultType::OtherKind if shared == Scalar::Bits64 => Scalar::Float64,
            ResultType::OtherKind => Scalar::Float32,
        }
    }
}
