//! Forms that refer to other places in the code.
//!
//! A `distance` counts from the instruction's address plus 4, which literals and addresses first round down to a word.

use super::{is_general, require, spread_immediate};
use crate::object::asm::encoding::{Arg, Encoding, cond_name, form};
use crate::target::{Address, Cond, Label, Reg};

/// A distance in halfwords, if it fits this many bits with its sign.
fn halfwords(distance: i32, bits: u32) -> Option<u32> {
    (-(1 << bits)..1 << bits).contains(&distance).then_some((distance >> 1) as u32 & ((1 << bits) - 1))
}

pub fn narrow_branch(cond: Cond, distance: i32, to: Arg) -> Option<Encoding> {
    let bits = match cond {
        Cond::Always => 0xe000 | halfwords(distance, 11)?,
        _ => 0xd000 | (cond as u32) << 8 | halfwords(distance, 8)?,
    };
    Some(form!(bits, "b.n", to).when(cond))
}

pub fn wide_branch(cond: Cond, distance: i32, to: Arg) -> Option<Encoding> {
    if cond == Cond::Always {
        return long_branch(distance, false, to);
    }
    let count = halfwords(distance, 20)?;
    let high = (count >> 19) << 26 | (count >> 18 & 1) << 11 | (count >> 17 & 1) << 13;
    let bits = 0xf000_8000 | (cond as u32) << 22 | high | (count >> 11 & 0x3f) << 16 | count & 0x7ff;
    Some(form!(bits, "b.w", to).when(cond))
}

/// `bl` if it links, and else an unconditional `b.w`.
pub fn long_branch(distance: i32, links: bool, to: Arg) -> Option<Encoding> {
    Some(form!(long_branch_bits(distance, links)?, if links { "bl" } else { "b.w" }, to))
}

pub fn long_branch_bits(distance: i32, links: bool) -> Option<u32> {
    let count = halfwords(distance, 24)?;
    let sign = count >> 23;
    let same_as_sign = |bit: u32| !(count >> bit ^ sign) & 1;
    let high = sign << 26 | same_as_sign(22) << 13 | same_as_sign(21) << 11;
    Some(0xf000_9000 | u32::from(links) << 14 | high | (count >> 11 & 0x3ff) << 16 | count & 0x7ff)
}

/// `cbz` for `Cond::Eq`, `cbnz` for `Cond::Ne`.
pub fn branch_if_zero(cond: Cond, n: Reg, distance: i32, to: Label) -> Option<Encoding> {
    require(n.is_low() && (0..128).contains(&distance))?;
    let (bits, mnemonic) = *[(0xb100, "cbz"), (0xb900, "cbnz")].get(cond as usize)?;
    let count = distance as u32 / 2;
    Some(form!(bits | (count >> 5) << 9 | (count & 31) << 3 | n.0, mnemonic, n, Arg::Label(to)))
}

pub fn narrow_literal(t: Reg, distance: i32, entry: Label) -> Option<Encoding> {
    require(t.is_low() && (0..1024).contains(&distance) && distance % 4 == 0)?;
    Some(form!(0x4800 | t.0 << 8 | (distance as u32 / 4), "ldr.n", t, Arg::Label(entry)))
}

pub fn wide_literal(t: Reg, distance: i32, entry: Label) -> Option<Encoding> {
    require(is_general(t) && distance.abs() < 4096)?;
    let bits = 0xf85f_0000 | u32::from(distance >= 0) << 23 | t.0 << 12 | distance.unsigned_abs();
    Some(form!(bits, "ldr.w", t, Arg::Label(entry)))
}

/// `distance` is to the label, without the Thumb bit that the result has.
pub fn address_of(d: Reg, distance: i32, label: Label) -> Option<Encoding> {
    let step = distance + 1;
    require(is_general(d) && step.abs() < 4096)?;
    let bits = if step < 0 { 0xf2af_0000 } else { 0xf20f_0000 };
    Some(form!(bits | d.0 << 8 | spread_immediate(step.unsigned_abs()), "adr.w", d, Arg::ThumbLabel(label)))
}

/// `tbb` or `tbh`, with the table straight after it.
pub fn table_branch(index: Reg, halfword_entries: bool) -> Option<Encoding> {
    let table = Arg::Memory(Reg::PC, index, Address::Indexed(halfword_entries.into()));
    let bits = 0xe8df_f000 | u32::from(halfword_entries) << 4 | index.0;
    is_general(index).then(|| form!(bits, if halfword_entries { "tbh" } else { "tbb" }, table))
}

/// The `it` for one to four instructions, each on the first one's condition or on its opposite.
pub fn if_then(conds: &[Cond]) -> Encoding {
    const MNEMONICS: [&str; 15] = [
        "it", "itt", "ite", "ittt", "itte", "itet", "itee", "itttt", "ittte", "ittet", "ittee", "itett", "itete",
        "iteet", "iteee",
    ];
    let first = conds[0];
    let spelling = conds[1..].iter().fold(1, |path, &cond| 2 * path + usize::from(cond != first));
    let mask = conds[1..].iter().fold(0, |mask, &cond| mask << 1 | cond as u32 & 1) << 1 | 1;
    let bits = 0xbf00 | (first as u32) << 4 | mask << (4 - conds.len());
    form!(bits, MNEMONICS[spelling - 1], Arg::Word(cond_name(first)))
}
