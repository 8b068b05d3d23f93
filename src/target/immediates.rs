//! The constants and offsets that an instruction can hold.

use std::ops::RangeInclusive;

use super::inst::{Address, Op, Operand};
use super::operations::Size;
use super::registers::Reg;

/// The offsets of a load or store of one register.
pub const OFFSETS: RangeInclusive<i32> = -255..=4095;

/// The steps by which such an access can move its base.
pub const WRITE_BACK_STEPS: RangeInclusive<i32> = -255..=255;

/// The longest offset of a 16-bit access of a word, from a low register.
pub const LONGEST_NARROW_OFFSET: i32 = 124;

/// The 12 bits that stand for a constant in a data-processing instruction, if it can hold that constant.
pub fn modified_immediate(word: u32) -> Option<u32> {
    let [low, second, ..] = word.to_le_bytes().map(u32::from);
    let patterns = [(1, low), (0x0001_0001, low), (0x0100_0100, second), (0x0101_0101, low)];
    if let Some(kind) = patterns.iter().position(|&(pattern, byte)| pattern * byte == word) {
        return Some((kind as u32) << 8 | patterns[kind].1);
    }
    let rotation = word.leading_zeros() + 8;
    let byte = word.rotate_left(rotation);
    (byte < 256).then_some(rotation << 7 | byte & 0x7f)
}

pub fn is_modified_immediate(word: u32) -> bool {
    modified_immediate(word).is_some()
}

/// Whether an `add` or `sub` that need not set the flags can hold this constant.
pub fn fits_addition(word: u32) -> bool {
    word < 4096 || is_modified_immediate(word)
}

/// The one instruction that makes a constant with no access to memory. Such a constant is cheap to rematerialise.
pub fn move_immediate(word: u32) -> Option<Op> {
    if word <= 0xffff || is_modified_immediate(word) {
        return Some(Op::Mov(Operand::Imm(word)));
    }
    is_modified_immediate(!word).then_some(Op::Mvn(Operand::Imm(!word)))
}

/// Whether an access can have this offset. The FPU's accesses have the reach of a pair's.
pub fn is_in_reach(size: Size, offset: i32) -> bool {
    if size == Size::Double { offset % 4 == 0 && (-1020..=1020).contains(&offset) } else { OFFSETS.contains(&offset) }
}

/// Whether an access of one register is likely to take 16 bits, if all its registers are low.
pub fn is_narrow_address(address: Address, size: Size, signed: bool) -> bool {
    match address {
        Address::Offset(offset) => !signed && (0..32 * size.bytes() as i32).contains(&offset),
        Address::Indexed(shift) => shift == 0,
        Address::PreIndex(_) | Address::PostIndex(_) => false,
    }
}

/// Whether an access of the word at an aligned offset takes 16 bits.
pub fn is_narrow_word_access(register: Reg, base: Reg, offset: i32) -> bool {
    let reach = if base == Reg::SP { 1020 } else { LONGEST_NARROW_OFFSET };
    register.is_low() && (base.is_low() || base == Reg::SP) && (0..=reach).contains(&offset)
}
