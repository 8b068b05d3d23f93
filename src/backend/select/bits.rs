//! Bitwise operations, shifts, extensions and bit fields.

use super::Selector;
use super::usage::UseKind;
use crate::ir::{self, BinaryOp, Intrinsic, Size, UnaryOp, Value};
use crate::options::tuning;
use crate::target::{AluOp, Op, Operand, Reg, Shift, is_modified_immediate};

impl Selector<'_> {
    pub(super) fn bitwise(&mut self, op: BinaryOp, result: Value, a: Value, b: Value) {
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
        self.alu(op, result, a, b);
    }

    /// Masks by an extension or a bit-field instruction, where that is better than `and`.
    pub(super) fn mask(&mut self, result: Value, value: Value, mask: u32) -> bool {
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
            Some((x, count)) if count == u32::from(lsb) => Some(x),
            _ => (lsb == 0).then_some(value),
        };
        let y = match masked(inserted) {
            Some((y, mask)) if mask == !kept => shifted(y)?,
            _ => masked(shifted(inserted)?).filter(|&(_, mask)| mask == !kept >> lsb)?.0,
        };
        (!self.exact).then_some((Op::Insert { lsb, width }, [x, y]))
    }

    pub(super) fn shift(&mut self, shift: Shift, result: Value, value: Value, count: u32) {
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
        if self.usage[result].are_all(UseKind::Operand) && is_free && !tuning::AS_WRITTEN[self.options.level] {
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

/// The width of a mask of low bits.
fn low_mask_width(mask: u32) -> Option<u8> {
    (mask != 0 && mask != u32::MAX && mask & (mask + 1) == 0).then(|| mask.count_ones() as u8)
}

/// The position and width of a run of ones.
fn field(mask: u32) -> Option<(u8, u8)> {
    let lsb = mask.trailing_zeros();
    Some((lsb as u8, low_mask_width(mask.checked_shr(lsb)?)?))
}

fn extended_width(op: UnaryOp) -> u8 {
    if op == UnaryOp::SignExtend8 { 8 } else { 16 }
}
