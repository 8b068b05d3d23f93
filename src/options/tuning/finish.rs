//! The thresholds of the passes on finished code.

use super::ByLevel;

/// Whether hot branch targets are aligned, which saves a cycle for each branch and may cost two bytes.
pub const ALIGNS_TARGETS: ByLevel<bool> = ByLevel([false, false, false, true, true, false]);
