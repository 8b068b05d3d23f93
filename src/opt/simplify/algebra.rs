//! Rules for arithmetic. Each gives a value that is no dearer than the instruction that it replaces. A constant operand
//! of a commutative operation is on the right, and `x - c` is written `x + -c`.

use smallvec::smallvec;

use super::bits::low_mask;
use super::{Results, Simplifier};
use crate::ir::BinaryOp::{self, *};
use crate::ir::{Inst, InstData, Op, UnaryOp, Value, ValueDef, eval};
use crate::opt::edit::open_definition;

impl Simplifier<'_> {
    pub(super) fn binary_rule(&mut self, op: BinaryOp, a: Value, b: Value) -> Option<Value> {
        match (op, self.known(b)) {
            (Add | Sub | Or | Xor, Some(0)) | (Mul | DivU | DivS, Some(1)) => Some(a),
            (Add, Some(c)) => self.add_constant(a, c),
            (Sub, Some(c)) => Some(self.binary_constant(Add, a, c.wrapping_neg())),
            (Sub, None) => self.subtract(a, b),
            (Mul, Some(c)) => self.multiply_constant(a, c),
            (And | Or | Xor, Some(c)) => self.idle_operand(op, a, b).or_else(|| self.bitwise_constant(op, a, c)),
            (Shl | Shr | Sar | Rotr, Some(count)) => self.shift(op, a, count),
            (DivU, Some(c)) if c.is_power_of_two() => Some(self.binary_constant(Shr, a, c.ilog2())),
            (DivS, _) if (self.bits[a].possible() | self.bits[b].possible()) >> 31 == 0 => {
                Some(self.binary(DivU, a, b))
            }
            (Add | And | Or | Xor, None) => self
                .idle_operand(op, a, b)
                .or_else(|| self.commutative(op, a, b))
                .or_else(|| self.commutative(op, b, a)),
            _ => None,
        }
    }

    /// The one operand that matters, as the other can change none of its bits.
    fn idle_operand(&self, op: BinaryOp, a: Value, b: Value) -> Option<Value> {
        let covers = |large: Value, small: Value| self.bits[small].possible() & !self.bits[large].ones == 0;
        [(a, b), (b, a)].into_iter().find_map(|(x, y)| match op {
            And if x == y || covers(y, x) => Some(x),
            Or if x == y || covers(x, y) => Some(x),
            _ => None,
        })
    }

    fn add_constant(&mut self, a: Value, c: u32) -> Option<Value> {
        if let ValueDef::Address(symbol, offset) = self.function.values[a] {
            return Some(self.function.immediate(ValueDef::Address(symbol, offset.wrapping_add(c as i32))));
        }
        if let Some((x, first)) = self.with_constant(a, Add) {
            // A shared sum is a base from which other addresses are near.
            let total = first.wrapping_add(c);
            let pays = self.is_unshared(a) || (total as i32).unsigned_abs() <= self.longest_offset() as u32;
            return (pays && !self.has_taken_over(a)).then(|| self.binary_constant(Add, x, total));
        }
        let (minuend, x) = match self.with_constant(a, Xor) {
            Some((x, u32::MAX)) => (u32::MAX, x),
            _ => self.operands(a, Sub).and_then(|(minuend, x)| Some((self.known(minuend)?, x)))?,
        };
        let minuend = self.constant(minuend.wrapping_add(c));
        Some(self.binary(Sub, minuend, x))
    }

    /// The constant `a - b`, where both are offsets from one value or symbol.
    pub(super) fn distance(&self, a: Value, b: Value) -> Option<u32> {
        let split = |value: Value| {
            let sum = open_definition(self.function, value).filter(|inst| inst.op == Op::Binary(Add));
            let parts = sum.and_then(|inst| Some((inst.args[0], self.known(inst.args[1])?)));
            parts.unwrap_or((value, 0))
        };
        if let (ValueDef::Address(x, first), ValueDef::Address(y, second)) =
            (self.function.values[a], self.function.values[b])
        {
            return (x == y).then_some(first.wrapping_sub(second) as u32);
        }
        let pairs = [((a, 0), (b, 0)), (split(a), (b, 0)), ((a, 0), split(b)), (split(a), split(b))];
        pairs.into_iter().find(|(x, y)| x.0 == y.0).map(|(x, y)| x.1.wrapping_sub(y.1))
    }

    /// The other operand of `value`, if that is `op` of `operand` and another.
    fn partner(&self, value: Value, op: BinaryOp, operand: Value) -> Option<Value> {
        let (x, y) = self.operands(value, op)?;
        if x == operand { Some(y) } else { (y == operand).then_some(x) }
    }

    fn subtract(&mut self, a: Value, b: Value) -> Option<Value> {
        if let Some(distance) = self.distance(a, b) {
            return Some(self.constant(distance));
        }
        if let Some(rest) = self.partner(a, Add, b) {
            return Some(rest);
        }
        if let Some((x, y)) = self.operands(b, Sub) {
            if x == a {
                return Some(y);
            } else if self.known(x) == Some(0) {
                return Some(self.binary(Add, a, y));
            }
        }
        if let Some((_, mask)) = self.with_constant(b, And).filter(|&(x, _)| x == a) {
            return Some(self.binary_constant(And, a, !mask));
        }
        match (self.known(a)?, self.with_constant(b, And), self.with_constant(b, Add)) {
            (u32::MAX, ..) => Some(self.binary_constant(Xor, b, u32::MAX)),
            (0, Some((x, 1)), _) if self.is_unshared(b) => {
                let top = self.binary_constant(Shl, x, 31);
                Some(self.binary_constant(Sar, top, 31))
            }
            (minuend, _, Some((x, c))) if self.is_unshared(b) => {
                let minuend = self.constant(minuend.wrapping_sub(c));
                Some(self.binary(Sub, minuend, x))
            }
            _ => None,
        }
    }

    fn multiply_constant(&mut self, a: Value, c: u32) -> Option<Value> {
        if c.is_power_of_two() {
            return Some(self.binary_constant(Shl, a, c.ilog2()));
        }
        if c == u32::MAX {
            let zero = self.constant(0);
            return Some(self.binary(Sub, zero, a));
        }
        let shifted = self.with_constant(a, Shl).map(|(x, count)| (x, eval::binary(Shl, 1, count)));
        let (x, factor) = self.with_constant(a, Mul).or(shifted)?;
        Some(self.binary_constant(Mul, x, factor.wrapping_mul(c)))
    }

    fn bitwise_constant(&mut self, op: BinaryOp, a: Value, c: u32) -> Option<Value> {
        if let (Xor, 1, Some(negated)) = (op, c, self.negation(a)) {
            return Some(self.compare(negated.0, negated.1, negated.2));
        }
        let (x, first) = self.with_constant(a, op)?;
        let merged = eval::binary(op, first, c);
        // Keeps a shared complement, which folds into its users.
        (self.is_unshared(a) || op != Xor || merged == 0).then(|| self.binary_constant(op, x, merged))
    }

    /// Rules for two computed operands, which are tried in both orders.
    fn commutative(&mut self, op: BinaryOp, a: Value, b: Value) -> Option<Value> {
        match (op, self.operands(b, Sub)) {
            (Xor, _) if a == b => return Some(self.constant(0)),
            (Add, _) if a == b => return Some(self.binary_constant(Shl, a, 1)),
            (Add, Some((x, y))) if y == a => return Some(x),
            (Add, Some((x, y))) if self.known(x) == Some(0) => return Some(self.binary(Sub, a, y)),
            _ => {}
        }
        match (op, self.partner(b, op, a)) {
            (Xor, Some(rest)) => return Some(rest),
            (And | Or, Some(_)) => return Some(b),
            _ => {}
        }
        if let (Some((x, left)), Some((y, right))) = (self.with_constant(a, Shl), self.with_constant(b, Shr))
            && op != And
            && x == y
            && left.checked_add(right) == Some(32)
        {
            return Some(self.binary_constant(Rotr, x, right));
        }
        self.is_unshared(a).then(|| self.reassociate(op, a, b))?
    }

    /// Regroups so that constants meet, and so that each operation has one shifted operand at most, which is free.
    fn reassociate(&mut self, op: BinaryOp, a: Value, b: Value) -> Option<Value> {
        let both = |inner: BinaryOp| {
            self.with_constant(a, inner).zip(self.with_constant(b, inner)).filter(|_| self.is_unshared(b))
        };
        if let Some(((x, first), (y, second))) = both(op).filter(|_| op == Add || op == Xor) {
            let joined = self.binary(op, x, y);
            return Some(self.binary_constant(op, joined, eval::binary(op, first, second)));
        }
        if let Some(((x, first), (y, second))) = both(Rotr).filter(|_| op != Add) {
            let aligned = self.binary_constant(Rotr, y, second.wrapping_sub(first) % 32);
            let joined = self.binary(op, x, aligned);
            return Some(self.binary_constant(Rotr, joined, first));
        }
        let is_shifted = |value| [Shl, Shr, Sar, Rotr].iter().any(|&shift| self.with_constant(value, shift).is_some());
        let (x, y) = self.operands(a, op).filter(|&(x, y)| is_shifted(x) && is_shifted(y))?;
        if is_shifted(b) || self.function.is_immediate(b) || !self.is_in_this_block(a) {
            return None;
        }
        let first = self.binary(op, b, x);
        Some(self.binary(op, first, y))
    }

    fn shift(&mut self, op: BinaryOp, a: Value, written: u32) -> Option<Value> {
        let count = if op == Rotr { written % 32 } else { (written & 255).min(if op == Sar { 31 } else { 32 }) };
        if count == 0 {
            return Some(a);
        }
        if op == Sar && self.bits[a].possible() >> 31 == 0 {
            return Some(self.binary_constant(Shr, a, count));
        }
        if count != written {
            return Some(self.binary_constant(op, a, count));
        }
        let InstData { op: Op::Binary(inner), ref args, .. } = *self.open(a)? else { return None };
        let (x, first) = (args[0], self.known(args[1])?);
        Some(match (inner, op) {
            _ if inner == op && first < 32 => self.binary_constant(op, x, first + count),
            (Shr | Sar, Shl) if first == count => self.binary_constant(And, x, !low_mask(count)),
            (Shl, Shr) if first == count => self.binary_constant(And, x, low_mask(32 - count)),
            (Shl, Sar) if first == count && count == 24 => self.build(Op::Unary(UnaryOp::SignExtend8), &[x], 1)[0],
            (Shl, Sar) if first == count && count == 16 => self.build(Op::Unary(UnaryOp::SignExtend16), &[x], 1)[0],
            (Mul, Shl) if self.is_unshared(a) => self.binary_constant(Mul, x, eval::binary(Shl, first, count)),
            _ => return None,
        })
    }

    pub(super) fn unary_rule(&mut self, op: UnaryOp, a: Value) -> Option<Value> {
        use UnaryOp::*;
        let width = match op {
            SignExtend8 => 8,
            SignExtend16 => 16,
            Clz => return None,
            Rbit | Bswap => return self.open(a).filter(|inst| inst.op == Op::Unary(op)).map(|inst| inst.args[0]),
        };
        if self.bits[a].zeros >> (width - 1) & 1 == 1 {
            return Some(self.binary_constant(And, a, low_mask(width)));
        }
        let is_extended = self.open(a).is_some_and(|inst| [Op::Unary(op), Op::Unary(SignExtend8)].contains(&inst.op));
        (is_extended || self.with_constant(a, Sar).is_some_and(|(_, count)| (32 - width..32).contains(&count)))
            .then_some(a)
    }

    /// Rules for operations with two results. None makes a long multiply out of anything else.
    pub(super) fn wide_rule(&mut self, inst: Inst) -> Option<Results> {
        let InstData { op, args, results, .. } = self.function.insts[inst].clone();
        let &[_, high] = &results[..] else { return None };
        // What a rule builds has no count of its uses yet.
        let is_low_only = self.depth == 1 && self.uses[high] == 0;
        let zero = self.constant(0);
        let largest = |index: usize| u64::from(self.bits[args[index]].possible());
        let rest_is_zero = |from: usize| args[from..].iter().all(|&arg| arg == zero);
        Some(match op {
            Op::AddCarry | Op::SubBorrow if rest_is_zero(1) => smallvec![args[0], zero],
            Op::AddCarry if rest_is_zero(2) && (is_low_only || (largest(0) + largest(1)) >> 32 == 0) => {
                smallvec![self.binary(Add, args[0], args[1]), zero]
            }
            Op::SubBorrow if rest_is_zero(2) && is_low_only => smallvec![self.binary(Sub, args[0], args[1]), zero],
            Op::MulWide { .. } if is_low_only || (largest(0) * largest(1)) >> 31 == 0 => {
                smallvec![self.binary(Mul, args[0], args[1]), zero]
            }
            Op::MulAccumulate { .. } if args[1] == zero => smallvec![args[2], args[3]],
            Op::MulAccumulate { signed } if rest_is_zero(2) => self.build(Op::MulWide { signed }, &args[..2], 2),
            Op::MulAddAdd if rest_is_zero(2) => self.build(Op::MulWide { signed: false }, &args[..2], 2),
            Op::MulAccumulate { .. } if is_low_only => {
                let product = self.binary(Mul, args[0], args[1]);
                smallvec![self.binary(Add, product, args[2]), self.undefined()]
            }
            _ => return None,
        })
    }
}
