//! Marks the loads whose addresses lead into read-only data, for the scheduler, which knows only their last steps.
//! They may then pass any store, and be made again rather than spilled.
//!
//! ```text
//! for (const W_ *key = keys; ...; key += 1) { out[0] = x; y = *key; }
//! ```

use crate::ir::{Context, Function, Inst, Op, SectionKind};
use crate::middle::opt::analysis::Aliases;
use crate::middle::opt::rule::applied;

pub fn mark_read_only_loads(function: &mut Function, context: &Context) {
    let cfg = function.cfg();
    let insts = cfg.order.iter().flat_map(|&block| function.blocks[block].insts.iter().copied());
    let mut loads: Vec<Inst> =
        insts.filter(|&inst| matches!(function.insts[inst].op, Op::Load(it) if !it.volatile)).collect();
    if loads.is_empty() {
        return;
    }
    let aliases = Aliases::new(function, context.globals);
    loads.retain(|&load| {
        let block = aliases.location(function, &function.insts[load]).and_then(|location| location.block());
        block.is_some_and(|block| context.globals.data[block].section == SectionKind::ReadOnly)
    });
    for load in loads {
        applied();
        function.insts[load].op.access_mut().into_iter().for_each(|access| access.read_only = true);
    }
}
