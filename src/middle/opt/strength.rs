//! Strength reduction of multiplication and division by constants, and of arithmetic on the 0 or 1 of a comparison. It
//! runs late, since the other passes understand the plain forms best.
//!
//! ```text
//! x * 9         becomes  (x << 3) + x
//! x / 10        becomes  (the high word of x * 0xcccccccd) >> 3
//! x + (a == b)  becomes  %select(a == b, x + 1, x)
//! x & ((1 << n) - 1)  becomes  x & ~(-1 << n)
//! ```

use rustc_hash::FxHashSet;

use super::analysis::binary_operands;
use super::edit::Replacements;
use super::rule::{Rewrite, rewrite};
use crate::ir::BinaryOp::{self, *};
use crate::ir::reciprocal::{divide_signed, divide_signed_by_power, divide_unsigned, high_product};
use crate::ir::{Builder, Comparison, Context, Function, InstData, Op, Value, ValueDef, reachable};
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
        // The borrow that the flags are likely to hold.
        let mut borrow = None;
        for inst in std::mem::take(&mut function.blocks[block].insts) {
            function.blocks[block].insts.push(inst);
            let data = &function.insts[inst];
            match data.op {
                Op::SubBorrow => borrow = Some(data.results[1]),
                Op::AddCarry | Op::Compare(_) | Op::Select => borrow = None,
                ref op if op.is_call() => borrow = None,
                _ => {}
            }
            let InstData { op: Op::Binary(op), span, exact: false, .. } = *data else { continue };
            let (x, y, result) = (data.args[0], data.args[1], data.results[0]);
            // A product that only feeds a sum becomes part of an `mla`.
            let accumulates = has_fast_multiply && counts[result] == 1 && addends.contains(&result);
            let [x_is_flag, y_is_flag] = [x, y].map(|value| {
                let is_in_flags = tests.contains(&value) || borrow == Some(value);
                is_in_flags && counts[value] == 1 && !goes_by_carry(function, op, value)
            });
            let ir = &mut Builder::new(function, block, span, false);
            let cheaper = match (op, ir.as_constant(y)) {
                (Add | Sub | Or | Xor, None) if y_is_flag => select_on_flag(ir, op, x, y),
                (Add | Or | Xor, None) if x_is_flag => select_on_flag(ir, op, y, x),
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

/// Whether selection does as well to take the flag from the carry. Under a secret condition only a move may stand.
fn goes_by_carry(function: &Function, op: BinaryOp, flag: Value) -> bool {
    let is_borrow = match function.definition(flag).map(|inst| &inst.op) {
        Some(Op::SubBorrow | Op::Compare(Comparison::LtU | Comparison::GtU)) => true,
        Some(Op::Compare(Comparison::GeU | Comparison::LeU)) => false,
        _ => return false,
    };
    if op == Add { !is_borrow || function.attributes.handles_secrets } else { op == Sub && is_borrow }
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
