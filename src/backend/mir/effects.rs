//! What orders instructions, apart from their operands.

use super::Node;
use crate::ir::DataId;
use crate::target::{AluOp, Area, Cond, Flags, Inst, Op, Pseudo, Reg, Vfp};

/// A piece of memory that overlaps no other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Object {
    Data(DataId),
    Frame(Area),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub object: Option<Object>,
    /// What the offset counts from; `None` for the object itself.
    pub base: Option<Reg>,
    pub offset: Option<i32>,
    pub bytes: u8,
}

impl Place {
    pub const ANYWHERE: Self = Self { object: None, base: None, offset: None, bytes: 0 };

    pub fn may_overlap(&self, other: &Self) -> bool {
        match (self.object, other.object) {
            (Some(a), Some(b)) if a != b => return false,
            // The program has no way to take the address of these.
            (Some(Object::Frame(Area::Outgoing | Area::Incoming | Area::Spills)), None)
            | (None, Some(Object::Frame(Area::Outgoing | Area::Incoming | Area::Spills))) => return false,
            _ => {}
        }
        match (self.offset, other.offset) {
            (Some(a), Some(b)) if self.base == other.base && self.object == other.object => {
                (b.wrapping_sub(a) as u32) < self.bytes.into() || (a.wrapping_sub(b) as u32) < other.bytes.into()
            }
            _ => true,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    None,
    /// A division, which traps on zero if the firmware asks for that. Stays in order with barriers.
    MayTrap,
    Load,
    Store,
    /// Stays in order with every load, every store and every other barrier.
    Barrier,
}

impl Inst {
    pub fn effect(&self) -> Effect {
        match self.op {
            _ if self.memory.volatile => Effect::Barrier,
            Op::Load { .. } if self.memory.constant => Effect::None,
            Op::Load { .. } | Op::LoadMultiple { .. } | Op::Pseudo(Pseudo::FrameLoad(..)) => Effect::Load,
            Op::Store { .. } | Op::StoreMultiple { .. } | Op::Pseudo(Pseudo::FrameStore(..)) => Effect::Store,
            Op::Div { .. } => Effect::MayTrap,
            Op::Pseudo(Pseudo::Constant(_) | Pseudo::FrameAddress(..) | Pseudo::Undefined) => Effect::None,
            Op::Pseudo(_) | Op::System(_) | Op::Vfp(_) | Op::Call(..) | Op::Jump(..) | Op::Bind { .. } => {
                Effect::Barrier
            }
            Op::Branch(_) | Op::BranchIfZero(..) | Op::Table(_) | Op::Trap | Op::FrameMap(_) => Effect::Barrier,
            Op::Push | Op::LoadExclusive(_) | Op::StoreExclusive(_) => Effect::Barrier,
            _ => Effect::None,
        }
    }

    pub fn reads_flags(&self) -> bool {
        self.cond != Cond::Always || matches!(self.op, Op::Alu(AluOp::Adc | AluOp::Sbc, _))
    }

    /// Whether the flags may be different afterwards.
    pub fn writes_flags(&self) -> bool {
        self.flags != Flags::Keep
            || matches!(self.op, Op::Call(..) | Op::BranchIfZero(..) | Op::Table(_) | Op::FrameMap(_))
            || matches!(self.op, Op::Pseudo(Pseudo::StackCheck | Pseudo::Atomic(..) | Pseudo::Entry))
            || matches!(self.op, Op::System(crate::ir::SystemOp::WriteSpecial(_)))
    }

    /// Whether it may go if nothing reads what it writes.
    pub fn is_removable(&self) -> bool {
        matches!(self.effect(), Effect::None | Effect::MayTrap | Effect::Load)
            || matches!(self.op, Op::Vfp(Vfp::ToCore(_) | Vfp::ToCorePair(_)))
    }
}

impl Node {
    /// Whether it may not come before an earlier instruction, in SSA form.
    pub fn depends_on(&self, earlier: &Node) -> bool {
        let (first, second) = (&earlier.inst, &self.inst);
        second.uses.iter().any(|used| first.defs.contains(used))
            || first.writes_flags() && (second.reads_flags() || second.writes_flags())
            || first.reads_flags() && second.writes_flags()
            || earlier.conflicts_with(self)
    }

    /// Whether their effects forbid exchanging two instructions.
    pub fn conflicts_with(&self, other: &Node) -> bool {
        match (self.inst.effect(), other.inst.effect()) {
            (Effect::None, _) | (_, Effect::None) | (Effect::Load, Effect::Load) => false,
            (Effect::Barrier, _) | (_, Effect::Barrier) => true,
            (Effect::MayTrap, _) | (_, Effect::MayTrap) => false,
            _ => self.place.may_overlap(&other.place),
        }
    }
}

/// The instructions that read the flags as they are before these nodes.
pub fn flag_readers(nodes: &[Node]) -> impl Iterator<Item = &Inst> {
    let end = nodes.iter().position(|node| node.inst.writes_flags()).map_or(nodes.len(), |at| at + 1);
    nodes[..end].iter().map(|node| &node.inst).filter(|inst| inst.reads_flags())
}
