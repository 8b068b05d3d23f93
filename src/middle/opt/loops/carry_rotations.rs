//! Moves a bit rotation from the end of an iteration to the start of the next, where its users take it for free as a
//! shifted operand. The value then goes round the loop unrotated.
//!
//! ```text
//! before:                     do { t = x ^ n; ...; x = %rotr(t, 7); } while (...);
//! after:   t = %rotr(x, 25);  do { t = %rotr(t, 7) ^ n; ...; } while (...);
//! ```

use super::canonical::canonical_loops;
use crate::ir::BinaryOp::*;
use crate::ir::{Context, Function, InstData, Op, Value};
use crate::middle::opt::analysis::{UseCounts, algebraic_definition};
use crate::middle::opt::edit::compute_param;
use crate::middle::opt::rule::applied;

pub fn carry_rotations(function: &mut Function, _: &Context) {
    if !function.insts.values().any(|inst| inst.op == Op::Binary(Rotr)) {
        return;
    }
    let mut loops = canonical_loops(function);
    loops.retain(|lp| !lp.has_cmm_call(function));
    // Uses that need the value in a register as it is.
    let mut plain_uses = UseCounts::new();
    for &block in &function.cfg().order {
        for inst in function.body(block) {
            let shiftable = matches!(inst.op, Op::Binary(Add | Sub | And | Or | Xor));
            for (index, &arg) in inst.args.iter().enumerate() {
                plain_uses[arg] += u32::from(!shiftable || !is_plain_register(function, inst.args[1 - index]));
            }
        }
        function.blocks[block].terminator.uses().for_each(|value| plain_uses[value] += 1);
    }
    for lp in &loops {
        for (position, param) in function.blocks[lp.header].params.clone().into_iter().enumerate() {
            let Some((start, next)) = lp.arguments(function, param) else { continue };
            let definition = algebraic_definition(function, next).cloned();
            let Some(InstData { op: Op::Binary(Rotr), args, span, .. }) = definition else { continue };
            let is_free = plain_uses[param] == 0 && plain_uses[next] == 1;
            let (Some(count), true) = (function.as_constant(args[1]), is_free) else { continue };
            applied();
            let undone = lp.builder(function, lp.preheader).binary(Rotr, start, count.wrapping_neg() % 32);
            function.edge_mut(lp.preheader, 0).args[position] = undone;
            function.edge_mut(lp.latch, lp.back).args[position] = args[0];
            let again = function.add_inst(Op::Binary(Rotr), &args, 0, span);
            compute_param(function, lp.header, position, again);
        }
    }
}

/// An operand that leaves the other free to be shifted.
fn is_plain_register(function: &Function, value: Value) -> bool {
    let is_shift = |inst: &InstData| matches!(inst.op, Op::Binary(Shl | Shr | Sar | Rotr));
    !function.is_immediate(value) && !function.definition(value).is_some_and(is_shift)
}
