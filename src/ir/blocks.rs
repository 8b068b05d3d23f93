//! Queries and edits of a procedure's blocks, edges and block parameters.

use cranelift_entity::{EntityRef, SecondaryMap};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Block, Edge, Exit, Function, Inst, Terminator, Value, Values};

/// The blocks that the root reaches, in breadth-first order, which puts each after its dominators.
pub fn reachable(function: &Function) -> Vec<Block> {
    let mut seen = function.block_table::<bool>();
    seen[function.root] = true;
    let mut blocks = vec![function.root];
    let mut next = 0;
    while let Some(&block) = blocks.get(next) {
        blocks.extend(function.successors(block).filter(|&target| !std::mem::replace(&mut seen[target], true)));
        next += 1;
    }
    blocks
}

/// Marks all that `pending` leads to. `visit` is called once for each such entity, and adds those that follow it.
pub fn mark<E: EntityRef>(mut pending: Vec<E>, mut visit: impl FnMut(E, &mut Vec<E>)) -> SecondaryMap<E, bool> {
    let mut is_marked = SecondaryMap::new();
    is_marked.resize(pending.iter().map(|start| start.index() + 1).max().unwrap_or(0));
    while let Some(next) = pending.pop() {
        if !std::mem::replace(&mut is_marked[next], true) {
            visit(next, &mut pending);
        }
    }
    is_marked
}

/// For each block, the edges into it, as the source and the edge's index there.
pub type IncomingEdges = SecondaryMap<Block, SmallVec<[(Block, usize); 2]>>;

/// Only those from `blocks`.
pub fn incoming_edges(function: &Function, blocks: &[Block]) -> IncomingEdges {
    let mut incoming: IncomingEdges = function.block_table();
    for &block in blocks {
        function.successors(block).enumerate().for_each(|(index, target)| incoming[target].push((block, index)));
    }
    incoming
}

/// Which blocks get their parameters from the calling convention.
pub fn entry_blocks(function: &Function) -> SecondaryMap<Block, bool> {
    let entries = [function.root, function.entry()].into_iter().chain(function.return_points());
    entries.map(|block| (block, true)).collect()
}

impl Function {
    /// Removes the parameters that `keep` refuses, and their arguments on the edges that come in.
    pub fn retain_params(&mut self, block: Block, edges: &[(Block, usize)], keep: impl Fn(Value) -> bool) {
        if self.blocks[block].params.iter().all(|&param| keep(param)) {
            return;
        }
        let kept: Vec<bool> = self.blocks[block].params.iter().map(|&param| keep(param)).collect();
        self.blocks[block].params.retain(|&param| keep(param));
        for &(from, index) in edges {
            let mut flags = kept.iter();
            self.edge_mut(from, index).args.retain(|_| flags.next() == Some(&true));
        }
    }

    /// Moves what follows an instruction to the empty block `after`. The caller gives `block` its new terminator.
    pub fn split_block(&mut self, block: Block, last: Inst, after: Block) {
        let position = self.blocks[block].insts.iter().rposition(|&inst| inst == last).expect("it is in its block");
        self.blocks[after].insts = self.blocks[block].insts.split_off(position + 1);
        self.blocks[after].terminator = self.blocks[block].terminator.clone();
    }

    /// Puts a new, empty block on an edge; it passes the edge's arguments on.
    pub fn split_edge(&mut self, block: Block, index: usize) -> Block {
        let middle = self.add_block();
        let terminator = &mut self.blocks[block].terminator;
        let span = terminator.span;
        let edge = std::mem::replace(&mut terminator.edges[index], Edge::to(middle));
        self.blocks[middle].terminator = Terminator::goto(edge, span);
        middle
    }

    /// Makes room for code on every edge. An edge needs a block of its own if its source has other edges, and its
    /// target has parameters or other predecessors. Equal edges of a switch share one.
    pub fn split_critical_edges(&mut self) {
        let cfg = self.cfg();
        for &block in &cfg.order {
            if self.blocks[block].terminator.edges.len() < 2 || self.blocks[block].terminator.exit == Exit::Enter {
                continue;
            }
            let mut made: FxHashMap<(Block, Values), Block> = FxHashMap::default();
            for index in 0..self.blocks[block].terminator.edges.len() {
                let Edge { target, args } = self.edge(block, index).clone();
                if args.is_empty() && cfg.predecessors(target).iter().all(|&from| from == block) {
                    continue;
                }
                let middle = *made.entry((target, args)).or_insert_with(|| self.split_edge(block, index));
                *self.edge_mut(block, index) = Edge::to(middle);
            }
        }
    }
}
