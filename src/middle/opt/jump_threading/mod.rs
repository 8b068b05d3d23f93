//! Jump threading: an edge that decides the branches of the blocks that it leads through gets a copy of them without
//! those branches.
//!
//! ```text
//! before:  ok = 0; if (W_[p]) { W_[p] = 0; ok = 1; } if (ok) { jump g(); }
//! after:   if (W_[p]) { W_[p] = 0; jump g(); }
//! ```
//!
//! From each edge into a join, the blocks are run symbolically, on the ranges of values there and under the conditions
//! of the last few branches. The path that drops the most for what it copies is taken, and edges with the same path
//! share a copy.
//!
//! A way past a loop's header would be a second way into the loop, so paths end before one. The exception is a state
//! machine, whose back edges are led straight to the arm for the next state once the passes on loops are done. That may
//! leave an irreducible cycle.

mod walk;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use self::walk::Walk;
use super::analysis::{
    Condition, UseCounts, ValueRanges, condition_on_edge, condition_on_entry, has_call, is_cycle_header, size,
    state_variables,
};
use super::duplicate::Duplicator;
use super::edit::keep_edge;
use super::rule::applied;
use crate::ir::{Block, Cfg, Context, Exit, Function, Value, incoming_edges};
use crate::options::tuning;

/// How many blocks before an edge are searched for conditions that hold on it.
const BLOCKS_CONSULTED: usize = 4;

/// These bound the work for an edge: the blocks and instructions of a path, and the undecided branches on it.
const MOST_BLOCKS: usize = 8;
const MOST_INSTRUCTIONS: usize = 32;
const MOST_FORKS: usize = 2;

/// How many branches a switch is worth, for its cycles.
const SWITCH_WORTH: usize = 3;

/// The instructions that one run may add to a procedure, beyond doubling it.
const FREE_GROWTH: usize = 64;

/// Repairing SSA form may give a copied value a parameter in each block up to its last use. One run may risk this many,
/// and some more for each block.
const FREE_REPAIRS: usize = 1 << 14;
const REPAIRS_PER_BLOCK: usize = 16;

/// A block of a path, the edge by which the path leaves it, and whether that is the only one that can be taken.
type Step = (Block, usize, bool);

pub fn thread_jumps(function: &mut Function, context: &Context) -> bool {
    thread(function, context, SecondaryMap::new())
}

/// The same, and round the back edges of state machines.
pub fn thread_states(function: &mut Function, context: &Context) -> bool {
    let is_state =
        if tuning::THREADS_STATES[context.level()] { state_variables(function) } else { SecondaryMap::new() };
    thread(function, context, is_state)
}

fn thread(function: &mut Function, context: &Context, is_state: SecondaryMap<Value, bool>) -> bool {
    let cfg = function.cfg();
    let is_join = |&block: &Block| cfg.predecessors(block).len() > 1;
    if !cfg.order.iter().any(is_join) {
        return false;
    }
    let ranges = tuning::USES_RANGES[context.level()].then(|| ValueRanges::for_procedure(function));
    let (incoming, uses) = (incoming_edges(function, &cfg.order), function.use_counts(&cfg.order));
    let allowance = tuning::THREADED_COPY[context.level()];
    let search = Search { cfg: &cfg, uses, is_state, allowance };
    let mut budget = FREE_GROWTH + size(function, &cfg.order);
    let (mut spans, mut repairs_left) = (None, FREE_REPAIRS + REPAIRS_PER_BLOCK * cfg.order.len());
    // Each path, with the edges that enter it.
    let mut threads: Vec<(Vec<Step>, Vec<_>)> = Vec::new();
    for block in cfg.order.iter().copied().filter(is_join) {
        let mut shared: FxHashMap<Vec<Step>, usize> = FxHashMap::default();
        for &(from, index) in &incoming[block] {
            if !search.may_enter(function, from, block) {
                continue;
            }
            let conditions = conditions_on(function, &cfg, from, index);
            let walk = Walk::new(function, &conditions, ranges.as_deref(), (from, index));
            let Some(Found { steps, copied, .. }) = search.extend(walk, from, index, &mut Vec::new()) else { continue };
            let spans = spans.get_or_insert_with(|| live_spans(function, &cfg));
            let repairs: usize = steps.iter().map(|step| spans[step.0]).sum();
            if let Some(&earlier) = shared.get(&steps) {
                threads[earlier].1.push((from, index));
            } else if copied <= budget && repairs <= repairs_left {
                (budget, repairs_left) = (budget - copied, repairs_left - repairs);
                // Further copies of these blocks share the parameters.
                steps.iter().for_each(|step| spans[step.0] = function.blocks[step.0].params.len());
                shared.insert(steps.clone(), threads.len());
                threads.push((steps, vec![(from, index)]));
            }
        }
    }
    let mut duplicator = Duplicator::default();
    // Backwards, so that the copy of a block already has the edges that lead past its successors.
    for (steps, edges) in threads.iter().rev() {
        applied();
        let mut ways_in = edges.clone();
        for &(block, index, is_decided) in steps {
            let copy = duplicator.copy(function, &[block]).blocks[&block];
            ways_in.iter().for_each(|&(from, index)| function.edge_mut(from, index).target = copy);
            if is_decided {
                keep_edge(function, copy, index);
            }
            ways_in = vec![(copy, if is_decided { 0 } else { index })];
        }
    }
    duplicator.finish(function);
    !threads.is_empty()
}

/// For each block, the distances in reverse postorder from it to the last use of each of its values, added up.
fn live_spans(function: &Function, cfg: &Cfg) -> SecondaryMap<Block, usize> {
    let (mut last_use, mut spans) = (function.value_table::<usize>(), function.block_table());
    for (position, &block) in cfg.order.iter().enumerate() {
        function.uses(block).for_each(|value| last_use[value] = position);
    }
    for (position, &block) in cfg.order.iter().enumerate() {
        spans[block] = function.definitions(block).map(|value| last_use[value].saturating_sub(position)).sum();
    }
    spans
}

/// The edge by which a block is always left when it is entered by this one.
pub fn decided_exit(function: &mut Function, cfg: &Cfg, from: Block, index: usize) -> Option<usize> {
    let conditions = conditions_on(function, cfg, from, index);
    let mut walk = Walk::new(function, &conditions, None, (from, index));
    walk.enter(function.edge(from, index), |_| true)
}

fn conditions_on(function: &mut Function, cfg: &Cfg, from: Block, index: usize) -> Vec<Condition> {
    let above = cfg.dominators(from).take(BLOCKS_CONSULTED);
    let mut conditions: Vec<_> = above.filter_map(|block| condition_on_entry(function, cfg, block)).collect();
    conditions.extend(condition_on_edge(function, from, index));
    conditions
}

struct Search<'a> {
    cfg: &'a Cfg,
    uses: UseCounts,
    is_state: SecondaryMap<Value, bool>,
    /// The instructions that may be copied for each branch that is dropped.
    allowance: usize,
}

struct Found {
    steps: Vec<Step>,
    /// In branches.
    dropped: usize,
    copied: usize,
}

impl Search<'_> {
    fn may_enter(&self, function: &Function, from: Block, block: Block) -> bool {
        let data = &function.blocks[block];
        let goes_round = self.cfg.position(from) >= self.cfg.position(block);
        (!is_cycle_header(self.cfg, block) || goes_round && data.params.iter().any(|&param| self.is_state[param]))
            && !data.terminator.edges.is_empty()
            && data.insts.len() <= MOST_INSTRUCTIONS
            && !has_call(function, block)
    }

    /// The best path that begins with `steps` and then takes an edge.
    fn extend(&self, mut walk: Walk, from: Block, index: usize, steps: &mut Vec<Step>) -> Option<Found> {
        let function = walk.function;
        let (edge, block) = (function.edge(from, index), function.edge(from, index).target);
        let length: usize = steps.iter().map(|step| function.blocks[step.0].insts.len()).sum();
        let is_short = steps.len() < MOST_BLOCKS && length + function.blocks[block].insts.len() <= MOST_INSTRUCTIONS;
        if !is_short || !self.may_enter(function, from, block) || steps.iter().any(|step| step.0 == block) {
            return None;
        }
        let is_header = is_cycle_header(self.cfg, block);
        let exit = walk.enter(edge, |param| !is_header || self.is_state[param]);
        let knows_state = |&param: &Value| self.is_state[param] && walk.meaning(param).range.as_constant().is_some();
        let has_state = function.blocks[block].params.iter().any(knows_state);
        if is_header && !has_state {
            return None;
        }
        walk.has_state |= has_state;
        let terminator = &function.blocks[block].terminator;
        let may_fork =
            terminator.edges.len() == 2 && walk.has_state && steps.iter().filter(|step| !step.2).count() < MOST_FORKS;
        let ways = match exit {
            Some(index) => index..index + 1,
            None if steps.is_empty() && walk.passes_test(&self.uses, from, edge) => {
                let found = self.priced(&walk, &[(block, 0, false)]);
                return (found.copied <= self.allowance + 2).then_some(found);
            }
            None if may_fork => 0..2,
            None => return None,
        };
        let mut best: Option<Found> = None;
        for index in ways {
            steps.push((block, index, exit.is_some()));
            let here = (exit.is_some() && terminator.exit != Exit::Goto).then(|| self.priced(&walk, steps));
            let here = here.filter(|found| found.copied <= self.allowance * found.dropped);
            let further = self.extend(walk.clone(), block, index, steps);
            best = [best, further, here].into_iter().flatten().max_by_key(|found| found.dropped);
            steps.pop();
        }
        best
    }

    /// An instruction is not copied if its result is constant, or goes only to tests that are dropped.
    fn priced(&self, walk: &Walk, steps: &[Step]) -> Found {
        let (mut dropped, mut copied) = (0, 0);
        let mut lost_uses: SmallVec<[Value; 16]> = SmallVec::new();
        for &(block, _, is_decided) in steps.iter().rev() {
            let terminator = &walk.function.blocks[block].terminator;
            match terminator.exit {
                Exit::Goto => {}
                _ if !is_decided => copied += 1,
                exit => {
                    dropped += if exit == Exit::Switch { SWITCH_WORTH } else { 1 };
                    lost_uses.push(terminator.args[0]);
                }
            }
            for inst in walk.function.body(block).rev() {
                let is_needless = |&result: &Value| {
                    walk.meaning(result).range.as_constant().is_some()
                        || lost_uses.iter().filter(|&&used| used == result).count() == self.uses[result] as usize
                };
                if inst.op.has_effect() || !inst.results.iter().all(is_needless) {
                    copied += 1;
                } else {
                    lost_uses.extend(inst.args.iter().copied());
                }
            }
        }
        Found { steps: steps.to_vec(), dropped, copied }
    }
}
