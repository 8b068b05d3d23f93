//! Loop-invariant code motion (LICM), in loops that are call-free regions.
//!
//! ```text
//! before:  do { W_[p] = k * k; p += 4; } while (p < n);
//! after:   t = k * k; do { W_[p] = t; p += 4; } while (p < n);
//! ```
//!
//! Inner loops come first, so an instruction may move out level by level. One that can fault moves only if
//! `can_speculate` allows it, and a load only if no store in the loop may overlap it.

use std::sync::Arc;

use cranelift_entity::SecondaryMap;

use super::must_execute::FiniteLoops;
use super::nest::{LoopNest, LoopShape};
use crate::ir::loops::Frequencies;
use crate::ir::{BinaryOp, Context, Function, Globals, Inst, InstData, Op, Value};
use crate::middle::opt::analysis::{
    Aliases, InsertionPoint, LocatedAccess, binary_operands, can_speculate, ends_region,
};
use crate::middle::opt::rule::applied;

/// Each hoisted load holds a register all through the loop, so more would only be spilled.
const MOST_LOADS: usize = 6;
const MOST_STORES_COMPARED: usize = 32;

/// The least share of a loop's iterations in which a block must run for its work to be hoisted.
const LEAST_SHARE: f32 = 0.2;

pub fn hoist_invariants(function: &mut Function, context: &Context) {
    let Some(mut nest) = LoopNest::new(function) else { return };
    let licm = Licm {
        globals: context.globals,
        aliases: Aliases::new(function, context.globals),
        frequency: function.frequencies(),
        uses: function.use_counts(&nest.cfg.order),
        finite: nest.finite_loops(function),
    };
    for shape in nest.shapes.clone() {
        if !nest.blocks(shape).iter().any(|&block| ends_region(function, block)) {
            hoist(function, &mut nest, shape, &licm);
        }
    }
}

/// What is worked out once for all of a procedure's loops.
struct Licm<'a> {
    globals: &'a Globals,
    aliases: Aliases<'a>,
    frequency: Arc<Frequencies>,
    uses: SecondaryMap<Value, u32>,
    finite: FiniteLoops,
}

fn hoist(function: &mut Function, nest: &mut LoopNest, shape: LoopShape, licm: &Licm) {
    let Licm { globals, aliases, frequency, uses, finite } = licm;
    let stores = aliases.accesses(function, nest.insts(function, shape), Op::is_store, MOST_STORES_COMPARED);
    let sure = nest.sure_to_run(function, shape, finite);
    // A load that some iterations skip is not worth a register.
    let last_common = nest.last_common_block(function, shape);
    let mut loads = 0;
    for block in nest.blocks(shape).to_vec() {
        let is_hot =
            frequency[block] >= LEAST_SHARE * frequency[shape.header] || nest.cfg.dominates(block, shape.latch);
        if nest.loops.innermost(block) != Some(shape.id) || !is_hot {
            continue;
        }
        for inst in std::mem::take(&mut function.blocks[block].insts) {
            reassociate(function, nest, shape, inst, uses);
            let data = &function.insts[inst];
            let is_worth_hoisting = |data: &InstData| match aliases.location(function, data) {
                Some(read) => {
                    let is_apart = |store: &LocatedAccess| !aliases.may_overlap(read, store.location);
                    let is_unchanged = stores.as_ref().is_some_and(|stores| stores.iter().all(is_apart));
                    is_unchanged && loads < MOST_LOADS && nest.cfg.dominates(block, last_common)
                }
                // A hoisted carry would have to leave the flags for a register.
                None => !matches!(data.op, Op::AddCarry | Op::SubBorrow),
            };
            let to = InsertionPoint {
                reaches_it: sure.contains(&inst),
                block: Some((&nest.cfg, shape.preheader)),
                globals: Some(globals),
            };
            let moves = data.args.iter().all(|&arg| nest.is_invariant(shape, arg))
                && !data.exact
                && can_speculate(function, data, to)
                && is_worth_hoisting(data);
            if moves {
                applied();
                loads += usize::from(data.op.is_load());
            }
            let chosen = if moves { shape.preheader } else { block };
            data.results.iter().for_each(|&result| nest.defining_blocks[result] = Some(chosen));
            function.blocks[chosen].insts.push(inst);
        }
    }
}

/// Makes `a + (b + x)` into `(a + b) + x` where only `x` changes, as in the address of an element of a row.
fn reassociate(
    function: &mut Function,
    nest: &mut LoopNest,
    shape: LoopShape,
    inst: Inst,
    uses: &SecondaryMap<Value, u32>,
) {
    let split = |sum: Value| {
        let (x, y) = binary_operands(function, sum, BinaryOp::Add)?;
        [(x, y), (y, x)].into_iter().find(|&(fixed, changing)| {
            nest.is_invariant(shape, fixed)
                && !nest.is_invariant(shape, changing)
                && function.as_constant(fixed).is_none()
        })
    };
    let Some((a, inner)) = function.insts[inst].results.first().and_then(|&sum| split(sum)) else { return };
    let (Some((b, x)), 1) = (split(inner), uses[inner]) else { return };
    applied();
    let fixed = nest.append(function, shape, shape.preheader, |ir| ir.add(a, b));
    function.insts[inst].args = [fixed, x][..].into();
}
