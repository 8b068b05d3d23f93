//! Value-range propagation: decides tests, drops masks and extensions that change nothing, makes signed operations
//! unsigned, and replaces a value by the constant that it must be.
//!
//! ```text
//! before:  for (i = 0; %lt(i, 200); i = (i + 1) & 255) { if (%ge(i, 0)) { W_[p] = %quot(i, 4); } }
//! after:   for (i = 0; %lt(i, 200); i = i + 1) { W_[p] = i / 4; }
//! ```
//!
//! An argument of an edge stays as it is: its register is likely to be the parameter's already.

use super::analysis::{Range, ValueRanges, extended};
use super::edit::Replacements;
use super::rule::{Rewrite, applied, rewrite};
use crate::ir::BinaryOp::*;
use crate::ir::Comparison::{Eq, Ne};
use crate::ir::{Block, Context, Exit, Function, Inst, InstData, Op, Value};

pub fn propagate_ranges(function: &mut Function, _: &Context) -> bool {
    let (cfg, stack, ranges) = (function.cfg(), function.stack_values(), ValueRanges::for_procedure(function));
    let (mut replacements, mut changed) = (Replacements::default(), false);
    for &block in &cfg.order {
        for inst in function.blocks[block].insts.clone() {
            let data = &function.insts[inst];
            if data.exact {
                continue;
            }
            if !data.args.iter().any(|&arg| stack.is_address(arg)) {
                if let Some(operand) = unchanged_operand(function, &ranges, data, block) {
                    replacements.set(function, function.result(inst), operand.into_inner());
                    continue;
                }
                changed |= weaken(function, &ranges, inst, block);
            }
            for position in 0..function.insts[inst].args.len() {
                let arg = function.insts[inst].args[position];
                if let Some(constant) = as_constant(function, arg, ranges.at(arg, block)) {
                    (function.insts[inst].args[position], changed) = (constant.into_inner(), true);
                }
            }
        }
        let exit = function.blocks[block].terminator.exit;
        for (position, arg) in function.blocks[block].terminator.args.clone().into_iter().enumerate() {
            let truth = if matches!(exit, Exit::Branch { .. }) { ranges.truth(function, arg, block) } else { None };
            let range = truth.map_or(ranges.at(arg, block), |holds| Range::constant(holds.into()));
            if let Some(constant) = as_constant(function, arg, range) {
                (function.blocks[block].terminator.args[position], changed) = (constant.into_inner(), true);
            }
        }
        for value in function.definitions(block).collect::<Vec<_>>() {
            if !replacements.contains(value)
                && let Some(constant) = as_constant(function, value, ranges.of(value))
            {
                replacements.set(function, value, constant.into_inner());
            }
        }
    }
    replacements.apply(function) | changed
}

fn as_constant(function: &mut Function, value: Value, range: Range) -> Rewrite {
    let word = range.as_constant()?;
    if function.is_immediate(value) { None } else { rewrite(function.constant(word)) }
}

/// The operand that an instruction gives back as it is.
fn unchanged_operand(function: &Function, ranges: &ValueRanges, inst: &InstData, block: Block) -> Rewrite {
    let kept = match inst.op {
        Op::Select => return rewrite(inst.args[if ranges.truth(function, inst.args[0], block)? { 1 } else { 2 }]),
        Op::Unary(op) => extended(op),
        Op::Binary(And) => Range::new(0, function.as_constant(inst.args[1]).map(|mask| mask & !mask.wrapping_add(1))?),
        _ => return None,
    };
    if kept.covers(ranges.at(inst.args[0], block)) { rewrite(inst.args[0]) } else { None }
}

/// Changes an operation to a cheaper one that agrees with it on its operands' ranges.
fn weaken(function: &mut Function, ranges: &ValueRanges, inst: Inst, block: Block) -> bool {
    let data = &function.insts[inst];
    let range = |position: usize| ranges.at(data.args[position], block);
    let (op, against_zero) = match data.op {
        Op::Binary(Sar) if range(0).is_natural() => (Op::Binary(Shr), false),
        Op::Binary(DivS) if range(0).is_natural() && range(1).is_natural() => (Op::Binary(DivU), false),
        // A test against 0 is a `cbz`, or comes free with the arithmetic before it.
        Op::Compare(test) if !matches!(test, Eq | Ne) && range(1).as_constant().is_some() => {
            let only_zero = |test| range(0).given(test, range(1)) == Some(Range::constant(0));
            match (only_zero(test), only_zero(test.negated())) {
                (true, false) => (Op::Compare(Eq), true),
                (false, true) => (Op::Compare(Ne), true),
                _ => return false,
            }
        }
        _ => return false,
    };
    applied();
    function.insts[inst].op = op;
    if against_zero {
        function.insts[inst].args[1] = function.constant(0);
    }
    true
}
