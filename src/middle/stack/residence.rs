//! Decides where each value that crosses a `Call` is at the start of each block: at hand, in its slot, or both.
//!
//! A value is stored once and reloaded only when it is next read. Where paths disagree, the colder edges make up the
//! difference, and a loop with a call in it stores its invariants before it starts.

use std::collections::BTreeMap;

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::cfg::Cfg;
use crate::ir::liveness::Liveness;
use crate::ir::loops::{Loop, Loops, frequencies};
use crate::ir::{Block, Function, Inst, Value};

/// At least one of the two holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Residence {
    pub at_hand: bool,
    pub stored: bool,
}

impl Residence {
    pub const FRESH: Self = Self { at_hand: true, stored: false };
}

pub type Residences = BTreeMap<Value, Residence>;

#[derive(Default)]
struct LoopFacts {
    /// How often its calls run, in all.
    calls: f32,
    /// How often each value is read in it.
    reads: FxHashMap<Value, f32>,
}

pub struct Policy<'a> {
    cfg: &'a Cfg,
    liveness: &'a Liveness,
    loops: Loops,
    frequency: SecondaryMap<Block, f32>,
    facts: FxHashMap<Loop, LoopFacts>,
    pub crossing: FxHashSet<Value>,
}

impl<'a> Policy<'a> {
    pub fn new(
        function: &Function,
        cfg: &'a Cfg,
        liveness: &'a Liveness,
        across: &FxHashMap<Inst, Vec<Value>>,
    ) -> Self {
        let loops = Loops::new(cfg);
        let frequency = frequencies(function, cfg, &loops);
        let crossing: FxHashSet<Value> = across.values().flatten().copied().collect();
        let mut facts: FxHashMap<Loop, LoopFacts> = FxHashMap::default();
        for (id, data) in &loops.all {
            let facts = facts.entry(id).or_default();
            for &block in &data.blocks {
                let insts = &function.blocks[block].insts;
                facts.calls += frequency[block] * insts.iter().filter(|inst| across.contains_key(inst)).count() as f32;
                let read = insts.iter().flat_map(|&inst| function.insts[inst].args.iter().copied());
                for value in
                    read.chain(function.blocks[block].terminator.uses()).filter(|value| crossing.contains(value))
                {
                    *facts.reads.entry(value).or_default() += frequency[block];
                }
            }
        }
        Self { cfg, liveness, loops, frequency, facts, crossing }
    }

    /// `ends` has the state at the end of each block that comes earlier in reverse postorder.
    pub fn at_start(&self, block: Block, ends: &SecondaryMap<Block, Option<Residences>>) -> Residences {
        let earlier: Vec<(f32, &Residences)> = (self.cfg.predecessors(block).iter())
            .filter_map(|&from| Some((self.frequency[from], ends[from].as_ref()?)))
            .collect();
        let live = self.liveness.live_in(block).iter().filter(|value| self.crossing.contains(value));
        live.map(|&value| {
            let weight = |pick: fn(Residence) -> bool| -> f32 {
                earlier.iter().filter(|(_, state)| pick(state[&value])).map(|(frequency, _)| frequency).sum()
            };
            let (entries, reloads, stores) = (weight(|_| true), weight(|at| !at.at_hand), weight(|at| !at.stored));
            let mut residence = Residence { at_hand: 3.0 * reloads < entries, stored: stores == 0.0 };
            if !residence.at_hand && !residence.stored {
                residence.at_hand = reloads <= stores;
                residence.stored = !residence.at_hand;
            }
            if let Some(facts) = self.loops.headed_by(block).map(|id| &self.facts[&id]) {
                residence.stored |= facts.calls > entries;
                let reads = facts.reads.get(&value).copied().unwrap_or(0.0).min(self.frequency[block]);
                if reads > 0.0 || facts.calls > 0.0 {
                    residence.at_hand = reads > 1.5 * facts.calls;
                    residence.stored |= !residence.at_hand;
                }
            }
            (value, residence)
        })
        .collect()
    }
}
