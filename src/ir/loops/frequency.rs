//! Block frequencies from branch probabilities (Wu and Larus).
//!
//! From the innermost loop outwards, one unit of flow is sent from the header. If `p` of it comes back, the header runs
//! `1 / (1 - p)` times for each entry. So what enters a loop also leaves it, however many exits share that. Flow that
//! enters an irreducible cycle from the side is counted at the cycle's first block.

use std::sync::Arc;

use cranelift_entity::SecondaryMap;

use super::prediction::{Probabilities, predict};
use super::{Frequencies, Loop, Loops};
use crate::ir::{Analysis, Block, Cfg, Function};

/// Also the trip count of a loop with no way out.
const MOST_TRIPS: f32 = 256.0;

/// Sums and products of frequencies stay finite and above zero.
const RAREST: f32 = 1e-6;
const HOTTEST: f32 = 1e12;

/// A block is visited once for each loop around it, so loops deeper than this count as running once.
const DEEPEST: u32 = 12;

impl Analysis<Function> for Frequencies {
    fn compute(function: &Function) -> Self {
        let cfg = &*function.cfg();
        let retreats = |from: Block, to: Block| cfg.position(to) <= cfg.position(from);
        let is_natural =
            |&from: &Block| cfg.successors(from).iter().all(|&to| !retreats(from, to) || cfg.dominates(to, from));
        let is_reducible = cfg.order.iter().all(is_natural);
        let loops = &*if is_reducible { function.loops() } else { Arc::new(Loops::closed_by(cfg, retreats)) };
        let probabilities = predict(function, cfg, loops);
        let trips = SecondaryMap::with_default(1.0);
        let mut flow = Flow { cfg, loops, is_reducible, probabilities, trips, frequency: Self::new() };
        for (id, data) in loops.all.iter().filter(|(_, data)| data.depth <= DEEPEST) {
            let returning = flow.send(&data.blocks, Some(id));
            flow.trips[data.header] = 1.0 / (1.0 - returning).max(1.0 / MOST_TRIPS);
        }
        flow.send(&cfg.order, None);
        flow.frequency
    }
}

struct Flow<'a> {
    cfg: &'a Cfg,
    loops: &'a Loops,
    is_reducible: bool,
    probabilities: Probabilities,
    /// How often a header runs for each entry of its loop; 1 for any other block.
    trips: SecondaryMap<Block, f32>,
    frequency: Frequencies,
}

impl Flow<'_> {
    /// Sends one unit through a loop's blocks or the whole procedure, and gives how much comes back to the first.
    fn send(&mut self, blocks: &[Block], within: Option<Loop>) -> f32 {
        let Self { cfg, loops, .. } = *self;
        blocks.iter().for_each(|&block| self.frequency[block] = 0.0);
        self.frequency[blocks[0]] = 1.0;
        let mut returning = 0.0;
        for &block in blocks {
            let frequency = (self.frequency[block] * self.trips[block]).clamp(RAREST, HOTTEST);
            self.frequency[block] = frequency;
            for (&target, &probability) in cfg.successors(block).iter().zip(&self.probabilities[block]) {
                let entered = loops.around(target).take_while(|&id| !self.is_reducible && !loops.contains(id, block));
                let target = entered.last().map_or(target, |id| loops.all[id].header);
                if target == blocks[0] {
                    returning += frequency * probability;
                } else if cfg.position(target) > cfg.position(block)
                    && within.is_none_or(|id| loops.contains(id, target))
                {
                    self.frequency[target] += frequency * probability;
                }
            }
        }
        returning
    }
}
