//! Every threshold that depends on the optimisation level. Which passes run is in `pipeline/passes.rs`.
//!
//! A pass reads its row, as `tuning::THREADED_BLOCK[level]`, and never compares levels itself. The columns are `-O0`,
//! `-O1`, `-O2`, `-O3` and `-Os`. Sizes count instructions. Where a pass does not run, its column holds zero.

use super::Level;

pub struct ByLevel<T>([T; 5]);

impl<T> std::ops::Index<Level> for ByLevel<T> {
    type Output = T;

    fn index(&self, level: Level) -> &T {
        &self.0[level as usize]
    }
}

/// Whether fewer bytes win over fewer cycles, wherever a pass has that choice.
pub const FOR_SIZE: ByLevel<bool> = ByLevel([false, false, false, false, true]);

/// Whether the code follows the source, so that a debugger can: each procedure makes its frame on entry, each call
/// stays a call, and each operation has instructions of its own.
pub const FOR_DEBUGGING: ByLevel<bool> = ByLevel([true, false, false, false, false]);

// Inlining.

/// How much larger than its call a callee may be, at a site that runs about once for each entry of the caller. A call
/// costs a fixed few cycles, so the larger the callee, the less of its time a copy saves.
pub const INLINE_GROWTH: ByLevel<usize> = ByLevel([0, 0, 12, 40, 0]);

/// The same for a site in a loop, where the saving repeats.
pub const INLINE_GROWTH_IN_LOOPS: ByLevel<usize> = ByLevel([0, 0, 40, 160, 0]);

/// Whether a recursive procedure's base case is copied to its own calls, which spares half of them or more.
pub const INLINES_BASE_CASE: ByLevel<bool> = ByLevel([false, false, true, true, false]);

/// How many times a recursive procedure is inlined into itself. Each time may double its size.
pub const SELF_INLINING: ByLevel<usize> = ByLevel([0, 0, 0, 3, 0]);

// Tail duplication.

/// Jump threading copies a block that is shorter than this. Under two, it holds only the test that the copy drops.
pub const THREADED_BLOCK: ByLevel<usize> = ByLevel([0, 2, 8, 8, 2]);

/// The longest returning block that each path gets a copy of. A bare return is no larger than the jump to it.
pub const DUPLICATED_RETURN: ByLevel<usize> = ByLevel([0, 4, 4, 4, 1]);

/// In finished code, the longest block that leaves the procedure and is copied in place of a jump to it.
pub const COPIED_EXIT: ByLevel<usize> = ByLevel([0, 2, 2, 4, 0]);

/// The same for a block that ends in a test, if the jump is in a loop. Three is a step, a compare and a branch.
pub const COPIED_TEST: ByLevel<usize> = ByLevel([0, 0, 3, 6, 0]);

// Unrolling.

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

// Frames.

/// The most prologues that shrink-wrapping gives a Cmm procedure. Each repeats the stack check.
pub const PROLOGUES: ByLevel<usize> = ByLevel([0, 4, 4, 4, 1]);

/// Whether a C entry or a leaf saves registers only on the paths that use them. That takes a second way out.
pub const SHRINK_WRAPS_SAVES: ByLevel<bool> = ByLevel([false, true, true, true, false]);

/// The bytes that one iteration of a wipe clears: two stores for size, and sixteen to hide the loop's own cycles.
pub const WIPE_STEP: ByLevel<i32> = ByLevel([64, 64, 64, 64, 8]);

// Scheduling.

/// The register pressure from which a region outside loops is scheduled. From 15 it spills. Below that, grouping loads
/// gains less than the registers for it cost to save, unless most are saved anyway.
pub const SCHEDULED_PRESSURE: ByLevel<usize> = ByLevel([0, 15, 15, 11, 15]);

/// The same in a loop, where any cycle is worth the registers.
pub const SCHEDULED_PRESSURE_IN_LOOPS: ByLevel<usize> = ByLevel([0, 15, 0, 0, 15]);

/// The annealing moves for a region, for each spill squared: that is how the room for improvement grows.
pub const MOVES_PER_SPILL: ByLevel<u64> = ByLevel([0, 0, 100, 2000, 100]);

/// And for each of its cycles and instructions. Cycles that are not lost to spills are easy to find.
pub const MOVES_PER_CYCLE: ByLevel<u64> = ByLevel([0, 0, 4, 40, 4]);

/// The most instructions of a region that count in that.
pub const MOVES_REGION_SIZE: ByLevel<u64> = ByLevel([0, 0, 25, 100, 25]);

/// The instructions that one annealing run may simulate for a whole procedure. This bounds the compile time.
pub const SEARCH_WORK: ByLevel<u64> = ByLevel([0, 0, 36_000_000, 400_000_000, 36_000_000]);

/// Independent annealing runs. They do not depend on the number of cores, so neither does the output.
pub const SEARCH_RUNS: ByLevel<u64> = ByLevel([0, 1, 1, 4, 1]);

/// Whether the search is long enough for `--effort` to scale it, and for a progress bar.
pub const SEARCH_IS_LONG: ByLevel<bool> = ByLevel([false, false, false, true, false]);

// Register allocation.

/// How often the allocator starts again, with what it has learnt about the values that loops need in registers.
pub const ALLOCATION_RETRIES: ByLevel<usize> = ByLevel([0, 2, 2, 2, 2]);

/// Rounds of coalescing. `-Os` takes as many as `-O3`, since each move and wide encoding is bytes.
pub const COALESCING_ROUNDS: ByLevel<usize> = ByLevel([0, 1, 3, 6, 6]);

/// The most live ranges whose registers one exchange may swap. The time of a round grows with it.
pub const LONGEST_KEMPE_CHAIN: ByLevel<usize> = ByLevel([0, 16, 64, 400, 400]);

/// Whether idle FPU registers take spills. A reload then takes a cycle less, but four bytes rather than two.
pub const SPILLS_TO_FPU: ByLevel<bool> = ByLevel([false, false, true, true, false]);

/// Whether hot branch targets are aligned, which saves a cycle for each branch and may cost two bytes.
pub const ALIGNS_TARGETS: ByLevel<bool> = ByLevel([false, false, true, true, false]);
