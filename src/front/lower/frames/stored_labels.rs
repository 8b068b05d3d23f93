//! Puts a return point's label back in its slot after an xcall, where a later callee may return to it.
//!
//! `Sp[0] = retry; jump f();` is lowered as an xcall, which leaves nothing of use in `Sp[0]`. If that word then stays
//! in the frame during a call that may look at it, it is given the label of a new return point, which leads to the code
//! after the xcall:
//!
//! ```text
//! sp, r1 = xcall f(sp0)          sp', r1' = xcall f(sp0); xstore [sp'], &again; goto after(sp', r1')
//! rest...                 =>     again(sp'', r1''): goto after(sp'', r1'')
//!                                after(sp, r1): rest...
//! ```

use rustc_hash::FxHashSet;

use crate::front::check::{EffectSummaries, Facts, FrameEffects, SiteKind, reaches_any_slot};
use crate::ir::{Access, Block, Edge, Function, Inst, InstData, Op, SpMove, StackValues, Terminator, Value, ValueDef};

/// Gives the new return points.
pub fn store_labels(function: &mut Function, facts: &Facts, callees: &EffectSummaries) -> FxHashSet<Block> {
    if facts.paired_points.is_empty() {
        return FxHashSet::default();
    }
    let (cfg, stack) = (function.cfg(), &*function.stack_values());
    let is_watched = cfg.insts(function).any(|inst| may_read_label(function, stack, callees, inst))
        || cfg.order.iter().any(|&block| sees_frame(callees.of_exit(function, stack, block)));
    let pairs = facts.calls.iter().filter(|site| site.kind == SiteKind::StoredReturn && cfg.is_reachable(site.block));
    let wanted = pairs.filter(|site| is_watched && is_seen_later(function, callees, site.block, site.inst));
    let wanted: Vec<_> = wanted.collect();
    wanted.into_iter().map(|site| add_return_point(function, site.block, site.inst)).collect()
}

fn sees_frame(effects: FrameEffects) -> bool {
    effects.chooses || effects.touches
}

/// Whether an instruction may find a label in a slot that it does not name.
fn may_read_label(function: &Function, stack: &StackValues, callees: &EffectSummaries, inst: &InstData) -> bool {
    inst.cmm_call().is_some_and(|call| sees_frame(callees.of_call(function, call))) || reaches_any_slot(inst, stack)
}

/// Whether a path from the xcall comes to such an instruction before the word is overwritten or popped.
fn is_seen_later(function: &Function, callees: &EffectSummaries, block: Block, xcall: Inst) -> bool {
    let stack = &*function.stack_values();
    let Some((base, slot)) = function.insts[xcall].sp().and_then(|sp| stack.exact(sp)) else { return true };
    let distance = |address: Value| stack.exact(address).filter(|at| at.0 == base).map(|at| at.1 - slot);
    let ends = |inst: &InstData| match inst.op {
        Op::Store(access) | Op::XStore(access) => distance(inst.args[0]) == Some(access.offset.wrapping_neg()),
        Op::XCall(..) => inst.sp().and_then(distance).is_some_and(|above| above >= 0),
        Op::Claim(SpMove::Up) => distance(inst.args[0]).is_some_and(|above| above > 0),
        _ => false,
    };
    let mut seen = FxHashSet::default();
    let mut pending = vec![(block, position(function, block, xcall) + 1)];
    'blocks: while let Some((block, first)) = pending.pop() {
        for inst in function.blocks[block].insts[first..].iter().map(|&inst| &function.insts[inst]) {
            if ends(inst) {
                continue 'blocks;
            }
            if may_read_label(function, stack, callees, inst) {
                return true;
            }
        }
        let mut next: Vec<Block> = function.successors(block).collect();
        if function.blocks[block].terminator.sp().is_some_and(|sp| distance(sp).is_none_or(|above| above < 0)) {
            // It comes back at a return point, or at a procedure that may be stored in its place.
            if sees_frame(callees.of_exit(function, stack, block).or(callees.unknown)) {
                return true;
            }
            next.extend((function.root != function.entry()).then_some(function.root));
        }
        pending.extend(next.into_iter().filter(|&next| seen.insert(next)).map(|next| (next, 0)));
    }
    false
}

fn position(function: &Function, block: Block, inst: Inst) -> usize {
    function.blocks[block].insts.iter().rposition(|&other| other == inst).expect("a call stays in its block")
}

/// Nothing lives across an xcall, so its results are all that the code after it needs.
fn add_return_point(function: &mut Function, block: Block, xcall: Inst) -> Block {
    let (after, point, span) = (function.add_block(), function.add_block(), function.insts[xcall].span);
    function.split_block(block, xcall, after);
    let old = function.insts[xcall].results.to_vec();
    old.iter().for_each(|&result| function.values[result] = ValueDef::Param(after));
    let results: Vec<Value> = old.iter().map(|_| function.values.push(ValueDef::Result(xcall))).collect();
    let params: Vec<Value> = old.iter().map(|_| function.add_param(point)).collect();
    function.blocks[after].params = old;
    function.insts[xcall].results = results[..].into();

    let label = function.immediate(ValueDef::Label(point));
    function.append(block, Op::XStore(Access::word(0)), &[results[0], label], 0, span);
    function.blocks[block].terminator = Terminator::goto(Edge::new(after, &results), span);
    function.blocks[point].terminator = Terminator::goto(Edge::new(after, &params), span);
    function.add_entering_root();
    function.blocks[function.root].terminator.edges.push(Edge::to(point));
    point
}
