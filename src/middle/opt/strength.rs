//! Strength reduction of multiplication and division by constants, and of arithmetic on the 0 or 1 of a comparison. It
//! runs late, since the other passes understand the plain forms best.
//!
//! ```text
//! x * 9         becomes  (x << 3) + x
//! x / 10        becomes  (the high word of x * 0xcccccccd) >> 3
//! x + (a < b)   becomes  %select(a < b, x + 1, x)
//! x & ((1 << n) - 1)  becomes  x & ~(-1 << n)
//! ```

use rustc_hash::FxHashSet;

use super::analysis::binary_operands;
use super::edit::Replacements;
use super::rule::{Rewrite, rewrite};
use crate::ir::BinaryOp::{self, *};
use crate::ir::reciprocal::{divide_signed, divide_signed_by_power, divide_unsigned, high_product};
use crate::ir::{Builder, Context, Function, InstData, Op, Value, ValueDef, reachable};
use crate::options::tuning;

pub fn reduce_strength(function: &mut Function, context: &Context) {
    let blocks = reachable(function);
    let counts = function.use_counts(&blocks);
    let mut replacements = Replacements::default();
    let has_fast_multiply = !context.options.target.core().slow_multiplier;
    let for_speed = !tuning::FOR_SIZE[context.level()];
    // A slow multiplier does not beat the divider.
    let uses_reciprocals = for_speed && has_fast_multiply;
    for block in blocks {
        let sums = function.body(block).filter(|inst| matches!(inst.op, Op::Binary(Add | Sub)));
        let addends: FxHashSet<Value> = sums.flat_map(|inst| inst.args.clone()).collect();
        let ands = function.body(block).filter(|inst| inst.op == Op::Binary(And));
        let masks: FxHashSet<Value> = ands.flat_map(|inst| inst.args.clone()).collect();
        let comparisons = function.body(block).filter(|inst| matches!(inst.op, Op::Compare(_)) && !inst.exact);
        let tests: FxHashSet<Value> = comparisons.map(|inst| inst.results[0]).collect();
        // The carry (true) or the borrow that the flags are likely to hold.
        let mut in_flags = None;
        for inst in std::mem::take(&mut function.blocks[block].insts) {
            function.blocks[block].insts.push(inst);
            let data = &function.insts[inst];
            match data.op {
                Op::AddCarry | Op::SubBorrow => in_flags = Some((data.results[1], data.op == Op::AddCarry)),
                Op::Compare(_) | Op::Select => in_flags = None,
                ref op if op.is_call() => in_flags = None,
                _ => {}
            }
            let InstData { op: Op::Binary(op), span, exact: false, .. } = *data else { continue };
            let (x, y, result) = (data.args[0], data.args[1], data.results[0]);
            // A product that only feeds a sum becomes part of an `mla`.
            let accumulates = has_fast_multiply && counts[result] == 1 && addends.contains(&result);
            let is_flag =
                |value: Value| (tests.contains(&value) || in_flags == Some((value, false))) && counts[value] == 1;
            let ir = &mut Builder::new(function, block, span, false);
            let cheaper = match (op, ir.as_constant(y)) {
                (Add | Sub | Or | Xor, None) if is_flag(y) => select_on_flag(ir, op, x, y),
                (Add | Or | Xor, None) if is_flag(x) => select_on_flag(ir, op, y, x),
                (Add, None) if in_flags == Some((y, true)) => add_carry(ir, x, y),
                (Add, None) if in_flags == Some((x, true)) => add_carry(ir, y, x),
                (Add, Some(u32::MAX)) if for_speed && counts[result] == 1 && masks.contains(&result) => {
                    if counts[x] == 1 { low_bits(ir, x) } else { None }
                }
                (Mul, Some(c)) if !accumulates => multiply(ir, x, c),
                (DivS, Some(c)) if (for_speed || c == 2) && c.is_power_of_two() && (2..1 << 31).contains(&c) => {
                    rewrite(divide_signed_by_power(ir, x, c.ilog2()))
                }
                (DivS, Some(c)) if uses_reciprocals && c as i32 > 2 => rewrite(divide_signed(ir, x, c, high_product)),
                (DivU, Some(c)) if uses_reciprocals && c > 2 && !c.is_power_of_two() => {
                    rewrite(divide_unsigned(ir, x, c, high_product))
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

/// `x op flag` as one conditional instruction, so that the flag need not become a 0 or 1 in a register.
fn select_on_flag(ir: &mut Builder, op: BinaryOp, x: Value, flag: Value) -> Rewrite {
    let changed = ir.binary(op, x, 1);
    rewrite(ir.select(flag, changed, x))
}

fn add_carry(ir: &mut Builder, x: Value, carry: Value) -> Rewrite {
    let zero = ir.constant(0);
    rewrite(ir.emit(Op::AddCarry, &[x, zero, carry], 2)[0])
}

/// `(1 << n) - 1` as a complement, which the `and` that uses it does for nothing. The shift changes where it stands.
fn low_bits(ir: &mut Builder, power: Value) -> Rewrite {
    let (one, _) = binary_operands(ir.function, power, Shl)?;
    let (Some(1), ValueDef::Result(shift)) = (ir.as_constant(one), ir.function.values[power]) else { return None };
    ir.function.insts[shift].args[0] = ir.constant(u32::MAX);
    ir.function.untrace(power);
    rewrite(ir.xor(power, u32::MAX))
}

/// One addition or subtraction with a shifted operand, which needs no register for the constant.
fn multiply(ir: &mut Builder, x: Value, factor: u32) -> Rewrite {
    let near = [(factor.wrapping_sub(1), Add), (factor.wrapping_add(1), Sub)];
    let (power, op) = near.into_iter().find(|(power, _)| power.is_power_of_two())?;
    let shifted = ir.shl(x, power.ilog2());
    rewrite(ir.binary(op, shifted, x))
}
