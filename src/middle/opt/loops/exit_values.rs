//! Exit-value replacement: after a loop with a constant trip count, a counter that starts from a constant is a constant.
//!
//! ```text
//! before:  for (i = 0; i < 100; i += 1) { ... } return (i);
//! after:   for (i = 0; i < 100; i += 1) { ... } return (100);
//! ```

use rustc_hash::FxHashMap;

use super::nest::{LoopNest, LoopShape};
use super::trip_count::ExitTest;
use crate::ir::blocks::reachable;
use crate::ir::{Block, Context, Function, Value};
use crate::middle::opt::rule::applied;

/// Gives whether it replaced any use.
pub fn replace_exit_values(function: &mut Function, _: &Context) -> bool {
    let Some(nest) = LoopNest::new(function) else { return false };
    let mut finals: FxHashMap<Value, (LoopShape, Value)> = FxHashMap::default();
    for &shape in &nest.shapes {
        if nest.exiting_blocks(function, shape).iter().any(|&block| block != shape.latch) {
            continue;
        }
        let Some(ExitTest { variable, trip_count: Some(trips), .. }) = nest.exit_test(function, shape) else {
            continue;
        };
        if let Some(start) = function.as_constant(variable.start)
            && let Some((_, next)) = shape.arguments(function, variable.param)
        {
            finals.insert(next, (shape, function.constant(start.wrapping_add(trips.wrapping_mul(variable.step)))));
        }
    }
    let mut changed = false;
    for block in reachable(function) {
        let mut replace = |value: &mut Value, at: Block| {
            if let Some(&(_, constant)) = finals.get(value).filter(|(shape, _)| !nest.contains(*shape, at)) {
                applied();
                (*value, changed) = (constant, true);
            }
        };
        let data = &mut function.blocks[block];
        for &inst in &data.insts {
            function.insts[inst].args.iter_mut().for_each(|arg| replace(arg, block));
        }
        data.terminator.args.iter_mut().for_each(|arg| replace(arg, block));
        for edge in &mut data.terminator.edges {
            edge.args.iter_mut().for_each(|arg| replace(arg, edge.target));
        }
    }
    changed
}
