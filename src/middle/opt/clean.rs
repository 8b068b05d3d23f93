//! The clean-up that follows most passes: the passes that only ever shrink a procedure, until they find no more.

use super::memory::optimise_memory;
use super::simplify::simplify;
use super::simplify_cfg::simplify_cfg;
use crate::ir::{Context, Function, dead_code};

/// Each round can uncover more, but rarely after these.
const MOST_ROUNDS: usize = 4;

pub fn clean(function: &mut Function, context: &Context) {
    remove_dead_code(function, context);
    simplify_cfg(function);
    for _ in 0..MOST_ROUNDS {
        let mut again = simplify(function, context);
        remove_dead_code(function, context);
        again |= drop_dead_return_points(function, context);
        again |= simplify_cfg(function);
        again |= optimise_memory(function, context.globals, &|_| false);
        if !again {
            break;
        }
    }
    remove_dead_code(function, context);
}

/// The part of `clean` that a debugger does not notice: each `Op::Bind` and each store stays where it is.
pub fn clean_values(function: &mut Function, context: &Context) {
    simplify_cfg(function);
    simplify(function, context);
    remove_dead_code(function, context);
    drop_dead_return_points(function, context);
    simplify_cfg(function);
}

/// Dead-code elimination (DCE). `ir::dead_code` does the work, since lowering needs it too.
pub fn remove_dead_code(function: &mut Function, _: &Context) {
    dead_code::remove_dead_code(function);
}

/// Drops the return points whose labels are no longer used, and gives whether there were any. They must not linger:
/// Sp is unknown at such a point, and so would be in all the code that it leads to.
pub fn drop_dead_return_points(function: &mut Function, _: &Context) -> bool {
    let before = function.return_points().count();
    if before > 0 {
        dead_code::find_return_points(function);
    }
    function.return_points().count() < before
}
