//! How each value is used, which decides whether its users may compute it themselves.

use cranelift_entity::SecondaryMap;

use crate::ir::cfg::Cfg;
use crate::ir::{BinaryOp, Block, Comparison, Exit, Function, InstData, Op, UnaryOp, Value};

#[derive(Clone, Copy, Default)]
struct Uses {
    all: u32,
    /// By instructions that can shift it.
    as_operand: u32,
    /// By bitwise instructions that can complement it.
    as_mask: u32,
    /// As the address of an access with no offset, in its own block.
    as_address: u32,
    /// As the condition of a branch or a select.
    as_condition: u32,
    sign_extended_from_8: u32,
    sign_extended_from_16: u32,
    defining_block: Option<Block>,
}

pub struct Usage(SecondaryMap<Value, Uses>);

impl Usage {
    pub fn new(function: &Function, cfg: &Cfg) -> Self {
        let mut usage = SecondaryMap::<Value, Uses>::new();
        for &block in &cfg.order {
            let data = &function.blocks[block];
            data.params.iter().for_each(|&param| usage[param].defining_block = Some(block));
            for inst in data.insts.iter().map(|&inst| &function.insts[inst]) {
                inst.results.iter().for_each(|&result| usage[result].defining_block = Some(block));
                (0..inst.args.len()).for_each(|index| note(function, &mut usage[inst.args[index]], inst, index, block));
            }
            data.terminator.uses().for_each(|value| usage[value].all += 1);
            if matches!(data.terminator.exit, Exit::Branch { .. }) {
                usage[data.terminator.args[0]].as_condition += 1;
            }
        }
        Self(usage)
    }

    pub fn count(&self, value: Value) -> u32 {
        self.0[value].all
    }

    pub fn defining_block(&self, value: Value) -> Option<Block> {
        self.0[value].defining_block
    }

    pub fn is_only_operand(&self, value: Value) -> bool {
        self.0[value].as_operand == self.0[value].all
    }

    pub fn is_only_mask(&self, value: Value) -> bool {
        self.0[value].as_mask == self.0[value].all
    }

    pub fn is_only_address(&self, value: Value) -> bool {
        self.0[value].as_address == self.0[value].all
    }

    pub fn is_only_condition(&self, value: Value) -> bool {
        self.0[value].as_condition == self.0[value].all
    }

    pub fn is_only_extended_by(&self, value: Value, op: UnaryOp) -> bool {
        let uses = self.0[value];
        uses.all == if op == UnaryOp::SignExtend8 { uses.sign_extended_from_8 } else { uses.sign_extended_from_16 }
    }
}

fn note(function: &Function, uses: &mut Uses, inst: &InstData, index: usize, block: Block) {
    use BinaryOp::*;
    uses.all += 1;
    let other = inst.args.get(index ^ 1).and_then(|&other| function.as_constant(other));
    match inst.op {
        // A constant takes the place of the shifted operand, but `mvn` and the bit-field instructions have their own.
        Op::Binary(Xor) if other == Some(u32::MAX) => uses.as_operand += 1,
        Op::Binary(And) if other.is_some_and(|mask| mask & mask.wrapping_add(1) == 0) => uses.as_operand += 1,
        Op::Binary(Rotr) if other.is_some() => uses.as_operand += 1,
        Op::Binary(op @ (Add | Sub | And | Or | Xor)) if other.is_none() => {
            uses.as_operand += 1;
            uses.as_mask += u32::from(matches!(op, And | Or));
        }
        Op::Compare(_) | Op::AddCarry | Op::SubBorrow if other.is_none() && index < 2 => uses.as_operand += 1,
        Op::Compare(Comparison::Eq | Comparison::Ne) if index == 0 && other == Some(0) => uses.as_condition += 1,
        Op::Select if index == 0 => uses.as_condition += 1,
        Op::Unary(UnaryOp::SignExtend8) => uses.sign_extended_from_8 += 1,
        Op::Unary(UnaryOp::SignExtend16) => uses.sign_extended_from_16 += 1,
        _ if index == 0 && uses.defining_block == Some(block) => {
            uses.as_address += u32::from(inst.op.access().is_some_and(|access| access.offset == 0));
        }
        _ => {}
    }
}
