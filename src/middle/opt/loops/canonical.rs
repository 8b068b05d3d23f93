//! Canonical loop form: a loop has a preheader, whose `goto` is the only edge in, and a latch with the one back edge.

use std::sync::Arc;

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{
    Block, Builder, Cfg, Edge, Exit, Frequencies, Function, Inst, Loop, Loops, Terminator, Value, incoming_edges,
};
use crate::middle::opt::analysis::{Condition, has_cmm_call};
use crate::middle::opt::edit::add_forwarder;

/// Work on a loop is proportional to all that it holds, so deeper nests would make it quadratic.
const DEEPEST: u32 = 16;

/// How many of a loop's exits are examined for a counter.
const MOST_TESTS: usize = 6;

pub type ValueSet = FxHashSet<Value>;

pub struct CanonicalLoop {
    pub cfg: Arc<Cfg>,
    loops: Arc<Loops>,
    id: Loop,
    pub header: Block,
    pub preheader: Block,
    pub latch: Block,
    /// Which of the latch's edges leads back.
    pub back: usize,
}

/// Adds the missing preheaders and latches, and gives the loops, inner ones first.
pub fn canonical_loops(function: &mut Function) -> Vec<CanonicalLoop> {
    let (cfg, loops) = (function.cfg(), function.loops());
    if loops.all.is_empty() {
        return Vec::new();
    }
    let incoming = incoming_edges(function, &cfg.order);
    let mut ends = SecondaryMap::<Block, Option<(Block, (Block, usize))>>::new();
    for header in loops.all.values().map(|data| data.header) {
        let (back, into): (Vec<_>, Vec<_>) = incoming[header].iter().partition(|edge| cfg.dominates(header, edge.0));
        let preheader = match into[..] {
            [(from, _)] if function.blocks[from].terminator.exit == Exit::Goto => from,
            _ => merge_edges(function, header, &into),
        };
        let latch = if let [only] = back[..] { only } else { (merge_edges(function, header, &back), 0) };
        ends[header] = Some((preheader, latch));
    }

    let (cfg, loops) = (function.cfg(), function.loops());
    let canonical = loops.all.iter().filter(|(_, data)| data.depth <= DEEPEST).filter_map(|(id, data)| {
        let (preheader, (latch, back)) = ends[data.header]?;
        Some(CanonicalLoop { cfg: cfg.clone(), loops: loops.clone(), id, header: data.header, preheader, latch, back })
    });
    canonical.collect()
}

/// Leads edges to `target` through one new block.
fn merge_edges(function: &mut Function, target: Block, edges: &[(Block, usize)]) -> Block {
    if let [(from, index)] = *edges {
        return function.split_edge(from, index);
    }
    let block = add_forwarder(function, target);
    edges.iter().for_each(|&(from, index)| function.edge_mut(from, index).target = block);
    block
}

/// Makes a block end in a branch.
pub fn set_branch(function: &mut Function, block: Block, condition: Value, taken: Edge, otherwise: Edge) {
    let old = &mut function.blocks[block].terminator;
    *old = Terminator::new(Exit::Branch { likely: None }, &[condition], vec![taken, otherwise], old.span);
}

impl CanonicalLoop {
    /// In reverse postorder, those of inner loops included.
    pub fn blocks(&self) -> &[Block] {
        &self.loops.all[self.id].blocks
    }

    pub fn contains(&self, block: Block) -> bool {
        self.loops.contains(self.id, block)
    }

    /// Whether a block is in this loop and in no inner one.
    pub fn owns(&self, block: Block) -> bool {
        self.loops.innermost(block) == Some(self.id)
    }

    pub fn is_innermost(&self) -> bool {
        self.blocks().iter().all(|&block| self.owns(block))
    }

    /// Whether its only cycles are its own back edge and those of inner loops.
    pub fn is_reducible(&self) -> bool {
        let is_fine = |from: Block, to| self.cfg.position(from) < self.cfg.position(to) || self.cfg.dominates(to, from);
        self.blocks().iter().all(|&block| self.cfg.predecessors(block).iter().all(|&from| is_fine(from, block)))
    }

    /// How often a block runs in an average iteration.
    pub fn share(&self, frequency: &Frequencies, block: Block) -> f32 {
        let share = frequency[block] / frequency[self.header];
        if self.cfg.dominates(block, self.latch) { share.max(1.0) } else { share }
    }

    /// How often the loop uses each value, not counting the edges that leave it.
    pub fn use_counts(&self, function: &Function) -> FxHashMap<Value, u32> {
        let mut counts = FxHashMap::default();
        for &block in self.blocks() {
            self.uses(function, block).for_each(|value| *counts.entry(value).or_default() += 1);
        }
        counts
    }

    /// What one of its blocks uses, not counting the edges that leave the loop.
    pub fn uses(&self, function: &Function, block: Block) -> impl Iterator<Item = Value> {
        let terminator = &function.blocks[block].terminator;
        let passed = terminator.edges.iter().filter(|edge| self.contains(edge.target)).flat_map(|edge| &edge.args);
        function.body(block).flat_map(|inst| &inst.args).chain(&terminator.args).chain(passed).copied()
    }

    /// The instructions with their blocks, in reverse postorder.
    pub fn insts(&self, function: &Function) -> impl Iterator<Item = (Block, Inst)> {
        self.blocks().iter().flat_map(|&block| function.blocks[block].insts.iter().map(move |&inst| (block, inst)))
    }

    /// The values that are not invariant.
    pub fn definitions(&self, function: &Function) -> ValueSet {
        self.blocks().iter().flat_map(|&block| function.definitions(block)).collect()
    }

    /// In such a loop, each further live value costs a slot and a reload.
    pub fn has_cmm_call(&self, function: &Function) -> bool {
        self.blocks().iter().any(|&block| has_cmm_call(function, block))
    }

    pub fn exiting_blocks(&self, function: &Function) -> Vec<Block> {
        self.blocks().iter().copied().filter(|&block| self.is_exiting(function, block)).collect()
    }

    /// The edges that leave it, each as its source and its index there.
    pub fn exits(&self, function: &Function) -> Vec<(Block, usize)> {
        let edges = |&from: &Block| function.successors(from).enumerate().map(move |(index, to)| (from, index, to));
        let leaving = self.blocks().iter().flat_map(edges).filter(|&(.., to)| !self.contains(to));
        leaving.map(|(from, index, _)| (from, index)).collect()
    }

    /// The branches that every iteration makes once and that may end the loop, each with the edge that stays in it.
    /// The last comes first.
    pub fn tests(&self, function: &Function) -> Vec<(Block, usize)> {
        let common = self.cfg.dominators(self.latch).take_while(|&block| self.contains(block));
        let staying = |block: Block| match &function.blocks[block].terminator {
            Terminator { exit: Exit::Branch { .. }, edges, .. } if self.is_exiting(function, block) => {
                Some((block, usize::from(!self.contains(edges[0].target))))
            }
            _ => None,
        };
        common.filter(|&block| self.owns(block)).filter_map(staying).take(MOST_TESTS).collect()
    }

    pub fn is_exiting(&self, function: &Function, block: Block) -> bool {
        function.successors(block).any(|next| !self.contains(next))
    }

    /// A header parameter's arguments on the way in and on the back edge.
    pub fn arguments(&self, function: &Function, param: Value) -> Option<(Value, Value)> {
        let position = function.blocks[self.header].params.iter().position(|&other| other == param)?;
        Some((function.edge(self.preheader, 0).args[position], function.edge(self.latch, self.back).args[position]))
    }

    /// A new induction variable, which gains `step` at the end of `block`. Gives its value before and after that.
    pub fn add_variable(&self, function: &mut Function, block: Block, start: Value, step: Value) -> (Value, Value) {
        let param = function.add_param(self.header);
        let next = self.builder(function, block).add(param, step);
        function.edge_mut(self.preheader, 0).args.push(start);
        function.edge_mut(self.latch, self.back).args.push(next);
        (param, next)
    }

    /// Gives one of its `tests` a new condition for staying in the loop.
    pub fn set_test(&self, function: &mut Function, (block, stay): (Block, usize), (comparison, a, b): Condition) {
        let comparison = if stay == 0 { comparison } else { comparison.negated() };
        function.blocks[block].terminator.args[0] = self.builder(function, block).compare(comparison, a, b);
    }

    /// Appends to a block, under the source position of the loop's test.
    pub fn builder<'f>(&self, function: &'f mut Function, block: Block) -> Builder<'f> {
        let span = function.blocks[self.latch].terminator.span;
        Builder::new(function, block, span, false)
    }
}
