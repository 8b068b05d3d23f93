//! Finds out how many turns a loop makes, from a test of a stepping variable at its bottom.

use super::linear::Stepping;
use super::{Nest, Shape};
use crate::ir::Comparison::{self, *};
use crate::ir::{BinaryOp, Builder, Function, Op, Value, ValueDef, eval};
use crate::middle::opt::edit::{open_definition, strip_steps, test_on_edge, test_on_entry};
use crate::middle::opt::simplify::bits::{decide, is_signed, nearby_bits};

/// The loop goes on while `tested comparison bound`, unless another exit comes first.
#[derive(Clone, Copy)]
pub struct Counter {
    pub variable: Stepping,
    /// `variable + lead`
    pub tested: Value,
    pub lead: u32,
    pub comparison: Comparison,
    pub bound: Value,
    pub turns: Option<u32>,
    /// The turns are constant, or end just when `tested` equals `bound`.
    pub has_span: bool,
}

impl Counter {
    /// Whether each step brings `tested` nearer to failing the comparison, unless it wraps.
    pub fn approaches_bound(&self) -> bool {
        let rises = self.variable.step as i32 > 0;
        matches!((self.comparison, rises), (LtU | LeU | LtS | LeS, true) | (GtU | GeU | GtS | GeS, false))
    }

    /// Whether the test is sure to fail in the end. An odd step takes `tested` through every word, `bound` included.
    pub fn is_finite(&self) -> bool {
        self.turns.is_some() || self.variable.step % 2 == 1 && !eval::compare(self.comparison, 0, 0)
    }

    /// The number of turns times the step, given `has_span`.
    pub fn span(&self, ir: &mut Builder) -> Value {
        if let Some(turns) = self.turns {
            return ir.constant(turns.wrapping_mul(self.variable.step));
        }
        let distance = ir.sub(self.bound, self.variable.start);
        ir.add(distance, self.variable.step.wrapping_sub(self.lead))
    }
}

impl Nest {
    pub(super) fn counter(&self, function: &mut Function, shape: Shape) -> Option<Counter> {
        let test = test_on_edge(function, shape.latch, shape.back);
        let (comparison, a, b) = test.filter(|_| self.leaves_from(function, shape, shape.latch))?;
        let (comparison, tested, bound) =
            if self.is_invariant(shape, b) { (comparison, a, b) } else { (comparison.swapped(), b, a) };
        let (param, lead) = strip_steps(function, tested);
        let variable = shape.stepping(function, param).filter(|_| self.is_invariant(shape, bound))?;
        let ((start_base, start), (bound_base, limit)) = (split(function, variable.start), split(function, bound));
        let is_constant = start_base == bound_base && (start_base.is_none() || comparison == Ne);
        let turns = turns(comparison, start.wrapping_add(lead), variable.step, limit).filter(|_| is_constant);
        let has_span = match (comparison, variable.step as i32) {
            _ if is_constant => turns.is_some(),
            (Ne, _) => true,
            (LtU | LtS, 1) | (GtU | GtS, -1) => {
                lead == variable.step && self.holds_on_entry(function, shape, comparison, variable.start, bound)
            }
            _ => false,
        };
        Some(Counter { variable, tested, lead, comparison, bound, turns, has_span })
    }

    /// Whether their bits, or one of the last few branches before the loop, make sure of `a comparison b`.
    fn holds_on_entry(
        &self,
        function: &mut Function,
        shape: Shape,
        comparison: Comparison,
        a: Value,
        b: Value,
    ) -> bool {
        let range = |value: Value| nearby_bits(function, value, 4).range(comparison);
        if decide(comparison, range(a), range(b)) == Some(true) {
            return true;
        }
        // All that `0 < b` needs is that b is not 0, which may have been tested on its operands.
        let mut unequal = Vec::new();
        if (comparison, function.as_constant(a)) == (LtU, Some(0)) {
            let (base, offset) = strip_steps(function, b);
            unequal.extend([(a, b), (base, function.constant(offset.wrapping_neg()))]);
            let difference = open_definition(function, b).filter(|inst| inst.op == Op::Binary(BinaryOp::Sub));
            unequal.extend(difference.map(|inst| (inst.args[0], inst.args[1])));
        }
        let above = std::iter::successors(Some(shape.preheader), |&block| self.cfg.immediate_dominator(block));
        above.take(12).any(|block| {
            let Some((known, x, y)) = test_on_entry(function, &self.cfg, block) else { return false };
            [(known, x, y), (known.swapped(), y, x)]
                .into_iter()
                .any(|(known, x, y)| (known, x, y) == (comparison, a, b) || (known == Ne && unequal.contains(&(x, y))))
        })
    }
}

/// A value as a base, if it has one, and a constant.
fn split(function: &mut Function, value: Value) -> (Option<Value>, u32) {
    let (base, offset) = strip_steps(function, value);
    match function.values[base] {
        ValueDef::Const(word) => (None, word.wrapping_add(offset)),
        ValueDef::Address(symbol, distance) => {
            (Some(function.immediate(ValueDef::Address(symbol, 0))), offset.wrapping_add_signed(distance))
        }
        _ => (Some(base), offset),
    }
}

/// How many of `first`, `first + step`, ... are tested until one fails, if that is before they wrap.
fn turns(comparison: Comparison, first: u32, step: u32, limit: u32) -> Option<u32> {
    let widen = |word: u32| if is_signed(comparison) { i64::from(word as i32) } else { i64::from(word) };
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
    u32::try_from(passed + 1).ok().filter(|_| comparison == Ne || widen(last as u32) == last)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::middle::opt::exhaustive::ops::comparisons;

    #[test]
    fn turns_agree_with_running_the_loop() {
        let words = [0, 1, 7, 20, 0x7fff_fff0, 0x7fff_ffff, 0x8000_0000, 0x8000_0009, 0xffff_fff0, u32::MAX];
        let mut counted = 0;
        for comparison in comparisons() {
            for (first, limit) in words.into_iter().flat_map(|first| words.map(|limit| (first, limit))) {
                for step in [1, 3, 4, -1, -3].map(|step: i32| step as u32) {
                    let Some(turns) = turns(comparison, first, step, limit) else { continue };
                    let tested = |turn: u32| first.wrapping_add(turn.wrapping_mul(step));
                    let failed = (0..100).find(|&turn| !eval::compare(comparison, tested(turn), limit));
                    assert_eq!(failed, Some(turns - 1).filter(|&turn| turn < 100), "{first} {comparison:?} {limit}");
                    counted += 1;
                }
            }
        }
        assert!(counted > 1000);
    }
}
