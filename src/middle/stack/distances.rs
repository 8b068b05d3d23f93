//! Keeps the optimiser from regrouping a sum across the subtraction of a stack address, or reusing a test of one.
//!
//! `end - Sp` is taken for a distance when nothing is known of `end`. As `end + -Sp` it would be a plain word and a
//! negated address, which a move of the stack would change. So where the stack can move under live values, each such
//! subtraction is marked `exact`. So is the comparison of an address with a plain word, whose result a move may change.

use crate::ir::stack_weights::{StackWeights, Weight};
use crate::ir::{BinaryOp, Context, Function, Inst, Op};

pub fn pin_distances(function: &mut Function, _: &Context) {
    if function.attributes.bounded || function.stack_values().is_constant {
        return;
    }
    let (cfg, stack) = (function.cfg(), function.stack_values());
    let weights = [false, true].map(|switched| StackWeights::new(function, &cfg, &stack, switched));
    let must_stay = |&inst: &Inst| {
        let data = &function.insts[inst];
        weights.iter().any(|weights| match data.op {
            Op::Binary(BinaryOp::Sub) => weights.of(data.args[1]) != Weight::PLAIN,
            Op::Compare(_) => weights.of(data.args[0]) != weights.of(data.args[1]),
            _ => false,
        })
    };
    let insts = cfg.order.iter().flat_map(|&block| &function.blocks[block].insts).copied();
    for inst in insts.filter(must_stay).collect::<Vec<_>>() {
        function.insts[inst].exact = true;
    }
}
