//! The calls, sizes and shapes of blocks.

use cranelift_entity::SecondaryMap;

use crate::ir::{Block, Cfg, Edge, Exit, Function, InstData, Op, Value};

pub type UseCounts = SecondaryMap<Value, u32>;

/// Whether a block makes a call of any kind.
pub fn has_call(function: &Function, block: Block) -> bool {
    function.body(block).any(|inst| inst.op.is_call())
}

/// Whether a block calls a Cmm procedure, which saves every live value on the stack.
pub fn has_cmm_call(function: &Function, block: Block) -> bool {
    function.body(block).any(|inst| inst.op.call_info().is_some())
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
    blocks.iter().map(|&block| function.body(block).map(inst_size).sum::<usize>() + exit_size(block)).sum()
}

/// Where a block goes on to, if it is a plain arm of a branch: one edge in, no parameters, and a `goto` out.
pub fn arm_exit<'a>(function: &'a Function, cfg: &Cfg, block: Block) -> Option<&'a Edge> {
    let data = &function.blocks[block];
    let is_arm = cfg.predecessors(block).len() == 1 && data.params.is_empty() && data.terminator.exit == Exit::Goto;
    is_arm.then(|| &data.terminator.edges[0])
}
