//! Prices an order of a region by the cycles that it adds to the instructions themselves.
//!
//! It plays the allocator's greedy spilling (Belady): when no register is free, the value whose next use is furthest
//! away is evicted. A value that is needed again is rematerialised if the operands for that happen to be in registers.
//! Otherwise it is reloaded, and only then is its store counted. A reload joins the previous run of loads, and so
//! pipelines, if its register has been idle since that run.
//!
//! The penalties for a load that begins a run and for a late address are the timing model's. Unlike the model, it also
//! charges a store whose address has just been loaded.

use super::region::{FAR, Id, NEVER, Producer, Region, RegionValue};
use crate::backend::regalloc::eviction_priority;
use crate::target::abi::REGISTER_COUNT;

/// Costs are in sixteenths of a cycle. Memory traffic counts a little extra, as real memory has wait states.
pub const CYCLE: u32 = 16;
const TRANSFER: u32 = CYCLE + 5;

const NOWHERE: u8 = u8::MAX;
const NO_VALUE: Id = Id::MAX;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Price {
    pub total: u32,
    /// Loads and stores that the program did not ask for.
    pub spills: u32,
}

/// What an order assumes of its surroundings.
#[derive(Clone, PartialEq, Eq)]
pub struct Boundary {
    /// The values that are in registers at the start.
    pub entry: Vec<Id>,
    /// The position of each value's next use after the region.
    pub beyond: Vec<u32>,
}

/// Something that happens just before the instruction at a position.
#[derive(Clone, Copy)]
pub enum SpillEvent {
    Evict(Id),
    Fetch(Id),
    /// With the index of one of the value's rematerialisations.
    Rematerialise(Id, usize),
}

#[derive(Clone, Copy)]
struct ValueStatus {
    next_use: u32,
    /// One past the position at which it was last in a register, and of its last reload.
    touched: u16,
    reloaded: u16,
    register: u8,
    stored: bool,
    /// Giving up its register needs no store.
    is_cheap: bool,
}

pub struct Simulator<'a> {
    region: &'a Region,
    /// The timing model's two penalties. Neither costs bytes.
    address_stall: u32,
    load_start: u32,
    fresh: Vec<ValueStatus>,
    status: Vec<ValueStatus>,
    /// By position, where each operand is used next.
    afterwards: Vec<[u32; 4]>,
    position_of: Vec<u16>,
    outputs: Vec<Id>,
    holder: [Id; REGISTER_COUNT],
    /// One past the position at which each register was last touched, and at which its value arrived.
    touched: [u16; REGISTER_COUNT],
    filled: [u16; REGISTER_COUNT],
    /// A dead value stays usable in a free register until that is taken.
    free: u16,
    /// The position before which the last run of loads ends.
    run: Option<u16>,
    cost: Price,
    victim: Option<Id>,
    pub events: Option<Vec<(u16, SpillEvent)>>,
}

impl Boundary {
    /// The values that come from before the region and are needed soonest.
    pub fn first_guess(region: &Region) -> Self {
        let mut boundary = Self { entry: Vec::new(), beyond: region.values.iter().map(|value| value.beyond).collect() };
        let order: Vec<Id> = (0..region.insts.len() as Id).collect();
        let first_use = boundary.follow_loop(region, &order);
        let is_there =
            |value: &RegionValue| value.producer == Producer::LiveIn || region.carried.is_some() && value.is_constant();
        boundary.entry.extend((0..region.values.len() as Id).filter(|&id| is_there(&region.values[usize::from(id)])));
        boundary.entry.sort_by_key(|&id| first_use[usize::from(id)]);
        boundary.entry.truncate(REGISTER_COUNT);
        boundary
    }

    /// Sets the next uses of what a loop carries round, and gives each value's first use.
    fn follow_loop(&mut self, region: &Region, order: &[Id]) -> Vec<u32> {
        let mut first_use: Vec<u32> = region.values.iter().map(|value| value.beyond).collect();
        for (position, &inst) in order.iter().enumerate().rev() {
            let uses = region.insts[usize::from(inst)].uses.get();
            uses.iter().for_each(|&used| first_use[usize::from(used)] = position as u32);
        }
        let end = order.len() as u32;
        for &(old, new) in region.carried.iter().flatten() {
            if region.values[usize::from(new)].beyond > end {
                self.beyond[usize::from(new)] = end + 1 + first_use[usize::from(old)].min(FAR);
            }
        }
        first_use
    }
}

impl<'a> Simulator<'a> {
    pub fn new(region: &'a Region) -> Self {
        let initial = |value: &RegionValue| {
            let stored = !matches!(value.producer, Producer::Inst(_));
            let mut reloads = value.remats.iter().filter(|remat| region.insts[usize::from(remat.inst)].is_load);
            let is_cheap = stored || reloads.any(|remat| remat.blockers.len() < 2);
            ValueStatus { next_use: NEVER, touched: 0, reloaded: 0, register: NOWHERE, stored, is_cheap }
        };
        let fresh: Vec<ValueStatus> = region.values.iter().map(initial).collect();
        let is_carried = |id: Id| region.carried.iter().flatten().any(|&(_, new)| new == id);
        let is_output = |&id: &Id| {
            let value = &region.values[usize::from(id)];
            value.beyond != NEVER && !value.is_constant() && !is_carried(id)
        };
        let penalty = |cycles: u8| if region.for_size { 0 } else { CYCLE * u32::from(cycles) };
        Self {
            region,
            address_stall: penalty(region.cycles.address_stall),
            load_start: penalty(region.cycles.load_start),
            status: fresh.clone(),
            fresh,
            afterwards: vec![[0; 4]; region.insts.len()],
            position_of: vec![0; region.insts.len()],
            outputs: (0..region.values.len() as Id).filter(is_output).collect(),
            holder: [NO_VALUE; REGISTER_COUNT],
            touched: [0; REGISTER_COUNT],
            filled: [0; REGISTER_COUNT],
            free: 0,
            run: None,
            cost: Price::default(),
            victim: None,
            events: None,
        }
    }

    pub fn price(&mut self, order: &[Id], boundary: &Boundary) -> Price {
        self.start(order, boundary);
        let insts = &self.region.insts;
        let mut previous_result = NO_VALUE;
        for (position, &id) in order.iter().enumerate() {
            let (inst, position) = (&insts[usize::from(id)], position as u16);
            let mut is_adjacent = true;
            for &used in inst.uses.get() {
                if self.status[usize::from(used)].register == NOWHERE {
                    is_adjacent &= !self.restore(used, position);
                }
            }
            for (&used, &next_use) in inst.uses.get().iter().zip(&self.afterwards[usize::from(position)]) {
                let status = &mut self.status[usize::from(used)];
                (status.next_use, status.touched) = (next_use, position + 1);
                self.touched[usize::from(status.register)] = position + 1;
                self.free |= u16::from(next_use == NEVER) << status.register;
            }
            if inst.address_uses > 0 || inst.is_load {
                let stalls =
                    is_adjacent && inst.uses.get()[..usize::from(inst.address_uses)].contains(&previous_result);
                let starts_run = inst.is_load && self.run != Some(position);
                self.cost.total += self.address_stall * u32::from(stalls) + self.load_start * u32::from(starts_run);
                self.run = if inst.is_load { Some(position + 1) } else { self.run };
            }
            if inst.overwrites.is_some_and(|old| self.status[usize::from(old)].next_use != NEVER) {
                self.cost.total += CYCLE;
            }
            let mut locked = 0;
            previous_result = NO_VALUE;
            for &def in inst.defs.get() {
                let register = self.take(position, locked, false);
                self.record(position, None);
                self.put(def, register, position + 1);
                self.free |= u16::from(self.status[usize::from(def)].next_use == NEVER) << register;
                (locked, previous_result) = (locked | 1 << register, def);
            }
        }
        self.finish(boundary);
        self.cost
    }

    fn start(&mut self, order: &[Id], boundary: &Boundary) {
        self.status.copy_from_slice(&self.fresh);
        self.status.iter_mut().zip(&boundary.beyond).for_each(|(status, &beyond)| status.next_use = beyond);
        for (position, &id) in order.iter().enumerate().rev() {
            self.position_of[usize::from(id)] = position as u16;
            let uses = self.region.insts[usize::from(id)].uses.get();
            for (&used, after) in uses.iter().zip(&mut self.afterwards[position]) {
                *after = std::mem::replace(&mut self.status[usize::from(used)].next_use, position as u32);
            }
        }
        (self.holder, self.touched) = ([NO_VALUE; REGISTER_COUNT], [0; REGISTER_COUNT]);
        (self.free, self.run, self.cost) = ((1 << REGISTER_COUNT) - 1, None, Price::default());
        for (register, &value) in boundary.entry.iter().enumerate() {
            self.put(value, register, 0);
            let is_invariant = self.region.carried.as_ref().is_some_and(|carried| carried.contains(&(value, value)));
            let status = &mut self.status[usize::from(value)];
            (status.stored, status.is_cheap) = (is_invariant, is_invariant);
            self.free |= u16::from(status.next_use == NEVER) << register;
        }
    }

    #[inline]
    fn put(&mut self, value: Id, register: usize, time: u16) {
        if let Some(old) = self.status.get_mut(usize::from(self.holder[register])) {
            old.register = NOWHERE;
        }
        (self.holder[register], self.touched[register], self.filled[register]) = (value, time, time);
        self.free &= !(1 << register);
        let status = &mut self.status[usize::from(value)];
        (status.register, status.touched) = (register as u8, time);
    }

    /// A load wants the register that has been idle longest, and anything else leaves it that one.
    #[inline]
    fn take(&mut self, position: u16, locked: u16, for_load: bool) -> usize {
        let mut free = self.free & !locked;
        if free == 0 {
            return self.evict(position, locked);
        }
        let mut best = free.trailing_zeros() as usize;
        loop {
            free &= free - 1;
            if free == 0 {
                return best;
            }
            let other = free.trailing_zeros() as usize;
            if (self.touched[other] < self.touched[best]) == for_load {
                best = other;
            }
        }
    }

    fn evict(&mut self, position: u16, locked: u16) -> usize {
        let mut best = 0;
        for (register, &value) in self.holder.iter().enumerate() {
            let status = &self.status[usize::from(value)];
            let priority = eviction_priority(status.next_use - u32::from(position), status.is_cheap);
            best = best.max(if locked >> register & 1 == 0 { priority << 4 | register as u64 } else { 0 });
        }
        let register = (best & 15) as usize;
        self.victim = Some(self.holder[register]);
        register
    }

    /// An eviction is recorded just before whatever takes the register.
    #[inline]
    fn record(&mut self, position: u16, event: Option<SpillEvent>) {
        if let Some(events) = &mut self.events {
            let eviction = self.victim.take().map(SpillEvent::Evict);
            events.extend(eviction.into_iter().chain(event).map(|event| (position, event)));
        }
    }

    /// Reloads or rematerialises a value. Gives whether that happens straight before the instruction at `position`.
    fn restore(&mut self, value: Id, position: u16) -> bool {
        let region = self.region;
        let data = &region.values[usize::from(value)];
        // The allocator would not evict an operand of this instruction either: its distance is 0.
        let (mut event, mut locked, mut ready) = (SpillEvent::Fetch(value), 0, self.status[usize::from(value)].touched);
        let mut loads = data.producer != Producer::Immediate;
        let usable = data.remats.iter().enumerate().filter(|(_, remat)| {
            remat.operands.get().iter().all(|&operand| self.status[usize::from(operand)].register != NOWHERE)
                && remat.blockers.iter().all(|&blocker| self.position_of[usize::from(blocker)] >= position)
        });
        if let Some((index, remat)) = usable.min_by_key(|(_, remat)| region.insts[usize::from(remat.inst)].is_load) {
            (event, loads) = (SpillEvent::Rematerialise(value, index), region.insts[usize::from(remat.inst)].is_load);
            for &operand in remat.operands.get() {
                let register = usize::from(self.status[usize::from(operand)].register);
                (locked, ready) = (locked | 1 << register, ready.max(self.filled[register]));
                (self.touched[register], self.status[usize::from(operand)].touched) = (position + 1, position + 1);
            }
        } else {
            self.ensure_stored(value);
            self.status[usize::from(value)].reloaded = position + 1;
        }
        // An operand that is dead can give its register to the result.
        let register = self.take(position, locked & !self.free, loads);
        let mut at = position;
        if loads {
            match self.run.filter(|&run| run == position || self.touched[register].max(ready) <= run) {
                Some(run) => at = run,
                None => self.cost.total += self.load_start,
            }
            self.run = Some(at);
            self.cost.spills += u32::from(data.producer != Producer::Literal);
        }
        self.cost.total += if loads || region.for_size { TRANSFER } else { CYCLE };
        self.record(at, Some(event));
        self.put(value, register, position + 1);
        at == position
    }

    fn ensure_stored(&mut self, value: Id) {
        let status = &mut self.status[usize::from(value)];
        if !std::mem::replace(&mut status.stored, true) {
            status.is_cheap = true;
            self.cost.total += TRANSFER;
            self.cost.spills += 1;
        }
    }

    fn charge_load(&mut self) {
        self.cost.total += TRANSFER + CYCLE / 4;
        self.cost.spills += 1;
    }

    fn finish(&mut self, boundary: &Boundary) {
        let region = self.region;
        for index in 0..self.outputs.len() {
            let value = self.outputs[index];
            if self.status[usize::from(value)].register == NOWHERE {
                self.ensure_stored(value);
                if boundary.beyond[usize::from(value)] < FAR {
                    self.charge_load();
                }
            }
        }
        for &(old, inst) in &region.next_values {
            let overlaps = self.position_of[usize::from(inst)] + 1 < self.status[usize::from(old)].touched;
            self.cost.total += CYCLE * u32::from(overlaps);
        }
        for &(old, new) in region.carried.iter().flatten() {
            let (before, after) = (self.status[usize::from(old)], self.status[usize::from(new)]);
            let made = match region.values[usize::from(new)].producer {
                Producer::Inst(inst) => self.position_of[usize::from(inst)] + 1,
                _ => 0,
            };
            match (boundary.entry.contains(&old), after.register != NOWHERE) {
                // If the two overlap they cannot share a register, or a slot, and one is copied to the other.
                (true, true) => self.cost.total += CYCLE * u32::from(old != new && made < before.touched),
                (true, false) => {
                    self.ensure_stored(new);
                    self.charge_load();
                }
                (false, true) if old != new => self.cost.total += TRANSFER,
                (false, false) if old != new => {
                    self.ensure_stored(new);
                    self.cost.total += 2 * TRANSFER * u32::from(after.touched.max(made) < before.reloaded);
                }
                (false, _) => {}
            }
        }
    }

    /// For a loop: the boundary that the order just priced leaves for its next iteration.
    pub fn next_boundary(&self, order: &[Id], boundary: &Boundary) -> Option<Boundary> {
        let carried = self.region.carried.as_ref()?;
        let mut next = Boundary { entry: Vec::new(), beyond: boundary.beyond.clone() };
        next.follow_loop(self.region, order);
        let in_registers = carried.iter().filter(|&&(_, new)| self.status[usize::from(new)].register != NOWHERE);
        next.entry = in_registers.map(|&(old, _)| old).take(REGISTER_COUNT).collect();
        Some(next)
    }
}
