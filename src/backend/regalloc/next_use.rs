//! The distance, in instructions, from each block's start and end to the next use of each live value.
//!
//! Leaving a loop or taking a cold edge counts as a long way, so values that the hot code needs come first.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use crate::backend::mir::Function;
use crate::ir::{Block, Cfg, Loops};
use crate::target::abi::ALLOCATABLE;
use crate::target::{Op, Pseudo, Reg};

/// No use within the loop is this far away.
pub const BEYOND_LOOP: u32 = 1 << 22;
const COLD_EDGE: u32 = 256;

/// A constant has no definition to end its life, so only the nearest few are followed across blocks.
const CONSTANTS_FOLLOWED: usize = 16;

/// Sorted by register.
pub type Distances = Vec<(Reg, u32)>;

pub struct NextUses {
    /// The block's own parameters are included.
    pub at_start: SecondaryMap<Block, Distances>,
    /// The arguments of its edge are included.
    pub at_end: SecondaryMap<Block, Distances>,
}

#[derive(Default)]
struct BlockUses {
    first_use: FxHashMap<Reg, u32>,
    defined: Vec<Reg>,
    /// Whether it is an entry, or has a call that destroys every register.
    clobbers_all: bool,
}

impl NextUses {
    pub fn new(function: &Function, cfg: &Cfg, loops: &Loops) -> Self {
        let locals: FxHashMap<_, _> = cfg.order.iter().map(|&block| (block, local(function, block))).collect();
        let live = |all: &Distances| all.iter().filter(|(value, _)| function.constant(*value).is_none()).count();
        let mut uses = Self { at_start: SecondaryMap::new(), at_end: SecondaryMap::new() };
        let mut is_stale = SecondaryMap::<Block, bool>::with_default(true);
        let (mut rounds, mut changed) = (0, true);
        while std::mem::take(&mut changed) {
            rounds += 1;
            for &block in cfg.order.iter().rev() {
                if !std::mem::replace(&mut is_stale[block], false) {
                    continue;
                }
                uses.at_end[block] = uses.over_edges(function, loops, block);
                let start = at_start(function, block, &locals[&block], &uses.at_end[block]);
                // Liveness must settle; the distances are only advice, and a few rounds give good ones.
                if start != uses.at_start[block] && (rounds < 6 || live(&start) != live(&uses.at_start[block])) {
                    uses.at_start[block] = start;
                    cfg.predecessors(block).iter().for_each(|&from| is_stale[from] = true);
                    changed = true;
                }
            }
        }
        uses
    }

    /// Whether so much is live in so many blocks that a network with a node for each would take too long to cut.
    pub fn is_vast(&self) -> bool {
        const MOST_LIVE: usize = 150_000;
        self.at_start.values().map(Vec::len).sum::<usize>() > MOST_LIVE
    }

    fn over_edges(&self, function: &Function, loops: &Loops, block: Block) -> Distances {
        let mut distances = Distances::new();
        for edge in &function.blocks[block].edges {
            let is_cold = function.frequency[edge.target] * 16.0 < function.frequency[block];
            let length = if loops.is_exit(block, edge.target) { BEYOND_LOOP } else { COLD_EDGE * u32::from(is_cold) };
            let (params, start) = (&function.blocks[edge.target].params, &self.at_start[edge.target]);
            let beyond = |distance: u32| distance.saturating_add(length).min(u32::MAX / 4);
            // Parameters are made one after another, so they are sorted.
            let through = start.iter().filter(|(value, _)| params.binary_search(value).is_err());
            distances.extend(through.map(|&(value, distance)| (value, beyond(distance))));
            let passed = params.iter().zip(&edge.args).filter(|(_, arg)| function.constant(**arg).is_none());
            distances.extend(passed.filter_map(|(&param, &arg)| Some((arg, beyond(distance(start, param)?)))));
        }
        distances.sort();
        distances.dedup_by_key(|(value, _)| *value);
        distances
    }
}

pub fn distance(distances: &Distances, value: Reg) -> Option<u32> {
    distances.binary_search_by_key(&value, |&(value, _)| value).ok().map(|index| distances[index].1)
}

fn local(function: &Function, block: Block) -> BlockUses {
    let mut local = BlockUses::default();
    let nodes = function.blocks[block].nodes.iter().enumerate();
    for (position, node) in nodes.filter(|(_, node)| node.inst.op != Op::Pseudo(Pseudo::Evict)) {
        let wants_constants = !local.clobbers_all && !node.is_advice();
        for used in function.register_operands(node) {
            if function.constant(used).is_none() || wants_constants {
                local.first_use.entry(used).or_insert(position as u32);
            }
        }
        local.defined.extend(&node.inst.defs);
        local.clobbers_all |= node.inst.clobbers() == ALLOCATABLE || node.inst.op == Op::Pseudo(Pseudo::Entry);
    }
    for def in &local.defined {
        local.first_use.remove(def);
    }
    local.defined.sort_unstable();
    local
}

fn at_start(function: &Function, block: Block, local: &BlockUses, at_end: &Distances) -> Distances {
    let length = function.blocks[block].nodes.len() as u32;
    let is_constant = |value: Reg| function.constant(value).is_some();
    let passes =
        |value: Reg| local.defined.binary_search(&value).is_err() && !(is_constant(value) && local.clobbers_all);
    let passing = at_end.iter().filter(|(value, _)| passes(*value));
    let mut distances: Distances = passing.map(|&(value, distance)| (value, distance + length)).collect();
    distances.extend(local.first_use.iter().map(|(&value, &position)| (value, position)));
    distances.sort();
    distances.dedup_by_key(|(value, _)| *value);
    let mut constants: Vec<(u32, Reg)> =
        distances.iter().filter(|(value, _)| is_constant(*value)).map(|&(value, distance)| (distance, value)).collect();
    if constants.len() > CONSTANTS_FOLLOWED {
        let first_dropped = *constants.select_nth_unstable(CONSTANTS_FOLLOWED).1;
        distances.retain(|&(value, distance)| !is_constant(value) || (distance, value) < first_dropped);
    }
    distances
}
