//! Replaces division and multiplication by constants, and arithmetic on truth values, with cheaper instructions. It runs
//! late, since the other passes understand the plain forms best.

use rustc_hash::FxHashSet;

use super::edit::{Replacements, body, reachable, use_counts};
use super::rule::{Rewrite, applied, rewrite};
use crate::ir::reciprocal::{divide_signed, divide_signed_by_power, divide_unsigned, high_product};
use crate::ir::{BinaryOp, Builder, Context, Function, InstData, Op, Value};
use crate::options::tuning;

pub fn reduce_strength(function: &mut Function, context: &Context) {
    let blocks = reachable(function);
    let counts = use_counts(function, &blocks);
    let mut replacements = Replacements::default();
    // A slow multiplier does not beat the divider.
    let has_fast_multiply = !context.options.target.core().slow_multiplier;
    let for_speed = !tuning::FOR_SIZE[context.level()];
    for block in blocks {
        let sums = body(function, block).filter(|inst| matches!(inst.op, Op::Binary(BinaryOp::Add | BinaryOp::Sub)));
        let addends: FxHashSet<Value> = sums.flat_map(|inst| inst.args.clone()).collect();
        let comparisons = body(function, block).filter(|inst| matches!(inst.op, Op::Compare(_)) && !inst.exact);
        let tests: FxHashSet<Value> = comparisons.map(|inst| inst.results[0]).collect();
        for inst in std::mem::take(&mut function.blocks[block].insts) {
            function.blocks[block].insts.push(inst);
            let InstData { op: Op::Binary(op), ref args, span, exact: false, .. } = function.insts[inst] else {
                continue;
            };
            let (x, y, result) = (args[0], args[1], function.result(inst));
            let Some(constant) = function.as_constant(y) else {
                let orders = [(x, y), (y, x)].into_iter().take(if op.is_commutative() { 2 } else { 1 });
                let mut stepped = orders.filter(|&(_, truth)| tests.contains(&truth) && counts[truth] == 1);
                if let (BinaryOp::Add | BinaryOp::Sub | BinaryOp::Or | BinaryOp::Xor, Some((x, truth))) =
                    (op, stepped.next())
                {
                    let ir = &mut Builder::new(function, block, span, false);
                    applied();
                    let changed = ir.binary(op, x, 1);
                    let chosen = ir.select(truth, changed, x);
                    replacements.set(function, result, chosen);
                }
                continue;
            };
            let accumulates = has_fast_multiply && counts[result] == 1 && addends.contains(&result);
            let ir = &mut Builder::new(function, block, span, false);
            let cheaper = match op {
                BinaryOp::Mul if !accumulates => multiply(ir, x, constant),
                BinaryOp::DivS if for_speed && constant.is_power_of_two() && (2..1 << 31).contains(&constant) => {
                    rewrite(divide_signed_by_power(ir, x, constant.ilog2()))
                }
                BinaryOp::DivS if for_speed && has_fast_multiply && constant as i32 > 2 => {
                    rewrite(divide_signed(ir, x, constant, high_product))
                }
                BinaryOp::DivU if for_speed && has_fast_multiply && constant > 2 && !constant.is_power_of_two() => {
                    rewrite(divide_unsigned(ir, x, constant, high_product))
                }
                _ => None,
            };
            if let Some(cheaper) = cheaper {
                replacements.set(function, result, cheaper.into_inner());
            }
        }
    }
    replacements.apply(function);
}

/// One addition or subtraction with a shifted operand, which needs no register for the constant.
fn multiply(ir: &mut Builder, x: Value, factor: u32) -> Rewrite {
    let near = [(factor.wrapping_sub(1), BinaryOp::Add), (factor.wrapping_add(1), BinaryOp::Sub)];
    let (power, op) = near.into_iter().find(|(power, _)| power.is_power_of_two())?;
    let shifted = ir.shl(x, power.ilog2());
    rewrite(ir.binary(op, shifted, x))
}
