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
mod if_convert;
mod jump_threading;
mod loops;
mod memory;
mod range_tests;
mod rule;
mod simplify;
mod simplify_cfg;
mod sink;
mod strength;
#[cfg(test)]
mod tests;
mod unbind;

pub use self::arithmetic::*;
pub use self::calls::*;
pub use self::clean::{clean, drop_dead_return_points, remove_dead_code};
pub use self::demanded_bits::remove_idle_masks;
pub use self::duplicate_returns::duplicate_returns;
pub use self::factor_arms::factor_arms;
pub use self::global_dce::remove_dead_procedures;
pub use self::if_convert::convert_branches;
pub use self::jump_threading::thread_jumps;
pub use self::loops::*;
#[allow(unused_imports)]
pub use self::memory::*;
pub use self::range_tests::merge_range_tests;
pub use self::simplify_cfg::pass as simplify_cfg;
pub use self::sink::{sink, split_loop_exits};
pub use self::strength::reduce_strength;
pub use self::unbind::unbind;
