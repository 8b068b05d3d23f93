//! Algebraic simplification of arithmetic. Each rule gives a value that costs no more than the instruction it replaces.
//! In canonical form, a commutative operation has its constant on the right, and `x - c` is written `x + -c`.

use smallvec::smallvec;

use super::Simplifier;
use crate::ir::BinaryOp::{self, *};
use crate::ir::Intrinsic::{self, Umaal};
use crate::ir::UnaryOp::{self, *};
use crate::ir::{Inst, InstData, Op, Results, Value, ValueDef, eval};
use crate::middle::opt::analysis::{binary_operands, is_sign_extended, low_mask};
use crate::middle::opt::rule::{Rewrite, rewrite};

impl Simplifier<'_> {
    pub(super) fn binary_rule(&mut self, op: BinaryOp, a: Value, b: Value) -> Rewrite {
        match (op, self.known(b)) {
            (Add | Sub | Or | Xor, Some(0)) | (Mul | DivU | DivS, Some(1)) => rewrite(a),
            (Add, Some(c)) => self.add_constant(a, c),
            (Sub, Some(c)) => rewrite(self.binary(Add, a, c.wrapping_neg())),
            (Sub, None) => self.subtract(a, b),
            (Mul, Some(c)) => self.multiply_constant(a, c),
            (And | Or | Xor, Some(c)) => self.dominant_operand(op, a, b).or_else(|| self.bitwise_constant(op, a, c)),
            (Shl | Shr | Sar | Rotr, Some(count)) => self.shift(op, a, count),
            (Sar, None) if self.bits[a].possible() >> 31 == 0 => rewrite(self.binary(Shr, a, b)),
            (Mul, None) => self.multiply_by_power(a, b).or_else(|| self.multiply_by_power(b, a)),
            (DivS, Some(c @ ..0x8000_0000)) if c.is_power_of_two() && self.bits[a].possible() & (c - 1) == 0 => {
                rewrite(self.binary(Sar, a, c.ilog2()))
            }
            (DivU, Some(c)) if c.is_power_of_two() => rewrite(self.binary(Shr, a, c.ilog2())),
            (DivS, _) if [a, b].iter().all(|&it| self.bits[it].zeros >> 31 == 1) => rewrite(self.binary(DivU, a, b)),
            (Add | And | Or | Xor, None) => self
                .dominant_operand(op, a, b)
                .or_else(|| self.commutative(op, a, b))
                .or_else(|| self.commutative(op, b, a)),
            _ => None,
        }
    }

    /// The one operand that matters, as the other can change none of its bits.
    fn dominant_operand(&self, op: BinaryOp, a: Value, b: Value) -> Rewrite {
        let covers = |large: Value, small: Value| self.bits[small].possible() & !self.bits[large].ones == 0;
        [(a, b), (b, a)].into_iter().find_map(|(x, y)| match op {
            And if x == y || covers(y, x) => rewrite(x),
            Or if x == y || covers(x, y) => rewrite(x),
            _ => None,
        })
    }

    fn add_constant(&mut self, a: Value, c: u32) -> Rewrite {
        if let ValueDef::Address(symbol, offset) = self.function.values[a] {
            return rewrite(self.function.immediate(ValueDef::Address(symbol, offset.wrapping_add(c as i32))));
        }
        if let Some((x, first)) = self.with_constant(a, Add) {
            // A shared sum may be the base of nearby addresses, so bypass it only if the total fits an offset.
            let total = first.wrapping_add(c);
            let fits = (total as i32).unsigned_abs() <= self.longest_offset() as u32;
            let pays = (fits || self.is_unshared(a)) && !self.replaces_its_operand(a);
            return if pays { rewrite(self.binary(Add, x, total)) } else { None };
        }
        if let Some((x, u32::MAX)) = self.with_constant(a, Xor) {
            return rewrite(self.binary(Sub, c.wrapping_sub(1), x));
        }
        let (minuend, x) = self.operands(a, Sub)?;
        rewrite(self.binary(Sub, self.known(minuend)?.wrapping_add(c), x))
    }

    /// The constant `a - b`, where both are offsets from one value or symbol.
    pub(super) fn distance(&self, a: Value, b: Value) -> Option<u32> {
        let values = &self.function.values;
        if let (ValueDef::Address(x, first), ValueDef::Address(y, second)) = (values[a], values[b]) {
            return (x == y).then_some(first.wrapping_sub(second) as u32);
        }
        let split = |value| binary_operands(self.function, value, Add).and_then(|(x, c)| Some((x, self.known(c)?)));
        let (split_a, split_b) = (split(a).unwrap_or((a, 0)), split(b).unwrap_or((b, 0)));
        let pairs = [((a, 0), (b, 0)), (split_a, (b, 0)), ((a, 0), split_b), (split_a, split_b)];
        pairs.into_iter().find(|(x, y)| x.0 == y.0).map(|(x, y)| x.1.wrapping_sub(y.1))
    }

    /// The other operand of `value`, if that is `op` of `operand` and another.
    fn partner(&self, value: Value, op: BinaryOp, operand: Value) -> Option<Value> {
        let (x, y) = self.operands(value, op)?;
        if x == operand { Some(y) } else { (y == operand).then_some(x) }
    }

    fn subtract(&mut self, a: Value, b: Value) -> Rewrite {
        if let Some(distance) = self.distance(a, b) {
            return rewrite(self.constant(distance));
        }
        if let Some(rest) = self.partner(a, Add, b) {
            return rewrite(rest);
        }
        match (self.operands(b, Sub), self.with_constant(b, And)) {
            (Some((x, y)), _) if x == a => return rewrite(y),
            (Some((x, y)), _) if self.known(x) == Some(0) => return rewrite(self.binary(Add, a, y)),
            (_, Some((x, mask))) if x == a => return rewrite(self.binary(And, a, !mask)),
            _ => {}
        }
        match (self.known(a)?, self.with_constant(b, And), self.with_constant(b, Add)) {
            (u32::MAX, ..) => rewrite(self.binary(Xor, b, u32::MAX)),
            (0, Some((x, 1)), _) if self.is_unshared(b) => {
                let top = self.binary(Shl, x, 31);
                rewrite(self.binary(Sar, top, 31))
            }
            (word, _, Some((x, c))) if self.is_unshared(b) => rewrite(self.binary(Sub, word.wrapping_sub(c), x)),
            _ => None,
        }
    }

    fn multiply_constant(&mut self, a: Value, c: u32) -> Rewrite {
        if c.is_power_of_two() {
            return rewrite(self.binary(Shl, a, c.ilog2()));
        }
        if c == u32::MAX {
            return rewrite(self.binary(Sub, 0, a));
        }
        let shifted = self.with_constant(a, Shl).map(|(x, count)| (x, eval::binary(Shl, 1, count)));
        let (x, factor) = self.with_constant(a, Mul).or(shifted)?;
        rewrite(self.binary(Mul, x, factor.wrapping_mul(c)))
    }

    fn multiply_by_power(&mut self, a: Value, power: Value) -> Rewrite {
        let (one, count) = self.operands(power, Shl)?;
        if self.known(one) == Some(1) { rewrite(self.binary(Shl, a, count)) } else { None }
    }

    fn bitwise_constant(&mut self, op: BinaryOp, a: Value, c: u32) -> Rewrite {
        if let (Xor, 1, Some((test, x, y))) = (op, c, self.comparison(a)) {
            return rewrite(self.compare(test.negated(), x, y));
        }
        let (x, first) = self.with_constant(a, op)?;
        let merged = eval::binary(op, first, c);
        // A shared complement stays, since it folds into its users.
        let pays = self.is_unshared(a) || op != Xor || merged == 0;
        if pays { rewrite(self.binary(op, x, merged)) } else { None }
    }

    /// Rules for two computed operands, which are tried in both orders.
    fn commutative(&mut self, op: BinaryOp, a: Value, b: Value) -> Rewrite {
        match (op, self.operands(b, Sub), self.partner(b, op, a)) {
            (Xor, ..) if a == b => return rewrite(self.constant(0)),
            (Add, ..) if a == b => return rewrite(self.binary(Shl, a, 1)),
            (Add, Some((x, y)), _) if y == a => return rewrite(x),
            (Add, Some((x, y)), _) if self.known(x) == Some(0) => return rewrite(self.binary(Sub, a, y)),
            (Xor, _, Some(rest)) => return rewrite(rest),
            (And | Or, _, Some(_)) => return rewrite(b),
            _ => {}
        }
        if let (Some((x, left)), Some((y, right))) = (self.with_constant(a, Shl), self.with_constant(b, Shr))
            && op != And
            && x == y
            && left.checked_add(right) == Some(32)
        {
            return rewrite(self.binary(Rotr, x, right));
        }
        match op {
            Or if let Some(rotated) = self.variable_rotation(a, b) => Some(rotated),
            // Absorption.
            And if self.partner(b, Or, a).is_some() => rewrite(a),
            Or if self.partner(b, And, a).is_some() => rewrite(a),
            _ if self.is_unshared(a) => self.factor(op, a, b).or_else(|| self.reassociate(op, a, b)),
            _ => None,
        }
    }

    /// `x << n | x >> (32 - n)`, for counts that are known to be at most 32, or that are masked as portable C has them.
    fn variable_rotation(&mut self, a: Value, b: Value) -> Rewrite {
        let ((x, left), (y, right)) = (self.operands(a, Shl)?, self.operands(b, Shr)?);
        let unmasked = |count: Value| match self.with_constant(count, And) {
            Some((inner, 31)) => inner,
            _ => count,
        };
        let is_small = |count: Value| self.bits[count].possible() < 32;
        let is_opposite = |count: Value, other: Value| match self.operands(unmasked(other), Sub) {
            Some((whole, part)) if is_small(count) && unmasked(part) == unmasked(count) => self
                .known(whole)
                .is_some_and(|word| if is_small(other) { word % 32 == 0 } else { word == 32 && part == count }),
            _ => false,
        };
        if x == y && (is_opposite(left, right) || is_opposite(right, left)) {
            rewrite(self.binary(Rotr, x, right))
        } else {
            None
        }
    }

    /// `(x & y) | (x & z)` is `x & (y | z)`, and likewise for the other pairs of bitwise operations that distribute.
    fn factor(&mut self, op: BinaryOp, a: Value, b: Value) -> Rewrite {
        let inner = match op {
            Or | Xor if self.is_unshared(b) => And,
            And if self.is_unshared(b) => Or,
            _ => return None,
        };
        let (first, second) = self.operands(a, inner)?;
        let shares = |(x, y): (Value, Value)| Some((x, y, self.partner(b, inner, x)?));
        let (x, y, z) = [(first, second), (second, first)].into_iter().find_map(shares)?;
        let joined = self.binary(op, y, z);
        rewrite(self.binary(inner, x, joined))
    }

    /// Regroups so that constants meet, and so that each operation has at most one shifted operand, which is free.
    fn reassociate(&mut self, op: BinaryOp, a: Value, b: Value) -> Rewrite {
        let both = |inner: BinaryOp| self.with_constant(a, inner).zip(self.with_constant(b, inner));
        if let (Add | Xor, Some(((x, first), (y, second))), true) = (op, both(op), self.is_unshared(b)) {
            let joined = self.binary(op, x, y);
            return rewrite(self.binary(op, joined, eval::binary(op, first, second)));
        }
        if let (And | Or | Xor, Some(((x, first), (y, second))), true) = (op, both(Rotr), self.is_unshared(b)) {
            let aligned = self.binary(Rotr, y, second.wrapping_sub(first) % 32);
            let joined = self.binary(op, x, aligned);
            return rewrite(self.binary(Rotr, joined, first));
        }
        let is_shifted = |value| [Shl, Shr, Sar, Rotr].iter().any(|&shift| self.with_constant(value, shift).is_some());
        let (x, y) = self.operands(a, op).filter(|&(x, y)| is_shifted(x) && is_shifted(y))?;
        if is_shifted(b) || self.function.is_immediate(b) || !self.is_in_this_block(a) {
            return None;
        }
        let first = self.binary(op, b, x);
        rewrite(self.binary(op, first, y))
    }

    fn shift(&mut self, op: BinaryOp, a: Value, written: u32) -> Rewrite {
        let count = if op == Rotr { written % 32 } else { (written & 255).min(if op == Sar { 31 } else { 32 }) };
        if count == 0 {
            return rewrite(a);
        }
        if op == Sar && self.bits[a].possible() >> 31 == 0 {
            return rewrite(self.binary(Shr, a, count));
        }
        if count != written {
            return rewrite(self.binary(op, a, count));
        }
        let InstData { op: Op::Binary(inner), ref args, .. } = *self.visible(a)? else { return None };
        let (x, first) = (args[0], self.known(args[1])?);
        match (inner, op) {
            _ if inner == op && first < 32 => rewrite(self.binary(op, x, first + count)),
            (Shr | Sar, Shl) if first == count => rewrite(self.binary(And, x, !low_mask(count))),
            (Shl, Shr) if first == count => rewrite(self.binary(And, x, low_mask(32 - count))),
            (Shl, Sar) if first == count && count == 24 => rewrite(self.build(Op::Unary(SignExtend8), &[x], 1)[0]),
            (Shl, Sar) if first == count && count == 16 => rewrite(self.build(Op::Unary(SignExtend16), &[x], 1)[0]),
            (Mul, Shl) if self.is_unshared(a) => rewrite(self.binary(Mul, x, eval::binary(Shl, first, count))),
            (Sar, Shr) if count == 31 => rewrite(self.binary(Shr, x, 31)),
            // A field is shifted and then masked, which is one instruction.
            (And, Shr) if self.is_unshared(a) && count < 32 && ((first >> count) + 1).is_power_of_two() => {
                let shifted = self.binary(Shr, x, count);
                rewrite(self.binary(And, shifted, first >> count))
            }
            _ => None,
        }
    }

    /// Reversing bits or bytes twice changes nothing.
    pub(super) fn reversal_rule(&mut self, reversal: Intrinsic, a: Value) -> Rewrite {
        rewrite(self.visible(a).filter(|inst| inst.op == Op::Intrinsic(reversal))?.args[0])
    }

    pub(super) fn unary_rule(&mut self, op: UnaryOp, a: Value) -> Rewrite {
        let width = if op == SignExtend8 { 8 } else { 16 };
        if self.bits[a].zeros >> (width - 1) & 1 == 1 {
            return rewrite(self.binary(And, a, low_mask(width)));
        }
        if is_sign_extended(self.function, a, width) {
            return rewrite(a);
        }
        let (x, count) = self.with_constant(a, Shr)?;
        if count == 32 - width { rewrite(self.binary(Sar, x, count)) } else { None }
    }

    /// Rules for operations with two results. None may introduce a long multiply, whose time can depend on secrets.
    pub(super) fn wide_rule(&mut self, inst: Inst) -> Rewrite<Results> {
        let InstData { op, args, results, .. } = self.function.insts[inst].clone();
        let &[_, high] = &results[..] else { return None };
        // What a rule builds has no count of its uses yet.
        let is_low_only = self.depth == 1 && self.uses[high] == 0;
        let zero = self.constant(0);
        let [a, b, ..] = args[..] else { return None };
        let [most_a, most_b] = [a, b].map(|arg| u64::from(self.bits[arg].possible()));
        let adds_nothing = args[2..].iter().all(|&arg| arg == zero);
        let mut low_word = |op| smallvec![self.binary(op, a, b), zero];
        match op {
            Op::AddCarry | Op::SubBorrow if adds_nothing && b == zero => rewrite(smallvec![a, zero]),
            Op::AddCarry if a == zero && b == zero => rewrite(smallvec![args[2], zero]),
            Op::AddCarry if adds_nothing && (is_low_only || (most_a + most_b) >> 32 == 0) => rewrite(low_word(Add)),
            Op::SubBorrow if adds_nothing && is_low_only => rewrite(low_word(Sub)),
            Op::MulWide { .. } if is_low_only || (most_a * most_b) >> 31 == 0 => rewrite(low_word(Mul)),
            Op::MulAccumulate { .. } if b == zero => rewrite(smallvec![args[2], args[3]]),
            Op::MulAccumulate { signed } if adds_nothing => rewrite(self.build(Op::MulWide { signed }, &[a, b], 2)),
            Op::Intrinsic(Umaal) if adds_nothing => rewrite(self.build(Op::MulWide { signed: false }, &[a, b], 2)),
            Op::MulAccumulate { .. } if is_low_only => {
                let product = self.binary(Mul, a, b);
                rewrite(smallvec![self.binary(Add, product, args[2]), self.function.immediate(ValueDef::Undefined)])
            }
            _ => None,
        }
    }
}
