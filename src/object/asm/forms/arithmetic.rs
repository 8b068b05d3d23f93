//! Data-processing, multiplying and bit-field forms.

use super::{all_general, all_low, is_general, require, spread_count, spread_immediate};
use crate::ir::Size;
use crate::object::asm::encoding::{Arg, Encoding, form};
use crate::target::{AluOp, CompareOp, Cond, Flags, Inst, Op, Operand, Reg, Shift, modified_immediate};

pub fn narrow(inst: &Inst) -> Option<Encoding> {
    // Most narrow forms set the flags outside an IT block and leave them inside one.
    let outside_it = inst.cond == Cond::Always;
    let usual_suits = inst.flags != if outside_it { Flags::Keep } else { Flags::Set };
    let usual = || narrow_usual(inst).map(|encoding| encoding.flagged(outside_it));
    usual_suits.then(usual).flatten().or_else(|| narrow_other(inst))
}

/// The narrow forms whose effect on the flags depends on the IT state.
fn narrow_usual(inst: &Inst) -> Option<Encoding> {
    require(all_low(&inst.defs) && all_low(&inst.uses))?;
    let &[d] = &inst.defs[..] else { return None };
    let two = |opcode: u32, mnemonic, m: Reg| form!(0x4000 | opcode << 6 | m.0 << 3 | d.0, mnemonic, d, m);
    let three = |bits: u32, mnemonic, n: Reg, m: Reg| form!(bits | m.0 << 6 | n.0 << 3 | d.0, mnemonic, d, n, m);
    Some(match (&inst.op, &inst.uses[..]) {
        (&Op::Alu(op @ (AluOp::Add | AluOp::Sub), Operand::Imm(value)), &[n]) => {
            let (subtracts, mnemonic) = if op == AluOp::Sub { (1, "sub") } else { (0, "add") };
            match value {
                ..256 if d == n => form!(0x3000 | subtracts << 11 | d.0 << 8 | value, mnemonic, d, Arg::Imm(value)),
                ..8 => form!(0x1c00 | subtracts << 9 | value << 6 | n.0 << 3 | d.0, mnemonic, d, n, Arg::Imm(value)),
                _ => return None,
            }
        }
        (Op::Alu(AluOp::Rsb, Operand::Imm(0)), &[n]) => two(9, "neg", n),
        (&Op::Alu(op, Operand::Reg), &[n, m]) => match op {
            AluOp::Add => three(0x1800, "add", n, m),
            AluOp::Sub => three(0x1a00, "sub", n, m),
            AluOp::Rsb => three(0x1a00, "sub", m, n),
            AluOp::And => two(0, "and", other_operand(d, n, m)?),
            AluOp::Eor => two(1, "eor", other_operand(d, n, m)?),
            AluOp::Adc => two(5, "adc", other_operand(d, n, m)?),
            AluOp::Orr => two(12, "orr", other_operand(d, n, m)?),
            AluOp::Sbc if d == n => two(6, "sbc", m),
            AluOp::Bic if d == n => two(14, "bic", m),
            _ => return None,
        },
        (&Op::Mov(Operand::Imm(value @ ..256)), []) => form!(0x2000 | d.0 << 8 | value, "mov", d, Arg::Imm(value)),
        (Op::Mov(Operand::Reg), &[m]) if inst.flags == Flags::Set => form!(m.0 << 3 | d.0, "mov", d, m),
        (&Op::Mov(Operand::Shifted(shift, count @ 1..32)), &[m]) if shift != Shift::Ror => {
            let (mnemonic, count) = (["lsl", "lsr", "asr"][shift as usize], u32::from(count));
            form!((shift as u32) << 11 | count << 6 | m.0 << 3 | d.0, mnemonic, d, m, Arg::Imm(count))
        }
        (Op::Mvn(Operand::Reg), &[m]) => two(15, "mvn", m),
        (&Op::ShiftBy(shift), &[n, m]) if d == n => {
            let (opcode, mnemonic) = [(2, "lsl"), (3, "lsr"), (4, "asr"), (7, "ror")][shift as usize];
            two(opcode, mnemonic, m)
        }
        (Op::Mul, &[n, m]) => two(13, "mul", other_operand(d, n, m)?).with(Some(d.into())),
        _ => return None,
    })
}

/// The operand of a commutative operation that is not its destination.
fn other_operand(d: Reg, n: Reg, m: Reg) -> Option<Reg> {
    if d == n { Some(m) } else { (d == m).then_some(n) }
}

/// The narrow forms that always set the flags, or never do.
fn narrow_other(inst: &Inst) -> Option<Encoding> {
    let any_two = |bits: u32, name, d: Reg, m: Reg| form!(bits | (d.0 & 8) << 4 | m.0 << 3 | d.0 & 7, name, d, m);
    let may_copy = |d: Reg, m: Reg| is_general(m) || m == Reg::SP && is_general(d);
    let low_two = |bits, mnemonic, d: Reg, m: Reg| all_low(&[d, m]).then(|| any_two(bits, mnemonic, d, m));
    Some(match (&inst.op, &inst.defs[..], &inst.uses[..]) {
        (&Op::Compare(CompareOp::Cmp, Operand::Imm(value @ ..256)), [], &[n]) if n.is_low() => {
            form!(0x2800 | n.0 << 8 | value, "cmp", n, Arg::Imm(value))
        }
        (Op::Compare(CompareOp::Cmp, Operand::Reg), [], &[n, m]) if n != Reg::PC && is_general(m) => {
            any_two(if all_low(&[n, m]) { 0x4280 } else { 0x4500 }, "cmp", n, m)
        }
        (Op::Compare(CompareOp::Tst, Operand::Reg), [], &[n, m]) => low_two(0x4200, "tst", n, m)?,
        _ if inst.flags == Flags::Set => return None,
        (&Op::Alu(op, Operand::Imm(bytes)), &[d], &[n @ Reg::SP]) if bytes % 4 == 0 => match (op, d, bytes) {
            (AluOp::Add, Reg::SP, ..512) => form!(0xb000 | (bytes / 4), "add", d, Arg::Imm(bytes)),
            (AluOp::Sub, Reg::SP, ..512) => form!(0xb080 | (bytes / 4), "sub", d, Arg::Imm(bytes)),
            (AluOp::Add, Reg(..8), ..1024) => form!(0xa800 | d.0 << 8 | (bytes / 4), "add", d, n, Arg::Imm(bytes)),
            _ => return None,
        },
        (Op::Alu(AluOp::Add, Operand::Reg), &[d], &[n, m]) => {
            any_two(0x4400, "add", d, other_operand(d, n, m).filter(|&m| may_copy(d, m))?)
        }
        (Op::Mov(Operand::Reg), &[d], &[m]) if may_copy(d, m) => any_two(0x4600, "mov", d, m),
        (&Op::Extend { size, signed }, &[d], &[m]) => {
            let kind = extension_kind(size, signed)?;
            low_two([0xb200, 0xb280, 0xb240, 0xb2c0][kind], ["sxth", "uxth", "sxtb", "uxtb"][kind], d, m)?
        }
        _ => return None,
    })
}

/// 0 to 3 for `sxth`, `uxth`, `sxtb` and `uxtb`.
fn extension_kind(size: Size, signed: bool) -> Option<usize> {
    require(size <= Size::Half)?;
    Some(2 * usize::from(size == Size::Byte) + usize::from(!signed))
}

pub fn wide(inst: &Inst) -> Option<Encoding> {
    match inst.op {
        Op::Alu(..) | Op::Mov(_) | Op::Mvn(_) | Op::Compare(..) => flexible(inst).or_else(|| plain_immediate(inst)),
        _ if !all_general(&inst.defs) || !all_general(&inst.uses) => None,
        Op::ShiftBy(shift) => {
            let (&[d], &[n, m]) = (&inst.defs[..], &inst.uses[..]) else { return None };
            let sets = inst.flags == Flags::Set;
            let bits = 0xfa00_f000 | (shift as u32) << 21 | u32::from(sets) << 20 | n.0 << 16 | d.0 << 8 | m.0;
            Some(form!(bits, WIDE_SHIFTS[shift as usize], d, n, m).flagged(sets))
        }
        _ if inst.flags == Flags::Set => None,
        _ => multiplication(inst).or_else(|| bit_operation(inst)),
    }
}

const WIDE_SHIFTS: [&str; 4] = ["lsl.w", "lsr.w", "asr.w", "ror.w"];

/// The forms with a flexible second operand. One with no destination or no first operand has the pc in its place.
fn flexible(inst: &Inst) -> Option<Encoding> {
    let (operand, d, n, rest, (opcode, mnemonic)) = match (&inst.op, &inst.defs[..], &inst.uses[..]) {
        (&Op::Alu(op, operand), &[d], &[n, ref rest @ ..]) => (operand, Some(d), Some(n), rest, alu_opcode(op)),
        (&Op::Mov(operand), &[d], rest) => (operand, Some(d), None, rest, (2, "mov.w")),
        (&Op::Mvn(operand), &[d], rest) => (operand, Some(d), None, rest, (3, "mvn.w")),
        (&Op::Compare(op, operand), [], &[n, ref rest @ ..]) => {
            (operand, None, Some(n), rest, [(13, "cmp.w"), (8, "cmn.w"), (0, "tst.w")][op as usize])
        }
        _ => return None,
    };
    let from_sp = n == Some(Reg::SP) && matches!(opcode, 8 | 13);
    let to_sp = d == Some(Reg::SP) && from_sp && !matches!(operand, Operand::Shifted(..));
    require((from_sp || n.is_none_or(is_general)) && (to_sp || d.is_none_or(is_general)) && all_general(rest))?;

    let sets = inst.flags == Flags::Set && d.is_some();
    let fields = opcode << 21 | u32::from(sets || d.is_none()) << 20 | n.unwrap_or(Reg::PC).0 << 16;
    let fields = fields | d.unwrap_or(Reg::PC).0 << 8;
    let start = |bits: u32, mnemonic| form!(bits | fields, mnemonic).with(d.map(Arg::Reg)).with(n.map(Arg::Reg));
    let encoding = match (operand, rest) {
        (Operand::Imm(value), []) => {
            start(0xf000_0000 | spread_immediate(modified_immediate(value)?), mnemonic).with(Some(Arg::Imm(value)))
        }
        (Operand::Reg, &[m]) => start(0xea00_0000 | m.0, mnemonic).with(Some(m.into())),
        (Operand::Shifted(shift, count @ 1..32), &[m]) => {
            let (mnemonic, last) = match inst.op {
                Op::Mov(_) => (WIDE_SHIFTS[shift as usize], Arg::Imm(count.into())),
                _ => (mnemonic, Arg::Shift(shift, count)),
            };
            let bits = 0xea00_0000 | spread_count(count) | (shift as u32) << 4 | m.0;
            start(bits, mnemonic).with(Some(m.into())).with(Some(last))
        }
        _ => return None,
    };
    Some(encoding.flagged(sets))
}

fn alu_opcode(op: AluOp) -> (u32, &'static str) {
    match op {
        AluOp::And => (0, "and.w"),
        AluOp::Bic => (1, "bic.w"),
        AluOp::Orr => (2, "orr.w"),
        AluOp::Orn => (3, "orn"),
        AluOp::Eor => (4, "eor.w"),
        AluOp::Add => (8, "add.w"),
        AluOp::Adc => (10, "adc.w"),
        AluOp::Sbc => (11, "sbc.w"),
        AluOp::Sub => (13, "sub.w"),
        AluOp::Rsb => (14, "rsb.w"),
    }
}

/// `addw`, `subw` and `movw`.
fn plain_immediate(inst: &Inst) -> Option<Encoding> {
    require(inst.flags != Flags::Set)?;
    match (&inst.op, &inst.defs[..], &inst.uses[..]) {
        (&Op::Alu(op @ (AluOp::Add | AluOp::Sub), Operand::Imm(value @ ..4096)), &[d], &[n]) => {
            require(n != Reg::PC && (is_general(d) || d == n))?;
            let (bits, mnemonic) = if op == AluOp::Add { (0xf200_0000, "addw") } else { (0xf2a0_0000, "subw") };
            Some(form!(bits | n.0 << 16 | d.0 << 8 | spread_immediate(value), mnemonic, d, n, Arg::Imm(value)))
        }
        (&Op::Mov(Operand::Imm(value @ ..0x1_0000)), &[d], []) if is_general(d) => {
            let bits = 0xf240_0000 | (value >> 12) << 16 | d.0 << 8 | spread_immediate(value);
            Some(form!(bits, "movw", d, Arg::Imm(value)))
        }
        _ => None,
    }
}

fn multiplication(inst: &Inst) -> Option<Encoding> {
    let short = |bits: u32, mnemonic, d: Reg, n: Reg, m: Reg, a: Option<Reg>| {
        form!(bits | n.0 << 16 | a.unwrap_or(Reg::PC).0 << 12 | d.0 << 8 | m.0, mnemonic, d, n, m).with(a.map(Arg::Reg))
    };
    let long = |bits: u32, mnemonic, low: Reg, high: Reg, n: Reg, m: Reg| {
        (low != high).then(|| form!(bits | n.0 << 16 | low.0 << 12 | high.0 << 8 | m.0, mnemonic, low, high, n, m))
    };
    Some(match (&inst.op, &inst.defs[..], &inst.uses[..]) {
        (Op::Mul, &[d], &[n, m]) => short(0xfb00_0000, "mul.w", d, n, m, None),
        (Op::Mla, &[d], &[n, m, a]) => short(0xfb00_0000, "mla", d, n, m, Some(a)),
        (Op::Mls, &[d], &[n, m, a]) => short(0xfb00_0010, "mls", d, n, m, Some(a)),
        (Op::Div { signed: true }, &[d], &[n, m]) => short(0xfb90_00f0, "sdiv", d, n, m, None),
        (Op::Div { signed: false }, &[d], &[n, m]) => short(0xfbb0_00f0, "udiv", d, n, m, None),
        (Op::SelectLanes, &[d], &[old, n, m]) if old == d => short(0xfaa0_0080, "sel", d, n, m, None),
        (Op::MulLong { signed: true }, &[low, high], &[n, m]) => long(0xfb80_0000, "smull", low, high, n, m)?,
        (Op::MulLong { signed: false }, &[low, high], &[n, m]) => long(0xfba0_0000, "umull", low, high, n, m)?,
        (&Op::MlaLong { signed }, &[low, high], &[old_low, old_high, n, m]) if (low, high) == (old_low, old_high) => {
            let (bits, mnemonic) = if signed { (0xfbc0_0000, "smlal") } else { (0xfbe0_0000, "umlal") };
            long(bits, mnemonic, low, high, n, m)?
        }
        _ => return None,
    })
}

fn bit_operation(inst: &Inst) -> Option<Encoding> {
    let &[d] = &inst.defs[..] else { return None };
    let number = |value: u8| Arg::Imm(value.into());
    let is_field = |lsb: u8, width: u8| width > 0 && u32::from(lsb) + u32::from(width) <= 32;
    Some(match (&inst.op, &inst.uses[..]) {
        (&Op::Extend { size, signed }, &[ref n @ .., m]) => {
            let kind = extension_kind(size, signed)?;
            let mnemonics = [["sxth.w", "uxth.w", "sxtb.w", "uxtb.w"], ["sxtah", "uxtah", "sxtab", "uxtab"]];
            let (mnemonic, n) = (mnemonics.get(n.len())?[kind], n.first().copied());
            let bits = 0xfa00_f080 | [0, 1, 4, 5][kind] << 20 | n.unwrap_or(Reg::PC).0 << 16 | d.0 << 8 | m.0;
            form!(bits, mnemonic, d).with(n.map(Arg::Reg)).with(Some(m.into()))
        }
        (&Op::Extract { signed, lsb, width }, &[n]) if is_field(lsb, width) => {
            let (bits, mnemonic) = if signed { (0xf340_0000, "sbfx") } else { (0xf3c0_0000, "ubfx") };
            let bits = bits | n.0 << 16 | d.0 << 8 | spread_count(lsb) | u32::from(width - 1);
            form!(bits, mnemonic, d, n, number(lsb), number(width))
        }
        (&Op::Insert { lsb, width }, &[old, ref n @ ..]) if old == d && is_field(lsb, width) => {
            let bits = 0xf360_0000 | d.0 << 8 | spread_count(lsb) | u32::from(lsb + width - 1);
            match *n {
                [] => form!(bits | Reg::PC.0 << 16, "bfc", d, number(lsb), number(width)),
                [n] => form!(bits | n.0 << 16, "bfi", d, n, number(lsb), number(width)),
                _ => return None,
            }
        }
        _ => return None,
    })
}
