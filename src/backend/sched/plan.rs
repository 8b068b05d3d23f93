//! What the scheduler decides for a region: the order, and how each operand comes to be in a register.
//!
//! A value's *mentions* are its definition and its uses, in the order in which they run. What comes from before the
//! region is defined by its entry, and what outlives it is used by its exit. Between two mentions lies a *gap*, through
//! which the value either keeps its register, or gives it up and is restored. A restore stands in the *seam* before
//! some instruction, which may be earlier than the use, so that loads come together.
//!
//! ```text
//! a = eor x, y        defined
//! b = and a, z        kept
//! ...
//! (reload a)                          in the seam before the load
//! c = ldr [p]
//! d = eor a, c        restored
//! ```

/// An index of an instruction or of a value of one region.
pub type Id = u16;

/// Prices are in parts of a cycle.
pub const CYCLE: i32 = 256;

#[derive(Clone)]
pub struct Plan {
    /// From the entry to the exit.
    pub order: Vec<Id>,
    /// Those of a value are side by side, in `RegionValue::mentions`.
    pub mentions: Vec<Mention>,
    /// By value, whether its spill slot is to be a register of the FPU.
    pub in_fpu: Vec<bool>,
    /// What it adds to the instructions themselves.
    pub price: i32,
    /// The reloads and their stores.
    pub spills: u32,
}

impl Plan {
    pub fn or_cheaper(self, other: Self) -> Self {
        if other.price < self.price { other } else { self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mention {
    pub inst: Id,
    pub is_first: bool,
    pub is_address: bool,
    /// The instruction overwrites the value, which must be copied if it lives on.
    pub overwrites: bool,
    /// For the gap before it.
    pub supply: Supply,
    /// That gap's own part of the price.
    pub price: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Supply {
    Undecided,
    /// The first mention has no gap before it.
    Defined,
    Kept,
    Restored(Restore),
    /// It leaves the region in its spill slot.
    Spilled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Restore {
    /// The instruction in whose seam it stands.
    pub before: Id,
    /// The index of one of the value's rematerialisations. With none it is reloaded, or is a constant.
    pub remat: Option<u8>,
    pub is_load: bool,
    /// For each operand of that which keeps its register only for this: the instruction that last mentions it.
    pub holds: [Option<Id>; 2],
}

impl Mention {
    pub fn new(inst: Id) -> Self {
        Self { inst, is_first: false, is_address: false, overwrites: false, supply: Supply::Undecided, price: 0 }
    }
}
