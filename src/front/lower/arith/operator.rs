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
pub enum Class {
    Integer,
    Word,
    /// `bits32` or `bits64`.
    FloatSizedInteger,
    Float,
    Any,
}

impl Class {
    pub fn admits(self, ty: Type) -> bool {
        match self {
            Class::Integer => !ty.is_float(),
            Class::FloatSizedInteger => !ty.is_float() && ty.bits() >= 32,
            Class::Word => !ty.is_float() && ty.bits() == 32,
            Class::Float => ty.is_float(),
            Class::Any => true,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// All such operands have one type, of the operator's class, which bare literals among them take.
    Shared,
    /// Any integer type, whatever the others have; a literal one must be less than their width.
    ShiftCount,
    /// Any integer type, whatever the others have: a rotation's count, or a condition.
    Independent,
}

/// The type of an operator's result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gives {
    /// That of its shared operands, so the context's type reaches them.
    Shared,
    Fixed(Type),
    /// The float of a shared integer's width, or the integer of a shared float's.
    OtherKind,
}

#[derive(Clone, Copy, Debug)]
pub struct Signature {
    pub operands: &'static [Role],
    pub class: Class,
    pub result: Gives,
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

    pub fn signature(self) -> Signature {
        use crate::ir::Intrinsic as I;
        use FloatOperator as F;
        use Operator::*;
        use Role::Shared;
        const WORD: Gives = Gives::Fixed(Type::Bits32);
        let (operands, class, result): (&[Role], _, _) = match self {
            Add | Sub | Mul | And | Or | Xor | Quot | Rem | DivU | ModU | MulMayOverflow => {
                (&[Shared; 2], Class::Integer, Gives::Shared)
            }
            Neg | Com | Ctz | Popcnt | Intrinsic(I::Clz | I::Rbit | I::Rev) => {
                (&[Shared], Class::Integer, Gives::Shared)
            }
            Intrinsic(intrinsic) => (&[Shared; 4][..intrinsic.row().uses.len()], Class::Word, WORD),
            Shl | Shrl | Shra => (&[Shared, Role::ShiftCount], Class::Integer, Gives::Shared),
            Rotl | Rotr => (&[Shared, Role::Independent], Class::Integer, Gives::Shared),
            Compare(_) => (&[Shared; 2], Class::Integer, WORD),
            ZeroExtend(ty) | SignExtend(ty) | IntToFloat(ty) => (&[Shared], Class::Integer, Gives::Fixed(ty)),
            FloatToFloat(ty) | FloatToInt(ty) => (&[Shared], Class::Float, Gives::Fixed(ty)),
            Float(F::Neg) => (&[Shared], Class::Float, Gives::Shared),
            Float(F::Add | F::Sub | F::Mul | F::Quot | F::Min | F::Max) => (&[Shared; 2], Class::Float, Gives::Shared),
            Float(F::MulAdd { .. }) => (&[Shared; 3], Class::Float, Gives::Shared),
            Float(F::Eq | F::Ne | F::Lt | F::Le | F::Gt | F::Ge) => (&[Shared; 2], Class::Float, WORD),
            BitsAsFloat => (&[Shared], Class::FloatSizedInteger, Gives::OtherKind),
            FloatAsBits => (&[Shared], Class::Float, Gives::OtherKind),
            Select => (&[Role::Independent, Shared, Shared], Class::Any, Gives::Shared),
            Declassify => (&[Shared], Class::Any, Gives::Shared),
            ConstantTime => (&[Shared], Class::Integer, Gives::Shared),
        };
        Signature { operands, class, result }
    }

    /// The result's type, given that of the shared operands.
    pub fn result_type(self, shared: Type) -> Type {
        let signature = self.signature();
        match signature.result {
            Gives::Shared if signature.class == Class::Integer => shared.as_integer(),
            Gives::Shared => shared,
            Gives::Fixed(ty) => ty,
            Gives::OtherKind if shared.is_float() => shared.as_integer(),
            Gives::OtherKind if shared == Type::Bits64 => Type::Float64,
            Gives::OtherKind => Type::Float32,
        }
    }
}
