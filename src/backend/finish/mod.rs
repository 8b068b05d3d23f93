//! From an allocation to a procedure's final instructions.
//!
//! `rewrite` makes a `Code`, which is a graph of blocks on physical registers. `frame` lays out the machine frame and
//! expands what depends on it, and `emit` writes the blocks out with the procedure's entries. The passes between them
//! are optimisations, in the order of `pipeline/passes.rs`. They run after the allocation's checker.

mod bit_tests;
mod cross_jump;
mod cycles;
mod debug_notes;
mod emit;
mod empty_blocks;
mod frame;
mod graph;
mod group_loads;
mod layout;
mod merge_accesses;
mod motion;
mod narrow_forms;
mod predicate;
mod propagate;
mod rename;
mod repeated_compares;
mod repeated_spills;
mod rewrite;
mod spill_slots;
mod write_back;

pub use bit_tests::{shorten_bit_tests, shorten_hot_bit_tests};
pub use cross_jump::cross_jump;
pub use cycles::{Cycles, cycles};
pub use emit::emit;
pub use empty_blocks::{hoist_edge_moves, hoist_jumping_arms, skip_empty_blocks};
pub use frame::make_frame;
pub use graph::Code;
pub use group_loads::group_loads;
pub use layout::{duplicate_tails, lay_out};
pub use merge_accesses::merge_accesses;
pub use narrow_forms::choose_narrow_forms;
pub use predicate::{join_it_blocks, predicate};
pub use propagate::propagate;
pub use rename::rename_registers;
pub use repeated_compares::drop_repeated_compares;
pub use repeated_spills::drop_repeated_spills;
pub use rewrite::rewrite_registers;
pub use write_back::fold_steps;
