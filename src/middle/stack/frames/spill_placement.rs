//! Decides where each value that crosses a `Call` is at the start of each block: in a register, in its slot, or both.
//!
//! Where paths disagree, the colder edges make up the difference. A loop with a call in it stores its invariants before
//! it starts, and keeps one in a register only if it is read more often than calls destroy it.

use std::collections::BTreeMap;
use std::sync::Arc;

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::xcalls::Across;
use crate::ir::{Block, Cfg, Frequencies, Function, Liveness, Loop, Loops, Value};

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

pub struct SpillPlacement<'a> {
    cfg: &'a Cfg,
    liveness: &'a Liveness,
    loops: Arc<Loops>,
    frequency: Arc<Frequencies>,
    facts: FxHashMap<Loop, LoopFacts>,
    /// The values that live across some call.
    pub crossing: FxHashSet<Value>,
}

impl<'a> SpillPlacement<'a> {
    pub fn new(function: &Function, cfg: &'a Cfg, liveness: &'a Liveness, across: &Across) -> Self {
        let (loops, frequency) = (function.loops(), function.frequencies());
        let crossing: FxHashSet<Value> = across.values().flatten().copied().collect();
        let mut facts: FxHashMap<Loop, LoopFacts> = FxHashMap::default();
        for (id, data) in &loops.all {
            let facts = facts.entry(id).or_default();
            for &block in &data.blocks {
                let insts = &function.blocks[block].insts;
                facts.calls += frequency[block] * insts.iter().filter(|inst| across.contains_key(inst)).count() as f32;
                for value in function.uses(block).filter(|value| crossing.contains(value)) {
                    *facts.reads.entry(value).or_default() += frequency[block];
                }
            }
        }
        Self { cfg, liveness, loops, frequency, facts, crossing }
    }

    /// `ends` has the state at the end of each block that comes earlier in reverse postorder.
    pub fn at_start(&self, block: Block, ends: &SecondaryMap<Block, Option<SpillStates>>) -> SpillStates {
        let earlier: Vec<(f32, &SpillStates)> = (self.cfg.predecessors(block).iter())
            .filter_map(|&from| Some((self.frequency[from], ends[from].as_ref()?)))
            .collect();
        let live = self.liveness.live_in(block).iter().filter(|value| self.crossing.contains(value));
        let choose = |value: Value| {
            let frequency_where = |pick: fn(SpillState) -> bool| -> f32 {
                earlier.iter().filter(|(_, state)| pick(state[&value])).map(|(frequency, _)| frequency).sum()
            };
            let entries = frequency_where(|_| true);
            let (reloads, stores) = (frequency_where(|at| !at.in_register), frequency_where(|at| !at.stored));
            let mut state = SpillState { in_register: 3.0 * reloads < entries, stored: stores == 0.0 };
            if !state.in_register && !state.stored {
                state.in_register = reloads <= stores;
                state.stored = !state.in_register;
            }
            if let Some(facts) = self.loops.headed_by(block).map(|id| &self.facts[&id]) {
                state.stored |= facts.calls > entries;
                let reads = facts.reads.get(&value).copied().unwrap_or(0.0).min(self.frequency[block]);
                if reads > 0.0 || facts.calls > 0.0 {
                    state.in_register = reads > 1.5 * facts.calls;
                    state.stored |= !state.in_register;
                }
            }
            state
        };
        live.map(|&value| (value, choose(value))).collect()
    }
}
