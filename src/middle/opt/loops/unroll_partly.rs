//! Partial unrolling, of small innermost loops without calls. Copies, fills and loops that only pass values on have
//! ways of their own. Any other loop takes the first of these that applies:
//!
//! 1. The trip count is constant. The iterations that are left over come first, and only the loop's last copy tests.
//! 2. It is cheap to compute on entry. Each of its low bits then chooses a chain of iterations before the loop.
//! 3. The counter may step over its bound. The unrolled loop runs while that is far, and the original finishes.
//! 4. Every copy keeps its test.
//!
//! ```text
//! before:  do { A } while (n != 0);
//! after:   if (n & 1) { A if (n == 0) goto done; } if (n & 2) { A A if (n == 0) goto done; }
//!          do { A A A A } while (n != 0); done:
//! ```
//!
//! Every chain ends with the loop's own test, and every copy keeps the loop's other exits. So the second way needs the
//! trip count only modulo the factor, and is right for a loop that never ends too.

use super::canonical::{CanonicalLoop, set_branch};
use super::chains::{Chain, Unroller};
use super::idioms::Idiom;
use super::trip_count::{ExitTest, counted_loops};
use crate::ir::{Block, Context, Edge, Function};
use crate::middle::opt::analysis::{has_call, size};
use crate::middle::opt::duplicate::Duplicator;
use crate::middle::opt::edit::add_forwarder;
use crate::middle::opt::rule::applied;
use crate::options::{Options, tuning};

/// The instructions that one procedure may gain. The most deeply nested loops have the first call on them.
const MOST_GROWTH: usize = 3000;

/// Keeps the steps of all copies together far from overflowing.
const LONGEST_STRIDE: u32 = 1 << 24;

/// The step, test and branch, which unrolling removes.
const OVERHEAD: usize = 3;

/// The factor for a trip count that is not known. More would lose on short loops what it gains on long ones.
const USUAL_FACTOR: u32 = 4;

/// The most variables that hand a value on from one to the next, for which there is a copy each.
const LONGEST_RELAY: u32 = 6;

pub fn unroll_partly(function: &mut Function, context: &Context) -> bool {
    let mut loops = counted_loops(function);
    loops.retain(|(lp, _)| lp.is_innermost() && !lp.blocks().iter().any(|&block| has_call(function, block)));
    if loops.is_empty() {
        return false;
    }
    let frequency = function.frequencies();
    loops.sort_by(|a, b| frequency[b.0.header].total_cmp(&frequency[a.0.header]));
    let (mut duplicator, before) = (Duplicator::default(), function.insts.len());
    for (lp, test) in &loops {
        if function.insts.len() - before < MOST_GROWTH {
            Unroller { function, duplicator: &mut duplicator, lp }.unroll(*test, context.options);
        }
    }
    duplicator.finish(function);
    function.insts.len() > before
}

/// How many iterations a value takes to pass through variables that hand it on, as in `c = b; b = a; a = load`.
fn relay_length(function: &Function, lp: &CanonicalLoop) -> u32 {
    let source = |&param: &_| lp.arguments(function, param).map(|(_, next)| next);
    let length = |&param: &_| std::iter::successors(source(&param), source).take(LONGEST_RELAY as usize).count() as u32;
    function.blocks[lp.header].params.iter().map(length).max().unwrap_or(0)
}

impl Unroller<'_> {
    fn unroll(&mut self, test: Option<ExitTest>, options: &Options) {
        let level = options.level;
        let (lp, test) = (self.lp, test.filter(|test| test.variable.stride() < LONGEST_STRIDE));
        let body = size(self.function, lp.blocks()).saturating_sub(OVERHEAD).max(1);
        if body > tuning::UNROLL_SIZE[level] {
            return;
        }
        let most_trips = test.and_then(|test| test.most_trips).unwrap_or(u32::MAX);
        let most = tuning::UNROLL_FACTOR[level].min((tuning::UNROLL_SIZE[level] / body) as u32).min(most_trips / 2);
        // The loop may be short, and a long or spilling body with branches would not repay the choice of chains.
        let is_crowded = lp.blocks().len() > 1 && (most < USUAL_FACTOR || lp.spare_registers(self.function, level) < 0);
        let factor = if is_crowded { 1 } else { 1 << most.clamp(1, USUAL_FACTOR).ilog2() };
        // With a copy for each variable of a relay, a value stays in its register and needs no moves.
        let relay = relay_length(self.function, lp);
        let counted = test.filter(|test| test.is_countable());
        // Looking for an idiom reads the whole procedure, so it is done only for a loop that would gain by one.
        if let Some(test) = counted.filter(|_| options.target.unaligned && most_trips >= 2 * USUAL_FACTOR)
            && let Some(idiom) = Idiom::of(self.function, lp)
        {
            self.widely(test, &idiom);
        } else if relay > 2 && (relay + 1) as usize * body <= 3 * tuning::UNROLL_SIZE[level] && most < USUAL_FACTOR {
            self.with_tests(relay + 1);
        } else if let Some((test, trips)) =
            counted.and_then(|test| Some((test, test.trip_count?))).filter(|_| most >= 2)
        {
            self.evenly(test, trips, (most.div_ceil(2).max(2)..=most).rfind(|it| trips % it == 0).unwrap_or(most));
        } else if factor >= 2 {
            self.without_count(test, factor, body <= tuning::UNROLLED_WITH_TESTS[level]);
        }
    }

    fn without_count(&mut self, test: Option<ExitTest>, factor: u32, may_keep_tests: bool) {
        let is_cheap = |test: &ExitTest| test.is_countable() && (test.is_guarded || test.stops_at_bound());
        let steps_over = |test: &ExitTest| test.approaches_bound() && !test.is_countable();
        if let Some(test) = test.filter(is_cheap) {
            let entry = self.by_bits(test, factor, |unroller, iterations| unroller.chain(iterations, Some(test)));
            self.enter_at(entry);
        } else if let Some(test) = test.filter(|test| steps_over(test) && test.block == self.lp.latch) {
            self.while_far(test, factor);
        } else if may_keep_tests {
            self.with_tests(factor);
        }
    }

    fn evenly(&mut self, test: ExitTest, trips: u32, factor: u32) {
        applied();
        let chain = self.chain(factor, Some(test));
        let mut entry = self.close(chain);
        if !trips.is_multiple_of(factor) {
            applied();
            let mut left_over = self.chain(trips % factor, Some(test));
            self.drop_test(&mut left_over, test);
            self.lead(left_over.onward, entry);
            entry = left_over.entry;
        }
        self.enter_at(entry);
    }

    /// `factor` is a power of two, and `chain` makes a given number of iterations. Gives the block to enter by.
    fn by_bits(&mut self, test: ExitTest, factor: u32, chain: impl Fn(&mut Self, u32) -> Chain) -> Block {
        applied();
        let lp = self.lp;
        let trips = test.trips(&mut lp.builder(self.function, lp.preheader));
        let repeated = chain(self, factor);
        let mut next = self.close(repeated);
        for bit in (0..factor.ilog2()).rev() {
            let (part, fork) = (chain(self, 1 << bit), add_forwarder(self.function, next));
            self.lead(part.onward, next);
            let is_needed = lp.builder(self.function, fork).and(trips, 1 << bit);
            let past = self.function.edge(fork, 0).clone();
            self.function.blocks[fork].terminator.span = self.function.blocks[test.block].terminator.span;
            set_branch(self.function, fork, is_needed, Edge::new(part.entry, &past.args), past);
            next = fork;
        }
        next
    }

    /// The second way, with the iterations of each chain made at once. The original stays for a copy that overlaps.
    fn widely(&mut self, test: ExitTest, idiom: &Idiom) {
        let factor = idiom.factor(test.trip_count);
        let wide = self.by_bits(test, factor, |unroller, iterations| idiom.chain(unroller, iterations));
        idiom.enter(self, wide, factor);
    }

    /// Runs `factor` iterations at a time while the bound is too far for them to reach it, and then the original loop.
    fn while_far(&mut self, test: ExitTest, factor: u32) {
        applied();
        let (lp, ExitTest { variable, comparison, bound, .. }) = (self.lp, test);
        let Chain { entry: header, onward: (latch, _), last } = self.chain(factor, Some(test));
        let (second_test, own_test) = (self.function.add_block(), self.function.add_block());
        let ir = &mut lp.builder(self.function, lp.preheader);
        let limit = ir.sub(bound, variable.step.wrapping_mul(factor - 1));
        let has_not_wrapped = ir.compare(comparison, limit, bound);
        ir.block = second_test;
        let first = ir.add(variable.start, test.lead);
        let starts_far = ir.compare(comparison, first, limit);
        ir.block = latch;
        let is_far = ir.compare(comparison, last.values[&test.tested], limit);

        let (function, entry) = (&mut *self.function, self.lp.preheader);
        let (entry, again) = (function.edge(entry, 0).clone(), Edge::new(header, &function.edge(latch, lp.back).args));
        function.blocks[own_test].terminator = function.blocks[latch].terminator.clone();
        set_branch(function, lp.preheader, has_not_wrapped, Edge::to(second_test), entry.clone());
        set_branch(function, second_test, starts_far, Edge::new(header, &entry.args), entry);
        set_branch(function, latch, is_far, again, Edge::to(own_test));
    }

    /// All tests stay, but most of their branches fall through, and variables that swap values need no moves.
    fn with_tests(&mut self, factor: u32) {
        applied();
        let chain = self.chain(factor, None);
        let header = self.close(chain);
        self.enter_at(header);
    }
}
