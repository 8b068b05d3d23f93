//! Natural loops, and estimates of how often each block runs.

use std::sync::Arc;

use cranelift_entity::{EntityRef, PrimaryMap, SecondaryMap, entity_impl};

use super::cfg::Cfg;
use super::{Analysis, BinaryOp, Block, Comparison, Exit, Function, Op, Value};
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
        let mut loops = Self { all: PrimaryMap::new(), innermost: SecondaryMap::new() };
        // For each loop, one around it, or itself if none is known yet: a union-find forest.
        let mut outer: Vec<usize> = Vec::new();
        for &header in cfg.order.iter().rev() {
            let latches = cfg.predecessors(header).iter().filter(|&&from| cfg.dominates(header, from));
            let mut pending: Vec<Block> = latches.copied().collect();
            if pending.is_empty() {
                continue;
            }
            let this = loops.all.push(LoopData { header, parent: None, blocks: vec![], depth: 1, first: 0, size: 1 });
            outer.push(this.index());
            loops.innermost[header] = Some(this);
            while let Some(block) = pending.pop() {
                match loops.innermost[block].map(|id| Loop::new(leader(&mut outer, id.index()))) {
                    None => {
                        loops.innermost[block] = Some(this);
                        pending.extend(cfg.predecessors(block));
                    }
                    Some(inner) if inner != this => {
                        loops.all[inner].parent = Some(this);
                        loops.all[this].size += loops.all[inner].size;
                        outer[inner.index()] = this.index();
                        pending.extend(cfg.predecessors(loops.all[inner].header));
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

const ASSUMED_TRIP_COUNT: f32 = 8.0;

/// The edge that a branch takes if two words are equal, which they mostly are not (Ball and Larus).
fn edge_for_equality(function: &Function, condition: Value) -> Option<usize> {
    let test = function.definition(condition)?;
    let Op::Compare(comparison @ (Comparison::Eq | Comparison::Ne)) = test.op else { return None };
    let mut operands = test.args.iter().filter_map(|&operand| function.definition(operand));
    let is_bit_test = operands.any(|inst| inst.op == Op::Binary(BinaryOp::And));
    (!is_bit_test).then_some(usize::from(comparison == Comparison::Ne))
}

/// Static branch prediction. A branch is unlikely to go against the source's hint, to unreachable code, out of a loop,
/// or where two words are equal; it is likely to enter a loop.
impl Analysis<Function> for Frequencies {
    fn compute(function: &Function) -> Self {
        let (cfg, loops) = (function.cfg(), function.loops());
        let mut frequency = Self::new();
        frequency[function.root] = 1.0;
        let enters_loop = |from: Block, to: Block| {
            let is_entered = |header: Block| loops.headed_by(header).is_some_and(|id| !loops.contains(id, from));
            is_entered(to)
                || function.blocks[to].terminator.exit == Exit::Goto && function.successors(to).any(is_entered)
        };
        for &block in &cfg.order {
            if loops.headed_by(block).is_some() {
                frequency[block] *= ASSUMED_TRIP_COUNT;
            }
            // Several exits each take a share, so no block may come out hotter than its depth allows.
            let ceiling = ASSUMED_TRIP_COUNT.powi(loops.depth(block).min(12) as i32);
            frequency[block] = frequency[block].clamp(ceiling / 4096.0, ceiling);
            let terminator = &function.blocks[block].terminator;
            let weight = |index: usize, target: Block| match terminator.exit {
                Exit::Branch { likely: Some(first) } if first != (index == 0) => 1.0 / 64.0,
                Exit::Branch { likely: Some(_) } => 1.0,
                _ if function.blocks[target].terminator.exit == Exit::Unreachable => 1.0 / 64.0,
                _ if loops.is_exit(block, target) => 1.0 / (ASSUMED_TRIP_COUNT - 1.0),
                Exit::Branch { .. } if enters_loop(block, target) => 3.0,
                Exit::Branch { .. } if edge_for_equality(function, terminator.args[0]) == Some(index) => 0.6,
                _ => 1.0,
            };
            let total: f32 = function.successors(block).enumerate().map(|(index, target)| weight(index, target)).sum();
            for (index, target) in function.successors(block).enumerate() {
                if cfg.position(target) > cfg.position(block) {
                    let share = if terminator.exit == Exit::Enter { 1.0 } else { weight(index, target) / total };
                    frequency[target] += frequency[block] * share;
                }
            }
        }
        frequency
    }
}
