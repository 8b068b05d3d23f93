//! Loads and stores.

use super::{all_general, all_low, is_general, require};
use crate::ir::Size;
use crate::object::asm::encoding::{Arg, Encoding, form};
use crate::target::{Address, Cpu, Inst, Op, Reg, set_of};

pub fn narrow(inst: &Inst) -> Option<Encoding> {
    SingleAccess::of(inst).map_or_else(|| Multiple::of(inst)?.narrow(), |access| access.narrow())
}

pub fn wide(inst: &Inst, cpu: Cpu) -> Option<Encoding> {
    match SingleAccess::of(inst) {
        Some(access) if access.size == Size::Double => access.pair(cpu),
        Some(access) => access.wide(),
        None => Multiple::of(inst).map_or_else(|| exclusive(inst), |multiple| multiple.wide()),
    }
}

/// The registers that are loaded or else stored. The defs end with a base that is written back.
fn transferred<'a>(inst: &'a Inst, stored: &'a [Reg], loads: bool, write_back: bool) -> Option<&'a [Reg]> {
    let base = inst.uses[0];
    let loaded = if write_back { inst.defs.strip_suffix(&[base])? } else { &inst.defs };
    let (registers, others) = if loads { (loaded, stored) } else { (stored, loaded) };
    (others.is_empty() && base != Reg::PC && !(write_back && registers.contains(&base))).then_some(registers)
}

/// A load or store of one register or a pair.
struct SingleAccess<'a> {
    loads: bool,
    size: Size,
    signed: bool,
    address: Address,
    base: Reg,
    /// The base again, if there is no index.
    index: Reg,
    registers: &'a [Reg],
}

impl<'a> SingleAccess<'a> {
    fn of(inst: &'a Inst) -> Option<Self> {
        let (loads, size, signed, address) = match inst.op {
            Op::Load { size, signed, address } => (true, size, signed && size < Size::Word, address),
            Op::Store { size, address } => (false, size, false, address),
            _ => return None,
        };
        let (addressing, stored) = inst.uses.split_at_checked(1 + matches!(address, Address::Indexed(_)) as usize)?;
        let write_back = matches!(address, Address::PreIndex(_) | Address::PostIndex(_));
        let registers = transferred(inst, stored, loads, write_back)?;
        Some(Self { loads, size, signed, address, base: addressing[0], index: *addressing.last()?, registers })
    }

    fn form(&self, bits: u32, t: Reg) -> Encoding {
        let (narrow, wide) = match (self.loads, self.size, self.signed) {
            (false, Size::Byte, _) => ("strb", "strb.w"),
            (false, Size::Half, _) => ("strh", "strh.w"),
            (false, ..) => ("str", "str.w"),
            (true, Size::Byte, false) => ("ldrb", "ldrb.w"),
            (true, Size::Half, false) => ("ldrh", "ldrh.w"),
            (true, Size::Byte, true) => ("ldrsb", "ldrsb.w"),
            (true, Size::Half, true) => ("ldrsh", "ldrsh.w"),
            (true, ..) => ("ldr", "ldr.w"),
        };
        form!(bits, if bits > 0xffff { wide } else { narrow }, t, Arg::Memory(self.base, self.index, self.address))
    }

    fn narrow(&self) -> Option<Encoding> {
        let &[t] = self.registers else { return None };
        require(t.is_low() && self.size <= Size::Word)?;
        let (loads, size) = (u32::from(self.loads), self.size as usize);
        let bits = match self.address {
            Address::Offset(offset @ 0..) if !self.signed && offset % (1 << size) == 0 => {
                let opcode = [0x7000, 0x8000, 0x6000][size];
                match (self.base, offset as u32 >> size) {
                    (Reg::SP, scaled @ ..256) if self.size == Size::Word => 0x9000 | loads << 11 | t.0 << 8 | scaled,
                    (Reg(base @ ..8), scaled @ ..32) => opcode | loads << 11 | scaled << 6 | base << 3 | t.0,
                    _ => return None,
                }
            }
            Address::Indexed(0) if all_low(&[self.base, self.index]) => {
                let opcode = if self.signed { [3, 7][size] } else { 4 * loads + [2, 1, 0][size] };
                0x5000 | opcode << 9 | self.index.0 << 6 | self.base.0 << 3 | t.0
            }
            _ => return None,
        };
        Some(self.form(bits, t))
    }

    fn wide(&self) -> Option<Encoding> {
        let &[t] = self.registers else { return None };
        require(is_general(t) || t == Reg::PC && self.loads && self.size == Size::Word)?;
        let step = |offset: i32| u32::from(offset >= 0) << 9 | offset.unsigned_abs();
        let mode = match self.address {
            Address::Offset(offset @ 0..4096) => 1 << 23 | offset as u32,
            Address::Offset(offset @ -255..0) => 0xc00 | step(offset),
            Address::PreIndex(offset @ -255..256) => 0xd00 | step(offset),
            Address::PostIndex(offset @ -255..256) => 0x900 | step(offset),
            Address::Indexed(shift @ ..4) if is_general(self.index) => u32::from(shift) << 4 | self.index.0,
            _ => return None,
        };
        let kind = u32::from(self.signed) << 24 | (self.size as u32) << 21 | u32::from(self.loads) << 20;
        Some(self.form(0xf800_0000 | kind | self.base.0 << 16 | t.0 << 12 | mode, t))
    }

    fn pair(&self, cpu: Cpu) -> Option<Encoding> {
        let (&[t, t2], Address::Offset(offset)) = (self.registers, self.address) else { return None };
        let may_load = t != t2 && !(cpu.core().ldrd_erratum && t == self.base);
        require(all_general(&[t, t2]) && offset % 4 == 0 && offset.unsigned_abs() < 1024 && (may_load || !self.loads))?;
        let bits = 0xe940_0000 | u32::from(offset >= 0) << 23 | u32::from(self.loads) << 20;
        let bits = bits | self.base.0 << 16 | t.0 << 12 | t2.0 << 8 | (offset.unsigned_abs() / 4);
        let address = Arg::Memory(self.base, self.base, self.address);
        Some(form!(bits, if self.loads { "ldrd" } else { "strd" }, t, t2, address))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum MultipleKind {
    Load,
    Store,
    Push,
    Pop,
}

/// A load or store of a list of registers.
struct Multiple {
    kind: MultipleKind,
    base: Reg,
    write_back: bool,
    set: u16,
}

impl Multiple {
    fn of(inst: &Inst) -> Option<Self> {
        let (&base, stored) = inst.uses.split_first()?;
        let (kind, write_back) = match inst.op {
            Op::LoadMultiple { write_back: true } if base == Reg::SP => (MultipleKind::Pop, true),
            Op::LoadMultiple { write_back } => (MultipleKind::Load, write_back),
            Op::StoreMultiple { write_back } => (MultipleKind::Store, write_back),
            Op::Push if base == Reg::SP => (MultipleKind::Push, true),
            _ => return None,
        };
        let loads = matches!(kind, MultipleKind::Load | MultipleKind::Pop);
        let registers = transferred(inst, stored, loads, write_back)?;
        let has = |register| registers.contains(&register);
        require(!registers.is_empty() && registers.is_sorted_by(|a, b| a < b))?;
        require(!(has(Reg::SP) || has(Reg::PC) && (!loads || has(Reg::LR))))?;
        Some(Self { kind, base, write_back, set: set_of(registers) })
    }

    fn form(&self, bits: u32, mnemonic: &'static str) -> Encoding {
        let base = if self.write_back { Arg::Updated(self.base) } else { Arg::Reg(self.base) };
        let base = matches!(self.kind, MultipleKind::Load | MultipleKind::Store).then_some(base);
        form!(bits, mnemonic).with(base).with(Some(Arg::List(self.set)))
    }

    fn narrow(&self) -> Option<Encoding> {
        let (low, high) = (u32::from(self.set & 0xff), self.set & 0xff00);
        let extra = u32::from(high != 0) << 8;
        let all_low = high == 0 && self.base.is_low();
        let changes_base = self.write_back || self.set & self.base.bit() != 0;
        Some(match self.kind {
            MultipleKind::Push if high & !Reg::LR.bit() == 0 => self.form(0xb400 | extra | low, "push"),
            MultipleKind::Pop if high & !Reg::PC.bit() == 0 => self.form(0xbc00 | extra | low, "pop"),
            MultipleKind::Store if all_low && self.write_back => self.form(0xc000 | self.base.0 << 8 | low, "stm"),
            MultipleKind::Load if all_low && changes_base => self.form(0xc800 | self.base.0 << 8 | low, "ldm"),
            _ => return None,
        })
    }

    fn wide(&self) -> Option<Encoding> {
        require(self.set.count_ones() > 1)?;
        let (bits, mnemonic) = match self.kind {
            MultipleKind::Load => (0xe890_0000, "ldm.w"),
            MultipleKind::Store => (0xe880_0000, "stm.w"),
            MultipleKind::Push => (0xe900_0000, "push.w"),
            MultipleKind::Pop => (0xe890_0000, "pop.w"),
        };
        Some(self.form(bits | u32::from(self.write_back) << 21 | self.base.0 << 16 | u32::from(self.set), mnemonic))
    }
}

fn exclusive(inst: &Inst) -> Option<Encoding> {
    let (&[d], &[base, ref stored @ ..]) = (&inst.defs[..], &inst.uses[..]) else { return None };
    require(is_general(d) && base != Reg::PC && all_general(stored))?;
    let memory = Arg::Memory(base, base, Address::Offset(0));
    match (&inst.op, stored) {
        (&Op::LoadExclusive(size), []) => {
            let forms = [(0xe8d0_0f4f, "ldrexb"), (0xe8d0_0f5f, "ldrexh"), (0xe850_0f00, "ldrex")];
            let &(bits, mnemonic) = forms.get(size as usize)?;
            Some(form!(bits | base.0 << 16 | d.0 << 12, mnemonic, d, memory))
        }
        (&Op::StoreExclusive(size), &[t]) if d != base && d != t => {
            let forms = [(0xe8c0_0f40, 0, "strexb"), (0xe8c0_0f50, 0, "strexh"), (0xe840_0000, 8, "strex")];
            let &(bits, status_field, mnemonic) = forms.get(size as usize)?;
            Some(form!(bits | base.0 << 16 | t.0 << 12 | d.0 << status_field, mnemonic, d, t, memory))
        }
        _ => None,
    }
}
