//! Harmless values for the places near address 0 where some chips read their security settings from flash.
//!
//! Code that happened to lie there could lock the chip, on a Kinetis for good.

use std::ops::Range;

use crate::object::link::space::{Pinned, gaps, overlap};
use crate::target::chip::Chip;

pub struct Guard {
    address: u64,
    bytes: &'static [u8],
}

/// No back-door key, no protected flash, and not secured. Erased flash would be secured.
pub const KINETIS_FIELD: Guard =
    Guard { address: 0x400, bytes: b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xfe\xff\xff\xff" };

/// Any word but a few magic ones, such as 0x12345678, leaves an LPC's code readable.
pub const LPC_READ_PROTECTION: Guard = Guard { address: 0x2fc, bytes: b"\xff\xff\xff\xff" };

impl Guard {
    pub fn range(&self) -> Range<u64> {
        self.address..self.address + self.bytes.len() as u64
    }

    pub fn applies_to(&self, chip: &Chip) -> bool {
        u64::from(chip.vectors.start) <= self.address && self.range().end <= chip.flash.end().into()
    }

    /// The runs of its bytes that no section has, each with its address.
    pub fn remainder(&self, pinned: &[Pinned]) -> Vec<(u64, Vec<u8>)> {
        let run = |gap: Range<u64>| {
            (gap.start, self.bytes[(gap.start - self.address) as usize..(gap.end - self.address) as usize].to_vec())
        };
        gaps(self.range(), pinned).into_iter().map(run).collect()
    }

    /// Whether a section has some of its bytes with no value meant for them: because it is long, or is `noinit`.
    pub fn is_run_over_by(&self, section: &Pinned, has_bytes: bool) -> bool {
        (section.bytes.start < self.address || !has_bytes) && overlap(&section.bytes, &self.range())
    }
}
