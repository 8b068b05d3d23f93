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

use super::canonical::{CanonicalLoop, canonical_loops};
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
fn candidates(function: &mut Function) -> Vec<(usize, CanonicalLoop)> {
    let mut loops = canonical_loops(function);
    loops.retain(|lp| lp.is_innermost() && !lp.blocks().iter().any(|&block| has_call(function, block)));
    loops.into_iter().map(|lp| (size(function, lp.blocks()), lp)).collect()
}

pub fn unroll_fully(function: &mut Function, context: &Context) -> bool {
    let level = context.level();
    let (mut duplicator, mut growth) = (Duplicator::default(), 0);
    for (size, lp) in candidates(function) {
        let Some(ExitTest { trip_count: Some(trips), .. }) = lp.exit_test(function) else { continue };
        let fits = || trips as usize * size.saturating_sub(OVERHEAD) <= tuning::FULL_UNROLL_SIZE[level];
        if trips <= tuning::FULL_UNROLL_TRIP_COUNT[level] && (trips == 1 || fits() && growth < MOST_GROWTH) {
            applied();
            let mut unroller = Unroller { function, duplicator: &mut duplicator, lp: &lp };
            let copies = unroller.copy(trips - 1);
            unroller.peel(&copies);
            keep_edge(function, lp.latch, 1 - lp.back);
            growth += trips as usize * size;
        }
    }
    duplicator.finish(function);
    growth > 0
}

pub fn unroll_partly(function: &mut Function, context: &Context) {
    let level = context.level();
    let (mut duplicator, mut growth) = (Duplicator::default(), 0);
    for (size, lp) in candidates(function) {
        let fitting = tuning::UNROLL_SIZE[level] / size.saturating_sub(OVERHEAD).max(1);
        let most = tuning::UNROLL_FACTOR[level].min(fitting as u32);
        if most < 2 || growth >= MOST_GROWTH {
            continue;
        }
        growth += most as usize * size;
        let test = lp.exit_test(function);
        let divisor = test.and_then(|test| test.trip_count).and_then(|trips| (2..=most).rfind(|it| trips % it == 0));
        let has_cheap_remainder = |test: ExitTest| test.has_distance && test.variable.stride().is_power_of_two();
        let factor = if most < 4 { 2 } else { 4 };
        let mut unroller = Unroller { function, duplicator: &mut duplicator, lp: &lp };
        match (divisor, test.filter(|test| test.variable.stride() < LONGEST_STRIDE)) {
            (Some(divisor), _) => _ = unroller.evenly(divisor),
            _ if !tuning::UNROLLS_WITH_REMAINDER[level] => {}
            (_, Some(test)) if has_cheap_remainder(test) => unroller.after_remainder(test, factor),
            (_, Some(test)) if test.approaches_bound() => unroller.while_far(test, factor),
            _ if size <= LARGEST_WITH_TESTS => unroller.with_tests(factor),
            _ => {}
        }
    }
    duplicator.finish(function);
}

struct Unroller<'a> {
    function: &'a mut Function,
    duplicator: &'a mut Duplicator,
    lp: &'a CanonicalLoop,
}

impl Unroller<'_> {
    fn copy(&mut self, times: u32) -> Vec<Copies> {
        (0..times).map(|_| self.duplicator.copy(self.function, self.lp.blocks())).collect()
    }

    /// Leads the way into the loop through the copies, each of which goes on without a test.
    fn peel(&mut self, copies: &[Copies]) {
        let mut previous = self.lp.preheader;
        for copy in copies {
            self.function.edge_mut(previous, 0).target = copy.blocks[&self.lp.header];
            previous = copy.blocks[&self.lp.latch];
            keep_edge(self.function, previous, self.lp.back);
        }
    }

    /// For a trip count that is a multiple of `factor`. Gives the loop's new header.
    fn evenly(&mut self, factor: u32) -> Block {
        applied();
        let copies = self.copy(factor - 1);
        self.peel(&copies);
        let header = copies[0].blocks[&self.lp.header];
        self.function.edge_mut(self.lp.latch, self.lp.back).target = header;
        header
    }

    /// First runs single iterations, until those that are left are a multiple of `factor`, a power of two.
    fn after_remainder(&mut self, test: ExitTest, factor: u32) {
        applied();
        let (lp, variable) = (self.lp, test.variable);
        let single = self.duplicator.copy(self.function, lp.blocks());
        let (single_header, single_latch) = (single.blocks[&lp.header], single.blocks[&lp.latch]);
        let header = self.evenly(factor);

        let ir = &mut lp.builder(self.function, lp.preheader);
        let distance = test.distance(ir);
        let remainder = ir.and(distance, variable.stride() * factor - 1);
        let end = if variable.rises() { ir.add(variable.start, remainder) } else { ir.sub(variable.start, remainder) };
        ir.block = single_latch;
        let next = ir.add(single.values[&variable.param], variable.step);
        let more_remain = ir.compare(Comparison::Ne, next, end);

        let entry = self.function.edge(lp.preheader, 0).clone();
        self.branch(lp.preheader, remainder, Edge::new(single_header, &entry.args), entry);
        self.function.edge_mut(single_latch, lp.back).target = header;
        self.repeat_if(single_latch, more_remain, single_header);
    }

    /// Runs `factor` iterations at a time while the bound is too far for them to reach it, and then the original loop.
    fn while_far(&mut self, test: ExitTest, factor: u32) {
        applied();
        let (lp, ExitTest { variable, comparison, bound, .. }) = (self.lp, test);
        let copies = self.copy(factor);
        let (header, last) = (copies[0].blocks[&lp.header], &copies[copies.len() - 1]);
        let (latch, entry) = (last.blocks[&lp.latch], self.function.edge(lp.preheader, 0).clone());
        let own_test = self.function.blocks[latch].terminator.clone();
        self.peel(&copies);
        self.function.blocks[latch].terminator = own_test;

        let second_test = self.function.add_block();
        let ir = &mut lp.builder(self.function, lp.preheader);
        let limit = ir.sub(bound, variable.step.wrapping_mul(factor - 1));
        let has_not_wrapped = ir.compare(comparison, limit, bound);
        ir.block = second_test;
        let first = ir.add(variable.start, test.lead);
        let starts_far = ir.compare(comparison, first, limit);
        ir.block = latch;
        let is_far = ir.compare(comparison, last.values[&test.tested], limit);
        self.branch(lp.preheader, has_not_wrapped, Edge::to(second_test), entry.clone());
        self.branch(second_test, starts_far, Edge::new(header, &entry.args), entry);
        self.repeat_if(latch, is_far, header);
    }

    /// All tests stay, but most of their branches fall through, and variables that swap values need no moves.
    fn with_tests(&mut self, factor: u32) {
        applied();
        let mut latch = self.lp.latch;
        for copy in self.copy(factor - 1) {
            self.function.edge_mut(latch, self.lp.back).target = copy.blocks[&self.lp.header];
            latch = copy.blocks[&self.lp.latch];
        }
    }

    fn branch(&mut self, block: Block, condition: Value, taken: Edge, otherwise: Edge) {
        let old = &mut self.function.blocks[block].terminator;
        *old = Terminator::new(Exit::Branch { likely: None }, &[condition], vec![taken, otherwise], old.span);
    }

    /// Has a copy of the latch go back to `header` on a condition, and only otherwise make its own test.
    fn repeat_if(&mut self, latch: Block, condition: Value, header: Block) {
        let (rest, test) = (self.function.add_block(), self.function.blocks[latch].terminator.clone());
        self.branch(latch, condition, Edge::new(header, &test.edges[self.lp.back].args), Edge::to(rest));
        self.function.blocks[rest].terminator = test;
    }
}
