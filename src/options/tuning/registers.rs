//! The thresholds of scheduling and register allocation.

use super::ByLevel;

/// The register pressure from which a region outside loops is scheduled. From 15 it spills. Below that, grouping loads
/// gains less than the registers for it cost to save, unless most are saved anyway.
pub const SCHEDULED_PRESSURE: ByLevel<usize> = ByLevel([0, 0, 15, 15, 11, 15]);

/// The same in a loop, where any cycle is worth the registers.
pub const SCHEDULED_PRESSURE_IN_LOOPS: ByLevel<usize> = ByLevel([0, 0, 15, 0, 0, 15]);

/// The annealing moves for a region, for each spill squared: that is how the room for improvement grows.
pub const MOVES_PER_SPILL: ByLevel<u64> = ByLevel([0, 0, 0, 100, 2000, 100]);

/// And for each of its cycles and instructions. Cycles that are not lost to spills are easy to find.
pub const MOVES_PER_CYCLE: ByLevel<u64> = ByLevel([0, 0, 0, 4, 40, 4]);

/// The most instructions of a region that count in that.
pub const MOVES_REGION_SIZE: ByLevel<u64> = ByLevel([0, 0, 0, 25, 100, 25]);

/// The instructions that one annealing run may simulate for a whole procedure. This bounds the compile time.
pub const SEARCH_WORK: ByLevel<u64> = ByLevel([0, 0, 0, 36_000_000, 400_000_000, 36_000_000]);

/// Independent annealing runs. They do not depend on the number of cores, so neither does the output.
pub const SEARCH_RUNS: ByLevel<u64> = ByLevel([0, 0, 1, 1, 4, 1]);

/// Whether the search is long enough for `--effort` to scale it, and for a progress bar.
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
