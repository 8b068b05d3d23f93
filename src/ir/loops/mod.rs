//! Natural loops, and estimates of how often each block runs.

mod frequency;
mod prediction;

use std::sync::Arc;

use cranelift_entity::{EntityRef, PrimaryMap, SecondaryMap, entity_impl};

use super::cfg::Cfg;
use super::{Analysis, Block, Function};
use crate::base::graph::leader;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Loop(u32);
entity_impl!(Loop, "loop");

#[derive(PartialEq)]
pub struct LoopData {
    pub header: Block,
    pub parent: Option<Loop>,
    /// In reverse postorder, those of inner loops included.
    pub blocks: Vec<Block>,
    /// 1 for an outermost loop.
    pub depth: u32,
    /// Its range in a preorder of the tree of loops.
    first: u32,
    size: u32,
}

/// An irreducible cycle, which has several ways in, is not among them.
#[derive(PartialEq)]
pub struct Loops {
    /// Inner loops come before the loops around them.
    pub all: PrimaryMap<Loop, LoopData>,
    innermost: SecondaryMap<Block, Option<Loop>>,
}

/// How often each block runs for one entry of its procedure.
pub type Frequencies = SecondaryMap<Block, f32>;

impl Function {
    pub fn loops(&self) -> Arc<Loops> {
        self.analysis()
    }

    pub fn frequencies(&self) -> Arc<Frequencies> {
        self.analysis()
    }
}

impl Analysis<Function> for Loops {
    fn compute(function: &Function) -> Self {
        Self::new(&function.cfg())
    }
}

impl Loops {
    pub fn new(cfg: &Cfg) -> Self {
        Self::closed_by(cfg, |from, header| cfg.dominates(header, from))
    }

    /// The cycles that some edges close, all of which must go backwards in the order. The first block of an
    /// irreducible one counts as its header (Havlak).
    fn closed_by(cfg: &Cfg, is_back_edge: impl Fn(Block, Block) -> bool) -> Self {
        let mut loops = Self { all: PrimaryMap::new(), innermost: SecondaryMap::new() };
        // For each loop, one around it, or itself if none is known yet: a union-find forest.
        let mut outer: Vec<usize> = Vec::new();
        // For each loop, the blocks outside it that have an edge into it.
        let mut entering = SecondaryMap::<Loop, Vec<Block>>::new();
        for &header in cfg.order.iter().rev() {
            let latches = cfg.predecessors(header).iter().filter(|&&from| is_back_edge(from, header));
            let mut pending: Vec<Block> = latches.copied().collect();
            if pending.is_empty() {
                continue;
            }
            let this = loops.all.push(LoopData { header, parent: None, blocks: vec![], depth: 1, first: 0, size: 1 });
            outer.push(this.index());
            loops.innermost[header] = Some(this);
            entering[this].extend(cfg.predecessors(header));
            while let Some(block) = pending.pop() {
                match loops.innermost[block].map(|id| Loop::new(leader(&mut outer, id.index()))) {
                    None if cfg.position(block) < cfg.position(header) => entering[this].push(block),
                    None => {
                        loops.innermost[block] = Some(this);
                        pending.extend(cfg.predecessors(block));
                    }
                    Some(inner) if inner != this => {
                        loops.all[inner].parent = Some(this);
                        loops.all[this].size += loops.all[inner].size;
                        outer[inner.index()] = this.index();
                        pending.append(&mut entering[inner]);
                    }
                    Some(_) => {}
                }
            }
        }
        let (mut next_outermost, mut next_inside) = (0, SecondaryMap::<Loop, u32>::new());
        for id in loops.all.keys().rev() {
            let LoopData { parent, size, .. } = loops.all[id];
            let next = parent.map_or(&mut next_outermost, |parent| &mut next_inside[parent]);
            loops.all[id].first = std::mem::replace(next, *next + size);
            next_inside[id] = loops.all[id].first + 1;
            loops.all[id].depth += parent.map_or(0, |parent| loops.all[parent].depth);
        }
        for &block in &cfg.order {
            let mut next = loops.innermost[block];
            while let Some(id) = next {
                loops.all[id].blocks.push(block);
                next = loops.all[id].parent;
            }
        }
        loops
    }

    pub fn innermost(&self, block: Block) -> Option<Loop> {
        self.innermost[block]
    }

    /// The loops that hold a block, from the innermost outwards.
    pub fn around(&self, block: Block) -> impl Iterator<Item = Loop> + '_ {
        std::iter::successors(self.innermost[block], |&id| self.all[id].parent)
    }

    pub fn depth(&self, block: Block) -> u32 {
        self.innermost[block].map_or(0, |id| self.all[id].depth)
    }

    pub fn contains(&self, id: Loop, block: Block) -> bool {
        let LoopData { first, size, .. } = self.all[id];
        self.innermost[block].is_some_and(|inner| self.all[inner].first.wrapping_sub(first) < size)
    }

    /// The loop of which this block is the header.
    pub fn headed_by(&self, block: Block) -> Option<Loop> {
        self.innermost[block].filter(|&id| self.all[id].header == block)
    }

    /// Whether an edge leaves a loop.
    pub fn is_exit(&self, from: Block, to: Block) -> bool {
        self.innermost[from].is_some_and(|id| !self.contains(id, to))
    }
}
