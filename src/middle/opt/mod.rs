//! The optimiser's passes. `pipeline/passes.rs` has their order, and `docs/optimiser.md` the rules that all must keep.
//!
//! The passes work on SSA form, but most of their examples are written as source, which is shorter. Unless it says
//! otherwise, a pass that gives a `bool` gives whether it changed anything.

mod analysis;
mod arithmetic;
mod calls;
mod clean;
mod demanded_bits;
mod duplicate;
mod duplicate_returns;
mod edit;
#[cfg(test)]
mod exhaustive;
mod factor_arms;
mod global_dce;
mod hoist;
mod if_convert;
mod jump_threading;
mod loops;
mod memory;
mod merge_tails;
mod merge_tests;
mod ranges;
mod rotations;
mod rule;
mod simplify;
mod simplify_cfg;
mod sink;
mod split_conditions;
mod strength;
mod switches;
#[cfg(test)]
mod tests;
mod unbind;

pub use self::arithmetic::*;
pub use self::calls::*;
pub use self::clean::{clean, clean_values, drop_dead_return_points, remove_dead_code};
pub use self::demanded_bits::remove_idle_masks;
pub use self::duplicate_returns::duplicate_returns;
pub use self::edit::Replacements;
pub use self::factor_arms::factor_arms;
pub use self::global_dce::remove_dead_procedures;
pub use self::hoist::hoist_common_code;
pub use self::if_convert::convert_branches;
pub use self::jump_threading::{thread_jumps, thread_states};
pub use self::loops::*;
pub use self::memory::*;
pub use self::merge_tails::merge_tails;
pub use self::merge_tests::merge_tests;
pub use self::ranges::propagate_ranges;
pub use self::rotations::leave_rotated;
pub use self::simplify_cfg::pass as simplify_cfg;
pub use self::sink::{sink, split_loop_exits};
pub use self::split_conditions::split_conditions;
pub use self::strength::reduce_strength;
pub use self::switches::rebuild_switches;
pub use self::unbind::unbind;
