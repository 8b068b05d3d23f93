//! The rescheduling of Stoffelen's "Instruction Scheduling and Register Allocation on ARM Cortex-M" (2016).
//!
//! *Push up* moves each reader of a value towards its definition, stopping at another reader. *Push down* moves each
//! definition to just before its first reader. The two passes first take turns on the whole region, starting with
//! either. From the order that spills best, each push is then tried alone, and kept unless it does harm.

use super::greedy::spill_greedily;
use super::ledger::Ledger;
use super::moves::{Mover, Shift};
use super::plan::{CYCLE, Id, Plan};
use super::region::{Producer, Region, RegionValue};
use super::supply::Terms;

/// How many passes follow each other, from either start.
const PASSES: usize = 3;

/// The toll in each round of single pushes.
const TOLLS: [i32; 3] = [CYCLE / 32, CYCLE / 16, 3 * CYCLE / 32];

pub fn best_order(region: &Region) -> Plan {
    let plan = |order: &[Id]| spill_greedily(region, &[&[region.entry()], order, &[region.exit()]].concat());
    let written: Vec<Id> = (0..region.len() as Id).collect();
    let mut best = plan(&written);
    if best.spills == 0 {
        return best;
    }
    let mut readers: Vec<Vec<Id>> = vec![Vec::new(); region.values.len()];
    for (inst, data) in (0..).zip(&region.insts) {
        data.uses.get().iter().for_each(|&used| readers[usize::from(used)].push(inst));
    }
    for starts_up in [false, true] {
        let mut order = Reordering::new(region, &written);
        for goes_up in [starts_up, !starts_up].into_iter().cycle().take(PASSES) {
            if goes_up {
                let variables = region.values.iter().zip(&mut readers).filter(|(value, _)| !value.is_constant());
                variables.for_each(|(_, readers)| order.push_up(readers));
            } else {
                let producer =
                    |value: &RegionValue| if let Producer::Inst(inst) = value.producer { Some(inst) } else { None };
                region.values.iter().rev().filter_map(producer).for_each(|producer| order.push_down(producer));
            }
            best = best.or_cheaper(plan(&order.insts));
        }
    }
    if best.spills > 0 { push_singly(region, best) } else { best }
}

fn push_singly(region: &Region, mut best: Plan) -> Plan {
    let mut mover = Mover::new(Ledger::of(region, &best));
    for toll in TOLLS {
        for goes_up in [true, false] {
            for value in &region.values {
                for mention in value.mentions.clone() {
                    let Some(shift) = push(&mover.ledger, value, mention, goes_up) else { continue };
                    let before = mover.ledger.energy(toll);
                    mover.shift(shift, Terms::new(toll));
                    mover.ledger.keep_if(mover.ledger.energy(toll) <= before);
                }
            }
        }
        best = best.or_cheaper(spill_greedily(region, &mover.ledger.order));
    }
    best
}

/// A reader goes up to the mention before it, and a definition down to its first reader.
fn push(ledger: &Ledger, value: &RegionValue, mention: usize, goes_up: bool) -> Option<Shift> {
    let start = ledger.at(mention);
    let is_pushed = (mention == value.mentions.start) != goes_up && (1..=ledger.region.len()).contains(&start);
    let neighbour = value.neighbour(mention, goes_up).filter(|_| is_pushed)?;
    let distance = ledger.at(neighbour).abs_diff(start).checked_sub(1)?;
    Some(Shift { start, length: 1, distance, goes_up })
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
