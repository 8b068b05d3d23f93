//! A scheduling region, as a dependence graph in the compact form that the search works on.
//!
//! A region is a run of a block's instructions with no call and no pinned operand among them. Two more instructions
//! stand for its entry and its exit.

mod build;
mod remats;

pub use build::regions;

use std::ops::Range;

use smallvec::SmallVec;

use super::plan::{CYCLE, Id, Mention, Supply};
use crate::ir::Block;
use crate::options::{Options, tuning};
use crate::target::Reg;

pub type Neighbours = SmallVec<[Id; 4]>;

/// The position of a use that is too far away to matter, and of none.
pub const FAR: u32 = 1 << 20;
pub const NEVER: u32 = u32::MAX;

/// A set of at most four, with no branch on the search's hot path as a `SmallVec` has.
#[derive(Clone, Copy, Default)]
pub struct Ids {
    items: [Id; 4],
    count: u8,
}

impl Ids {
    pub fn get(&self) -> &[Id] {
        &self.items[..usize::from(self.count)]
    }
}

impl FromIterator<Id> for Ids {
    fn from_iter<I: IntoIterator<Item = Id>>(ids: I) -> Self {
        let mut set = Self::default();
        for id in ids {
            if !set.get().contains(&id) {
                set.items[usize::from(set.count)] = id;
                set.count += 1;
            }
        }
        set
    }
}

#[derive(Clone, Default)]
pub struct RegionInst {
    pub uses: Ids,
    pub defs: Ids,
    /// The registers that it needs before it runs, beside those of its uses: for constants that it overwrites, say.
    pub scratch: u8,
    /// The instructions that make its address.
    pub address_producers: [Option<Id>; 2],
    pub is_load: bool,
    pub is_conditional: bool,
    /// For how many more instructions the flags are live if it comes one place later: -1, 0 or 1.
    pub flag_slope: i8,
    /// The values that cannot be loaded again after it.
    pub blocks: Vec<Id>,
}

/// A way to rematerialise a value: to make it again, rather than reload it from a spill slot.
#[derive(Clone)]
pub struct Rematerialisation {
    /// The instruction to repeat. For a sum it is some `eor`, which is given these operands.
    pub inst: Id,
    pub is_sum: bool,
    pub is_load: bool,
    /// At most two.
    pub operands: Ids,
    /// For a load: the stores after which memory may no longer hold the value.
    pub blockers: SmallVec<[Id; 2]>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Producer {
    Inst(Id),
    LiveIn,
    Immediate,
    Literal,
}

#[derive(Clone)]
pub struct RegionValue {
    pub register: Reg,
    pub producer: Producer,
    /// Its part of `Region::mentions`.
    pub mentions: Range<usize>,
    /// The position of its next use after the region.
    pub beyond: u32,
    pub may_enter_in_register: bool,
    /// If it leaves the region in its spill slot, it is soon reloaded, and not only for the next iteration.
    pub is_needed_at_exit: bool,
    pub is_invariant: bool,
    /// Indices in `Region::links`.
    pub links: SmallVec<[u16; 2]>,
    pub remats: Vec<Rematerialisation>,
    /// The values that can be rematerialised from it.
    pub dependents: SmallVec<[Id; 4]>,
}

impl RegionValue {
    pub fn is_constant(&self) -> bool {
        matches!(self.producer, Producer::Immediate | Producer::Literal)
    }

    /// The mention before or after one of its own.
    pub fn neighbour(&self, mention: usize, goes_up: bool) -> Option<usize> {
        Some(if goes_up { mention.wrapping_sub(1) } else { mention + 1 }).filter(|other| self.mentions.contains(other))
    }

    /// Whether these supplies have it start in a register, if it comes from before the region.
    pub fn enters_in_register(&self, mentions: &[Mention]) -> bool {
        self.mentions.len() > 1 && mentions[self.mentions.start + 1].supply == Supply::Kept
    }

    /// Whether it can mostly be loaded again from where it first came.
    pub fn is_reloadable(&self) -> bool {
        self.remats.iter().any(|remat| remat.is_load && remat.blockers.len() < 2)
    }
}

/// A value at the start of a loop, and the one that replaces it in the next iteration. For an invariant they are one.
#[derive(Clone, Copy)]
pub struct Link {
    pub old: Id,
    pub new: Id,
}

/// What a plan pays for, by the timing model. For size, they are instructions instead.
pub struct Prices {
    pub operation: i32,
    /// A spill or a reload counts a little extra, as real memory has wait states.
    pub transfer: i32,
    pub load_start: i32,
    pub address_stall: i32,
    /// An `it` is free after a 16-bit instruction.
    pub it_block: i32,
    /// A reload after the region, which may or may not pipeline.
    pub late_load: i32,
    /// For each instruction across which the flags are live, since it loses most of its 16-bit forms.
    pub live_flags: i32,
}

impl Prices {
    pub fn new(options: &Options) -> Self {
        let (cycles, for_size) = (&options.target.core().cycles, tuning::FOR_SIZE[options.level]);
        let penalty = |cycles: u8| if for_size { 0 } else { CYCLE * i32::from(cycles) };
        let transfer = CYCLE + 3 * CYCLE / 8;
        Self {
            operation: if for_size { transfer } else { CYCLE },
            transfer,
            load_start: penalty(cycles.load_start),
            address_stall: penalty(cycles.address_stall),
            it_block: CYCLE / 2,
            late_load: transfer + CYCLE / 4,
            live_flags: if for_size { CYCLE / 8 } else { CYCLE / 128 },
        }
    }
}

pub struct Region {
    pub block: Block,
    pub range: Range<usize>,
    /// As they are written, and then the entry and the exit.
    pub insts: Vec<RegionInst>,
    pub values: Vec<RegionValue>,
    /// Undecided, and as they are written.
    pub mentions: Vec<Mention>,
    pub predecessors: Vec<Neighbours>,
    pub successors: Vec<Neighbours>,
    /// Whether it is a whole loop. If not, it has only the links whose old value it reads and whose new one it makes.
    pub is_loop: bool,
    pub links: Vec<Link>,
    /// Whether `-O2` would schedule it too.
    pub is_pressing: bool,
    /// How many spills the FPU's registers can hold at a time.
    pub fpu_slots: u8,
    pub prices: Prices,
}

impl Region {
    pub fn len(&self) -> usize {
        self.range.len()
    }

    pub fn entry(&self) -> Id {
        self.len() as Id
    }

    pub fn exit(&self) -> Id {
        self.entry() + 1
    }

    pub fn inst(&self, inst: Id) -> &RegionInst {
        &self.insts[usize::from(inst)]
    }

    pub fn value(&self, value: Id) -> &RegionValue {
        &self.values[usize::from(value)]
    }
}
