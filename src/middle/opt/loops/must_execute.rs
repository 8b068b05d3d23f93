//! Must-execute analysis: what a loop's first iteration is sure to run, and so may be hoisted even if it can fault.
//!
//! An instruction is sure to run if its block dominates the latch and every exit, and nothing before it in reverse
//! postorder can hold control up: neither a barrier, nor a cycle that is not known to end. That order misses nothing: a
//! block that runs earlier but is listed later lies on a cycle, whose first block is listed earlier and is checked.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashSet;

use super::canonical::CanonicalLoop;
use crate::ir::{Block, Function, Inst};
use crate::middle::opt::analysis::is_barrier;

/// The headers of the loops that are sure to end, and hold no barrier.
pub type FiniteLoops = SecondaryMap<Block, bool>;

/// Outermost loops are left out, since they are on the way to nothing in another.
pub fn finite_loops(function: &mut Function, loops: &[CanonicalLoop]) -> FiniteLoops {
    let (mut finite, nesting) = (FiniteLoops::new(), function.loops());
    for lp in loops.iter().filter(|lp| nesting.depth(lp.header) > 1) {
        let is_passable = |&at: &Block| !lp.may_spin(&finite, at) && !function.body(at).any(|it| is_barrier(&it.op));
        finite[lp.header] = lp.blocks().iter().all(is_passable) && lp.exit_test(function).is_some_and(|it| it.ends);
    }
    finite
}

impl CanonicalLoop {
    /// The last block that every iteration passes, whichever way it ends.
    fn last_common_block(&self, function: &Function) -> Block {
        self.exiting_blocks(function).into_iter().fold(self.latch, |a, b| self.cfg.common_dominator(a, b))
    }

    pub fn sure_to_run(&self, function: &Function, finite: &FiniteLoops) -> FxHashSet<Inst> {
        let last = self.last_common_block(function);
        let blocks = self.blocks().iter().take_while(|&&block| !self.may_spin(finite, block));
        let insts = blocks.flat_map(|&block| function.blocks[block].insts.iter().map(move |&inst| (block, inst)));
        let unhindered = insts.take_while(|&(_, inst)| !is_barrier(&function.insts[inst].op));
        unhindered.filter(|&(block, _)| self.cfg.dominates(block, last)).map(|(_, inst)| inst).collect()
    }

    /// Whether a block begins a cycle, within the loop, that control may never leave.
    fn may_spin(&self, finite: &FiniteLoops, block: Block) -> bool {
        let goes_back = |from: Block| self.cfg.position(from) >= self.cfg.position(block);
        let is_counted = |from: Block| finite[block] && self.cfg.dominates(block, from);
        block != self.header && self.cfg.predecessors(block).iter().any(|&from| goes_back(from) && !is_counted(from))
    }
}
