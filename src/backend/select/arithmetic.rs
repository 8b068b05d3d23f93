//! Integer arithmetic: immediates, shifted operands, bit fields and multiply-accumulate.

use super::Selector;
use crate::ir::{self, BinaryOp, Size, UnaryOp, Value};
use crate::options::tuning;
use crate::target::immediates::{fits_addition, is_modified_immediate};
use crate::target::{AluOp, Op, Operand, Reg, Shift};

/// A second operand, with its register if it has one.
pub type Flexible = (Operand, Option<Reg>);

/// The width of a mask of low bits.
fn low_mask_width(mask: u32) -> Option<u8> {
    (mask != 0 && mask != u32::MAX && mask & (mask + 1) == 0).then(|| mask.count_ones() as u8)
}

/// The position and width of a run of ones.
fn field(mask: u32) -> Option<(u8, u8)> {
    let lsb = mask.trailing_zeros();
    Some((lsb as u8, low_mask_width(mask.checked_shr(lsb)?)?))
}

pub fn operands(first: Reg, second: Option<Reg>) -> Vec<Reg> {
    std::iter::once(first).chain(second).collect()
}

impl Selector<'_> {
    pub(super) fn flexible(&mut self, value: Value) -> Flexible {
        match (self.source.as_constant(value), self.shifted[value]) {
            (Some(word), _) if is_modified_immediate(word) => (Operand::Imm(word), None),
            (_, Some((register, shift, amount))) => (Operand::Shifted(shift, amount), Some(register)),
            _ => (Operand::Reg, Some(self.register(value))),
        }
    }

    /// Whether a value had best be the second operand.
    pub(super) fn prefers_second(&self, value: Value, other: Value) -> bool {
        let rank = |value: Value| match (self.source.as_constant(value), self.shifted[value]) {
            (Some(word), _) if is_modified_immediate(word) => 4,
            // Of two shifts, one with other users may well be needed in a register anyway.
            (_, Some(_)) => 2 + u8::from(self.usage.count(value) == 1),
            (Some(_), _) => 1,
            _ => 0,
        };
        rank(value) > rank(other)
    }

    fn alu(&mut self, op: AluOp, result: Value, a: Value, b: Value) {
        let (first, (operand, second)) = (self.register(a), self.flexible(b));
        self.compute(result, Op::Alu(op, operand), &operands(first, second));
    }

    fn alu_immediate(&mut self, op: AluOp, result: Value, a: Value, word: u32) {
        let first = self.register(a);
        self.compute(result, Op::Alu(op, Operand::Imm(word)), &[first]);
    }

    pub(super) fn binary(&mut self, op: BinaryOp, result: Value, mut a: Value, mut b: Value) {
        if op.is_commutative() && (self.prefers_second(a, b) || self.source.as_constant(a).is_some()) {
            std::mem::swap(&mut a, &mut b);
        }
        let shift = match op {
            BinaryOp::Add | BinaryOp::Sub => return self.add(op == BinaryOp::Sub, result, a, b),
            BinaryOp::And | BinaryOp::Or | BinaryOp::Xor => return self.bitwise(op, result, a, b),
            BinaryOp::Mul => return self.multiply(result, a, b),
            BinaryOp::DivU | BinaryOp::DivS => {
                let uses = self.registers_of(&[a, b]);
                return self.compute(result, Op::Div { signed: op == BinaryOp::DivS }, &uses);
            }
            BinaryOp::Shl => Shift::Lsl,
            BinaryOp::Shr => Shift::Lsr,
            BinaryOp::Sar => Shift::Asr,
            BinaryOp::Rotr => Shift::Ror,
        };
        match self.source.as_constant(b) {
            Some(count) => self.shift(shift, result, a, count),
            None => {
                let uses = self.registers_of(&[a, b]);
                self.compute(result, Op::ShiftBy(shift), &uses);
            }
        }
    }

    fn add(&mut self, subtracts: bool, result: Value, a: Value, b: Value) {
        if let Some(word) = self.source.as_constant(b) {
            let step = if subtracts { word.wrapping_neg() } else { word };
            let (near, far) = ((AluOp::Add, step), (AluOp::Sub, step.wrapping_neg()));
            let choices = if (step as i32) < 0 { [far, near] } else { [near, far] };
            if let Some((op, word)) = choices.into_iter().find(|&(_, word)| fits_addition(word)) {
                return self.alu_immediate(op, result, a, word);
            }
        }
        for (product, other) in [(b, a), (a, b)].into_iter().take(if subtracts { 1 } else { 2 }) {
            if let Some((x, y)) = self.absorbable(product, BinaryOp::Mul).filter(|&(x, y)| self.accumulates(x, y)) {
                if !subtracts && let Some((op, [x, y])) = self.product_of_halves(x, y) {
                    let uses = self.registers_of(&[x, y, other]);
                    return self.compute(result, op, &uses);
                }
                let uses = self.registers_of(&[x, y, other]);
                return self.compute(result, if subtracts { Op::Mls } else { Op::Mla }, &uses);
            }
            if !subtracts && let Some((op, from)) = self.extension(product) {
                let uses = self.registers_of(&[other, from]);
                return self.compute(result, op, &uses);
            }
        }
        match subtracts {
            true if self.prefers_second(a, b) => self.alu(AluOp::Rsb, result, b, a),
            true => self.alu(AluOp::Sub, result, a, b),
            false => self.alu(AluOp::Add, result, a, b),
        }
    }

    /// Whether `mla` beats the product on its own and an addition.
    fn accumulates(&self, x: Value, y: Value) -> bool {
        let factor = self.source.as_constant(y).or(self.source.as_constant(x));
        let is_free = self.in_loop
            && !self.module.options.target.core().slow_multiplier
            && !tuning::FOR_SIZE[self.module.options.level];
        !self.exact
            && factor.is_none_or(|factor| !factor.is_power_of_two() && (is_free || shift_and_add(factor).is_none()))
    }

    /// An extension that an addition can do on the way.
    fn extension(&self, value: Value) -> Option<(Op, Value)> {
        if !self.has_one_local_use(value) || self.exact || !self.module.options.target.core().dsp {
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
        (!is_free).then_some((Op::Extend { size, signed, rotate: 0 }, inst.args[0]))
    }

    fn multiply(&mut self, result: Value, a: Value, b: Value) {
        match self.source.as_constant(b).map(|factor| (factor, shift_and_add(factor))) {
            Some((factor, _)) if factor.is_power_of_two() => self.shift(Shift::Lsl, result, a, factor.trailing_zeros()),
            Some((_, Some((op, amount)))) => {
                let register = self.register(a);
                self.compute(result, Op::Alu(op, Operand::Shifted(Shift::Lsl, amount)), &[register, register]);
            }
            _ => {
                let (op, factors) = self.product_of_halves(a, b).unwrap_or((Op::Mul, [a, b]));
                let uses = self.registers_of(&factors);
                self.compute(result, op, &uses);
            }
        }
    }

    /// A product of two signed halfwords, which needs neither of them extended first.
    fn product_of_halves(&self, a: Value, b: Value) -> Option<(Op, [Value; 2])> {
        let half = |value: Value| match self.source.definition(value).map(|inst| (&inst.op, &inst.args[..])) {
            Some((ir::Op::Unary(UnaryOp::SignExtend16), &[word])) => Some((word, false)),
            Some((ir::Op::Binary(BinaryOp::Sar), &[word, count])) => {
                (self.source.as_constant(count) == Some(16)).then_some((word, true))
            }
            _ => None,
        };
        let ((n, n_top), (m, m_top)) = (half(a)?, half(b)?);
        let saves = |half: Value, word: Value| self.registers[half] != self.registers[word];
        let pays = self.has_one_local_use(a) && self.has_one_local_use(b) && (saves(a, n) || saves(b, m));
        (pays && !self.exact && self.module.options.target.core().dsp)
            .then_some((Op::MulHalves { n_top, m_top }, [n, m]))
    }

    fn bitwise(&mut self, op: BinaryOp, result: Value, a: Value, b: Value) {
        let (plain, complemented) = match op {
            BinaryOp::And => (AluOp::And, Some(AluOp::Bic)),
            BinaryOp::Or => (AluOp::Orr, Some(AluOp::Orn)),
            _ => (AluOp::Eor, None),
        };
        if let Some(word) = self.source.as_constant(b) {
            if op == BinaryOp::Xor && word == u32::MAX {
                let (operand, register) = self.flexible(a);
                return self.compute(result, Op::Mvn(operand), register.as_slice());
            }
            if op == BinaryOp::And && self.mask(result, a, word) {
                return;
            }
            return match complemented {
                Some(op) if !is_modified_immediate(word) && is_modified_immediate(!word) => {
                    self.alu_immediate(op, result, a, !word)
                }
                _ => self.alu(plain, result, a, b),
            };
        }
        if op == BinaryOp::Or && !self.exact && (self.insert(result, a, b) || self.insert(result, b, a)) {
            return;
        }
        let complement = |(kept, value): (Value, Value)| {
            let (from, ones) = self.operands(value, BinaryOp::Xor)?;
            let is_complement = self.source.as_constant(ones) == Some(u32::MAX);
            (is_complement && self.usage.is_only_mask(value)).then_some((complemented?, kept, from))
        };
        let (op, a, b) = [(a, b), (b, a)].into_iter().find_map(complement).unwrap_or((plain, a, b));
        // Rotation commutes with bitwise operations, so one of two rotations can be left to the result's users.
        if let (Some((x, Shift::Ror, outer)), false) = (self.shifted[a], self.exact) {
            let inner = match self.shifted[b] {
                Some((y, Shift::Ror, amount)) => Some((y, amount)),
                None if op != plain && self.usage.is_only_operand(result) => Some((self.register(b), 0)),
                _ => None,
            };
            if let Some((y, amount)) = inner {
                let difference = amount.wrapping_sub(outer) % 32;
                let operand = if difference == 0 { Operand::Reg } else { Operand::Shifted(Shift::Ror, difference) };
                let unrotated = self.intermediate(Op::Alu(op, operand), &[x, y]);
                return self.shifted_result(result, unrotated, Shift::Ror, outer);
            }
        }
        self.alu(op, result, a, b);
    }

    /// Masks by an extension or a bit-field instruction, where that is better than `and`.
    fn mask(&mut self, result: Value, value: Value, mask: u32) -> bool {
        let fits = is_modified_immediate(mask) || is_modified_immediate(!mask);
        let (op, from) = match (low_mask_width(mask), self.shifted[value]) {
            (Some(width), Some((from, Shift::Lsr | Shift::Asr | Shift::Ror, lsb)))
                if lsb + width <= 32 && !self.exact =>
            {
                (Op::Extract { signed: false, lsb, width }, from)
            }
            (Some(8), _) => (Op::Extend { size: Size::Byte, signed: false, rotate: 0 }, self.register(value)),
            (Some(16), _) => (Op::Extend { size: Size::Half, signed: false, rotate: 0 }, self.register(value)),
            (Some(width), _) if !fits => (Op::Extract { signed: false, lsb: 0, width }, self.register(value)),
            _ => match field(!mask) {
                Some((lsb, width)) if !fits => (Op::Insert { lsb, width }, self.register(value)),
                _ => return false,
            },
        };
        self.compute(result, op, &[from]);
        true
    }

    /// `(x & ~field) | ((y << lsb) & field)`, in any of the ways in which the second half is written.
    fn insert(&mut self, result: Value, cleared: Value, inserted: Value) -> bool {
        let constant = |value: Value| self.source.as_constant(value);
        let masked =
            |value: Value| self.absorbable(value, BinaryOp::And).and_then(|(x, mask)| Some((x, constant(mask)?)));
        let shifted = |value: Value, lsb: u8| match self.operands(value, BinaryOp::Shl) {
            Some((x, count)) if constant(count) == Some(lsb.into()) => Some(x),
            _ => (lsb == 0).then_some(value),
        };
        let found = masked(cleared).and_then(|(x, kept)| {
            let (lsb, width) = field(!kept)?;
            let y = match masked(inserted) {
                Some((y, mask)) if mask == !kept => shifted(y, lsb)?,
                _ => masked(shifted(inserted, lsb)?).filter(|&(_, mask)| mask == !kept >> lsb)?.0,
            };
            Some((Op::Insert { lsb, width }, [x, y]))
        });
        let Some((op, values)) = found else { return false };
        let uses = self.registers_of(&values);
        self.compute(result, op, &uses);
        true
    }

    fn shift(&mut self, shift: Shift, result: Value, value: Value, count: u32) {
        let (mut from, mut count) = (self.register(value), count & 255);
        if let (Shift::Ror, Some((inner, Shift::Ror, amount))) = (shift, self.shifted[value]) {
            (from, count) = (inner, count + u32::from(amount));
        }
        let count = match shift {
            Shift::Ror => count % 32,
            Shift::Asr => count.min(31),
            _ => count,
        } as u8;
        let left =
            self.absorbable(value, BinaryOp::Shl).and_then(|(x, left)| Some((x, self.source.as_constant(left)?)));
        match (shift, count, left) {
            (_, 0, _) => self.registers[result] = Some(from),
            (_, 32.., _) => self.registers[result] = Some(self.word(0)),
            (Shift::Lsr | Shift::Asr, _, Some((x, left @ 1..32))) if left as u8 <= count && !self.exact => {
                let op = Op::Extract { signed: shift == Shift::Asr, lsb: count - left as u8, width: 32 - count };
                let from = self.register(x);
                self.compute(result, op, &[from]);
            }
            _ => self.shifted_result(result, from, shift, count),
        }
    }

    fn shifted_result(&mut self, result: Value, from: Reg, shift: Shift, amount: u8) {
        self.compute(result, Op::Mov(Operand::Shifted(shift, amount)), &[from]);
        if self.usage.is_only_operand(result) && !tuning::FOR_DEBUGGING[self.module.options.level] {
            self.shifted[result] = Some((from, shift, amount));
        }
    }

    pub(super) fn unary(&mut self, op: UnaryOp, result: Value, value: Value) {
        let size = if op == UnaryOp::SignExtend8 { Size::Byte } else { Size::Half };
        if self.source.definition(value).and_then(|load| self.signed_load(load)) == Some(size) {
            return self.registers[result] = self.registers[value];
        }
        let from = self.register(value);
        self.compute(result, Op::Extend { size, signed: true, rotate: 0 }, &[from]);
    }
}

/// `x * factor` as `x op (x << amount)`.
fn shift_and_add(factor: u32) -> Option<(AluOp, u8)> {
    let forms = [
        (AluOp::Add, factor.wrapping_sub(1)),
        (AluOp::Rsb, factor.wrapping_add(1)),
        (AluOp::Sub, 1u32.wrapping_sub(factor)),
    ];
    forms
        .into_iter()
        .find(|&(_, power)| power > 1 && power.is_power_of_two())
        .map(|(op, power)| (op, power.trailing_zeros() as u8))
}
