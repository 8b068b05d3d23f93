//! Ranges of words, and the transfer function of each operation.
//!
//! A range is an arc of the circle of words, so one form serves both orders: `-3..=5` wraps in the unsigned order and
//! not in the signed one, and all words but 7 are `8..=6`. Where a result is no arc, the shortest arc that covers it is
//! used.

use smallvec::{SmallVec, smallvec};

use super::known_bits::{KnownBits, low_mask, transfer};
use crate::ir::{BinaryOp, Comparison, Op, UnaryOp, eval};

pub const SIGN_BIT: u32 = 1 << 31;

/// The words from `low` to `low + span`. It is never empty. The default is all words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    low: u32,
    span: u32,
}

impl Default for Range {
    fn default() -> Self {
        Self::FULL
    }
}

impl Range {
    pub const FULL: Self = Self { low: 0, span: u32::MAX };
    pub const FLAG: Self = Self { low: 0, span: 1 };
    pub const NOT_ZERO: Self = Self { low: 1, span: u32::MAX - 1 };

    /// Upwards from `low` to `high`, through 0 if need be.
    pub fn new(low: u32, high: u32) -> Self {
        Self::spanning(low, high.wrapping_sub(low).into())
    }

    pub fn spanning(low: u32, span: u64) -> Self {
        if span < u32::MAX.into() { Self { low, span: span as u32 } } else { Self::FULL }
    }

    pub fn constant(word: u32) -> Self {
        Self { low: word, span: 0 }
    }

    /// The low words of the integers from `least` to `most`.
    fn of_integers(least: i64, most: i64) -> Self {
        Self::spanning(least as u32, most.abs_diff(least))
    }

    pub fn low(self) -> u32 {
        self.low
    }

    pub fn high(self) -> u32 {
        self.low.wrapping_add(self.span)
    }

    /// One less than the number of its words.
    pub fn span(self) -> u32 {
        self.span
    }

    pub fn as_constant(self) -> Option<u32> {
        (self.span == 0).then_some(self.low)
    }

    pub fn contains(self, word: u32) -> bool {
        word.wrapping_sub(self.low) <= self.span
    }

    pub fn covers(self, other: Self) -> bool {
        self == Self::FULL || self.reach(other) <= self.span.into()
    }

    /// How far it is from this range's start, by way of the other's, to the other's end.
    fn reach(self, other: Self) -> u64 {
        u64::from(other.low.wrapping_sub(self.low)) + u64::from(other.span)
    }

    /// The least and greatest word in the unsigned order.
    pub fn unsigned(self) -> (u32, u32) {
        self.low.checked_add(self.span).map_or((0, u32::MAX), |high| (self.low, high))
    }

    /// The same in the signed order.
    pub fn signed(self) -> (i32, i32) {
        let (least, most) = self.plus(SIGN_BIT).unsigned();
        ((least ^ SIGN_BIT) as i32, (most ^ SIGN_BIT) as i32)
    }

    pub fn is_natural(self) -> bool {
        self.unsigned().1 < SIGN_BIT
    }

    /// Whether the word is not 0, if that is known.
    pub fn truth(self) -> Option<bool> {
        if self.contains(0) { (self.span == 0).then_some(false) } else { Some(true) }
    }

    pub fn plus(self, offset: u32) -> Self {
        Self::spanning(self.low.wrapping_add(offset), self.span.into())
    }

    /// All other words, if there are any.
    pub fn complement(self) -> Option<Self> {
        (self != Self::FULL).then(|| Self::new(self.high().wrapping_add(1), self.low.wrapping_sub(1)))
    }

    /// A range for a word that is in one or the other.
    pub fn either(self, other: Self) -> Self {
        let from = |a: Self, b: Self| Self::spanning(a.low, a.reach(b).max(a.span.into()));
        from(self, other).shorter(from(other, self))
    }

    /// A range for a word that is in both, if there can be one.
    pub fn both(self, other: Self) -> Option<Self> {
        let from = |a: Self, b: Self| Self::spanning(b.low, b.span.min(a.span - b.low.wrapping_sub(a.low)).into());
        match (self.contains(other.low), other.contains(self.low)) {
            (true, true) => Some(self.shorter(other)),
            (true, false) => Some(from(self, other)),
            (false, true) => Some(from(other, self)),
            (false, false) => None,
        }
    }

    fn shorter(self, other: Self) -> Self {
        if other.span < self.span { other } else { self }
    }

    /// The result of an operation that gives words of `bounds`, and leaves those as they are.
    fn confined_to(self, bounds: Self) -> Self {
        if bounds.covers(self) { self } else { bounds }
    }

    /// The words `a` for which `a comparison b` holds with some `b` of `other`. For a constant, it is exact.
    pub fn satisfying(comparison: Comparison, other: Self) -> Option<Self> {
        use Comparison::*;
        let bias = if comparison.is_signed() { SIGN_BIT } else { 0 };
        let (least, most) = other.plus(bias).unsigned();
        let biased = match comparison {
            Eq => other,
            Ne if other.span == 0 => other.complement()?,
            Ne => Self::FULL,
            LtU | LtS => Self::new(0, most.checked_sub(1)?),
            LeU | LeS => Self::new(0, most),
            GtU | GtS => Self::new(least.checked_add(1)?, u32::MAX),
            GeU | GeS => Self::new(least, u32::MAX),
        };
        Some(biased.plus(bias))
    }

    /// This range, for a word `a` for which `a comparison b` holds.
    pub fn given(self, comparison: Comparison, b: Self) -> Option<Self> {
        self.both(Self::satisfying(comparison, b)?)
    }

    /// A comparison's outcome, if it is the same all over its operands' ranges.
    pub fn compare(comparison: Comparison, a: Self, b: Self) -> Option<bool> {
        match a.given(comparison, b) {
            None => Some(false),
            Some(_) => a.given(comparison.negated(), b).is_none().then_some(true),
        }
    }
}

/// The ranges of an operation's first results; nothing is known of any others.
pub fn result_ranges(op: &Op, args: &[Range]) -> SmallVec<[Range; 2]> {
    if args.iter().all(|arg| arg.span == 0) {
        let words: SmallVec<[u32; 6]> = args.iter().map(|arg| arg.low).collect();
        if let Some(results) = eval::operation(op, &words) {
            return results.into_iter().map(Range::constant).collect();
        }
    }
    let flag = |holds: Option<bool>| holds.map_or(Range::FLAG, |holds| Range::constant(holds.into()));
    smallvec![match *op {
        Op::Binary(op) => binary(op, args[0], args[1]),
        Op::Unary(op) => args[0].confined_to(extended(op)),
        Op::Compare(comparison) => flag(Range::compare(comparison, args[0], args[1])),
        Op::Select => match args[0].truth() {
            Some(first) => args[if first { 1 } else { 2 }],
            None => args[1].either(args[2]),
        },
        Op::AddCarry | Op::SubBorrow => {
            let ends = |range: Range| (i64::from(range.unsigned().0), i64::from(range.unsigned().1));
            let (a, b, carry) = (ends(args[0]), ends(args[1]), ends(args[2].confined_to(Range::FLAG)));
            let (least, most) = match op {
                Op::AddCarry => (a.0 + b.0 + carry.0, a.1 + b.1 + carry.1),
                _ => (a.0 - b.1 - carry.1, a.1 - b.0 - carry.0),
            };
            let carries = (least >> 32 == most >> 32).then_some(least >> 32 != 0);
            return smallvec![Range::of_integers(least, most), flag(carries)];
        }
        _ if op.is_call() => Range::FULL,
        _ => {
            let unknown: SmallVec<[KnownBits; 4]> = smallvec![KnownBits::default(); args.len()];
            return transfer(op, &unknown).iter().map(|bits| Range::new(bits.ones, bits.possible())).collect();
        }
    }]
}

/// The words that a sign extension gives.
pub fn extended(op: UnaryOp) -> Range {
    match op {
        UnaryOp::SignExtend8 => Range::of_integers(i8::MIN.into(), i8::MAX.into()),
        UnaryOp::SignExtend16 => Range::of_integers(i16::MIN.into(), i16::MAX.into()),
    }
}

fn binary(op: BinaryOp, a: Range, b: Range) -> Range {
    use BinaryOp::*;
    let spans = u64::from(a.span) + u64::from(b.span);
    let ((least_a, most_a), (least_b, most_b)) = (a.unsigned(), b.unsigned());
    let signed_ends = |word: u32| {
        let [least, most] = [a.signed().0, a.signed().1].map(|end| eval::binary(op, end as u32, word));
        Range::new(least, most)
    };
    match (op, b.as_constant()) {
        (Add, _) => Range::spanning(a.low.wrapping_add(b.low), spans),
        (Sub, _) => Range::spanning(a.low.wrapping_sub(b.high()), spans),
        (Mul, Some(factor @ ..SIGN_BIT)) => {
            Range::spanning(a.low.wrapping_mul(factor), u64::from(a.span) * u64::from(factor))
        }
        (Mul, _) => {
            let corners = |x: i32| [b.signed().0, b.signed().1].map(|y| i64::from(x) * i64::from(y));
            let ([p, q], [r, s]) = (corners(a.signed().0), corners(a.signed().1));
            Range::of_integers(p.min(q).min(r).min(s), p.max(q).max(r).max(s))
        }
        (Shl, Some(count @ ..32)) => Range::spanning(a.low << count, u64::from(a.span) << count),
        (Shl, None) if most_b <= most_a.leading_zeros().min(31) => Range::new(least_a << least_b, most_a << most_b),
        (Shr, Some(count)) => Range::new(eval::binary(Shr, least_a, count), eval::binary(Shr, most_a, count)),
        (Shr, None) => Range::new(0, most_a),
        (Sar, Some(word)) | (DivS, Some(word @ 1..SIGN_BIT)) => signed_ends(word),
        (Sar, None) => Range::of_integers(a.signed().0.min(0).into(), a.signed().1.max(0).into()),
        (And, Some(mask)) if mask & mask.wrapping_add(1) == 0 => a.confined_to(Range::new(0, mask)),
        (And, _) => Range::new(0, most_a.min(most_b)),
        (Xor, Some(u32::MAX)) => Range::new(!a.high(), !a.low),
        (Or | Xor, _) => {
            let least = if op == Or { least_a.max(least_b) } else { 0 };
            Range::new(least, low_mask(32 - (most_a | most_b).leading_zeros()))
        }
        (DivU, _) => Range::new(if least_b == 0 { 0 } else { least_a / most_b }, most_a / least_b.max(1)),
        (DivS, _) if a.is_natural() && b.is_natural() => Range::new(0, most_a),
        _ => Range::FULL,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::test_operands::{OpSignature, arithmetic, tuples};

    const ENDS: [u32; 11] = [0, 1, 5, 31, 127, 256, SIGN_BIT - 1, SIGN_BIT, !127, !1, !0];

    /// Every range between two ends, with each of the ends that it holds.
    fn members(ends: &[u32]) -> Vec<(u32, Range)> {
        let ranges = tuples(ends, 2).map(|pair| Range::new(pair[0], pair[1]));
        let pairs = ranges.flat_map(|range| ends.iter().map(move |&word| (word, range)));
        pairs.filter(|&(word, range)| range.contains(word)).collect()
    }

    #[test]
    fn unions_and_intersections_lose_no_word() {
        let members = members(&ENDS);
        for (&(word, a), &(_, b)) in members.iter().flat_map(|a| members.iter().map(move |b| (a, b))) {
            assert!(a.either(b).contains(word) && b.either(a).contains(word), "{a:?} or {b:?}");
            assert!(!b.contains(word) || a.both(b).is_some_and(|both| both.contains(word)), "{a:?} and {b:?}");
            assert!(!b.covers(a) || b.contains(word), "{b:?} over {a:?}");
        }
    }

    #[test]
    fn no_operation_loses_a_result() {
        for OpSignature { op, operands, .. } in arithmetic() {
            let ends = match (&op, operands) {
                (Op::Binary(_) | Op::Unary(_), _) => &ENDS[..],
                (Op::Compare(_), _) => &[0, 1, SIGN_BIT - 1, SIGN_BIT, !0],
                (Op::Intrinsic(_), 2 | 3) => &[0, !0],
                (_, ..=3) => &[0, 1, !0],
                _ => continue,
            };
            for tuple in tuples(&members(ends), operands) {
                let (words, ranges): (Vec<u32>, Vec<Range>) = tuple.into_iter().unzip();
                if matches!(op, Op::AddCarry | Op::SubBorrow) && words[2] > 1 {
                    continue;
                }
                let results = eval::operation(&op, &words).into_iter().flatten();
                for (result, range) in results.zip(result_ranges(&op, &ranges)) {
                    assert!(range.contains(result), "{op:?} of {words:x?} in {ranges:x?}");
                }
            }
        }
    }
}
