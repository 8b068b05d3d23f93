//! A plan with its price, kept up to date as parts of it change.
//!
//! The instruction at position p has two points, 2p before it and 2p + 1 after it. Each gap's supply takes a register
//! at some points, and has a price. So a move *opens* the gaps that it may change, which takes them off the books,
//! reorders, and books new supplies for them. Its time depends on how far it moves, and not on the region's length.
//!
//! The price has these parts:
//!
//! | | |
//! |---|---|
//! | a gap | its reload or rematerialisation, or the copy of an operand that is overwritten |
//! | a seam | what the timing model charges for starting a run of loads, a late address or an IT block |
//! | a value | the one store that all its reloads share |
//! | a link | what it takes for a loop's variable to end an iteration where the next expects it |
//! | the flags | the wide encodings that they force while they are live |
//!
//! Pressure is not limited here, only counted. While a gap is booked, the mentions at its ends keep their order, and a
//! rematerialisation's operands their supplies.

mod journal;
mod pressure;
mod seam;
mod slots;

use std::ops::Range;

use super::plan::{Id, Mention, Plan, Restore, Supply};
use super::region::{Region, RegionInst};
use crate::target::abi::REGISTER_COUNT;
use journal::Journalled;
use pressure::Pressure;
use seam::Seam;
use slots::{FPU_GRAIN, Tally};

pub struct Ledger<'a> {
    pub region: &'a Region,
    pub order: Vec<Id>,
    position: Vec<u16>,
    pub mentions: Journalled<Mention>,
    /// By the instruction that follows.
    pub seams: Journalled<Seam>,
    pub tallies: Journalled<Tally>,
    link_prices: Journalled<i32>,
    pub core: Pressure,
    fpu: Pressure,
    pub price: i32,
    committed_price: i32,
    /// The first position that has been reordered, and the instructions that stood there.
    reordered: (usize, Vec<Id>),
    counts: Vec<u8>,
}

impl<'a> Ledger<'a> {
    /// With every gap undecided.
    pub fn new(region: &'a Region, order: &[Id]) -> Self {
        let mut position = vec![0; order.len()];
        order.iter().zip(0..).for_each(|(&inst, at)| position[usize::from(inst)] = at);
        let mut mentions = region.mentions.clone();
        for value in &region.values {
            mentions[value.mentions.clone()].sort_by_key(|mention| position[usize::from(mention.inst)]);
        }
        let mut ledger = Self {
            region,
            order: order.to_vec(),
            position,
            mentions: Journalled::new(mentions),
            seams: Journalled::new(vec![Seam::default(); order.len()]),
            tallies: Journalled::new(vec![Tally::default(); region.values.len()]),
            link_prices: Journalled::new(vec![0; region.links.len()]),
            core: Pressure::new(2 * order.len(), REGISTER_COUNT as u8),
            fpu: Pressure::new(order.len() / FPU_GRAIN + 1, region.fpu_slots),
            price: 0,
            committed_price: 0,
            reordered: (0, Vec::new()),
            counts: Vec::new(),
        };
        for (at, &inst) in order.iter().enumerate().skip(1) {
            let RegionInst { scratch, flag_slope, .. } = *region.inst(inst);
            // A reader that follows at once costs nothing.
            ledger.price += region.prices.live_flags * i32::from(flag_slope) * (at as i32 - i32::from(flag_slope > 0));
            (0..scratch).for_each(|_| ledger.core.change(2 * at..2 * at + 1, true));
            ledger.edit_seam(inst, |seam| (seam.after, seam.step) = (order[at - 1], scratch as i8));
        }
        ledger
    }

    pub fn of(region: &'a Region, plan: &Plan) -> Self {
        let mut ledger = Self::new(region, &plan.order);
        for (value, data) in (0..).zip(&region.values) {
            ledger.tallies.edit(value.into()).in_fpu = plan.in_fpu[usize::from(value)];
            data.mentions.clone().for_each(|gap| ledger.book(value, gap, plan.mentions[gap]));
        }
        ledger.settle_all();
        ledger
    }

    pub fn plan(&self) -> Plan {
        let is_reload =
            |mention: &&Mention| matches!(mention.supply, Supply::Restored(it) if it.is_load || it.remat.is_none());
        let variables = self.region.values.iter().filter(|value| !value.is_constant());
        let reloads = variables.flat_map(|value| &self.mentions[value.mentions.clone()]).filter(is_reload);
        Plan {
            order: self.order.clone(),
            mentions: self.mentions.to_vec(),
            in_fpu: self.tallies.iter().map(|tally| tally.takes_fpu_slot()).collect(),
            price: self.price,
            spills: (reloads.count() + self.tallies.iter().filter(|tally| tally.is_stored).count()) as u32,
        }
    }

    /// Whether pricing the plan afresh gives what all the changes have added up to.
    pub fn is_sound(&self) -> bool {
        let fresh = Self::of(self.region, &self.plan());
        (fresh.price, fresh.core.excess) == (self.price, self.core.excess)
    }

    pub fn position(&self, inst: Id) -> usize {
        self.position[usize::from(inst)].into()
    }

    /// The position of a mention.
    pub fn at(&self, mention: usize) -> usize {
        self.position(self.mentions[mention].inst)
    }

    /// The first mention of a value at a position or after it; if there is none, the end of its mentions.
    pub fn mention_from(&self, value: Id, position: usize) -> usize {
        let all = self.region.value(value).mentions.clone();
        all.start + self.mentions[all].partition_point(|mention| self.position(mention.inst) < position)
    }

    /// The first point of a gap, at which the value would not be in a register but for being kept.
    pub fn gap_start(&self, gap: usize) -> usize {
        2 * self.at(gap - 1) + 1 + usize::from(self.mentions[gap - 1].is_first)
    }

    pub fn book(&mut self, value: Id, gap: usize, decided: Mention) {
        *self.mentions.edit(gap) = decided;
        self.enter(value, gap, true);
    }

    /// Makes a gap undecided.
    pub fn open(&mut self, value: Id, gap: usize) {
        if self.mentions[gap].supply != Supply::Undecided {
            self.enter(value, gap, false);
            self.mentions.edit(gap).supply = Supply::Undecided;
        }
    }

    #[inline]
    fn enter(&mut self, value: Id, gap: usize, adds: bool) {
        let (Mention { inst, supply, price, .. }, at) = (self.mentions[gap], self.at(gap));
        let sign = if adds { 1 } else { -1 };
        self.price += i32::from(sign) * i32::from(price);
        match supply {
            Supply::Defined if at > 0 => self.core.change(2 * at + 1..2 * at + 2, adds),
            Supply::Kept => self.core.change(self.gap_start(gap)..2 * at + 1, adds),
            Supply::Restored(Restore { before, remat, is_load, holds }) => {
                let seam_at = self.position(before);
                self.core.change(2 * seam_at..2 * at + 1, adds);
                let mut step = sign;
                for &from in holds.iter().flatten() {
                    self.core.change(2 * self.position(from) + 1..2 * seam_at, adds);
                    step -= sign;
                }
                let tally = self.tallies.edit(value.into());
                let count = if remat.is_some() { &mut tally.remats } else { &mut tally.reloads };
                *count = count.wrapping_add_signed(sign.into());
                self.edit_seam(before, |seam| {
                    seam.count(is_load, sign, step);
                    if before != inst {
                        seam.note_hoisted(value, adds);
                    }
                });
            }
            Supply::Undecided | Supply::Defined | Supply::Spilled => {}
        }
    }

    #[inline]
    fn edit_seam(&mut self, before: Id, edit: impl FnOnce(&mut Seam)) {
        let seam = self.seams.edit(before.into());
        edit(seam);
        self.price += seam.reprice(self.region, before);
    }

    /// Puts other instructions at the positions from `first` on. Those that are lifted may have passed any others,
    /// so every gap that ends at them, or is restored in their seams, must be open. The others keep their order.
    pub fn reorder(&mut self, first: usize, insts: &[Id], is_lifted: impl Fn(Id) -> bool) {
        let end = first + insts.len();
        let old = self.core.counts(2 * first..2 * end + 1);
        let entering = |inst: Id, count: u8| count.wrapping_add_signed(-self.seams[usize::from(inst)].step);
        let mut passing = entering(self.order[end], old[2 * insts.len()]);
        self.counts.resize(2 * insts.len(), 0);
        for (index, (&inst, new)) in insts.iter().zip(self.counts.chunks_exact_mut(2)).enumerate().rev() {
            let was = usize::from(std::mem::replace(&mut self.position[usize::from(inst)], (first + index) as u16));
            let (slope, distance) = (self.region.inst(inst).flag_slope, (first + index) as i32 - was as i32);
            self.price += self.region.prices.live_flags * i32::from(slope) * distance;
            if is_lifted(inst) {
                new.copy_from_slice(&[passing.wrapping_add(self.region.inst(inst).scratch), passing]);
            } else {
                new.copy_from_slice(&old[2 * (was - first)..][..2]);
                passing = entering(inst, new[0]);
            }
        }
        self.core.replace(2 * first, &self.counts);
        self.reordered.0 = first;
        self.reordered.1.extend_from_slice(&self.order[first..end]);
        self.order[first..end].copy_from_slice(insts);
        for at in first..=end {
            let (previous, inst) = (self.order[at - 1], self.order[at]);
            if self.seams[usize::from(inst)].after != previous {
                self.edit_seam(inst, |seam| seam.after = previous);
            }
        }
    }

    /// Puts undecided mentions of one value back in order.
    pub fn sort(&mut self, mentions: Range<usize>) {
        for unsorted in mentions.start + 1..mentions.end {
            let (mention, at, mut place) = (self.mentions[unsorted], self.at(unsorted), unsorted);
            while place > mentions.start && self.at(place - 1) > at {
                *self.mentions.edit(place) = self.mentions[place - 1];
                place -= 1;
            }
            if place != unsorted {
                *self.mentions.edit(place) = mention;
            }
        }
    }

    /// The price, with a toll for each register that is lacking at each point.
    pub fn energy(&self, toll: i32) -> i32 {
        if self.core.is_swamped || self.fpu.is_swamped {
            return i32::MAX;
        }
        self.price + toll * (self.core.excess + FPU_GRAIN as i32 * self.fpu.excess)
    }

    /// Ends a move.
    pub fn keep_if(&mut self, stays: bool) {
        if stays { self.commit() } else { self.roll_back() }
    }

    pub fn commit(&mut self) {
        self.mentions.commit();
        self.seams.commit();
        self.tallies.commit();
        self.link_prices.commit();
        self.core.commit();
        self.fpu.commit();
        self.committed_price = self.price;
        self.reordered.1.clear();
    }

    fn roll_back(&mut self) {
        self.mentions.roll_back();
        self.seams.roll_back();
        self.tallies.roll_back();
        self.link_prices.roll_back();
        self.core.roll_back();
        self.fpu.roll_back();
        self.price = self.committed_price;
        for (at, inst) in (self.reordered.0..).zip(self.reordered.1.drain(..)) {
            (self.order[at], self.position[usize::from(inst)]) = (inst, at as u16);
        }
    }
}
