//! Loop-invariant code motion (LICM), in loops that are call-free regions.
//!
//! ```text
//! before:  do { W_[p] = k * k; p += 4; } while (p < n);
//! after:   t = k * k; do { W_[p] = t; p += 4; } while (p < n);
//! ```
//!
//! Inner loops come first, so an instruction may move out level by level. One that can fault moves only if
//! `can_speculate` allows it, and a load only if no store in the loop may overlap it.

use smallvec::smallvec;

use super::canonical::{CanonicalLoop, ValueSet, canonical_loops};
use super::must_execute::finite_loops;
use crate::ir::{BinaryOp, Context, Function, Inst, Op, Value};
use crate::middle::opt::analysis::{Aliases, InsertionPoint, UseCounts, binary_operands, can_speculate, ends_region};
use crate::middle::opt::rule::applied;

/// Each hoisted load holds a register all through the loop, so more would only be spilled.
const MOST_LOADS: usize = 6;
const MOST_STORES_COMPARED: usize = 32;

/// The least share of a loop's iterations in which a block must run for its work to be hoisted.
const LEAST_SHARE: f32 = 0.2;

pub fn hoist_invariants(function: &mut Function, context: &Context) {
    let loops = canonical_loops(function);
    if loops.is_empty() {
        return;
    }
    let (aliases, frequency) = (Aliases::new(function, context.globals), function.frequencies());
    let (uses, finite) = (function.use_counts(&function.cfg().order), finite_loops(function, &loops));
    for lp in &loops {
        if lp.blocks().iter().any(|&block| ends_region(function, block)) {
            continue;
        }
        let stores = aliases.accesses(function, lp.insts(function), Op::is_store, MOST_STORES_COMPARED);
        let is_unchanged =
            |read| stores.as_ref().is_some_and(|all| all.iter().all(|it| !aliases.may_overlap(read, it.location)));
        let is_hot = |at| frequency[at] >= LEAST_SHARE * frequency[lp.header] || lp.cfg.dominates(at, lp.latch);
        let (sure, last_common) = (lp.sure_to_run(function, &finite), lp.last_common_block(function));
        let (mut varying, mut loads) = (lp.definitions(function), 0);
        for &block in lp.blocks().iter().filter(|&&block| lp.owns(block) && is_hot(block)) {
            for inst in std::mem::take(&mut function.blocks[block].insts) {
                reassociate(function, lp, inst, &varying, &uses);
                let data = &function.insts[inst];
                let pays = || match aliases.location(function, data) {
                    // A load that some iterations skip is not worth a register.
                    Some(read) => loads < MOST_LOADS && lp.cfg.dominates(block, last_common) && is_unchanged(read),
                    // A hoisted carry would have to leave the flags for a register.
                    None => !matches!(data.op, Op::AddCarry | Op::SubBorrow),
                };
                let (reaches_it, globals) = (sure.contains(&inst), Some(context.globals));
                let to = InsertionPoint { reaches_it, block: Some((&lp.cfg, lp.preheader)), globals };
                let is_invariant = !data.exact && !data.args.iter().any(|arg| varying.contains(arg));
                if is_invariant && can_speculate(function, data, to) && pays() {
                    applied();
                    loads += usize::from(data.op.is_load());
                    data.results.iter().for_each(|result| _ = varying.remove(result));
                    function.blocks[lp.preheader].insts.push(inst);
                } else {
                    function.blocks[block].insts.push(inst);
                }
            }
        }
    }
}

/// Makes `a + (b + x)` into `(a + b) + x` where only `x` varies, as in the address of an element of a row.
fn reassociate(function: &mut Function, lp: &CanonicalLoop, inst: Inst, varying: &ValueSet, uses: &UseCounts) {
    let split = |sum: Value| {
        let (x, y) = binary_operands(function, sum, BinaryOp::Add)?;
        let is_fixed = |value: Value| !varying.contains(&value) && function.as_constant(value).is_none();
        [(x, y), (y, x)].into_iter().find(|&(fixed, other)| is_fixed(fixed) && varying.contains(&other))
    };
    let Some((a, inner)) = function.insts[inst].results.first().and_then(|&sum| split(sum)) else { return };
    let (Some((b, x)), 1) = (split(inner), uses[inner]) else { return };
    applied();
    function.insts[inst].args = smallvec![lp.builder(function, lp.preheader).add(a, b), x];
}
