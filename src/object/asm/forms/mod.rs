//! The instruction forms, each described once by its bits and its spelling.
//!
//! A form is `None` for operands that it cannot hold, and for those that the architecture calls UNPREDICTABLE. The
//! spelling makes GNU as choose the same encoding: a wide form has `.w` wherever a narrow one might be taken for it.

mod arithmetic;
pub mod control;
mod float;
mod intrinsic;
mod memory;

use super::encoding::{Arg, Encoding, form};
use crate::ir::SystemOp;
use crate::target::{Cond, FlagUse, Flags, Inst, Op, Reg, Target};

/// The shortest encoding of an instruction that refers to no label or symbol.
pub fn shortest(inst: &Inst, target: Target) -> Option<Encoding> {
    narrow(inst).or_else(|| wide(inst, target))
}

/// The 16-bit encoding. A conditional instruction is taken to be in an IT block.
pub fn narrow(inst: &Inst) -> Option<Encoding> {
    require(is_well_formed(inst))?;
    let encoding = match inst.op {
        Op::System(op) => narrow_system(op, inst.cond),
        Op::Intrinsic(intrinsic) => intrinsic::narrow(intrinsic, &inst.defs, &inst.uses),
        Op::Trap => Some(form!(0xde00, "udf", Arg::Imm(0))),
        Op::Call(None, _) => inst.uses.last().filter(|&&m| is_general(m)).map(|&m| form!(0x4780 | m.0 << 3, "blx", m)),
        Op::Jump(None, _) => inst.uses.last().filter(|&&m| is_general(m)).map(|&m| form!(0x4700 | m.0 << 3, "bx", m)),
        _ => arithmetic::narrow(inst).or_else(|| memory::narrow(inst)),
    };
    Some(encoding?.when(inst.cond))
}

/// The 32-bit encoding.
pub fn wide(inst: &Inst, target: Target) -> Option<Encoding> {
    require(is_well_formed(inst) && target.has(inst.record().needs))?;
    let encoding = match inst.op {
        Op::Intrinsic(intrinsic) => intrinsic::wide(intrinsic, &inst.defs, &inst.uses),
        Op::System(_) | Op::WriteFlags => wide_system(&inst.op, &inst.defs, &inst.uses),
        Op::Vfp(op) => float::wide(op, &inst.defs, &inst.uses, target.fpu),
        _ => arithmetic::wide(inst).or_else(|| memory::wide(inst, target.cpu)),
    };
    Some(encoding?.when(inst.cond))
}

/// Whether its registers are physical, and its operation can set the flags if it must.
fn is_well_formed(inst: &Inst) -> bool {
    let may_set_flags = !matches!(inst.record().flags, FlagUse::Keeps | FlagUse::Sticky);
    (may_set_flags || inst.flags != Flags::Set) && !inst.defs.iter().chain(&inst.uses).any(|reg| reg.is_virtual())
}

fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}

/// Neither sp nor pc, which most wide forms may not name.
fn is_general(register: Reg) -> bool {
    register.0 < 13 || register == Reg::LR
}

fn all_general(registers: &[Reg]) -> bool {
    registers.iter().all(|&register| is_general(register))
}

fn all_low(registers: &[Reg]) -> bool {
    registers.iter().all(|register| register.is_low())
}

/// An immediate of 12 bits, spread as `i:imm3:imm8`.
fn spread_immediate(value: u32) -> u32 {
    (value >> 11 & 1) << 26 | (value >> 8 & 7) << 12 | value & 0xff
}

/// A shift count or bit number, spread as `imm3:imm2`.
fn spread_count(count: u8) -> u32 {
    u32::from(count >> 2) << 12 | u32::from(count & 3) << 6
}

fn narrow_system(op: SystemOp, cond: Cond) -> Option<Encoding> {
    Some(match op {
        SystemOp::Wfi => form!(0xbf30, "wfi"),
        SystemOp::Wfe => form!(0xbf20, "wfe"),
        SystemOp::Sev => form!(0xbf40, "sev"),
        SystemOp::Nop => form!(0xbf00, "nop"),
        // The rest would ignore an IT block's condition.
        _ if cond != Cond::Always => return None,
        SystemOp::Breakpoint => form!(0xbe00, "bkpt", Arg::Imm(0)),
        SystemOp::Semihost => form!(0xbeab, "bkpt", Arg::Word("0xab")),
        SystemOp::MaskInterrupts => form!(0xb672, "cpsid", Arg::Word("i")),
        SystemOp::UnmaskInterrupts => form!(0xb662, "cpsie", Arg::Word("i")),
        _ => return None,
    })
}

fn wide_system(op: &Op, defs: &[Reg], uses: &[Reg]) -> Option<Encoding> {
    require(all_general(defs) && all_general(uses))?;
    Some(match (op, defs, uses) {
        (Op::System(SystemOp::Dsb), ..) => form!(0xf3bf_8f4f, "dsb", Arg::Word("sy")),
        (Op::System(SystemOp::Dmb), ..) => form!(0xf3bf_8f5f, "dmb", Arg::Word("sy")),
        (Op::System(SystemOp::Isb), ..) => form!(0xf3bf_8f6f, "isb", Arg::Word("sy")),
        (&Op::System(SystemOp::ReadSpecial(number)), &[d], []) => {
            form!(0xf3ef_8000 | d.0 << 8 | u32::from(number), "mrs", d, Arg::Word(special_register(number)?))
        }
        (&Op::System(SystemOp::WriteSpecial(number)), [], &[n]) => {
            let flags = ["apsr_nzcvq", "iapsr_nzcvq", "eapsr_nzcvq", "xpsr_nzcvq"].get(usize::from(number)).copied();
            form!(0xf380_8800 | n.0 << 16 | u32::from(number), "msr", Arg::Word(flags.or(special_register(number))?), n)
        }
        (Op::WriteFlags, _, &[n]) => form!(0xf380_8c00 | n.0 << 16, "msr", Arg::Word("apsr_nzcvqg"), n),
        _ => return None,
    })
}

fn special_register(number: u8) -> Option<&'static str> {
    match usize::from(number) {
        index @ 0..=3 => Some(["apsr", "iapsr", "eapsr", "xpsr"][index]),
        index @ 5..=11 => Some(["ipsr", "epsr", "iepsr", "msp", "psp", "msplim", "psplim"][index - 5]),
        index @ 16..=20 => Some(["primask", "basepri", "basepri_max", "faultmask", "control"][index - 16]),
        _ => None,
    }
}
