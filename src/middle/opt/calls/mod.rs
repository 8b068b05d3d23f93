//! Interprocedural passes, and those that rewrite calls.

mod arguments;
mod base_case;
mod inline;
mod slots;
mod splice;
mod tail_calls;
mod tail_recursion;
mod uses;

pub use self::arguments::propagate_arguments;
pub use self::inline::inline;
pub use self::slots::forward_slots;
pub use self::tail_calls::make_tail_calls;
