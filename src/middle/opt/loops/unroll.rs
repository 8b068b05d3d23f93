//! Loop unrolling, of innermost loops without calls. A loop with a small constant trip count is unrolled fully:
//!
//! ```text
//! before:  for (i = 0; i < 3; i += 1) { W_[p + 4 * i] = i; }
//! after:   W_[p] = 0; W_[p + 4] = 1; W_[p + 8] = 2;
//! ```
//!
//! Another is unrolled in part, in the first of these ways that applies:
//!
//! 1. A factor divides its constant trip count, so only the last copy keeps its test.
//! 2. Its trip count can be computed on entry, and a remainder loop runs before the unrolled one.
//! 3. Its counter moves towards a bound. The unrolled loop runs while that is far, and the original finishes.
//! 4. Every copy keeps its test.

use super::nest::{LoopNest, LoopShape};
use super::trip_count::ExitTest;
use crate::ir::{Block, Comparison, Context, Edge, Exit, Function, Terminator, Value};
use crate::middle::opt::analysis::{has_call, size};
use crate::middle::opt::duplicate::{Copies, Duplicator};
use crate::middle::opt::edit::keep_edge;
use crate::middle::opt::rule::applied;
use crate::options::tuning;

/// The instructions that one procedure may gain in one pass.
const MOST_GROWTH: usize = 2000;

/// The largest body that is unrolled though each copy keeps its test.
const LARGEST_WITH_TESTS: usize = 16;

/// Keeps the steps of all copies together far from overflowing.
const LONGEST_STRIDE: u32 = 1 << 24;

/// The increment, test and branch, which unrolling removes.
const OVERHEAD: usize = 3;

/// Each innermost loop without calls, with its size.
fn candidates(function: &Function, nest: &LoopNest) -> Vec<(LoopShape, usize)> {
    let makes_calls = |shape| nest.blocks(shape).iter().any(|&block| has_call(function, block));
    let plain = nest.shapes.iter().filter(|&&shape| shape.is_innermost && !makes_calls(shape));
    plain.map(|&shape| (shape, size(function, nest.blocks(shape)))).collect()
}

/// Gives whether it unrolled any.
pub fn unroll_fully(function: &mut Function, context: &Context) -> bool {
    let level = context.level();
    let Some(nest) = LoopNest::new(function) else { return false };
    let (mut duplicator, mut growth, mut changed) = (Duplicator::default(), 0, false);
    for (shape, size) in candidates(function, &nest) {
        let Some(ExitTest { trip_count: Some(trips), .. }) = nest.exit_test(function, shape) else { continue };
        let fits = || trips as usize * size.saturating_sub(OVERHEAD) <= tuning::FULL_UNROLL_SIZE[level];
        if trips <= tuning::FULL_UNROLL_TRIP_COUNT[level] && (trips == 1 || fits() && growth < MOST_GROWTH) {
            applied();
            let mut unroller = Unroller { function, duplicator: &mut duplicator, blocks: nest.blocks(shape), shape };
            let copies = unroller.copy(trips - 1);
            unroller.peel(&copies);
            keep_edge(function, shape.latch, 1 - shape.back);
            growth += trips as usize * size;
            changed = true;
        }
    }
    duplicator.finish(function);
    changed
}

pub fn unroll_partly(function: &mut Function, context: &Context) {
    let level = context.level();
    let Some(nest) = LoopNest::new(function) else { return };
    let (mut duplicator, mut growth) = (Duplicator::default(), 0);
    for (shape, size) in candidates(function, &nest) {
        let fitting = tuning::UNROLL_SIZE[level] / size.saturating_sub(OVERHEAD).max(1);
        let most = tuning::UNROLL_FACTOR[level].min(fitting as u32);
        if most < 2 || growth >= MOST_GROWTH {
            continue;
        }
        growth += most as usize * size;
        let test = nest.exit_test(function, shape);
        let divisor = test.and_then(|test| test.trip_count).and_then(|trips| (2..=most).rfind(|it| trips % it == 0));
        let factor = if most < 4 { 2 } else { 4 };
        let mut unroller = Unroller { function, duplicator: &mut duplicator, blocks: nest.blocks(shape), shape };
        match (divisor, test.filter(|test| test.variable.stride() < LONGEST_STRIDE)) {
            (Some(divisor), _) => _ = unroller.evenly(divisor),
            _ if !tuning::UNROLLS_WITH_REMAINDER[level] => {}
            (_, Some(test)) if test.has_distance && test.variable.stride().is_power_of_two() => {
                unroller.after_remainder(test, factor)
            }
            (_, Some(test)) if test.approaches_bound() => unroller.while_far(test, factor),
            _ if size <= LARGEST_WITH_TESTS => unroller.with_tests(factor),
            _ => {}
        }
    }
    duplicator.finish(function);
}

/// Works on one loop.
struct Unroller<'a> {
    function: &'a mut Function,
    duplicator: &'a mut Duplicator,
    blocks: &'a [Block],
    shape: LoopShape,
}

impl Unroller<'_> {
    fn copy(&mut self, times: u32) -> Vec<Copies> {
        (0..times).map(|_| self.duplicator.copy(self.function, self.blocks)).collect()
    }

    /// Leads the way into the loop through the copies, each of which goes on without a test.
    fn peel(&mut self, copies: &[Copies]) {
        let mut previous = self.shape.preheader;
        for copy in copies {
            self.function.edge_mut(previous, 0).target = copy.blocks[&self.shape.header];
            previous = copy.blocks[&self.shape.latch];
            keep_edge(self.function, previous, self.shape.back);
        }
    }

    /// For a trip count that is a multiple of `factor`. Gives the loop's new header.
    fn evenly(&mut self, factor: u32) -> Block {
        applied();
        let copies = self.copy(factor - 1);
        self.peel(&copies);
        let header = copies[0].blocks[&self.shape.header];
        self.shape.back_edge(self.function).target = header;
        header
    }

    /// First runs single iterations, until those that are left are a multiple of `factor`, a power of two.
    fn after_remainder(&mut self, test: ExitTest, factor: u32) {
        applied();
        let (shape, variable) = (self.shape, test.variable);
        let single = self.duplicator.copy(self.function, self.blocks);
        let (single_header, single_latch) = (single.blocks[&shape.header], single.blocks[&shape.latch]);
        let header = self.evenly(factor);

        let ir = &mut shape.builder(self.function, shape.preheader);
        let distance = test.distance(ir);
        let remainder = ir.and(distance, variable.stride() * factor - 1);
        let end = if variable.rises() { ir.add(variable.start, remainder) } else { ir.sub(variable.start, remainder) };
        ir.block = single_latch;
        let next = ir.add(single.values[&variable.param], variable.step);
        let more_remain = ir.compare(Comparison::Ne, next, end);

        let entry = self.function.edge(shape.preheader, 0).clone();
        self.branch(shape.preheader, remainder, Edge::new(single_header, &entry.args), entry);
        self.function.edge_mut(single_latch, shape.back).target = header;
        self.repeat_if(single_latch, more_remain, single_header);
    }

    /// Runs `factor` iterations at a time while the bound is too far for them to reach it, and then the original loop.
    fn while_far(&mut self, test: ExitTest, factor: u32) {
        applied();
        let (shape, ExitTest { variable, comparison, bound, .. }) = (self.shape, test);
        let copies = self.copy(factor);
        let (header, last) = (copies[0].blocks[&shape.header], &copies[copies.len() - 1]);
        let (latch, entry) = (last.blocks[&shape.latch], self.function.edge(shape.preheader, 0).clone());
        let own_test = self.function.blocks[latch].terminator.clone();
        self.peel(&copies);
        self.function.blocks[latch].terminator = own_test;

        let second_test = self.function.add_block();
        let ir = &mut shape.builder(self.function, shape.preheader);
        let limit = ir.sub(bound, variable.step.wrapping_mul(factor - 1));
        let has_not_wrapped = ir.compare(comparison, limit, bound);
        ir.block = second_test;
        let first = ir.add(variable.start, test.lead);
        let starts_far = ir.compare(comparison, first, limit);
        ir.block = latch;
        let is_far = ir.compare(comparison, last.values[&test.tested], limit);
        self.branch(shape.preheader, has_not_wrapped, Edge::to(second_test), entry.clone());
        self.branch(second_test, starts_far, Edge::new(header, &entry.args), entry);
        self.repeat_if(latch, is_far, header);
    }

    /// All tests stay, but most of their branches fall through, and variables that swap values need no moves.
    fn with_tests(&mut self, factor: u32) {
        applied();
        let mut latch = self.shape.latch;
        for copy in self.copy(factor - 1) {
            self.function.edge_mut(latch, self.shape.back).target = copy.blocks[&self.shape.header];
            latch = copy.blocks[&self.shape.latch];
        }
    }

    fn branch(&mut self, block: Block, condition: Value, taken: Edge, otherwise: Edge) {
        let old = &mut self.function.blocks[block].terminator;
        *old = Terminator::new(Exit::Branch { likely: None }, &[condition], vec![taken, otherwise], old.span);
    }

    /// Has a copy of the latch go back to `header` on a condition, and only otherwise make its own test.
    fn repeat_if(&mut self, latch: Block, condition: Value, header: Block) {
        let (rest, test) = (self.function.add_block(), self.function.blocks[latch].terminator.clone());
        self.branch(latch, condition, Edge::new(header, &test.edges[self.shape.back].args), Edge::to(rest));
        self.function.blocks[rest].terminator = test;
    }
}
