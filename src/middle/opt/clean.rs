//! The clean-up that follows most passes: the passes that only ever shrink a procedure, until they find no more.

use super::dce::{drop_dead_return_points, remove_dead_code};
use super::memory::optimise_memory;
use super::simplify::simplify;
use super::simplify_cfg::simplify_cfg;
use crate::ir::{Context, Function};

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
