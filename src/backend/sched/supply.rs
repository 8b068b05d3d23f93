//! Chooses the cheapest supplies for one value's undecided gaps, with all else as it is.
//!
//! A register can be had even where all are taken, for a *toll* at each such point. So a gap is kept if its tolls come
//! to less than a restore, and a load joins an earlier run if they come to less than starting one.

use std::ops::Range;

use smallvec::SmallVec;

use super::ledger::Ledger;
use super::plan::{CYCLE, Id, Mention, Restore, Supply};
use super::region::{Link, Producer, Rematerialisation};

/// How many instructions early a restore may be.
const FURTHEST_HOIST: usize = 24;

/// For how many instructions a dead value may be held for a rematerialisation.
const LONGEST_HOLD: usize = 24;

/// No gap is worth more tolls than this.
const DEAREST: i32 = 8 * CYCLE;

#[derive(Clone, Copy)]
pub struct Terms {
    toll: i32,
    /// The full points whose tolls come to `DEAREST`.
    enough: i32,
    /// What keeping a gap is worth beyond its price. A search varies that, to try what does not pay at once.
    pub bias: i32,
}

impl Terms {
    /// They allow no pressure beyond the registers that there are.
    pub const STRICT: Self = Self::new(2 * DEAREST);

    pub const fn new(toll: i32) -> Self {
        Self { toll, enough: DEAREST / toll + 1, bias: 0 }
    }
}

#[derive(Clone, Copy)]
struct Offer {
    supply: Supply,
    /// The gap's own price.
    price: i32,
    /// With its tolls, and what it will add to a seam or a link.
    total: i32,
}

const NO_OFFER: Offer = Offer { supply: Supply::Undecided, price: 0, total: i32::MAX / 1024 };

fn cheaper(a: Offer, b: Offer) -> Offer {
    if b.total < a.total { b } else { a }
}

/// Books the gaps, which are neighbours and in order.
pub fn supply(ledger: &mut Ledger, value: Id, mut gaps: Range<usize>, terms: Terms) {
    if gaps.start == ledger.region.value(value).mentions.start {
        ledger.book(value, gaps.start, Mention { supply: Supply::Defined, price: 0, ..ledger.mentions[gaps.start] });
        gaps.start += 1;
    }
    let chooser = Chooser { ledger, value, terms };
    // Of each gap: the best offer that needs no spill slot, and the best of all.
    let offers: SmallVec<[[Offer; 2]; 8]> = gaps.clone().map(|gap| chooser.offers(gap)).collect();
    let gain: i32 = offers.iter().map(|[unspilled, any]| (unspilled.total - any.total).min(2 * DEAREST)).sum();
    let spills = gain > 0 && gain > chooser.store_price(offers[0][1].supply, gaps.start);
    for (gap, offers) in gaps.zip(offers) {
        let Offer { supply, price, .. } = offers[usize::from(spills)];
        ledger.book(value, gap, Mention { supply, price: price as u16, ..ledger.mentions[gap] });
    }
}

/// A reload just before its use, which takes no register that the use does not.
pub fn plain_reload(ledger: &Ledger, value: Id, gap: usize) -> Mention {
    let chooser = Chooser { ledger, value, terms: Terms::STRICT };
    let Offer { supply, price, .. } = chooser.reload(gap, ledger.at(gap));
    Mention { supply, price: price as u16, ..ledger.mentions[gap] }
}

pub fn kept(ledger: &Ledger, gap: usize) -> Mention {
    Mention { supply: Supply::Kept, price: copy_price(ledger, gap) as u16, ..ledger.mentions[gap] }
}

/// Of a value that lives through a gap, if the mention before that overwrites it.
fn copy_price(ledger: &Ledger, gap: usize) -> i32 {
    ledger.region.prices.operation * i32::from(ledger.mentions[gap - 1].overwrites)
}

struct Chooser<'a> {
    ledger: &'a Ledger<'a>,
    value: Id,
    terms: Terms,
}

impl Chooser<'_> {
    fn tolls(&self, points: Range<usize>) -> i32 {
        self.terms.toll * self.ledger.core.full(points, self.terms.enough)
    }

    /// What using the spill slot adds, if the first of the undecided gaps would get this supply.
    fn store_price(&self, first: Supply, gap: usize) -> i32 {
        let (ledger, data) = (self.ledger, self.ledger.region.value(self.value));
        let is_stored = ledger.tallies[usize::from(self.value)].reloads > 0 || ledger.leaves_spilled(self.value);
        let is_parameter = ledger.region.is_loop && data.producer == Producer::LiveIn && !data.is_invariant;
        let starts_unstored = match is_parameter && gap == data.mentions.start + 1 {
            true => first == Supply::Kept,
            false => ledger.starts_unstored(self.value),
        };
        if starts_unstored && !is_stored { ledger.region.prices.transfer + self.terms.bias } else { 0 }
    }

    fn offers(&self, gap: usize) -> [Offer; 2] {
        let (ledger, data) = (self.ledger, self.ledger.region.value(self.value));
        let (previous, at) = (ledger.at(gap - 1), ledger.at(gap));
        let is_exit = at + 1 == ledger.order.len();
        let mut best = NO_OFFER;
        if previous > 0 || data.may_enter_in_register {
            let (price, points) = (copy_price(ledger, gap), ledger.gap_start(gap)..2 * at + usize::from(is_exit));
            let links = if previous == 0 || is_exit { self.link_prices(previous == 0, is_exit) } else { 0 };
            best = Offer { supply: Supply::Kept, price, total: price + links + self.tolls(points) - self.terms.bias };
        }
        if best.total < ledger.region.prices.operation && !is_exit {
            return [best; 2];
        }
        // The best seam for what is not a load, and for a load.
        let mut places = [None; 2];
        let mut place = |is_load: bool| *places[usize::from(is_load)].get_or_insert_with(|| self.place(gap, is_load));
        for (index, remat) in (0..).zip(&data.remats).filter(|(_, remat)| self.may_suit(remat, at)) {
            best = cheaper(best, self.rematerialisation(gap, place(remat.is_load), index, remat).unwrap_or(NO_OFFER));
        }
        [best, cheaper(best, self.reload(gap, if is_exit { at } else { place(self.loads()) }))]
    }

    /// A quick test, which most fail: the operands exist by a position, and are not long dead.
    fn may_suit(&self, remat: &Rematerialisation, at: usize) -> bool {
        let (ledger, region) = (self.ledger, self.ledger.region);
        let is_alive = |all: &Range<usize>| ledger.at(all.start) < at && ledger.at(all.end - 1) + LONGEST_HOLD >= at;
        remat.operands.get().iter().all(|&operand| is_alive(&region.value(operand).mentions))
    }

    /// What keeping a gap at a loop's start or end adds to its links, over not keeping it.
    fn link_prices(&self, is_first: bool, is_last: bool) -> i32 {
        let (ledger, region) = (self.ledger, self.ledger.region);
        let links = region.value(self.value).links.iter().map(|&link| region.links[usize::from(link)]);
        let price = |Link { old, new }: Link| {
            let store = region.prices.transfer * i32::from(old != new);
            match (is_first && old == self.value, is_last && new == self.value) {
                (true, false) if ledger.leaves_spilled(new) => region.prices.late_load,
                (true, false) => -store,
                (false, true) if ledger.enters_in_register(old) => -region.prices.late_load,
                (false, true) => store,
                _ => 0,
            }
        };
        if region.is_loop { links.map(price).sum() } else { 0 }
    }

    /// Whether a reload reads memory.
    fn loads(&self) -> bool {
        match self.ledger.region.value(self.value).producer {
            Producer::Immediate => false,
            Producer::Literal => true,
            Producer::Inst(_) | Producer::LiveIn => !self.ledger.tallies[usize::from(self.value)].in_fpu,
        }
    }

    /// Whether a load in the seam at a position pipelines with another.
    fn has_run(&self, at: usize) -> bool {
        let Ledger { region, order, seams, .. } = self.ledger;
        seams[usize::from(order[at])].loads > 0 || region.inst(order[at]).is_load || region.inst(order[at - 1]).is_load
    }

    /// The position of the best seam for a restore: its use's own, or the nearest at which nothing waits.
    fn place(&self, gap: usize, is_load: bool) -> usize {
        let (ledger, at) = (self.ledger, self.ledger.at(gap));
        let own = self.restore(gap, at, is_load).total;
        if own == 0 {
            return at;
        }
        let mut tolls = 0;
        for seam in (at.saturating_sub(FURTHEST_HOIST).max(ledger.at(gap - 1) + 1)..at).rev() {
            tolls += self.terms.toll * ledger.core.full_around(seam);
            if tolls >= own {
                break;
            }
            if (!is_load || self.has_run(seam)) && ledger.seams[usize::from(ledger.order[seam])].has_room() {
                return seam;
            }
        }
        at
    }

    /// What a restore costs for its place alone.
    fn restore(&self, gap: usize, place: usize, is_load: bool) -> Offer {
        let (ledger, prices, at) = (self.ledger, &self.ledger.region.prices, self.ledger.at(gap));
        let price = prices.address_stall * i32::from(place == at && ledger.mentions[gap].is_address);
        let start = prices.load_start * i32::from(is_load && !self.has_run(place));
        let restore = Restore { before: ledger.order[place], remat: None, is_load, holds: [None; 2] };
        Offer { supply: Supply::Restored(restore), price, total: price + start + self.tolls(2 * place..2 * at) }
    }

    fn reload(&self, gap: usize, place: usize) -> Offer {
        let (region, data) = (self.ledger.region, self.ledger.region.value(self.value));
        let (offer, own) = match data.producer {
            _ if self.ledger.mentions[gap].inst == region.exit() => {
                let load = region.prices.late_load * i32::from(data.is_needed_at_exit);
                (Offer { supply: Supply::Spilled, price: 0, total: 0 }, load)
            }
            Producer::Immediate => (self.restore(gap, place, false), region.prices.operation),
            _ => (self.restore(gap, place, self.loads()), region.prices.transfer),
        };
        let own = own + copy_price(self.ledger, gap);
        Offer { price: offer.price + own, total: offer.total + own, ..offer }
    }

    fn rematerialisation(&self, gap: usize, place: usize, index: u8, remat: &Rematerialisation) -> Option<Offer> {
        let (ledger, prices) = (self.ledger, &self.ledger.region.prices);
        if remat.blockers.iter().any(|&store| ledger.position(store) < place) {
            return None;
        }
        let (mut holds, mut tolls) = ([None; 2], 0);
        for (hold, &operand) in holds.iter_mut().zip(remat.operands.get()) {
            let (all, next) = (&ledger.region.value(operand).mentions, ledger.mention_from(operand, place));
            let last = ledger.mentions[next.checked_sub(1).filter(|&last| last >= all.start)?];
            match all.contains(&next).then(|| ledger.mentions[next].supply) {
                Some(Supply::Kept) => {}
                Some(Supply::Restored(restore)) if ledger.position(restore.before) < place => {}
                _ if last.overwrites || last.inst == ledger.region.entry() => return None,
                _ => {
                    *hold = Some(last.inst);
                    tolls += self.tolls(2 * ledger.position(last.inst) + 1..2 * place);
                }
            }
        }
        let Offer { price, total, .. } = self.restore(gap, place, remat.is_load);
        let restore = Restore { before: ledger.order[place], remat: Some(index), is_load: remat.is_load, holds };
        let own = if remat.is_load { prices.transfer } else { prices.operation };
        Some(Offer { supply: Supply::Restored(restore), price: price + own, total: total + own + tolls })
    }
}
