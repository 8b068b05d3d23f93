//! Unrolls innermost loops wholly if they make a few turns, and otherwise in part.

use super::counter::Counter;
use super::{Nest, Shape};
use crate::ir::{Block, Comparison, Context, Edge, Exit, Function, Terminator, Value};
use crate::middle::opt::copy::{Duplicator, Image};
use crate::middle::opt::edit::{body, keep_edge, size};
use crate::middle::opt::rule::applied;
use crate::options::tuning;

/// The instructions that one procedure may gain in one pass.
const MOST_GROWTH: usize = 2000;

/// The largest body that is unrolled though each copy keeps its test.
const LARGEST_WITH_TESTS: usize = 16;

/// Keeps the steps of a whole group far from overflowing.
const LONGEST_STRIDE: u32 = 1 << 24;

/// The counter and the test, which unrolling removes.
const OVERHEAD: usize = 3;

/// Each innermost loop without calls, with its size.
fn candidates(function: &Function, nest: &Nest) -> Vec<(Shape, usize)> {
    let has_call = |&block: &Block| body(function, block).any(|inst| inst.op.is_call());
    let plain = nest.shapes.iter().filter(|&&shape| shape.is_innermost && !nest.blocks(shape).iter().any(has_call));
    plain.map(|&shape| (shape, size(function, nest.blocks(shape)))).collect()
}

/// Gives whether any loop went.
pub fn unroll_fully(function: &mut Function, context: &Context) -> bool {
    let level = context.level();
    let Some(nest) = Nest::new(function) else { return false };
    let (most_turns, largest) = (tuning::FULL_UNROLL_TRIP_COUNT[level], tuning::FULL_UNROLL_SIZE[level]);
    let (mut duplicator, mut growth, mut changed) = (Duplicator::default(), 0, false);
    for (shape, size) in candidates(function, &nest) {
        let turns = nest.counter(function, shape).and_then(|counter| counter.turns);
        let Some(turns) = turns.filter(|&turns| turns <= most_turns) else { continue };
        if turns == 1 || (turns as usize * size.saturating_sub(OVERHEAD) <= largest && growth < MOST_GROWTH) {
            applied();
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

pub fn unroll_partly(function: &mut Function, context: &Context) {
    let level = context.level();
    let Some(nest) = Nest::new(function) else { return };
    let (mut duplicator, mut growth) = (Duplicator::default(), 0);
    for (shape, size) in candidates(function, &nest) {
        let (factor, body) = (tuning::UNROLL_FACTOR[level], tuning::UNROLL_SIZE[level]);
        let most = factor.min((body / size.saturating_sub(OVERHEAD).max(1)) as u32);
        if most < 2 || growth >= MOST_GROWTH {
            continue;
        }
        growth += most as usize * size;
        let (duplicator, group) = (&mut duplicator, 1 << most.min(4).ilog2());
        let counter = nest.counter(function, shape);
        let stride = counter.map_or(0, |counter| (counter.variable.step as i32).unsigned_abs());
        let divisor =
            counter.and_then(|counter| counter.turns).and_then(|turns| (2..=most).rfind(|factor| turns % factor == 0));
        match (counter.filter(|_| stride < LONGEST_STRIDE), divisor) {
            (_, Some(factor)) => {
                let turns_made = repeat(function, duplicator, &nest, shape, factor - 1);
                applied();
                lengthen(function, shape, &turns_made);
            }
            _ if !tuning::UNROLLS_WITH_REMAINDER[level] => {}
            (Some(counter), _) if counter.has_span && stride.is_power_of_two() => {
                unroll_after_odd_turns(function, duplicator, &nest, shape, counter, group);
            }
            (Some(counter), _) if counter.approaches_bound() => {
                unroll_while_far(function, duplicator, &nest, shape, counter, group);
            }
            _ if size <= LARGEST_WITH_TESTS => unroll_with_tests(function, duplicator, &nest, shape, group),
            _ => {}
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
fn unroll_after_odd_turns(
    function: &mut Function,
    duplicator: &mut Duplicator,
    nest: &Nest,
    shape: Shape,
    counter: Counter,
    factor: u32,
) {
    applied();
    let group = (counter.variable.step as i32).unsigned_abs() * factor;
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

    let entry = function.blocks[shape.preheader].terminator.edges[0].clone();
    branch(function, shape.preheader, odd, Edge::new(odd_header, &entry.args), entry);
    function.blocks[odd_latch].terminator.edges[shape.back].target = header;
    repeat_if(function, shape, odd_latch, more_are_odd, odd_header);
}

/// Makes groups of `factor` turns while the bound is too far for one to reach it, and leaves the rest to the loop.
fn unroll_while_far(
    function: &mut Function,
    duplicator: &mut Duplicator,
    nest: &Nest,
    shape: Shape,
    counter: Counter,
    factor: u32,
) {
    applied();
    let Counter { variable, comparison, bound, .. } = counter;
    let turns_made = repeat(function, duplicator, nest, shape, factor);
    let (header, last) = (turns_made[0].blocks[&shape.header], &turns_made[turns_made.len() - 1]);
    let (latch, entry) = (last.blocks[&shape.latch], function.blocks[shape.preheader].terminator.edges[0].clone());
    let test = function.blocks[latch].terminator.clone();
    chain(function, shape, &turns_made);
    function.blocks[latch].terminator = test;

    let second_test = function.add_block();
    let ir = &mut shape.builder(function, shape.preheader);
    let limit = ir.sub(bound, variable.step.wrapping_mul(factor - 1));
    let has_not_wrapped = ir.compare(comparison, limit, bound);
    ir.block = second_test;
    let first = ir.add(variable.start, counter.lead);
    let starts_far = ir.compare(comparison, first, limit);
    ir.block = latch;
    let is_far = ir.compare(comparison, last.values[&counter.tested], limit);
    branch(function, shape.preheader, has_not_wrapped, Edge::to(second_test), entry.clone());
    branch(function, second_test, starts_far, Edge::new(header, &entry.args), entry);
    repeat_if(function, shape, latch, is_far, header);
}

/// All tests stay, but most of their branches fall through, and values that take each other's places need no moves.
fn unroll_with_tests(function: &mut Function, duplicator: &mut Duplicator, nest: &Nest, shape: Shape, factor: u32) {
    applied();
    let mut latch = shape.latch;
    for turn in repeat(function, duplicator, nest, shape, factor - 1) {
        function.blocks[latch].terminator.edges[shape.back].target = turn.blocks[&shape.header];
        latch = turn.blocks[&shape.latch];
    }
}

fn branch(function: &mut Function, block: Block, condition: Value, taken: Edge, otherwise: Edge) {
    let terminator = &mut function.blocks[block].terminator;
    *terminator = Terminator::new(Exit::Branch { likely: None }, &[condition], vec![taken, otherwise], terminator.span);
}

/// Has a copy of the latch go back to `header` on a condition, and only otherwise make its own test.
fn repeat_if(function: &mut Function, shape: Shape, latch: Block, condition: Value, header: Block) {
    let (rest, test) = (function.add_block(), function.blocks[latch].terminator.clone());
    branch(function, latch, condition, Edge::new(header, &test.edges[shape.back].args), Edge::to(rest));
    function.blocks[rest].terminator = test;
}
