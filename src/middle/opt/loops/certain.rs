//! Finds what a loop's first turn is sure to run, so that it may run before the loop even if it can fault.
//!
//! An instruction is sure to run if its block dominates the latch and every exit, and nothing before it in reverse
//! postorder can hold control up: neither a barrier, nor a cycle that is not known to end. A block that runs earlier but
//! comes later in that order is part of a cycle whose first block comes earlier, and is judged with that cycle.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashSet;

use super::{Nest, Shape};
use crate::ir::{Block, Function, Inst};
use crate::middle::opt::edit::body;
use crate::middle::opt::memory::alias::is_barrier;

/// The headers of the inner loops that are sure to end, and hold no barrier.
#[derive(Default)]
pub struct FiniteLoops(SecondaryMap<Block, bool>);

impl Nest {
    pub(super) fn finite_loops(&self, function: &mut Function) -> FiniteLoops {
        let mut finite = FiniteLoops::default();
        for &shape in self.shapes.iter().filter(|shape| self.loops.all[shape.id].parent.is_some()) {
            let is_passable = |&block: &Block| {
                !self.may_spin(shape, &finite, block) && !body(function, block).any(|inst| is_barrier(&inst.op))
            };
            finite.0[shape.header] = self.blocks(shape).iter().all(is_passable)
                && self.counter(function, shape).is_some_and(|counter| counter.is_finite());
        }
        finite
    }

    /// The last block that a turn passes whichever way it ends.
    pub(super) fn last_common_block(&self, function: &Function, shape: Shape) -> Block {
        let exits = self.blocks(shape).iter().copied().filter(|&block| self.leaves_from(function, shape, block));
        exits.fold(shape.latch, |a, b| self.cfg.common_dominator(a, b))
    }

    pub(super) fn sure_to_run(&self, function: &Function, shape: Shape, finite: &FiniteLoops) -> FxHashSet<Inst> {
        let last = self.last_common_block(function, shape);
        let blocks = self.blocks(shape).iter().take_while(|&&block| !self.may_spin(shape, finite, block));
        let insts = blocks.flat_map(|&block| function.blocks[block].insts.iter().map(move |&inst| (block, inst)));
        let unhindered = insts.take_while(|&(_, inst)| !is_barrier(&function.insts[inst].op));
        unhindered.filter(|&(block, _)| self.cfg.dominates(block, last)).map(|(_, inst)| inst).collect()
    }

    /// Whether a block begins a cycle, within the loop, that control may never leave.
    fn may_spin(&self, shape: Shape, finite: &FiniteLoops, block: Block) -> bool {
        let goes_back = |from: Block| self.cfg.position(from) >= self.cfg.position(block);
        let is_counted = |from: Block| finite.0[block] && self.cfg.dominates(block, from);
        block != shape.header && self.cfg.predecessors(block).iter().any(|&from| goes_back(from) && !is_counted(from))
    }
}
