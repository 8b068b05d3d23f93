//! The thresholds of scheduling and register allocation.

use super::ByLevel;

/// The register pressure from which a region outside loops is scheduled. From 15 it spills. Below that, grouping loads
/// gains less than the registers for it cost to save, unless most are saved anyway.
pub const SCHEDULED_PRESSURE: ByLevel<usize> = ByLevel([0, 0, 15, 15, 11, 15]);

/// The same in a loop, where any cycle is worth the registers.
pub const SCHEDULED_PRESSURE_IN_LOOPS: ByLevel<usize> = ByLevel([0, 0, 15, 0, 0, 15]);

/// Longer regions are cut, which keeps compile time linear. A cut costs spills, which only a search would have saved.
pub const LONGEST_REGION: ByLevel<usize> = ByLevel([0, 0, 800, 2000, 2000, 2000]);

/// Whether regions are annealed.
pub const SEARCHES: ByLevel<bool> = ByLevel([false, false, false, true, true, true]);

/// Whether longer searches follow, as far as `--effort` asks, with a progress bar.
pub const SEARCH_IS_LONG: ByLevel<bool> = ByLevel([false, false, false, false, true, false]);

/// Rounds of coalescing. `-Os` takes as many as `-O3`, since each move and wide encoding is bytes.
pub const COALESCING_ROUNDS: ByLevel<usize> = ByLevel([0, 1, 1, 2, 6, 6]);

/// The most live ranges whose registers one exchange may swap. The time of a round grows with it.
pub const LONGEST_KEMPE_CHAIN: ByLevel<usize> = ByLevel([0, 16, 16, 64, 400, 400]);

/// How many live ranges in a row one may displace, other than along such a chain.
pub const DISPLACEMENT_DEPTH: ByLevel<usize> = ByLevel([0, 0, 0, 2, 3, 3]);

/// The steps of a round of coalescing in which it seeks the best change, for each pair of ranges that interfere.
pub const RECOLOURING_WORK: ByLevel<usize> = ByLevel([0, 0, 0, 30, 400, 400]);

/// Whether idle FPU registers take spills. A reload then takes a cycle less, but four bytes rather than two.
pub const SPILLS_TO_FPU: ByLevel<bool> = ByLevel([false, false, false, true, true, false]);

/// The cycles that a byte of code must save in one entry of its procedure, where speed comes first.
pub const CYCLES_PER_BYTE: ByLevel<f32> = ByLevel([0.1, 0.1, 0.1, 0.015, 0.004, 0.0]);

/// For each block, how many branches may be priced in the search for an order that keeps them short.
pub const PLACEMENT_WORK: ByLevel<usize> = ByLevel([0, 0, 0, 300, 1000, 3000]);

/// The longest block that is copied in place of a jump to it.
pub const COPIED_BLOCK: ByLevel<usize> = ByLevel([0, 0, 2, 8, 12, 0]);

/// How often blocks are copied and then laid out again.
pub const DUPLICATION_ROUNDS: ByLevel<usize> = ByLevel([0, 0, 1, 2, 3, 0]);
