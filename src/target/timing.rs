//! Modelled cycles, by the timing rules of Arm's Cortex-M3 and M4 manuals at zero wait states.
//!
//! The later cores are priced as an M4. An instruction whose time depends on its data takes its middle value, and one
//! that an IT block skips is priced as executed.

use super::{Address, FloatOp, Inst, Op, Operand, Pseudo, Reg, Size, SystemOp, Vfp};
use crate::target::Cpu;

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
}

impl Timing {
    pub const IF_THEN: Timing = Timing::plain(Unit::IfThen, 1);

    const fn plain(unit: Unit, cycles: u8) -> Self {
        Self { unit, cycles, refill: 0, loads: 0, stores: 0, result: None, address: [None; 2] }
    }

    /// A `Pseudo` is priced as the instruction that it usually becomes.
    pub fn of(inst: &Inst, cpu: Cpu) -> Self {
        let result = inst.defs.first().copied();
        let base = inst.uses.first().copied();
        let alu = |cycles| Self { result, ..Self::plain(Unit::Alu, cycles) };
        let multiply = |on_m3| alu(if cpu == Cpu::M3 { on_m3 } else { 1 });
        let branch = |refill| Self { refill, ..Self::plain(Unit::Other, 1) };
        let load = |address| Self { refill: 3, loads: 1, result, address, ..Self::plain(Unit::Load, 2) };
        let store = |address| Self { stores: 1, address, ..Self::plain(Unit::Other, 1) };
        let loads = |words: u8| Self { refill: 3, loads: words, ..Self::plain(Unit::Other, 1 + words) };
        let stores = |words: u8| Self { stores: words, ..Self::plain(Unit::Other, 1 + words) };
        match inst.op {
            Op::Mla | Op::Mls => multiply(2),
            Op::MulLong { .. } => multiply(4),
            Op::MlaLong { .. } => multiply(5),
            Op::Div { .. } => alu(7),
            Op::Load { size: Size::Double, .. } => Self { address: [base, None], ..loads(2) },
            Op::Store { size: Size::Double, .. } => Self { address: [base, None], ..stores(2) },
            Op::Load { address: Address::Indexed(_), .. } => load([base, Some(inst.uses[1])]),
            Op::Load { .. } | Op::LoadExclusive(_) => load([base, None]),
            Op::Literal(_) | Op::Pseudo(Pseudo::FrameLoad(..)) => load([None; 2]),
            Op::Store { address: Address::Indexed(_), .. } => {
                Self { unit: Unit::IndexedStore, cycles: 2, ..store([base, Some(inst.uses[1])]) }
            }
            Op::Store { .. } => store([base, None]),
            Op::Pseudo(Pseudo::FrameStore(..)) => store([None; 2]),
            Op::StoreExclusive(_) => Self { loads: 0, stores: 1, ..load([base, None]) },
            Op::LoadMultiple { write_back } => loads(inst.defs.len() as u8 - u8::from(write_back)),
            Op::StoreMultiple { .. } | Op::Push => stores(inst.uses.len() as u8 - 1),
            Op::System(SystemOp::ReadSpecial(_) | SystemOp::WriteSpecial(_)) | Op::WriteFlags => alu(2),
            Op::System(SystemOp::Isb) => alu(4),
            Op::System(SystemOp::Semihost) => Self::plain(Unit::Other, 1),
            Op::Vfp(Vfp::Load { .. }) => load([base, None]),
            Op::Vfp(Vfp::Store { .. }) => store([base, None]),
            Op::Vfp(Vfp::FromCorePair(_) | Vfp::ToCorePair(_)) => alu(2),
            Op::Vfp(Vfp::Compute { op: FloatOp::Div | FloatOp::Sqrt, .. }) => alu(14),
            Op::Vfp(Vfp::Compute { op: FloatOp::MulAdd, .. }) => alu(3),
            Op::Table(_) => Self { address: [base, None], ..Self::plain(Unit::Other, 6) },
            Op::Branch(_) | Op::BranchIfZero(..) | Op::Call(Some(_), _) | Op::Jump(Some(_), _) => branch(1),
            Op::Call(None, _) | Op::Jump(None, _) => branch(2),
            Op::Mov(_) | Op::Alu(..) if result == Some(Reg::PC) => branch(2),
            Op::Bind { .. } | Op::Pseudo(Pseudo::Undefined) => Self::plain(Unit::Other, 0),
            Op::Secrecy { .. } if result == base => Self::plain(Unit::Other, 0),
            Op::Pseudo(Pseudo::StackCheck) => Self { loads: 1, ..Self::plain(Unit::Other, 4) },
            Op::Pseudo(Pseudo::Atomic(..)) => Self { loads: 1, stores: 1, ..Self::plain(Unit::Other, 7) },
            _ => alu(1),
        }
    }

    /// Its cycles when it runs straight after `before`, with no taken branch between them.
    pub fn after(&self, before: Option<&Timing>) -> u32 {
        let cycles = u32::from(self.cycles);
        let Some(before) = before else { return cycles };
        let makes_address = before.result.is_some() && self.address.contains(&before.result);
        let pipelines = matches!(self.unit, Unit::Load | Unit::IndexedStore) && self.result != Some(Reg::PC);
        match before.unit {
            Unit::Load if pipelines && !makes_address => 1,
            Unit::Alu if makes_address => cycles + 1,
            _ => cycles,
        }
    }

    /// What it adds when it branches; `split` says that the target is 32 bits wide and not 4-aligned.
    pub fn taken(&self, split: bool) -> u32 {
        u32::from(self.refill) + u32::from(split && matches!(self.refill, 1 | 2))
    }
}

/// Whether the time that an operation takes on a core depends on the values of its operands.
///
/// Branches and addresses leak on every core, and are not meant here.
pub fn has_variable_time(op: &Op, cpu: Cpu) -> bool {
    match op {
        Op::Div { .. } | Op::Vfp(Vfp::Compute { op: FloatOp::Div | FloatOp::Sqrt, .. }) => true,
        Op::MulLong { .. } | Op::MlaLong { .. } => cpu == Cpu::M3,
        _ => false,
    }
}

/// Whether an operation may stand under a secret condition. One that an IT block skips causes no stall, so on the
/// Cortex-M33 a shifted operand or constant costs a cycle more when the condition holds. A copy never stalls.
pub fn is_plain_move(op: &Op) -> bool {
    matches!(op, Op::Mov(Operand::Reg | Operand::Imm(..256)))
}

#[cfg(test)]
mod tests {
    use super::{Address, Cpu, Inst, Op, Reg, Size, Timing};
    use crate::target::{AluOp, Label, Operand};

    fn timing(op: Op, defs: &[Reg], uses: &[Reg], cpu: Cpu) -> Timing {
        Timing::of(&Inst::new(op, defs, uses), cpu)
    }

    fn load(t: u32, base: u32) -> Timing {
        timing(
            Op::Load { size: Size::Word, signed: false, address: Address::Offset(0) },
            &[Reg(t)],
            &[Reg(base)],
            Cpu::M4,
        )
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
