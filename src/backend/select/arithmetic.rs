//! Integer arithmetic: immediates, shifted operands, bit fields and multiply-accumulate.

use super::Selector;
use super::usage::UseKind;
use crate::ir::{self, BinaryOp, InstData, Intrinsic, Size, UnaryOp, Value};
use crate::options::tuning;
use crate::target::{
    AluOp, CompareOp, Cond, Inst, Op, Operand, Reg, Shift, fits_addition, is_modified_immediate, move_immediate,
};

/// The width of a mask of low bits.
fn low_mask_width(mask: u32) -> Option<u8> {
    (mask != 0 && mask != u32::MAX && mask & (mask + 1) == 0).then(|| mask.count_ones() as u8)
}

/// The position and width of a run of ones.
fn field(mask: u32) -> Option<(u8, u8)> {
    let lsb = mask.trailing_zeros();
    Some((lsb as u8, low_mask_width(mask.checked_shr(lsb)?)?))
}

impl Selector<'_> {
    /// A value as a flexible second operand, with its register if it has one.
    fn flexible(&mut self, value: Value) -> (Operand, Option<Reg>) {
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

    fn alu(&mut self, op: AluOp, result: Value, a: Value, b: Value) {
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
        if let Some(word) = self.source.as_constant(b)
            && (subtracts || !self.fuses_with_constant(a))
        {
            let step = if subtracts { word.wrapping_neg() } else { word };
            let (near, far) = ((AluOp::Add, step), (AluOp::Sub, step.wrapping_neg()));
            let choices = if (step as i32) < 0 { [far, near] } else { [near, far] };
            if let Some((op, word)) = choices.into_iter().find(|&(_, word)| fits_addition(word)) {
                return self.compute(result, Op::Alu(op, Operand::Imm(word)), &[a]);
            }
            if is_dearer_than_negated(step) && self.absorbable(a, BinaryOp::Mul).is_none() && self.shifted[a].is_none()
            {
                let uses = [self.register(a), self.word(step.wrapping_neg())];
                return self.compute_from(result, Op::Alu(AluOp::Sub, Operand::Reg), &uses);
            }
        }
        for (product, other) in [(b, a), (a, b)].into_iter().take(if subtracts { 1 } else { 2 }) {
            if let Some((x, y)) = self.absorbable(product, BinaryOp::Mul).filter(|&(x, y)| self.accumulates(x, y)) {
                return self.multiply_add(subtracts, result, [x, y], other);
            }
            if !subtracts && let Some((intrinsic, [x, y])) = self.high_product(product) {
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

    /// Whether a constant that is added to this product had best be in a register, so that one instruction
    /// does both. In a loop it may stay there, and if it does not, making it costs only what the addition would have.
    fn fuses_with_constant(&self, value: Value) -> bool {
        let is_product = self.absorbable(value, BinaryOp::Mul).is_some() && !self.options.target.core().slow_multiplier;
        is_product && self.keeps_constants()
    }

    pub(super) fn keeps_constants(&self) -> bool {
        self.source.loops().depth(self.block) > 0 && !tuning::FOR_SIZE[self.options.level]
    }

    fn multiply_add(&mut self, subtracts: bool, result: Value, [x, y]: [Value; 2], addend: Value) {
        let addend = self.register(addend);
        if let Some((op, [n, m])) = self.product_of_halves(x, y, subtracts) {
            return self.compute_from(result, op, &[n, m, addend]);
        }
        let (subtracts, m) = match self.source.as_constant(y) {
            Some(factor) if is_dearer_than_negated(factor) => (!subtracts, self.word(factor.wrapping_neg())),
            _ => (subtracts, self.register(y)),
        };
        let n = self.register(x);
        self.compute_from(result, if subtracts { Op::Mls } else { Op::Mla }, &[n, m, addend]);
    }

    /// The instruction that adds the upper part of a product to something, and its factors.
    fn high_product(&self, value: Value) -> Option<(Intrinsic, [Value; 2])> {
        let inst = self.source.definition(value)?;
        let found = match inst.op {
            ir::Op::Intrinsic(Intrinsic::Smulwb) => (Intrinsic::Smlawb, [inst.args[0], self.low_half(inst.args[1])]),
            ir::Op::MulWide { signed } if self.is_high_only(signed, &inst.results) => {
                (Intrinsic::Smmla, [inst.args[0], inst.args[1]])
            }
            _ => return None,
        };
        (self.has_one_local_use(value) && !self.exact).then_some(found)
    }

    fn is_high_only(&self, signed: bool, results: &[Value]) -> bool {
        signed && self.usage[results[0]].count == 0 && self.options.target.core().dsp
    }

    pub(super) fn long_multiply(&mut self, signed: bool, results: &[Value], args: &[Value]) {
        match self.is_high_only(signed, results) {
            true => self.plain(Op::Intrinsic(Intrinsic::Smmul), &results[1..], args),
            false => self.plain(Op::MulLong { signed }, results, args),
        }
    }

    /// Lowering compares signed pairs of words as unsigned ones whose sign bits are flipped. The flags give the signed
    /// order as well. Gives whether this subtraction of the high words ends such a comparison, which is then made.
    pub(super) fn compare_signed_pairs(&mut self, high: &InstData) -> bool {
        const SIGN: u32 = 1 << 31;
        let Some(low) = self.source.definition(high.args[2]).filter(|low| low.op == ir::Op::SubBorrow) else {
            return false;
        };
        let is_flipped = |&word: &Value| {
            self.source.as_constant(word).is_some() || matches!(self.by_constant(word, BinaryOp::Xor), Some((_, SIGN)))
        };
        let is_chain = low.results[1] == high.args[2] && self.source.as_constant(low.args[2]) == Some(0);
        let only_compares = [low, high].iter().all(|inst| self.usage[inst.results[0]].count == 0 && !inst.exact);
        if !is_chain
            || !only_compares
            || !self.has_one_local_use(high.args[2])
            || !high.args[..2].iter().all(is_flipped)
        {
            return false;
        }
        let (operand, uses) = self.alu_operands(low.args[0], low.args[1]);
        self.emit(Op::Compare(CompareOp::Cmp, operand), &[], &uses);
        let mut unflipped = |word: Value| match self.by_constant(word, BinaryOp::Xor) {
            Some((x, _)) => self.register(x),
            None => self.word(self.source.as_constant(word).unwrap_or_default() ^ SIGN),
        };
        let (uses, ignored) = ([unflipped(high.args[0]), unflipped(high.args[1])], self.temporary());
        self.push(Inst::new(Op::Alu(AluOp::Sbc, Operand::Reg), &[ignored], &uses).setting_flags());
        self.boolean_from_flags(high.results[1], Cond::Lt);
        true
    }

    /// A value with the same low half, which saves the extension that nothing else needs.
    pub(super) fn low_half(&self, value: Value) -> Value {
        match self.source.definition(value) {
            Some(inst) if inst.op == ir::Op::Unary(UnaryOp::SignExtend16) && self.has_one_local_use(value) => {
                inst.args[0]
            }
            _ => value,
        }
    }

    /// Whether `mla` beats the product on its own and an addition.
    fn accumulates(&self, x: Value, y: Value) -> bool {
        let factor = self.source.as_constant(y).or(self.source.as_constant(x));
        let is_free = self.keeps_constants() && !self.options.target.core().slow_multiplier;
        let needs_mul = |factor: u32| !factor.is_power_of_two() && (is_free || shift_and_add(factor).is_none());
        !self.exact && factor.is_none_or(needs_mul)
    }

    /// An extension that an addition can do on the way.
    fn extension(&self, value: Value) -> Option<(Op, Value)> {
        if !self.has_one_local_use(value) || self.exact || !self.options.target.core().dsp {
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

    fn multiply(&mut self, result: Value, a: Value, b: Value) {
        match self.source.as_constant(b).map(|factor| (factor, shift_and_add(factor))) {
            Some((factor, _)) if factor.is_power_of_two() => self.shift(Shift::Lsl, result, a, factor.trailing_zeros()),
            Some((_, Some((op, by)))) => self.compute(result, Op::Alu(op, Operand::Shifted(Shift::Lsl, by)), &[a, a]),
            _ => match self.product_of_halves(a, b, false) {
                Some((op, factors)) => self.compute_from(result, op, &factors),
                None => self.compute(result, Op::Mul, &[a, b]),
            },
        }
    }

    /// A product of two signed halfwords, where that saves extending or shifting one of them. Only a constant `b` can
    /// be `negated`.
    fn product_of_halves(&mut self, a: Value, b: Value, negated: bool) -> Option<(Op, [Reg; 2])> {
        // The word that holds the half, and whether that is its top.
        let half = |value: Value| match (&self.source.definition(value)?.op, self.by_constant(value, BinaryOp::Sar)) {
            (_, Some((word, 16))) if self.has_one_local_use(value) => Some((word, true)),
            (ir::Op::Unary(_), _) | (_, Some((_, 16..32))) => Some((self.low_half(value), false)),
            _ => None,
        };
        let saves = |value: Value| half(value).is_some_and(|(word, _)| self.registers[word] != self.registers[value]);
        if !saves(a) && !saves(b) || self.exact || !self.options.target.core().dsp {
            return None;
        }
        let (n, n_top) = half(a)?;
        let (m, m_top) = match self.source.as_constant(b) {
            Some(word) => {
                let factor = i16::try_from(if negated { word.wrapping_neg() } else { word } as i32).ok()?;
                (self.word((factor as u16).into()), false)
            }
            None if negated => return None,
            None => half(b).map(|(word, is_top)| (self.register(word), is_top))?,
        };
        Some((Op::MulHalves { n_top, m_top }, [self.register(n), m]))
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
                return self.compute_from(result, Op::Mvn(operand), register.as_slice());
            }
            if op == BinaryOp::And && self.mask(result, a, word) {
                return;
            }
            return match complemented {
                Some(op) if !is_modified_immediate(word) && is_modified_immediate(!word) => {
                    self.compute(result, Op::Alu(op, Operand::Imm(!word)), &[a])
                }
                _ => self.alu(plain, result, a, b),
            };
        }
        let insertion = if op == BinaryOp::Or { self.insertion(a, b).or_else(|| self.insertion(b, a)) } else { None };
        if let Some((op, values)) = insertion {
            return self.compute(result, op, &values);
        }
        let complement = |(kept, value): (Value, Value)| {
            let (from, ones) = self.by_constant(value, BinaryOp::Xor)?;
            (ones == u32::MAX && self.usage[value].are_all(UseKind::Mask)).then_some((complemented?, kept, from))
        };
        let (op, a, b) = [(a, b), (b, a)].into_iter().find_map(complement).unwrap_or((plain, a, b));
        // Rotation commutes with bitwise operations, so one of two rotations can be left to the result's users.
        if let (Some((x, Shift::Ror, outer)), false) = (self.shifted[a], self.exact) {
            let inner = match self.shifted[b] {
                Some((y, Shift::Ror, amount)) => Some((y, amount)),
                None if op != plain && self.usage[result].are_all(UseKind::Operand) => Some((self.register(b), 0)),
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
            (Some(width), Some((from, shift, lsb))) if shift != Shift::Lsl && lsb + width <= 32 && !self.exact => {
                (Op::Extract { signed: false, lsb, width }, from)
            }
            (Some(8), _) => (Op::Extend { size: Size::Byte, signed: false }, self.register(value)),
            (Some(16), _) => (Op::Extend { size: Size::Half, signed: false }, self.register(value)),
            (Some(width), _) if !fits => (Op::Extract { signed: false, lsb: 0, width }, self.register(value)),
            _ => match field(!mask) {
                Some((lsb, width)) if !fits => (Op::Insert { lsb, width }, self.register(value)),
                _ => return false,
            },
        };
        self.compute_from(result, op, &[from]);
        true
    }

    /// `(x & ~field) | ((y << lsb) & field)`, in any of the ways in which the second half is written.
    fn insertion(&self, cleared: Value, inserted: Value) -> Option<(Op, [Value; 2])> {
        let (x, kept) = self.absorbable_by_constant(cleared, BinaryOp::And)?;
        let (lsb, width) = field(!kept)?;
        let masked = |value: Value| self.absorbable_by_constant(value, BinaryOp::And);
        let shifted = |value: Value| match self.by_constant(value, BinaryOp::Shl) {
            Some((x, count)) if count == lsb.into() => Some(x),
            _ => (lsb == 0).then_some(value),
        };
        let y = match masked(inserted) {
            Some((y, mask)) if mask == !kept => shifted(y)?,
            _ => masked(shifted(inserted)?).filter(|&(_, mask)| mask == !kept >> lsb)?.0,
        };
        (!self.exact).then_some((Op::Insert { lsb, width }, [x, y]))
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
        if let Some((op, x)) = self.shifted_at_source(shift, value, count) {
            return self.compute(result, op, &[x]);
        }
        match (shift, count, self.absorbable_by_constant(value, BinaryOp::Shl)) {
            (_, 0, _) => self.registers[result] = Some(from),
            (_, 32.., _) => self.registers[result] = Some(self.word(0)),
            (Shift::Lsr | Shift::Asr, _, Some((x, left @ 1..32))) if left as u8 <= count && !self.exact => {
                let op = Op::Extract { signed: shift == Shift::Asr, lsb: count - left as u8, width: 32 - count };
                self.compute(result, op, &[x]);
            }
            _ => self.shifted_result(result, from, shift, count),
        }
    }

    /// One instruction for a shift together with the reversal or the extension that makes its operand.
    fn shifted_at_source(&self, shift: Shift, value: Value, count: u8) -> Option<(Op, Value)> {
        if !self.has_one_local_use(value) || self.exact {
            return None;
        }
        let inst = self.source.definition(value)?;
        let x = *inst.args.first()?;
        let is_half = || {
            let load = self.source.definition(x).filter(|load| load.op.is_load());
            load.and_then(|load| load.op.access()).is_some_and(|access| access.size == Size::Half)
        };
        let op = match (&inst.op, shift, count) {
            (ir::Op::Intrinsic(Intrinsic::Rev), Shift::Asr, 16) => Op::Intrinsic(Intrinsic::Revsh),
            (ir::Op::Intrinsic(Intrinsic::Rev), Shift::Ror, 16) => Op::Intrinsic(Intrinsic::Rev16),
            (ir::Op::Intrinsic(Intrinsic::Rev), Shift::Lsr, 16) if is_half() => Op::Intrinsic(Intrinsic::Rev16),
            (&ir::Op::Unary(op), Shift::Asr, 1..) if self.registers[value] != self.registers[x] => {
                let lsb = count.min(extended_width(op) - 1);
                Op::Extract { signed: true, lsb, width: extended_width(op) - lsb }
            }
            _ => return None,
        };
        Some((op, x))
    }

    fn shifted_result(&mut self, result: Value, from: Reg, shift: Shift, amount: u8) {
        self.compute_from(result, Op::Mov(Operand::Shifted(shift, amount)), &[from]);
        // A shifted operand makes an instruction wide, so for size a shift that several need is made once.
        let is_free = !tuning::FOR_SIZE[self.options.level] || self.usage[result].count == 1 || shift == Shift::Ror;
        if self.usage[result].are_all(UseKind::Operand) && is_free && !tuning::FOR_DEBUGGING[self.options.level] {
            self.shifted[result] = Some((from, shift, amount));
        }
    }

    pub(super) fn unary(&mut self, op: UnaryOp, result: Value, value: Value) {
        let size = if op == UnaryOp::SignExtend8 { Size::Byte } else { Size::Half };
        if self.source.definition(value).and_then(|load| self.signed_load(load)) == Some(size) {
            return self.registers[result] = self.registers[value];
        }
        let width = extended_width(op);
        let shifted = [BinaryOp::Shr, BinaryOp::Sar].into_iter().find_map(|op| self.absorbable_by_constant(value, op));
        match shifted {
            Some((x, lsb @ 1..32)) if lsb as u8 + width <= 32 && !self.exact => {
                self.compute(result, Op::Extract { signed: true, lsb: lsb as u8, width }, &[x])
            }
            _ => self.compute(result, Op::Extend { size, signed: true }, &[value]),
        }
    }
}

fn extended_width(op: UnaryOp) -> u8 {
    if op == UnaryOp::SignExtend8 { 8 } else { 16 }
}

/// Whether a constant takes a load from the literal pool, or a wide move, where its negation does not.
fn is_dearer_than_negated(word: u32) -> bool {
    let cost = |word: u32| u8::from(word > 0xff) + u8::from(move_immediate(word).is_none());
    cost(word.wrapping_neg()) < cost(word)
}

/// `x * factor` as `x op (x << amount)`.
fn shift_and_add(factor: u32) -> Option<(AluOp, u8)> {
    let (less, more) = (factor.wrapping_sub(1), factor.wrapping_add(1));
    let forms = [(AluOp::Add, less), (AluOp::Rsb, more), (AluOp::Sub, less.wrapping_neg())];
    let (op, power) = forms.into_iter().find(|&(_, power)| power > 1 && power.is_power_of_two())?;
    Some((op, power.trailing_zeros() as u8))
}
