//! Congruences (Granger, 1989): a number is known to be an offset plus some multiple of a stride.
//!
//! `i * 12 + 8` is 8 modulo 12. Words wrap, which keeps only a stride that is a power of two. An index into a table
//! does not wrap, so any small stride is kept; of a large one, as a hash has, only that power is.

use crate::base::gcd;
use crate::ir::BinaryOp;

/// The largest stride or offset that is taken for part of an index.
pub const LARGEST_STEP: i64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Progression {
    /// Signed if the number is exact, and else below the stride.
    pub offset: i64,
    /// 0 if the number is exact.
    pub stride: i64,
}

impl Progression {
    pub const ANY: Self = Self { offset: 0, stride: 1 };
    pub const ZERO: Self = Self { offset: 0, stride: 0 };

    pub fn exactly(word: i32) -> Self {
        Self { offset: word.into(), stride: 0 }
    }

    fn new(offset: i64, stride: i64) -> Self {
        if stride == 0 {
            return Self::exactly(offset as i32);
        }
        let may_wrap = stride.max(offset.abs()) > LARGEST_STEP;
        let stride = if may_wrap { power_of_two_in(stride).min(LARGEST_STEP) } else { stride };
        Self { offset: offset.rem_euclid(stride), stride }
    }

    /// The same as an offset into so many bytes. A longer stride could reach a second word only by wrapping.
    pub fn within(self, bytes: u32) -> Self {
        if self.stride > bytes.into() { Self::new(self.offset, power_of_two_in(self.stride)) } else { self }
    }

    pub fn either(self, other: Self) -> Self {
        Self::new(self.offset, gcd(gcd(self.stride, other.stride), self.offset - other.offset))
    }

    pub fn plus(self, other: Self) -> Self {
        Self::new(self.offset + other.offset, gcd(self.stride, other.stride))
    }

    pub fn times(self, other: Self) -> Self {
        let across = gcd(self.offset * other.stride, other.offset * self.stride);
        Self::new(self.offset * other.offset, gcd(across, self.stride * other.stride))
    }

    pub fn negated(self) -> Self {
        Self::new(-self.offset, self.stride)
    }

    pub fn is_even(self) -> bool {
        (self.offset | self.stride) & 1 == 0
    }

    pub fn binary(self, op: BinaryOp, other: Self) -> Self {
        match op {
            BinaryOp::Add => self.plus(other),
            BinaryOp::Sub => self.plus(other.negated()),
            BinaryOp::Mul => self.times(other),
            BinaryOp::Shl if other.stride == 0 && (0..32).contains(&other.offset) => {
                self.times(Self::exactly(1 << other.offset))
            }
            BinaryOp::And if other.stride == 0 => self.masked(other.offset),
            BinaryOp::And if self.stride == 0 => other.masked(self.offset),
            _ => Self::ANY,
        }
    }

    fn masked(self, mask: i64) -> Self {
        let is_exact = self.stride == 0 || mask == 0;
        Self::new(
            self.offset & mask,
            if is_exact { 0 } else { power_of_two_in(self.stride).max(power_of_two_in(mask)) },
        )
    }
}

fn power_of_two_in(number: i64) -> i64 {
    number & -number
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holds(known: Progression, number: i64) -> bool {
        if known.stride == 0 { known.offset == number } else { (number - known.offset) % known.stride == 0 }
    }

    #[test]
    fn results_hold_every_value() {
        let all =
            || [0, 1, 2, 6, 8, 12].into_iter().flat_map(|stride| (-5..9).map(move |at| Progression::new(at, stride)));
        let members = |known: Progression| (-3..4).map(move |step| known.offset + step * known.stride);
        for (a, b) in all().flat_map(|a| all().map(move |b| (a, b))) {
            for (x, y) in members(a).flat_map(|x| members(b).map(move |y| (x, y))) {
                use BinaryOp::{Add, And, Mul, Shl, Sub};
                for (op, result) in [(Add, x + y), (Sub, x - y), (Mul, x * y), (And, x & y), (Shl, x << (y & 15))] {
                    assert!(holds(a.binary(op, b), result), "{op:?} of {x} in {a:?} and {y} in {b:?}");
                }
                assert!(holds(a.either(b), x) && holds(a.either(b), y));
            }
        }
    }

    #[test]
    fn a_product_that_wraps_keeps_only_its_power_of_two() {
        let twelves = Progression::ANY.times(Progression::exactly(12));
        assert_eq!(twelves.stride, 12);
        assert_eq!(twelves.times(Progression::exactly(0xaaaa_aaab_u32 as i32)).stride, 4);
        assert_eq!(twelves.within(8).stride, 4);
    }
}
