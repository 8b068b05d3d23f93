//! Instructions that compute registers from registers, each wholly described by one row.
//!
//! With a name and one result a row is an `%op`, and with two a `prim`. From the row alone it is parsed, type-checked,
//! folded, expanded on a core that lacks it, selected, scheduled, checked for constant time, encoded and printed.

use smallvec::SmallVec;

use super::cores::Feature;
use super::meaning::{Reading, Word};
use super::properties::{Cost, Effect, FlagUse, Narrow, Operands, Record, Time};

/// Where a 32-bit encoding holds a register, as the lowest bit of the field. A long result's low word goes in `RA`.
const RN: u32 = 1 << 16;
const RA: u32 = 1 << 12;
const RD: u32 = 1 << 8;
const RM: u32 = 1;

type Words<'a> = SmallVec<[Word<'a>; 2]>;

pub struct Row {
    /// In Cmm, without its `%`. With none, only the compiler makes the instruction.
    pub name: Option<&'static str>,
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
    meaning: for<'a> fn(&[Word<'a>]) -> Words<'a>,
}

macro_rules! intrinsics {
    ($($variant:ident $($name:literal)?: $mnemonic:literal $defs:tt <- $uses:tt, $wide:literal, $narrow:expr,
        $needs:ident, $flags:ident, $cycles:literal, $time:ident, $commutes:literal,
        |$($operand:ident),*| $meaning:expr;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Intrinsic { $($variant),* }

        const ALL: &[Intrinsic] = &[$(Intrinsic::$variant),*];

        static ROWS: &[Row] = &[$(Row {
            name: [$(Some($name),)? None][0],
            record: Record {
                mnemonic: $mnemonic,
                needs: Feature::$needs,
                operands: if $defs[0] == $uses[0] { Operands::Tied } else { Operands::Free },
                effect: Effect::Pure,
                flags: FlagUse::$flags,
                cost: Cost::Alu($cycles),
                time: Time::$time,
                narrow: if Option::<u32>::is_some(&$narrow) { Narrow::Low } else { Narrow::Either },
            },
            wide: $wide,
            narrow: $narrow,
            defs: &$defs,
            uses: &$uses,
            commutes: $commutes,
            meaning: |operands| match *operands {
                [$($operand),*] => $meaning.into_iter().collect(),
                _ => unreachable!("the verifier counts operands"),
            },
        }),*];
    };
}

// NAME "%op": "mnemonic" [defs] <- [uses], wide, narrow, feature, flags, cycles, time, commutes, meaning
intrinsics! {
    Clz "clz": "clz" [RD] <- [RN | RM], 0xfab0_f080, None, Base, Keeps, 1, Constant, false,
        |x| [leading_zeros(x)];
    Rbit "rbit": "rbit" [RD] <- [RN | RM], 0xfa90_f0a0, None, Base, Keeps, 1, Constant, false,
        |x| [[1, 2, 4, 8, 16].into_iter().fold(x, swap_fields)];
    Rev "bswap": "rev.w" [RD] <- [RN | RM], 0xfa90_f080, Some(0xba00), Base, Keeps, 1, Constant, false,
        |x| [[8, 16].into_iter().fold(x, swap_fields)];
    Umaal "umaal": "umaal" [RA, RD] <- [RA, RD, RN, RM], 0xfbe0_0060, None, Dsp, Keeps, 1, Constant, true,
        |a, b, c, d| a.long_multiply_add(b, c.long_sum(d));
    Rev16: "rev16.w" [RD] <- [RN | RM], 0xfa90_f090, Some(0xba40), Base, Keeps, 1, Constant, false,
        |x| [swap_fields(x, 8)];
    Revsh: "revsh.w" [RD] <- [RN | RM], 0xfa90_f0b0, Some(0xbac0), Base, Keeps, 1, Constant, false,
        |x| [signed_half(swap_fields(x, 8))];
    Smmul: "smmul" [RD] <- [RN, RM], 0xfb50_f000, None, Dsp, Keeps, 1, Constant, true,
        |a, b| [signed_high_product(a, b)];
    Smmla: "smmla" [RD] <- [RN, RM, RA], 0xfb50_0000, None, Dsp, Keeps, 1, Constant, true,
        |a, b, c| [signed_high_product(a, b) + c];
    Smulwb: "smulwb" [RD] <- [RN, RM], 0xfb30_f000, None, Dsp, Keeps, 1, Constant, false,
        |a, b| [signed_high_product(a, b << 16)];
    Smlawb: "smlawb" [RD] <- [RN, RM, RA], 0xfb30_0000, None, Dsp, Sticky, 1, Constant, false,
        |a, b, c| [signed_high_product(a, b << 16) + c];
}

fn signed_half(x: Word) -> Word {
    (x << 16).sar(16)
}

/// Read as unsigned, a negative factor is 2^32 too large.
fn signed_high_product<'a>(a: Word<'a>, b: Word<'a>) -> Word<'a> {
    a.long_multiply_add(b, [a.zero(); 2])[1] - (a.sar(31) & b) - (b.sar(31) & a)
}

/// Exchanges each two neighbouring fields of this width.
fn swap_fields(x: Word, width: u32) -> Word {
    let even = u32::MAX / ((1 << width) + 1);
    (x & even) << width | (x >> width) & even
}

/// A binary search, in which the borrow of a subtraction says that the top bits are zero.
fn leading_zeros(x: Word) -> Word {
    let (count, rest) = [16, 8, 4, 2, 1].into_iter().fold((x >> 32, x), |(count, rest), width| {
        let step = ((rest >> (32 - width)) - 1).sar(31) & width;
        (count + step, rest << step)
    });
    count + ((rest >> 31) ^ 1)
}

impl Intrinsic {
    pub fn all() -> impl Iterator<Item = Self> {
        ALL.iter().copied()
    }

    pub fn row(self) -> &'static Row {
        &ROWS[self as usize]
    }

    /// How many of the first uses are accumulators, whose registers the results take over.
    pub fn accumulators(self) -> usize {
        if self.row().record.operands == Operands::Tied { self.row().defs.len() } else { 0 }
    }

    /// Its results, the low word first, for operands in Cmm's order.
    pub fn read(self, reading: &dyn Reading, operands: impl Iterator<Item = u32>) -> SmallVec<[u32; 2]> {
        let operands: SmallVec<[Word; 4]> = operands.map(|handle| Word { reading, handle }).collect();
        (self.row().meaning)(&operands).iter().map(|word| word.handle).collect()
    }
}
