//! Turns each `Call` into an `XCall`, by spilling the values that live across it to a frame below Sp.
//!
//! ```text
//! v2, a = call @g(v0)         v2 = add v0, -12
//! v4, b = call @g(v2)         xstore [v2+8], x
//! v6 = add a, x               v3, a = xcall @g(v2) frame 3 []
//! xret v4, v6                 xstore [v3+4], a
//!                             v5, b = xcall @g(v3) frame 3 []
//!                             a.7 = xload [v5+4]
//!                             x.8 = xload [v5+8]
//!                             v9 = add a.7, x.8
//!                             v10 = add v5, 12
//!                             xret v10, v9
//! ```
//!
//! While Sp keeps a constant distance from its entry value, all calls have one frame, as here (`shared`). Otherwise
//! each call has its own (`per_call`). Addresses at a constant distance from a call's Sp are not spilled at all:
//! `rebase` derives them from the new Sp.

mod detached;
mod per_call;
mod shared;
mod spill_placement;
mod xcalls;

use rustc_hash::FxHashMap;

pub use self::detached::point_calls_at_stack;
use self::xcalls::{Across, frame_map, set_map};
use super::rebase::rebase;
use super::rewriter::Rewriter;
use crate::ir::{Arrival, Block, Context, Function, Globals, Liveness, Op, ReturnPoint, Value, constant_step};

pub fn make_frames(function: &mut Function, context: &Context) {
    function.split_critical_edges();
    rematerialise_context(function);
    if detached::detach_frame(function, context.globals) {
        return rebase(function);
    }
    let stack = function.stack_values();
    let liveness = Liveness::with_binds(function, &function.cfg());
    let base = |value: Value| stack.exact(value).map(|(base, _)| base);
    let mut across = Across::from_iter(liveness.all_across(function, |inst| matches!(inst.op, Op::Call(_))));
    for (&call, values) in &mut across {
        let own = function.insts[call].sp().and_then(base);
        values.retain(|&value| base(value) != own);
    }
    map_explicit_transfers(function, context.globals);
    match stack.is_constant {
        _ if across.is_empty() => {}
        true => shared::make_frame(function, context, &liveness, &across),
        false => per_call::make_frames(function, context.globals, &stack, &across),
    }
    rebase(function);
}

/// A thread may resume under another context block, so its address is computed anew at each use.
fn rematerialise_context(function: &mut Function) {
    let cfg = function.cfg();
    let mut offsets: FxHashMap<Value, i32> = FxHashMap::default();
    let mut rewriter = Rewriter::new(function);
    let recompute = |rewriter: &mut Rewriter, offsets: &FxHashMap<Value, i32>, value: Value| {
        let Some(&offset) = offsets.get(&value) else { return value };
        let context = rewriter.value(Op::Context, &[]);
        rewriter.plus(context, offset)
    };
    for &block in &cfg.order {
        for inst in rewriter.open(block) {
            let data = &rewriter.function.insts[inst];
            let step = constant_step(rewriter.function, data);
            let stepped = step.and_then(|(from, step)| Some(offsets.get(&from)?.wrapping_add(step)));
            if let Some(offset) = stepped.or((data.op == Op::Context).then_some(0)) {
                offsets.insert(data.results[0], offset);
                continue;
            }
            rewriter.map_args(inst, |rewriter, value| recompute(rewriter, &offsets, value));
            rewriter.insts.push(inst);
        }
        rewriter.map_exit_args(block, |rewriter, value| recompute(rewriter, &offsets, value));
        rewriter.close(block);
    }
}

/// Gives frame maps to the xcalls and return points that the source itself has.
fn map_explicit_transfers(function: &mut Function, globals: &Globals) {
    let (cfg, stack) = (function.cfg(), function.stack_values());
    for inst in cfg.order.iter().flat_map(|&block| function.blocks[block].insts.clone()).collect::<Vec<_>>() {
        if let (Op::XCall(..), Some(sp)) = (&function.insts[inst].op, function.insts[inst].sp()) {
            set_map(function, globals, inst, stack.entry_offset(sp), &[]);
        }
    }
    let describe = |block: Block| {
        let Arrival { offset, frame } = function.arrivals[block].expect("lowering has decided each return point");
        ReturnPoint { block, map: Some(frame_map(frame.map(|frame| &globals.frames[frame]), offset, &[])) }
    };
    function.interface.return_points = function.return_points().map(describe).collect();
}
