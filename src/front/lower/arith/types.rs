//! How the source's types convert, and a value of one as words of the IR.

pub use crate::front::syntax::ast::Type;
use crate::ir::{Builder, Value};
use crate::target::abi::CType;

impl Type {
    /// Says how to convert a value of this type to another.
    pub fn how_to_convert(self, to: Type) -> String {
        let bits = to.bits();
        let same_bits = |operator| match self.bits() == bits {
            true => format!(", or keep its bits with `%{operator}(...)`"),
            false => String::new(),
        };
        match (self.is_float(), to.is_float()) {
            (false, false) if self.bits() > bits => format!("truncate it with `%lobits{bits}(...)`"),
            (false, false) => format!("widen it with `%zx{bits}(...)`, or with `%sx{bits}(...)` if it is signed"),
            (false, true) => format!("convert it with `%i2f{bits}(...)`{}", same_bits("w2f_bitcast")),
            (true, false) => format!("convert it with `%f2i{bits}(...)`{}", same_bits("f2w_bitcast")),
            (true, true) => format!("convert it with `%f2f{bits}(...)`"),
        }
    }

    pub fn c_type(self) -> CType {
        match self {
            Type::Bits64 => CType::Long,
            Type::Float32 => CType::Float,
            Type::Float64 => CType::Double,
            _ => CType::Word,
        }
    }
}

/// The value of an expression: one word, zero-extended if it is narrower, or two with the low one first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rvalue {
    pub ty: Type,
    words: [Value; 2],
}

impl Rvalue {
    /// From exactly `ty.words()` words.
    pub fn new(ty: Type, words: &[Value]) -> Self {
        debug_assert_eq!(words.len(), ty.words());
        Self { ty, words: [words[0], words[words.len() - 1]] }
    }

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

    pub fn all_words(operands: &[Rvalue]) -> Vec<Value> {
        operands.iter().flat_map(Rvalue::words).copied().collect()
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
