//! Compare elimination: the instruction that makes a value sets the flags, in place of a later test against zero.
//!
//! ```text
//! %18 = sub %17, #1        %18 = subs %17, #1
//! cbnz %18, block1         b block1 if ne
//! ```

use crate::backend::mir::{Function, Node, starts_with_zero_test};
use crate::target::{Cond, Flags, Inst, Op, Operand, is_modified_immediate};

/// How many instructions before a test its definition is looked for.
const WINDOW: usize = 400;

pub fn reuse_flags(function: &mut Function) {
    function.blocks.values_mut().for_each(|block| reuse_in_block(&mut block.nodes));
}

fn reuse_in_block(nodes: &mut Vec<Node>) {
    let mut kept: Vec<Node> = Vec::with_capacity(nodes.len());
    for (index, node) in nodes.iter().enumerate() {
        let test = &node.inst;
        if !starts_with_zero_test(&nodes[index..]) || !set_flags_at_definition(&mut kept, test) {
            kept.push(node.clone());
        } else if let Op::BranchIfZero(cond, label) = test.op {
            kept.push(Node::new(Inst::new(Op::Branch(label), &[], &[]).when(cond).at(test.span)));
        }
    }
    *nodes = kept;
}

/// The definition first sinks as far as it can, since what stands between it and the test must keep the flags.
fn set_flags_at_definition(before: &mut [Node], test: &Inst) -> bool {
    let mut window = (0..before.len()).rev().take(WINDOW);
    let Some(definition) = window.find(|&at| before[at].inst.defs[..] == test.uses[..]) else { return false };
    let can_set = match before[definition].inst.op {
        Op::Alu(_, Operand::Imm(word)) => is_modified_immediate(word),
        Op::Alu(..) | Op::Mov(Operand::Shifted(..)) | Op::Mvn(_) | Op::ShiftBy(_) => true,
        _ => false,
    };
    let sunk_to = definition + before[definition].passable(&before[definition + 1..]).count();
    let uses_flags = |node: &Node| node.inst.writes_flags() || node.inst.reads_flags();
    if !can_set || before[definition].inst.cond != Cond::Always || before[sunk_to + 1..].iter().any(uses_flags) {
        return false;
    }
    before[definition].inst.flags = Flags::Set;
    before[definition..=sunk_to].rotate_left(1);
    true
}
