//! What the passes on physical registers ask before they move an instruction, or change its registers.
//!
//! Once code has moved between blocks, what selection noted of an access no longer holds. So accesses are told apart by
//! their operands alone.

use super::graph::WINDOW;
use crate::backend::mir::{MemoryRef, Node};
use crate::target::{Address, Effect, Inst, Op, Operands, Provenance, Reg};

/// What is live after an instruction.
#[derive(Clone, Copy, Default)]
pub struct Live {
    pub registers: u16,
    pub flags: bool,
}

impl Live {
    /// At the end of a block, which the flags never outlive.
    pub fn at_end(registers: u16) -> Self {
        Self { registers, flags: false }
    }

    pub fn before(self, inst: &Inst) -> Self {
        let flags = inst.reads_flags() || self.flags && !inst.writes_flags();
        Self { registers: self.registers & !inst.writes() | inst.reads(), flags }
    }

    pub fn has(self, register: Reg) -> bool {
        self.registers & register.bit() != 0
    }
}

pub fn live_after_each(nodes: &[Node], live_out: u16) -> Vec<Live> {
    let step = |live: &mut Live, node: &Node| Some(std::mem::replace(live, live.before(&node.inst)));
    let mut list: Vec<Live> = nodes.iter().rev().scan(Live::at_end(live_out), step).collect();
    list.reverse();
    list
}

/// The bytes that an access at a constant offset touches.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Place {
    pub base: Reg,
    pub offset: i32,
    pub bytes: i32,
}

impl Place {
    pub fn of(inst: &Inst) -> Option<Self> {
        let (Op::Load { size, address, .. } | Op::Store { size, address }) = inst.op else { return None };
        let Address::Offset(offset) = address else { return None };
        Some(Self { base: inst.uses[0], offset, bytes: size.bytes() as i32 })
    }

    pub fn is_apart_from(self, other: Self) -> bool {
        self.base == other.base
            && (self.offset + self.bytes <= other.offset || other.offset + other.bytes <= self.offset)
    }
}

/// Whether two neighbouring instructions may change places.
pub fn commute(a: &Inst, b: &Inst) -> bool {
    let is_apart = || Place::of(a).zip(Place::of(b)).is_some_and(|(a, b)| a.is_apart_from(b));
    tolerates(a, b)
        && tolerates(b, a)
        && match (a.effect(), b.effect()) {
            (Effect::Pure, _) | (_, Effect::Pure) | (Effect::Load, Effect::Load) => true,
            (Effect::Barrier, _) | (_, Effect::Barrier) => false,
            (Effect::MayTrap, _) | (_, Effect::MayTrap) => true,
            _ => is_apart(),
        }
}

/// Whether its registers, its flags and its kind let an instruction change places with another. Both must.
pub fn tolerates(inst: &Inst, other: &Inst) -> bool {
    let clashes = inst.writes() & (other.reads() | other.writes()) != 0
        || inst.writes_flags() && (other.reads_flags() || other.writes_flags());
    !clashes && !is_fixed(inst)
}

/// Whether it stays where it is, and nothing moves past it.
pub fn is_fixed(inst: &Inst) -> bool {
    matches!(inst.op, Op::Call(..) | Op::System(_) | Op::WriteFlags | Op::Pseudo(_) | Op::FrameMap(_))
        || matches!(inst.op, Op::Bind { .. } | Op::Secrecy { .. } | Op::BranchIfZero(..))
        || inst.leaves()
        || inst.defs.contains(&Reg::SP)
}

/// Whether any general register may take the place of one of its operands.
pub fn has_free_operands(inst: &Inst) -> bool {
    let is_unconstrained = match inst.op {
        Op::Load { address, .. } | Op::Store { address, .. } => {
            matches!(address, Address::Offset(_) | Address::Indexed(_))
        }
        Op::BranchIfZero(..) => true,
        Op::Secrecy { .. } => false,
        _ => matches!(inst.record().effect, Effect::Pure | Effect::MayTrap),
    };
    is_unconstrained && inst.record().operands == Operands::Free && !inst.defs.contains(&Reg::SP) && !inst.leaves()
}

/// Where an instruction that keeps the flags goes, to run before a block's branch: above the compare if it can, since
/// most 16-bit forms change the flags.
pub fn place_before_branch(nodes: &[Node], moved: &Node) -> usize {
    let exit = nodes.len() - 1;
    if !nodes[exit].inst.reads_flags() {
        return exit;
    }
    let above = nodes[..exit].iter().rev().take(WINDOW).map(|node| &node.inst);
    let mut passed = above.take_while(|inst| commute(inst, &moved.inst));
    passed.position(|inst| inst.writes_flags() && !inst.reads_flags()).map_or(exit, |distance| exit - 1 - distance)
}

/// For a node that will also run where its line would not.
pub fn shared(mut node: Node) -> Node {
    node.inst.provenance = Provenance::Shared;
    with_unknown_place(node)
}

/// For a node that moves to another block, or stands for several: only the object that it accesses is still known.
pub fn with_unknown_place(node: Node) -> Node {
    Node { memory_ref: MemoryRef { object: node.memory_ref.object, ..MemoryRef::ANYWHERE }, ..node }
}
