//! Leads edges past the blocks that only jump on, and empties more blocks to that end.

use cranelift_entity::SecondaryMap;

use super::graph::{Code, goto, is_goto};
use crate::backend::mir::Node;
use crate::ir::Block;
use crate::target::{Op, Reg};

pub fn skip_empty_blocks(code: &mut Code) {
    let mut forward = SecondaryMap::<Block, Option<Block>>::new();
    for &block in code.order.iter().rev() {
        if let ([], true) = (code.body(block), is_goto(code.exit(block))) {
            let target = code.blocks[block].edges[0].0;
            forward[block] = Some(forward[target].unwrap_or(target)).filter(|&target| target != block);
        }
    }
    for &block in &code.order {
        let data = &mut code.blocks[block];
        data.edges.iter_mut().for_each(|(target, _)| *target = forward[*target].unwrap_or(*target));
        let exit = data.nodes.len() - 1;
        let labels = match (&mut data.nodes[exit].inst.op, &data.edges[..]) {
            (Op::Table(labels), _) => &mut labels[..],
            (_, &[(taken, first), (other, second)]) if taken == other => {
                data.nodes[exit] = goto(taken, &data.nodes[exit].inst);
                data.edges = vec![(taken, first + second)];
                continue;
            }
            (Op::Branch(label) | Op::BranchIfZero(_, label), _) => std::slice::from_mut(label),
            _ => continue,
        };
        labels.iter_mut().for_each(|label| label.0 = forward[Block::from_u32(label.0)].map_or(label.0, Block::as_u32));
    }
    code.drop_unreachable();
}

/// Moves the copies on a hot edge above its branch if the other edge does not mind, which spares the edge a jump.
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
            let is_edge_block = ways[targets[hot]] == 1 && is_goto(code.exit(targets[hot]));
            if is_edge_block && edges[hot].1 > 2.0 * edges[cold].1 && body.iter().all(is_harmless) {
                let (moved, exit) = (body.to_vec(), code.blocks[block].nodes.len() - 1);
                code.blocks[targets[hot]].nodes.drain(..moved.len());
                code.blocks[block].nodes.splice(exit..exit, moved);
            }
        }
    }
    skip_empty_blocks(code);
}
