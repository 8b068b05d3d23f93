//! The part of the price that depends on a value as a whole: its spill slot, and how it goes round a loop.

use std::ops::Range;

use super::Ledger;
use crate::backend::sched::plan::{Id, Supply};
use crate::backend::sched::region::{Link, Producer};

/// The FPU's registers are counted once for so many instructions. Slots are packed later, so that need not be exact.
pub const FPU_GRAIN: usize = 8;

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub reloads: u16,
    pub remats: u16,
    pub in_fpu: bool,
    pub is_stored: bool,
    /// Where it takes one of the FPU's registers.
    fpu_span: (u16, u16),
}

impl Tally {
    pub fn takes_fpu_slot(&self) -> bool {
        self.fpu_span.1 > 0
    }
}

impl Ledger<'_> {
    pub fn enters_in_register(&self, value: Id) -> bool {
        self.region.value(value).enters_in_register(&self.mentions)
    }

    pub fn leaves_spilled(&self, value: Id) -> bool {
        self.mentions[self.region.value(value).mentions.end - 1].supply == Supply::Spilled
    }

    /// Whether a reload of a value needs a store in this region.
    pub fn starts_unstored(&self, value: Id) -> bool {
        let data = self.region.value(value);
        match data.producer {
            Producer::Inst(_) => true,
            Producer::LiveIn if self.region.is_loop => !data.is_invariant && self.enters_in_register(value),
            Producer::LiveIn => data.may_enter_in_register,
            Producer::Immediate | Producer::Literal => false,
        }
    }

    /// Where a value would take one of the FPU's registers.
    fn fpu_span(&self, value: Id) -> Range<usize> {
        let all = &self.region.value(value).mentions;
        self.at(all.start) / FPU_GRAIN..self.at(all.end - 1) / FPU_GRAIN + 1
    }

    /// Gives a value that has no spill slot yet one in the FPU, if that has room.
    pub fn pick_slot(&mut self, value: Id) {
        let tally = self.tallies[usize::from(value)];
        if tally.reloads == 0 && !tally.takes_fpu_slot() {
            self.tallies.edit(value.into()).in_fpu = self.fpu.full(self.fpu_span(value), 1) == 0;
        }
    }

    /// Prices a value's store and its links, once its gaps are booked.
    pub fn settle(&mut self, value: Id) {
        let (region, old) = (self.region, self.tallies[usize::from(value)]);
        let has_slot = old.reloads > 0 || self.leaves_spilled(value);
        let is_stored = has_slot && self.starts_unstored(value);
        let span = if has_slot && old.in_fpu { self.fpu_span(value) } else { 0..0 };
        let fpu_span = (span.start as u16, span.end as u16);
        if (is_stored, fpu_span) != (old.is_stored, old.fpu_span) {
            self.price += region.prices.transfer * (i32::from(is_stored) - i32::from(old.is_stored));
            self.fpu.change(old.fpu_span.0.into()..old.fpu_span.1.into(), false);
            self.fpu.change(span, true);
            *self.tallies.edit(value.into()) = Tally { is_stored, fpu_span, ..old };
        }
        for &link in &region.value(value).links {
            let price = self.link_price(region.links[usize::from(link)]);
            self.price += price - std::mem::replace(self.link_prices.edit(link.into()), price);
        }
    }

    pub fn settle_all(&mut self) {
        (0..self.region.values.len() as Id).for_each(|value| self.settle(value));
        self.commit();
    }

    fn link_price(&self, Link { old, new }: Link) -> i32 {
        let (region, prices) = (self.region, &self.region.prices);
        // If the two overlap they cannot share a register, or a slot, and one is copied to the other.
        let overlaps = old != new && self.at(region.value(new).mentions.start) < self.last_use(old);
        match (self.enters_in_register(old), !self.leaves_spilled(new)) {
            _ if !region.is_loop => prices.operation * i32::from(overlaps),
            (true, true) => prices.operation * i32::from(overlaps),
            (true, false) => prices.late_load,
            (false, true) => prices.transfer * i32::from(old != new),
            (false, false) => (prices.late_load + prices.transfer) * i32::from(overlaps),
        }
    }

    fn last_use(&self, value: Id) -> usize {
        self.at(self.region.value(value).mentions.end - 1)
    }
}
