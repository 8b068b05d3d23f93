//! The thresholds of inlining and the other passes across procedures.

use super::ByLevel;

/// How many bytes inlining may add for each cycle that it saves, at a site that runs about once. A hotter site may add
/// more. With 0, only what shrinks the program is inlined.
pub const INLINE_BYTES_PER_CYCLE: ByLevel<f32> = ByLevel([0.0, 0.0, 0.0, 16.0, 24.0, 0.0]);

/// How much such inlining may add in all: a share of the program's bytes, and some more, so that a small program is not
/// held back. Compile time grows with the code.
pub const INLINE_BUDGET: ByLevel<(f32, f32)> =
    ByLevel([(0.0, 0.0), (0.0, 0.0), (0.0, 0.0), (0.1, 2048.0), (0.75, 16384.0), (0.0, 0.0)]);

/// Whether the inliner takes time to judge well: it threads jumps in each callee first, and weighs all of a callee's
/// sites together against the body that would disappear.
pub const INLINES_THOROUGHLY: ByLevel<bool> = ByLevel([false, false, false, true, true, true]);

/// The most words of a block prim whose length the optimiser finds to be constant, for it to be expanded. A call takes
/// the bytes of about two copied words, and the cycles of about ten before it copies any.
pub const BLOCK_PRIM_WORDS: ByLevel<usize> = ByLevel([0, 0, 8, 16, 32, 2]);

/// Whether a recursive procedure's base case is copied to its own calls, which spares half of them or more.
pub const INLINES_BASE_CASE: ByLevel<bool> = ByLevel([false, false, false, true, true, false]);

/// How many times a recursive procedure is inlined into itself. Each time may double its size.
pub const SELF_INLINING: ByLevel<usize> = ByLevel([0, 0, 0, 0, 3, 0]);
