//! Records how far Sp is lowered, before the optimiser can hide it.
//!
//! Slot accesses and calls show how much stack they use. A computed address does not: `(Sp - 256) + i` may become
//! `(Sp + i) - 256`. So lowering follows each assignment of Sp with an `Op::Claim`, and this pass keeps those of a lowered
//! Sp, in the procedures that compute such addresses.

use crate::ir::cfg::Cfg;
use crate::ir::dead_code::remove_dead_code;
use crate::ir::stack_values::{Base, StackValues, constant_step, sp_operand};
use crate::ir::{Context, Function, Inst, InstData, Op, SpMove};

pub fn settle_claims(function: &mut Function, _: &Context) {
    if !function.insts.values().any(|inst| matches!(inst.op, Op::Claim { .. })) {
        return;
    }
    let cfg = Cfg::new(function);
    let stack = StackValues::new(function, &cfg);
    let addresses = |inst: &InstData| inst.args.iter().filter(|&&arg| stack.is_address(arg)).count();
    let computes_address = |inst: &InstData| {
        let is_step = constant_step(function, inst).is_some() || matches!(inst.op, Op::Bind { .. } | Op::SetSp);
        !is_step && addresses(inst) > usize::from(sp_operand(inst).is_some())
    };
    let mut insts = cfg.order.iter().flat_map(|&block| &function.blocks[block].insts);
    let are_needed = insts.any(|&inst| computes_address(&function.insts[inst]));
    for &block in &cfg.order {
        // On a stack of the program's own, `SpLim` may be set at any time before the first use.
        let (mut kept, mut waiting): (Vec<Inst>, Vec<Inst>) = (Vec::new(), Vec::new());
        for &inst in &function.blocks[block].insts {
            let data = &function.insts[inst];
            let Op::Claim(step) = data.op else {
                if data.op.is_call() || data.op.access().is_some() && stack.is_address(data.args[0]) {
                    kept.append(&mut waiting);
                }
                kept.push(inst);
                continue;
            };
            let is_lowered = match stack.exact(data.args[0]) {
                Some((Base::Moved(_), offset)) => offset <= 0,
                other => other.is_some_and(|(_, offset)| offset < 0),
            };
            match stack.address(data.args[0]) {
                _ if !(are_needed && is_lowered && step == SpMove::Down) => {}
                Some(place) if place.switched => waiting.push(inst),
                Some(_) => kept.push(inst),
                None => {}
            }
        }
        kept.append(&mut waiting);
        function.blocks[block].insts = kept;
    }
    remove_dead_code(function);
}
