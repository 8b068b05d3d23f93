//! Records how far Sp is lowered, before the optimiser can hide it from the overflow check.
//!
//! Slot accesses and calls show how much stack they use. A computed address does not: `(Sp - 256) + i` may become
//! `(Sp + i) - 256`. So lowering follows each assignment of Sp with a *claim*, a marker that the stack is in use down
//! to there. Claims hinder the optimiser, so this pass keeps only those of a lowered Sp, and only in the procedures
//! that compute such addresses:
//!
//! ```text
//! v2 = sub v0, 256
//! claim(down) v2          kept, as the store's address is computed
//! v3 = add v2, i
//! store [v3], 1
//! v4 = add v2, 256
//! claim(up) v4            removed
//! ```

use crate::ir::dead_code::remove_dead_code;
use crate::ir::{Base, Context, Function, Inst, InstData, Op, SpMove, StackAddress, constant_step};

pub fn settle_claims(function: &mut Function, _: &Context) {
    if !function.insts.values().any(|inst| matches!(inst.op, Op::Claim(_))) {
        return;
    }
    let (cfg, stack) = (function.cfg(), function.stack_values());
    let addresses = |inst: &InstData| inst.args.iter().filter(|&&arg| stack.is_address(arg)).count();
    let computes_address = |inst: &InstData| {
        let is_step = constant_step(function, inst).is_some() || matches!(inst.op, Op::Bind { .. } | Op::SetSp);
        !is_step && addresses(inst) > usize::from(inst.sp().is_some())
    };
    let are_needed = cfg.insts(function).any(computes_address);
    for &block in &cfg.order {
        // On a stack of the program's own, `SpLim` may be set as late as the first use, so a claim waits until then.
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
            let Some(StackAddress { base, offset, switched, .. }) = stack.address(data.args[0]) else { continue };
            let is_lowered = offset.is_some_and(|offset| offset < 0 || offset == 0 && matches!(base, Base::Moved(_)));
            if are_needed && is_lowered && step == SpMove::Down {
                if switched { waiting.push(inst) } else { kept.push(inst) }
            }
        }
        kept.append(&mut waiting);
        function.blocks[block].insts = kept;
    }
    remove_dead_code(function);
}
