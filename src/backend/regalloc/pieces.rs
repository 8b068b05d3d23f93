//! Cuts live ranges into the pieces that `residency` decides on, and joins them in a network of reloads.
//!
//! A *piece* is a value's life from one mention in a block, or the block's start, to the next, or the block's end.
//! Critical edges are split, so edges meet in *bundles*: those out of one branch, or those into one block. All edges of
//! a bundle agree on what is in registers, so a value has one piece for a whole bundle.
//!
//! An arc from one piece to the next costs a reload, which is needed if the first has no register and the second has.
//! A use is the sink.

use std::ops::Range;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use super::families::Families;
use super::flow::{Capacity, Network, UNLIMITED, block_price};
use super::next_use::{Distances, NextUses};
use crate::backend::mir::{Function, Node};
use crate::ir::{Block, Cfg, Loops};
use crate::options::{Level, tuning};
use crate::target::abi::ALLOCATABLE;
use crate::target::{Pseudo, Reg, set_of};

/// A use further away than this, in instructions, is no better to spill for.
const FURTHEST: u32 = 1000;

/// Its index is its node's in the network.
pub struct Piece {
    pub value: Reg,
    pub points: Range<usize>,
    /// The instructions from its start to the value's next use.
    pub span: u32,
    pub end: End,
    /// It can have no register, whatever the pressure.
    pub is_barred: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum End {
    /// At the instruction with this index.
    Use(u32),
    Block,
    Bundle,
}

/// Each instruction has two: as it reads its operands, and as it writes its results. A bundle has one.
#[derive(Clone, Copy)]
pub struct Point {
    /// The registers that a call leaves, or all.
    pub registers: u16,
    /// How many of them the instruction's own operands take.
    pub taken: u8,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Start,
    Body,
    End,
}

/// A block, or the bundle at one of its ends.
pub struct Site {
    pub block: Block,
    pub part: Part,
    pub points: Range<usize>,
    pub pieces: Range<usize>,
}

impl Site {
    pub fn is_body(&self) -> bool {
        self.part == Part::Body
    }
}

#[derive(Default)]
pub struct Pieces {
    pub network: Network,
    pub all: Vec<Piece>,
    pub points: Vec<Point>,
    pub sites: Vec<Site>,
    /// By family, the price of a store after each of its definitions.
    pub definitions: Vec<Capacity>,
}

struct Builder<'a> {
    function: &'a Function,
    uses: &'a NextUses,
    families: &'a Families,
    level: Level,
    out: Pieces,
    /// The first piece of the bundle at each end of a block. The rest follow in the order of the values.
    joins: SecondaryMap<Block, Option<usize>>,
    forks: SecondaryMap<Block, usize>,
}

/// The only block that leads to this one, if that has other edges too.
pub fn fork_before(function: &Function, cfg: &Cfg, block: Block) -> Option<Block> {
    cfg.predecessors(block).first().copied().filter(|&from| function.blocks[from].edges.len() > 1)
}

fn index_of(distances: &Distances, value: Reg) -> Option<usize> {
    distances.binary_search_by_key(&value, |&(value, _)| value).ok()
}

impl Pieces {
    pub fn new(
        function: &Function,
        cfg: &Cfg,
        loops: &Loops,
        uses: &NextUses,
        families: &Families,
        level: Level,
    ) -> Self {
        let out = Self { definitions: vec![0; function.registers.len()], ..Self::default() };
        let mut builder =
            Builder { function, uses, families, level, out, joins: SecondaryMap::new(), forks: SecondaryMap::new() };
        for &block in &cfg.order {
            if block != function.root && fork_before(function, cfg, block).is_none() {
                builder.joins[block] = Some(builder.bundle(block, Part::Start));
            }
            if function.blocks[block].edges.len() > 1 {
                builder.forks[block] = builder.bundle(block, Part::End);
            }
        }
        for &block in &cfg.order {
            // Outside a loop, a register that survives a call costs more cycles to save than a constant to make again.
            let keeps_constants = loops.depth(block) > 0 || tuning::FOR_SIZE[level];
            builder.body(block, fork_before(function, cfg, block), keeps_constants);
        }
        builder.out
    }
}

impl Builder<'_> {
    fn add(&mut self, piece: Piece) -> usize {
        self.out.all.push(piece);
        self.out.network.add_node()
    }

    fn bundle(&mut self, block: Block, part: Part) -> usize {
        let (first, point) = (self.out.all.len(), self.out.points.len());
        self.out.points.push(Point { registers: ALLOCATABLE, taken: 0 });
        let (live, planned) = match part {
            Part::Start => (&self.uses.at_start[block], self.function.blocks[block].planned_entry.as_ref()),
            _ => (&self.uses.at_end[block], None),
        };
        for &(value, distance) in live {
            let is_barred = planned.is_some_and(|planned| !planned.contains(&value))
                || self.function.constant(value) == Some(Pseudo::Undefined);
            self.add(Piece {
                value,
                points: point..point + 1,
                span: distance.min(FURTHEST),
                end: End::Bundle,
                is_barred,
            });
        }
        self.out.sites.push(Site { block, part, points: point..point + 1, pieces: first..self.out.all.len() });
        first
    }

    fn body(&mut self, block: Block, fork: Option<Block>, keeps_constants: bool) {
        let (function, uses) = (self.function, self.uses);
        let (first_piece, first_point) = (self.out.all.len(), self.out.points.len());
        let price = block_price(function, block, self.level);
        let is_constant = |value: Reg| function.constant(value).is_some();
        // For each live value, the point at which its piece began, and the bundle's piece that it came from.
        let mut open: FxHashMap<Reg, (usize, Option<usize>)> = FxHashMap::default();
        for (index, &(value, _)) in uses.at_start[block].iter().enumerate() {
            let from_fork = || Some(self.forks[fork?] + index_of(&uses.at_end[fork?], value)?);
            if let Some(before) = self.joins[block].map(|first| first + index).or_else(from_fork) {
                open.insert(value, (first_point, Some(before)));
            }
        }
        // A constant's piece that begins before this point crosses a call that it does not survive.
        let mut barrier = 0;
        let close = |this: &mut Self,
                     value: Reg,
                     from: Option<(usize, Option<usize>)>,
                     end: End,
                     beyond: u32,
                     barrier: usize| {
            let (start, before) = from.unwrap_or((first_point, None));
            let points = start..this.out.points.len().max(start);
            let span = (points.len() as u32 / 2 + beyond).min(FURTHEST);
            let is_barred = from.is_none() || is_constant(value) && start < barrier;
            let piece = this.add(Piece { value, points, span, end, is_barred });
            before.into_iter().for_each(|before| this.out.network.add_arc(before, piece, UNLIMITED));
            piece
        };
        for (node, position) in function.blocks[block].nodes.iter().zip(0..).filter(|(node, _)| !node.is_advice()) {
            let point = self.out.points.len();
            let mut operands = 0;
            for used in function.register_operands(node) {
                let from = open.insert(used, (point + 1, None));
                operands += u8::from(from != Some((point + 1, None)));
                if from.is_some_and(|(start, _)| start <= point) {
                    let piece = close(self, used, from, End::Use(position), 0, barrier);
                    self.out.network.set_drain(piece, price);
                }
            }
            self.out.points.extend(points(node, operands));
            if node.inst.clobbers() == ALLOCATABLE || node.inst.clobbers() != 0 && !keeps_constants {
                barrier = point + 2;
            }
            for &def in &node.inst.defs {
                open.insert(def, (point + 2, None));
                self.out.definitions[self.families.of(def)] += price;
            }
        }
        let first_leaving = self.out.all.len();
        for &(value, distance) in &uses.at_end[block] {
            close(self, value, open.get(&value).copied(), End::Block, distance, barrier);
        }
        let (points, pieces) = (first_point..self.out.points.len(), first_piece..self.out.all.len());
        self.out.sites.push(Site { block, part: Part::Body, points, pieces });
        self.leave(block, first_leaving, price);
    }

    /// Joins the pieces at a block's end, from `first` on, to the bundle that follows.
    fn leave(&mut self, block: Block, first: usize, price: Capacity) {
        let (function, at_end) = (self.function, &self.uses.at_end[block]);
        // A reload ahead of its use holds a register longer, and may be wasted; for a constant that gains even less.
        let early = |value: Reg| price + if function.constant(value).is_some() { price / 3 } else { price / 8 };
        let [edge] = &function.blocks[block].edges[..] else {
            for (index, &(value, _)) in at_end.iter().enumerate() {
                self.out.network.add_arc(first + index, self.forks[block] + index, early(value));
            }
            return;
        };
        let (params, join) = (&function.blocks[edge.target].params, self.joins[edge.target].unwrap_or_default());
        for (index, &(value, _)) in self.uses.at_start[edge.target].iter().enumerate() {
            let sent = params.binary_search(&value).map_or(value, |index| edge.args[index]);
            let piece = index_of(at_end, sent).map(|at| first + at);
            if self.families.of(sent) == self.families.of(value) {
                piece.into_iter().for_each(|piece| self.out.network.add_arc(piece, join + index, early(value)));
                continue;
            }
            // A copy between families is a use of one and a definition of the other.
            self.out.definitions[self.families.of(value)] += price;
            if let (Some(piece), None) = (piece, function.constant(sent)) {
                self.out.network.set_drain(piece, price);
            }
        }
    }
}

fn points(node: &Node, operands: u8) -> [Point; 2] {
    let (inst, all) = (&node.inst, |taken| Point { registers: ALLOCATABLE, taken });
    match &node.pins {
        Some(pins) => {
            let registers = ALLOCATABLE & !(inst.clobbers() | set_of(&pins.defs) | set_of(&pins.uses));
            [all(0), Point { registers, taken: 0 }]
        }
        None if inst.clobbers_early() => [all(operands + inst.defs.len() as u8), all(inst.defs.len() as u8)],
        None => [all(operands), all(inst.defs.len() as u8)],
    }
}
