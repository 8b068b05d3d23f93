//! The columns of an intrinsic's row.

use std::ops::RangeInclusive;

use smallvec::SmallVec;

use crate::target::meaning::Word;
use crate::target::operations::Shift;
use crate::target::properties::Record;

pub struct Row {
    /// In Cmm, without its `%`. With none, only the compiler makes the instruction.
    pub name: Option<&'static str>,
    pub gives: Gives,
    pub takes: Takes,
    pub record: Record,
    /// The 32-bit encoding, with its register fields empty.
    pub wide: u32,
    /// A 16-bit one for two low registers, which go in bits 0 and 3.
    pub narrow: Option<u32>,
    /// The fields of each def and each use. Accumulators are the first uses here, and the last operands in Cmm.
    pub defs: &'static [u32],
    pub uses: &'static [u32],
    /// Whether the first two operands in Cmm may change places.
    pub commutes: bool,
    /// Of the operands, the last one shifted already, and of `Modifiers::bits`.
    pub(super) meaning: for<'a> fn(&[Word<'a>], u32) -> SmallVec<[Word<'a>; 2]>,
}

/// What a row's results are in Cmm.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gives {
    Bits32,
    Int32,
    /// Its two accumulators are one operand too.
    Int64,
    /// Two words, which makes it a `prim`.
    Pair,
}

/// What a row has in Cmm after its registers: a constant, which becomes one of its `Modifiers`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Takes {
    Nothing,
    /// The encoding holds the excess over `least`.
    Bits {
        least: u8,
        most: u8,
    },
    Count(Shift),
}

impl Takes {
    pub fn range(self) -> Option<RangeInclusive<u8>> {
        match self {
            Takes::Nothing => None,
            Takes::Bits { least, most } => Some(least..=most),
            Takes::Count(shift) => Some(0..=31 + u8::from(shift == Shift::Asr)),
        }
    }
}

/// The constants in an instruction. They are no operands in the IR, where a pass might make variables of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Modifiers {
    /// The width to which it saturates.
    pub bits: u8,
    /// What it does first to its last register.
    pub shift: Option<(Shift, u8)>,
}
