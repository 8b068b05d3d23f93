//! The middle end's passes. `docs/optimiser.md` has their order and the rules that all of them keep.

mod dead_code;
mod edit;
mod prune;

pub use dead_code::remove_dead_code;
pub use prune::prune;
