//! Binary operations: their immediate and shifted operands, and what an addition can do on the way.

use super::Selector;
use crate::ir::{self, BinaryOp, Size, UnaryOp, Value};
use crate::options::tuning;
use crate::target::{AluOp, Op, Operand, Reg, Shift, fits_addition, is_modified_immediate, move_immediate};

impl Selector<'_> {
    /// A value as a flexible second operand, with its register if it has one.
    pub(super) fn flexible(&mut self, value: Value) -> (Operand, Option<Reg>) {
        match (self.source.as_constant(value), self.shifted[value]) {
            (Some(word), _) if is_modified_immediate(word) => (Operand::Imm(word), None),
            (_, Some((register, shift, amount))) => (Operand::Shifted(shift, amount), Some(register)),
            _ => (Operand::Reg, Some(self.register(value))),
        }
    }

    /// The second operand of `a op b`, and the registers that such an instruction reads.
    pub(super) fn alu_operands(&mut self, a: Value, b: Value) -> (Operand, Vec<Reg>) {
        let (first, (operand, second)) = (self.register(a), self.flexible(b));
        (operand, std::iter::once(first).chain(second).collect())
    }

    /// Whether a value had best be the second operand.
    pub(super) fn prefers_second(&self, value: Value, other: Value) -> bool {
        let rank = |value: Value| match (self.source.as_constant(value), self.shifted[value]) {
            (Some(word), _) if is_modified_immediate(word) => 4,
            // Of two shifts, one with other users may well be needed in a register anyway.
            (_, Some(_)) => 2 + u8::from(self.usage[value].count == 1),
            (Some(_), _) => 1,
            _ => 0,
        };
        rank(value) > rank(other)
    }

    pub(super) fn alu(&mut self, op: AluOp, result: Value, a: Value, b: Value) {
        let (operand, uses) = self.alu_operands(a, b);
        self.compute_from(result, Op::Alu(op, operand), &uses);
    }

    pub(super) fn binary(&mut self, op: BinaryOp, result: Value, mut a: Value, mut b: Value) {
        if op.is_commutative() && (self.prefers_second(a, b) || self.source.as_constant(a).is_some()) {
            std::mem::swap(&mut a, &mut b);
        }
        // A mask that no instruction can hold may still be a bit field.
        if let (BinaryOp::And, Some(mask)) = (op, self.source.as_constant(a))
            && self.mask(result, b, mask)
        {
            return;
        }
        let shift = match op {
            BinaryOp::Add | BinaryOp::Sub => return self.add(op == BinaryOp::Sub, result, a, b),
            BinaryOp::And | BinaryOp::Or | BinaryOp::Xor => return self.bitwise(op, result, a, b),
            BinaryOp::Mul => return self.multiply(result, a, b),
            BinaryOp::DivU => return self.compute(result, Op::Div { signed: false }, &[a, b]),
            BinaryOp::DivS => return self.compute(result, Op::Div { signed: true }, &[a, b]),
            BinaryOp::Shl => Shift::Lsl,
            BinaryOp::Shr => Shift::Lsr,
            BinaryOp::Sar => Shift::Asr,
            BinaryOp::Rotr => Shift::Ror,
        };
        match self.source.as_constant(b) {
            Some(count) => self.shift(shift, result, a, count),
            None => self.compute(result, Op::ShiftBy(shift), &[a, b]),
        }
    }

    fn add(&mut self, subtracts: bool, result: Value, a: Value, b: Value) {
        if self.add_bit(subtracts, result, a, b) || subtracts && self.subtract_halves(result, a, b) {
            return;
        }
        if let Some(word) = self.source.as_constant(b)
            && (subtracts || !self.fuses_with_constant(a))
        {
            let step = if subtracts { word.wrapping_neg() } else { word };
            let (near, far) = ((AluOp::Add, step), (AluOp::Sub, step.wrapping_neg()));
            let choices = if (step as i32) < 0 { [far, near] } else { [near, far] };
            if let Some((op, word)) = choices.into_iter().find(|&(_, word)| fits_addition(word)) {
                return self.compute(result, Op::Alu(op, Operand::Imm(word)), &[a]);
            }
            let is_product = self.absorbable(a, BinaryOp::Mul).is_some() || self.addable(a).is_some();
            if is_dearer_than_negated(step) && !is_product && self.shifted[a].is_none() {
                let uses = [self.register(a), self.word(step.wrapping_neg())];
                return self.compute_from(result, Op::Alu(AluOp::Sub, Operand::Reg), &uses);
            }
        }
        for (product, other) in [(b, a), (a, b)].into_iter().take(if subtracts { 1 } else { 2 }) {
            if let Some((x, y)) = self.absorbable(product, BinaryOp::Mul).filter(|&(x, y)| self.accumulates(x, y)) {
                return self.multiply_add(subtracts, result, [x, y], other);
            }
            if !subtracts && let Some((intrinsic, [x, y])) = self.addable(product) {
                return self.compute(result, Op::Intrinsic(intrinsic), &[x, y, other]);
            }
            if !subtracts && let Some((op, from)) = self.extension(product) {
                return self.compute(result, op, &[other, from]);
            }
        }
        if !subtracts && self.source.as_constant(b).is_some() && self.shifted[a].is_some() {
            return self.alu(AluOp::Add, result, b, a);
        }
        if subtracts && self.prefers_second(a, b) {
            return self.alu(AluOp::Rsb, result, b, a);
        }
        self.alu(if subtracts { AluOp::Sub } else { AluOp::Add }, result, a, b);
    }

    pub(super) fn keeps_constants(&self) -> bool {
        self.source.loops().depth(self.block) > 0 && !tuning::FOR_SIZE[self.options.level]
    }

    /// An extension that an addition can do on the way.
    fn extension(&self, value: Value) -> Option<(Op, Value)> {
        if !self.has_one_local_use(value) || self.exact || !self.options.target.dsp {
            return None;
        }
        let inst = self.source.definition(value)?;
        let (size, signed) = match (&inst.op, inst.args.get(1).and_then(|&mask| self.source.as_constant(mask))) {
            (ir::Op::Unary(UnaryOp::SignExtend8), _) => (Size::Byte, true),
            (ir::Op::Unary(UnaryOp::SignExtend16), _) => (Size::Half, true),
            (ir::Op::Binary(BinaryOp::And), Some(0xff)) => (Size::Byte, false),
            (ir::Op::Binary(BinaryOp::And), Some(0xffff)) => (Size::Half, false),
            _ => return None,
        };
        let is_free = self.shifted[inst.args[0]].is_some() || self.registers[value] == self.registers[inst.args[0]];
        (!is_free).then_some((Op::Extend { size, signed }, inst.args[0]))
    }
}

/// Whether a constant takes a load from the literal pool, or a wide move, where its negation does not.
pub fn is_dearer_than_negated(word: u32) -> bool {
    let cost = |word: u32| u8::from(word > 0xff) + u8::from(move_immediate(word).is_none());
    cost(word.wrapping_neg()) < cost(word)
}
