//! Finds the long products that the terms of a sum spell out in parts.

use super::stretch::Stretch;
use super::sums::{Sum, Term};
use crate::ir::BinaryOp::*;
use crate::ir::{Intrinsic, Op, Value};
use crate::middle::opt::analysis::{binary_operands, is_sign_extended, nearby_bits};
use crate::middle::opt::rule::applied;
use crate::target::Target;

/// How many instructions back a factor's sign is followed.
const SIGN_DEPTH: u32 = 3;

fn is_non_negative(stretch: &Stretch, value: Value) -> bool {
    nearby_bits(stretch.function, value, SIGN_DEPTH).possible() >> 31 == 0
}

/// The index of the term that is `scale * a * x`, for an `x` that `fits`. A constant `a` is part of the term's factor.
fn find_product(stretch: &Stretch, sum: &Sum, scale: u32, a: Value, fits: impl Fn(Value) -> bool) -> Option<usize> {
    sum.terms.iter().position(|term| match (stretch.known(a), stretch.private(term.value)) {
        (Some(word), _) => term.factor == scale.wrapping_mul(word) && fits(term.value),
        (None, Some(product)) if product.op == Op::Binary(Mul) && term.factor == scale => {
            (0..2).any(|side| product.args[side] == a && fits(product.args[1 - side]))
        }
        _ => false,
    })
}

/// Fixed-point code multiplies a signed halfword `a` by a word `b` one half of `b` at a time, for processors that have
/// no long product. Neither part overflows, so for n up to 16 the sum is just the low word of the long `a * b >> n`:
///
/// ```text
/// ((a * (b >> 16)) << (16 - n)) + ((a * (b & 0xffff)) >> n)
/// ```
pub fn join_half_products(stretch: &mut Stretch, sum: &mut Sum, target: Target) -> bool {
    let mut changed = false;
    // The time of a slow multiplier's long product depends on its operands, which may be secret.
    while !target.core().slow_multiplier
        && let Some((parts, a, b, count)) = (0..sum.terms.len()).find_map(|low| half_products(stretch, sum, low))
    {
        let (factor, position) =
            (sum.terms[parts[0]].factor, sum.terms[parts[0]].position.max(sum.terms[parts[1]].position));
        sum.terms.remove(parts[0].max(parts[1]));
        sum.terms.remove(parts[0].min(parts[1]));
        if count == 16 && target.has(Intrinsic::Smulwb.row().record.needs) {
            applied();
            let value = stretch.emit(position, Op::Intrinsic(Intrinsic::Smulwb), &[b, a], 1)[0];
            sum.terms.push(Term { value, factor, position, is_fused: true });
        } else {
            applied();
            let product = stretch.emit(position, Op::MulWide { signed: true }, &[b, a], 2);
            let value = stretch.binary(position, Shr, product[0], count);
            sum.terms.push(Term { value, factor, position, is_fused: true });
            sum.terms.push(Term { value: product[1], factor: factor << (32 - count), position, is_fused: false });
        }
        changed = true;
    }
    changed
}

/// The indices of both parts, `a`, `b` and n, if the term at `low` is the lower part.
fn half_products(stretch: &Stretch, sum: &Sum, low: usize) -> Option<([usize; 2], Value, Value, u32)> {
    let term = sum.terms[low];
    let shift = stretch.private(term.value).filter(|inst| matches!(inst.op, Op::Binary(Sar | Shr)))?;
    let count = stretch.known(shift.args[1]).filter(|count| (1..=16).contains(count))?;
    let product = stretch.private(shift.args[0]).filter(|inst| inst.op == Op::Binary(Mul))?;
    (0..2).find_map(|side| {
        let (a, (b, 0xffff)) = (product.args[side], stretch.with_constant(product.args[1 - side], And)?) else {
            return None;
        };
        if !is_sign_extended(stretch.function, a, 16) || shift.op == Op::Binary(Shr) && !is_non_negative(stretch, a) {
            return None;
        }
        let is_high_half = |value| stretch.with_constant(value, Sar) == Some((b, 16));
        let high = find_product(stretch, sum, term.factor << (16 - count), a, is_high_half)?;
        Some(([low, high], a, b, count))
    })
}

/// A product of 64-bit values is an unsigned long product, with two more products added to its high word. Where those
/// are of the operands' signs, as inlining may show, all three are one signed product.
pub fn find_signed_product(stretch: &mut Stretch, sum: &mut Sum) -> bool {
    let found = sum.terms.iter().enumerate().find_map(|(high, term)| {
        let product = stretch.private(term.value).filter(|inst| inst.op == Op::MulWide { signed: false })?;
        let mut corrections = Vec::new();
        for (x, y) in [(product.args[0], product.args[1]), (product.args[1], product.args[0])] {
            let is_sign = |value| {
                binary_operands(stretch.function, value, Sar)
                    .is_some_and(|(of, by)| of == x && stretch.known(by) == Some(31))
            };
            if !is_non_negative(stretch, x) {
                corrections.push(find_product(stretch, sum, term.factor, y, is_sign)?);
            }
        }
        let are_distinct = !corrections.is_empty() && corrections.get(1) != Some(&corrections[0]);
        let position = stretch.position(term.value)?;
        (are_distinct && term.value == product.results[1]).then_some((high, position, corrections))
    });
    let Some((high, position, mut corrections)) = found else { return false };
    applied();
    let old = stretch.at(position).clone();
    let product = stretch.emit(position, Op::MulWide { signed: true }, &old.args, 2);
    stretch.replace(old.results[0], product[0]);
    sum.terms[high].value = product[1];
    corrections.sort_unstable();
    corrections.into_iter().rev().for_each(|index| _ = sum.terms.remove(index));
    true
}
