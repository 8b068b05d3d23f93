//! The thresholds of the passes on finished code.

use super::ByLevel;

/// In finished code, the longest block that leaves the procedure and is copied in place of a jump to it.
pub const COPIED_EXIT: ByLevel<usize> = ByLevel([0, 2, 2, 4, 0]);

/// The same for a block that ends in a test, if the jump is in a loop. Three is a step, a compare and a branch.
pub const COPIED_TEST: ByLevel<usize> = ByLevel([0, 0, 3, 6, 0]);

/// Whether hot branch targets are aligned, which saves a cycle for each branch and may cost two bytes.
pub const ALIGNS_TARGETS: ByLevel<bool> = ByLevel([false, false, true, true, false]);
