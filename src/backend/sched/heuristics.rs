//! The rescheduling of Stoffelen's "Instruction Scheduling and Register Allocation on ARM Cortex-M" (2016).
//!
//! *Push up* moves each reader of a value towards its definition, stopping at another reader. *Push down* moves each
//! definition to just before its first reader. The best of a few seeded sequences of the two wins.

use rand_xoshiro::Xoshiro256PlusPlus;
use rand_xoshiro::rand_core::SeedableRng;

use super::region::{Id, Producer, Region};
use super::search::{Schedule, below};
use super::simulate::{Boundary, Simulator};

/// Shared among the runs on one region, in instructions.
const WORK: usize = 6000;

pub fn best_order(region: &Region, seed: u64) -> Schedule {
    let mut simulator = Simulator::new(region);
    let written: Vec<Id> = (0..region.insts.len() as Id).collect();
    let mut best = Schedule::settled(&mut simulator, written.clone(), Boundary::first_guess(region));
    let mut readers: Vec<Vec<Id>> = vec![Vec::new(); region.values.len()];
    for (inst, data) in region.insts.iter().enumerate() {
        data.uses.get().iter().for_each(|&used| readers[usize::from(used)].push(inst as Id));
    }
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let runs = (WORK / region.insts.len()).clamp(2, 2 + 2 * best.cost.spills as usize);
    for run in 0..runs {
        if best.cost.spills == 0 {
            break;
        }
        let mut order = Reordering::new(region, if run % 4 == 3 { &best.order } else { &written });
        for pass in run % 2..run % 2 + 4 {
            let mut values: Vec<usize> = (0..region.values.len()).collect();
            if run >= 2 {
                (1..values.len()).for_each(|index| values.swap(index, below(&mut random, index + 1)));
            } else if pass % 2 == 0 {
                values.reverse();
            }
            for value in values {
                match (pass % 2, region.values[value].producer) {
                    (0, Producer::Inst(producer)) => order.push_down(producer),
                    (1, Producer::Inst(_) | Producer::LiveIn) => order.push_up(&mut readers[value]),
                    _ => {}
                }
            }
            let candidate = Schedule::settled(&mut simulator, order.insts.clone(), best.boundary.clone());
            if candidate.cost < best.cost {
                best = candidate;
            }
        }
    }
    best
}

struct Reordering<'a> {
    region: &'a Region,
    insts: Vec<Id>,
    position: Vec<usize>,
}

impl<'a> Reordering<'a> {
    fn new(region: &'a Region, insts: &[Id]) -> Self {
        let mut order = Self { region, insts: insts.to_vec(), position: vec![0; insts.len()] };
        order.renumber(0, insts.len() - 1);
        order
    }

    fn renumber(&mut self, first: usize, last: usize) {
        (first..=last).for_each(|position| self.position[usize::from(self.insts[position])] = position);
    }

    fn push_up(&mut self, readers: &mut [Id]) {
        readers.sort_unstable_by_key(|&reader| self.position[usize::from(reader)]);
        let mut previous = None;
        for &reader in readers.iter() {
            let stops = self.region.predecessors[usize::from(reader)].iter().chain(&previous);
            let to = stops.map(|&stop| self.position[usize::from(stop)] + 1).max().unwrap_or(0);
            let from = self.position[usize::from(reader)];
            self.insts[to..=from].rotate_right(1);
            self.renumber(to, from);
            previous = Some(reader);
        }
    }

    fn push_down(&mut self, producer: Id) {
        let stops = self.region.successors[usize::from(producer)].iter().map(|&stop| self.position[usize::from(stop)]);
        let (from, to) = (self.position[usize::from(producer)], stops.min().unwrap_or(self.insts.len()) - 1);
        self.insts[from..=to].rotate_left(1);
        self.renumber(from, to);
    }
}
