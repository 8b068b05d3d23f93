//! The shape of a control-flow graph: order, predecessors and dominators.

use std::sync::Arc;

use cranelift_entity::{EntityRef, EntitySet, SecondaryMap};
use smallvec::SmallVec;

use super::{Analysis, Block, Function, InstData};

/// Describes only the blocks that the root reaches. A change to any edge invalidates it.
#[derive(PartialEq)]
pub struct Cfg {
    /// Reverse postorder: every block comes after its dominators.
    pub order: Vec<Block>,
    nodes: SecondaryMap<Block, Node>,
}

#[derive(Clone, Default, PartialEq)]
struct Node {
    position: Option<u32>,
    predecessors: SmallVec<[Block; 2]>,
    successors: SmallVec<[Block; 2]>,
    parent: Option<Block>,
    children: SmallVec<[Block; 2]>,
    /// Its subtree's range in a preorder of the dominator tree.
    first: u32,
    size: u32,
}

impl Function {
    pub fn cfg(&self) -> Arc<Cfg> {
        self.analysis()
    }
}

impl Analysis<Function> for Cfg {
    fn compute(function: &Function) -> Self {
        Self::from_successors(function.root, |block| function.successors(block))
    }

    /// Most edits leave the edges alone.
    fn still_holds(&self, function: &Function) -> bool {
        let is_same = |&block: &Block| function.successors(block).eq(self.successors(block).iter().copied());
        self.order[0] == function.root && self.order.iter().all(is_same)
    }
}

impl Cfg {
    pub fn from_successors<I: Iterator<Item = Block>>(root: Block, successors: impl Fn(Block) -> I) -> Self {
        let mut cfg = Self { order: Vec::new(), nodes: SecondaryMap::new() };
        let mut seen = EntitySet::new();
        seen.insert(root);
        // Later successors are explored first, so that earlier ones come first in the order.
        let mut stack: Vec<(Block, SmallVec<[Block; 2]>)> = vec![(root, successors(root).collect())];
        while let Some((_, pending)) = stack.last_mut() {
            match pending.pop() {
                Some(next) if seen.insert(next) => stack.push((next, successors(next).collect())),
                Some(_) => {}
                None => cfg.order.extend(stack.pop().map(|(block, _)| block)),
            }
        }
        cfg.order.reverse();
        cfg.nodes.resize(cfg.order.iter().map(|block| block.index() + 1).max().unwrap_or(0));
        for (position, &block) in cfg.order.iter().enumerate() {
            cfg.nodes[block].position = Some(position as u32);
            for next in successors(block) {
                cfg.nodes[next].predecessors.push(block);
                cfg.nodes[block].successors.push(next);
            }
        }
        cfg.find_dominators();
        cfg
    }

    /// Cooper, Harvey and Kennedy's iteration.
    fn find_dominators(&mut self) {
        let root = self.order[0];
        let mut changed = true;
        while std::mem::take(&mut changed) {
            // Each walk up from a predecessor ends where it meets another's, or a join of many would be quadratic.
            let mut walked_for = SecondaryMap::<Block, Option<Block>>::new();
            for &block in &self.order[1..] {
                let predecessors = self.predecessors(block).iter().rev().copied();
                let settled = predecessors.filter(|&from| from == root || self.nodes[from].parent.is_some());
                let parent = settled.reduce(|mut common, mut from| {
                    while from != common && walked_for[from] != Some(block) {
                        let later = if self.position(common) > self.position(from) { &mut common } else { &mut from };
                        walked_for[*later] = Some(block);
                        *later = self.nodes[*later].parent.unwrap_or(root);
                    }
                    common
                });
                changed |= std::mem::replace(&mut self.nodes[block].parent, parent) != parent;
            }
        }
        for &block in self.order.iter().rev() {
            self.nodes[block].size += 1;
            if let Some(parent) = self.nodes[block].parent {
                self.nodes[parent].size += self.nodes[block].size;
            }
        }
        for &block in &self.order[1..] {
            let parent = self.nodes[block].parent.unwrap_or(root);
            self.nodes[block].first = match self.nodes[parent].children.last() {
                Some(&sibling) => self.nodes[sibling].first + self.nodes[sibling].size,
                None => self.nodes[parent].first + 1,
            };
            self.nodes[parent].children.push(block);
        }
    }

    /// The instructions of all reachable blocks, in `order`.
    pub fn insts<'a>(&self, function: &'a Function) -> impl Iterator<Item = &'a InstData> {
        self.order.iter().flat_map(|&block| function.body(block))
    }

    pub fn is_reachable(&self, block: Block) -> bool {
        self.nodes[block].position.is_some()
    }

    /// A reachable block's index in `order`.
    pub fn position(&self, block: Block) -> usize {
        self.nodes[block].position.map_or(usize::MAX, |position| position as usize)
    }

    /// One for each edge, in `order`: a block with two edges here is listed twice, side by side.
    pub fn predecessors(&self, block: Block) -> &[Block] {
        &self.nodes[block].predecessors
    }

    /// One for each edge.
    pub fn successors(&self, block: Block) -> &[Block] {
        &self.nodes[block].successors
    }

    /// The block itself, and then its dominators up to the root.
    pub fn dominators(&self, block: Block) -> impl Iterator<Item = Block> + '_ {
        std::iter::successors(Some(block), |&block| self.nodes[block].parent)
    }

    /// The blocks that it immediately dominates, in `order`.
    pub fn children(&self, block: Block) -> &[Block] {
        &self.nodes[block].children
    }

    /// A block dominates itself.
    pub fn dominates(&self, above: Block, below: Block) -> bool {
        self.nodes[below].first.wrapping_sub(self.nodes[above].first) < self.nodes[above].size
    }

    /// The nearest block that dominates both.
    pub fn common_dominator(&self, mut a: Block, mut b: Block) -> Block {
        while a != b {
            let later = if self.position(a) > self.position(b) { &mut a } else { &mut b };
            *later = self.nodes[*later].parent.expect("only the root has no dominator");
        }
        a
    }
}
