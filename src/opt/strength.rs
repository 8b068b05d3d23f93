//! Replaces division and multiplication by constants, and arithmetic on truth values, with cheaper instructions. It runs
//! late, since the other passes understand the plain forms best.

use rustc_hash::FxHashSet;

use super::edit::{Replacements, body, reachable, use_counts};
use crate::ir::{BinaryOp, Builder, Function, InstData, Op, Value};
use crate::options::{Level, Options};

pub fn reduce_strength(function: &mut Function, options: &Options) {
    let blocks = reachable(function);
    let counts = use_counts(function, &blocks);
    let mut replacements = Replacements::default();
    // The M3's long multiply is too slow to beat its divide.
    let has_fast_multiply = options.target.has_dsp();
    let for_speed = options.level != Level::Os;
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
                    Some(divide_signed_by_power(ir, x, constant.ilog2()))
                }
                BinaryOp::DivS if for_speed && has_fast_multiply && constant as i32 > 2 => {
                    Some(divide_signed(ir, x, constant))
                }
                BinaryOp::DivU if for_speed && has_fast_multiply && constant > 2 && !constant.is_power_of_two() => {
                    Some(divide_unsigned(ir, x, constant))
                }
                _ => None,
            };
            if let Some(cheaper) = cheaper {
                replacements.set(function, result, cheaper);
            }
        }
    }
    replacements.apply(function);
}

/// One addition or subtraction with a shifted operand, which needs no register for the constant.
fn multiply(ir: &mut Builder, x: Value, factor: u32) -> Option<Value> {
    let near = [(factor.wrapping_sub(1), BinaryOp::Add), (factor.wrapping_add(1), BinaryOp::Sub)];
    let (power, op) = near.into_iter().find(|(power, _)| power.is_power_of_two())?;
    let shifted = ir.shl(x, power.ilog2());
    Some(ir.binary(op, shifted, x))
}

fn divide_signed_by_power(ir: &mut Builder, x: Value, count: u32) -> Value {
    let sign = if count == 1 { x } else { ir.sar(x, 31) };
    let bias = ir.shr(sign, 32 - count);
    let biased = ir.add(x, bias);
    ir.sar(biased, count)
}

/// The multiplier and the shift, beyond 32, that divide every number of `width` bits (Granlund and Montgomery, 1994).
fn reciprocal(divisor: u32, width: u32) -> (u64, u32) {
    let mut shift = 0;
    loop {
        let scale = 1u128 << (32 + shift);
        let multiplier = scale.div_ceil(divisor.into());
        if multiplier * u128::from(divisor) - scale <= scale >> width {
            return (multiplier as u64, shift);
        }
        shift += 1;
    }
}

fn high_product(ir: &mut Builder, x: Value, multiplier: u64, signed: bool) -> Value {
    let multiplier = ir.constant(multiplier as u32);
    ir.emit(Op::MulWide { signed }, &[x, multiplier], 2)[1]
}

fn divide_unsigned(ir: &mut Builder, x: Value, divisor: u32) -> Value {
    let (multiplier, shift) = reciprocal(divisor, 32);
    let high = high_product(ir, x, multiplier, false);
    if multiplier >> 32 == 0 {
        return ir.shr(high, shift);
    }
    // The multiplier's 33rd bit adds x, which is done by halves so that it cannot overflow.
    let excess = ir.sub(x, high);
    let half = ir.shr(excess, 1);
    let mean = ir.add(high, half);
    ir.shr(mean, shift - 1)
}

fn divide_signed(ir: &mut Builder, x: Value, divisor: u32) -> Value {
    let (multiplier, shift) = reciprocal(divisor, 31);
    let high = high_product(ir, x, multiplier, true);
    let high = if multiplier >> 31 == 0 { high } else { ir.add(high, x) };
    let (floor, is_negative) = (ir.sar(high, shift), ir.shr(x, 31));
    ir.add(floor, is_negative)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::{Convention, Globals, eval};
    use crate::source::Span;

    #[test]
    fn the_sequences_divide_exactly() {
        let symbol = Globals::default().find_or_declare("f");
        let mut function = Function::new(symbol, String::new(), Span::default(), Convention::Leaf);
        let root = function.root;
        // On constants, the builder folds each step.
        let ir = &mut Builder::new(&mut function, root, Span::default(), false);
        for divisor in (2..400).chain([641, 1_000_000_007, 1 << 30, (1 << 31) - 1, (1 << 31) + 1, u32::MAX]) {
            let tops = [0, 1 << 31, u32::MAX].map(|top: u32| top - top % divisor);
            let multiples = tops.into_iter().chain(tops.map(u32::wrapping_neg)).chain([1 << 31, divisor]);
            for word in multiples.flat_map(|word| [word.wrapping_sub(1), word, word.wrapping_add(1)]) {
                let x = ir.constant(word);
                let (unsigned, signed) = match divisor {
                    _ if divisor.is_power_of_two() => (None, Some(divide_signed_by_power(ir, x, divisor.ilog2()))),
                    _ => (
                        Some(divide_unsigned(ir, x, divisor)),
                        (divisor >> 31 == 0).then(|| divide_signed(ir, x, divisor)),
                    ),
                };
                for (op, quotient) in [(BinaryOp::DivU, unsigned), (BinaryOp::DivS, signed)] {
                    let expected = quotient.map(|_| eval::binary(op, word, divisor));
                    assert_eq!(quotient.and_then(|value| ir.as_constant(value)), expected, "{op:?} {word} {divisor}");
                }
            }
        }
    }
}
