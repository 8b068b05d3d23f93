//! Which instructions must stay in order: through registers, through the flags and through memory.

use super::Node;
use crate::ir::DataId;
use crate::target::{Area, CompareOp, Cond, Effect, FlagUse, Inst, Op, Operand, Reg};

/// A piece of memory that overlaps no other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Object {
    Data(DataId),
    Frame(Area),
    /// Any read-only data.
    ReadOnly,
}

/// The bytes that an access touches, as far as they are known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MemoryRef {
    pub object: Option<Object>,
    /// What the offset counts from; `None` for the object itself.
    pub base: Option<Reg>,
    pub offset: Option<i32>,
    pub bytes: u8,
}

impl MemoryRef {
    pub const ANYWHERE: Self = Self { object: None, base: None, offset: None, bytes: 0 };

    pub fn within(object: Object, offset: i32, bytes: u8) -> Self {
        Self { object: Some(object), base: None, offset: Some(offset), bytes }
    }

    pub fn may_overlap(&self, other: &Self) -> bool {
        match (self.object, other.object) {
            (Some(a), Some(b)) if a != b => return false,
            // The program has no way to store in these.
            (Some(Object::Frame(Area::Outgoing | Area::Incoming | Area::Spills) | Object::ReadOnly), None)
            | (None, Some(Object::Frame(Area::Outgoing | Area::Incoming | Area::Spills) | Object::ReadOnly)) => {
                return false;
            }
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

impl Node {
    /// Whether it may not come before an earlier instruction, in SSA form.
    pub fn depends_on(&self, earlier: &Node) -> bool {
        let (first, second) = (&earlier.inst, &self.inst);
        second.uses.iter().any(|used| first.defs.contains(used))
            || first.writes_flags() && (second.reads_flags() || second.writes_flags())
            || first.reads_flags() && second.writes_flags()
            || earlier.conflicts_with(self)
    }

    /// Those of the nodes that follow it which it may sink below.
    pub fn passable<'a>(&self, following: &'a [Node]) -> impl Iterator<Item = &'a Node> {
        following.iter().take_while(|node| node.pins.is_none() && !node.depends_on(self))
    }

    /// Whether their effects forbid exchanging two instructions.
    pub fn conflicts_with(&self, other: &Node) -> bool {
        match (self.inst.effect(), other.inst.effect()) {
            (Effect::Pure, _) | (_, Effect::Pure) | (Effect::Load, Effect::Load) => false,
            (Effect::Barrier, _) | (_, Effect::Barrier) => true,
            (Effect::MayTrap, _) | (_, Effect::MayTrap) => false,
            _ => self.memory_ref.may_overlap(&other.memory_ref),
        }
    }
}

/// Whether the first node tests a register against 0, and no more is asked of it than the N and Z flags tell.
pub fn starts_with_zero_test(nodes: &[Node]) -> bool {
    let reads_n_or_z = |inst: &Inst| {
        matches!(inst.cond, Cond::Eq | Cond::Ne | Cond::Mi | Cond::Pl) && inst.record().flags != FlagUse::Carry
    };
    match nodes[0].inst {
        Inst { op: Op::BranchIfZero(..), .. } => true,
        Inst { op: Op::Compare(CompareOp::Cmp, Operand::Imm(0)), cond: Cond::Always, .. } => {
            flag_readers(&nodes[1..]).all(reads_n_or_z)
        }
        _ => false,
    }
}

/// The instructions that read the flags as they are before these nodes.
pub fn flag_readers(nodes: &[Node]) -> impl Iterator<Item = &Inst> {
    let end = nodes.iter().position(|node| node.inst.writes_flags()).map_or(nodes.len(), |at| at + 1);
    nodes[..end].iter().map(|node| &node.inst).filter(|inst| inst.reads_flags())
}
