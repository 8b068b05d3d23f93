//! Register allocation.
//!
//! 1. `next_use` finds how far each value is from its next use, across blocks (Braun and Hack), and `families` which
//!    block parameters and arguments are one variable.
//! 2. `residency` plans where each is in a register, by block frequency or by bytes, with minimum cuts. `high` picks
//!    those that should leave the low registers to others.
//! 3. `assign` walks the blocks and gives out the 14 registers. It evicts what the plan says, or else the value whose
//!    next use is furthest away (Belady; Stoffelen), and reconciles the two ends of each edge with a parallel move.
//! 4. `stores` puts the spill stores at the cheapest places between the definitions and the reloads.
//! 5. `slots` packs the spill slots so that values which are never live together share one.
//! 6. `coalesce` recolours live ranges, to remove moves and to allow 16-bit encodings.
//! 7. `moves` turns parallel moves into sequences.
//!
//! Constants are never spilled, but rematerialised. `check` confirms the result and shares no code with any of these.

mod allocation;
mod assign;
mod check;
mod coalesce;
mod entry;
mod families;
mod flow;
mod high;
mod moves;
mod next_use;
mod pieces;
mod recolour;
mod residency;
mod slots;
mod state;
mod stores;
mod webs;

pub use allocation::{AllocatedOp, Allocation, Move, ValueLoc};
pub use assign::assign;
pub use check::check;
pub use coalesce::coalesce;
pub use moves::sequence_moves;
pub use next_use::{BEYOND_LOOP, NextUses};
pub use slots::pack_slots;
pub use state::eviction_priority;
