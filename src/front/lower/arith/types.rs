//! The source's types, and a value of one as words of the IR.

pub use crate::front::syntax::ast::Type;
use crate::ir::{Builder, Precision, Value, VariableType};
use crate::target::abi::CType;

impl Type {
    pub fn bits(self) -> u32 {
        match self {
            Type::Bits8 => 8,
            Type::Bits16 => 16,
            Type::Bits32 | Type::Float32 | Type::GcPtr => 32,
            Type::Bits64 | Type::Float64 => 64,
        }
    }

    pub fn bytes(self) -> u32 {
        self.bits() / 8
    }

    pub fn words(self) -> usize {
        self.bits().div_ceil(32) as usize
    }

    pub fn is_float(self) -> bool {
        matches!(self, Type::Float32 | Type::Float64)
    }

    /// The integer type of the same width, as which a gcptr takes part in arithmetic.
    pub fn as_integer(self) -> Type {
        match self {
            Type::Float32 | Type::GcPtr => Type::Bits32,
            Type::Float64 => Type::Bits64,
            integer => integer,
        }
    }

    /// The bits that a value of this type can have set.
    pub fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    pub fn c_type(self) -> CType {
        match self {
            Type::Bits64 => CType::Long,
            Type::Float32 => CType::Float,
            Type::Float64 => CType::Double,
            _ => CType::Word,
        }
    }

    pub fn variable_type(self) -> VariableType {
        match self {
            Type::GcPtr => VariableType::GcPtr,
            Type::Float32 | Type::Float64 => VariableType::Float(self.bits() as u8),
            _ => VariableType::Bits(self.bits() as u8),
        }
    }

    pub(super) fn precision(self) -> Precision {
        if self.bits() == 64 { Precision::Double } else { Precision::Single }
    }
}

/// A typed value: one word, zero-extended if it is narrower, or two with the low one first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operand {
    pub ty: Type,
    words: [Value; 2],
}

impl Operand {
    /// From exactly `ty.words()` words.
    pub fn new(ty: Type, words: &[Value]) -> Self {
        debug_assert_eq!(words.len(), ty.words());
        Self { ty, words: [words[0], words[words.len() - 1]] }
    }

    /// A `bits32`.
    pub fn word(value: Value) -> Self {
        Self::new(Type::Bits32, &[value])
    }

    /// The constant with these bits, less those that the type has no room for.
    pub fn constant(builder: &mut Builder, ty: Type, bits: u64) -> Self {
        let bits = bits & ty.mask();
        let words = [bits as u32, (bits >> 32) as u32].map(|word| builder.constant(word));
        Self::new(ty, &words[..ty.words()])
    }

    pub fn words(&self) -> &[Value] {
        &self.words[..self.ty.words()]
    }

    pub fn low(self) -> Value {
        self.words[0]
    }

    /// The word that holds the sign: the only one, or the second of two.
    pub fn high(self) -> Value {
        self.words[1]
    }

    /// The same bits as another type of the same width.
    pub fn retyped(self, ty: Type) -> Self {
        Self::new(ty, self.words())
    }

    pub fn as_constant(self, builder: &Builder) -> Option<u64> {
        self.words().iter().rev().try_fold(0, |bits, &word| Some(bits << 32 | u64::from(builder.as_constant(word)?)))
    }
}
