//! Orders the chains so that branches reach their targets in their short forms.
//!
//! A conditional branch of 16 bits reaches 256 bytes either way, `cbz` and `cbnz` 126 bytes forwards, and a table of
//! bytes 510 forwards. Each chain in turn is tried next to the chains that it has branches to or from, and stays where
//! the branches cost least. Sizes are estimates: the assembler chooses the real forms.

use cranelift_entity::SecondaryMap;

use super::prices::{JUMP_CYCLES, Prices};
use crate::backend::finish::graph::Code;
use crate::ir::Block;
use crate::target::{Cond, Inst, Op};

/// These leave a wider margin than `far_branches` does, which has the finished instructions to measure.
const JUMP_REACH: i32 = 2000;
const BRANCH_REACH: i32 = 244;
const ZERO_TEST_REACH: i32 = 120;
const BYTE_TABLE_REACH: i32 = 490;

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Jump,
    Branch,
    ZeroTest,
    Table,
}

/// A chain's number, and an offset in it.
type Place = (usize, i32);

struct Span {
    from: Place,
    to: Place,
    form: Form,
    /// How often the instruction runs; for a table, how often it goes this way.
    frequency: f32,
}

struct Placement {
    prices: Prices,
    /// The branches from one chain to another.
    spans: Vec<Span>,
    spans_of: Vec<Vec<usize>>,
    sizes: Vec<i32>,
    order: Vec<usize>,
    /// By chain, its index in the order and its address.
    starts: Vec<(usize, i32)>,
    work: usize,
}

/// The first chain stays first. `work` bounds the branches that are priced.
pub fn order_chains(code: &Code, chains: &[Vec<Block>], prices: Prices, work: usize) -> Vec<usize> {
    if work == 0 || chains.len() < 3 {
        return (0..chains.len()).collect();
    }
    let mut placement = Placement::new(code, chains, prices);
    while placement.work < work {
        let mut moved = false;
        for chain in 1..chains.len() {
            moved |= placement.work < work && placement.improve(chain);
        }
        if !moved {
            break;
        }
    }
    placement.order
}

impl Placement {
    fn new(code: &Code, chains: &[Vec<Block>], prices: Prices) -> Self {
        let mut extents = SecondaryMap::<Block, (Place, Place)>::new();
        let mut sizes = vec![0; chains.len()];
        for (chain, blocks) in chains.iter().enumerate() {
            for &block in blocks {
                let start = sizes[chain];
                sizes[chain] += code.body(block).iter().map(|node| estimated_bytes(&node.inst)).sum::<i32>();
                let exit = sizes[chain];
                let jumps = code.blocks[block].edges.len() as i32 - i32::from(blocks.last() != Some(&block));
                sizes[chain] += if matches!(code.exit(block).op, Op::Branch(_) | Op::BranchIfZero(..)) {
                    2 * jumps
                } else {
                    estimated_bytes(code.exit(block))
                };
                extents[block] = ((chain, start), (chain, exit));
            }
        }
        let (mut spans, mut spans_of) = (Vec::new(), vec![Vec::new(); chains.len()]);
        for &block in chains.iter().flatten() {
            let (exit, edges) = (code.exit(block), &code.blocks[block].edges);
            for &(target, weight) in edges {
                let (from, to) = (extents[block].1, extents[target].0);
                let (form, frequency) = match exit.op {
                    Op::Table(_) => (Form::Table, weight),
                    Op::BranchIfZero(..) if exit.uses[0].is_low() => (Form::ZeroTest, code.frequency[block]),
                    _ if edges.len() == 1 => (Form::Jump, weight),
                    _ => (Form::Branch, code.frequency[block]),
                };
                if from.0 != to.0 {
                    [from.0, to.0].into_iter().for_each(|chain| spans_of[chain].push(spans.len()));
                    spans.push(Span { from, to, form, frequency });
                }
            }
        }
        let (order, starts) = ((0..chains.len()).collect(), vec![(0, 0); chains.len()]);
        let mut placement = Self { prices, spans, spans_of, sizes, order, starts, work: 0 };
        placement.renumber(0, chains.len() - 1, 0);
        placement
    }

    fn renumber(&mut self, first: usize, last: usize, mut address: i32) {
        for index in first..=last {
            self.starts[self.order[index]] = (index, address);
            address += self.sizes[self.order[index]];
        }
    }

    fn shift(&mut self, from: usize, to: usize) {
        let (first, last) = (from.min(to), from.max(to));
        let address = self.starts[self.order[first]].1;
        if from < to {
            self.order[first..=last].rotate_left(1)
        } else {
            self.order[first..=last].rotate_right(1)
        }
        self.renumber(first, last, address);
    }

    /// Moves a chain to a better place, if it has one.
    fn improve(&mut self, chain: usize) -> bool {
        let own = self.starts[chain].0;
        let ends = self.spans_of[chain].iter().flat_map(|&span| [self.spans[span].from.0, self.spans[span].to.0]);
        let neighbours = ends.map(|other| self.starts[other].0).filter(|&index| index != own);
        let mut places: Vec<usize> =
            neighbours.flat_map(|at| if at < own { [at, at + 1] } else { [at - 1, at] }).collect();
        places.retain(|&place| place != 0 && place != own);
        places.sort_unstable_by_key(|&place| (place.abs_diff(own), place));
        places.dedup();
        let mut best = (-self.prices.byte / 256.0, own);
        for place in places.into_iter().take(8) {
            let before = self.cost(own.min(place), own.max(place));
            self.shift(own, place);
            let change = self.cost(own.min(place), own.max(place)) - before;
            self.shift(place, own);
            if change < best.0 as f64 {
                best = (change as f32, place);
            }
        }
        self.shift(own, best.1);
        best.1 != own
    }

    /// Of the branches with an end in these chains. No other changes when they change places.
    fn cost(&mut self, first: usize, last: usize) -> f64 {
        let mut total = 0.0;
        for &chain in &self.order[first..=last] {
            self.work += 1 + self.spans_of[chain].len();
            for span in self.spans_of[chain].iter().map(|&span| &self.spans[span]) {
                let (from, to) = (self.starts[span.from.0], self.starts[span.to.0]);
                if span.from.0 == chain || !(first..=last).contains(&from.0) {
                    total += f64::from(self.price(span, to.1 + span.to.1 - from.1 - span.from.1));
                }
            }
        }
        total
    }

    fn price(&self, span: &Span, distance: i32) -> f32 {
        let beyond = |reach: i32| f32::from(distance.abs() > reach);
        let (bytes, cycles) = match span.form {
            Form::Jump => (2.0 * beyond(JUMP_REACH), 0.0),
            Form::Branch => (2.0 * beyond(BRANCH_REACH), 0.0),
            Form::ZeroTest if (0..=ZERO_TEST_REACH).contains(&distance) => (0.0, 0.0),
            Form::ZeroTest => (2.0 + 2.0 * beyond(BRANCH_REACH), 1.0),
            Form::Table if distance < 0 => (4.0, JUMP_CYCLES),
            Form::Table => (beyond(BYTE_TABLE_REACH), 0.0),
        };
        // A slight pull draws a far target nearer, until some later move brings it into reach.
        let pull = distance.abs().min(JUMP_REACH) as f32 / JUMP_REACH as f32;
        self.prices.of(bytes + pull / 2.0, cycles * span.frequency)
    }
}

pub fn estimated_bytes(inst: &Inst) -> i32 {
    let entries = if let Op::Table(labels) = &inst.op { labels.len() as i32 } else { 0 };
    // A conditional instruction has its share of an `it`.
    inst.bytes(false) as i32 + entries + i32::from(inst.cond != Cond::Always)
}
