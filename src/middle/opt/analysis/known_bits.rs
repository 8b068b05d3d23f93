//! Known bits: which bits of a word are certainly 0 or 1, and the transfer function of each operation.

use smallvec::{SmallVec, smallvec};

use super::patterns::algebraic_definition;
use crate::ir::{Access, BinaryOp, Comparison, FloatOp, Function, Intrinsic, Op, Size, UnaryOp, Value, eval};

/// The default knows nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KnownBits {
    pub zeros: u32,
    pub ones: u32,
}

/// The low `count` bits.
pub fn low_mask(count: u32) -> u32 {
    u32::MAX.checked_shl(count).map_or(u32::MAX, |high| !high)
}

impl KnownBits {
    pub fn constant(word: u32) -> Self {
        Self { zeros: !word, ones: word }
    }

    fn at_most(limit: u64) -> Self {
        Self { zeros: !low_mask(64 - limit.leading_zeros()), ones: 0 }
    }

    pub fn as_constant(self) -> Option<u32> {
        (self.zeros | self.ones == u32::MAX).then_some(self.ones)
    }

    /// The bits that may be set, which is also the largest unsigned value.
    pub fn possible(self) -> u32 {
        !self.zeros
    }

    /// Whether the word is not 0, if that is known.
    pub fn truth(self) -> Option<bool> {
        (self.ones != 0 || self.possible() == 0).then_some(self.ones != 0)
    }

    /// What is known of a word that is one or the other.
    pub fn either(self, other: Self) -> Self {
        Self { zeros: self.zeros & other.zeros, ones: self.ones & other.ones }
    }

    /// What is known of a word that is both.
    pub fn both(self, other: Self) -> Self {
        Self { zeros: self.zeros | other.zeros, ones: self.ones | other.ones }
    }

    fn map(self, permute: impl Fn(u32) -> u32) -> Self {
        Self { zeros: permute(self.zeros), ones: permute(self.ones) }
    }

    fn complement(self) -> Self {
        Self { zeros: self.ones, ones: self.zeros }
    }

    /// The smallest and largest values, in the order that a comparison uses.
    pub fn interval(self, comparison: Comparison) -> Interval {
        if !comparison.is_signed() {
            return (self.ones.into(), self.possible().into());
        }
        let open_sign = !(self.zeros | self.ones) & 1 << 31;
        (((self.ones | open_sign) as i32).into(), ((self.possible() & !open_sign) as i32).into())
    }
}

/// Both ends are included.
pub type Interval = (i64, i64);

/// A comparison's outcome, if it is the same all over its operands' ranges.
pub fn decide(comparison: Comparison, a: Interval, b: Interval) -> Option<bool> {
    use Comparison::*;
    let (always, never) = match comparison {
        Eq => (a.0 == a.1 && a == b, a.1 < b.0 || b.1 < a.0),
        LtU | LtS => (a.1 < b.0, a.0 >= b.1),
        GtU | GtS => return decide(comparison.swapped(), b, a),
        _ => return decide(comparison.negated(), a, b).map(|outcome| !outcome),
    };
    (always || never).then_some(always)
}

/// What is known of an operation's first results; nothing is of any others.
pub fn transfer(op: &Op, args: &[KnownBits]) -> SmallVec<[KnownBits; 2]> {
    let constants: Option<SmallVec<[u32; 6]>> = args.iter().map(|arg| arg.as_constant()).collect();
    if let Some(words) = constants.and_then(|constants| eval::operation(op, &constants)) {
        return words.into_iter().map(KnownBits::constant).collect();
    }
    let flag = KnownBits::at_most(1);
    let loaded = |size: Size| KnownBits { zeros: !low_mask(8 * size.bytes()), ones: 0 };
    smallvec![match *op {
        Op::Binary(op) => binary(op, args[0], args[1]),
        Op::Intrinsic(Intrinsic::Clz) => KnownBits::at_most(32),
        Op::Intrinsic(Intrinsic::Usad8) => KnownBits::at_most(4 * 255),
        Op::Intrinsic(Intrinsic::Usat(to)) => KnownBits::at_most(low_mask(to.bits.into()).into()),
        Op::Intrinsic(Intrinsic::Usat16(to)) => KnownBits { zeros: !(low_mask(to.bits.into()) * 0x1_0001), ones: 0 },
        Op::Intrinsic(Intrinsic::Uxtb16(_)) => KnownBits { zeros: 0xff00_ff00, ones: 0 },
        Op::Intrinsic(Intrinsic::Rbit) => args[0].map(u32::reverse_bits),
        Op::Intrinsic(Intrinsic::Rev) => args[0].map(u32::swap_bytes),
        Op::Unary(op) => args[0].map(|word| eval::unary(op, word)),
        Op::Compare(test) => compare(test, args[0], args[1]).map_or(flag, |holds| KnownBits::constant(holds.into())),
        Op::Select => match args[0].truth() {
            Some(first) => args[if first { 1 } else { 2 }],
            None => args[1].either(args[2]),
        },
        Op::AddCarry => {
            let total = |pick: fn(KnownBits) -> u32| {
                args.iter().zip([u32::MAX, u32::MAX, 1]).map(|(&arg, mask)| u64::from(pick(arg) & mask)).sum::<u64>()
            };
            let carry = KnownBits {
                zeros: !(total(KnownBits::possible) >> 32) as u32,
                ones: (total(|arg| arg.ones) >> 32) as u32,
            };
            let [without, with] = [0, 1].map(|carry| sum(args[0], args[1], carry));
            return smallvec![if args[2].possible() == 0 { without } else { without.either(with) }, carry];
        }
        Op::SubBorrow => return smallvec![KnownBits::default(), flag],
        Op::MulWide { signed } if !signed || (args[0].possible() | args[1].possible()) >> 31 == 0 => {
            let most = u64::from(args[0].possible()) * u64::from(args[1].possible());
            return smallvec![binary(BinaryOp::Mul, args[0], args[1]), KnownBits::at_most(most >> 32)];
        }
        Op::Float(FloatOp::Eq | FloatOp::Lt | FloatOp::Le, _) => flag,
        Op::Load(Access { size, .. }) | Op::XLoad(Access { size, .. }) | Op::Atomic(_, size) => loaded(size),
        Op::Classify | Op::Declassify => args[0],
        _ => KnownBits::default(),
    }]
}

/// The known bits of one value, from at most `depth` levels of the instructions that compute it.
pub fn nearby_bits(function: &Function, value: Value, depth: u32) -> KnownBits {
    match algebraic_definition(function, value) {
        Some(inst) if depth > 0 && inst.results.len() == 1 && !inst.op.is_call() => {
            let args: Vec<KnownBits> = inst.args.iter().map(|&arg| nearby_bits(function, arg, depth - 1)).collect();
            transfer(&inst.op, &args)[0]
        }
        _ => function.as_constant(value).map(KnownBits::constant).unwrap_or_default(),
    }
}

/// How many of a value's top bits are surely alike, from at most `depth` levels of the instructions that compute it.
fn sign_bits(function: &Function, value: Value, depth: u32) -> u32 {
    use BinaryOp::*;
    let (Some(inst), 1..) = (algebraic_definition(function, value), depth) else {
        return function.as_constant(value).map_or(1, |word| word.leading_zeros().max(word.leading_ones()));
    };
    let of = |index: usize| sign_bits(function, inst.args[index], depth - 1);
    let count = match (&inst.op, inst.args.get(1).and_then(|&arg| function.as_constant(arg))) {
        (Op::Unary(UnaryOp::SignExtend8), _) => 25,
        (Op::Unary(UnaryOp::SignExtend16), _) => 17,
        (Op::Binary(Sar), Some(count @ ..32)) => of(0) + count,
        (Op::Binary(Shr), Some(count @ ..32)) => count,
        (Op::Binary(Shl), Some(count @ ..32)) => of(0).saturating_sub(count),
        (Op::Binary(And), Some(mask @ ..0x8000_0000)) => mask.leading_zeros(),
        (Op::Binary(And | Or | Xor), _) => of(0).min(of(1)),
        (Op::Binary(Add | Sub), _) => of(0).min(of(1)) - 1,
        (Op::Binary(Mul), _) => (of(0) + of(1)).saturating_sub(33),
        (Op::Select, _) => of(1).min(of(2)),
        (Op::Compare(_), _) => 31,
        (Op::Classify | Op::Declassify, _) => of(0),
        (Op::Intrinsic(Intrinsic::Ssat(to)), _) => 33 - u32::from(to.bits),
        (Op::Intrinsic(Intrinsic::Usat(to)), _) => 32 - u32::from(to.bits),
        (Op::Load(access), _) => 32u32.saturating_sub(8 * access.size.bytes()),
        _ => 1,
    };
    count.clamp(1, 32)
}

/// Whether a value is plainly the sign extension of its low bits.
pub fn is_sign_extended(function: &Function, value: Value, width: u32) -> bool {
    const DEPTH: u32 = 4;
    sign_bits(function, value, DEPTH) > 32 - width
}

fn compare(comparison: Comparison, a: KnownBits, b: KnownBits) -> Option<bool> {
    if matches!(comparison, Comparison::Eq | Comparison::Ne) && (a.ones & b.zeros | a.zeros & b.ones) != 0 {
        return Some(comparison == Comparison::Ne);
    }
    decide(comparison, a.interval(comparison), b.interval(comparison))
}

fn binary(op: BinaryOp, a: KnownBits, b: KnownBits) -> KnownBits {
    use BinaryOp::*;
    let low_zeros = |count: u32| KnownBits { zeros: low_mask(count), ones: 0 };
    match (op, b.as_constant()) {
        (Add, _) => sum(a, b, 0),
        (Sub, _) => sum(a, b.complement(), 1),
        (Mul, _) => KnownBits::at_most(u64::from(a.possible()) * u64::from(b.possible()))
            .both(low_zeros(a.zeros.trailing_ones() + b.zeros.trailing_ones())),
        (And, _) => KnownBits { zeros: a.zeros | b.zeros, ones: a.ones & b.ones },
        (Or, _) => KnownBits { zeros: a.zeros & b.zeros, ones: a.ones | b.ones },
        (Xor, _) => KnownBits { zeros: a.zeros & b.zeros | a.ones & b.ones, ones: a.zeros & b.ones | a.ones & b.zeros },
        (Shl | Shr | Sar | Rotr, Some(count)) => {
            KnownBits { zeros: !eval::binary(op, a.possible(), count), ones: eval::binary(op, a.ones, count) }
        }
        // Only the low byte of a count matters.
        (Shl, None) => {
            let highest = u64::from(a.possible()) << (b.possible() & 255).min(32);
            low_zeros(a.zeros.trailing_ones() + (b.ones & 255)).both(KnownBits::at_most(highest))
        }
        (Shr, None) => KnownBits::at_most(eval::binary(Shr, a.possible(), b.ones).into()),
        (Sar, None) if a.possible() >> 31 == 0 => binary(Shr, a, b),
        (DivU, _) => KnownBits::at_most((a.possible() / b.ones.max(1)).into()),
        _ => KnownBits::default(),
    }
}

/// A carry into a bit is known where the smallest and the largest sum agree on it.
fn sum(a: KnownBits, b: KnownBits, carry: u32) -> KnownBits {
    let smallest = a.ones.wrapping_add(b.ones).wrapping_add(carry);
    let largest = a.possible().wrapping_add(b.possible()).wrapping_add(carry);
    let open_carries = (smallest ^ a.ones ^ b.ones) ^ (largest ^ a.possible() ^ b.possible());
    let known = (a.zeros | a.ones) & (b.zeros | b.ones) & !open_carries;
    KnownBits { zeros: known & !smallest, ones: known & smallest }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::test_operands::{ENDS, OpSignature, arithmetic, edge_words, tuples};

    /// Which bits are known.
    const MASKS: [u32; 8] = [0, u32::MAX, 1, !1, 0xff, !0xff, 1 << 31, !(1 << 31)];

    #[test]
    fn no_operation_claims_a_wrong_bit() {
        for OpSignature { op, operands, .. } in arithmetic() {
            let (words, masks) = match operands {
                // They are many, and what is known of their results does not depend on their operands.
                2.. if matches!(op, Op::Intrinsic(_)) => (vec![0, u32::MAX], &MASKS[..2]),
                1 | 2 => (edge_words(), &MASKS[..]),
                3 => (ENDS.into(), &MASKS[..4]),
                _ => (vec![0, 1, u32::MAX], &MASKS[..2]),
            };
            let partly = |word: u32, mask: u32| (word, KnownBits::constant(word).map(|bits| bits & mask));
            let choices = words.into_iter().flat_map(|word| masks.iter().map(move |&mask| partly(word, mask)));
            for tuple in tuples(&Vec::from_iter(choices), operands) {
                let (words, known): (Vec<u32>, Vec<KnownBits>) = tuple.into_iter().unzip();
                if matches!(op, Op::AddCarry | Op::SubBorrow) && words[2] > 1 {
                    continue;
                }
                for (result, bits) in eval::operation(&op, &words).into_iter().flatten().zip(transfer(&op, &known)) {
                    assert_eq!(result & bits.zeros | !result & bits.ones, 0, "{op:?} of {words:x?} as {known:x?}");
                }
            }
        }
    }
}
