//! The notation in which `intrinsics` says what an instruction computes: Rust's operators, on words.
//!
//! One text has two readings. On constants it folds the operation. On the IR's values it emits basic operations, for a
//! core that lacks the instruction. It has no branch, so what it emits takes constant time.

use smallvec::SmallVec;

use super::operations::{BinaryOp, Shift};

/// The IR's operations of these names, unsigned.
#[derive(Clone, Copy)]
pub enum WideOp {
    AddCarry,
    MulAccumulate,
}

/// Gives meaning to the notation. Its words are handles of its own choosing.
pub trait Reading {
    fn constant(&self, word: u32) -> u32;
    fn binary(&self, op: BinaryOp, a: u32, b: u32) -> u32;
    fn wide(&self, op: WideOp, args: &[u32]) -> SmallVec<[u32; 2]>;
    /// `ssat` or `usat`, if that is to be had in one step.
    fn saturate(&self, word: u32, signed: bool, bits: u32) -> Option<u32>;
}

#[derive(Clone, Copy)]
pub struct Word<'a> {
    pub reading: &'a dyn Reading,
    pub handle: u32,
}

impl<'a> Word<'a> {
    fn with(self, handle: u32) -> Self {
        Self { handle, ..self }
    }

    /// Another word of the same reading.
    pub fn constant(self, word: u32) -> Self {
        self.with(self.reading.constant(word))
    }

    pub fn saturated_at_once(self, signed: bool, bits: u32) -> Option<Self> {
        Some(self.with(self.reading.saturate(self.handle, signed, bits)?))
    }

    /// The low and the high word of the sum.
    pub fn long_sum(self, other: Self) -> [Self; 2] {
        self.wide(WideOp::AddCarry, &[self.handle, other.handle, self.reading.constant(0)])
    }

    pub fn long_multiply_add(self, other: Self, [low, high]: [Self; 2]) -> [Self; 2] {
        self.wide(WideOp::MulAccumulate, &[self, other, low, high].map(|word| word.handle))
    }

    fn wide(self, op: WideOp, args: &[u32]) -> [Self; 2] {
        let results = self.reading.wide(op, args);
        [self.with(results[0]), self.with(results[1])]
    }

    /// `>>` fills with zeros, and this with the sign.
    pub fn sar(self, count: u32) -> Self {
        self.shifted(Shift::Asr, count)
    }

    pub fn shifted(self, shift: Shift, count: u32) -> Self {
        self.with(self.reading.binary(shift.into(), self.handle, self.reading.constant(count)))
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident $op:ident),*) => {$(
        impl std::ops::$operator for Word<'_> {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                self.with(self.reading.binary(BinaryOp::$op, self.handle, other.handle))
            }
        }

        impl std::ops::$operator<u32> for Word<'_> {
            type Output = Self;

            fn $method(self, word: u32) -> Self {
                self.$method(self.with(self.reading.constant(word)))
            }
        }
    )*};
}

operators!(Add add Add, Sub sub Sub, Mul mul Mul, Shl shl Shl, Shr shr Shr);
operators!(BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor);
