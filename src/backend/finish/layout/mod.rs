//! Block placement: chooses the order of the blocks, and then copies short ones to spare the jumps that are left.
//!
//! `chains` picks the edges that fall through, and `reach` orders the chains that they make.

mod chains;
mod prices;
mod reach;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use super::empty_blocks::skip_empty_blocks;
use super::graph::{Code, CodeBlock, goto, is_goto};
use crate::backend::mir::label;
use crate::ir::{Block, Cfg};
use crate::options::tuning;
use crate::target::Op;
use chains::Link;
use prices::{JUMP_CYCLES, Prices, REFILL_CYCLES};

pub fn lay_out(code: &mut Code) {
    place(code);
    bridge_tables(code);
}

fn place(code: &mut Code) {
    let prices = Prices::new(code.level());
    let order = likely_first(code);
    let position = positions(&order);
    let mut chains = chains::chains(&order, links(code, &order, prices));
    chains.sort_by_cached_key(|chain| chain.iter().map(|&block| position[block]).min());
    let work = tuning::PLACEMENT_WORK[code.level()] * order.len();
    let placed = reach::order_chains(code, &chains, prices, work);
    code.order = placed.into_iter().flat_map(|chain| chains[chain].iter().copied()).collect();
}

fn positions(order: &[Block]) -> SecondaryMap<Block, usize> {
    order.iter().enumerate().map(|(index, &block)| (block, index)).collect()
}

/// A reverse postorder from the entry, in which a branch's likelier side comes first. That keeps each loop together.
fn likely_first(code: &Code) -> Vec<Block> {
    let (root, entry) = (Block::from_u32(code.label_count), code.source.entry());
    let successors = |block: Block| {
        let mut edges = code.blocks[block].edges.clone();
        if block == root {
            let others = code.order.iter().filter(|&&other| code.is_entry[other] && other != entry);
            edges.extend([&entry].into_iter().chain(others).map(|&start| (start, 1.0)));
        } else if !tuning::FOR_DEBUGGING[code.level()] {
            edges.sort_by(|a, b| b.1.total_cmp(&a.1));
        }
        edges.into_iter().map(|(target, _)| target)
    };
    let mut order = Cfg::from_successors(root, successors).order;
    order.retain(|&block| block != root && block != entry);
    order.insert(0, entry);
    order
}

/// The edges that may fall through.
fn links(code: &Code, order: &[Block], prices: Prices) -> Vec<Link> {
    let position = positions(order);
    let mut last_table = None;
    let mut links = Vec::new();
    for &from in order {
        let (edges, exit) = (&code.blocks[from].edges, code.exit(from));
        if matches!(exit.op, Op::Table(_)) {
            last_table = Some(position[from]);
            continue;
        }
        // If neither side of a branch follows it, the rarer one takes a jump as well.
        let rarer = edges.iter().map(|&(_, weight)| weight).fold(f32::MAX, f32::min);
        for &(to, weight) in edges {
            // A table reaches forwards only, so a loop around one is not rotated.
            let passes_table = last_table.is_some_and(|table| (position[to]..position[from]).contains(&table));
            if to != from && !code.is_entry[to] && !passes_table {
                links.push(Link { from, to, gain: prices.of(2.0, REFILL_CYCLES * weight + rarer) });
            }
        }
    }
    links
}

/// Leads each table to the targets that lie before it through a jump, since the short tables reach forwards only.
fn bridge_tables(code: &mut Code) {
    let position = positions(&code.order);
    for block in std::mem::take(&mut code.order) {
        code.order.push(block);
        if !matches!(code.exit(block).op, Op::Table(_)) {
            continue;
        }
        let mut bridges = FxHashMap::default();
        for (index, (target, weight)) in code.blocks[block].edges.clone().into_iter().enumerate() {
            if position[target] <= position[block] {
                let (nodes, edges) = (vec![goto(target, code.exit(block))], vec![(target, weight)]);
                let bridge = code.add_block(CodeBlock { nodes, edges, ..CodeBlock::default() }, weight);
                code.blocks[block].edges[index].0 = bridge;
                code.order.push(bridge);
                bridges.insert(label(target), label(bridge));
            }
        }
        if let Some(Op::Table(labels)) = code.blocks[block].nodes.last_mut().map(|exit| &mut exit.inst.op) {
            labels.iter_mut().for_each(|label| *label = bridges.get(label).copied().unwrap_or(*label));
        }
    }
}

/// Tail duplication: replaces a jump to a short block with a copy, where the cycles saved are worth its bytes.
pub fn duplicate_tails(code: &mut Code) {
    for _ in 0..tuning::DUPLICATION_ROUNDS[code.level()] {
        if !duplicate_once(code) {
            break;
        }
        // This also takes away the tables' bridges, which another order may not need.
        skip_empty_blocks(code);
        lay_out(code);
    }
}

fn duplicate_once(code: &mut Code) -> bool {
    let (level, position) = (code.level(), positions(&code.order));
    let mut changed = false;
    for block in code.order.clone() {
        let &[(target, weight)] = &code.blocks[block].edges[..] else { continue };
        let follows = |first: Block, second: Block| position[second] == position[first] + 1;
        let CodeBlock { nodes, edges, .. } = &code.blocks[target];
        if !is_goto(code.exit(block))
            || target == block
            || follows(block, target)
            || nodes.len() > tuning::COPIED_BLOCK[level]
        {
            continue;
        }
        let total: f32 = edges.iter().map(|(_, share)| share).sum();
        // The copy cannot fall through where the original does.
        let falling: f32 = edges.iter().filter(|&&(to, _)| follows(target, to)).map(|(_, share)| share / total).sum();
        let saved = match edges[..] {
            _ if matches!(code.exit(target).op, Op::Table(_)) => continue,
            [] => JUMP_CYCLES,
            [(_, first), (_, second)] => JUMP_CYCLES - REFILL_CYCLES * falling - first.min(second) / total,
            _ => JUMP_CYCLES * (1.0 - falling),
        };
        let bytes: i32 = code.body(target).iter().map(|node| reach::estimated_bytes(&node.inst)).sum();
        let added = (bytes + 2 * i32::from(edges.len() == 2)) as f32;
        if saved * weight > tuning::CYCLES_PER_BYTE[level] * added {
            let mut copy = code.blocks[target].clone();
            copy.edges.iter_mut().for_each(|(_, share)| *share *= weight / total);
            copy.nodes.splice(..0, code.body(block).iter().cloned());
            code.blocks[block] = copy;
            let left = (1.0 - weight / code.frequency[target]).max(1.0 / 64.0);
            code.frequency[target] *= left;
            code.blocks[target].edges.iter_mut().for_each(|(_, share)| *share *= left);
            changed = true;
        }
    }
    changed
}
