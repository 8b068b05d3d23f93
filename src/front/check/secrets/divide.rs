//! Turns the division of a secret by a constant into a multiplication, at every level.
//!
//! Lowering has already done so for 64 bits. The Cortex-M3's long multiplications end early on small operands, so there
//! each one that a division needs is made of 16-bit halves.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashSet;

use super::flat::FlatProcedure;
use super::graph::Taint;
use super::sinks::Leak;
use crate::front::check::facts::covers;
use crate::ir::{BinaryOp, Block, Builder, Function, Inst, InstData, Op, Value, reciprocal};
use crate::target::Core;

/// Whether an instruction is a division by a constant, or a part of one.
pub fn is_by_constant(procedure: &FlatProcedure, inst: Inst) -> bool {
    let data = &procedure.function.insts[inst];
    match data.op {
        Op::Binary(BinaryOp::DivU | BinaryOp::DivS) => procedure.function.as_constant(data.args[1]).is_some(),
        _ => covers(&procedure.facts.remarks.wide_divisions, inst),
    }
}

/// The instructions that divide a secret by a constant in variable time.
pub fn choose(procedure: &FlatProcedure, taint: &Taint, core: &Core) -> FxHashSet<Inst> {
    let function = procedure.function;
    let varies = |&inst: &Inst| Leak::of(&function.insts[inst].op, core).is_some() && is_by_constant(procedure, inst);
    procedure.insts().filter(varies).filter(|&inst| taint.contains(procedure.node(function.result(inst)))).collect()
}

pub fn replace(function: &mut Function, order: &[Block], chosen: &FxHashSet<Inst>, core: &Core) {
    let mut replacements = SecondaryMap::<Value, Option<Value>>::new();
    for &block in order {
        for inst in std::mem::take(&mut function.blocks[block].insts) {
            if !chosen.contains(&inst) {
                function.blocks[block].insts.push(inst);
                continue;
            }
            let InstData { op, mut args, results, span, exact } = function.insts[inst].clone();
            args.iter_mut().for_each(|arg| *arg = replacements[*arg].unwrap_or(*arg));
            let ir = &mut Builder::new(function, block, span, exact);
            let new = match (op, ir.as_constant(args[1])) {
                (Op::Binary(op), Some(divisor)) => vec![quotient(ir, args[0], divisor, op == BinaryOp::DivS, core)],
                (Op::MulWide { signed } | Op::MulAccumulate { signed }, _) => long_product(ir, &args, signed).into(),
                (op, _) => unreachable!("{op:?} is no part of a division by a constant"),
            };
            results.iter().zip(new).for_each(|(&old, new)| replacements[old] = Some(new));
        }
    }
    function.substitute(|value| replacements[value].unwrap_or(value));
}

fn quotient(ir: &mut Builder, x: Value, divisor: u32, signed: bool, core: &Core) -> Value {
    let high_product = match core.slow_multiplier {
        true => |ir: &mut Builder, x, y, signed| long_product(ir, &[x, y], signed)[1],
        false => reciprocal::high_product,
    };
    let magnitude = if signed { (divisor as i32).unsigned_abs() } else { divisor };
    let quotient = match (magnitude, signed) {
        (0, _) => ir.constant(0),
        (1, _) => x,
        (_, false) if magnitude.is_power_of_two() => ir.shr(x, magnitude.ilog2()),
        (_, true) if magnitude.is_power_of_two() => reciprocal::divide_signed_by_power(ir, x, magnitude.ilog2()),
        (_, false) => reciprocal::divide_unsigned(ir, x, magnitude, high_product),
        (_, true) => reciprocal::divide_signed(ir, x, magnitude, high_product),
    };
    if signed && (divisor as i32) < 0 { ir.sub(0, quotient) } else { quotient }
}

/// What `MulWide` gives for two operands, or `MulAccumulate` for four.
fn long_product(ir: &mut Builder, args: &[Value], signed: bool) -> [Value; 2] {
    let (x, y) = (args[0], args[1]);
    let mut halves = |word| (ir.and(word, 0xffff), ir.shr(word, 16));
    let ((x_low, x_high), (y_low, y_high)) = (halves(x), halves(y));
    // No sum overflows: each is at most a product of two halves, plus two more halves.
    let (lowest, first, second) = (ir.mul(x_low, y_low), ir.mul(x_high, y_low), ir.mul(x_low, y_high));
    let carried = ir.shr(lowest, 16);
    let first = ir.add(first, carried);
    let carried = ir.and(first, 0xffff);
    let second = ir.add(second, carried);
    let mut high = ir.mul(x_high, y_high);
    for middle in [first, second] {
        let carried = ir.shr(middle, 16);
        high = ir.add(high, carried);
    }
    if signed {
        // Read as unsigned, a negative factor is 2^32 too large.
        for (factor, other) in [(x, y), (y, x)] {
            let sign = ir.sar(factor, 31);
            let excess = ir.and(sign, other);
            high = ir.sub(high, excess);
        }
    }
    let low = ir.mul(x, y);
    let [_, _, addend_low, addend_high] = *args else { return [low, high] };
    let zero = ir.constant(0);
    let sum = ir.emit(Op::AddCarry, &[low, addend_low, zero], 2);
    [sum[0], ir.emit(Op::AddCarry, &[high, addend_high, sum[1]], 2)[0]]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::Span;
    use crate::ir::{Convention, Globals, eval};
    use crate::target::Cpu;

    const EDGES: [u32; 12] =
        [0, 1, 2, 0xffff, 0x1_0000, 0x1_ffff, 0x7fff_ffff, 1 << 31, 0x8000_0001, 0xdead_beef, 0xffff_0000, u32::MAX];

    /// On constants, a builder folds each step.
    fn empty_function() -> Function {
        Function::new(Globals::default().find_or_declare("f"), String::new(), Span::default(), Convention::Leaf)
    }

    #[test]
    fn every_kind_of_divisor_divides_exactly() {
        let function = &mut empty_function();
        let ir = &mut Builder::new(function, function.root, Span::default(), false);
        let magnitudes = (0..400).chain([1_000_000_007, 1 << 30, 641, 3329, 8_380_417]);
        let cases = [BinaryOp::DivU, BinaryOp::DivS].map(|op| [(op, Cpu::M3), (op, Cpu::M4)]).concat();
        for divisor in magnitudes.flat_map(|d: u32| [d, d.wrapping_neg()]).chain(EDGES) {
            let multiples = EDGES.map(|top| top - top.checked_rem(divisor).unwrap_or(0));
            let multiples = multiples.into_iter().chain(multiples.map(u32::wrapping_neg)).chain(EDGES);
            for word in multiples.flat_map(|word| [word.wrapping_sub(1), word, word.wrapping_add(1)]) {
                for &(op, cpu) in &cases {
                    let (x, expected) = (ir.constant(word), eval::binary(op, word, divisor));
                    let found = quotient(ir, x, divisor, op == BinaryOp::DivS, cpu.core());
                    assert_eq!(ir.as_constant(found), Some(expected), "{op:?} {word} {divisor}");
                }
            }
        }
    }

    #[test]
    fn halves_multiply_as_the_long_instructions_do() {
        let function = &mut empty_function();
        let ir = &mut Builder::new(function, function.root, Span::default(), false);
        let triples = EDGES.into_iter().flat_map(|x| EDGES.into_iter().flat_map(move |y| EDGES.map(|z| [x, y, z, !z])));
        for (words, signed) in triples.flat_map(|words| [(words, false), (words, true)]) {
            let args = words.map(|word| ir.constant(word));
            assert_eq!(long_product(ir, &args, signed), ir.emit(Op::MulAccumulate { signed }, &args, 2)[..]);
        }
    }
}
