//! Keeps a C entry's own frame apart from the Cmm stack of its callees.
//!
//! That stack begins at the machine sp, and may be large, so a frame at its top would be out of every instruction's
//! reach. Where nothing can tell, the frame lies below it instead. It is then a C function's frame: the register
//! allocator spills what lives across the calls, and each call finds the Cmm stack empty.
//!
//! ```text
//! Cmm stack         <- EntryStack + callee_stack
//! reserved words    <- EntryStack
//! spills
//! context block     <- sp
//! ```

use super::xcalls::{make_xcall, set_map};
use crate::ir::{Access, BinaryOp, Convention, Function, Globals, InstData, Op, ValueDef};
use crate::middle::stack::rewriter::Rewriter;

/// A call's Sp, from the top of the stack. Until `point_calls_at_stack`, that top goes by the name of the entry Sp.
const CALL_SP: i32 = -4;

/// The longest distance that one `add` from sp is sure to cover, with room for what lies below the stack.
const NEAR: u32 = 2048;

/// Gives whether it did. A frame with roots must be where a root scan looks, and so must one that a wipe has to find.
pub fn detach_frame(function: &mut Function, globals: &Globals) -> bool {
    let cfg = function.cfg();
    let is_plain = |inst: &InstData| match inst.op {
        Op::Call(info) => info.roots == 0 && info.frame.is_none_or(|frame| globals.frames[frame].roots.is_empty()),
        _ => !matches!(inst.op, Op::XCall(..)),
    };
    let attributes = function.attributes;
    let is_hidden = !attributes.exposes_frame && !attributes.handles_secrets && !attributes.wipes;
    let is_entry = matches!(function.convention, Convention::C(_)) && function.stack_values().is_constant;
    if !is_entry || !is_hidden || !cfg.insts(function).all(is_plain) {
        return false;
    }
    function.interface.is_detached = true;
    let stack = function.stack_values();
    let mut rewriter = Rewriter::new(function);
    for &block in &cfg.order {
        for inst in rewriter.open(block) {
            let data = &rewriter.function.insts[inst];
            let (Op::Call(_), Some(sp), Some(position)) = (&data.op, data.sp(), data.sp_position()) else {
                rewriter.insts.push(inst);
                continue;
            };
            rewriter.span = data.span;
            let top = rewriter.value(Op::EntryStack, &[]);
            rewriter.function.insts[inst].args[position] = rewriter.plus(top, CALL_SP);
            make_xcall(rewriter.function, inst);
            set_map(rewriter.function, globals, inst, Some(CALL_SP), &[]);
            rewriter.insts.push(inst);
            // The Sp that the source goes on with is the one that it had.
            let old = rewriter.function.result(inst);
            rewriter.function.insts[inst].results[0] = rewriter.function.values.push(ValueDef::Result(inst));
            let offset = rewriter.function.constant(stack.entry_offset(sp).expect("Sp is constant") as u32);
            let again = rewriter.inst(Op::Binary(BinaryOp::Add), &[top, offset], 1);
            rewriter.give_result(again, old);
        }
        rewriter.close(block);
    }
    true
}

/// Gives the calls their true Sp, once the sizes are known. A far one is kept in a word below the frame.
pub fn point_calls_at_stack(function: &mut Function) {
    let (cfg, sp) = (function.cfg(), function.interface.callee_stack as i32 + CALL_SP);
    let is_far = function.interface.callee_stack + function.interface.entry_stack > NEAR;
    function.interface.entry_stack += if is_far { 4 } else { 0 };
    let slot = Access::word(-(function.interface.entry_stack as i32));
    let mut rewriter = Rewriter { span: function.span, ..Rewriter::new(function) };
    for &block in &cfg.order {
        if is_far && block == rewriter.function.root {
            let frame = rewriter.value(Op::EntryStack, &[]);
            let sp = rewriter.plus(frame, sp);
            rewriter.inst(Op::XStore(slot), &[frame, sp], 0);
        }
        for inst in rewriter.open(block) {
            let data = &rewriter.function.insts[inst];
            if let (Op::XCall(..), Some(position)) = (&data.op, data.sp_position()) {
                rewriter.span = data.span;
                let frame = rewriter.value(Op::EntryStack, &[]);
                rewriter.function.insts[inst].args[position] =
                    if is_far { rewriter.value(Op::XLoad(slot), &[frame]) } else { rewriter.plus(frame, sp) };
            }
            rewriter.insts.push(inst);
        }
        rewriter.close(block);
    }
}
