//! Finds the DSP instructions in plain arithmetic.
//!
//! It comes late, since other passes cannot see into them. Each round of rules builds on the one before:
//!
//! ```text
//! %sx32(%lobits16(a)) * %sx32(%lobits16(b)) + %shra(a, 16) * %shra(b, 16)
//! %smulbb(a, b) + %smultt(a, b)                                               after `halves`
//! %smuad(a, b)                                                                after `duals`
//! ```
//!
//! Selection joins a product and the addition that takes it.

mod clamps;
mod duals;
mod halves;
mod lanes;
mod long;

use super::stretch::{Stretch, edit_stretches, edit_stretches_from};
use crate::ir::BinaryOp::*;
use crate::ir::{Context, Function, Op};
use crate::middle::opt::demanded_bits::remove_idle_masks;
use crate::middle::opt::rule::Rewrite;
pub use clamps::find_overflow_tests;
use halves::Halves;

pub fn find_dsp(function: &mut Function, context: &Context) -> bool {
    if !context.options.target.dsp {
        return false;
    }
    let mut changed = apply(function, |stretch, position| match stretch.at(position).op {
        Op::Binary(Or | Add) => lanes::pack(stretch, position),
        Op::Binary(Xor) => lanes::pack(stretch, position).or_else(|| lanes::sum_with_tops_apart(stretch, position)),
        Op::Binary(Mul) => halves::spread_factor(stretch, position),
        Op::Select => clamps::clamp(stretch, position),
        Op::AddCarry => long::accumulate_halves(stretch, position),
        Op::MulAccumulate { signed: true } => long::high_word(stretch, position),
        _ => None,
    });
    if let Some(halves) = Halves::new(function) {
        changed |= apply(function, |stretch, position| halves.multiply(stretch, position));
        changed |= edit_stretches(function, duals::join_products);
    }
    if changed {
        remove_idle_masks(function, context);
    }
    changed
}

fn apply(function: &mut Function, rule: impl Fn(&mut Stretch, usize) -> Rewrite<()>) -> bool {
    edit_stretches_from(1, function, |stretch| {
        for position in 0..stretch.insts.len() {
            if !stretch.at(position).exact {
                rule(stretch, position);
            }
        }
    })
}
