//! Sparse conditional constant propagation (SCCP; Wegman and Zadeck), over known bits rather than whole constants.
//!
//! ```text
//! before:  for (i = 0; i < n; i += 4) { if (i & 1) { W_[p] = 0; } }
//! after:   for (i = 0; i < n; i += 4) { }
//! ```
//!
//! It is optimistic: a block counts only once an edge into it can be taken, and a parameter knows what all such edges
//! agree on. A parameter that keeps changing is widened, so a counter costs a few visits and not one for each bit.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use cranelift_entity::SecondaryMap;
use smallvec::SmallVec;

use crate::ir::{Block, Cfg, Edge, Exit, Function, Value, ValueDef};
use crate::middle::opt::analysis::{KnownBits, low_mask, transfer};

/// What holds of each value whenever it is computed.
pub fn known_bits(function: &Function, cfg: &Cfg) -> SecondaryMap<Value, KnownBits> {
    let mut solver = SccpSolver {
        bits: function.value_table(),
        revisited: span_of_cycles(cfg),
        readers: SecondaryMap::new(),
        reached: function.block_table(),
        visits: function.block_table(),
        pending: Worklist { positions: BinaryHeap::new(), contains: vec![false; cfg.order.len()] },
    };
    for (value, &def) in function.values.iter() {
        if let ValueDef::Const(word) = def {
            solver.bits[value] = KnownBits::constant(word);
        }
    }
    solver.pending.insert(0);
    while let Some(position) = solver.pending.pop_first() {
        solver.visit(function, cfg, cfg.order[position]);
    }
    solver.bits
}

/// The positions from the first target of a back edge to the last source of one.
fn span_of_cycles(cfg: &Cfg) -> Range<usize> {
    let (mut start, mut end) = (usize::MAX, 0);
    for (position, &block) in cfg.order.iter().enumerate() {
        for target in cfg.successors(block).iter().map(|&next| cfg.position(next)).filter(|&to| to <= position) {
            (start, end) = (start.min(target), position + 1);
        }
    }
    start..end
}

/// Positions in the reverse postorder, so that a loop settles before what follows it is visited.
struct Worklist {
    positions: BinaryHeap<Reverse<usize>>,
    contains: Vec<bool>,
}

impl Worklist {
    fn insert(&mut self, position: usize) {
        if !std::mem::replace(&mut self.contains[position], true) {
            self.positions.push(Reverse(position));
        }
    }

    fn pop_first(&mut self) -> Option<usize> {
        let Reverse(position) = self.positions.pop()?;
        self.contains[position] = false;
        Some(position)
    }
}

struct SccpSolver {
    bits: SecondaryMap<Value, KnownBits>,
    /// A block at any other position is visited once at most, when all that it reads has settled.
    revisited: Range<usize>,
    /// The visited blocks in that span that use each value.
    readers: SecondaryMap<Value, SmallVec<[Block; 4]>>,
    reached: SecondaryMap<Block, bool>,
    visits: SecondaryMap<Block, u32>,
    pending: Worklist,
}

/// How often a block is visited before its parameters are widened, and before they are given up.
const PRECISE_VISITS: u32 = 2;
const MOST_VISITS: u32 = 10;

impl SccpSolver {
    fn visit(&mut self, function: &Function, cfg: &Cfg, block: Block) {
        for inst in function.body(block).filter(|inst| !inst.exact) {
            let args: SmallVec<[KnownBits; 4]> = inst.args.iter().map(|&arg| self.bits[arg]).collect();
            // A result that `transfer` leaves out must lose what an earlier visit believed of it.
            let known = transfer(&inst.op, &args).into_iter().chain(std::iter::repeat(KnownBits::default()));
            for (&result, bits) in inst.results.iter().zip(known) {
                self.update(cfg, result, bits, block);
            }
        }
        self.visits[block] += 1;
        if self.visits[block] == 1 && self.revisited.contains(&cfg.position(block)) {
            for value in function.uses(block).filter(|&value| !function.is_immediate(value)) {
                if self.readers[value].last() != Some(&block) {
                    self.readers[value].push(block);
                }
            }
        }
        let terminator = &function.blocks[block].terminator;
        match terminator.args.first().and_then(|&arg| chosen_edge(terminator.exit, self.bits[arg])) {
            Some(index) => terminator.edges.get(index).into_iter().for_each(|edge| self.take(function, cfg, edge)),
            None => terminator.edges.iter().for_each(|edge| self.take(function, cfg, edge)),
        }
    }

    fn update(&mut self, cfg: &Cfg, value: Value, bits: KnownBits, defining: Block) -> bool {
        let changed = std::mem::replace(&mut self.bits[value], bits) != bits;
        if changed {
            let readers = self.readers[value].iter().filter(|&&reader| reader != defining);
            readers.for_each(|&reader| self.pending.insert(cfg.position(reader)));
        }
        changed
    }

    fn take(&mut self, function: &Function, cfg: &Cfg, edge: &Edge) {
        let target = edge.target;
        let is_first = !std::mem::replace(&mut self.reached[target], true);
        let mut changed = is_first;
        for (&param, &arg) in function.blocks[target].params.iter().zip(&edge.args) {
            let merged = if is_first { self.bits[arg] } else { self.bits[arg].either(self.bits[param]) };
            let bits = match self.visits[target] {
                ..PRECISE_VISITS => merged,
                MOST_VISITS.. => KnownBits::default(),
                _ if merged == self.bits[param] => merged,
                _ => widened(merged),
            };
            changed |= self.update(cfg, param, bits, target);
        }
        if changed {
            self.pending.insert(cfg.position(target));
        }
    }
}

/// Keeps alignment, and the zeros above a flag, a byte or a halfword.
fn widened(bits: KnownBits) -> KnownBits {
    let width = if bits.possible() <= 1 { 1 } else { (32 - bits.zeros.leading_ones()).next_power_of_two().max(8) };
    KnownBits { zeros: !low_mask(width) | low_mask(bits.zeros.trailing_ones()), ones: 0 }
}

/// The edge that an exit takes, if its operand's bits decide that. A switch's may be out of range.
pub fn chosen_edge(exit: Exit, operand: KnownBits) -> Option<usize> {
    match exit {
        Exit::Branch { .. } => operand.truth().map(|taken| usize::from(!taken)),
        Exit::Switch => operand.as_constant().map(|index| index as usize),
        _ => None,
    }
}
