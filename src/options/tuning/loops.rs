//! The thresholds of the passes on loops.

use super::ByLevel;

/// The highest trip count of a loop that is unrolled fully. One iteration needs no copy.
pub const FULL_UNROLL_TRIP_COUNT: ByLevel<u32> = ByLevel([0, 0, 9, 32, 1]);

/// The size that such a loop may come to.
pub const FULL_UNROLL_SIZE: ByLevel<usize> = ByLevel([0, 0, 64, 400, 0]);

/// The most copies of the body in a loop that is unrolled in part.
pub const UNROLL_FACTOR: ByLevel<u32> = ByLevel([0, 0, 4, 8, 0]);

/// The size that such a loop may come to. At `-O3`'s, the test and branch cost a few percent.
pub const UNROLL_SIZE: ByLevel<usize> = ByLevel([0, 0, 24, 96, 0]);

/// Whether a loop is unrolled though that takes a second copy for the iterations that are left over.
pub const UNROLLS_WITH_REMAINDER: ByLevel<bool> = ByLevel([false, false, false, true, false]);
