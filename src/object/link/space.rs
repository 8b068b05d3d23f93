//! What is left of a memory, beside the sections that must be at certain addresses.
//!
//! Addresses are reckoned in 64 bits until they are known to fit.

use std::ops::Range;

use crate::target::chip::MemoryRegion;

/// A section that has its address, and that all others keep clear of.
#[derive(Clone)]
pub struct Pinned {
    pub bytes: Range<u64>,
    /// An index into `Program::sections`.
    pub section: usize,
}

pub fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

pub fn bytes_of(region: MemoryRegion) -> Range<u64> {
    region.start.into()..region.end().into()
}

/// The parts of a range that nothing is pinned in, ascending.
pub fn gaps(whole: Range<u64>, pinned: &[Pinned]) -> Vec<Range<u64>> {
    let mut inside = Vec::from_iter(pinned.iter().map(|it| &it.bytes).filter(|bytes| overlap(bytes, &whole)));
    inside.sort_by_key(|bytes| bytes.start);
    let (mut gaps, mut next) = (Vec::new(), whole.start);
    for bytes in inside {
        gaps.push(next..bytes.start);
        next = next.max(bytes.end);
    }
    gaps.push(next..whole.end);
    gaps.retain(|gap| !gap.is_empty());
    gaps
}

/// A first-fit allocator. It goes on past the memory's end, to find how much is lacking.
pub struct Space {
    free: Vec<Range<u64>>,
    /// Of the highest bytes that have been taken.
    pub end: u64,
}

impl Space {
    pub fn new(memory: MemoryRegion, pinned: &[Pinned]) -> Self {
        let mut free = gaps(bytes_of(memory), pinned);
        let limit = u64::from(memory.end());
        let beyond = free.pop_if(|last| last.end == limit).map_or(limit, |last| last.start);
        free.push(beyond..u64::MAX);
        Self { free, end: memory.start.into() }
    }

    pub fn take(&mut self, size: u32, align: u32) -> u64 {
        let start_in = |gap: &Range<u64>| gap.start.next_multiple_of(align.into());
        let gap = self.free.iter_mut().find(|gap| start_in(gap) + u64::from(size) <= gap.end);
        let gap = gap.expect("the last gap has no end");
        let start = start_in(gap);
        gap.start = start + u64::from(size);
        self.end = self.end.max(gap.start);
        start
    }

    /// Gives up the gaps below an address, so that all that follows is above it.
    pub fn skip_to(&mut self, address: u64) {
        self.free.retain(|gap| gap.end > address);
    }
}
