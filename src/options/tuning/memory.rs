//! Thresholds of the passes on loads and stores.

use super::ByLevel;

/// How many loads may be put on rarer paths, to remove one from a common path.
pub const RELOADS: ByLevel<usize> = ByLevel([0, 0, 0, 3, 5, 0]);
