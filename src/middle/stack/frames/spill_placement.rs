//! Decides where each value that crosses a `Call` is stored, and where it is at the start of each block: in a register,
//! in its slot, or both.
//!
//! A value is stored once, in the coldest block that dominates its calls, unless storing it just before each is
//! cheaper. Block parameters that feed one another may instead be *written through*: each is in its slot on every edge,
//! so a variable is stored where it changes, and not again at each merge.
//!
//! ```text
//! while (...) { if (...) { n += 1; } call f(); }        n is stored after `n += 1`, not before each call
//! ```
//!
//! Where paths disagree about a register, the colder edges reload. A loop with a call in it keeps a value in a register
//! only if it is read more often than calls destroy it.

use std::collections::BTreeMap;
use std::sync::Arc;

use cranelift_entity::{EntityRef, SecondaryMap};
use rustc_hash::{FxHashMap, FxHashSet};

use super::xcalls::Across;
use crate::base::graph::leader;
use crate::ir::{
    Block, Cfg, Frequencies, Function, Liveness, Loop, Loops, Value, ValueDef, entry_blocks, incoming_edges, mark,
};
use crate::options::{Level, tuning};

/// At least one of the two holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SpillState {
    pub in_register: bool,
    pub stored: bool,
}

pub type SpillStates = BTreeMap<Value, SpillState>;

#[derive(Default)]
struct LoopFacts {
    /// How often its calls run, in all.
    calls: f32,
    /// How often each value is read in it.
    reads: FxHashMap<Value, f32>,
}

/// Where a value's calls are.
struct CallSites {
    dominator: Block,
    /// The latest block with a call that no earlier one is known to dominate, and the cost of a store in all such.
    latest: Block,
    cost: f32,
}

pub struct SpillPlacement<'a> {
    cfg: &'a Cfg,
    liveness: &'a Liveness,
    loops: Arc<Loops>,
    frequency: Arc<Frequencies>,
    pub for_size: bool,
    facts: FxHashMap<Loop, LoopFacts>,
    /// The values that live across some call, and the parameters that are written through.
    pub spilled: FxHashSet<Value>,
    /// Where a value is stored: at the block's start, or after its definition there. Any other waits for a call.
    pub stored_in: FxHashMap<Value, Block>,
    /// Each with what every edge into its block passes.
    pub written_through: FxHashMap<Value, Vec<(Block, Value)>>,
}

impl<'a> SpillPlacement<'a> {
    pub fn new(function: &Function, cfg: &'a Cfg, liveness: &'a Liveness, across: &Across, level: Level) -> Self {
        let mut placement = Self {
            cfg,
            liveness,
            loops: function.loops(),
            frequency: function.frequencies(),
            for_size: tuning::FOR_SIZE[level],
            facts: FxHashMap::default(),
            spilled: across.values().flatten().copied().collect(),
            stored_in: FxHashMap::default(),
            written_through: FxHashMap::default(),
        };
        // The runtime may run on a full stack until it makes a call.
        if !tuning::AS_WRITTEN[level] && !function.attributes.runtime {
            let costs = placement.place_stores(function, across);
            placement.choose_write_through(function, &costs);
        }
        placement.survey_loops(function, across);
        placement
    }

    /// What one instruction in a block costs.
    fn weight(&self, block: Block) -> f32 {
        if self.for_size { 1.0 } else { self.frequency[block] }
    }

    /// Gives the cost of each value's stores.
    fn place_stores(&mut self, function: &Function, across: &Across) -> FxHashMap<Value, f32> {
        let (cfg, mut sites) = (self.cfg, FxHashMap::<Value, CallSites>::default());
        for &block in &cfg.order {
            let cost = self.weight(block);
            for &value in function.blocks[block].insts.iter().filter_map(|inst| across.get(inst)).flatten() {
                let own = sites.entry(value).or_insert(CallSites { dominator: block, latest: block, cost });
                if !cfg.dominates(own.latest, block) {
                    let dominator = cfg.common_dominator(own.dominator, block);
                    *own = CallSites { dominator, latest: block, cost: own.cost + cost };
                }
            }
        }
        let defining = function.defining_blocks(&cfg.order);
        let place = |(value, sites): (Value, CallSites)| {
            let first = defining[value].expect("a live value has a definition");
            let above = cfg.dominators(sites.dominator).take_while(|&block| block != first).take(DOMINATORS_TRIED);
            // An early store frees a register, and a late one keeps the frame off paths that need none.
            let coldest = above.chain([first]).min_by(|&a, &b| self.weight(a).total_cmp(&self.weight(b)));
            let block = if self.for_size { first } else { coldest.unwrap_or(first) };
            (value, block, sites.cost)
        };
        let mut costs = FxHashMap::default();
        for (value, block, late) in sites.into_iter().map(place).collect::<Vec<_>>() {
            if self.weight(block) <= late {
                self.stored_in.insert(value, block);
            }
            costs.insert(value, self.weight(block).min(late));
        }
        costs
    }

    /// Decides for each *web*: a set of parameters that are passed to one another, on their way to one that is spilled.
    fn choose_write_through(&mut self, function: &Function, costs: &FxHashMap<Value, f32>) {
        let (incoming, is_entry) = (incoming_edges(function, &self.cfg.order), entry_blocks(function));
        let stack = function.stack_values();
        let merges = |value: Value| match function.values[value] {
            ValueDef::Param(block) if !is_entry[block] && stack.exact(value).is_none() => Some(block),
            _ => None,
        };
        let mut members: Vec<(Value, Vec<(Block, Value)>)> = Vec::new();
        let mut webs: Vec<usize> = (0..function.values.len()).collect();
        let mut starts: Vec<Value> = self.spilled.iter().copied().collect();
        starts.sort_unstable();
        mark(starts, |param, pending| {
            let Some(block) = merges(param) else { return };
            let position = function.blocks[block].params.iter().position(|&other| other == param).unwrap_or_default();
            let passed = |&(from, index): &(Block, usize)| (from, function.edge(from, index).args[position]);
            let inputs: Vec<(Block, Value)> = incoming[block].iter().map(passed).collect();
            for &(_, input) in inputs.iter().filter(|&&(_, input)| merges(input).is_some()) {
                let other = leader(&mut webs, input.index());
                webs[other] = leader(&mut webs, param.index());
                pending.push(input);
            }
            members.push((param, inputs));
        });

        let mut savings = FxHashMap::<usize, f32>::default();
        for (param, inputs) in &members {
            let is_stored = |from: Block, input: Value| {
                let is_stored_anyway = self.stored_in.get(&input).is_some_and(|&at| self.cfg.dominates(at, from));
                merges(input).is_some() || is_stored_anyway || function.values[input] == ValueDef::Undefined
            };
            let cost = |&(from, input): &(Block, Value)| if is_stored(from, input) { 0.0 } else { self.weight(from) };
            let saving = costs.get(param).copied().unwrap_or(0.0) - inputs.iter().map(cost).sum::<f32>();
            *savings.entry(leader(&mut webs, param.index())).or_default() += saving;
        }
        for (param, inputs) in members {
            if savings[&leader(&mut webs, param.index())] >= 0.0 {
                self.spilled.insert(param);
                self.written_through.insert(param, inputs);
            }
        }
    }

    fn survey_loops(&mut self, function: &Function, across: &Across) {
        for (id, data) in &self.loops.all {
            let facts = self.facts.entry(id).or_default();
            for &block in &data.blocks {
                let calls = function.blocks[block].insts.iter().filter(|inst| across.contains_key(inst));
                facts.calls += self.frequency[block] * calls.count() as f32;
                for value in function.uses(block).filter(|value| self.spilled.contains(value)) {
                    *facts.reads.entry(value).or_default() += self.frequency[block];
                }
            }
        }
    }

    /// Whether it is worth reloading a value on edges that run `reloads` times, of `entries` in all.
    fn is_worth_reloading(&self, reloads: f32, entries: f32) -> bool {
        if self.for_size { reloads == 0.0 } else { 3.0 * reloads < entries }
    }

    /// Whether a loop had best begin each iteration with a value in a register; `None` if that makes no difference.
    fn loop_keeps(&self, header: Block, value: Value) -> Option<bool> {
        let facts = &self.facts[&self.loops.headed_by(header)?];
        let reads = facts.reads.get(&value).copied().unwrap_or(0.0).min(self.frequency[header]);
        let is_kept = if self.for_size { facts.calls == 0.0 } else { reads > 1.5 * facts.calls };
        (reads > 0.0 || facts.calls > 0.0).then_some(is_kept)
    }

    /// `ends` has the state at the end of each block that comes earlier in reverse postorder.
    pub fn at_start(&self, block: Block, ends: &SecondaryMap<Block, Option<SpillStates>>) -> SpillStates {
        let earlier: Vec<(f32, &SpillStates)> = (self.cfg.predecessors(block).iter())
            .filter_map(|&from| Some((self.frequency[from], ends[from].as_ref()?)))
            .collect();
        let live = self.liveness.live_in(block).iter().filter(|value| self.spilled.contains(value));
        let choose = |value: Value| {
            let frequency_where = |pick: fn(SpillState) -> bool| -> f32 {
                earlier.iter().filter(|(_, state)| pick(state[&value])).map(|(frequency, _)| frequency).sum()
            };
            let entries = frequency_where(|_| true);
            let (reloads, stores) = (frequency_where(|at| !at.in_register), frequency_where(|at| !at.stored));
            let mut state =
                SpillState { in_register: self.is_worth_reloading(reloads, entries), stored: stores == 0.0 };
            if !state.in_register && !state.stored {
                state.in_register = reloads <= stores;
                state.stored = !state.in_register;
            }
            if let Some(facts) = self.loops.headed_by(block).map(|id| &self.facts[&id]) {
                state.in_register = self.loop_keeps(block, value).unwrap_or(state.in_register);
                state.stored |= facts.calls > entries || !state.in_register;
            }
            state
        };
        live.map(|&value| (value, choose(value))).collect()
    }

    /// The state in which a block finds a parameter.
    pub fn of_param(&self, block: Block, param: Value, ends: &SecondaryMap<Block, Option<SpillStates>>) -> SpillState {
        let Some(inputs) = self.written_through.get(&param) else {
            return SpillState { in_register: true, stored: false };
        };
        let loop_keeps = self.loop_keeps(block, param);
        let needs_reload = |&&(from, input): &&(Block, Value)| match &ends[from] {
            Some(state) => state.get(&input).is_some_and(|at| !at.in_register),
            None => self.spilled.contains(&input) && loop_keeps != Some(true),
        };
        let frequency = |&(from, _): &(Block, Value)| self.frequency[from];
        let (reloads, entries) =
            (inputs.iter().filter(needs_reload).map(frequency).sum(), inputs.iter().map(frequency).sum());
        SpillState { in_register: loop_keeps == Some(true) || self.is_worth_reloading(reloads, entries), stored: true }
    }
}

/// Bounds the work for a value that is defined far above its calls.
const DOMINATORS_TRIED: usize = 16;
