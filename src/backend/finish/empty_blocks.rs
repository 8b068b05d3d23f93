//! Leads edges past the blocks that only jump on, and empties more blocks to that end.

use cranelift_entity::SecondaryMap;

use super::graph::{Code, goto, is_goto};
use super::motion::{place_before_branch, shared};
use crate::backend::mir::Node;
use crate::ir::Block;
use crate::target::{Effect, Op, Reg};

/// For size, so many instructions may run in vain to spare a jump.
const LONGEST_SPECULATED: usize = 4;

pub fn skip_empty_blocks(code: &mut Code) {
    let forward = destinations(code);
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

/// For each block that only jumps on, where its chain of such blocks ends. One block of a cycle of them stays.
fn destinations(code: &Code) -> SecondaryMap<Block, Option<Block>> {
    let mut forward = SecondaryMap::<Block, Option<Block>>::new();
    let mut is_seen = SecondaryMap::<Block, bool>::new();
    for &start in &code.order {
        let (mut chain, mut block) = (Vec::new(), start);
        while code.body(block).is_empty() && is_goto(code.exit(block)) && !std::mem::replace(&mut is_seen[block], true)
        {
            chain.push(block);
            block = code.blocks[block].edges[0].0;
        }
        let end = forward[block].unwrap_or(block);
        chain.into_iter().filter(|&link| link != end).for_each(|link| forward[link] = Some(end));
    }
    forward
}

/// Appends to each block the one that it jumps to, if that has no other way in.
pub fn join_blocks(code: &mut Code) {
    let ways = code.ways_in();
    let mut is_joined = SecondaryMap::<Block, bool>::new();
    for block in code.order.clone() {
        while !is_joined[block] && is_goto(code.exit(block)) && ways[code.blocks[block].edges[0].0] == 1 {
            let next = code.blocks[block].edges[0].0;
            let mut joined = std::mem::take(&mut code.blocks[next]);
            let mut nodes = std::mem::take(&mut code.blocks[block].nodes);
            nodes.pop();
            nodes.append(&mut joined.nodes);
            joined.nodes = nodes;
            (code.blocks[block], is_joined[next]) = (joined, true);
        }
    }
    code.order.retain(|&block| !is_joined[block]);
}

/// Moves the copies on a hot edge above its branch if the other edge does not mind, which spares the edge a jump.
pub fn hoist_edge_moves(code: &mut Code) {
    speculate_arms(code, |code, block, side| {
        let edges = &code.blocks[block].edges;
        edges[side].1 > 2.0 * edges[1 - side].1
    });
}

/// The same for size, once the blocks are in order: on any edge whose jump takes bytes.
pub fn hoist_jumping_arms(code: &mut Code) {
    let mut next = SecondaryMap::<Block, Option<Block>>::new();
    code.order.windows(2).for_each(|pair| next[pair[0]] = Some(pair[1]));
    speculate_arms(code, |code, block, side| {
        let arm = code.blocks[block].edges[side].0;
        next[arm] != code.blocks[arm].successors().next() && code.body(arm).len() <= LONGEST_SPECULATED
    });
}

/// `pays` is asked of a block that forks, and of one of its two edges.
fn speculate_arms(code: &mut Code, pays: impl Fn(&Code, Block, usize) -> bool) {
    let (mut live_in, ways) = (code.live_registers().live_in, code.ways_in());
    for block in code.order.clone() {
        let Some(targets) = code.fork(block) else { continue };
        for side in 0..2 {
            let (arm, other) = (targets[side], targets[1 - side]);
            let untouchable = live_in[other] | code.exit(block).reads() | Reg::CMM_SP.bit();
            let is_harmless = |Node { inst, .. }: &Node| {
                let is_reload = matches!(inst.op, Op::Load { .. }) && inst.memory.spill && inst.uses[0] == Reg::SP;
                let is_copy = matches!(inst.op, Op::Mov(_) | Op::Mvn(_) | Op::Literal(_) | Op::Alu(..));
                let is_plain = is_reload || is_copy && inst.effect() == Effect::Pure;
                is_plain && !inst.writes_flags() && !inst.reads_flags() && inst.writes() & untouchable == 0
            };
            let is_edge_block = ways[arm] == 1 && is_goto(code.exit(arm));
            if is_edge_block && code.body(arm).iter().all(is_harmless) && pays(code, block, side) {
                let count = code.body(arm).len();
                for node in code.blocks[arm].nodes.drain(..count).collect::<Vec<_>>() {
                    live_in[arm] |= node.inst.writes();
                    let nodes = &mut code.blocks[block].nodes;
                    nodes.insert(place_before_branch(nodes, &node), shared(node));
                }
            }
        }
    }
    skip_empty_blocks(code);
}
