//! Carries a value round a loop unrotated, where a turn ends by rotating it and the next can do that for nothing in
//! its operands.

use cranelift_entity::SecondaryMap;

use super::Nest;
use crate::ir::{BinaryOp, Context, Function, InstData, Op, Value, ValueDef};
use crate::middle::opt::edit::{body, open_definition};
use crate::middle::opt::rule::applied;

pub fn carry_rotations(function: &mut Function, _: &Context) {
    let is_rotation = |inst: &InstData| inst.op == Op::Binary(BinaryOp::Rotr);
    if !function.insts.values().any(is_rotation) {
        return;
    }
    let Some(nest) = Nest::new(function) else { return };
    // Uses that need the value in a register as it is.
    let mut plain_uses = SecondaryMap::<Value, u32>::new();
    for &block in &nest.cfg.order {
        for inst in body(function, block) {
            let shiftable = matches!(
                inst.op,
                Op::Binary(BinaryOp::Add | BinaryOp::Sub | BinaryOp::And | BinaryOp::Or | BinaryOp::Xor)
            );
            for (index, &arg) in inst.args.iter().enumerate() {
                plain_uses[arg] += u32::from(!shiftable || !is_plain_register(function, inst.args[1 - index]));
            }
        }
        function.blocks[block].terminator.uses().for_each(|value| plain_uses[value] += 1);
    }
    for shape in nest.shapes.iter().filter(|&&shape| !nest.has_cmm_call(function, shape)).copied().collect::<Vec<_>>() {
        for (position, param) in function.blocks[shape.header].params.clone().into_iter().enumerate() {
            let Some((start, next)) = shape.arguments(function, param) else { continue };
            let rotation = open_definition(function, next).filter(|inst| is_rotation(inst) && plain_uses[param] == 0);
            let Some(InstData { args, span, .. }) = rotation.filter(|_| plain_uses[next] == 1).cloned() else {
                continue;
            };
            let Some(count) = function.as_constant(args[1]) else { continue };
            applied();
            let undone =
                shape.builder(function, shape.preheader).binary(BinaryOp::Rotr, start, count.wrapping_neg() % 32);
            function.blocks[shape.preheader].terminator.edges[0].args[position] = undone;
            function.blocks[shape.latch].terminator.edges[shape.back].args[position] = args[0];

            let carried = function.values.push(ValueDef::Param(shape.header));
            let again = function.add_inst(Op::Binary(BinaryOp::Rotr), &[carried, args[1]], 0, span);
            function.insts[again].results.push(param);
            function.values[param] = ValueDef::Result(again);
            function.blocks[shape.header].params[position] = carried;
            function.blocks[shape.header].insts.insert(0, again);
        }
    }
}

/// An operand that leaves the other free to be shifted.
fn is_plain_register(function: &Function, value: Value) -> bool {
    let is_shift =
        |inst: &InstData| matches!(inst.op, Op::Binary(BinaryOp::Shl | BinaryOp::Shr | BinaryOp::Sar | BinaryOp::Rotr));
    !function.is_immediate(value) && !function.definition(value).is_some_and(is_shift)
}
