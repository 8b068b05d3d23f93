//! Drops the spill loads and stores whose register and slot are already equal.
//!
//! The allocator knows slots by value, so it does not see that two values have come to share a word. This pass follows
//! which spill word each register equals, through each block and on into blocks that have no other way in.
//! `propagate` finds more, but does not run at `-O1` or on code with secrets.

use cranelift_entity::SecondaryMap;

use super::graph::Code;
use crate::backend::code::build::copy;
use crate::ir::Block;
use crate::target::{Area, Inst, Op, Pseudo, Reg, registers};

/// By register, the offset of a spill word with the same value.
type Equal = [Option<i32>; 16];

pub fn drop_repeated_spills(code: &mut Code) {
    let ways = code.ways_in();
    let mut at_start = SecondaryMap::<Block, Equal>::new();
    for &block in &code.order {
        let (data, mut equal) = (&mut code.blocks[block], at_start[block]);
        data.nodes.retain_mut(|node| is_needed(&mut node.inst, &mut equal));
        data.successors().filter(|&target| ways[target] == 1).for_each(|target| at_start[target] = equal);
    }
}

fn is_needed(inst: &mut Inst, equal: &mut Equal) -> bool {
    match inst.op {
        Op::Pseudo(Pseudo::FrameStore(Area::Spills, at)) if equal[inst.uses[0].index()] == Some(at) => return false,
        Op::Pseudo(Pseudo::FrameLoad(Area::Spills, at)) if equal[inst.defs[0].index()] == Some(at) => return false,
        Op::Pseudo(Pseudo::FrameStore(Area::Spills, at)) => {
            equal.iter_mut().filter(|word| **word == Some(at)).for_each(|word| *word = None);
            equal[inst.uses[0].index()] = Some(at);
        }
        Op::Pseudo(Pseudo::FrameLoad(Area::Spills, at)) => {
            if let Some(other) = equal.iter().position(|&word| word == Some(at)) {
                *inst = copy(inst.defs[0], Reg(other as u32)).at(inst.span);
            }
            equal[inst.defs[0].index()] = Some(at);
        }
        _ => registers(inst.writes()).for_each(|register| equal[register.index()] = None),
    }
    true
}
