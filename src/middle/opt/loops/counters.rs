//! Makes a word of each 8-, 16- or 64-bit counter that is proved not to wrap, so that it is an induction variable.
//!
//! ```text
//! before:  for (bits8 i = 0; i != 200; i += 1) { ... }      for (bits64 j = 1; j <= 1000; j += 1) { ... }
//! after:   for (W_ i = 0; i != 200; i += 1) { ... }         for (W_ j = 1; j <= 1000; j += 1) { ... }
//! ```
//!
//! The proof is by induction. A value is stepped only if it is the start or has passed a test that every iteration
//! makes, so it is enough that the start and the test's bound both leave room for a step. For a 64-bit counter the
//! claim is that its low word does not wrap: then the high word is constant, and the test is one of the low words.

use std::cell::OnceCell;
use std::sync::Arc;

use smallvec::smallvec;

use super::canonical::{CanonicalLoop, canonical_loops};
use super::trip_count::interval;
use crate::ir::BinaryOp::{Add, And, Or, Xor};
use crate::ir::Comparison::{self, *};
use crate::ir::UnaryOp::{SignExtend8, SignExtend16};
use crate::ir::{Context, Function, InstData, Op, Value};
use crate::middle::opt::analysis::{
    Condition, Interval, ValueRanges, algebraic_definition, binary_operands, both_ways, condition_on_edge, low_mask,
    split_offset,
};
use crate::middle::opt::edit::compute_param;
use crate::middle::opt::rule::applied;

/// Bounds the work on a loop with very many variables.
const MOST_PARAMS: usize = 32;

pub fn resize_counters(function: &mut Function, _: &Context) -> bool {
    let (ranges, mut changed) = (OnceCell::new(), false);
    for lp in canonical_loops(function) {
        let mut resizer = Resizer { function, lp: &lp, ranges: &ranges };
        for position in 0..resizer.function.blocks[lp.header].params.len().min(MOST_PARAMS) {
            changed |= resizer.widen(position).or_else(|| resizer.narrow(position)).is_some();
        }
    }
    changed
}

struct Resizer<'a> {
    function: &'a mut Function,
    lp: &'a CanonicalLoop,
    ranges: &'a OnceCell<Arc<ValueRanges>>,
}

/// A counter and its test, as integers that do not wrap.
struct Course {
    /// What the counter can hold.
    domain: Interval,
    start: Interval,
    step: i64,
    tests_next: bool,
    comparison: Comparison,
    bound: Interval,
}

impl Course {
    fn stays_in_domain(&self) -> bool {
        let mirror = |(low, high): Interval| if self.step > 0 { (low, high) } else { (-high, -low) };
        let ([domain, start, bound], stride) = ([self.domain, self.start, self.bound].map(mirror), self.step.abs());
        let first = start.1 + if self.tests_next { stride } else { 0 };
        let is_exact = start.0 == start.1 && bound.0 == bound.1 && (bound.0 - first) % stride == 0;
        let last_passing = match if self.step > 0 { self.comparison } else { self.comparison.swapped() } {
            LtU | LtS => bound.1 - 1,
            LeU | LeS => bound.1,
            Ne if first <= bound.0 && (stride == 1 || is_exact) => bound.1 - stride,
            _ => return false,
        };
        let last_stepped = if self.tests_next { last_passing.max(start.1) } else { last_passing };
        domain.0 <= start.0 && start.1 <= domain.1 && last_stepped + stride <= domain.1
    }
}

/// The operand of a zero or sign extension, its width, and whether it is signed.
fn extension(function: &Function, value: Value) -> Option<(Value, u32, bool)> {
    let InstData { op, args, .. } = algebraic_definition(function, value)?;
    match (op, args.get(1).and_then(|&mask| function.as_constant(mask))) {
        (Op::Binary(And), Some(mask @ (0xff | 0xffff))) => Some((args[0], mask.count_ones(), false)),
        (Op::Unary(SignExtend8), _) => Some((args[0], 8, true)),
        (Op::Unary(SignExtend16), _) => Some((args[0], 16, true)),
        _ => None,
    }
}

impl Resizer<'_> {
    fn interval(&self, value: Value, is_signed: bool) -> Interval {
        interval(self.lp.range_on_entry(self.function, self.ranges, value), is_signed)
    }

    fn widen(&mut self, position: usize) -> Option<()> {
        let (lp, param) = (self.lp, self.function.blocks[self.lp.header].params[position]);
        let (start, next) = lp.arguments(self.function, param)?;
        let (sum, width, is_kept_signed) = extension(self.function, next)?;
        let (stepped, step) = split_offset(self.function, sum);
        let step = (step as i32) << (32 - width) >> (32 - width);
        // Whether a value is the counter after its step, and whether it is extended by its sign.
        let reading = |function: &Function, value: Value| match extension(function, value) {
            _ if value == param => Some((false, is_kept_signed)),
            Some((of, bits, is_signed)) if bits == width && [param, next, sum].contains(&of) => {
                Some((of != param, is_signed))
            }
            _ => None,
        };
        if step == 0 || !matches!(reading(self.function, stepped), Some((false, _))) {
            return None;
        }
        let varying = lp.definitions(self.function);
        let (block, tested, tests_next, is_signed) =
            lp.tests(self.function).into_iter().find_map(|(block, stay)| {
                let condition = condition_on_edge(self.function, block, stay)?;
                let (comparison, tested, bound) =
                    both_ways(condition).into_iter().find(|it| !varying.contains(&it.2))?;
                let (tests_next, is_signed) = reading(self.function, tested)?;
                let lowest = if is_signed { -1 << (width - 1) } else { 0 };
                let (start, bound) =
                    (self.interval(start, true), self.interval(bound, is_signed || comparison.is_signed()));
                let domain = (lowest, lowest + i64::from(low_mask(width)));
                let is_ordered_alike = !is_signed || comparison.is_signed() || comparison == Ne;
                let is_kept_whole = is_signed == is_kept_signed || !is_kept_signed && start.0 >= 0;
                let course = Course { domain, start, step: step.into(), tests_next, comparison, bound };
                (is_ordered_alike && is_kept_whole && course.stays_in_domain())
                    .then_some((block, tested, tests_next, is_signed))
            })?;

        applied();
        let function = &mut *self.function;
        let has_passed = |at| tests_next || at != block && lp.cfg.dominates(block, at);
        let readings = lp.insts(function).filter_map(|(at, inst)| {
            let (is_next, signedness) = reading(function, *function.insts[inst].results.first()?)?;
            (signedness == is_signed && (!is_next || has_passed(at))).then_some((inst, if is_next { step } else { 0 }))
        });
        let readings: Vec<_> = readings.collect();
        // The old parameter keeps its meaning, for whatever else uses it.
        let mask = function.constant(if is_signed == is_kept_signed { u32::MAX } else { low_mask(width) });
        let span = function.blocks[block].terminator.span;
        let as_before = function.add_inst(Op::Binary(And), &[param, mask], 0, span);
        compute_param(function, lp.header, position, as_before);
        let word = function.blocks[lp.header].params[position];
        for (inst, ahead) in readings {
            let args = smallvec![word, function.constant(ahead as u32)];
            (function.insts[inst].op, function.insts[inst].args) = (Op::Binary(Add), args);
        }
        let stepped = if tests_next { tested } else { lp.builder(function, lp.latch).add(word, step as u32) };
        function.edge_mut(lp.latch, lp.back).args[position] = stepped;
        Some(())
    }

    /// `position` is that of the high word.
    fn narrow(&mut self, position: usize) -> Option<()> {
        let (lp, function) = (self.lp, &*self.function);
        let high = function.blocks[lp.header].params[position];
        let (high_start, next_high) = lp.arguments(function, high)?;
        let upper =
            algebraic_definition(function, next_high).filter(|it| matches!(it.op, Op::AddCarry | Op::SubBorrow))?;
        let lower = algebraic_definition(function, upper.args[2]).filter(|it| it.op == upper.op)?;
        let (low, next_low) = (lower.args[0], lower.results[0]);
        let (start, passed) = lp.arguments(function, low)?;
        let is_chain = (upper.args[0], upper.results[0], passed) == (high, next_high, next_low)
            && lower.results.get(1) == Some(&upper.args[2])
            && function.as_constant(lower.args[2]) == Some(0);
        let operand = |inst: &InstData| function.as_constant(inst.args[1]).map(u64::from);
        let amount = i64::from(i32::try_from((operand(upper)? << 32 | operand(lower)?) as i64).ok()?);
        let step = if upper.op == Op::AddCarry { amount } else { -amount };
        let word = function.as_constant(high_start)?;
        if !is_chain || step == 0 {
            return None;
        }

        let varying = lp.definitions(function);
        let readings = [(low, high), (next_low, next_high)];
        let mut tries = lp.tests(function).into_iter().flat_map(|edge| readings.map(|reading| (edge, reading)));
        let (edge, condition) = tries.find_map(|((block, stay), (tested, tested_high))| {
            let condition = self.function.blocks[block].terminator.args[0];
            let (comparison, a, b) = test_of_low_words(self.function, condition, (tested_high, word))?;
            let condition = (if stay == 0 { comparison } else { comparison.negated() }, a, b);
            let is_counted = |it: &Condition| it.1 == tested && !varying.contains(&it.2);
            let condition @ (comparison, _, bound) = both_ways(condition).into_iter().find(is_counted)?;
            let (start, bound) = (self.interval(start, false), self.interval(bound, false));
            let domain = (0, u32::MAX.into());
            let course = Course { domain, start, step, tests_next: tested == next_low, comparison, bound };
            course.stays_in_domain().then_some(((block, stay), condition))
        })?;

        applied();
        let (function, (comparison, tested, bound)) = (&mut *self.function, condition);
        let tested = lp.builder(function, edge.0).add(low, if tested == low { 0 } else { step as u32 });
        lp.set_test(function, edge, (comparison, tested, bound));
        let stepped = if tested == low { lp.builder(function, lp.latch).add(low, step as u32) } else { tested };
        let low_position = function.blocks[lp.header].params.iter().position(|&param| param == low)?;
        let passed = &mut function.edge_mut(lp.latch, lp.back).args;
        (passed[low_position], passed[position]) = (stepped, high_start);
        Some(())
    }
}

/// When a comparison of 64-bit values is not 0, given that one high word is a constant and makes the two equal.
fn test_of_low_words(function: &mut Function, value: Value, high: (Value, u32)) -> Option<Condition> {
    let zero = function.constant(0);
    let function = &*function;
    let plain = |value: Value| if value == high.0 { Some(high.1) } else { function.as_constant(value) };
    let constant = |value: Value| match binary_operands(function, value, Xor) {
        Some((a, b)) => Some(plain(a)? ^ plain(b)?),
        None => plain(value),
    };
    let borrowing = |value: Value| {
        algebraic_definition(function, value).filter(|it| it.op == Op::SubBorrow && it.results.get(1) == Some(&value))
    };
    let (value, is_negated) = match algebraic_definition(function, value)? {
        InstData { op: Op::Compare(test @ (Eq | Ne)), args, .. } if args[1] == zero => (args[0], *test == Eq),
        _ => (value, false),
    };
    let (comparison, a, b) = if let Some(upper) = borrowing(value) {
        let lower = borrowing(upper.args[2])?;
        let are_equal = constant(upper.args[0])? == constant(upper.args[1])? && lower.args[2] == zero;
        are_equal.then(|| (LtU, lower.args[0], lower.args[1]))?
    } else {
        let (x, y) = binary_operands(function, value, Or)?;
        let (difference, _) = [(x, y), (y, x)].into_iter().find(|&(_, other)| constant(other) == Some(0))?;
        let (a, b) = binary_operands(function, difference, Xor).unwrap_or((difference, zero));
        (Ne, a, b)
    };
    Some((if is_negated { comparison.negated() } else { comparison }, a, b))
}
