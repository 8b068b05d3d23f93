//! What branches cost, in one currency for bytes and cycles.

use crate::options::{Level, tuning};

/// A taken branch refills the pipeline, and waits a cycle more if its target is wide and not aligned, as some are.
pub const REFILL_CYCLES: f32 = 1.3;
pub const JUMP_CYCLES: f32 = 1.0 + REFILL_CYCLES;

#[derive(Clone, Copy)]
pub struct Prices {
    pub byte: f32,
    is_for_size: bool,
}

impl Prices {
    pub fn new(level: Level) -> Self {
        let is_for_size = tuning::FOR_SIZE[level];
        Self { byte: if is_for_size { 1.0 } else { tuning::CYCLES_PER_BYTE[level] }, is_for_size }
    }

    /// `cycles` are for one entry of the procedure. For size they only break ties, however many they are.
    pub fn of(self, bytes: f32, cycles: f32) -> f32 {
        self.byte * bytes + if self.is_for_size { cycles / (cycles + 16.0) / 4.0 } else { cycles }
    }
}
