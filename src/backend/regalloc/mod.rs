//! Register allocation.
//!
//! 1. `next_use` finds how far each value is from its next use, across blocks (Braun and Hack).
//! 2. `assign` walks the blocks, keeping values in the 14 registers and evicting the one whose next use is furthest
//!    away (Belady; Stoffelen). It reconciles the states at the two ends of each edge with a parallel move.
//! 3. `slots` drops dead spills, and packs the spill slots so that values which are never live together share one.
//! 4. `coalesce` exchanges registers along Kempe chains, to remove moves and to allow 16-bit encodings.
//! 5. `moves` turns parallel moves into sequences.
//!
//! Constants are never spilled, but rematerialised. `check` confirms the result and shares no code with any of these.

mod allocation;
mod assign;
mod check;
mod coalesce;
mod entry;
mod moves;
mod next_use;
mod slots;
mod state;

pub use allocation::{AllocatedOp, Allocation, Move, ValueLoc};
pub use assign::assign;
pub use check::check;
pub use coalesce::coalesce;
pub use moves::sequence_moves;
pub use next_use::{BEYOND_LOOP, NextUses};
pub use slots::pack_slots;
pub use state::eviction_priority;
