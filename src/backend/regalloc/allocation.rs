//! The result of register allocation, which each pass of the allocator refines.

use cranelift_entity::SecondaryMap;

use crate::backend::code::LiveRegisters;
use crate::backend::mir::{self, Function};
use crate::ir::{Block, Cfg};
use crate::target::{Reg, Regs, set_of};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ValueLoc {
    Register(Reg),
    /// A virtual register's number until the slots are packed, and then a word of the spill area.
    Slot(u32),
    /// Nowhere: this constant is computed again wherever it is needed.
    Rematerialised(Reg),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Move {
    pub to: ValueLoc,
    pub from: ValueLoc,
}

#[derive(Clone, Debug)]
pub enum AllocatedOp {
    /// A node of the block, by index, with physical operands.
    Node { index: usize, defs: Regs, uses: Regs },
    /// All at once. In a finished allocation there is one, and it is not from a slot or a constant to a slot.
    Moves(Vec<Move>),
}

impl AllocatedOp {
    pub fn moves(&self) -> &[Move] {
        if let AllocatedOp::Moves(moves) = self { moves } else { &[] }
    }

    pub(super) fn single(to: ValueLoc, from: ValueLoc) -> Self {
        AllocatedOp::Moves(vec![Move { to, from }])
    }

    pub(super) fn reads(&self) -> u16 {
        match self {
            AllocatedOp::Node { uses, .. } => set_of(uses),
            AllocatedOp::Moves(moves) => moves.iter().fold(0, |set, copy| set | copy.from.bit()),
        }
    }

    pub(super) fn writes(&self, nodes: &[mir::Node]) -> u16 {
        match self {
            AllocatedOp::Node { index, defs, .. } => set_of(defs) | nodes[*index].inst.clobbers(),
            AllocatedOp::Moves(moves) => moves.iter().fold(0, |set, copy| set | copy.to.bit()),
        }
    }
}

impl ValueLoc {
    pub(super) fn register(self) -> Option<Reg> {
        if let ValueLoc::Register(register) = self { Some(register) } else { None }
    }

    pub fn slot(self) -> Option<usize> {
        if let ValueLoc::Slot(slot) = self { Some(slot as usize) } else { None }
    }

    pub(super) fn bit(self) -> u16 {
        self.register().map_or(0, Reg::bit)
    }
}

pub struct Allocation {
    pub(super) cfg: Cfg,
    pub ops: SecondaryMap<Block, Vec<AllocatedOp>>,
    pub spill_words: u32,
}

impl Allocation {
    /// How often each of so many slots is expected to be read.
    pub fn reloads(&self, function: &Function, slots: usize) -> Vec<f32> {
        let mut reloads = vec![0.0; slots];
        for (block, ops) in self.ops.iter() {
            let read = ops.iter().flat_map(AllocatedOp::moves).filter_map(|copy| copy.from.slot());
            read.for_each(|slot| reloads[slot] += function.frequency[block]);
        }
        reloads
    }

    pub(super) fn live_registers(&self, function: &Function) -> LiveRegisters {
        let effects =
            |block: Block| self.ops[block].iter().map(move |op| (op.reads(), op.writes(&function.blocks[block].nodes)));
        LiveRegisters::new(&self.cfg.order, |block| self.cfg.successors(block).iter().copied(), effects, |_| 0)
    }
}
