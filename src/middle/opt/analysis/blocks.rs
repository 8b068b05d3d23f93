//! What blocks hold, and how large they are.

use cranelift_entity::SecondaryMap;

use crate::ir::cfg::Cfg;
use crate::ir::{Block, Edge, Exit, Function, InstData, Op, Value};

/// A block's instructions.
pub fn body(function: &Function, block: Block) -> impl DoubleEndedIterator<Item = &InstData> {
    function.blocks[block].insts.iter().map(|&inst| &function.insts[inst])
}

/// Every operand of a block's instructions, exit and edges.
pub fn uses(function: &Function, block: Block) -> impl Iterator<Item = Value> {
    body(function, block).flat_map(|inst| &inst.args).copied().chain(function.blocks[block].terminator.uses())
}

/// The values that a block defines.
pub fn definitions(function: &Function, block: Block) -> impl Iterator<Item = Value> {
    function.blocks[block].params.iter().chain(body(function, block).flat_map(|inst| &inst.results)).copied()
}

pub fn use_counts(function: &Function, blocks: &[Block]) -> SecondaryMap<Value, u32> {
    let mut counts = SecondaryMap::with_capacity(function.values.len());
    blocks.iter().flat_map(|&block| uses(function, block)).for_each(|value| counts[value] += 1);
    counts
}

/// The block that defines each value; none for an immediate.
pub fn defining_blocks(function: &Function, blocks: &[Block]) -> SecondaryMap<Value, Option<Block>> {
    let mut defining_blocks = SecondaryMap::with_capacity(function.values.len());
    for &block in blocks {
        definitions(function, block).for_each(|value| defining_blocks[value] = Some(block));
    }
    defining_blocks
}

/// Whether a block makes a call of any kind.
pub fn has_call(function: &Function, block: Block) -> bool {
    body(function, block).any(|inst| inst.op.is_call())
}

/// Whether a block calls a Cmm procedure, which saves every live value on the stack.
pub fn has_cmm_call(function: &Function, block: Block) -> bool {
    body(function, block).any(|inst| inst.op.call_info().is_some())
}

/// Roughly how many machine instructions some blocks come to.
pub fn size(function: &Function, blocks: &[Block]) -> usize {
    let inst_size = |inst: &InstData| match inst.op {
        Op::Claim { .. } | Op::Context | Op::Classify | Op::Declassify | Op::InStack | Op::SetSp => 0,
        _ if inst.op.is_call() => 1 + inst.args.len(),
        _ => 1,
    };
    let exit_size = |block: Block| match function.blocks[block].terminator.exit {
        Exit::Goto | Exit::Enter | Exit::Unreachable => 0,
        Exit::Switch => 1 + function.blocks[block].terminator.edges.len() / 2,
        _ => 1,
    };
    blocks.iter().map(|&block| body(function, block).map(inst_size).sum::<usize>() + exit_size(block)).sum()
}

/// Where a block goes on to, if it is a plain arm of a branch: one edge in, no parameters, and a `goto` out.
pub fn arm_exit<'a>(function: &'a Function, cfg: &Cfg, block: Block) -> Option<&'a Edge> {
    let data = &function.blocks[block];
    let is_arm = cfg.predecessors(block).len() == 1 && data.params.is_empty() && data.terminator.exit == Exit::Goto;
    is_arm.then(|| &data.terminator.edges[0])
}
