//! The changes that the search makes to a plan. Each opens the gaps that it can affect, and has them supplied anew.

use std::ops::Range;

use super::ledger::Ledger;
use super::plan::{Id, Supply};
use super::supply::{Terms, supply};

/// A shift in which more instructions pass as many others takes long to price, and hardly ever stays.
const MOST_LIFTED: usize = 12;

/// Some neighbouring instructions go up or down by a distance, with whatever they depend on there.
pub struct Shift {
    pub start: usize,
    pub length: usize,
    pub distance: usize,
    pub goes_up: bool,
}

pub struct Mover<'a> {
    pub ledger: Ledger<'a>,
    /// Each value with its undecided gaps.
    opened: Vec<(Id, Range<usize>)>,
    /// A marked instruction carries the current stamp.
    marks: Vec<u64>,
    stamp: u64,
    moved: Vec<Id>,
    passed: Vec<Id>,
}

impl<'a> Mover<'a> {
    pub fn new(ledger: Ledger<'a>) -> Self {
        Self { marks: vec![0; ledger.order.len()], ledger, opened: vec![], stamp: 0, moved: vec![], passed: vec![] }
    }

    /// Supplies all of a value's gaps anew, if asked with its spill slot in the other place.
    pub fn resupply(&mut self, value: Id, changes_slot: bool, terms: Terms) {
        self.open_value(value, 0..self.ledger.order.len());
        self.open_rematerialisations();
        if changes_slot && self.may_be_in_fpu(value) {
            self.ledger.tallies.edit(value.into()).in_fpu ^= true;
        }
        self.supply_opened(terms, !changes_slot);
    }

    /// Leaves a plan that needs no more registers than there are.
    pub fn resupply_all(&mut self) {
        for value in 0..self.ledger.region.values.len() as Id {
            self.resupply(value, false, Terms::STRICT);
            self.ledger.commit();
        }
    }

    /// Gives whether the order has changed.
    pub fn shift(&mut self, shift: Shift, terms: Terms) -> bool {
        let Some(window) = self.divide(&shift) else { return false };
        // Each group keeps its own order, so it is enough to look at the smaller.
        let (mut lifted, mut rest) = (std::mem::take(&mut self.moved), std::mem::take(&mut self.passed));
        let lifts_moved = lifted.len() <= rest.len();
        if !lifts_moved {
            std::mem::swap(&mut lifted, &mut rest);
        }
        self.stamp += 1;
        lifted.iter().for_each(|&inst| self.lift(inst, &window));
        self.open_rematerialisations();

        // Both lists run in the direction of the shift.
        let (first, second) = if lifts_moved { (&mut rest, &lifted) } else { (&mut lifted, &rest) };
        first.extend_from_slice(second);
        if shift.goes_up {
            first.reverse();
        }
        self.ledger.reorder(window.start, first, |inst| self.marks[usize::from(inst)] == self.stamp);
        (self.moved, self.passed) = (lifted, rest);
        self.opened.iter().for_each(|(_, gaps)| self.ledger.sort(gaps.clone()));
        self.supply_opened(terms, true);
        true
    }

    /// Sorts the instructions that a shift involves into `moved` and `passed`, and gives their positions, unless
    /// it would change nothing or too much.
    fn divide(&mut self, &Shift { start, length, distance, goes_up }: &Shift) -> Option<Range<usize>> {
        let Ledger { region, order, .. } = &self.ledger;
        let end = (start + length).min(order.len() - 1);
        let (window, ties) = match goes_up {
            true => (start.saturating_sub(distance).max(1)..end, &region.predecessors),
            false => (start..(end + distance).min(order.len() - 1), &region.successors),
        };
        self.stamp += 1;
        self.moved.clear();
        self.passed.clear();
        for index in 0..window.len() {
            let inst = order[if goes_up { window.end - 1 - index } else { window.start + index }];
            if index < end - start || self.marks[usize::from(inst)] == self.stamp {
                ties[usize::from(inst)].iter().for_each(|&tied| self.marks[usize::from(tied)] = self.stamp);
                self.moved.push(inst);
            } else {
                self.passed.push(inst);
            }
            if self.moved.len().min(self.passed.len()) > MOST_LIFTED {
                return None;
            }
        }
        (!self.passed.is_empty()).then_some(window)
    }

    /// Opens every gap that depends on where in the window an instruction is.
    fn lift(&mut self, inst: Id, window: &Range<usize>) {
        self.marks[usize::from(inst)] = self.stamp;
        let data = self.ledger.region.inst(inst);
        for &value in data.uses.get().iter().chain(data.defs.get()) {
            self.open_value(value, window.clone());
        }
        while let Some(&value) = self.ledger.seams[usize::from(inst)].hoisted().last() {
            self.open_value(value, window.clone());
        }
        for &value in &data.blocks {
            if self.ledger.tallies[usize::from(value)].remats > 0 {
                self.open_value(value, window.clone());
            }
        }
    }

    /// Opens a value's gaps that reach into a window, unless they are open.
    fn open_value(&mut self, value: Id, window: Range<usize>) {
        let (end, ledger) = (self.ledger.region.value(value).mentions.end, &mut self.ledger);
        let first = ledger.mention_from(value, window.start);
        if first < end && ledger.mentions[first].supply != Supply::Undecided {
            let last = (first..end).find(|&gap| ledger.at(gap) >= window.end).unwrap_or(end - 1);
            (first..=last).for_each(|gap| ledger.open(value, gap));
            self.opened.push((value, first..last + 1));
        }
    }

    /// Opens the rematerialisations that count on an operand in an open gap, and in turn those that count on them.
    fn open_rematerialisations(&mut self) {
        let (ledger, mut next) = (&mut self.ledger, 0);
        while let Some((operand, gaps)) = self.opened.get(next).cloned() {
            next += 1;
            let data = ledger.region.value(operand);
            for &value in &data.dependents {
                if ledger.tallies[usize::from(value)].remats == 0 {
                    continue;
                }
                let from = if gaps.start == data.mentions.start { 0 } else { ledger.at(gaps.start - 1) };
                let to = if gaps.end == data.mentions.end { usize::MAX } else { ledger.at(gaps.end - 1) };
                let own = ledger.region.value(value);
                for gap in own.mentions.clone() {
                    if let Supply::Restored(restore) = ledger.mentions[gap].supply
                        && restore.remat.is_some_and(|at| own.remats[usize::from(at)].operands.get().contains(&operand))
                        && (from..=to).contains(&ledger.position(restore.before))
                    {
                        ledger.open(value, gap);
                        self.opened.push((value, gap..gap + 1));
                    }
                }
            }
        }
    }

    fn may_be_in_fpu(&self, value: Id) -> bool {
        self.ledger.region.fpu_slots > 0 && !self.ledger.region.value(value).is_constant()
    }

    fn supply_opened(&mut self, terms: Terms, picks_slots: bool) {
        for index in 0..self.opened.len() {
            let (value, gaps) = self.opened[index].clone();
            if picks_slots && self.may_be_in_fpu(value) {
                self.ledger.pick_slot(value);
            }
            supply(&mut self.ledger, value, gaps, terms);
        }
        self.opened.drain(..).for_each(|(value, _)| self.ledger.settle(value));
    }
}
