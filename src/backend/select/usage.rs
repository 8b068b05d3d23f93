//! How each value is used, which decides whether its users may compute it themselves.

use cranelift_entity::SecondaryMap;

use crate::ir::{BinaryOp, Block, Comparison, Exit, Function, InstData, Op, UnaryOp, Value};

#[derive(Clone, Copy)]
pub enum UseKind {
    /// By an instruction that can shift it.
    Operand,
    /// By a bitwise instruction that can complement it.
    Mask,
    /// As the address of an access with no offset, in its own block.
    Address,
    /// As the condition of a branch or a select.
    Condition,
    SignExtend8,
    SignExtend16,
}

#[derive(Clone, Copy, Default)]
pub struct Uses {
    pub count: u32,
    by_kind: [u32; 6],
    pub defining_block: Option<Block>,
}

impl Uses {
    pub fn are_all(&self, kind: UseKind) -> bool {
        self.by_kind[kind as usize] == self.count
    }
}

pub fn usage(function: &Function) -> SecondaryMap<Value, Uses> {
    let mut usage = SecondaryMap::<Value, Uses>::new();
    for &block in &function.cfg().order {
        function.definitions(block).for_each(|value| usage[value].defining_block = Some(block));
        function.uses(block).for_each(|value| usage[value].count += 1);
        for inst in function.body(block) {
            for (index, &arg) in inst.args.iter().enumerate() {
                let kinds = kinds_of_use(function, inst, index, usage[arg].defining_block == Some(block));
                kinds.iter().for_each(|&kind| usage[arg].by_kind[kind as usize] += 1);
            }
        }
        let terminator = &function.blocks[block].terminator;
        if matches!(terminator.exit, Exit::Branch { .. }) {
            usage[terminator.args[0]].by_kind[UseKind::Condition as usize] += 1;
        }
    }
    usage
}

/// `is_local` says that the argument at `index` is defined in the instruction's own block.
fn kinds_of_use(function: &Function, inst: &InstData, index: usize, is_local: bool) -> &'static [UseKind] {
    use BinaryOp::*;
    use UseKind::*;
    match (&inst.op, inst.args.get(index ^ 1).and_then(|&other| function.as_constant(other))) {
        // A constant takes the place of the shifted operand, but `mvn` and the bit-field instructions have their own.
        (Op::Binary(Xor), Some(u32::MAX)) | (Op::Binary(Rotr), Some(_)) => &[Operand],
        (Op::Binary(And), Some(mask)) if mask & mask.wrapping_add(1) == 0 => &[Operand],
        (Op::Binary(And | Or), None) => &[Operand, Mask],
        (Op::Binary(Add | Sub | Xor) | Op::Compare(_) | Op::AddCarry | Op::SubBorrow, None) if index < 2 => &[Operand],
        (Op::Compare(Comparison::Eq | Comparison::Ne), Some(0)) | (Op::Select, _) if index == 0 => &[Condition],
        (Op::Unary(UnaryOp::SignExtend8), _) => &[SignExtend8],
        (Op::Unary(UnaryOp::SignExtend16), _) => &[SignExtend16],
        (op, _) if index == 0 && is_local && op.access().is_some_and(|access| access.offset == 0) => &[Address],
        _ => &[],
    }
}
