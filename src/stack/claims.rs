//! Records how far Sp is lowered, before the optimiser can hide it.
//!
//! Slot accesses and calls show how much stack they use. A computed address does not: `(Sp - 256) + i` may become
//! `(Sp + i) - 256`. So where there are such addresses, each lowered Sp gets an `Op::Claim`.

use super::Rewriter;
use crate::ir::cfg::Cfg;
use crate::ir::stack_values::{Base, StackValues, constant_step, sp_operand};
use crate::ir::{Function, InstData, Op};
use crate::pipeline::Context;

pub fn place_claims(function: &mut Function, _: &Context) {
    let cfg = Cfg::new(function);
    let stack = StackValues::new(function, &cfg);
    let computes_address = |inst: &InstData| {
        let is_step = constant_step(function, inst).is_some() || matches!(inst.op, Op::Bind { .. } | Op::SetSp);
        let as_sp = usize::from(sp_operand(inst).is_some());
        !is_step && inst.args.iter().filter(|&&arg| stack.place(arg).is_some()).count() > as_sp
    };
    let mut insts = cfg.order.iter().flat_map(|&block| &function.blocks[block].insts);
    if !insts.any(|&inst| computes_address(&function.insts[inst])) {
        return;
    }
    let mut rewriter = Rewriter::new(function);
    for &block in &cfg.order {
        for inst in rewriter.open(block) {
            rewriter.insts.push(inst);
            let data = &rewriter.function.insts[inst];
            let Some(&result) = data.results.first() else { continue };
            let raises = constant_step(rewriter.function, data).is_some_and(|(_, step)| step >= 0);
            let lowered = match stack.exact(result) {
                Some((Base::Moved(_), offset)) => offset <= 0,
                Some((_, offset)) => offset < 0,
                None => false,
            };
            if lowered && !raises && !data.op.is_call() {
                rewriter.span = data.span;
                rewriter.inst(Op::Claim, &[result], 0);
            }
        }
        rewriter.close(block);
    }
}
