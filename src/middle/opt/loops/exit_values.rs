//! Exit-value replacement: after a loop with a constant trip count, a counter with a constant start is a constant.
//!
//! ```text
//! before:  for (i = 0; i < 100; i += 1) { ... } return (i);
//! after:   for (i = 0; i < 100; i += 1) { ... } return (100);
//! ```

use rustc_hash::FxHashMap;

use super::canonical::{CanonicalLoop, canonical_loops};
use super::trip_count::ExitTest;
use crate::ir::{Block, Context, Function, Value};
use crate::middle::opt::rule::applied;

pub fn replace_exit_values(function: &mut Function, _: &Context) -> bool {
    let loops = canonical_loops(function);
    let mut finals: FxHashMap<Value, (&CanonicalLoop, Value)> = FxHashMap::default();
    for lp in &loops {
        if lp.exiting_blocks(function).iter().all(|&block| block == lp.latch)
            && let Some(ExitTest { variable, trip_count: Some(trips), .. }) = lp.exit_test(function)
            && let Some(start) = function.as_constant(variable.start)
        {
            let last = start.wrapping_add(trips.wrapping_mul(variable.step));
            finals.insert(variable.next, (lp, function.constant(last)));
        }
    }
    if finals.is_empty() {
        return false;
    }
    let mut changed = false;
    for &block in &function.cfg().order {
        let mut replace = |value: &mut Value, at: Block| {
            if let Some(&(_, constant)) = finals.get(value).filter(|(lp, _)| !lp.contains(at)) {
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
