//! Every threshold that depends on the optimisation level. Which passes run is in `pipeline/passes.rs`.
//!
//! A pass reads its row, as `tuning::THREADED_BLOCK[level]`, and never compares levels itself. The columns are `-O0`,
//! `-Og`, `-O1`, `-O2`, `-O3` and `-Os`. Sizes count instructions. Where a pass does not run, its column holds zero.

mod branches;
mod calls;
mod finish;
mod frames;
mod loops;
mod memory;
mod registers;

pub use self::branches::*;
pub use self::calls::*;
pub use self::finish::*;
pub use self::frames::*;
pub use self::loops::*;
pub use self::memory::*;
pub use self::registers::*;
use super::Level;

pub struct ByLevel<T>([T; 6]);

impl<T> std::ops::Index<Level> for ByLevel<T> {
    type Output = T;

    fn index(&self, level: Level) -> &T {
        &self.0[level as usize]
    }
}

/// Whether fewer bytes win over fewer cycles, wherever a pass has that choice.
pub const FOR_SIZE: ByLevel<bool> = ByLevel([false, false, false, false, false, true]);

/// Whether the code follows the source, so that a debugger can: each procedure makes its frame on entry, each call
/// stays a call, and each assignment keeps its `Op::Bind`.
pub const FOR_DEBUGGING: ByLevel<bool> = ByLevel([true, true, false, false, false, false]);

/// Whether it also spares the compiler's effort: each operation has instructions of its own, each procedure a frame on
/// the Cmm stack, and values are put in registers with no thought for their uses.
pub const AS_WRITTEN: ByLevel<bool> = ByLevel([true, false, false, false, false, false]);
