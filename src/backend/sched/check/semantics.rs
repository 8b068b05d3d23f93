//! What an instruction reads and writes beside its operands. With no wildcard arm, a new operation must be described.

use crate::ir::SystemOp;
use crate::target::{AluOp, Cond, Flags, Inst, Op, Pseudo};

#[derive(Clone, Copy)]
pub enum Behaviour {
    /// For the allocator, and no instruction.
    Advice,
    Pure,
    /// Sees what barriers do, as one of them may turn its trap on or off.
    MayTrap,
    Load,
    Store,
    /// Touches state that the checker does not model, so it stays in order with all but pure instructions.
    Barrier,
}

pub struct Semantics {
    pub behaviour: Behaviour,
    pub reads_flags: bool,
    pub writes_flags: bool,
}

impl Semantics {
    pub fn of(inst: &Inst) -> Self {
        let reads_flags = inst.cond != Cond::Always || matches!(inst.op, Op::Alu(AluOp::Adc | AluOp::Sbc, _));
        let writes_flags = inst.flags != Flags::Keep;
        let flag_writing_barrier = Self { behaviour: Behaviour::Barrier, reads_flags, writes_flags: true };
        let behaviour = match inst.op {
            Op::Pseudo(Pseudo::Evict | Pseudo::Fetch) => Behaviour::Advice,
            Op::Alu(..) | Op::Mov(_) | Op::Mvn(_) | Op::Compare(..) | Op::ShiftBy(_) => Behaviour::Pure,
            Op::Div { .. } => Behaviour::MayTrap,
            Op::Mul | Op::Mla | Op::Mls | Op::MulLong { .. } | Op::MlaLong { .. } | Op::Intrinsic(_) => Behaviour::Pure,
            Op::Extend { .. } | Op::Extract { .. } | Op::Secrecy { .. } => Behaviour::Pure,
            Op::Insert { .. } | Op::SelectLanes | Op::Literal(_) | Op::AddressOf(_) => Behaviour::Pure,
            Op::Pseudo(Pseudo::Constant(_) | Pseudo::Undefined | Pseudo::FrameAddress(..)) => Behaviour::Pure,
            Op::Load { .. } if inst.memory.constant => Behaviour::Pure,
            Op::Load { .. } | Op::LoadMultiple { .. } | Op::Pseudo(Pseudo::FrameLoad(..)) => Behaviour::Load,
            Op::Store { .. } | Op::StoreMultiple { .. } | Op::Pseudo(Pseudo::FrameStore(..)) => Behaviour::Store,
            Op::Call(..) | Op::BranchIfZero(..) | Op::Table(_) | Op::FrameMap(_) => return flag_writing_barrier,
            Op::WriteFlags | Op::System(SystemOp::WriteSpecial(_)) => return flag_writing_barrier,
            Op::Pseudo(Pseudo::Entry | Pseudo::StackCheck | Pseudo::Atomic(..)) => return flag_writing_barrier,
            Op::System(_) | Op::Vfp(_) | Op::Push | Op::LoadExclusive(_) | Op::StoreExclusive(_) => Behaviour::Barrier,
            Op::Branch(_) | Op::Jump(..) | Op::Trap | Op::Bind { .. } => Behaviour::Barrier,
            Op::Pseudo(Pseudo::Return) => Behaviour::Barrier,
        };
        Self { behaviour: if inst.memory.volatile { Behaviour::Barrier } else { behaviour }, reads_flags, writes_flags }
    }
}
