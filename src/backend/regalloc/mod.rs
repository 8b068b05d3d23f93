//! Register allocation.
//!
//! 1. `next_use` finds how far each value is from its next use, across blocks (Braun and Hack).
//! 2. `assign` walks the blocks, keeping values in the 14 registers and evicting the one whose next use is furthest
//!    away (Belady; Stoffelen). It reconciles the states at the two ends of each edge with a parallel move.
//! 3. `coalesce` renames registers to remove moves and to allow 16-bit encodings.
//! 4. `moves` packs the spill slots and turns parallel moves into sequences.
//!
//! `check` confirms the result and shares no code with any of these.

mod assign;
mod check;
mod coalesce;
mod entry;
mod moves;
mod next_use;
mod state;

pub use assign::assign;
pub use check::check;
pub use coalesce::coalesce;
pub use moves::{pack_slots, sequence_moves};
pub use next_use::{BEYOND_LOOP, NextUses};
pub use state::eviction_priority;

use cranelift_entity::SecondaryMap;

use crate::backend::mir::{self, Function};
use crate::ir::Block;
use crate::ir::cfg::Cfg;
use crate::target::{Reg, Regs, set_of};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Location {
    Register(Reg),
    /// A virtual register's number until the slots are packed, and then a word of the spill area.
    Slot(u32),
    /// Nowhere: this constant is made afresh.
    Remade(Reg),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Move {
    pub to: Location,
    pub from: Location,
}

#[derive(Clone, Debug)]
pub enum Step {
    /// A node of the block, by index, with physical operands.
    Node { index: usize, defs: Regs, uses: Regs },
    /// All at once. In a finished allocation there is one, and it is not from a slot or a constant to a slot.
    Moves(Vec<Move>),
}

impl Step {
    fn reads(&self) -> u16 {
        match self {
            Step::Node { uses, .. } => set_of(uses),
            Step::Moves(moves) => moves.iter().fold(0, |set, step| set | step.from.bit()),
        }
    }

    fn writes(&self, nodes: &[mir::Node]) -> u16 {
        match self {
            Step::Node { index, defs, .. } => set_of(defs) | nodes[*index].inst.clobbers(),
            Step::Moves(moves) => moves.iter().fold(0, |set, step| set | step.to.bit()),
        }
    }
}

impl Location {
    fn register(self) -> Option<Reg> {
        if let Location::Register(register) = self { Some(register) } else { None }
    }

    fn bit(self) -> u16 {
        self.register().map_or(0, Reg::bit)
    }
}

pub struct Allocation {
    cfg: Cfg,
    pub steps: SecondaryMap<Block, Vec<Step>>,
    pub spill_words: u32,
}

/// The physical registers that are live at the start of each block.
fn live_registers(function: &Function, cfg: &Cfg, steps: &SecondaryMap<Block, Vec<Step>>) -> SecondaryMap<Block, u16> {
    let mut summaries = SecondaryMap::<Block, (u16, u16)>::new();
    for &block in &cfg.order {
        summaries[block] = steps[block].iter().rev().fold((0, 0), |(read, written), step| {
            let writes = step.writes(&function.blocks[block].nodes);
            (read & !writes | step.reads(), written | writes)
        });
    }
    let mut live_in = SecondaryMap::<Block, u16>::new();
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for &block in cfg.order.iter().rev() {
            let live = summaries[block].0 | live_out(function, &live_in, block) & !summaries[block].1;
            changed |= std::mem::replace(&mut live_in[block], live) != live;
        }
    }
    live_in
}

fn live_out(function: &Function, live_in: &SecondaryMap<Block, u16>, block: Block) -> u16 {
    function.blocks[block].edges.iter().fold(0, |set, edge| set | live_in[edge.target])
}
