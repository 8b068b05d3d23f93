//! Rules for comparisons and selections, and correlated branches: what the branches on the way to a block imply there.
//!
//! ```text
//! before:  if (a < 10) { if (a < 20) { jump g(); } }
//! after:   if (a < 10) { jump g(); }
//! ```

use super::Simplifier;
use crate::ir::BinaryOp::{self, Add, And, DivS, Or, Sar, Shl, Shr, Sub, Xor};
use crate::ir::Comparison::{self, *};
use crate::ir::{Definition, InstData, IntoValue, Linkage, Op, SectionKind, UnaryOp, Value, ValueDef, eval};
use crate::middle::opt::analysis::{
    Condition, KnownBits, Range, SIGN_BIT, as_condition, both_ways, condition_on_entry, decide, relations,
};
use crate::middle::opt::rule::{Rewrite, Rewritten, rewrite};

/// Bounds the work for a value that a long chain of branches tests.
const FACTS_CONSULTED: usize = 8;

fn is_equality(comparison: Comparison) -> bool {
    matches!(comparison, Eq | Ne)
}

impl Simplifier<'_> {
    pub(super) fn learn_from_edge(&mut self) {
        let Some(condition) = condition_on_entry(self.function, self.cfg, self.block) else { return };
        for (comparison, value, other) in both_ways(condition) {
            if self.known(value).is_none() {
                self.facts.entry(value).or_default().push((self.block, comparison, other));
            }
        }
    }

    /// Whether a value is not 0 here, if earlier branches have settled that.
    pub(super) fn known_truth(&mut self, condition: Value) -> Option<bool> {
        let (comparison, a, b) = as_condition(self.function, condition);
        self.known_outcome(comparison, a, b).map(Rewritten::into_inner)
    }

    fn known_outcome(&self, asked: Comparison, a: Value, b: Value) -> Rewrite<bool> {
        let recent = self.facts.get(&a)?.iter().rev().take(FACTS_CONSULTED);
        let range_of = |value: Value| self.known(value).map_or(self.bits[value], KnownBits::constant).interval(asked);
        let (mut possible, mut range) = (relations(Eq) | relations(Ne), range_of(a));
        for &(_, held, other) in recent.filter(|&&(from, ..)| self.cfg.dominates(from, self.block)) {
            if other == b {
                possible &= relations(held);
            }
            if is_equality(held) || held.is_signed() == asked.is_signed() {
                // Whether it holds where a is less than, equal to and greater than the other, in its own order.
                let [less, equal, greater] = [0, 1, 2].map(|word| eval::compare(held, word, 1));
                let (other, gap) = (range_of(other), i64::from(!equal));
                range.0 = if less { range.0 } else { range.0.max(other.0 + gap) };
                range.1 = if greater { range.1 } else { range.1.min(other.1 - gap) };
            }
        }
        match possible & relations(asked) {
            0 => rewrite(false),
            agreed if agreed == possible => rewrite(true),
            _ => rewrite(decide(asked, range, range_of(b))?),
        }
    }

    pub(super) fn compare(&mut self, comparison: Comparison, a: Value, b: impl IntoValue) -> Value {
        self.build_binary(Op::Compare(comparison), a, b)
    }

    /// The comparison that gives a value, if a rule may use its operands here.
    pub(super) fn comparison(&self, value: Value) -> Option<Condition> {
        let InstData { op: Op::Compare(comparison), args, .. } = self.visible(value)? else { return None };
        Some((*comparison, args[0], args[1]))
    }

    pub(super) fn compare_rule(&mut self, comparison: Comparison, a: Value, b: Value) -> Rewrite {
        match self.distance(a, b) {
            Some(0) => return rewrite(self.constant(eval::compare(comparison, 0, 0).into())),
            Some(_) if is_equality(comparison) => return rewrite(self.constant((comparison == Ne).into())),
            _ => {}
        }
        if let Some(holds) = self.known_outcome(comparison, a, b) {
            return rewrite(self.constant(holds.into_inner().into()));
        }
        if let Some((x, mask)) = self.with_constant(a, And)
            && let Some((y, same)) = self.with_constant(b, And)
            && is_equality(comparison)
            && mask == same
            && self.is_unshared(a)
            && self.is_unshared(b)
        {
            let difference = self.binary(Xor, x, y);
            let masked = self.binary(And, difference, mask);
            return rewrite(self.compare(comparison, masked, 0));
        }
        if is_equality(comparison)
            && let Some(mask) = self.remainder_mask(a, b)
        {
            let remainder = self.binary(And, a, mask);
            return rewrite(self.compare(comparison, remainder, 0));
        }
        let word = self.known(b)?;
        if let Some(InstData { op: Op::Select, args, .. }) = self.visible(a)
            && let (Some(first), Some(second)) = (self.known(args[1]), self.known(args[2]))
        {
            let condition = args[0];
            let [first, second] = [first, second].map(|arm| self.constant(eval::compare(comparison, arm, word).into()));
            return rewrite(self.build(Op::Select, &[condition, first, second], 1)[0]);
        }
        match (comparison, word) {
            (Eq | Ne, 0) if self.is_never_null(a) => rewrite(self.constant((comparison == Ne).into())),
            (LtU, 1) | (LeU, 0) => rewrite(self.compare(Eq, a, 0)),
            (GeU, 1) | (GtU, 0) => rewrite(self.compare(Ne, a, 0)),
            (Eq | Ne, word) => self.equality_with_constant(comparison, a, word),
            _ => None,
        }
    }

    /// The mask of the low bits, if `rounded` is `value` with those rounded off towards 0.
    fn remainder_mask(&self, value: Value, rounded: Value) -> Option<u32> {
        let (quotient, count) = self.with_constant(rounded, Shl)?;
        let (dividend, divisor) = self.with_constant(quotient, DivS)?;
        (dividend == value && count < 31 && divisor == 1 << count).then(|| divisor - 1)
    }

    /// Address 0 holds the vector table, or else what a section that the source names puts there.
    fn is_never_null(&self, value: Value) -> bool {
        let ValueDef::Address(symbol, distance) = self.function.values[value] else { return false };
        let (globals, info) = (self.context.globals, &self.context.globals.symbols[symbol]);
        info.linkage != Linkage::Weak
            && match info.definition {
                Definition::External => false,
                Definition::Procedure => distance == 0,
                Definition::Data { block, offset } => {
                    !matches!(globals.data[block].section, SectionKind::Named(_))
                        && offset.checked_add_signed(distance).is_some_and(|at| at < globals.data[block].size)
                }
            }
    }

    fn equality_with_constant(&mut self, comparison: Comparison, a: Value, word: u32) -> Rewrite {
        if self.bits[a].possible() == 1 && word <= 1 {
            if (comparison == Ne) == (word == 0) {
                return rewrite(a);
            } else if let Some((test, x, y)) = self.comparison(a) {
                return rewrite(self.compare(test.negated(), x, y));
            }
        }
        if !self.is_unshared(a) {
            return None;
        }
        let InstData { op, args, .. } = self.visible(a)?.clone();
        match (op, args.get(1).and_then(|&arg| self.known(arg))) {
            (Op::Binary(Add), Some(c)) if word != 0 || c.wrapping_neg() < 256 => {
                rewrite(self.compare(comparison, args[0], word.wrapping_sub(c)))
            }
            (Op::Binary(Xor), Some(c)) => rewrite(self.compare(comparison, args[0], word ^ c)),
            (Op::Binary(Sub | Xor), _) if word == 0 => rewrite(self.compare(comparison, args[0], args[1])),
            // A mask is tested where it is, with one `tst`.
            (Op::Binary(Shr), Some(count @ ..32)) if word == 0 => {
                let (x, mask) = self.with_constant(args[0], And)?;
                let masked = self.binary(And, x, mask >> count << count);
                rewrite(self.compare(comparison, masked, 0))
            }
            (Op::Unary(op), _) => {
                let sign = if op == UnaryOp::SignExtend8 { 0x80 } else { 0x8000 };
                let is_narrow = self.bits[args[0]].possible() < 2 * sign;
                if is_narrow && word < sign { rewrite(self.compare(comparison, args[0], word)) } else { None }
            }
            (Op::Binary(And), Some(SIGN_BIT)) if word == 0 => {
                rewrite(self.compare(if comparison == Eq { GeS } else { LtS }, args[0], 0))
            }
            _ => None,
        }
    }

    pub(super) fn select_rule(&mut self, condition: Value, if_set: Value, if_zero: Value) -> Rewrite {
        let truth = self.bits[condition].truth().or_else(|| self.known_truth(condition));
        match (truth, self.known(if_set), self.known(if_zero)) {
            (Some(false), ..) => rewrite(if_zero),
            _ if truth.is_some() || if_set == if_zero => rewrite(if_set),
            (_, Some(1), Some(0)) => rewrite(self.compare(Ne, condition, 0)),
            (_, Some(0), Some(1)) => rewrite(self.compare(Eq, condition, 0)),
            (_, Some(u32::MAX), Some(0)) if self.is_sign_test(condition) => {
                rewrite(self.binary(Sar, self.comparison(condition)?.1, 31))
            }
            _ => match self.comparison(condition) {
                Some((test @ (Eq | Ne), a, b)) if [(a, b), (b, a)].contains(&(if_set, if_zero)) => {
                    rewrite(if test == Eq { if_zero } else { if_set })
                }
                _ => None,
            },
        }
    }

    fn is_sign_test(&self, condition: Value) -> bool {
        self.comparison(condition).is_some_and(|(test, _, other)| test == LtS && self.known(other) == Some(0))
    }

    /// One test for the `&` or `|` of two that bound a value from both sides.
    pub(super) fn merged_tests(&mut self, op: BinaryOp, a: Value, b: Value) -> Rewrite {
        // By De Morgan's law, an `|` fails on the words that fail both.
        let words = |test: Value| {
            let (comparison, x, bound) = self.comparison(test)?;
            let comparison = if op == And { comparison } else { comparison.negated() };
            Some((x, Range::satisfying(comparison, Range::constant(self.known(bound)?))?))
        };
        let (And | Or, (x, first), (y, second)) = (op, words(a)?, words(b)?) else { return None };
        let both = first.both(second)?;
        if x != y || !first.covers(both) || !second.covers(both) {
            return None;
        }
        let distance = self.binary(Add, x, both.low().wrapping_neg());
        rewrite(self.compare(if op == And { LeU } else { GtU }, distance, both.span()))
    }
}
