//! Canonical loop form: each loop has a preheader, whose `goto` is the only edge in, and a latch with the only back edge.

use std::sync::Arc;

use cranelift_entity::SecondaryMap;

use crate::ir::blocks::incoming_edges;
use crate::ir::cfg::Cfg;
use crate::ir::loops::{Loop, Loops};
use crate::ir::{Block, Builder, Edge, Exit, Function, Inst, Value};
use crate::middle::opt::analysis::has_cmm_call;
use crate::middle::opt::edit::add_forwarder;

pub struct LoopNest {
    pub cfg: Arc<Cfg>,
    pub loops: Arc<Loops>,
    /// Inner loops first.
    pub shapes: Vec<LoopShape>,
    pub defining_blocks: SecondaryMap<Value, Option<Block>>,
}

#[derive(Clone, Copy)]
pub struct LoopShape {
    pub id: Loop,
    pub header: Block,
    /// Ends in a `goto` to the header.
    pub preheader: Block,
    pub latch: Block,
    /// Which of the latch's edges leads back.
    pub back: usize,
    pub is_innermost: bool,
}

/// Work on a loop is proportional to all that it holds, so deeper nests would make it quadratic.
const DEEPEST: u32 = 16;

impl LoopNest {
    /// Adds the missing preheaders and latches; `None` if there is no loop.
    pub fn new(function: &mut Function) -> Option<Self> {
        let (cfg, loops) = (function.cfg(), function.loops());
        if loops.all.is_empty() {
            return None;
        }
        let incoming = incoming_edges(function, &cfg.order);
        let mut ends = SecondaryMap::<Block, Option<(Block, (Block, usize))>>::new();
        for header in loops.all.values().map(|data| data.header) {
            let (back, into): (Vec<_>, Vec<_>) =
                incoming[header].iter().partition(|(from, _)| cfg.dominates(header, *from));
            let preheader = match into[..] {
                [(from, _)] if function.blocks[from].terminator.exit == Exit::Goto => from,
                _ => merge_edges(function, header, &into),
            };
            let latch = if let [only] = back[..] { only } else { (merge_edges(function, header, &back), 0) };
            ends[header] = Some((preheader, latch));
        }

        let (cfg, loops) = (function.cfg(), function.loops());
        let mut has_inner = SecondaryMap::<Loop, bool>::new();
        loops.all.values().filter_map(|data| data.parent).for_each(|parent| has_inner[parent] = true);
        let shapes = loops.all.iter().filter(|(_, data)| data.depth <= DEEPEST).filter_map(|(id, data)| {
            let (preheader, (latch, back)) = ends[data.header]?;
            Some(LoopShape { id, header: data.header, preheader, latch, back, is_innermost: !has_inner[id] })
        });
        Some(Self { shapes: shapes.collect(), defining_blocks: function.defining_blocks(&cfg.order), cfg, loops })
    }

    pub fn blocks(&self, shape: LoopShape) -> &[Block] {
        &self.loops.all[shape.id].blocks
    }

    pub fn contains(&self, shape: LoopShape, block: Block) -> bool {
        self.loops.contains(shape.id, block)
    }

    pub fn is_invariant(&self, shape: LoopShape, value: Value) -> bool {
        self.defining_blocks[value].is_none_or(|block| !self.contains(shape, block))
    }

    /// In such a loop, each further live value costs a slot and a reload.
    pub fn has_cmm_call(&self, function: &Function, shape: LoopShape) -> bool {
        self.blocks(shape).iter().any(|&block| has_cmm_call(function, block))
    }

    pub fn is_exiting(&self, function: &Function, shape: LoopShape, block: Block) -> bool {
        function.successors(block).any(|next| !self.contains(shape, next))
    }

    /// The blocks with an edge out of the loop.
    pub fn exiting_blocks(&self, function: &Function, shape: LoopShape) -> Vec<Block> {
        self.blocks(shape).iter().copied().filter(|&block| self.is_exiting(function, shape, block)).collect()
    }

    /// The loop's instructions with their blocks, in reverse postorder.
    pub fn insts(&self, function: &Function, shape: LoopShape) -> impl Iterator<Item = (Block, Inst)> {
        self.blocks(shape).iter().flat_map(|&block| function.blocks[block].insts.iter().map(move |&inst| (block, inst)))
    }

    /// A new induction variable, which gains `step` at the end of `block`. Gives its value before and after that.
    pub fn add_variable(
        &mut self,
        function: &mut Function,
        shape: LoopShape,
        block: Block,
        start: Value,
        step: Value,
    ) -> (Value, Value) {
        let param = function.add_param(shape.header);
        let next = shape.builder(function, block).add(param, step);
        function.edge_mut(shape.preheader, 0).args.push(start);
        shape.back_edge(function).args.push(next);
        self.defining_blocks[next] = Some(block);
        self.defining_blocks[param] = Some(shape.header);
        (param, next)
    }

    /// Appends what `build` makes to a block, and notes it as defined there.
    pub fn append<T>(
        &mut self,
        function: &mut Function,
        shape: LoopShape,
        block: Block,
        build: impl FnOnce(&mut Builder) -> T,
    ) -> T {
        let before = function.blocks[block].insts.len();
        let built = build(&mut shape.builder(function, block));
        function.blocks[block].insts[before..]
            .iter()
            .for_each(|&inst| self.defining_blocks[function.result(inst)] = Some(block));
        built
    }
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

impl LoopShape {
    /// A header parameter's arguments on the way in and on the back edge.
    pub fn arguments(self, function: &Function, param: Value) -> Option<(Value, Value)> {
        let position = function.blocks[self.header].params.iter().position(|&other| other == param)?;
        let argument = |block: Block, index: usize| function.edge(block, index).args[position];
        Some((argument(self.preheader, 0), argument(self.latch, self.back)))
    }

    pub fn back_edge(self, function: &mut Function) -> &mut Edge {
        function.edge_mut(self.latch, self.back)
    }

    /// Appends to a block, under the source position of the loop's test.
    pub fn builder(self, function: &mut Function, block: Block) -> Builder<'_> {
        let span = function.blocks[self.latch].terminator.span;
        Builder::new(function, block, span, false)
    }
}
