//! Marks each place where the optimiser changes code, so that the tests can tell that they have tried them all.
//!
//! A rule gives its result as `rewrite(value)`, which is the only way to make the `Rewrite` that it must return. A pass
//! that edits in place calls `applied()`. `exhaustive/` finds these calls in the source, compares small programs
//! before and after optimisation, and fails if there is a call that none of them reached.

#[cfg(test)]
use std::{cell::RefCell, collections::HashSet, panic::Location};

use crate::ir::Value;

#[cfg(test)]
thread_local! {
    /// The calls that this thread has reached.
    pub static REACHED: RefCell<HashSet<&'static Location<'static>>> = RefCell::default();
}

/// What a rule makes of some code; `None` if it does not apply.
pub type Rewrite<T = Value> = Option<Rewritten<T>>;

pub struct Rewritten<T>(T);

impl<T> Rewritten<T> {
    pub fn into_inner(self) -> T {
        self.0
    }
}

#[cfg_attr(test, track_caller)]
pub fn rewrite<T>(result: T) -> Rewrite<T> {
    applied();
    Some(Rewritten(result))
}

#[cfg_attr(test, track_caller)]
pub fn applied() {
    #[cfg(test)]
    {
        let caller = Location::caller();
        REACHED.with_borrow_mut(|reached| reached.insert(caller));
    }
}
