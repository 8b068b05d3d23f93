//! Scalar promotion: keeps a word that an innermost loop updates in a variable, if nothing else there writes it.
//!
//! ```text
//! before:  do { W_[p] += n; n >>= 1; } while (n != 0);
//! after:   t = W_[p]; do { t += n; n >>= 1; } while (n != 0); W_[p] = t;
//! ```
//!
//! The word is loaded once before the loop. Its stores move to the loop's exits only if one of them runs in every
//! iteration and no other load may see the word; otherwise they stay.

use smallvec::smallvec;

use super::canonical::canonical_loops;
use super::must_execute::FiniteLoops;
use crate::ir::{Access, BinaryOp, Context, Function, InstData, Op, SsaBuilder};
use crate::middle::opt::analysis::{Aliases, InsertionPoint, LocatedAccess, MemoryLocation, can_speculate};
use crate::middle::opt::rule::applied;
use crate::middle::secrets::SecretValues;

/// Each holds a register all through the loop.
const MOST_PROMOTED: usize = 4;
const MOST_ACCESSES: usize = 64;

/// Gives whether it changed anything.
pub fn promote_scalars(function: &mut Function, context: &Context) -> bool {
    let loops = canonical_loops(function);
    if loops.is_empty() {
        return false;
    }
    let (aliases, secrets) = (Aliases::new(function, context.globals), SecretValues::new(function));
    // Each word's variable is named by its first load.
    let (mut variables, mut changed) = (SsaBuilder::default(), false);
    let mut exit_stores = Vec::new();
    for lp in loops.iter().filter(|lp| lp.is_innermost()) {
        let Some(all) = aliases.accesses(function, lp.insts(function), |_| true, MOST_ACCESSES) else {
            continue;
        };
        let (exits, last_common) = (lp.exiting_blocks(function), lp.last_common_block(function));
        let always_runs = |access: &LocatedAccess| lp.cfg.dominates(access.block, last_common);
        // An innermost loop holds no other.
        let (sure, varying) = (lp.sure_to_run(function, &FiniteLoops::new()), lp.definitions(function));
        let mut promoted: Vec<MemoryLocation> = Vec::new();
        for first in all.iter().filter(|access| !access.is_store && always_runs(access)) {
            let overlapping = all.iter().filter(|access| aliases.may_overlap(access.location, first.location));
            let (own, others): (Vec<LocatedAccess>, Vec<_>) = overlapping.partition(|it| it.location == first.location);
            let load = function.insts[first.inst].clone();
            let (reaches_it, globals) = (sure.contains(&first.inst), Some(context.globals));
            let can_promote = !varying.contains(&load.args[0])
                && can_speculate(function, &load, InsertionPoint { reaches_it, block: None, globals })
                && own.iter().any(|access| access.is_store)
                && own.iter().all(|access| is_plain(function, &function.insts[access.inst], &aliases))
                && !own.iter().any(|access| secrets.is_moved_by(&function.insts[access.inst]))
                && !others.iter().any(|access| access.is_store);
            if !can_promote || promoted.contains(&first.location) || promoted.len() == MOST_PROMOTED {
                continue;
            }
            applied();
            promoted.push(first.location);
            changed = true;
            let initial = function.append(lp.preheader, load.op, &load.args, 1, load.span);
            variables.define(lp.preheader, first.inst, function.result(initial));
            let sinks_stores =
                others.is_empty() && !exits.is_empty() && own.iter().any(|it| it.is_store && always_runs(it));
            for LocatedAccess { block, inst, is_store, .. } in own {
                if is_store {
                    variables.define(block, first.inst, function.insts[inst].args[1]);
                } else {
                    // A copy, which `clean` removes.
                    let args = smallvec![variables.read(function, block, first.inst), function.constant(0)];
                    (function.insts[inst].op, function.insts[inst].args) = (Op::Binary(BinaryOp::Add), args);
                }
                if is_store && sinks_stores {
                    function.blocks[block].insts.retain(|&other| other != inst);
                }
            }
            if sinks_stores {
                exit_stores.extend(exits.iter().map(|&exit| (lp, exit, first.inst, initial)));
            }
        }
    }
    for (lp, exit, variable, initial) in exit_stores {
        let InstData { op: Op::Load(access), ref args, span, .. } = function.insts[initial] else { continue };
        let operands = [args[0], variables.read(function, exit, variable)];
        for index in 0..function.blocks[exit].terminator.edges.len() {
            if !lp.contains(function.edge(exit, index).target) {
                applied();
                let landing = function.split_edge(exit, index);
                function.append(landing, Op::Store(access), &operands, 0, span);
            }
        }
    }
    variables.finish(function);
    changed
}

/// Whether an access is of an ordinary word, whose value a variable can stand for.
fn is_plain(function: &Function, inst: &InstData, aliases: &Aliases) -> bool {
    matches!(inst.op, Op::Load(access) | Op::Store(access) if access == Access::word(access.offset))
        && !inst.exact
        && inst.args[1..].iter().all(|&stored| aliases.can_forward(function, stored))
}
