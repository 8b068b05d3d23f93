//! What an instruction reads and writes beside its operands. No arm is a wildcard, so a new operation must be described.

use crate::ir::SystemOp;
use crate::target::{AluOp, Cond, Flags, Inst, Op, Pseudo};

#[derive(Clone, Copy)]
pub enum Kind {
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
    pub kind: Kind,
    pub reads_flags: bool,
    pub writes_flags: bool,
}

impl Semantics {
    pub fn of(inst: &Inst) -> Self {
        let (mut reads_flags, mut writes_flags) = (inst.cond != Cond::Always, inst.flags != Flags::Keep);
        let kind = match inst.op {
            Op::Pseudo(Pseudo::Evict | Pseudo::Fetch) => Kind::Advice,
            Op::Alu(AluOp::Adc | AluOp::Sbc, _) => {
                reads_flags = true;
                Kind::Pure
            }
            Op::Alu(..) | Op::Mov(_) | Op::Mvn(_) | Op::Compare(..) | Op::ShiftBy(_) => Kind::Pure,
            Op::Div { .. } => Kind::MayTrap,
            Op::Mul | Op::Mla | Op::Mls | Op::MulLong { .. } | Op::MlaLong { .. } | Op::Intrinsic(_) => Kind::Pure,
            Op::MulHalves { .. } | Op::Extend { .. } | Op::Extract { .. } => Kind::Pure,
            Op::Insert { .. } | Op::Saturate { .. } | Op::Literal(_) | Op::AddressOf(_) => Kind::Pure,
            Op::Pseudo(Pseudo::Constant(_) | Pseudo::Undefined | Pseudo::FrameAddress(..)) => Kind::Pure,
            Op::Secrecy { .. } => Kind::Pure,
            Op::Load { .. } if inst.memory.constant => Kind::Pure,
            Op::Load { .. } | Op::LoadMultiple { .. } | Op::Pseudo(Pseudo::FrameLoad(..)) => Kind::Load,
            Op::Store { .. } | Op::StoreMultiple { .. } | Op::Pseudo(Pseudo::FrameStore(..)) => Kind::Store,
            Op::Call(..)
            | Op::BranchIfZero(..)
            | Op::Table(_)
            | Op::FrameMap(_)
            | Op::WriteFlags
            | Op::System(SystemOp::WriteSpecial(_))
            | Op::Pseudo(Pseudo::Entry | Pseudo::StackCheck | Pseudo::Atomic(..)) => {
                writes_flags = true;
                Kind::Barrier
            }
            Op::System(_) | Op::Vfp(_) | Op::Push | Op::LoadExclusive(_) | Op::StoreExclusive(_) => Kind::Barrier,
            Op::Branch(_) | Op::Jump(..) | Op::Trap | Op::Bind { .. } | Op::Pseudo(Pseudo::Return) => Kind::Barrier,
        };
        Self { kind: if inst.memory.volatile { Kind::Barrier } else { kind }, reads_flags, writes_flags }
    }
}
