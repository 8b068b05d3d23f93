//! Every operator and `%op`, with the types that it takes and gives.

use super::Type;
use crate::ir::{Comparison, Intrinsic};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Add,
    Sub,
    Mul,
    Neg,
    And,
    Or,
    Xor,
    Com,
    Quot,
    Rem,
    DivU,
    ModU,
    MulMayOverflow,
    Shl,
    Shrl,
    Shra,
    Rotl,
    Rotr,
    Ctz,
    Popcnt,
    /// One with a single result. Three of them take integers of any width, and the rest take words.
    Intrinsic(Intrinsic),
    Compare(Comparison),
    /// Or truncate, if the type is narrower.
    ZeroExtend(Type),
    SignExtend(Type),
    Float(FloatOperator),
    FloatToFloat(Type),
    IntToFloat(Type),
    FloatToInt(Type),
    BitsAsFloat,
    FloatAsBits,
    Select,
    Declassify,
    /// Its operand, as the target of a call that the program vouches for.
    ConstantTime,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FloatOperator {
    Add,
    Sub,
    Mul,
    Quot,
    Neg,
    Min,
    Max,
    MulAdd { negate_product: bool, negate_addend: bool },
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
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
    pub fn admits(self, ty: Type) -> bool {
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
}

/// The type of an operator's result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResultType {
    /// That of its shared operands, so the context's type reaches them.
    Shared,
    Fixed(Type),
    /// The float of a shared integer's width, or the integer of a shared float's.
    OtherKind,
}

#[derive(Clone, Copy, Debug)]
pub struct OperatorType {
    pub operands: &'static [OperandRole],
    pub class: TypeClass,
    pub result: ResultType,
}

const fn fused(negate_product: bool, negate_addend: bool) -> Operator {
    Operator::Float(FloatOperator::MulAdd { negate_product, negate_addend })
}

#[rustfmt::skip]
const NAMES: &[(&str, Operator)] = {
    use {Comparison::*, FloatOperator as F, Operator::*, Type::*};
    &[
        ("add", Add), ("sub", Sub), ("mul", Mul), ("neg", Neg), ("and", And), ("or", Or), ("xor", Xor), ("com", Com),
        ("quot", Quot), ("rem", Rem), ("divu", DivU), ("modu", ModU), ("mulmayoflo", MulMayOverflow),
        ("shl", Shl), ("shrl", Shrl), ("shra", Shra), ("rotl", Rotl), ("rotr", Rotr),
        ("ctz", Ctz), ("popcnt", Popcnt),
        ("eq", Compare(Eq)), ("ne", Compare(Ne)),
        ("lt", Compare(LtS)), ("le", Compare(LeS)), ("gt", Compare(GtS)), ("ge", Compare(GeS)),
        ("ltu", Compare(LtU)), ("leu", Compare(LeU)), ("gtu", Compare(GtU)), ("geu", Compare(GeU)),
        ("lobits8", ZeroExtend(Bits8)), ("lobits16", ZeroExtend(Bits16)),
        ("lobits32", ZeroExtend(Bits32)), ("lobits64", ZeroExtend(Bits64)),
        ("zx16", ZeroExtend(Bits16)), ("zx32", ZeroExtend(Bits32)), ("zx64", ZeroExtend(Bits64)),
        ("sx16", SignExtend(Bits16)), ("sx32", SignExtend(Bits32)), ("sx64", SignExtend(Bits64)),
        ("fadd", Float(F::Add)), ("fsub", Float(F::Sub)), ("fmul", Float(F::Mul)), ("fquot", Float(F::Quot)),
        ("fneg", Float(F::Neg)), ("fmin", Float(F::Min)), ("fmax", Float(F::Max)),
        ("fmadd", fused(false, false)), ("fmsub", fused(false, true)),
        ("fnmadd", fused(true, false)), ("fnmsub", fused(true, true)),
        ("feq", Float(F::Eq)), ("fne", Float(F::Ne)),
        ("flt", Float(F::Lt)), ("fle", Float(F::Le)), ("fgt", Float(F::Gt)), ("fge", Float(F::Ge)),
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
        let intrinsics = Intrinsic::all().filter(|intrinsic| intrinsic.row().defs.len() == 1);
        NAMES.iter().copied().chain(intrinsics.map(|intrinsic| (intrinsic.row().name, Operator::Intrinsic(intrinsic))))
    }

    /// What an infix or prefix operator means on floats, if anything.
    pub fn on_floats(self) -> Option<Operator> {
        Some(Operator::Float(match self {
            Operator::Add => FloatOperator::Add,
            Operator::Sub => FloatOperator::Sub,
            Operator::Mul => FloatOperator::Mul,
            Operator::DivU => FloatOperator::Quot,
            Operator::Neg => FloatOperator::Neg,
            Operator::Compare(Comparison::Eq) => FloatOperator::Eq,
            Operator::Compare(Comparison::Ne) => FloatOperator::Ne,
            Operator::Compare(Comparison::LtU) => FloatOperator::Lt,
            Operator::Compare(Comparison::LeU) => FloatOperator::Le,
            Operator::Compare(Comparison::GtU) => FloatOperator::Gt,
            Operator::Compare(Comparison::GeU) => FloatOperator::Ge,
            _ => return None,
        }))
    }

    pub fn signature(self) -> OperatorType {
        use crate::ir::Intrinsic as I;
        use FloatOperator as F;
        use OperandRole::Shared;
        use Operator::*;
        const WORD: ResultType = ResultType::Fixed(Type::Bits32);
        let (operands, class, result): (&[OperandRole], _, _) = match self {
            Add | Sub | Mul | And | Or | Xor | Quot | Rem | DivU | ModU | MulMayOverflow => {
                (&[Shared; 2], TypeClass::Integer, ResultType::Shared)
            }
            Neg | Com | Ctz | Popcnt | Intrinsic(I::Clz | I::Rbit | I::Rev) => {
                (&[Shared], TypeClass::Integer, ResultType::Shared)
            }
            Intrinsic(intrinsic) => (&[Shared; 4][..intrinsic.row().uses.len()], TypeClass::Word, WORD),
            Shl | Shrl | Shra => (&[Shared, OperandRole::ShiftCount], TypeClass::Integer, ResultType::Shared),
            Rotl | Rotr => (&[Shared, OperandRole::Independent], TypeClass::Integer, ResultType::Shared),
            Compare(_) => (&[Shared; 2], TypeClass::Integer, WORD),
            ZeroExtend(ty) | SignExtend(ty) | IntToFloat(ty) => (&[Shared], TypeClass::Integer, ResultType::Fixed(ty)),
            FloatToFloat(ty) | FloatToInt(ty) => (&[Shared], TypeClass::Float, ResultType::Fixed(ty)),
            Float(F::Neg) => (&[Shared], TypeClass::Float, ResultType::Shared),
            Float(F::Add | F::Sub | F::Mul | F::Quot | F::Min | F::Max) => {
                (&[Shared; 2], TypeClass::Float, ResultType::Shared)
            }
            Float(F::MulAdd { .. }) => (&[Shared; 3], TypeClass::Float, ResultType::Shared),
            Float(F::Eq | F::Ne | F::Lt | F::Le | F::Gt | F::Ge) => (&[Shared; 2], TypeClass::Float, WORD),
            BitsAsFloat => (&[Shared], TypeClass::FloatSizedInteger, ResultType::OtherKind),
            FloatAsBits => (&[Shared], TypeClass::Float, ResultType::OtherKind),
            Select => (&[OperandRole::Independent, Shared, Shared], TypeClass::Any, ResultType::Shared),
            Declassify => (&[Shared], TypeClass::Any, ResultType::Shared),
            ConstantTime => (&[Shared], TypeClass::Integer, ResultType::Shared),
        };
        OperatorType { operands, class, result }
    }

    /// The result's type, given that of the shared operands.
    pub fn result_type(self, shared: Type) -> Type {
        let signature = self.signature();
        match signature.result {
            ResultType::Shared if signature.class == TypeClass::Integer => shared.as_integer(),
            ResultType::Shared => shared,
            ResultType::Fixed(ty) => ty,
            ResultType::OtherKind if shared.is_float() => shared.as_integer(),
            ResultType::OtherKind if shared == Type::Bits64 => Type::Float64,
            ResultType::OtherKind => Type::Float32,
        }
    }
}
