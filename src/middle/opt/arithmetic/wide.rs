//! Finds the instructions that do a step of 64-bit arithmetic at once, now that it is known what else uses the parts.
//!
//! ```text
//! c + a * b                   becomes  a multiply-accumulate, to whose high word the cross products are added
//! s = a + b; n += s < a       becomes  n += the carry out of a + b
//! a << 1                      becomes  a + a
//! (a * %sx64(half)) >> 16     becomes  smulwb
//! ```
//!
//! Lowering puts both words of a sum or a comparison next to each other, joined by a carry. No rule makes a long
//! product where there was none, since its time can depend on secrets.

use super::stretch::{Stretch, edit_stretches};
use crate::ir::BinaryOp::*;
use crate::ir::{Comparison, Context, Function, InstData, Intrinsic, Op, Value};
use crate::middle::opt::analysis::is_sign_extended;
use crate::middle::opt::rule::{Rewrite, rewrite};

/// Lowering makes a shift of two words in this many instructions, and an operation on the result follows soon.
const SHIFT_LENGTH: usize = 4;
const FOLD_DISTANCE: usize = 8;

pub fn combine_wide(function: &mut Function, context: &Context) -> bool {
    let has_smulwb = context.options.target.has(Intrinsic::Smulwb.row().record.needs);
    let mut changed = edit_stretches(function, |stretch| {
        for position in 0..stretch.insts.len() {
            match stretch.at(position) {
                InstData { exact: true, .. } => None,
                InstData { op: Op::SubBorrow, .. } => wide_overflow(stretch, position),
                InstData { op: Op::Binary(Add), .. } => word_overflow(stretch, position),
                InstData { op: Op::Binary(Xor | Or), .. } => doubling(stretch, position)
                    .or_else(|| if has_smulwb { product_by_half(stretch, position) } else { None }),
                _ => None,
            };
        }
    });
    // A slow multiplier's time also depends on what it adds to.
    let may_leak = context.options.target.core().slow_multiplier && function.attributes.handles_secrets;
    // Only now, since a sum whose carry is needed must stay.
    if !may_leak && function.cfg().insts(function).any(|inst| matches!(inst.op, Op::MulWide { .. })) {
        changed |= edit_stretches(function, |stretch| {
            (0..stretch.insts.len()).for_each(|position| _ = accumulate(stretch, position));
        });
    }
    changed
}

/// The position of the low word's instruction, if the one at `high` ends a chain of two `op`s.
pub fn low_of_chain(stretch: &Stretch, high: usize, op: &Op) -> Option<usize> {
    let inst = stretch.at(high);
    let position = if inst.op == *op && !inst.exact { stretch.position(inst.args[2])? } else { return None };
    let low = stretch.at(position);
    (low.op == *op && low.results[1] == inst.args[2] && stretch.known(low.args[2]) == Some(0)).then_some(position)
}

fn accumulate(stretch: &mut Stretch, position: usize) -> Rewrite<()> {
    let low_position = low_of_chain(stretch, position, &Op::AddCarry)?;
    let (low, high) = (stretch.at(low_position).clone(), stretch.at(position).clone());
    if stretch.uses[high.results[1]] != 0 || stretch.uses[low.results[1]] != 1 {
        return None;
    }
    let (op, args, rest) = [(1, 1), (0, 0), (0, 1), (1, 0)].into_iter().find_map(|(low_side, high_side)| {
        let product = stretch.private(low.args[low_side]).filter(|inst| inst.results[0] == low.args[low_side])?;
        let Op::MulWide { signed } = product.op else { return None };
        let mut rest = stretch.sum(high.args[high_side], position, &|_| false);
        let own = rest.terms.iter().position(|term| term.value == product.results[1] && term.factor == 1)?;
        let (product_high, addend) = (rest.terms.remove(own).value, [low.args[1 - low_side], high.args[1 - high_side]]);
        (stretch.uses[product_high] == 1 && rest.constant == 0 && stretch.is_ready(addend[1], low_position))
            .then(|| (Op::MulAccumulate { signed }, [&product.args[..], &addend].concat(), rest))
    })?;
    let results = stretch.emit(low_position, op, &args, 2);
    let (total, _) = stretch.add_terms(results[1], low_position, rest.terms);
    stretch.replace(low.results[0], results[0]);
    stretch.replace(high.results[0], total);
    rewrite(())
}

/// A sum is below one of its operands exactly if it has carried.
fn wide_overflow(stretch: &mut Stretch, position: usize) -> Rewrite<()> {
    let (low, high) = (stretch.at(low_of_chain(stretch, position, &Op::SubBorrow)?), stretch.at(position));
    let (sum, operand, below) = ([low.args[0], high.args[0]], [low.args[1], high.args[1]], high.results[1]);
    if stretch.uses[low.results[0]] + stretch.uses[high.results[0]] != 0 {
        return None;
    }
    let made_at = stretch.position(sum[1])?;
    let made = stretch.at(made_at).clone();
    if let Some(first) = low_of_chain(stretch, made_at, &Op::AddCarry).map(|at| stretch.at(at)) {
        let is_operand = first.args[..2].contains(&operand[0]) && made.args[..2].contains(&operand[1]);
        if !is_operand || sum != [first.results[0], made.results[0]] {
            return None;
        }
        stretch.replace(below, made.results[1]);
        return rewrite(());
    }
    let Op::MulAccumulate { signed } = made.op else { return None };
    let is_product = |inst: &InstData| {
        inst.op == Op::MulWide { signed } && inst.args[..] == made.args[..2] && inst.results[..] == operand
    };
    if made.results[..] != sum || made.args[2..] != operand && !stretch.local(operand[0]).is_some_and(is_product) {
        return None;
    }
    let zero = stretch.function.constant(0);
    let product = stretch.emit(made_at, Op::MulWide { signed }, &made.args[..2], 2);
    let first = stretch.emit(made_at, Op::AddCarry, &[made.args[2], product[0], zero], 2);
    let second = stretch.emit(made_at, Op::AddCarry, &[made.args[3], product[1], first[1]], 2);
    for (old, new) in [(sum[0], first[0]), (sum[1], second[0]), (below, second[1])] {
        stretch.replace(old, new);
    }
    rewrite(())
}

/// The same for one word, where the outcome is added to something. A branch or a selection does as well to compare.
fn word_overflow(stretch: &mut Stretch, position: usize) -> Rewrite<()> {
    let (below, sum, made_at) = stretch.at(position).args.iter().find_map(|&below| {
        let test = stretch.private(below)?;
        let (sum, operand) = match test.op {
            Op::Compare(Comparison::LtU) => (test.args[0], test.args[1]),
            Op::Compare(Comparison::GtU) => (test.args[1], test.args[0]),
            _ => return None,
        };
        let made = stretch.local(sum).filter(|inst| inst.op == Op::Binary(Add))?;
        // The carry is of use only while it is in the flags.
        (made.args.contains(&operand) && stretch.position(sum)? + 1 == stretch.position(below)?).then_some((
            below,
            sum,
            stretch.position(sum)?,
        ))
    })?;
    let args = [stretch.at(made_at).args[0], stretch.at(made_at).args[1], stretch.function.constant(0)];
    let results = stretch.emit(made_at, Op::AddCarry, &args, 2);
    stretch.replace(sum, results[0]);
    stretch.replace(below, results[1]);
    rewrite(())
}

/// The carry moves a bit from word to word for nothing. A shift that a bitwise operation can do is free already.
fn doubling(stretch: &mut Stretch, position: usize) -> Rewrite<()> {
    let InstData { args, results, .. } = stretch.at(position);
    let (high, low) = (0..2).find_map(|side| {
        match (stretch.with_constant(args[side], Shl)?, stretch.with_constant(args[1 - side], Shr)?) {
            ((high, 1), (low, 31)) => Some((high, low)),
            _ => None,
        }
    })?;
    let mut nearby = position.saturating_sub(SHIFT_LENGTH)..stretch.insts.len().min(position + FOLD_DISTANCE);
    let is_low = |&at: &usize| {
        stretch.at(at).results.first().is_some_and(|&it| stretch.with_constant(it, Shl) == Some((low, 1)))
    };
    let first = (nearby.start..position).find(is_low)?;
    let (old_low, old_high) = (stretch.at(first).results[0], results[0]);
    let folds = |at: usize| matches!(stretch.at(at).op, Op::Binary(Xor | Or)) && stretch.at(at).args.contains(&old_low);
    if !stretch.is_ready(high, first) || nearby.any(folds) {
        return None;
    }
    let zero = stretch.function.constant(0);
    let lower = stretch.emit(first, Op::AddCarry, &[low, low, zero], 2);
    let upper = stretch.emit(first, Op::AddCarry, &[high, high, lower[1]], 2);
    stretch.replace(old_low, lower[0]);
    stretch.replace(old_high, upper[0]);
    rewrite(())
}

/// Bits 16 to 47 of the product of a word and a signed halfword.
fn product_by_half(stretch: &mut Stretch, position: usize) -> Rewrite<()> {
    let InstData { args, results, .. } = stretch.at(position);
    let factors: [Value; 2] = (0..2).find_map(|side| {
        let ((low, 16), (high, 16)) =
            (stretch.with_constant(args[side], Shr)?, stretch.with_constant(args[1 - side], Shl)?)
        else {
            return None;
        };
        let product = stretch.private(low).filter(|inst| inst.op == Op::MulWide { signed: true })?;
        let half = product.args.iter().position(|&factor| is_sign_extended(stretch.function, factor, 16))?;
        (product.results[..] == [low, high]).then(|| [product.args[1 - half], product.args[half]])
    })?;
    let old = results[0];
    let new = stretch.emit(position, Op::Intrinsic(Intrinsic::Smulwb), &factors, 1)[0];
    stretch.replace(old, new);
    rewrite(())
}
