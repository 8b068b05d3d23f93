//! Must-execute analysis: what a loop's first iteration is sure to run, which may run before the loop even if it faults.
//!
//! An instruction is sure to run if its block dominates the latch and every exit, and nothing before it in reverse
//! postorder can hold control up: neither a barrier, nor a cycle that is not known to end. That order misses nothing: a
//! block that runs earlier but is listed later lies on a cycle, whose first block is listed earlier and is checked.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashSet;

use super::nest::{LoopNest, LoopShape};
use crate::ir::{Block, Function, Inst};
use crate::middle::opt::analysis::is_barrier;

/// The headers of the inner loops that are sure to end, and hold no barrier.
#[derive(Default)]
pub struct FiniteLoops(SecondaryMap<Block, bool>);

impl LoopNest {
    pub fn finite_loops(&self, function: &mut Function) -> FiniteLoops {
        let mut finite = FiniteLoops::default();
        for &shape in self.shapes.iter().filter(|shape| self.loops.all[shape.id].parent.is_some()) {
            let is_passable = |&block: &Block| {
                !self.may_spin(shape, &finite, block) && !function.body(block).any(|inst| is_barrier(&inst.op))
            };
            finite.0[shape.header] = self.blocks(shape).iter().all(is_passable)
                && self.exit_test(function, shape).is_some_and(|test| test.is_finite());
        }
        finite
    }

    /// The last block that every iteration passes, whichever way it ends.
    pub fn last_common_block(&self, function: &Function, shape: LoopShape) -> Block {
        self.exiting_blocks(function, shape).into_iter().fold(shape.latch, |a, b| self.cfg.common_dominator(a, b))
    }

    pub fn sure_to_run(&self, function: &Function, shape: LoopShape, finite: &FiniteLoops) -> FxHashSet<Inst> {
        let last = self.last_common_block(function, shape);
        let blocks = self.blocks(shape).iter().take_while(|&&block| !self.may_spin(shape, finite, block));
        let insts = blocks.flat_map(|&block| function.blocks[block].insts.iter().map(move |&inst| (block, inst)));
        let unhindered = insts.take_while(|&(_, inst)| !is_barrier(&function.insts[inst].op));
        unhindered.filter(|&(block, _)| self.cfg.dominates(block, last)).map(|(_, inst)| inst).collect()
    }

    /// Whether a block begins a cycle, within the loop, that control may never leave.
    fn may_spin(&self, shape: LoopShape, finite: &FiniteLoops, block: Block) -> bool {
        let goes_back = |from: Block| self.cfg.position(from) >= self.cfg.position(block);
        let is_counted = |from: Block| finite.0[block] && self.cfg.dominates(block, from);
        block != shape.header && self.cfg.predecessors(block).iter().any(|&from| goes_back(from) && !is_counted(from))
    }
}
