//! Modelled cycles, by the timing rules of Arm's Cortex-M3 and M4 manuals at zero wait states.
//!
//! The records give each instruction's kind of cost, and the core's row the numbers. One whose time depends on its data
//! takes its middle value, and one that an IT block skips is priced as executed.

use super::cores::{Cpu, Cycles};
use super::inst::{Address, Inst, Op, Operand};
use super::properties::Cost;
use super::registers::Reg;

/// How an instruction overlaps with its neighbours.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// Its result is not forwarded to the next instruction's address.
    Alu,
    /// Takes one cycle behind a load that does not make its address.
    Load,
    /// Follows a load as a load does, but nothing follows it so.
    IndexedStore,
    /// Free after a 16-bit instruction.
    IfThen,
    Other,
}

/// All that the model needs to know of an instruction, on physical or virtual registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timing {
    pub unit: Unit,
    /// On its own. 0 for what has no bytes, which should not be given as another's `before`.
    pub cycles: u8,
    /// What it adds when it changes the pc.
    pub refill: u8,
    /// Words read from memory.
    pub loads: u8,
    /// Words written to memory.
    pub stores: u8,
    result: Option<Reg>,
    address: [Option<Reg>; 2],
    address_stall: u8,
}

impl Timing {
    pub const IF_THEN: Timing = Timing::plain(Unit::IfThen, 1);

    const fn plain(unit: Unit, cycles: u8) -> Self {
        Self { unit, cycles, refill: 0, loads: 0, stores: 0, result: None, address: [None; 2], address_stall: 0 }
    }

    pub fn of(inst: &Inst, cpu: Cpu) -> Self {
        let Cycles { load_start, address_stall, .. } = cpu.core().cycles;
        let result = inst.defs.first().copied();
        let alu = |cycles| Self { result, ..Self::plain(Unit::Alu, cycles) };
        let branch = |refill| Self { refill, ..Self::plain(Unit::Other, 1) };
        let mut address = [None; 2];
        address.iter_mut().zip(address_registers(inst)).for_each(|(place, &register)| *place = Some(register));
        let access = |unit, cycles| Self { address, address_stall, ..Self::plain(unit, cycles) };
        let load = Self { refill: 3, loads: 1, result, ..access(Unit::Load, 1 + load_start) };
        match inst.record().cost {
            Cost::Alu(_) if result == Some(Reg::PC) => branch(2),
            Cost::Alu(cycles) => alu(cycles),
            Cost::Fixed(cycles) => Self::plain(Unit::Other, cycles),
            Cost::MultiplyAccumulate => alu(cpu.core().cycles.multiply_accumulate),
            Cost::LongMultiply => alu(cpu.core().cycles.long_multiply),
            Cost::LongAccumulate => alu(cpu.core().cycles.long_accumulate),
            Cost::Load => load,
            Cost::Store if address[1].is_some() => Self { stores: 1, ..access(Unit::IndexedStore, 1 + load_start) },
            Cost::Store => Self { stores: 1, ..access(Unit::Other, 1) },
            Cost::StoreExclusive => Self { loads: 0, stores: 1, ..load },
            Cost::LoadMany => {
                let loads = match inst.op {
                    Op::LoadMultiple { write_back } => inst.defs.len() as u8 - u8::from(write_back),
                    _ => 2,
                };
                Self { refill: 3, loads, ..access(Unit::Other, 1 + loads) }
            }
            Cost::StoreMany => {
                let stores = inst.uses.len() as u8 - 1;
                Self { stores, ..access(Unit::Other, 1 + stores) }
            }
            Cost::Branch => branch(1),
            Cost::IndirectBranch => branch(2),
            Cost::TableBranch => access(Unit::Other, 6),
        }
    }

    /// The register that it sets, if it is a load of one or a computation.
    pub fn result(&self) -> Option<Reg> {
        self.result
    }

    /// The first register of its address.
    pub fn base(&self) -> Option<Reg> {
        self.address[0]
    }

    /// Of an instruction that has changed the pc: whether it took that from a register or from memory.
    pub fn is_indirect_branch(&self) -> bool {
        self.refill > 1
    }

    /// Its cycles when it runs straight after `before`, with no taken branch between them.
    pub fn after(&self, before: Option<&Timing>) -> u32 {
        let cycles = u32::from(self.cycles);
        let Some(before) = before else { return cycles };
        let makes_address = before.result.is_some() && self.address.contains(&before.result);
        let pipelines = matches!(self.unit, Unit::Load | Unit::IndexedStore) && self.result != Some(Reg::PC);
        match before.unit {
            Unit::Load if pipelines && !makes_address => 1,
            Unit::Alu if makes_address => cycles + u32::from(self.address_stall),
            Unit::Alu | Unit::Load | Unit::IndexedStore | Unit::IfThen | Unit::Other => cycles,
        }
    }

    /// What it adds when it branches; `split` says that the target is 32 bits wide and not 4-aligned.
    pub fn taken(&self, split: bool) -> u32 {
        u32::from(self.refill) + u32::from(split && matches!(self.refill, 1 | 2))
    }
}

/// The uses that an instruction needs a cycle early, to make an address. One with a list of registers does not wait.
pub fn address_registers(inst: &Inst) -> &[Reg] {
    use Cost::*;
    let count = match inst.op {
        Op::Load { address: Address::Indexed(_), .. } | Op::Store { address: Address::Indexed(_), .. } => 2,
        Op::LoadMultiple { .. } | Op::StoreMultiple { .. } | Op::Push | Op::Literal(_) | Op::Pseudo(_) => 0,
        _ => matches!(inst.record().cost, Load | Store | StoreExclusive | LoadMany | StoreMany | TableBranch).into(),
    };
    &inst.uses[..count.min(inst.uses.len())]
}

/// Whether an operation may stand under a secret condition. One that an IT block skips causes no stall, so on the
/// Cortex-M33 a shifted operand or constant costs a cycle more when the condition holds. A copy never stalls.
pub fn is_plain_move(op: &Op) -> bool {
    matches!(op, Op::Mov(Operand::Reg | Operand::Imm(..256)))
}

#[cfg(test)]
mod tests {
    use super::{Address, Cpu, Inst, Op, Reg, Timing};
    use crate::target::{AluOp, Label, Operand, Size};

    fn timing(op: Op, defs: &[Reg], uses: &[Reg], cpu: Cpu) -> Timing {
        Timing::of(&Inst::new(op, defs, uses), cpu)
    }

    fn load(t: u32, base: u32) -> Timing {
        let op = Op::Load { size: Size::Word, signed: false, address: Address::Offset(0) };
        timing(op, &[Reg(t)], &[Reg(base)], Cpu::M4)
    }

    #[test]
    fn a_load_pipelines_or_waits_for_its_address() {
        let add = timing(Op::Alu(AluOp::Add, Operand::Imm(4)), &[Reg(1)], &[Reg(1)], Cpu::M4);
        assert_eq!(load(0, 1).after(None), 2);
        assert_eq!(load(0, 1).after(Some(&load(2, 1))), 1);
        assert_eq!(load(0, 1).after(Some(&load(1, 2))), 2);
        assert_eq!(load(15, 1).after(Some(&load(2, 1))), 2);
        assert_eq!(load(0, 1).after(Some(&add)), 3);
        assert_eq!(load(0, 2).after(Some(&add)), 2);
    }

    #[test]
    fn a_split_target_slows_a_branch_but_not_a_load_of_the_pc() {
        let branch = timing(Op::Branch(Label(0)), &[], &[], Cpu::M4);
        assert_eq!([branch.taken(false), branch.taken(true), load(15, 7).taken(true)], [1, 2, 3]);
    }

    #[test]
    fn only_the_m3_multiplies_slowly() {
        let long = |cpu| timing(Op::MulLong { signed: false }, &[Reg(0), Reg(1)], &[Reg(2), Reg(3)], cpu).cycles;
        assert_eq!([long(Cpu::M3), long(Cpu::M4)], [4, 1]);
    }
}
