//! Two reorderings that never hurt, made in every block before any search: stores of values that cross a call move up,
//! and the step of a loop's variable moves down, past the last use of its old value.
//!
//! ```text
//! %18 = add %17, #4          %19 = ldr [%17, #0]
//! %19 = ldr [%17, #0]        %18 = add %17, #4      ; can now share a register with %17
//! ```

use crate::backend::mir::{Function, Node};
use crate::ir::Block;
use crate::target::{Op, Reg};

const FURTHEST: usize = 64;

/// The parameters that a block's edges set, each with its next value. An empty block on an edge is looked through.
pub fn next_values(function: &Function, block: Block) -> Vec<(Reg, Reg)> {
    let next = |block: Block| function.blocks[block].edges.iter();
    let beyond =
        next(block).filter(|edge| function.blocks[edge.target].nodes.len() == 1).flat_map(|edge| next(edge.target));
    let pairs = next(block).chain(beyond).flat_map(|edge| function.blocks[edge.target].params.iter().zip(&edge.args));
    pairs.map(|(&old, &new)| (old, new)).take(FURTHEST).collect()
}

pub fn reorder(function: &mut Function, block: Block) {
    save_early(&mut function.blocks[block].nodes);
    let carried = next_values(function, block);
    let nodes = &mut function.blocks[block].nodes;
    // A parameter's next value can share its register only if it is made after the old one's last use.
    for (old, new) in carried {
        let makes_new = |node: &Node| node.inst.defs[..] == [new] && node.pins.is_none();
        let Some(made) = nodes.iter().rposition(makes_new) else { continue };
        let reachable = nodes[made].passable(&nodes[made + 1..nodes.len() - 1]).take(FURTHEST);
        let last_use = reachable.enumerate().filter(|(_, node)| node.inst.uses.contains(&old)).last();
        let is_step = nodes[made].inst.uses.iter().all(|&used| used == old);
        if is_step && let Some((distance, _)) = last_use {
            nodes[made..=made + 1 + distance].rotate_left(1);
        }
    }
}

/// A value that crosses a call gives up its register sooner if it is stored before the arguments are made.
fn save_early(nodes: &mut [Node]) {
    for index in 0..nodes.len() {
        if nodes[index].inst.memory.spill && matches!(nodes[index].inst.op, Op::Store { .. }) {
            let earlier = nodes[..index].iter().rev().take(FURTHEST);
            let distance = earlier.take_while(|node| node.pins.is_none() && !nodes[index].depends_on(node)).count();
            nodes[index - distance..=index].rotate_right(1);
        }
    }
}
