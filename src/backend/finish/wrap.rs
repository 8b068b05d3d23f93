//! Finds the paths of a C entry or a leaf that return before they need its frame.

use cranelift_entity::SecondaryMap;

use super::Code;
use crate::ir::Block;
use crate::target::Inst;

pub struct Wrapping {
    /// The block that begins by making the frame.
    pub door: Block,
    /// The blocks that run without one.
    pub is_bare: SecondaryMap<Block, bool>,
}

/// `None` unless one edge leads to all that needs the frame.
pub fn shrink_wrap(code: &Code, needs_frame: impl Fn(&Inst) -> bool) -> Option<Wrapping> {
    let needs = |&block: &Block| code.blocks[block].nodes.iter().any(|node| needs_frame(&node.inst));
    let mut pending: Vec<Block> = code.order.iter().copied().filter(needs).collect();
    let mut is_bare = SecondaryMap::<Block, bool>::with_default(true);
    while let Some(block) = pending.pop() {
        if std::mem::replace(&mut is_bare[block], false) {
            pending.extend(code.blocks[block].edges.iter().map(|&(target, _)| target));
        }
    }
    let bare = code.order.iter().filter(|&&block| is_bare[block]);
    let mut doors = bare.flat_map(|&block| &code.blocks[block].edges).filter(|&&(target, _)| !is_bare[target]);
    let &(door, _) = doors.next()?;
    (doors.next().is_none() && code.ways_in()[door] == 1).then_some(Wrapping { door, is_bare })
}
