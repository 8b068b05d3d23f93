//! The place between two instructions, with the restores that stand there and the timing model's penalties.

use crate::backend::sched::plan::Id;
use crate::backend::sched::region::Region;

/// The most restores that a seam takes for later instructions.
const MOST_HOISTED: usize = 11;

#[derive(Clone, Copy, Default)]
pub struct Seam {
    /// The instruction before it.
    pub(super) after: Id,
    price: u16,
    pub loads: u8,
    /// The restores that are not loads. They come first.
    others: u8,
    /// By how many registers the pressure rises across it.
    pub(super) step: i8,
    hoisted_count: u8,
    hoisted: [Id; MOST_HOISTED],
}

impl Seam {
    /// The values that it restores for later instructions.
    pub fn hoisted(&self) -> &[Id] {
        &self.hoisted[..self.hoisted_count.into()]
    }

    pub fn has_room(&self) -> bool {
        usize::from(self.hoisted_count) < MOST_HOISTED
    }

    /// Adds a restore, or with a negative sign takes it away.
    pub(super) fn count(&mut self, is_load: bool, sign: i8, step: i8) {
        let count = if is_load { &mut self.loads } else { &mut self.others };
        (*count, self.step) = (count.wrapping_add_signed(sign), self.step + step);
    }

    pub(super) fn note_hoisted(&mut self, value: Id, adds: bool) {
        if adds {
            self.hoisted[usize::from(self.hoisted_count)] = value;
            self.hoisted_count += 1;
        } else {
            let index = self.hoisted().iter().position(|&other| other == value).expect("it was noted");
            self.hoisted_count -= 1;
            self.hoisted[index] = self.hoisted[usize::from(self.hoisted_count)];
        }
    }

    /// Gives by how much its price has risen. Unlike the timing model, it also charges a store whose address has just
    /// been loaded.
    #[inline]
    pub(super) fn reprice(&mut self, region: &Region, before: Id) -> i32 {
        let (previous, inst, is_empty) = (region.inst(self.after), region.inst(before), self.loads + self.others == 0);
        let starts_run = (self.loads > 0 || inst.is_load) && (self.others > 0 || !previous.is_load);
        let stalls = is_empty && inst.address_producers.contains(&Some(self.after));
        let starts_block = inst.is_conditional && !(is_empty && previous.is_conditional);
        let price = region.prices.load_start * i32::from(starts_run)
            + region.prices.address_stall * i32::from(stalls)
            + region.prices.it_block * i32::from(starts_block);
        price - i32::from(std::mem::replace(&mut self.price, price as u16))
    }
}
