//! The rows. With a name a row is an `%op`, or a `prim` if it gives a pair.

use super::formulas::*;
use super::row::{Gives, Modifiers, Row, Takes};
use crate::target::cores::Feature;
use crate::target::operations::Shift;
use crate::target::properties::{Cost, Effect, FlagUse, Narrow, Operands, Record, Time};

/// Where a 32-bit encoding holds a register, as the lowest bit of the field. A long result's low word goes in `RA`.
const RN: u32 = 1 << 16;
const RA: u32 = 1 << 12;
const RD: u32 = 1 << 8;
const RM: u32 = 1;
/// An operand of the `sel` that follows, which needs it after the first instruction has written the def.
const SEL: u32 = 0;

/// What follows the name, which is only there to make that optional.
macro_rules! if_named {
    ($name:ident, $($text:tt)*) => { $($text)* };
}

macro_rules! intrinsics {
    ($($variant:ident $(($bits:ident: $takes:expr))? $($name:literal $gives:ident)?:
        $mnemonic:literal $defs:tt <- $uses:tt, $wide:literal, $narrow:expr,
        $needs:ident, $flags:ident, $cycles:literal, $time:ident, $commutes:literal,
        |$($operand:ident),*| $meaning:expr;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Intrinsic { $($variant $((if_named!($bits, Modifiers)))?),* }

        impl Intrinsic {
            /// One for each row, with no modifiers.
            pub fn all() -> impl Iterator<Item = Self> {
                [$(Self::$variant $((if_named!($bits, Modifiers::default())))?),*].into_iter()
            }

            pub fn modifiers(self) -> Modifiers {
                match self {
                    $($(Self::$variant($bits) => $bits,)?)*
                    _ => Modifiers::default(),
                }
            }

            pub(super) fn modified(self, modifiers: Modifiers) -> Self {
                match self {
                    $($(Self::$variant(if_named!($bits, _)) => Self::$variant(modifiers),)?)*
                    _ => self,
                }
            }

            pub fn row(self) -> &'static Row {
                match self {$(Self::$variant { .. } => &const { Row {
                    name: [$(Some($name),)? None][0],
                    gives: [$(Gives::$gives,)? Gives::Bits32][0],
                    takes: [$($takes,)? Takes::Nothing][0],
                    record: Record {
                        mnemonic: $mnemonic,
                        needs: Feature::$needs,
                        operands: operands(&$defs, &$uses),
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
                    meaning: |operands, _bits| match (operands, $(if_named!($bits, _bits))?) {
                        (&[$($operand),*], $($bits)?) => $meaning.into_iter().collect(),
                        _ => unreachable!("the verifier counts operands"),
                    },
                } },)*}
            }
        }
    };
}

const fn operands(defs: &[u32], uses: &[u32]) -> Operands {
    match uses {
        [.., SEL] => Operands::EarlyClobber,
        _ if defs[0] == uses[0] => Operands::Tied,
        _ => Operands::Free,
    }
}

// NAME(modified: constant) "%op" result: "mnemonic" [defs] <- [uses], wide, narrow, feature, flags, cycles, time,
//     commutes, meaning
intrinsics! {
    Clz "clz" Bits32: "clz" [RD] <- [RN | RM], 0xfab0_f080, None, Base, Keeps, 1, Constant, false,
        |x| [leading_zeros(x)];
    Rbit "rbit" Bits32: "rbit" [RD] <- [RN | RM], 0xfa90_f0a0, None, Base, Keeps, 1, Constant, false,
        |x| [[1, 2, 4, 8, 16].into_iter().fold(x, swap_fields)];
    Rev "bswap" Bits32: "rev.w" [RD] <- [RN | RM], 0xfa90_f080, Some(0xba00), Base, Keeps, 1, Constant, false,
        |x| [[8, 16].into_iter().fold(x, swap_fields)];
    Rev16: "rev16.w" [RD] <- [RN | RM], 0xfa90_f090, Some(0xba40), Base, Keeps, 1, Constant, false,
        |x| [swap_fields(x, 8)];
    Revsh: "revsh.w" [RD] <- [RN | RM], 0xfa90_f0b0, Some(0xbac0), Base, Keeps, 1, Constant, false,
        |x| [bottom(swap_fields(x, 8))];
    Umaal "umaal" Pair: "umaal" [RA, RD] <- [RA, RD, RN, RM], 0xfbe0_0060, None, Dsp, Keeps, 1, Constant, true,
        |a, b, c, d| a.long_multiply_add(b, c.long_sum(d));

    // Saturation. The first operand of `qadd` and its kin is the one in `RM`.
    Ssat(bits: Takes::Bits { least: 1, most: 32 }) "ssat" Int32: "ssat" [RD] <- [RN],
        0xf300_0000, None, Base, Sticky, 1, Constant, false, |x| [saturated(x, SIGNED, bits)];
    Usat(bits: Takes::Bits { least: 0, most: 31 }) "usat" Bits32: "usat" [RD] <- [RN],
        0xf380_0000, None, Base, Sticky, 1, Constant, false, |x| [saturated(x, UNSIGNED, bits)];
    Ssat16(bits: Takes::Bits { least: 1, most: 16 }) "ssat16" Bits32: "ssat16" [RD] <- [RN],
        0xf320_0000, None, Dsp, Sticky, 1, Constant, false, |x| [saturated_halves(x, SIGNED, bits)];
    Usat16(bits: Takes::Bits { least: 0, most: 15 }) "usat16" Bits32: "usat16" [RD] <- [RN],
        0xf3a0_0000, None, Dsp, Sticky, 1, Constant, false, |x| [saturated_halves(x, UNSIGNED, bits)];
    Qadd "qadd" Int32: "qadd" [RD] <- [RM, RN], 0xfa80_f080, None, Dsp, Sticky, 1, Constant, true,
        |a, b| [saturated_sum(a, b)];
    Qsub "qsub" Int32: "qsub" [RD] <- [RM, RN], 0xfa80_f0a0, None, Dsp, Sticky, 1, Constant, false,
        |a, b| [saturated_difference(a, b)];
    Qdadd: "qdadd" [RD] <- [RM, RN], 0xfa80_f090, None, Dsp, Sticky, 1, Constant, false,
        |a, b| [saturated_sum(a, saturated_sum(b, b))];
    Qdsub: "qdsub" [RD] <- [RM, RN], 0xfa80_f0b0, None, Dsp, Sticky, 1, Constant, false,
        |a, b| [saturated_difference(a, saturated_sum(b, b))];

    // Packing and unpacking.
    Pkhbt(_bits: Takes::Count(Shift::Lsl)) "pkhbt" Bits32: "pkhbt" [RD] <- [RN, RM],
        0xeac0_0000, None, Dsp, Keeps, 1, Constant, false, |a, b| [packed(a, b)];
    Pkhtb(_bits: Takes::Count(Shift::Asr)) "pkhtb" Bits32: "pkhtb" [RD] <- [RN, RM],
        0xeac0_0020, None, Dsp, Keeps, 1, Constant, false, |a, b| [packed(b, a)];
    Sxtb16(_bits: Takes::Nothing) "sxtb16" Bits32: "sxtb16" [RD] <- [RM],
        0xfa2f_f080, None, Dsp, Keeps, 1, Constant, false, |x| [even_bytes(x, SIGNED)];
    Sxtab16(_bits: Takes::Nothing) "sxtab16" Bits32: "sxtab16" [RD] <- [RN, RM],
        0xfa20_f080, None, Dsp, Keeps, 1, Constant, false, |a, b| [wrapping([a, even_bytes(b, SIGNED)], ADD16)];
    Uxtb16(_bits: Takes::Nothing) "uxtb16" Bits32: "uxtb16" [RD] <- [RM],
        0xfa3f_f080, None, Dsp, Keeps, 1, Constant, false, |x| [even_bytes(x, UNSIGNED)];
    Uxtab16(_bits: Takes::Nothing) "uxtab16" Bits32: "uxtab16" [RD] <- [RN, RM],
        0xfa30_f080, None, Dsp, Keeps, 1, Constant, false, |a, b| [wrapping([a, even_bytes(b, UNSIGNED)], ADD16)];

    // Products of halves, and of a word and a half.
    Smulbb "smulbb" Int32: "smulbb" [RD] <- [RN, RM], 0xfb10_f000, None, Dsp, Keeps, 1, Constant, true,
        |a, b| [bottom(a) * bottom(b)];
    Smlabb "smlabb" Int32: "smlabb" [RD] <- [RN, RM, RA], 0xfb10_0000, None, Dsp, Sticky, 1, Constant, true,
        |a, b, c| [bottom(a) * bottom(b) + c];
    Smulbt "smulbt" Int32: "smulbt" [RD] <- [RN, RM], 0xfb10_f010, None, Dsp, Keeps, 1, Constant, false,
        |a, b| [bottom(a) * top(b)];
    Smlabt "smlabt" Int32: "smlabt" [RD] <- [RN, RM, RA], 0xfb10_0010, None, Dsp, Sticky, 1, Constant, false,
        |a, b, c| [bottom(a) * top(b) + c];
    Smultb "smultb" Int32: "smultb" [RD] <- [RN, RM], 0xfb10_f020, None, Dsp, Keeps, 1, Constant, false,
        |a, b| [top(a) * bottom(b)];
    Smlatb "smlatb" Int32: "smlatb" [RD] <- [RN, RM, RA], 0xfb10_0020, None, Dsp, Sticky, 1, Constant, false,
        |a, b, c| [top(a) * bottom(b) + c];
    Smultt "smultt" Int32: "smultt" [RD] <- [RN, RM], 0xfb10_f030, None, Dsp, Keeps, 1, Constant, true,
        |a, b| [top(a) * top(b)];
    Smlatt "smlatt" Int32: "smlatt" [RD] <- [RN, RM, RA], 0xfb10_0030, None, Dsp, Sticky, 1, Constant, true,
        |a, b, c| [top(a) * top(b) + c];
    Smlalbb: "smlalbb" [RA, RD] <- [RA, RD, RN, RM], 0xfbc0_0080, None, Dsp, Keeps, 1, Constant, true,
        |a, b, low, high| accumulate([low, high], bottom(a) * bottom(b));
    Smlalbt: "smlalbt" [RA, RD] <- [RA, RD, RN, RM], 0xfbc0_0090, None, Dsp, Keeps, 1, Constant, false,
        |a, b, low, high| accumulate([low, high], bottom(a) * top(b));
    Smlaltb: "smlaltb" [RA, RD] <- [RA, RD, RN, RM], 0xfbc0_00a0, None, Dsp, Keeps, 1, Constant, false,
        |a, b, low, high| accumulate([low, high], top(a) * bottom(b));
    Smlaltt: "smlaltt" [RA, RD] <- [RA, RD, RN, RM], 0xfbc0_00b0, None, Dsp, Keeps, 1, Constant, true,
        |a, b, low, high| accumulate([low, high], top(a) * top(b));
    Smulwb "smulwb" Int32: "smulwb" [RD] <- [RN, RM], 0xfb30_f000, None, Dsp, Keeps, 1, Constant, false,
        |a, b| [by_half(a, bottom(b))];
    Smlawb "smlawb" Int32: "smlawb" [RD] <- [RN, RM, RA], 0xfb30_0000, None, Dsp, Sticky, 1, Constant, false,
        |a, b, c| [by_half(a, bottom(b)) + c];
    Smulwt "smulwt" Int32: "smulwt" [RD] <- [RN, RM], 0xfb30_f010, None, Dsp, Keeps, 1, Constant, false,
        |a, b| [by_half(a, top(b))];
    Smlawt "smlawt" Int32: "smlawt" [RD] <- [RN, RM, RA], 0xfb30_0010, None, Dsp, Sticky, 1, Constant, false,
        |a, b, c| [by_half(a, top(b)) + c];

    // Two products of halves at once.
    Smuad "smuad" Int32: "smuad" [RD] <- [RN, RM], 0xfb20_f000, None, Dsp, Sticky, 1, Constant, true,
        |a, b| [sum(dual(a, b, false))];
    Smlad "smlad" Int32: "smlad" [RD] <- [RN, RM, RA], 0xfb20_0000, None, Dsp, Sticky, 1, Constant, true,
        |a, b, c| [sum(dual(a, b, false)) + c];
    Smlald "smlald" Int64: "smlald" [RA, RD] <- [RA, RD, RN, RM], 0xfbc0_00c0, None, Dsp, Keeps, 1, Constant, true,
        |a, b, low, high| dual(a, b, false).into_iter().fold([low, high], accumulate);
    Smuadx "smuadx" Int32: "smuadx" [RD] <- [RN, RM], 0xfb20_f010, None, Dsp, Sticky, 1, Constant, true,
        |a, b| [sum(dual(a, b, true))];
    Smladx "smladx" Int32: "smladx" [RD] <- [RN, RM, RA], 0xfb20_0010, None, Dsp, Sticky, 1, Constant, true,
        |a, b, c| [sum(dual(a, b, true)) + c];
    Smlaldx "smlaldx" Int64: "smlaldx" [RA, RD] <- [RA, RD, RN, RM], 0xfbc0_00d0, None, Dsp, Keeps, 1, Constant, true,
        |a, b, low, high| dual(a, b, true).into_iter().fold([low, high], accumulate);
    Smusd "smusd" Int32: "smusd" [RD] <- [RN, RM], 0xfb40_f000, None, Dsp, Keeps, 1, Constant, true,
        |a, b| [difference(dual(a, b, false))];
    Smlsd "smlsd" Int32: "smlsd" [RD] <- [RN, RM, RA], 0xfb40_0000, None, Dsp, Sticky, 1, Constant, true,
        |a, b, c| [difference(dual(a, b, false)) + c];
    Smlsld "smlsld" Int64: "smlsld" [RA, RD] <- [RA, RD, RN, RM], 0xfbd0_00c0, None, Dsp, Keeps, 1, Constant, true,
        |a, b, low, high| accumulate([low, high], difference(dual(a, b, false)));
    Smusdx "smusdx" Int32: "smusdx" [RD] <- [RN, RM], 0xfb40_f010, None, Dsp, Keeps, 1, Constant, false,
        |a, b| [difference(dual(a, b, true))];
    Smlsdx "smlsdx" Int32: "smlsdx" [RD] <- [RN, RM, RA], 0xfb40_0010, None, Dsp, Sticky, 1, Constant, false,
        |a, b, c| [difference(dual(a, b, true)) + c];
    Smlsldx "smlsldx" Int64: "smlsldx" [RA, RD] <- [RA, RD, RN, RM], 0xfbd0_00d0, None, Dsp, Keeps, 1, Constant, false,
        |a, b, low, high| accumulate([low, high], difference(dual(a, b, true)));

    // The high word of a product.
    Smmul "smmul" Int32: "smmul" [RD] <- [RN, RM], 0xfb50_f000, None, Dsp, Keeps, 1, Constant, true,
        |a, b| [high_product(a, b)];
    Smmla "smmla" Int32: "smmla" [RD] <- [RN, RM, RA], 0xfb50_0000, None, Dsp, Keeps, 1, Constant, true,
        |a, b, c| [high_product(a, b) + c];
    Smmls "smmls" Int32: "smmls" [RD] <- [RN, RM, RA], 0xfb60_0000, None, Dsp, Keeps, 1, Constant, true,
        |a, b, c| [negated_high_product(a, b, false) + c];
    Smmulr "smmulr" Int32: "smmulr" [RD] <- [RN, RM], 0xfb50_f010, None, Dsp, Keeps, 1, Constant, true,
        |a, b| [rounded_high_product(a, b)];
    Smmlar "smmlar" Int32: "smmlar" [RD] <- [RN, RM, RA], 0xfb50_0010, None, Dsp, Keeps, 1, Constant, true,
        |a, b, c| [rounded_high_product(a, b) + c];
    Smmlsr "smmlsr" Int32: "smmlsr" [RD] <- [RN, RM, RA], 0xfb60_0010, None, Dsp, Keeps, 1, Constant, true,
        |a, b, c| [negated_high_product(a, b, true) + c];

    // Lanes side by side. Those that wrap set the GE flags.
    Sadd8 "sadd8" Bits32: "sadd8" [RD] <- [RN, RM], 0xfa80_f000, None, Dsp, Sticky, 1, Constant, true,
        |a, b| [wrapping([a, b], ADD8)];
    Ssub8 "ssub8" Bits32: "ssub8" [RD] <- [RN, RM], 0xfac0_f000, None, Dsp, Sticky, 1, Constant, false,
        |a, b| [wrapping([a, b], SUB8)];
    Sadd16 "sadd16" Bits32: "sadd16" [RD] <- [RN, RM], 0xfa90_f000, None, Dsp, Sticky, 1, Constant, true,
        |a, b| [wrapping([a, b], ADD16)];
    Ssub16 "ssub16" Bits32: "ssub16" [RD] <- [RN, RM], 0xfad0_f000, None, Dsp, Sticky, 1, Constant, false,
        |a, b| [wrapping([a, b], SUB16)];
    Sasx "sasx" Bits32: "sasx" [RD] <- [RN, RM], 0xfaa0_f000, None, Dsp, Sticky, 1, Constant, false,
        |a, b| [wrapping([a, b], ASX)];
    Ssax "ssax" Bits32: "ssax" [RD] <- [RN, RM], 0xfae0_f000, None, Dsp, Sticky, 1, Constant, false,
        |a, b| [wrapping([a, b], SAX)];
    Uadd8 "uadd8" Bits32: "uadd8" [RD] <- [RN, RM], 0xfa80_f040, None, Dsp, Sticky, 1, Constant, true,
        |a, b| [wrapping([a, b], ADD8)];
    Usub8 "usub8" Bits32: "usub8" [RD] <- [RN, RM], 0xfac0_f040, None, Dsp, Sticky, 1, Constant, false,
        |a, b| [wrapping([a, b], SUB8)];
    Uadd16 "uadd16" Bits32: "uadd16" [RD] <- [RN, RM], 0xfa90_f040, None, Dsp, Sticky, 1, Constant, true,
        |a, b| [wrapping([a, b], ADD16)];
    Usub16 "usub16" Bits32: "usub16" [RD] <- [RN, RM], 0xfad0_f040, None, Dsp, Sticky, 1, Constant, false,
        |a, b| [wrapping([a, b], SUB16)];
    Uasx "uasx" Bits32: "uasx" [RD] <- [RN, RM], 0xfaa0_f040, None, Dsp, Sticky, 1, Constant, false,
        |a, b| [wrapping([a, b], ASX)];
    Usax "usax" Bits32: "usax" [RD] <- [RN, RM], 0xfae0_f040, None, Dsp, Sticky, 1, Constant, false,
        |a, b| [wrapping([a, b], SAX)];
    Qadd8 "qadd8" Bits32: "qadd8" [RD] <- [RN, RM], 0xfa80_f010, None, Dsp, Keeps, 1, Constant, true,
        |a, b| [saturating([a, b], SIGNED, ADD8)];
    Qsub8 "qsub8" Bits32: "qsub8" [RD] <- [RN, RM], 0xfac0_f010, None, Dsp, Keeps, 1, Constant, false,
        |a, b| [saturating([a, b], SIGNED, SUB8)];
    Qadd16 "qadd16" Bits32: "qadd16" [RD] <- [RN, RM], 0xfa90_f010, None, Dsp, Keeps, 1, Constant, true,
        |a, b| [saturating([a, b], SIGNED, ADD16)];
    Qsub16 "qsub16" Bits32: "qsub16" [RD] <- [RN, RM], 0xfad0_f010, None, Dsp, Keeps, 1, Constant, false,
        |a, b| [saturating([a, b], SIGNED, SUB16)];
    Qasx "qasx" Bits32: "qasx" [RD] <- [RN, RM], 0xfaa0_f010, None, Dsp, Keeps, 1, Constant, false,
        |a, b| [saturating([a, b], SIGNED, ASX)];
    Qsax "qsax" Bits32: "qsax" [RD] <- [RN, RM], 0xfae0_f010, None, Dsp, Keeps, 1, Constant, false,
        |a, b| [saturating([a, b], SIGNED, SAX)];
    Uqadd8 "uqadd8" Bits32: "uqadd8" [RD] <- [RN, RM], 0xfa80_f050, None, Dsp, Keeps, 1, Constant, true,
        |a, b| [saturating([a, b], UNSIGNED, ADD8)];
    Uqsub8 "uqsub8" Bits32: "uqsub8" [RD] <- [RN, RM], 0xfac0_f050, None, Dsp, Keeps, 1, Constant, false,
        |a, b| [saturating([a, b], UNSIGNED, SUB8)];
    Uqadd16 "uqadd16" Bits32: "uqadd16" [RD] <- [RN, RM], 0xfa90_f050, None, Dsp, Keeps, 1, Constant, true,
        |a, b| [saturating([a, b], UNSIGNED, ADD16)];
    Uqsub16 "uqsub16" Bits32: "uqsub16" [RD] <- [RN, RM], 0xfad0_f050, None, Dsp, Keeps, 1, Constant, false,
        |a, b| [saturating([a, b], UNSIGNED, SUB16)];
    Uqasx "uqasx" Bits32: "uqasx" [RD] <- [RN, RM], 0xfaa0_f050, None, Dsp, Keeps, 1, Constant, false,
        |a, b| [saturating([a, b], UNSIGNED, ASX)];
    Uqsax "uqsax" Bits32: "uqsax" [RD] <- [RN, RM], 0xfae0_f050, None, Dsp, Keeps, 1, Constant, false,
        |a, b| [saturating([a, b], UNSIGNED, SAX)];
    Shadd8 "shadd8" Bits32: "shadd8" [RD] <- [RN, RM], 0xfa80_f020, None, Dsp, Keeps, 1, Constant, true,
        |a, b| [halving([a, b], SIGNED, ADD8)];
    Shsub8 "shsub8" Bits32: "shsub8" [RD] <- [RN, RM], 0xfac0_f020, None, Dsp, Keeps, 1, Constant, false,
        |a, b| [halving([a, b], SIGNED, SUB8)];
    Shadd16 "shadd16" Bits32: "shadd16" [RD] <- [RN, RM], 0xfa90_f020, None, Dsp, Keeps, 1, Constant, true,
        |a, b| [halving([a, b], SIGNED, ADD16)];
    Shsub16 "shsub16" Bits32: "shsub16" [RD] <- [RN, RM], 0xfad0_f020, None, Dsp, Keeps, 1, Constant, false,
        |a, b| [halving([a, b], SIGNED, SUB16)];
    Shasx "shasx" Bits32: "shasx" [RD] <- [RN, RM], 0xfaa0_f020, None, Dsp, Keeps, 1, Constant, false,
        |a, b| [halving([a, b], SIGNED, ASX)];
    Shsax "shsax" Bits32: "shsax" [RD] <- [RN, RM], 0xfae0_f020, None, Dsp, Keeps, 1, Constant, false,
        |a, b| [halving([a, b], SIGNED, SAX)];
    Uhadd8 "uhadd8" Bits32: "uhadd8" [RD] <- [RN, RM], 0xfa80_f060, None, Dsp, Keeps, 1, Constant, true,
        |a, b| [halving([a, b], UNSIGNED, ADD8)];
    Uhsub8 "uhsub8" Bits32: "uhsub8" [RD] <- [RN, RM], 0xfac0_f060, None, Dsp, Keeps, 1, Constant, false,
        |a, b| [halving([a, b], UNSIGNED, SUB8)];
    Uhadd16 "uhadd16" Bits32: "uhadd16" [RD] <- [RN, RM], 0xfa90_f060, None, Dsp, Keeps, 1, Constant, true,
        |a, b| [halving([a, b], UNSIGNED, ADD16)];
    Uhsub16 "uhsub16" Bits32: "uhsub16" [RD] <- [RN, RM], 0xfad0_f060, None, Dsp, Keeps, 1, Constant, false,
        |a, b| [halving([a, b], UNSIGNED, SUB16)];
    Uhasx "uhasx" Bits32: "uhasx" [RD] <- [RN, RM], 0xfaa0_f060, None, Dsp, Keeps, 1, Constant, false,
        |a, b| [halving([a, b], UNSIGNED, ASX)];
    Uhsax "uhsax" Bits32: "uhsax" [RD] <- [RN, RM], 0xfae0_f060, None, Dsp, Keeps, 1, Constant, false,
        |a, b| [halving([a, b], UNSIGNED, SAX)];
    Usad8 "usad8" Bits32: "usad8" [RD] <- [RN, RM], 0xfb70_f000, None, Dsp, Keeps, 1, Constant, true,
        |a, b| [absolute_differences(a, b)];
    Usada8 "usada8" Bits32: "usada8" [RD] <- [RN, RM, RA], 0xfb70_0000, None, Dsp, Keeps, 1, Constant, true,
        |a, b, c| [absolute_differences(a, b) + c];

    // One of those and a `sel`. They have no encoding, and stay together until the code is finished.
    Sadd8Sel "sadd8_sel" Bits32: "sadd8_sel" [RD] <- [RN, RM, SEL, SEL],
        0, None, Dsp, Sticky, 2, Constant, true, |a, b, x, y| [selecting([a, b, x, y], SIGNED, ADD8)];
    Ssub8Sel "ssub8_sel" Bits32: "ssub8_sel" [RD] <- [RN, RM, SEL, SEL],
        0, None, Dsp, Sticky, 2, Constant, false, |a, b, x, y| [selecting([a, b, x, y], SIGNED, SUB8)];
    Sadd16Sel "sadd16_sel" Bits32: "sadd16_sel" [RD] <- [RN, RM, SEL, SEL],
        0, None, Dsp, Sticky, 2, Constant, true, |a, b, x, y| [selecting([a, b, x, y], SIGNED, ADD16)];
    Ssub16Sel "ssub16_sel" Bits32: "ssub16_sel" [RD] <- [RN, RM, SEL, SEL],
        0, None, Dsp, Sticky, 2, Constant, false, |a, b, x, y| [selecting([a, b, x, y], SIGNED, SUB16)];
    Uadd8Sel "uadd8_sel" Bits32: "uadd8_sel" [RD] <- [RN, RM, SEL, SEL],
        0, None, Dsp, Sticky, 2, Constant, true, |a, b, x, y| [selecting([a, b, x, y], UNSIGNED, ADD8)];
    Usub8Sel "usub8_sel" Bits32: "usub8_sel" [RD] <- [RN, RM, SEL, SEL],
        0, None, Dsp, Sticky, 2, Constant, false, |a, b, x, y| [selecting([a, b, x, y], UNSIGNED, SUB8)];
    Uadd16Sel "uadd16_sel" Bits32: "uadd16_sel" [RD] <- [RN, RM, SEL, SEL],
        0, None, Dsp, Sticky, 2, Constant, true, |a, b, x, y| [selecting([a, b, x, y], UNSIGNED, ADD16)];
    Usub16Sel "usub16_sel" Bits32: "usub16_sel" [RD] <- [RN, RM, SEL, SEL],
        0, None, Dsp, Sticky, 2, Constant, false, |a, b, x, y| [selecting([a, b, x, y], UNSIGNED, SUB16)];
}
