//! The thresholds of the passes on branches.

use super::ByLevel;

/// The instructions that jump threading may copy for each branch that it drops.
pub const THREADED_COPY: ByLevel<usize> = ByLevel([0, 0, 0, 6, 8, 1]);

/// Whether the back edges of a state machine are threaded, which gives each arm a copy of the loop's own code.
pub const THREADS_STATES: ByLevel<bool> = ByLevel([false, false, false, true, true, false]);

/// Whether jump threading and the lowering of switches take the time to find the ranges of values.
pub const USES_RANGES: ByLevel<bool> = ByLevel([false, false, false, true, true, true]);

/// The bytes that a switch outside loops may grow by to take a cycle less.
pub const BYTES_FOR_A_CYCLE: ByLevel<usize> = ByLevel([0, 0, 4, 12, 32, 0]);

/// The most instructions that if-conversion lets run in vain, or that an arm may come to with its moves.
pub const SPECULATED: ByLevel<usize> = ByLevel([0, 0, 2, 2, 2, 1]);

/// The longest returning block that each path gets a copy of. A bare return is no larger than the jump to it.
pub const DUPLICATED_RETURN: ByLevel<usize> = ByLevel([0, 0, 4, 4, 4, 1]);
