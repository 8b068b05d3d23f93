//! The thresholds of inlining and the other passes across procedures.

use super::ByLevel;

/// How much larger than its call a callee may be, at a site that runs about once for each entry of the caller. A call
/// costs a fixed few cycles, so the larger the callee, the less of its time a copy saves.
pub const INLINE_GROWTH: ByLevel<usize> = ByLevel([0, 0, 12, 40, 0]);

/// The same for a site in a loop, where the saving repeats.
pub const INLINE_GROWTH_IN_LOOPS: ByLevel<usize> = ByLevel([0, 0, 40, 160, 0]);

/// Whether a recursive procedure's base case is copied to its own calls, which spares half of them or more.
pub const INLINES_BASE_CASE: ByLevel<bool> = ByLevel([false, false, true, true, false]);

/// How many times a recursive procedure is inlined into itself. Each time may double its size.
pub const SELF_INLINING: ByLevel<usize> = ByLevel([0, 0, 0, 3, 0]);
