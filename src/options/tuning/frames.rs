//! The thresholds of frames.

use super::ByLevel;

/// The most prologues that shrink-wrapping gives a Cmm procedure. Each repeats the stack check.
pub const PROLOGUES: ByLevel<usize> = ByLevel([0, 0, 4, 4, 4, 1]);

/// Whether a C entry or a leaf saves registers only on the paths that use them. That takes a second way out.
pub const SHRINK_WRAPS_SAVES: ByLevel<bool> = ByLevel([false, false, true, true, true, false]);

/// The bytes that one iteration of a wipe clears: two stores for size, and sixteen to hide the loop's own cycles.
pub const WIPE_STEP: ByLevel<i32> = ByLevel([64, 64, 64, 64, 64, 8]);

/// Whether a leaf saves the registers that a C function would. One `push` is smaller than each caller's spills.
pub const LEAVES_SAVE_AS_C: ByLevel<bool> = ByLevel([false, false, false, true, true, true]);
