//! Simulated annealing over a region's order.
//!
//! A move shifts a short run of instructions by a random distance, taking along whatever it depends on there. All the
//! arithmetic is on integers, so every host finds the same order.
//!
//! Where many values spill, the order's overall shape decides the price. Such a search starts hotter, and also weighs
//! the `spread`, less and less as it cools. The best order is still the one with the lowest price.

use indicatif::ProgressBar;
use rand_xoshiro::Xoshiro256PlusPlus;
use rand_xoshiro::rand_core::{Rng, SeedableRng};
use rayon::prelude::*;

use super::region::{Id, Region};
use super::simulate::{Boundary, CYCLE, Price, Simulator};
use super::spread::{FULL_SPREAD, Spread};
use crate::options::{Options, tuning};

/// The temperature at the start and at the end, in 256ths of a cycle.
const HOT: u64 = 200;
const COLD: u64 = 36;

/// What a region adds to `HOT`, and what its `FULL_SPREAD` weighs at the start and at the end, in the units of a price.
/// These hold from `CROWDED` spills on; with fewer, in proportion.
const CROWDED_HEAT: u64 = 350;
const FIRST_WEIGHT: u64 = 112;
const LAST_WEIGHT: u64 = 16;
const CROWDED: u64 = 200;

/// After each stage the worse half of the runs start again from the better half.
const STAGES: u64 = 4;

/// A long search begins with short independent runs. If all end alike, they have found what there is to find.
const PILOTS: u64 = 8;
const PILOT_SHARE: u64 = 64;
const SHORTEST_PILOT: u64 = 2000;

/// A short search begins with one run of a part of its moves. It goes on only if that saves this many cycles, and this
/// part of the price: otherwise all the moves would find little more.
const TRIAL_SHARE: u64 = 16;
const LEAST_GAIN: u32 = 12 * CYCLE;
const LEAST_GAIN_SHARE: u32 = 8;

/// With more spills, a short run shows too little of what a long one would find.
const MOST_TRIED_SPILLS: u32 = 160;

#[derive(Clone)]
pub struct Schedule {
    pub order: Vec<Id>,
    pub boundary: Boundary,
    pub cost: Price,
}

impl Schedule {
    /// An iteration starts with the registers that the last one left, so a few are played, towards a steady state.
    pub fn settled(simulator: &mut Simulator, order: Vec<Id>, boundary: Boundary) -> Self {
        let mut best = Self { cost: simulator.price(&order, &boundary), order, boundary };
        let mut last = best.boundary.clone();
        for _ in 0..3 {
            let Some(next) = simulator.next_boundary(&best.order, &last).filter(|next| *next != last) else { break };
            let cost = simulator.price(&best.order, &next);
            if cost <= best.cost {
                (best.cost, best.boundary) = (cost, next.clone());
            }
            last = next;
        }
        best
    }
}

pub fn below(random: &mut Xoshiro256PlusPlus, limit: usize) -> usize {
    ((u64::from(random.next_u32()) * limit as u64) >> 32) as usize
}

struct Chain {
    current: Schedule,
    best: Schedule,
    random: Xoshiro256PlusPlus,
    /// The spills at the start, up to `CROWDED`.
    crowding: u64,
}

pub fn anneal(region: &Region, start: Schedule, moves: u64, options: &Options, progress: &ProgressBar) -> Schedule {
    if moves == 0 {
        return start;
    }
    let chains = tuning::SEARCH_RUNS[options.level];
    let new = |number: u64| Chain {
        current: start.clone(),
        best: start.clone(),
        random: Xoshiro256PlusPlus::seed_from_u64(options.seed.wrapping_mul(chains).wrapping_add(number)),
        crowding: CROWDED.min(start.cost.spills.into()),
    };
    if chains > 1 && moves / PILOT_SHARE >= SHORTEST_PILOT {
        let pilot = |number: u64| {
            let mut chain = new(chains + number);
            chain.run(region, 0..moves / PILOT_SHARE, moves / PILOT_SHARE, &ProgressBar::hidden());
            chain.best
        };
        let mut found: Vec<Schedule> = (0..PILOTS).into_par_iter().map(pilot).collect();
        if found.iter().all(|candidate| candidate.cost == found[0].cost) {
            progress.inc(chains * moves * region.insts.len() as u64);
            return found.swap_remove(0);
        }
    }
    let mut tried = None;
    if !tuning::SEARCH_IS_LONG[options.level] && moves > SHORTEST_PILOT && start.cost.spills <= MOST_TRIED_SPILLS {
        let (mut trial, moves) = (new(0), SHORTEST_PILOT.max(moves / TRIAL_SHARE));
        trial.run(region, 0..moves, moves, progress);
        if start.cost.total - trial.best.cost.total < LEAST_GAIN.max(start.cost.total / LEAST_GAIN_SHARE) {
            return trial.best;
        }
        tried = Some(trial.best);
    }
    let mut chains: Vec<Chain> = (0..chains).map(new).collect();
    for stage in 0..STAGES {
        let range = moves * stage / STAGES..moves * (stage + 1) / STAGES;
        chains.par_iter_mut().for_each(|chain| chain.run(region, range.clone(), moves, progress));
        chains.sort_by_key(|chain| chain.best.cost);
        let half = chains.len().div_ceil(2);
        let (better, worse) = chains.split_at_mut(half);
        worse.iter_mut().zip(&*better).for_each(|(chain, model)| chain.current = model.best.clone());
    }
    let best = chains.swap_remove(0).best;
    tried.filter(|tried| tried.cost < best.cost).unwrap_or(best)
}

impl Chain {
    fn run(&mut self, region: &Region, range: std::ops::Range<u64>, moves: u64, progress: &ProgressBar) {
        const REPORT_EVERY: u64 = 4096;
        let mut simulator = Simulator::new(region);
        let mut mover = Mover { region, marks: vec![0; region.insts.len()], stamp: 0, moved: vec![], passed: vec![] };
        let mut trial = self.current.order.clone();
        let mut spread = Spread::new(region);
        let mut current_spread = spread.of(&trial);
        let hot = HOT + CROWDED_HEAT * self.crowding / CROWDED;
        for number in range {
            if number % REPORT_EVERY == REPORT_EVERY - 1 {
                progress.inc(REPORT_EVERY * trial.len() as u64);
            }
            if self.best.cost.total == 0 {
                continue;
            }
            if number % 64 == 0 && region.carried.is_some() {
                self.current = Schedule::settled(&mut simulator, trial.clone(), self.current.boundary.clone());
            }
            let Some(window) = mover.shift(&mut trial, &mut self.random) else { continue };
            let cost = simulator.price(&trial, &self.current.boundary);
            let cooled = |first: u64, last: u64| first - (first - last) * number / moves;
            let weight = cooled(FIRST_WEIGHT, LAST_WEIGHT) * self.crowding / CROWDED;
            let trial_spread = if weight == 0 { current_spread } else { spread.of(&trial) };
            let energy = |cost: Price, spread: u32| cost.total + spread * weight as u32 / FULL_SPREAD;
            let limit = energy(self.current.cost, current_spread) + tolerance(&mut self.random, cooled(hot, COLD));
            if energy(cost, trial_spread) <= limit {
                self.current.order[window.clone()].copy_from_slice(&trial[window]);
                (self.current.cost, current_spread) = (cost, trial_spread);
                if cost < self.best.cost {
                    self.best = self.current.clone();
                }
            } else {
                trial[window.clone()].copy_from_slice(&self.current.order[window]);
            }
        }
    }
}

/// Exponentially distributed about the temperature, through a piecewise linear logarithm.
fn tolerance(random: &mut Xoshiro256PlusPlus, temperature: u64) -> u32 {
    let bits = random.next_u64();
    let log2_in_256ths = 256 * u64::from(bits.leading_zeros()) + (bits & 255);
    const LN_2_IN_256THS: u64 = 177;
    ((log2_in_256ths * LN_2_IN_256THS * temperature * u64::from(CYCLE)) >> 24) as u32
}

struct Mover<'a> {
    region: &'a Region,
    /// The instructions that the moving ones may not pass carry the current stamp.
    marks: Vec<u32>,
    stamp: u32,
    moved: Vec<Id>,
    passed: Vec<Id>,
}

impl Mover<'_> {
    /// Gives the positions that changed, if any did.
    fn shift(&mut self, order: &mut [Id], random: &mut Xoshiro256PlusPlus) -> Option<std::ops::Range<usize>> {
        let start = below(random, order.len());
        let length = if below(random, 2) == 0 { 1 } else { 1 + below(random, (order.len() / 20).max(10)) };
        let scale = 2 << below(random, order.len().ilog2().max(7) as usize);
        let (distance, goes_up) = (1 + below(random, scale), below(random, 2) == 0);
        let end = (start + length).min(order.len());
        let window =
            if goes_up { start.saturating_sub(distance)..end } else { start..(end + distance).min(order.len()) };
        let ties = if goes_up { &self.region.predecessors } else { &self.region.successors };
        let insts = &mut order[window.clone()];
        if goes_up {
            insts.reverse();
        }
        self.stamp += 1;
        self.moved.clear();
        self.passed.clear();
        for (index, &inst) in insts.iter().enumerate() {
            if index < end - start || self.marks[usize::from(inst)] == self.stamp {
                ties[usize::from(inst)].iter().for_each(|&tied| self.marks[usize::from(tied)] = self.stamp);
                self.moved.push(inst);
            } else {
                self.passed.push(inst);
            }
        }
        insts[..self.passed.len()].copy_from_slice(&self.passed);
        insts[self.passed.len()..].copy_from_slice(&self.moved);
        if goes_up {
            insts.reverse();
        }
        (!self.passed.is_empty()).then_some(window)
    }
}
