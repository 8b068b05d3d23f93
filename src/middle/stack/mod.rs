//! The explicit stack: frames for `call`, bounds, overflow checks and frame maps.
//!
//! `claims` and `distances` run early, and keep facts about the stack from being optimised away. After the optimiser,
//! `leaves` finds the calls that need no frame, `frames` gives the others one, `bounds` adds up what each procedure
//! needs, and `checks` tests for that much room. A check that fails moves the stack to a larger block of memory.
//!
//! `exposure` finds the frames that the program could observe. Any other may go on the machine stack, or be `prepaid`
//! by its callers' checks. `pinned` drops the needless checks that a stack cannot move. `contexts` sizes context blocks.
//!
//! These passes write an address in the frame as `Op::EntryStack` plus a constant, even in a Cmm procedure, and leave
//! it to `rebase` to express it through whichever Sp is current there.

mod bounds;
mod check_maps;
mod checks;
mod claims;
mod contexts;
mod distances;
mod exposure;
mod frames;
mod leaves;
mod needs;
mod pinned;
mod prepaid;
mod prologues;
mod rebase;
mod relocate;
mod rewriter;

pub use bounds::find_bounds;
pub use check_maps::{check_layouts, check_maps};
pub use checks::place_checks;
pub use claims::settle_claims;
pub use distances::pin_distances;
pub use exposure::find_exposed_frames;
pub use frames::make_frames;
pub use leaves::find_leaves;
pub use pinned::{drop_pinned_checks, guard_pinned_checks};
