//! Tail merging (cross-jumping), for size: blocks that end alike share one copy of their ending.

use std::collections::BTreeMap;

use cranelift_entity::SecondaryMap;

use super::graph::{Code, CodeBlock, goto, is_goto};
use crate::ir::Block;
use crate::target::{Inst, Op};

/// Each block is compared with this many others.
const COMPARED: usize = 32;

pub fn merge_tails(code: &mut Code) {
    // By the block that they go on to, or none if they leave the procedure.
    let mut groups: BTreeMap<Option<Block>, Vec<Block>> = BTreeMap::new();
    for &block in &code.order {
        match code.blocks[block].edges[..] {
            [] => groups.entry(None).or_default().push(block),
            [(target, _)] if is_goto(code.exit(block)) => groups.entry(Some(target)).or_default().push(block),
            _ => {}
        }
    }
    // In the order, a new block goes just after the block that it was split from.
    let mut follower = SecondaryMap::<Block, Option<Block>>::new();
    for mut group in groups.into_values() {
        while let Some(block) = group.pop() {
            let lengths = (0..group.len()).rev().take(COMPARED).map(|at| (common_tail(code, block, group[at]), at));
            // The exit itself only pays for the jump to the shared copy.
            if let Some((length @ 2.., at)) = lengths.max() {
                let other = group[at];
                if code.blocks[other].nodes.len() > length || code.is_entry[other] {
                    group[at] = split_off(code, other, length);
                    follower[group[at]] = follower[other].replace(group[at]);
                }
                lead_to(code, block, length, group[at]);
            }
        }
    }
    let with_followers = |&block: &Block| std::iter::successors(Some(block), |&block| follower[block]);
    code.order = code.order.iter().flat_map(with_followers).collect();
    code.drop_unreachable();
}

/// How many last instructions two blocks can share. Flags never outlive a block, and a call stays with its frame map.
fn common_tail(code: &Code, a: Block, b: Block) -> usize {
    let is_same = |a: &Inst, b: &Inst| {
        let is_movable = !matches!(a.op, Op::Call(..) | Op::FrameMap(_)) && !a.reads_flags();
        is_goto(a) && is_goto(b) || is_movable && *a == Inst { span: a.span, variable: a.variable, ..b.clone() }
    };
    let backwards = |block: Block| code.blocks[block].nodes.iter().rev();
    backwards(a).zip(backwards(b)).take_while(|(a, b)| is_same(&a.inst, &b.inst)).count()
}

fn split_off(code: &mut Code, block: Block, length: usize) -> Block {
    let data = &code.blocks[block];
    let nodes = data.nodes[data.nodes.len() - length..].to_vec();
    let tail = Block::from_u32(code.label_count);
    code.label_count += 1;
    code.blocks[tail] = CodeBlock { nodes, edges: data.edges.clone(), results: data.results };
    code.frequency[tail] = code.frequency[block];
    lead_to(code, block, length, tail);
    tail
}

fn lead_to(code: &mut Code, block: Block, length: usize, tail: Block) {
    let (jump, frequency) = (goto(tail, code.exit(block)), code.frequency[block]);
    let data = &mut code.blocks[block];
    data.nodes.truncate(data.nodes.len() - length);
    data.nodes.push(jump);
    data.edges = vec![(tail, frequency)];
}
