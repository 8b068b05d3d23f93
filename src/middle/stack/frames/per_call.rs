//! A frame for each call, where Sp has no constant distance from its entry value.
//!
//! The call spills what lives across it just below its own Sp, and reloads it straight afterwards.

use super::xcalls::{Across, SPILLED, SPILLED_ROOT, emit_in_frame, make_xcall, set_map};
use crate::ir::{Access, BinaryOp, Function, Globals, Op, StackValues, Value};
use crate::middle::stack::relocate::Factors;
use crate::middle::stack::rewriter::redefine;

pub fn make_frames(function: &mut Function, globals: &Globals, stack: &StackValues, across: &Across) {
    let factors = Factors::new(function, stack);
    redefine(function, &across.values().flatten().copied().collect(), |rewriter, ssa, block, call, original| {
        let Some(values) = across.get(&call) else { return rewriter.insts.push(call) };
        let [original_sp, sp] = [original, &rewriter.function.insts[call]].map(|it| it.sp().expect("a call takes Sp"));
        let (roots, sp_after) = (make_xcall(rewriter.function, call), rewriter.function.result(call));
        let slot = |index: usize| Access { offset: -4 * (index as i32 + 1), ..SPILLED };
        let root_slot = |index: usize| Access { offset: slot(values.len() + index).offset, ..SPILLED_ROOT };
        // An address in the same stack is spilled as its distance from Sp, which stays right if the stack moves.
        let factor = |value: Value| factors.of(value, stack.address(original_sp)?);
        for (index, &value) in values.iter().enumerate() {
            let mut word = ssa.read(rewriter.function, block, value);
            if let Some(factor) = factor(value) {
                word = rewriter.plus_multiple(BinaryOp::Sub, word, sp, factor);
            }
            rewriter.inst(Op::XStore(slot(index)), &[sp, word], 0);
        }
        for (index, &(before, _)) in roots.iter().enumerate() {
            rewriter.inst(Op::XStore(root_slot(index)), &[sp, before], 0);
        }
        let bytes = 4 * (values.len() + roots.len() + 1) as i32;
        emit_in_frame(rewriter, call, bytes);
        for (index, &value) in values.iter().enumerate() {
            let mut word = rewriter.value(Op::XLoad(slot(index)), &[sp_after]);
            if let Some(factor) = factor(value) {
                word = rewriter.plus_multiple(BinaryOp::Add, word, sp_after, factor);
            }
            ssa.define(block, value, word);
        }
        for (index, &(_, after)) in roots.iter().enumerate() {
            let load = rewriter.inst(Op::XLoad(root_slot(index)), &[sp_after], 1);
            rewriter.give_result(load, after);
        }
        let own = stack.entry_offset(original_sp);
        let offsets: Vec<i32> = (0..roots.len()).filter_map(|index| Some(own? + root_slot(index).offset)).collect();
        set_map(rewriter.function, globals, call, own.map(|own| own - bytes), &offsets);
    });
}
