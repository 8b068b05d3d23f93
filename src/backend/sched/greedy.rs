//! Greedy spilling for a given order (Belady; Stoffelen): when no register is free, the value whose next use is
//! furthest away gives up its own. Each value then gets the cheapest supplies that fit beside the others', which finds
//! the rematerialisations and groups the loads.

use super::ledger::Ledger;
use super::moves::Mover;
use super::plan::{Id, Mention, Plan, Supply};
use super::region::{FAR, Producer, Region, RegionValue};
use super::supply::{kept, plain_reload};
use crate::backend::regalloc::eviction_priority;
use crate::target::abi::REGISTER_COUNT;

/// An iteration starts with the registers that the last one left, so a few are played, towards a steady state.
const ITERATIONS: usize = 3;

pub fn spill_greedily(region: &Region, order: &[Id]) -> Plan {
    let mut ledger = Ledger::new(region, order);
    let values = || (0..).zip(&region.values);
    let mut entering: Vec<Id> = values().filter(|(_, data)| data.may_enter_in_register).map(|(id, _)| id).collect();
    let mut is_kept = kept_gaps(&ledger, &entering);
    for _ in 1..if region.is_loop { ITERATIONS } else { 0 } {
        let held = region.links.iter().filter(|link| is_kept[region.value(link.new).mentions.end - 1]);
        entering = held.map(|link| link.old).collect();
        is_kept = kept_gaps(&ledger, &entering);
    }
    for (value, data) in values() {
        for gap in data.mentions.clone() {
            let decided = match is_kept[gap] {
                _ if gap == data.mentions.start => Mention { supply: Supply::Defined, ..ledger.mentions[gap] },
                true => kept(&ledger, gap),
                false => plain_reload(&ledger, value, gap),
            };
            ledger.book(value, gap, decided);
        }
    }
    ledger.settle_all();
    let mut mover = Mover::new(ledger);
    mover.resupply_all();
    mover.ledger.plan()
}

/// By mention, whether the value keeps its register through the gap before it.
fn kept_gaps(ledger: &Ledger, entering: &[Id]) -> Vec<bool> {
    let region = ledger.region;
    let is_stored = |value: &RegionValue| match value.producer {
        Producer::Inst(_) => value.is_reloadable(),
        _ => value.is_invariant || !value.may_enter_in_register,
    };
    let mut walk = Walk {
        ledger,
        next: region.values.iter().map(|value| value.mentions.start + 1).collect(),
        is_stored: region.values.iter().map(is_stored).collect(),
        held: Vec::new(),
        is_kept: vec![false; ledger.mentions.len()],
    };
    entering.iter().for_each(|&value| walk.hold(value));
    for (at, &inst) in ledger.order.iter().enumerate().skip(1) {
        let inst = region.inst(inst);
        let (uses, defs) = (inst.uses.get(), inst.defs.get());
        walk.held.retain(|value| !uses.contains(value));
        walk.make_room(uses.len() + usize::from(inst.scratch), at);
        for &used in uses {
            walk.next[usize::from(used)] += 1;
            walk.hold(used);
        }
        walk.make_room(defs.len(), at);
        defs.iter().for_each(|&def| walk.hold(def));
    }
    walk.is_kept
}

struct Walk<'a> {
    ledger: &'a Ledger<'a>,
    /// By value, its next mention.
    next: Vec<usize>,
    /// Giving up its register needs no store.
    is_stored: Vec<bool>,
    held: Vec<Id>,
    is_kept: Vec<bool>,
}

impl Walk<'_> {
    fn hold(&mut self, value: Id) {
        let gap = self.next[usize::from(value)];
        if self.ledger.region.value(value).mentions.contains(&gap) {
            self.held.push(value);
            self.is_kept[gap] = true;
        }
    }

    /// A use after the region is as far as the next iteration's first, or as whatever follows has it.
    fn next_use(&self, value: Id) -> u32 {
        let (ledger, region) = (self.ledger, self.ledger.region);
        let at = ledger.at(self.next[usize::from(value)]) as u32;
        if at as usize + 1 < ledger.order.len() {
            return at;
        }
        let links = region.value(value).links.iter().map(|&link| region.links[usize::from(link)]);
        let olds =
            links.filter(|link| region.is_loop && link.new == value).map(|link| &region.value(link.old).mentions);
        let again = olds.map(|all| if all.len() > 1 { at + ledger.at(all.start + 1) as u32 } else { FAR }).min();
        again.unwrap_or(region.value(value).beyond.max(at))
    }

    fn make_room(&mut self, registers: usize, at: usize) {
        while self.held.len() + registers > REGISTER_COUNT {
            let priority = |&index: &usize| {
                let value = self.held[index];
                eviction_priority(self.next_use(value) - at as u32, self.is_stored[usize::from(value)])
            };
            let victim = (0..self.held.len()).max_by_key(priority).expect("no instruction has fourteen operands");
            let victim = usize::from(self.held.swap_remove(victim));
            (self.is_kept[self.next[victim]], self.is_stored[victim]) = (false, true);
        }
    }
}
