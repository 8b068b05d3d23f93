//! Instructions that compute registers from registers, each wholly described by one row of `table`.
//!
//! From the row alone it is parsed, type-checked, folded, expanded on a core that lacks it, selected, scheduled,
//! checked for constant time, encoded and printed.

mod formulas;
mod products;
mod row;
mod table;

use smallvec::SmallVec;

pub use products::{HalfProduct, HalfSum};
pub use row::{Gives, Modifiers, Takes};
pub use table::Intrinsic;

use super::meaning::{Reading, Word};
use super::operations::Shift;
use super::properties::Operands;

impl Intrinsic {
    pub fn saturation(signed: bool, bits: u8) -> Self {
        let modifiers = Modifiers { bits, shift: None };
        if signed { Self::Ssat(modifiers) } else { Self::Usat(modifiers) }
    }

    /// The instruction for a last operand in Cmm, which must be in the range that its row `takes`.
    pub fn with_constant(self, constant: u8) -> Self {
        self.modified(match self.row().takes {
            Takes::Nothing => return self,
            Takes::Bits { .. } => Modifiers { bits: constant, shift: None },
            // `asr #32` gives what `asr #31` does.
            Takes::Count(shift) => Modifiers { bits: 0, shift: (constant > 0).then_some((shift, constant.min(31))) },
        })
    }

    /// The same instruction with its last register shifted first, if it can do that.
    pub fn shifting(self, shift: Shift, count: u8) -> Option<Self> {
        let modifiers = self.modifiers();
        let shifted = self.modified(Modifiers { shift: Some((shift, count)), ..modifiers });
        (modifiers.shift.is_none() && self.can_shift(shift, count)).then_some(shifted)
    }

    pub fn can_shift(self, shift: Shift, count: u8) -> bool {
        use Intrinsic::*;
        matches!(
            (self, shift, count),
            (Ssat(_) | Usat(_) | Pkhbt(_), Shift::Lsl, 1..32)
                | (Ssat(_) | Usat(_) | Pkhtb(_), Shift::Asr, 1..32)
                | (Sxtb16(_) | Uxtb16(_) | Sxtab16(_) | Uxtab16(_), Shift::Ror, 8 | 16 | 24)
        )
    }

    /// If it is two instructions, the first: that sets the GE flags, by which a `sel` chooses.
    pub fn before_sel(self) -> Option<Self> {
        use Intrinsic::*;
        Some(match self {
            Sadd8Sel => Sadd8,
            Ssub8Sel => Ssub8,
            Uadd8Sel => Uadd8,
            Usub8Sel => Usub8,
            Sadd16Sel => Sadd16,
            Ssub16Sel => Ssub16,
            Uadd16Sel => Uadd16,
            Usub16Sel => Usub16,
            _ => return None,
        })
    }

    /// The bits of its first two operands on which its results can depend. They may depend on all of any other.
    pub fn bits_read(self) -> [u32; 2] {
        use Intrinsic::*;
        const ALL: u32 = u32::MAX;
        const BOTTOM: u32 = 0xffff;
        const TOP: u32 = !BOTTOM;
        const EVEN_BYTES: u32 = 0x00ff_00ff;
        let unshifted = |bits: u32| match self.modifiers().shift.map(|(shift, count)| (shift, u32::from(count))) {
            None => bits,
            Some((Shift::Lsl, count)) => bits >> count,
            Some((Shift::Ror, count)) => bits.rotate_left(count),
            Some((Shift::Lsr | Shift::Asr, count)) => bits << count | u32::from(bits >> (32 - count) != 0) << 31,
        };
        match self {
            Smulbb | Smlabb | Smlalbb => [BOTTOM, BOTTOM],
            Smulbt | Smlabt | Smlalbt => [BOTTOM, TOP],
            Smultb | Smlatb | Smlaltb => [TOP, BOTTOM],
            Smultt | Smlatt | Smlaltt => [TOP, TOP],
            Smulwb | Smlawb => [ALL, BOTTOM],
            Smulwt | Smlawt => [ALL, TOP],
            Pkhbt(_) => [BOTTOM, unshifted(TOP)],
            Pkhtb(_) => [TOP, unshifted(BOTTOM)],
            Sxtb16(_) | Uxtb16(_) => [unshifted(EVEN_BYTES), ALL],
            Sxtab16(_) | Uxtab16(_) => [ALL, unshifted(EVEN_BYTES)],
            _ => [ALL, ALL],
        }
    }

    /// How many of the first uses are accumulators, whose registers the results take over.
    pub fn accumulators(self) -> usize {
        if self.row().record.operands == Operands::Tied { self.row().defs.len() } else { 0 }
    }

    /// Its results, the low word first, for operands in Cmm's order.
    pub fn read(self, reading: &dyn Reading, operands: impl Iterator<Item = u32>) -> SmallVec<[u32; 2]> {
        let mut operands: SmallVec<[Word; 4]> = operands.map(|handle| Word { reading, handle }).collect();
        let Modifiers { bits, shift } = self.modifiers();
        if let (Some(last), Some((shift, count))) = (operands.last_mut(), shift) {
            *last = last.shifted(shift, count.into());
        }
        (self.row().meaning)(&operands, bits.into()).iter().map(|word| word.handle).collect()
    }

    /// For tests: the instruction with the least, the greatest and some other of each modifier that it has.
    #[cfg(test)]
    pub fn variations(self) -> Vec<Self> {
        let widths = match self.row().takes {
            Takes::Bits { least, most } => [least, 9, most].map(|bits| self.with_constant(bits)).into(),
            _ => vec![self],
        };
        let shifts = [Shift::Lsl, Shift::Asr].map(|shift| [1, 16, 31].map(|count| (shift, count))).concat();
        let shifts = shifts.into_iter().chain([(Shift::Ror, 8), (Shift::Ror, 24)]);
        let shifted = shifts.filter_map(|(shift, count)| widths[widths.len() / 2].shifting(shift, count));
        shifted.chain(widths.iter().copied()).collect()
    }
}
