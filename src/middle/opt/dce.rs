//! Dead-code elimination (DCE). `ir::dead_code` does the work, since lowering needs it too.

use crate::ir::{Context, Function, dead_code};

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
