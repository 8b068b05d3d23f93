//! Decides, on the first SSA form, what each frame holds: its roots, its return points and the addresses into it.
//!
//! The results are written into the IR, as `CallInfo::frame`, `Function::arrivals`, `Op::InStack` and `Op::Claim`. The
//! optimiser carries them along and cannot change them, so they are the same at every level.

mod indexed_claims;
mod lattice;
mod local_roots;
mod root_slots;
mod shape;
mod stored_labels;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use self::root_slots::FrameRoots;
use crate::base::{Diagnostic, Span};
use crate::front::check::{Addresses, EffectSummaries, Facts, Findings};
use crate::ir::stack_weights::Weight;
use crate::ir::{Arrival, Block, Frame, FrameLayout, Function, InstData, Module, Op, Value, entry_blocks};

/// `facts` runs parallel to the module's procedures, which have been checked and cleaned up. Gives the warnings.
pub fn decide(module: &mut Module, facts: &[Facts], findings: &Findings, callees: &EffectSummaries) -> Vec<Diagnostic> {
    let procedures = module.functions.par_iter_mut().zip(facts).zip(&findings.returned_addresses);
    let decisions = procedures.map(|((function, facts), returned)| decide_one(function, facts, returned, callees));
    let decisions: Vec<FrameRoots> = decisions.collect();

    let mut known: FxHashMap<FrameLayout, Frame> = FxHashMap::default();
    let mut intern = |layout| *known.entry(layout).or_insert_with_key(|it| module.globals.frames.push(it.clone()));
    let mut warnings = Vec::new();
    for (function, decision) in module.functions.iter_mut().zip(decisions) {
        for (call, layout) in decision.calls {
            function.attributes.has_root_slots |= !layout.roots.is_empty();
            if let Op::Call(info) | Op::XCall(info, _) = &mut function.insts[call].op {
                info.frame = Some(intern(layout));
            }
        }
        for (point, offset, layout) in decision.points {
            function.arrivals[point] = Some(Arrival { offset, frame: layout.map(&mut intern) });
        }
        warnings.extend(decision.stale_reads.into_iter().map(|load| no_root(function.insts[load].span)));
    }
    warnings
}

fn decide_one(function: &mut Function, facts: &Facts, returned: &Addresses, callees: &EffectSummaries) -> FrameRoots {
    // The stack can move under a live address only at the check that follows a variable change of Sp.
    if !returned.is_empty() && !function.stack_values().is_constant {
        mark_returned_addresses(function, returned);
    }
    local_roots::keep_roots(function, facts);
    let spent = stored_labels::store_labels(function, facts, callees);
    let decision = root_slots::decide(function, callees, &spent);
    let stack = function.stack_values();
    indexed_claims::claim_indexed_words(function, facts);
    // Lowering has marked every access of a gcptr. Later passes care only for the stores into slots.
    for inst in function.insts.values_mut() {
        let stores_slot = inst.op.is_store() && stack.exact(inst.args[0]).is_some();
        inst.op.access_mut().into_iter().for_each(|access| access.root &= stores_slot);
    }
    decision
}

/// Puts an `Op::InStack` after each result of a call that points into the stack.
fn mark_returned_addresses(function: &mut Function, returned_addresses: &Addresses) {
    let entries = entry_blocks(function);
    // Gives the new value that the definition is to have, and makes the old one its marked copy.
    let mark = |function: &mut Function, block: Block, address: Value, span: Span| {
        let points_into_stack = returned_addresses.get(&address) == Some(&Weight::ADDRESS);
        if points_into_stack { function.define_through(block, Op::InStack, address, span) } else { address }
    };
    for &block in &function.cfg().order {
        let insts = std::mem::take(&mut function.blocks[block].insts);
        for index in 0..if entries[block] { function.blocks[block].params.len() } else { 0 } {
            function.blocks[block].params[index] =
                mark(function, block, function.blocks[block].params[index], function.span);
        }
        for inst in insts {
            function.blocks[block].insts.push(inst);
            let InstData { op, results, span, .. } = &function.insts[inst];
            // The check of secrets may have made a result the marked copy of a new one.
            let is_result = op.is_call() || op.is_load() || matches!(op, Op::Classify | Op::Declassify);
            let (count, span) = (if is_result { results.len() } else { 0 }, *span);
            for index in 0..count {
                function.insts[inst].results[index] = mark(function, block, function.insts[inst].results[index], span);
            }
        }
    }
}

fn no_root(span: Span) -> Diagnostic {
    Diagnostic::warning(span, "this slot is read as a `gcptr`, but was no root during an earlier call")
        .label("a collection in that call would have left it stale")
        .note("a slot is a root only if every path has stored a `gcptr` or a constant in it, at a constant offset")
        .help("store it from a `gcptr` variable, or as `P_[Sp + 4] = ...;`, and clear it on the other paths")
}
