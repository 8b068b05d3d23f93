//! Trip counts: how often a loop makes the test of an induction variable that ends it, if no other exit comes first.
//!
//! Arithmetic wraps, so a count is given only where it is exact. Each of these is `do { ... } while (test)`:
//!
//! ```text
//! i = 0; i += 3; i < 10     a trip count of 4
//! i = a; i += 1; i < b      b - a if a < b, and the loop is sure to end
//! i = a; i += 4; i <= b     (b - a) / 4 + 1 if a <= b, or else the loop never ends
//! i = a; i += 3; i < b      none: i may step over b, wrap, and meet b on a later lap
//! ```
//!
//! A stride that is a power of two visits the same words on every lap. So such a loop ends on its first lap or never.

use std::cell::OnceCell;
use std::sync::Arc;

use super::affine::{InductionVariable, split_base};
use super::canonical::{CanonicalLoop, ValueSet, canonical_loops};
use crate::ir::Comparison::{self, *};
use crate::ir::{BinaryOp, Block, Builder, Function, Value, eval};
use crate::middle::opt::analysis::{
    Interval, Range, ValueRanges, binary_operands, both_ways, condition_on_edge, condition_on_entry, split_offset,
};

/// How many blocks up a guard is looked for.
const BLOCKS_CONSULTED: usize = 12;

/// The loop goes on while `tested comparison bound`, unless another exit comes first.
#[derive(Clone, Copy)]
pub struct ExitTest {
    /// Where every iteration makes the test, and which of that block's edges stays in the loop.
    pub block: Block,
    pub stay: usize,
    pub variable: InductionVariable,
    /// `variable + lead`
    pub tested: Value,
    pub lead: u32,
    pub comparison: Comparison,
    pub bound: Value,
    pub trip_count: Option<u32>,
    /// No trip count is higher.
    pub most_trips: Option<u32>,
    /// The variable's start would pass the test, and `tested` is the variable before or after its step.
    pub is_guarded: bool,
    /// The test is sure to fail in the end.
    pub ends: bool,
}

/// The canonical loops, inner ones first, each with the test that says most about its trip count.
pub fn counted_loops(function: &mut Function) -> Vec<(CanonicalLoop, Option<ExitTest>)> {
    let (loops, ranges) = (canonical_loops(function), OnceCell::new());
    let with_test = |lp: CanonicalLoop| {
        let mut test = lp.exit_test(function);
        if let Some(test) = test.as_mut().filter(|test| test.trip_count.is_none()) {
            let ends = [test.variable.start, test.bound].map(|value| lp.range_on_entry(function, &ranges, value));
            test.learn_from_ranges(ends);
            test.learn_from_guards(function, &lp);
        }
        (lp, test)
    };
    loops.into_iter().map(with_test).collect()
}

/// The ends of a range, in the signed order or the unsigned one.
pub fn interval(range: Range, is_signed: bool) -> Interval {
    let (signed, unsigned) = (range.signed(), range.unsigned());
    if is_signed { (signed.0.into(), signed.1.into()) } else { (unsigned.0.into(), unsigned.1.into()) }
}

impl CanonicalLoop {
    /// The procedure's ranges are worked out only if they are needed.
    pub fn range_on_entry(&self, function: &Function, ranges: &OnceCell<Arc<ValueRanges>>, value: Value) -> Range {
        let computed = || ranges.get_or_init(|| ValueRanges::for_procedure(function)).at(value, self.preheader);
        function.as_constant(value).map_or_else(computed, Range::constant)
    }

    /// What the loop alone shows, without the code that leads to it.
    pub fn exit_test(&self, function: &mut Function) -> Option<ExitTest> {
        let varying = self.definitions(function);
        let tests = self.tests(function).into_iter().filter_map(|edge| self.test_at(function, edge, &varying));
        tests.min_by_key(|test| (test.trip_count.unwrap_or(u32::MAX), !test.is_countable(), !test.ends))
    }

    fn test_at(&self, function: &mut Function, (block, stay): (Block, usize), varying: &ValueSet) -> Option<ExitTest> {
        let condition = condition_on_edge(function, block, stay)?;
        let (comparison, tested, bound) = both_ways(condition).into_iter().find(|it| !varying.contains(&it.2))?;
        let (param, lead) = split_offset(function, tested);
        let variable = self.induction_variable(function, param)?;
        let (start_base, start) = split_base(function, variable.start);
        let (bound_base, limit) = split_base(function, bound);
        let is_constant = start_base == bound_base && (start_base.is_none() || comparison == Ne);
        let first = start.wrapping_add(lead);
        let trip_count = if is_constant { trip_count(comparison, first, variable.step, limit) } else { None };
        // An odd step takes `tested` through every word, `bound` included.
        let ends = trip_count.is_some() || variable.step % 2 == 1 && !eval::compare(comparison, 0, 0);
        let (most_trips, is_guarded) = (trip_count, false);
        Some(ExitTest {
            block,
            stay,
            variable,
            tested,
            lead,
            comparison,
            bound,
            trip_count,
            most_trips,
            is_guarded,
            ends,
        })
    }
}

impl ExitTest {
    /// Whether each step brings `tested` nearer to failing the comparison, unless it wraps.
    pub fn approaches_bound(&self) -> bool {
        let rises = self.variable.rises();
        matches!((self.comparison, rises), (LtU | LeU | LtS | LeS, true) | (GtU | GeU | GtS | GeS, false))
    }

    /// Whether `trips` can compute the trip count.
    pub fn is_countable(&self) -> bool {
        self.trip_count.is_some()
            || self.variable.stride().is_power_of_two() && (self.comparison == Ne || self.approaches_bound())
    }

    /// Whether `tested` equals `bound` when the test fails.
    pub fn stops_at_bound(&self) -> bool {
        self.comparison == Ne || self.is_guarded && self.is_strict() && self.variable.stride() == 1
    }

    fn is_strict(&self) -> bool {
        !eval::compare(self.comparison, 0, 0)
    }

    /// The trip count modulo 2^32, if the test ever fails. Needs `is_countable`.
    pub fn trips(&self, ir: &mut Builder) -> Value {
        if let Some(trip_count) = self.trip_count {
            return ir.constant(trip_count);
        }
        let shift = self.variable.stride().ilog2();
        if self.stops_at_bound() && shift == 0 {
            return self.distance(ir);
        }
        let from = if self.is_guarded { self.variable.start } else { ir.add(self.variable.start, self.lead) };
        let gap = self.gap(ir, from);
        if self.comparison == Ne {
            let steps = ir.shr(gap, shift);
            return ir.add(steps, 1);
        }
        // How many of the values after `from` pass.
        let room = ir.sub(gap, u32::from(self.is_strict()));
        let further = ir.shr(room, shift);
        if self.is_guarded {
            return ir.add(further, 1 + u32::from(self.lead == 0));
        }
        let (first_passes, trips) = (ir.compare(self.comparison, from, self.bound), ir.add(further, 2));
        ir.select(first_passes, trips, 1)
    }

    /// How far the variable travels, which is the trip count times its stride. Needs `stops_at_bound`.
    pub fn distance(&self, ir: &mut Builder) -> Value {
        let before = ir.add(self.variable.start, self.lead.wrapping_sub(self.variable.step));
        self.gap(ir, before)
    }

    /// From a value to the bound, in the direction of the step.
    fn gap(&self, ir: &mut Builder, from: Value) -> Value {
        if self.variable.rises() { ir.sub(self.bound, from) } else { ir.sub(from, self.bound) }
    }

    fn can_be_guarded(&self) -> bool {
        self.approaches_bound() && [0, self.variable.step].contains(&self.lead)
    }

    fn learn_from_ranges(&mut self, [start, bound]: [Range; 2]) {
        self.is_guarded = self.can_be_guarded() && Range::compare(self.comparison, start, bound) == Some(true);

        // A falling variable is mirrored, so that all of this is about a rising one.
        let is_signed = self.comparison.is_signed();
        let mirror = |(low, high): Interval| if self.variable.rises() { (low, high) } else { (-high, -low) };
        let words = mirror(if is_signed { (i32::MIN.into(), i32::MAX.into()) } else { (0, u32::MAX.into()) });
        let (start, bound) = (mirror(interval(start, is_signed)), mirror(interval(bound, is_signed)));
        let lead = i64::from(self.lead as i32) * if self.variable.rises() { 1 } else { -1 };
        let (first, stride) = ((start.0 + lead, start.1 + lead), i64::from(self.variable.stride()));
        let last_passing = bound.1 - i64::from(self.is_strict());
        let meets_bound = self.comparison == Ne && stride == 1 && first.1 <= bound.0;
        if (meets_bound || self.approaches_bound()) && last_passing + stride <= words.1 {
            self.ends = true;
            if words.0 <= first.0 && first.1 <= words.1 {
                self.most_trips = u32::try_from((last_passing - first.0).max(-1).div_euclid(stride) + 2).ok();
            }
        }
    }

    fn learn_from_guards(&mut self, function: &mut Function, lp: &CanonicalLoop) {
        let InductionVariable { start, step, .. } = self.variable;
        self.is_guarded = self.is_guarded || self.can_be_guarded() && self.follows_from_branch(function, lp);
        let ((start_base, first), (bound_base, limit)) =
            (split_base(function, start), split_base(function, self.bound));
        // The variable starts before the bound, so it meets it without wrapping if it meets it at all.
        if self.is_guarded && self.is_strict() && start_base == bound_base && first != limit {
            self.trip_count = trip_count(Ne, first, step, limit).map(|trips| trips - u32::from(self.lead != 0));
            self.ends |= self.trip_count.is_some();
            self.most_trips = self.trip_count.or(self.most_trips);
        }
    }

    /// Whether one of the last few branches before the loop shows that the start passes the test.
    fn follows_from_branch(&self, function: &mut Function, lp: &CanonicalLoop) -> bool {
        let condition @ (comparison, a, b) = (self.comparison, self.variable.start, self.bound);
        // All that `0 < b` needs is that b is not 0, which may have been tested on its operands.
        let mut unequal = Vec::new();
        if (comparison, function.as_constant(a)) == (LtU, Some(0)) {
            let (base, offset) = split_offset(function, b);
            unequal.extend([(a, b), (base, function.constant(offset.wrapping_neg()))]);
            unequal.extend(binary_operands(function, b, BinaryOp::Sub));
        }
        let above = lp.cfg.dominators(lp.preheader).take(BLOCKS_CONSULTED);
        let mut known = above.filter_map(|block| condition_on_entry(function, &lp.cfg, block)).flat_map(both_ways);
        known.any(|(held, x, y)| (held, x, y) == condition || held == Ne && unequal.contains(&(x, y)))
    }
}

/// How many of `first`, `first + step`, ... are tested until one fails, unless they wrap first.
pub fn trip_count(comparison: Comparison, first: u32, step: u32, limit: u32) -> Option<u32> {
    let widen = |word: u32| if comparison.is_signed() { i64::from(word as i32) } else { i64::from(word) };
    let (step, direction) = (i64::from(step as i32), i64::from((step as i32).signum()));
    let ahead = (widen(limit) - widen(first)) * direction;
    let stride = step.abs();
    let passed = match (comparison, direction) {
        (Ne, _) => Some(i64::from(ahead as u32)).filter(|ahead| ahead % stride == 0)? / stride,
        (LtU | LtS, 1) | (GtU | GtS, -1) => (ahead.max(0) + stride - 1) / stride,
        (LeU | LeS, 1) | (GeU | GeS, -1) => (ahead.max(-1) + stride) / stride,
        _ => return None,
    };
    let last = widen(first) + passed * step;
    let wraps = comparison != Ne && widen(last as u32) != last;
    if wraps { None } else { u32::try_from(passed + 1).ok() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::test_operands::comparisons;

    #[test]
    fn trip_counts_agree_with_running_the_loop() {
        let words = [0, 1, 7, 20, 0x7fff_fff0, 0x7fff_ffff, 0x8000_0000, 0x8000_0009, 0xffff_fff0, u32::MAX];
        let mut counted = 0;
        for comparison in comparisons() {
            for (first, limit) in words.into_iter().flat_map(|first| words.map(|limit| (first, limit))) {
                for step in [1, 3, 4, -1, -3].map(|step: i32| step as u32) {
                    let Some(trips) = trip_count(comparison, first, step, limit) else { continue };
                    let tested = |index: u32| first.wrapping_add(index.wrapping_mul(step));
                    let failed = (0..100).find(|&index| !eval::compare(comparison, tested(index), limit));
                    assert_eq!(failed, (trips <= 100).then_some(trips - 1), "{first} {comparison:?} {limit}");
                    counted += 1;
                }
            }
        }
        assert!(counted > 1000);
    }
}
