//! The 64-bit sums of products that the DSP instructions shorten.
//!
//! ```text
//! sum + int64(half * half)                        becomes  a multiply-accumulate
//! (int64(a) * int64(b) + 0x80000000) >> 32        becomes  %smmulr(a, b)
//! ```

use super::halves::are_halves;
use crate::ir::BinaryOp::*;
use crate::ir::{Intrinsic, Op};
use crate::middle::opt::arithmetic::stretch::Stretch;
use crate::middle::opt::arithmetic::wide::low_of_chain;
use crate::middle::opt::rule::{Rewrite, rewrite};

/// A product of halves fits in a word, so its extension is the long product.
pub fn accumulate_halves(stretch: &mut Stretch, position: usize) -> Rewrite<()> {
    let low_position = low_of_chain(stretch, position, &Op::AddCarry)?;
    let (low, high) = (stretch.at(low_position).clone(), stretch.at(position).clone());
    if stretch.uses[high.results[1]] != 0 || stretch.uses[low.results[1]] != 1 {
        return None;
    }
    let (op, args) = [(1, 1), (0, 0), (0, 1), (1, 0)].into_iter().find_map(|(low_side, high_side)| {
        let (term, sum) = (low.args[low_side], [low.args[1 - low_side], high.args[1 - high_side]]);
        let product =
            stretch.local(term).filter(|_| stretch.uses[term] == 2 && stretch.is_ready(sum[1], low_position))?;
        let op = match product.op {
            Op::Binary(Mul) if are_halves(stretch.function, &product.args) => Op::MulAccumulate { signed: true },
            Op::Intrinsic(intrinsic) => Op::Intrinsic(intrinsic.with_long_addend()?),
            _ => return None,
        };
        let is_extended = stretch.with_constant(high.args[high_side], Sar) == Some((term, 31));
        is_extended.then(|| (op, [&product.args[..], &sum].concat()))
    })?;
    let results = stretch.emit(low_position, op, &args, 2);
    stretch.replace(low.results[0], results[0]);
    stretch.replace(high.results[0], results[1]);
    rewrite(())
}

/// A multiply-accumulate whose low word only rounds the high one, or does not even that.
pub fn high_word(stretch: &mut Stretch, position: usize) -> Rewrite<()> {
    let inst = stretch.at(position).clone();
    let intrinsic = match stretch.known(inst.args[2]).filter(|_| stretch.uses[inst.results[0]] == 0)? {
        0 => Intrinsic::Smmul,
        0x8000_0000 => Intrinsic::Smmulr,
        _ => return None,
    };
    let product = stretch.emit(position, Op::Intrinsic(intrinsic), &inst.args[..2], 1)[0];
    let total = stretch.binary(position, Add, product, inst.args[3]);
    stretch.replace(inst.results[1], total);
    rewrite(())
}
