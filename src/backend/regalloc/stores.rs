//! Places the spill stores, once it is known where values are in registers and where they are reloaded.
//!
//! Each path from a definition to a reload needs a store, in a block where the value still has its register. The
//! cheapest such blocks are a minimum cut. That is one store after the definition if the definition is cold or bytes
//! count, and stores on the cold paths if it is hot. Of equal cuts the latest is taken, which keeps frames off paths
//! that need none.

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::families::Families;
use super::flow::{Network, UNLIMITED, block_price};
use super::next_use::NextUses;
use super::state::RegisterFile;
use super::{AllocatedOp, Move, ValueLoc};
use crate::backend::mir::Function;
use crate::ir::{Block, Cfg};
use crate::options::Level;
use crate::target::Reg;

/// What `assign` has made of a block. It has no stores yet, and its slots are named by value.
#[derive(Clone, Default)]
pub struct WalkedBlock {
    pub start: RegisterFile,
    pub end: RegisterFile,
    pub ops: Vec<AllocatedOp>,
    /// Where each value first lost its register: that register, and the number of ops up to its last use of it.
    pub evictions: FxHashMap<Reg, (Reg, usize)>,
    /// The parallel move just before its exit.
    pub edge_moves: Vec<Move>,
}

/// A store that the cut may choose, as an arc.
struct Candidate {
    block: Block,
    /// The number of ops before it, or `None` for one of the edge's moves.
    position: Option<usize>,
    store: Move,
    arc: [usize; 2],
    is_at_definition: bool,
}

/// Gives each block's ops with the stores and the edge's moves among them, and with the slots named by family.
pub fn place_stores(
    function: &Function,
    cfg: &Cfg,
    uses: &NextUses,
    families: &Families,
    mut blocks: SecondaryMap<Block, WalkedBlock>,
    level: Level,
) -> SecondaryMap<Block, Vec<AllocatedOp>> {
    // What each block's edge passes: a value, and what it is afterwards.
    let passed = |block: Block| {
        function.blocks[block].edges.iter().flat_map(move |edge| {
            let params = &function.blocks[edge.target].params;
            let values = uses.at_start[edge.target].iter().filter(|(value, _)| function.constant(*value).is_none());
            values.map(move |&(value, _)| {
                (params.binary_search(&value).map_or(value, |at| edge.args[at]), edge.target, value)
            })
        })
    };
    let mut reloaded: FxHashSet<(Block, Reg)> = FxHashSet::default();
    for &block in &cfg.order {
        let WalkedBlock { ops, edge_moves, end, .. } = &blocks[block];
        let copies = passed(block).filter(|&(sent, _, value)| families.of(sent) != families.of(value));
        let sources = ops.iter().flat_map(AllocatedOp::moves).chain(edge_moves).map(|copy| copy.from);
        let slots = sources.chain(copies.map(|(sent, ..)| end.locate(function, sent))).filter_map(ValueLoc::slot);
        reloaded.extend(slots.map(|slot| (block, Reg(slot as u32))));
    }
    let mut is_spilled = vec![false; function.registers.len()];
    reloaded.iter().for_each(|&(_, value)| is_spilled[families.of(value)] = true);
    let is_spilled = |value: Reg| is_spilled[families.of(value)];

    // A store after each definition is always enough, and takes no network to find.
    let seeks_cut = !uses.is_vast();
    // A value has two nodes in a block, before and after its chance of a store.
    let (mut network, mut nodes, mut candidates) = (Network::default(), FxHashMap::default(), Vec::new());
    for &block in &cfg.order {
        let (walked, price) = (&blocks[block], block_price(function, block, level));
        let defined = function.blocks[block].nodes.iter().flat_map(|node| &node.inst.defs).map(|&def| (def, true));
        for (value, is_at_definition) in uses.at_start[block].iter().map(|&(value, _)| (value, false)).chain(defined) {
            if !is_spilled(value) || !seeks_cut && !is_at_definition {
                continue;
            }
            let arc = [network.add_node(), network.add_node()];
            nodes.insert((block, value), arc);
            let at_end = || Some((walked.end.find(value)?, walked.ops.len() - 1));
            let has_register = is_at_definition || walked.start.find(value).is_some();
            match walked.evictions.get(&value).copied().or_else(at_end) {
                Some((register, position)) if has_register => {
                    let store = Move { to: ValueLoc::Slot(value.0), from: ValueLoc::Register(register) };
                    candidates.push(Candidate { block, position: Some(position), store, arc, is_at_definition });
                    network.add_arc(arc[0], arc[1], price);
                }
                _ => network.add_arc(arc[0], arc[1], UNLIMITED),
            }
            if reloaded.contains(&(block, value)) {
                network.set_drain(arc[1], UNLIMITED);
            }
        }
    }
    for &block in &cfg.order {
        for (sent, target, value) in passed(block).filter(|&(.., value)| is_spilled(value)) {
            if families.of(sent) != families.of(value) {
                let store = Move { to: ValueLoc::Slot(value.0), from: blocks[block].end.locate(function, sent) };
                let arrival = if seeks_cut { nodes[&(target, value)][0] } else { network.add_node() };
                let arc = [network.add_node(), arrival];
                network.add_arc(arc[0], arrival, block_price(function, block, level));
                candidates.push(Candidate { block, position: None, store, arc, is_at_definition: true });
            } else if seeks_cut {
                network.add_arc(nodes[&(block, sent)][1], nodes[&(target, value)][0], UNLIMITED);
            }
        }
    }

    for definition in candidates.iter().filter(|candidate| candidate.is_at_definition) {
        network.add_source(definition.arc[0]);
    }
    network.widen_all();
    let is_chosen = |&Candidate { arc, is_at_definition, .. }: &Candidate| match !seeks_cut || network.is_exhausted() {
        true => is_at_definition,
        false => network.is_cut_off(arc[0]) && !network.is_cut_off(arc[1]),
    };
    let mut stores = SecondaryMap::<Block, Vec<(usize, AllocatedOp)>>::new();
    for Candidate { block, position, store, .. } in candidates.into_iter().filter(is_chosen) {
        match position {
            Some(position) => stores[block].push((position, AllocatedOp::Moves(vec![store]))),
            None => blocks[block].edge_moves.push(store),
        }
    }
    let finished = |&block: &Block| {
        (block, merge(std::mem::take(&mut blocks[block]), std::mem::take(&mut stores[block]), families))
    };
    cfg.order.iter().map(finished).collect()
}

fn merge(walked: WalkedBlock, mut ops: Vec<(usize, AllocatedOp)>, families: &Families) -> Vec<AllocatedOp> {
    if !walked.edge_moves.is_empty() {
        ops.push((walked.ops.len() - 1, AllocatedOp::Moves(walked.edge_moves)));
    }
    // The sort is stable, so each store comes before the op that has its number.
    ops.extend(walked.ops.into_iter().enumerate());
    ops.sort_by_key(|&(position, _)| position);
    for (_, op) in &mut ops {
        let AllocatedOp::Moves(moves) = op else { continue };
        for location in moves.iter_mut().flat_map(|copy| [&mut copy.to, &mut copy.from]) {
            if let ValueLoc::Slot(value) = location {
                *value = families.of(Reg(*value)) as u32;
            }
        }
    }
    ops.into_iter().map(|(_, op)| op).collect()
}
