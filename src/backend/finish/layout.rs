//! Block placement: chooses the order of the blocks, and then copies short ones to spare the jumps that are left.

use cranelift_entity::SecondaryMap;

use super::graph::{Code, is_goto};
use crate::ir::Block;
use crate::options::tuning;
use crate::target::Op;

/// Chains blocks along their busiest edges (Pettis and Hansen), and puts the entry first and the cold chains last.
pub fn lay_out(code: &mut Code) {
    let mut position = SecondaryMap::<Block, usize>::new();
    code.order.iter().enumerate().for_each(|(index, &block)| position[block] = index);
    let is_table = |block: Block| matches!(code.exit(block).op, Op::Table(_));
    // A table reaches forwards only, so nothing may be pulled in front of one.
    let has_table = code.order.iter().any(|&block| is_table(block));
    let mut edges: Vec<(f32, Block, Block)> = Vec::new();
    for &block in code.order.iter().filter(|&&block| !is_table(block)) {
        let is_jump = code.blocks[block].edges.len() == 1;
        let lightest = code.blocks[block].edges.iter().map(|&(_, weight)| weight).fold(f32::MAX, f32::min);
        for &(target, weight) in &code.blocks[block].edges {
            let is_backward = position[target] <= position[block];
            if !is_backward || is_jump && !has_table {
                // For size, a cycle is best broken at a branch that can fall through to the loop's exit instead.
                let weight = if tuning::FOR_SIZE[code.level()] { lightest + weight / 64.0 } else { weight };
                edges.push((weight * if is_jump { 1.2 } else { 1.0 }, block, target));
            }
        }
    }
    edges.sort_by(|a, b| b.0.total_cmp(&a.0).then(position[a.2].cmp(&position[b.2])));
    let mut next = SecondaryMap::<Block, Option<Block>>::new();
    let mut is_follower = SecondaryMap::<Block, bool>::new();
    // For a chain's first block its last, and the other way round.
    let mut other_end = SecondaryMap::<Block, Option<Block>>::new();
    for (_, from, to) in edges {
        let (head, tail) = (other_end[from].unwrap_or(from), other_end[to].unwrap_or(to));
        if next[from].is_none() && !is_follower[to] && head != to && !code.is_entry[to] {
            (next[from], is_follower[to]) = (Some(to), true);
            (other_end[head], other_end[tail]) = (Some(tail), Some(head));
        }
    }
    let chain = |head: Block| std::iter::successors(Some(head), |&block| next[block]);
    let mut heads: Vec<Block> = code.order.iter().copied().filter(|&block| !is_follower[block]).collect();
    heads.sort_by_cached_key(|&head| {
        let is_cold = !has_table && chain(head).all(|block| code.frequency[block] < 0.1);
        (head != code.source.entry(), is_cold, chain(head).map(|block| position[block]).min())
    });
    code.order = heads.into_iter().flat_map(chain).collect();
}

/// Tail duplication: replaces a jump to a short block with a copy, if the copy's usual way out needs no jump.
pub fn duplicate_tails(code: &mut Code) {
    let (longest_return, longest_test) = (tuning::COPIED_EXIT[code.level()], tuning::COPIED_TEST[code.level()]);
    for (index, &block) in code.order.iter().enumerate() {
        let &[(target, weight)] = &code.blocks[block].edges[..] else { continue };
        let mut copy = code.blocks[target].clone();
        let longest = match code.fork(target) {
            Some(_) if weight > 1.0 => longest_test,
            None if copy.edges.is_empty() => longest_return,
            _ => 0,
        };
        let jumps = is_goto(code.exit(block)) && code.order.get(index + 1) != Some(&target);
        if jumps && copy.nodes.len() <= longest {
            let total: f32 = copy.edges.iter().map(|(_, share)| share).sum();
            copy.edges.iter_mut().for_each(|(_, share)| *share *= weight / total);
            copy.nodes.splice(..0, code.body(block).iter().cloned());
            code.blocks[block] = copy;
        }
    }
}
