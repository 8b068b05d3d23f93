//! The forms of the instructions that rows of `target/intrinsics/` describe.

use super::{all_general, all_low, require, spread_count};
use crate::object::asm::encoding::{Arg, Encoding, form};
use crate::target::intrinsics::{Modifiers, Takes};
use crate::target::{Intrinsic, Reg, Shift};

pub fn narrow(intrinsic: Intrinsic, defs: &[Reg], uses: &[Reg]) -> Option<Encoding> {
    let (row, &[d], &[m]) = (intrinsic.row(), defs, uses) else { return None };
    require(all_low(&[d, m]))?;
    Some(form!(row.narrow? | m.0 << 3 | d.0, row.record.mnemonic.trim_end_matches(".w"), d, m))
}

pub fn wide(intrinsic: Intrinsic, defs: &[Reg], uses: &[Reg]) -> Option<Encoding> {
    let (row, Modifiers { bits: width, shift }) = (intrinsic.row(), intrinsic.modifiers());
    require((defs.len(), uses.len()) == (row.defs.len(), row.uses.len()) && all_general(defs) && all_general(uses))?;
    let (accumulators, others) = uses.split_at(intrinsic.accumulators());
    require(defs.starts_with(accumulators) && !defs[1..].contains(&defs[0]) && intrinsic.before_sel().is_none())?;
    let fields = defs.iter().zip(row.defs).chain(uses.iter().zip(row.uses));
    let mut bits =
        fields.fold(row.wide | shift_bits(intrinsic)?, |bits, (register, field)| bits | (register.0 * field));
    let mut args: Vec<Arg> = defs.iter().chain(others).map(|&register| register.into()).collect();
    if let Takes::Bits { least, most } = row.takes {
        require((least..=most).contains(&width))?;
        bits |= u32::from(width - least);
        args.insert(1, Arg::Imm(width.into()));
    }
    Some(Encoding::new(bits, row.record.mnemonic, &args).with(shift.map(|(shift, count)| Arg::Shift(shift, count))))
}

fn shift_bits(intrinsic: Intrinsic) -> Option<u32> {
    match (intrinsic, intrinsic.modifiers().shift) {
        // Its count of 0 means 32.
        (Intrinsic::Pkhtb(_), None) => None,
        (_, None) => Some(0),
        (_, Some((shift, count))) if !intrinsic.can_shift(shift, count) => None,
        (_, Some((Shift::Ror, count))) => Some(u32::from(count / 8) << 4),
        (Intrinsic::Ssat(_) | Intrinsic::Usat(_), Some((Shift::Asr, count))) => Some(1 << 21 | spread_count(count)),
        (_, Some((_, count))) => Some(spread_count(count)),
    }
}
