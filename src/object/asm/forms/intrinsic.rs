//! The forms that the rows of `target/intrinsics.rs` describe.

use super::{all_general, all_low, require};
use crate::object::asm::encoding::{Arg, Encoding, form};
use crate::target::{Intrinsic, Reg};

pub fn narrow(intrinsic: Intrinsic, defs: &[Reg], uses: &[Reg]) -> Option<Encoding> {
    let (row, &[d], &[m]) = (intrinsic.row(), defs, uses) else { return None };
    require(all_low(&[d, m]))?;
    Some(form!(row.narrow? | m.0 << 3 | d.0, row.record.mnemonic.trim_end_matches(".w"), d, m))
}

pub fn wide(intrinsic: Intrinsic, defs: &[Reg], uses: &[Reg]) -> Option<Encoding> {
    let row = intrinsic.row();
    require((defs.len(), uses.len()) == (row.defs.len(), row.uses.len()) && all_general(defs) && all_general(uses))?;
    let (accumulators, others) = uses.split_at(intrinsic.accumulators());
    require(defs.starts_with(accumulators) && !defs[1..].contains(&defs[0]))?;
    let fields = defs.iter().zip(row.defs).chain(uses.iter().zip(row.uses));
    let bits = fields.fold(row.wide, |bits, (register, field)| bits | (register.0 * field));
    let args: Vec<Arg> = defs.iter().chain(others).map(|&register| register.into()).collect();
    Some(Encoding::new(bits, row.record.mnemonic, &args))
}
