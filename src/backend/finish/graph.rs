//! A procedure on physical registers, as a graph of blocks.

use cranelift_entity::{EntityRef, SecondaryMap};

use crate::backend::code::build::branch;
use crate::backend::code::{LiveRegisters, Procedure};
use crate::backend::mir::{Node, label};
use crate::backend::module_info::ModuleInfo;
use crate::base::graph::reached;
use crate::ir::{self, Block};
use crate::options::Level;
use crate::target::{Cond, Inst, Op, Reg};

/// How far apart two instructions of a block may be and still be combined or brought together.
pub const WINDOW: usize = 48;

#[derive(Clone, Default)]
pub struct CodeBlock {
    /// The last one leaves the block.
    pub nodes: Vec<Node>,
    /// Each with how often it is taken. A conditional branch takes the first.
    pub edges: Vec<(Block, f32)>,
    /// The registers that are read after a block that leaves the procedure.
    pub results: u16,
    /// Whether the working part of the machine frame is open at its end.
    pub ends_open: bool,
}

impl CodeBlock {
    pub fn successors(&self) -> impl Iterator<Item = Block> {
        self.edges.iter().map(|&(target, _)| target)
    }

    /// Drops the nodes that are marked.
    pub fn remove(&mut self, is_gone: &[bool]) {
        let mut marks = is_gone.iter();
        self.nodes.retain(|_| marks.next() == Some(&false));
    }
}

pub struct Code<'a> {
    pub source: &'a ir::Function,
    pub module: &'a ModuleInfo<'a>,
    pub blocks: SecondaryMap<Block, CodeBlock>,
    /// The blocks that are left: in reverse postorder, and then as `lay_out` puts them.
    pub order: Vec<Block>,
    /// Marks the entry and the return points.
    pub is_entry: SecondaryMap<Block, bool>,
    pub frequency: SecondaryMap<Block, f32>,
    /// No block has this number or a higher one.
    pub label_count: u32,
    pub callee_saved: u16,
    pub outgoing_bytes: u32,
    /// The result, to which `make_frame` adds the frame's sizes and `emit` the items.
    pub procedure: Procedure,
}

impl Code<'_> {
    pub fn level(&self) -> Level {
        self.module.options.level
    }

    pub fn insts(&self) -> impl Iterator<Item = &Inst> {
        self.order.iter().flat_map(|&block| &self.blocks[block].nodes).map(|node| &node.inst)
    }

    pub fn exit(&self, block: Block) -> &Inst {
        &self.blocks[block].nodes[self.blocks[block].nodes.len() - 1].inst
    }

    pub fn body(&self, block: Block) -> &[Node] {
        &self.blocks[block].nodes[..self.blocks[block].nodes.len() - 1]
    }

    /// The two targets of a conditional branch.
    pub fn fork(&self, block: Block) -> Option<[Block; 2]> {
        let [(taken, _), (other, _)] = self.blocks[block].edges[..] else { return None };
        matches!(self.exit(block).op, Op::Branch(_) | Op::BranchIfZero(..)).then_some([taken, other])
    }

    /// The number of edges into each block. An entry counts for two more, so it never has a sole predecessor.
    pub fn ways_in(&self) -> SecondaryMap<Block, u32> {
        let mut ways = SecondaryMap::new();
        for &block in &self.order {
            ways[block] += 2 * u32::from(self.is_entry[block]);
            self.blocks[block].successors().for_each(|target| ways[target] += 1);
        }
        ways
    }

    /// By its index, whether a block is one that `is_start` picks, or can run after one.
    pub fn reached_from(&self, is_start: impl Fn(Block) -> bool) -> Vec<bool> {
        let starts = self.order.iter().copied().filter(|&block| is_start(block)).map(Block::index);
        let successors = |block| self.blocks[Block::new(block)].successors().map(Block::index);
        reached(self.label_count as usize, starts, successors)
    }

    /// Adds a block, which the caller must put in the order.
    pub fn add_block(&mut self, data: CodeBlock, frequency: f32) -> Block {
        let block = Block::from_u32(self.label_count);
        self.label_count += 1;
        (self.blocks[block], self.frequency[block]) = (data, frequency);
        block
    }

    pub fn drop_unreachable(&mut self) {
        let is_reached = self.reached_from(|block| self.is_entry[block]);
        self.order.retain(|block| is_reached[block.index()]);
    }

    pub fn live_registers(&self) -> LiveRegisters {
        let effects = |block| self.blocks[block].nodes.iter().map(|node| (node.inst.reads(), node.inst.writes()));
        let kept = |block: Block| self.blocks[block].results | Reg::SP.bit();
        LiveRegisters::new(&self.order, |block| self.blocks[block].successors(), effects, kept)
    }
}

pub fn is_goto(inst: &Inst) -> bool {
    matches!(inst.op, Op::Branch(_)) && inst.cond == Cond::Always
}

/// A jump that takes the place of `exit`.
pub fn goto(target: Block, exit: &Inst) -> Node {
    Node::new(branch(label(target)).at(exit.span))
}
