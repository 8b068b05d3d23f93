//! Unrolls innermost loops whose turns can be counted.

use super::counter::Counter;
use super::{Nest, Shape};
use crate::ir::{Block, Comparison, Edge, Exit, Function, Terminator};
use crate::opt::copy::{Duplicator, Image};
use crate::opt::edit::{body, keep_edge, size};
use crate::options::Level;

/// The instructions that one procedure may gain in one pass.
const MOST_GROWTH: usize = 2000;

/// What a partly unrolled loop may come to. The test and branch then cost a few percent.
const LARGEST_UNROLLED_BODY: usize = 96;
const LARGEST_FACTOR: u32 = 8;

/// The counter and the test, which unrolling removes.
const OVERHEAD: usize = 3;

/// Each innermost loop without calls, with its size.
fn candidates(function: &Function, nest: &Nest) -> Vec<(Shape, usize)> {
    let has_call = |&block: &Block| body(function, block).any(|inst| inst.op.is_call());
    let plain = nest.shapes.iter().filter(|&&shape| shape.is_innermost && !nest.blocks(shape).iter().any(has_call));
    plain.map(|&shape| (shape, size(function, nest.blocks(shape)))).collect()
}

/// Gives whether any loop went.
pub fn unroll_fully(function: &mut Function, level: Level) -> bool {
    let Some(nest) = Nest::new(function) else { return false };
    let (most_turns, largest) = match level {
        Level::O3 => (32, 400),
        Level::O2 => (8, 32),
        _ => (1, usize::MAX),
    };
    let (mut duplicator, mut growth, mut changed) = (Duplicator::default(), 0, false);
    for (shape, size) in candidates(function, &nest) {
        let turns = nest.counter(function, shape).and_then(|counter| counter.turns);
        let Some(turns) = turns.filter(|&turns| turns <= most_turns) else { continue };
        if turns == 1 || (turns as usize * size.saturating_sub(OVERHEAD) <= largest && growth < MOST_GROWTH) {
            let turns_made = repeat(function, &mut duplicator, &nest, shape, turns - 1);
            chain(function, shape, &turns_made);
            keep_edge(function, shape.latch, 1 - shape.back);
            growth += turns as usize * size;
            changed = true;
        }
    }
    duplicator.finish(function);
    changed
}

pub fn unroll_partly(function: &mut Function) {
    let Some(nest) = Nest::new(function) else { return };
    let (mut duplicator, mut growth) = (Duplicator::default(), 0);
    for (shape, size) in candidates(function, &nest) {
        let most = LARGEST_FACTOR.min((LARGEST_UNROLLED_BODY / size.saturating_sub(OVERHEAD).max(1)) as u32);
        let Some(counter) = nest.counter(function, shape).filter(|_| most > 1 && growth < MOST_GROWTH) else {
            continue;
        };
        growth += most as usize * size;
        if let Some(factor) = counter.turns.and_then(|turns| (2..=most).rev().find(|factor| turns % factor == 0)) {
            let turns_made = repeat(function, &mut duplicator, &nest, shape, factor - 1);
            lengthen(function, shape, &turns_made);
        } else if (counter.variable.step as i32).unsigned_abs().is_power_of_two() {
            unroll_with_remainder(function, &mut duplicator, &nest, shape, counter, 1 << most.min(4).ilog2());
        }
    }
    duplicator.finish(function);
}

fn repeat(function: &mut Function, duplicator: &mut Duplicator, nest: &Nest, shape: Shape, times: u32) -> Vec<Image> {
    (0..times).map(|_| duplicator.copy(function, nest.blocks(shape))).collect()
}

/// Leads the way into the loop through copies of it, each of which goes on without a test.
fn chain(function: &mut Function, shape: Shape, turns: &[Image]) {
    let mut previous = shape.preheader;
    for turn in turns {
        function.blocks[previous].terminator.edges[0].target = turn.blocks[&shape.header];
        previous = turn.blocks[&shape.latch];
        keep_edge(function, previous, shape.back);
    }
}

/// Makes the loop run through the copies before each of its own turns. Gives its new header.
fn lengthen(function: &mut Function, shape: Shape, turns: &[Image]) -> Block {
    chain(function, shape, turns);
    let header = turns[0].blocks[&shape.header];
    function.blocks[shape.latch].terminator.edges[shape.back].target = header;
    header
}

/// Makes the odd turns first, one at a time, and then the others in groups of `factor`, a power of two.
fn unroll_with_remainder(
    function: &mut Function,
    duplicator: &mut Duplicator,
    nest: &Nest,
    shape: Shape,
    counter: Counter,
    factor: u32,
) {
    let Some(group) = (counter.variable.step as i32).unsigned_abs().checked_mul(factor) else { return };
    let single = duplicator.copy(function, nest.blocks(shape));
    let turns_made = repeat(function, duplicator, nest, shape, factor - 1);
    let header = lengthen(function, shape, &turns_made);
    let (odd_header, odd_latch) = (single.blocks[&shape.header], single.blocks[&shape.latch]);

    let ir = &mut shape.builder(function, shape.preheader);
    let span = counter.span(ir);
    let is_rising = counter.variable.step as i32 > 0;
    let length = if is_rising { span } else { ir.sub(0, span) };
    let odd = ir.and(length, group - 1);
    let odd_end = if is_rising { ir.add(counter.variable.start, odd) } else { ir.sub(counter.variable.start, odd) };
    ir.block = odd_latch;
    let next = ir.add(single.values[&counter.variable.param], counter.variable.step);
    let more_are_odd = ir.compare(Comparison::Ne, next, odd_end);

    let branch = |condition, args: &[_], otherwise: Edge, span| {
        Terminator::new(Exit::Branch { likely: None }, &[condition], vec![Edge::new(odd_header, args), otherwise], span)
    };
    let Terminator { edges, span, .. } = function.blocks[shape.preheader].terminator.clone();
    function.blocks[shape.preheader].terminator = branch(odd, &edges[0].args, edges[0].clone(), span);
    let (after_odd, mut test) = (function.add_block(), function.blocks[odd_latch].terminator.clone());
    test.edges[shape.back].target = header;
    function.blocks[odd_latch].terminator =
        branch(more_are_odd, &test.edges[shape.back].args, Edge::to(after_odd), test.span);
    function.blocks[after_odd].terminator = test;
}
