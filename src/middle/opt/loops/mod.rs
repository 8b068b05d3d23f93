//! Passes over natural loops. Cycles with several ways in are left as they are.

mod carry;
mod certain;
mod counter;
mod induction;
mod licm;
mod linear;
mod rotate;
mod scalar_promotion;
mod unroll;

use cranelift_entity::SecondaryMap;

pub use self::carry::carry_rotations;
pub use self::induction::{count_down, replace_exit_values, step_pointers};
pub use self::licm::hoist_invariants;
pub use self::rotate::rotate_loops;
pub use self::scalar_promotion::promote_scalars;
pub use self::unroll::{unroll_fully, unroll_partly};
use super::edit::{add_forwarder, has_cmm_call, homes, incoming_edges};
use crate::ir::cfg::Cfg;
use crate::ir::loops::{Loop, Loops};
use crate::ir::{Block, Builder, Exit, Function, Value};

/// A procedure's loops, each with one edge in and one edge back.
struct Nest {
    cfg: Cfg,
    loops: Loops,
    /// Inner loops first.
    shapes: Vec<Shape>,
    homes: SecondaryMap<Value, Option<Block>>,
}

#[derive(Clone, Copy)]
struct Shape {
    id: Loop,
    header: Block,
    /// Ends in a `goto` to the header.
    preheader: Block,
    latch: Block,
    /// Which of the latch's edges leads back.
    back: usize,
    is_innermost: bool,
}

/// Work on a loop is proportional to all that it holds, so deeper nests would make it quadratic.
const DEEPEST: u32 = 16;

impl Nest {
    /// Adds the blocks that this takes; `None` if there is no loop.
    fn new(function: &mut Function) -> Option<Self> {
        let cfg = Cfg::new(function);
        let loops = Loops::new(&cfg);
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
                _ => gather(function, header, &into),
            };
            let latch = if let [only] = back[..] { only } else { (gather(function, header, &back), 0) };
            ends[header] = Some((preheader, latch));
        }

        let cfg = Cfg::new(function);
        let loops = Loops::new(&cfg);
        let mut has_inner = SecondaryMap::<Loop, bool>::new();
        loops.all.values().filter_map(|data| data.parent).for_each(|parent| has_inner[parent] = true);
        let shapes = loops.all.iter().filter(|(_, data)| data.depth <= DEEPEST).filter_map(|(id, data)| {
            let (preheader, (latch, back)) = ends[data.header]?;
            Some(Shape { id, header: data.header, preheader, latch, back, is_innermost: !has_inner[id] })
        });
        Some(Self { shapes: shapes.collect(), homes: homes(function, &cfg.order), cfg, loops })
    }

    fn blocks(&self, shape: Shape) -> &[Block] {
        &self.loops.all[shape.id].blocks
    }

    fn contains(&self, shape: Shape, block: Block) -> bool {
        self.loops.contains(shape.id, block)
    }

    fn is_invariant(&self, shape: Shape, value: Value) -> bool {
        self.homes[value].is_none_or(|home| !self.contains(shape, home))
    }

    /// In such a loop, each further live value costs a slot and a reload.
    fn has_cmm_call(&self, function: &Function, shape: Shape) -> bool {
        self.blocks(shape).iter().any(|&block| has_cmm_call(function, block))
    }

    fn leaves_from(&self, function: &Function, shape: Shape, block: Block) -> bool {
        function.successors(block).any(|next| !self.contains(shape, next))
    }

    /// A new variable that gains `step` each turn, at the end of `home`: its value in the turn, and the next.
    fn add_variable(
        &mut self,
        function: &mut Function,
        shape: Shape,
        home: Block,
        start: Value,
        step: Value,
    ) -> (Value, Value) {
        let param = function.add_param(shape.header);
        let next = shape.builder(function, home).add(param, step);
        function.blocks[shape.preheader].terminator.edges[0].args.push(start);
        function.blocks[shape.latch].terminator.edges[shape.back].args.push(next);
        self.homes[next] = Some(home);
        self.homes[param] = Some(shape.header);
        (param, next)
    }

    /// Appends what `build` makes to a block, and notes it as defined there.
    fn append<T>(
        &mut self,
        function: &mut Function,
        shape: Shape,
        block: Block,
        build: impl FnOnce(&mut Builder) -> T,
    ) -> T {
        let before = function.blocks[block].insts.len();
        let built = build(&mut shape.builder(function, block));
        function.blocks[block].insts[before..].iter().for_each(|&inst| self.homes[function.result(inst)] = Some(block));
        built
    }
}

/// Leads edges to `target` through one new block.
fn gather(function: &mut Function, target: Block, edges: &[(Block, usize)]) -> Block {
    if let [(from, index)] = *edges {
        return function.split_edge(from, index);
    }
    let block = add_forwarder(function, target);
    edges.iter().for_each(|&(from, index)| function.blocks[from].terminator.edges[index].target = block);
    block
}

impl Shape {
    /// A header parameter's first value, and its next.
    fn arguments(self, function: &Function, param: Value) -> Option<(Value, Value)> {
        let position = function.blocks[self.header].params.iter().position(|&other| other == param)?;
        let argument = |block: Block, index: usize| function.blocks[block].terminator.edges[index].args[position];
        Some((argument(self.preheader, 0), argument(self.latch, self.back)))
    }

    /// Appends to a block, under the source position of the loop's test.
    fn builder(self, function: &mut Function, block: Block) -> Builder<'_> {
        let span = function.blocks[self.latch].terminator.span;
        Builder::new(function, block, span, false)
    }
}
