//! Moves the copies on a hot edge above its branch if the other edge does not mind, which spares the edge a jump.

use super::empty_blocks::skip_empty_blocks;
use super::graph::{Code, is_goto};
use crate::backend::mir::Node;
use crate::target::{Op, Reg};

pub fn hoist_edge_moves(code: &mut Code) {
    let (live_in, ways) = (code.live_registers().live_in, code.ways_in());
    for block in code.order.clone() {
        let Some(targets) = code.fork(block) else { continue };
        for (hot, cold) in [(0, 1), (1, 0)] {
            let (edges, body) = (&code.blocks[block].edges, code.body(targets[hot]));
            let untouchable = live_in[targets[cold]] | code.exit(block).reads();
            let is_harmless = |Node { inst, .. }: &Node| {
                let is_reload = matches!(inst.op, Op::Load { .. }) && inst.memory.spill && inst.uses[0] == Reg::SP;
                let is_copy = is_reload || matches!(inst.op, Op::Mov(_) | Op::Literal(_));
                is_copy && !inst.writes_flags() && !inst.reads_flags() && inst.writes() & untouchable == 0
            };
            if ways[targets[hot]] == 1
                && edges[hot].1 > 2.0 * edges[cold].1
                && is_goto(code.exit(targets[hot]))
                && body.iter().all(is_harmless)
            {
                let (moved, exit) = (body.to_vec(), code.blocks[block].nodes.len() - 1);
                code.blocks[targets[hot]].nodes.drain(..moved.len());
                code.blocks[block].nodes.splice(exit..exit, moved);
            }
        }
    }
    skip_empty_blocks(code);
}
