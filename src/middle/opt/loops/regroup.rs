//! Regroups a sum in a loop so that its invariant terms meet, for `licm` to hoist as one.
//!
//! ```text
//! before:  base + ((row + x) << 2)
//! after:   (base + (row << 2)) + (x << 2)
//! ```
//!
//! `reassociate` does so earlier, but cannot know which loads are invariant, nor whether there is a register to spare.

use smallvec::smallvec;

use super::canonical::ValueSet;
use crate::ir::BinaryOp::{Add, Shl, Sub};
use crate::ir::{Block, Builder, Function, Inst, InstData, Op, Value};
use crate::middle::opt::analysis::{UseCounts, algebraic_definition};
use crate::middle::opt::rule::applied;

/// How many additions deep a sum is regrouped.
const SUM_DEPTH: u32 = 4;

/// `value << shift`, added or subtracted.
#[derive(Clone, Copy)]
struct Addend {
    value: Value,
    shift: u32,
    is_negative: bool,
}

/// Makes a sum with several invariant terms add their total. The block holds what comes before the sum.
/// Gives the new instructions that are invariant.
pub fn regroup(
    function: &mut Function,
    block: Block,
    inst: Inst,
    varying: &mut ValueSet,
    uses: &UseCounts,
    counts_constants: bool,
) -> Vec<Inst> {
    let InstData { op: Op::Binary(Add | Sub), ref results, span, exact: false, .. } = function.insts[inst] else {
        return Vec::new();
    };
    let mut addends = Vec::new();
    let whole = Addend { value: results[0], shift: 0, is_negative: false };
    flatten(function, whole, varying, &|value| value == whole.value || uses[value] <= 1, SUM_DEPTH, &mut addends);
    let (others, mut fixed): (Vec<Addend>, Vec<_>) = addends.into_iter().partition(|it| varying.contains(&it.value));
    let computed = fixed.iter().filter(|it| function.as_constant(it.value).is_none()).count();
    let pays = computed >= 2 || counts_constants && computed == 1 && fixed.len() >= 2;
    let (Some((last, others)), true) = (others.split_last(), pays) else { return Vec::new() };

    applied();
    fixed.sort_by_key(|it| (it.is_negative, function.as_constant(it.value).is_some()));
    let before = function.blocks[block].insts.len();
    let ir = &mut Builder::new(function, block, span, false);
    let op = |addend: &Addend| if addend.is_negative { Sub } else { Add };
    let add = |ir: &mut Builder, sum: Value, addend: &Addend| {
        let shifted = ir.shl(addend.value, addend.shift);
        ir.binary(op(addend), sum, shifted)
    };
    let total = fixed.iter().fold(ir.constant(0), |sum, addend| add(ir, sum, addend));
    let made = ir.function.blocks[block].insts[before..].to_vec();
    let args = smallvec![others.iter().fold(total, |sum, addend| add(ir, sum, addend)), ir.shl(last.value, last.shift)];
    varying.extend(function.blocks[block].insts[before + made.len()..].iter().map(|&inst| function.result(inst)));
    (function.insts[inst].op, function.insts[inst].args) = (Op::Binary(op(last)), args);
    made
}

/// Lists a sum's terms. A part that has no invariant term stays whole.
fn flatten(
    function: &Function,
    part: Addend,
    varying: &ValueSet,
    is_unshared: &dyn Fn(Value) -> bool,
    depth: u32,
    addends: &mut Vec<Addend>,
) {
    let before = addends.len();
    let mut descend = |addend: Addend| flatten(function, addend, varying, is_unshared, depth - 1, addends);
    match algebraic_definition(function, part.value) {
        _ if depth == 0 || !varying.contains(&part.value) || !is_unshared(part.value) => {}
        Some(InstData { op: Op::Binary(op @ (Add | Sub)), args, .. }) => {
            descend(Addend { value: args[0], ..part });
            descend(Addend { value: args[1], is_negative: part.is_negative ^ (*op == Sub), ..part });
        }
        Some(InstData { op: Op::Binary(Shl), args, .. }) => {
            if let Some(count) = function.as_constant(args[1]).filter(|&count| count < 32 - part.shift) {
                descend(Addend { value: args[0], shift: part.shift + count, ..part });
            }
        }
        _ => {}
    }
    if addends[before..].iter().all(|addend| varying.contains(&addend.value)) {
        addends.truncate(before);
        addends.push(part);
    }
}
