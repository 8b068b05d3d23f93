//! Interprocedural passes, and those that rewrite calls.

mod arguments;
mod base_case;
mod block_loops;
mod block_prims;
mod cost;
mod facts;
mod heat;
mod inline;
mod inline_rules;
mod propagate;
mod slots;
mod splice;
mod tail_calls;
mod tail_recursion;
mod uses;

pub use self::arguments::remove_dead_arguments;
pub use self::block_prims::expand_block_prims;
pub use self::inline::{inline, inline_again};
pub use self::propagate::propagate_across_calls;
pub use self::slots::forward_slots;
pub use self::tail_calls::{make_tail_calls, make_unbounded_tail_calls};
