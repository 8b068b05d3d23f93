//! A value of one of the source's types as words of the IR, and how C passes one.

pub use crate::base::Scalar;
use crate::ir::{Builder, Value};
use crate::options::Options;
use crate::target::FloatAbi;
use crate::target::abi::{CSignature, CType};

impl Scalar {
    pub fn c_type(self) -> CType {
        match self {
            Scalar::Bits64 => CType::Long,
            Scalar::Float32 => CType::Float,
            Scalar::Float64 => CType::Double,
            _ => CType::Word,
        }
    }
}

pub fn c_signature(arguments: &[Scalar], result: Option<Scalar>, is_variadic: bool, options: &Options) -> CSignature {
    let arguments: Vec<CType> = arguments.iter().map(|ty| ty.c_type()).collect();
    let float_registers = options.target.float_abi == FloatAbi::Hard && !is_variadic;
    CSignature::new(&arguments, result.map(Scalar::c_type).as_slice(), float_registers)
}

/// The value of an expression: one word, zero-extended if it is narrower, or two with the low one first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rvalue {
    pub ty: Scalar,
    words: [Value; 2],
}

impl Rvalue {
    /// From exactly `ty.words()` words.
    pub fn new(ty: Scalar, words: &[Value]) -> Self {
        debug_assert_eq!(words.len(), ty.words());
        Self { ty, words: [words[0], words[words.len() - 1]] }
    }

    pub fn word(value: Value) -> Self {
        Self::new(Scalar::Bits32, &[value])
    }

    /// The constant with these bits, less those that the type has no room for.
    pub fn constant(builder: &mut Builder, ty: Scalar, bits: u64) -> Self {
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
    pub fn retyped(self, ty: Scalar) -> Self {
        Self::new(ty, self.words())
    }

    pub fn as_constant(self, builder: &Builder) -> Option<u64> {
        self.words().iter().rev().try_fold(0, |bits, &word| Some(bits << 32 | u64::from(builder.as_constant(word)?)))
    }
}
