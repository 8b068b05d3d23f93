//! Trip counts: how many iterations a loop makes, from the test of an induction variable in its latch.
//!
//! Arithmetic wraps, so a count is given only where it is exact. Each of these is `do { ... } while (test)`:
//!
//! ```text
//! i = 0; i += 3; i < 10     a trip count of 4
//! i = a; i += 4; i != b     not constant, but i travels a distance of b - a
//! i = a; i += 4; i < b      neither: i may step over b, or wrap
//! ```

use super::affine::{InductionVariable, split_base};
use super::canonical::CanonicalLoop;
use crate::ir::Comparison::{self, *};
use crate::ir::{BinaryOp, Builder, Function, Value, eval};
use crate::middle::opt::analysis::{
    Condition, binary_operands, both_ways, condition_on_edge, condition_on_entry, decide, nearby_bits, split_offset,
};

/// How many instructions back an operand's bits are followed, and how many blocks up a guard is looked for.
const BITS_DEPTH: u32 = 4;
const BLOCKS_CONSULTED: usize = 12;

/// The loop goes on while `tested comparison bound`, unless another exit comes first.
#[derive(Clone, Copy)]
pub struct ExitTest {
    pub variable: InductionVariable,
    /// `variable + lead`
    pub tested: Value,
    pub lead: u32,
    pub comparison: Comparison,
    pub bound: Value,
    pub trip_count: Option<u32>,
    /// The trip count is constant, or the loop ends just when `tested` equals `bound`.
    pub has_distance: bool,
}

impl ExitTest {
    /// Whether each step brings `tested` nearer to failing the comparison, unless it wraps.
    pub fn approaches_bound(&self) -> bool {
        let rises = self.variable.rises();
        matches!((self.comparison, rises), (LtU | LeU | LtS | LeS, true) | (GtU | GeU | GtS | GeS, false))
    }

    /// Whether the test is sure to fail in the end. An odd step takes `tested` through every word, `bound` included.
    pub fn ends(&self) -> bool {
        self.trip_count.is_some() || self.variable.step % 2 == 1 && !eval::compare(self.comparison, 0, 0)
    }

    /// How far the variable travels, which is the trip count times its stride. Needs `has_distance`.
    pub fn distance(&self, ir: &mut Builder) -> Value {
        let InductionVariable { start, step, .. } = self.variable;
        let signed = match self.trip_count {
            Some(trip_count) => ir.constant(trip_count.wrapping_mul(step)),
            None => {
                let gap = ir.sub(self.bound, start);
                ir.add(gap, step.wrapping_sub(self.lead))
            }
        };
        if self.variable.rises() { signed } else { ir.sub(0, signed) }
    }
}

impl CanonicalLoop {
    pub fn exit_test(&self, function: &mut Function) -> Option<ExitTest> {
        let condition = condition_on_edge(function, self.latch, self.back)?;
        let varying = self.definitions(function);
        let (comparison, tested, bound) = both_ways(condition).into_iter().find(|it| !varying.contains(&it.2))?;
        let (param, lead) = split_offset(function, tested);
        let variable = self.induction_variable(function, param)?;
        if !self.is_exiting(function, self.latch) {
            return None;
        }
        let (start_base, start) = split_base(function, variable.start);
        let (bound_base, limit) = split_base(function, bound);
        let is_constant = start_base == bound_base && (start_base.is_none() || comparison == Ne);
        let first = start.wrapping_add(lead);
        let trip_count = if is_constant { trip_count(comparison, first, variable.step, limit) } else { None };
        let has_distance = match (comparison, variable.step as i32) {
            _ if is_constant => trip_count.is_some(),
            (Ne, _) => true,
            (LtU | LtS, 1) | (GtU | GtS, -1) => {
                lead == variable.step && self.holds_on_entry(function, (comparison, variable.start, bound))
            }
            _ => false,
        };
        Some(ExitTest { variable, tested, lead, comparison, bound, trip_count, has_distance })
    }

    /// Whether known bits, or one of the last few branches before the loop, prove a condition.
    fn holds_on_entry(&self, function: &mut Function, condition: Condition) -> bool {
        let (comparison, a, b) = condition;
        let range = |value: Value| nearby_bits(function, value, BITS_DEPTH).interval(comparison);
        if decide(comparison, range(a), range(b)) == Some(true) {
            return true;
        }
        // All that `0 < b` needs is that b is not 0, which may have been tested on its operands.
        let mut unequal = Vec::new();
        if (comparison, function.as_constant(a)) == (LtU, Some(0)) {
            let (base, offset) = split_offset(function, b);
            unequal.extend([(a, b), (base, function.constant(offset.wrapping_neg()))]);
            unequal.extend(binary_operands(function, b, BinaryOp::Sub));
        }
        let above = self.cfg.dominators(self.preheader).take(BLOCKS_CONSULTED);
        let mut known = above.filter_map(|block| condition_on_entry(function, &self.cfg, block)).flat_map(both_ways);
        known.any(|(held, x, y)| (held, x, y) == condition || held == Ne && unequal.contains(&(x, y)))
    }
}

/// How many of `first`, `first + step`, ... are tested until one fails, unless they wrap first.
fn trip_count(comparison: Comparison, first: u32, step: u32, limit: u32) -> Option<u32> {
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
