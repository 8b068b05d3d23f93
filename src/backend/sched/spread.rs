//! How far apart an order puts the mentions of each value.
//!
//! Most moves leave the number of spills as it is, which gives the search no direction. The spread changes with every
//! move, and falls as a value's uses draw together, which is how a spill comes to be saved.

use super::region::{Id, Region};

/// What a use adds at most: one that is far from the last mention is a reload, however far.
pub const FULL_SPREAD: u32 = 256;

/// The distance at which it adds half of that.
const HALF_DISTANCE: u32 = 20;

pub struct Spread<'a> {
    region: &'a Region,
    by_distance: Vec<u32>,
    /// One past the position of each value's last mention.
    mentioned: Vec<usize>,
}

impl<'a> Spread<'a> {
    pub fn new(region: &'a Region) -> Self {
        let distances = 0..=region.insts.len() as u32;
        let by_distance = distances.map(|distance| FULL_SPREAD * distance / (distance + HALF_DISTANCE)).collect();
        Self { region, by_distance, mentioned: vec![0; region.values.len()] }
    }

    pub fn of(&mut self, order: &[Id]) -> u32 {
        self.mentioned.fill(0);
        let mut spread = 0;
        for (time, &id) in (1..).zip(order) {
            let inst = &self.region.insts[usize::from(id)];
            for &used in inst.uses.get() {
                spread += self.by_distance[time - std::mem::replace(&mut self.mentioned[usize::from(used)], time)];
            }
            inst.defs.get().iter().for_each(|&def| self.mentioned[usize::from(def)] = time);
        }
        spread
    }
}
