//! Leads edges past the blocks that only jump on.

use cranelift_entity::SecondaryMap;

use super::graph::{Code, goto, is_goto};
use crate::ir::Block;
use crate::target::Op;

pub fn skip_empty_blocks(code: &mut Code) {
    let mut forward = SecondaryMap::<Block, Option<Block>>::new();
    for &block in code.order.iter().rev() {
        if let ([], true) = (code.body(block), is_goto(code.exit(block))) {
            let target = code.blocks[block].edges[0].0;
            forward[block] = Some(forward[target].unwrap_or(target)).filter(|&target| target != block);
        }
    }
    for &block in &code.order {
        let data = &mut code.blocks[block];
        data.edges.iter_mut().for_each(|(target, _)| *target = forward[*target].unwrap_or(*target));
        let exit = data.nodes.len() - 1;
        let labels = match (&mut data.nodes[exit].inst.op, &data.edges[..]) {
            (Op::Table(labels), _) => &mut labels[..],
            (_, &[(taken, first), (other, second)]) if taken == other => {
                data.nodes[exit] = goto(taken, &data.nodes[exit].inst);
                data.edges = vec![(taken, first + second)];
                continue;
            }
            (Op::Branch(label) | Op::BranchIfZero(_, label), _) => std::slice::from_mut(label),
            _ => continue,
        };
        labels.iter_mut().for_each(|label| label.0 = forward[Block::from_u32(label.0)].map_or(label.0, Block::as_u32));
    }
    code.drop_unreachable();
}
