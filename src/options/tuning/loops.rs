//! The thresholds of the passes on loops.

use super::ByLevel;

/// The largest header that rotation copies. At `-Os` it is only a test, which must fold away.
pub const ROTATED_HEADER: ByLevel<usize> = ByLevel([0, 0, 12, 24, 40, 2]);

/// What unswitching may add to a loop, to spare each iteration a comparison and a branch.
pub const UNSWITCH_GROWTH: ByLevel<usize> = ByLevel([0, 0, 0, 40, 120, 0]);

/// The highest trip count of a loop that is unrolled fully. At `-Os` that must also make it smaller.
pub const FULL_UNROLL_TRIP_COUNT: ByLevel<u32> = ByLevel([0, 0, 0, 32, 64, 8]);

/// The size that such a loop may come to, if nothing folds but its counting.
pub const FULL_UNROLL_SIZE: ByLevel<usize> = ByLevel([0, 0, 0, 112, 400, 0]);

/// The most copies of the body in a loop that is unrolled in part.
pub const UNROLL_FACTOR: ByLevel<u32> = ByLevel([0, 0, 0, 8, 8, 0]);

/// The size that such a loop may come to. At `-O3`'s, the test and branch cost a few percent.
pub const UNROLL_SIZE: ByLevel<usize> = ByLevel([0, 0, 0, 48, 96, 0]);

/// The largest body that is unrolled though each copy keeps its test, which spares less than a cycle an iteration.
pub const UNROLLED_WITH_TESTS: ByLevel<usize> = ByLevel([0, 0, 0, 0, 13, 0]);

/// How many values the search for better pending rotations may visit, in one procedure.
pub const ROTATION_WORK: ByLevel<usize> = ByLevel([0, 0, 20_000, 2_000_000, 2_000_000, 2_000_000]);
