//! If-conversion of machine code: turns branches round a few instructions into IT blocks.
//!
//! ```text
//!     beq 1f                  it ne
//!     str r1, [r0]            strne r1, [r0]
//! 1:
//! ```

use super::graph::{Code, goto, is_goto};
use super::motion::is_fixed;
use crate::backend::mir::Node;
use crate::ir::Block;
use crate::options::tuning;
use crate::target::{CompareOp, Cond, Effect, Inst, Op, Operand};

pub fn predicate(code: &mut Code) {
    let ways = code.ways_in();
    for block in code.order.clone().into_iter().rev() {
        let Some([taken, other]) = code.fork(block) else { continue };
        // An arm's instructions, and the block at which it goes on.
        let arm = |start: Block| {
            let is_simple = ways[start] == 1 && is_goto(code.exit(start)) && code.body(start).iter().all(can_predicate);
            if is_simple { (code.body(start), code.blocks[start].edges[0].0) } else { (&[][..], start) }
        };
        let ((first, join), (second, other_join)) = (arm(taken), arm(other));
        let weights = (code.blocks[block].edges[0].1, code.blocks[block].edges[1].1);
        let skipped = (first.len() as f32 * weights.1 + second.len() as f32 * weights.0) / (weights.0 + weights.1);
        // In cycles, on average: the skipped instructions cost one each, and a `cbz` has to become a `cmp`.
        let is_diamond = !first.is_empty() && !second.is_empty();
        let has_compare = matches!(code.exit(block).op, Op::Branch(_));
        let saved = if is_diamond { 2.5 } else { 1.5 } - if has_compare { 0.0 } else { 1.0 };
        let is_loss = if tuning::FOR_SIZE[code.level()] { !has_compare } else { skipped >= saved };
        if join != other_join || first.len() + second.len() > 4 || is_loss {
            continue;
        }
        let exit = code.exit(block).clone();
        let cond = if let Op::BranchIfZero(cond, _) = exit.op { cond } else { exit.cond };
        let compare = (!has_compare).then(|| Inst::new(Op::Compare(CompareOp::Cmp, Operand::Imm(0)), &[], &exit.uses));
        let mut arms = [first, second].concat();
        for (index, node) in arms.iter_mut().enumerate() {
            node.inst.cond = if index < first.len() { cond } else { cond.negated() };
        }
        let data = &mut code.blocks[block];
        data.nodes.pop();
        data.nodes.extend(compare.map(|compare| Node::new(compare.at(exit.span))));
        data.nodes.extend(arms.into_iter().chain([goto(join, &exit)]));
        data.edges = vec![(join, weights.0 + weights.1)];
    }
    code.drop_unreachable();
}

fn can_predicate(Node { inst, .. }: &Node) -> bool {
    let is_plain = inst.record().effect == Effect::Pure || matches!(inst.op, Op::Load { .. } | Op::Store { .. });
    is_plain && !(is_fixed(inst) || inst.writes_flags() || inst.reads_flags())
}

/// A small constant that the next instruction may overwrite joins its IT block, where it takes 16 bits.
pub fn join_it_blocks(code: &mut Code) {
    // Afterwards both writes are conditional. Unless the constant-time check pairs them, it takes the register to keep
    // its old value on some path, and raises a false alarm if that was secret.
    if !code.source.attributes.handles_secrets {
        code.blocks.values_mut().for_each(|data| join_in_block(&mut data.nodes));
    }
}

fn join_in_block(nodes: &mut [Node]) {
    for index in 1..nodes.len() {
        let (first, second) = (&nodes[index - 1].inst, &nodes[index].inst);
        let is_default =
            matches!(first.op, Op::Mov(Operand::Imm(..256))) && !first.reads_flags() && !first.writes_flags();
        let overwrites =
            matches!(second.op, Op::Alu(..) | Op::Mov(_)) && second.cond != Cond::Always && second.defs == first.defs;
        if is_default && overwrites && first.defs[0].is_low() && !second.uses.contains(&first.defs[0]) {
            nodes[index - 1].inst.cond = second.cond.negated();
        }
    }
}
