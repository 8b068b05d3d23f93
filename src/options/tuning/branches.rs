//! The thresholds of the passes on branches.

use super::ByLevel;

/// Jump threading copies a block that is shorter than this. Under two, it holds only the test that the copy drops.
pub const THREADED_BLOCK: ByLevel<usize> = ByLevel([0, 2, 8, 8, 2]);

/// The longest returning block that each path gets a copy of. A bare return is no larger than the jump to it.
pub const DUPLICATED_RETURN: ByLevel<usize> = ByLevel([0, 4, 4, 4, 1]);
