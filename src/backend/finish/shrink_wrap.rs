//! Shrink-wrapping of the saved registers: finds the paths of a C entry or a leaf that return before they need its
//! frame.

use cranelift_entity::EntityRef;

use super::graph::Code;
use crate::ir::Block;
use crate::target::Inst;

/// Gives the prologue block, and by index the blocks that have a frame; `None` unless one edge leads to all those.
pub fn shrink_wrap(code: &Code, needs_frame: impl Fn(&Inst) -> bool) -> Option<(Block, Vec<bool>)> {
    let has_frame = code.reached_from(|block| code.blocks[block].nodes.iter().any(|node| needs_frame(&node.inst)));
    let frameless = code.order.iter().filter(|block| !has_frame[block.index()]);
    let mut entered = frameless.flat_map(|&block| code.blocks[block].successors()).filter(|to| has_frame[to.index()]);
    let (prologue, None) = (entered.next()?, entered.next()) else { return None };
    (code.ways_in()[prologue] == 1).then_some((prologue, has_frame))
}
