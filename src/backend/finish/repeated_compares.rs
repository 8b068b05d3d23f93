//! Drops a compare whose result is still in the flags, within a block or from the only block that leads to it.
//!
//! ```text
//! cmp r0, #44                 cmp r0, #44
//! beq 1f                      beq 1f
//! cmp r0, #44                 blo 2f
//! blo 2f
//! ```
//!
//! Afterwards the flags outlive a block, which no other pass on the graph expects, so this one comes last. They do so
//! only where the block ends in a branch that reads them, so no instruction before it is made to set them.

use cranelift_entity::SecondaryMap;

use super::graph::Code;
use crate::backend::code::build::branch;
use crate::backend::mir::Node;
use crate::ir::Block;
use crate::target::{CompareOp, Cond, Inst, Op, Operand};

pub fn drop_repeated_compares(code: &mut Code) {
    let ways = code.ways_in();
    let mut at_start = SecondaryMap::<Block, Option<Inst>>::new();
    for &block in code.order.iter().filter(|&&block| code.exit(block).reads_flags()) {
        let last = code.body(block).iter().fold(None, |held, node| held_after(held, &node.inst));
        let followers = code.blocks[block].successors().filter(|&target| ways[target] == 1);
        followers.for_each(|target| at_start[target] = last.cloned());
    }
    for &block in &code.order {
        let data = &mut code.blocks[block];
        let (mut held, mut is_gone) = (at_start[block].as_ref(), Vec::new());
        for Node { inst, .. } in data.nodes.iter().take(data.nodes.len() - 1) {
            is_gone.push(held.is_some_and(|held| held.key() == inst.key()));
            held = held_after(held, inst);
        }
        let tested =
            held.filter(|held| held.op == Op::Compare(CompareOp::Cmp, Operand::Imm(0))).map(|held| held.uses[0]);
        let exit = &mut data.nodes[is_gone.len()].inst;
        if let Op::BranchIfZero(cond, label) = exit.op
            && tested == Some(exit.uses[0])
        {
            *exit = branch(label).when(cond).at(exit.span);
        }
        is_gone.push(false);
        data.remove(&is_gone);
    }
}

/// The compare whose result the flags hold after an instruction. One that is shorter for setting them is left to do so.
fn held_after<'a>(held: Option<&'a Inst>, inst: &'a Inst) -> Option<&'a Inst> {
    if matches!(inst.op, Op::Compare(..)) && inst.cond == Cond::Always {
        return Some(inst);
    }
    held.filter(|held| {
        !inst.writes_flags() && inst.writes() & held.reads() == 0 && inst.bytes(true) == inst.bytes(false)
    })
}
