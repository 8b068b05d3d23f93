//! Finds `qadd` and `qsub` where a 64-bit sum of two words is clamped to a word.
//!
//! It takes two steps. First the tests of the long sum become comparisons of words, which if-conversion can take:
//!
//! ```text
//! int64(a) + int64(b) > 0x7fffffff      becomes  %qadd(a, b) > a + b
//! int64(a) + int64(b) < -0x80000000     becomes  %qadd(a, b) < a + b
//! ```
//!
//! Later, selections on those tests go if they give the saturated sum however the two compare.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use crate::ir::BinaryOp::*;
use crate::ir::{Comparison, Context, Function, InstData, Intrinsic, Op, Value, eval};
use crate::middle::opt::analysis::{SIGN_BIT, algebraic_definition, as_comparison, binary_operands};
use crate::middle::opt::arithmetic::stretch::{Stretch, edit_stretches};
use crate::middle::opt::arithmetic::wide::low_of_chain;
use crate::middle::opt::rule::{Rewrite, rewrite};

const MOST: i64 = i32::MAX as i64;
const LEAST: i64 = i32::MIN as i64;

/// A test of a 64-bit number against an end of a word's range.
#[derive(Clone, Copy)]
struct Test {
    low: Value,
    outcome: Value,
    /// The same, between the number as it is saturated and as it wraps.
    comparison: Comparison,
}

pub fn find_overflow_tests(function: &mut Function, context: &Context) -> bool {
    if !context.options.target.dsp {
        return false;
    }
    let found: Vec<_> = function.cfg().insts(function).filter_map(|inst| as_test(function, inst)).collect();
    if found.is_empty() {
        return false;
    }
    let by_outcome: FxHashMap<Value, (Value, Test)> = found.iter().map(|&found| (found.1.outcome, found)).collect();
    let mut tests = SecondaryMap::<Value, Vec<Test>>::new();
    for found in found {
        let (high, test) = before_clamping(function, &by_outcome, found).unwrap_or(found);
        tests[high].push(test);
    }
    edit_stretches(function, |stretch| {
        (0..stretch.insts.len()).for_each(|position| _ = shorten_tests(stretch, position, &tests));
    })
}

/// A signed comparison is the borrow of a subtraction with both sign bits flipped. Gives the number's high word too.
fn as_test(function: &Function, second: &InstData) -> Option<(Value, Test)> {
    let borrow = if second.op == Op::SubBorrow && !second.exact { second.args[2] } else { return None };
    let first =
        algebraic_definition(function, borrow).filter(|it| it.op == Op::SubBorrow && it.results[1] == borrow)?;
    let known = |value| function.as_constant(value);
    (0..2).filter(|_| known(first.args[2]) == Some(0)).find_map(|side| {
        let (high, flip) = binary_operands(function, second.args[side], Xor)?;
        let bound = i64::from(known(second.args[1 - side])? ^ SIGN_BIT) << 32 | i64::from(known(first.args[1 - side])?);
        let comparison = match side {
            0 if bound == LEAST => Comparison::LtS,
            0 if bound == MOST + 1 => Comparison::LeS,
            1 if bound == MOST => Comparison::GtS,
            1 if bound == LEAST - 1 => Comparison::GeS,
            _ => return None,
        };
        let test = Test { low: first.args[side], outcome: second.results[1], comparison };
        (known(flip) == Some(SIGN_BIT)).then_some((high, test))
    })
}

/// A test of a number that has just been clamped at its other end is also one of the number as it was.
fn before_clamping(
    function: &Function,
    by_outcome: &FxHashMap<Value, (Value, Test)>,
    (high, test): (Value, Test),
) -> Option<(Value, Test)> {
    let select = |value| algebraic_definition(function, value).filter(|inst| inst.op == Op::Select);
    let selects = [select(test.low)?, select(high)?];
    let &(earlier_high, earlier) = by_outcome.get(&selects[0].args[0])?;
    let end = match (earlier.comparison, test.comparison) {
        (Comparison::GtS, Comparison::LtS | Comparison::GeS) => MOST,
        (Comparison::LtS, Comparison::GtS | Comparison::LeS) => LEAST,
        _ => return None,
    };
    let clamps = |select: &InstData, end: i64, word: Value| {
        [select.args[0], select.args[2]] == [earlier.outcome, word]
            && function.as_constant(select.args[1]) == Some(end as u32)
    };
    let is_clamped = clamps(selects[0], end, earlier.low) && clamps(selects[1], end >> 32, earlier_high);
    is_clamped.then_some((earlier_high, Test { low: earlier.low, ..test }))
}

fn shorten_tests(stretch: &mut Stretch, position: usize, tests: &SecondaryMap<Value, Vec<Test>>) -> Rewrite<()> {
    let high = stretch.at(position).clone();
    let (plain, saturating) = match high.op {
        Op::AddCarry => (Add, Intrinsic::Qadd),
        Op::SubBorrow => (Sub, Intrinsic::Qsub),
        _ => return None,
    };
    let low_position = low_of_chain(stretch, position, &high.op)?;
    let low = stretch.at(low_position).clone();
    let is_sign = |index: usize| match (stretch.known(low.args[index]), stretch.known(high.args[index])) {
        (Some(word), Some(sign)) => eval::binary(Sar, word, 31) == sign,
        _ => binary_operands(stretch.function, high.args[index], Sar)
            .is_some_and(|(word, count)| word == low.args[index] && stretch.known(count) == Some(31)),
    };
    let tests: Vec<Test> = tests[high.results[0]].iter().copied().filter(|test| test.low == low.results[0]).collect();
    if tests.is_empty() || !is_sign(0) || !is_sign(1) {
        return None;
    }
    let wrapped = stretch.binary(low_position, plain, low.args[0], low.args[1]);
    let saturated = stretch.emit(low_position, Op::Intrinsic(saturating), &low.args[..2], 1)[0];
    stretch.replace(low.results[0], wrapped);
    for test in tests {
        let outcome = stretch.emit(low_position, Op::Compare(test.comparison), &[saturated, wrapped], 1)[0];
        stretch.replace(test.outcome, outcome);
    }
    rewrite(())
}

pub fn clamp(stretch: &mut Stretch, position: usize) -> Rewrite<()> {
    let (function, root) = (&*stretch.function, stretch.at(position).results[0]);
    stretch.local(stretch.at(position).args[0])?;
    let (_, saturated, wrapped) = as_comparison(function, stretch.at(position).args[0])?;
    let inst = algebraic_definition(function, saturated)?;
    let (a, b) = match inst.op {
        Op::Intrinsic(Intrinsic::Qadd) => binary_operands(function, wrapped, Add),
        Op::Intrinsic(Intrinsic::Qsub) => binary_operands(function, wrapped, Sub),
        _ => None,
    }?;
    let is_same = inst.args[..] == [a, b] || inst.op == Op::Intrinsic(Intrinsic::Qadd) && inst.args[..] == [b, a];
    // What the selections give where the saturated sum is `order` against the other.
    let chosen = |order: i32| {
        let step = |&value: &Value| {
            let select = algebraic_definition(function, value).filter(|inst| inst.op == Op::Select)?;
            let (comparison, x, y) = as_comparison(function, select.args[0])?;
            let holds = eval::compare(comparison, order as u32, 0);
            (comparison.is_signed() && (x, y) == (saturated, wrapped)).then(|| select.args[if holds { 1 } else { 2 }])
        };
        std::iter::successors(Some(root), step).take(3).last().unwrap_or(root)
    };
    let gives = |order, end: i64| chosen(order) == saturated || stretch.known(chosen(order)) == Some(end as u32);
    if !is_same || !gives(1, MOST) || !gives(-1, LEAST) || ![saturated, wrapped].contains(&chosen(0)) {
        return None;
    }
    stretch.replace(root, saturated);
    rewrite(())
}
