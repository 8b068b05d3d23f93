//! Arithmetic on a carry, a borrow or an unsigned comparison while it is still in the carry flag.
//!
//! ```text
//! 0 - (a < b)      cmp a, b; sbc d, r, r
//! x + carry        adc d, x, #0
//! x - borrow       sbc d, x, #0
//! ```
//!
//! A bit is the flag itself if its condition is `Hs`, and the flag's complement if that is `Lo`.

use super::Selector;
use super::usage::UseKind;
use crate::ir::{self, BinaryOp, Comparison, InstData, Value};
use crate::target::{AluOp, CompareOp, Cond, Inst, Op, Operand, Pseudo, Reg, is_modified_immediate};

/// One side of an unsigned `<`.
#[derive(Clone, Copy)]
enum Side {
    Value(Value),
    Word(u32),
}

impl Selector<'_> {
    /// Gives whether `a + b` or `a - b` takes a bit from the flags, and so has its instructions.
    pub(super) fn add_bit(&mut self, subtracts: bool, result: Value, a: Value, b: Value) -> bool {
        let constants = [a, b].map(|operand| self.source.as_constant(operand));
        match (subtracts, constants) {
            (true, [Some(0), _]) => self.is_bit(b) && self.spread(result, b, false),
            (false, [_, Some(u32::MAX)]) | (true, [_, Some(1)]) => self.is_bit(a) && self.spread(result, a, true),
            (true, _) => self.accumulate_bit(true, result, a, b),
            (false, _) => self.accumulate_bit(false, result, a, b) || self.accumulate_bit(false, result, b, a),
        }
    }

    /// The same for a selection between all ones and 0.
    pub(super) fn select_mask(&mut self, select: &InstData) -> bool {
        match [1, 2].map(|arm| self.source.as_constant(select.args[arm])) {
            [Some(u32::MAX), Some(0)] => self.spread(select.results[0], select.args[0], false),
            [Some(0), Some(u32::MAX)] => self.spread(select.results[0], select.args[0], true),
            _ => false,
        }
    }

    /// All ones if the carry flag is clear, and else 0.
    pub(super) fn borrow_mask(&mut self) -> Reg {
        let any = self.any_register();
        self.intermediate(Op::Alu(AluOp::Sbc, Operand::Reg), &[any, any])
    }

    /// For an instruction that subtracts a register from itself.
    pub(super) fn any_register(&mut self) -> Reg {
        self.constant_register(Pseudo::Undefined)
    }

    fn is_bit(&self, value: Value) -> bool {
        self.source.definition(value).is_some_and(|inst| match inst.op {
            ir::Op::AddCarry | ir::Op::SubBorrow => inst.results[1] == value,
            ref op => matches!(op, ir::Op::Compare(_)),
        })
    }

    /// Makes the result all ones where a condition holds, or where it `fails`.
    fn spread(&mut self, result: Value, condition: Value, fails: bool) -> bool {
        let direct = if fails { Cond::Hs } else { Cond::Lo };
        match self.in_carry(condition, direct) {
            None => return false,
            Some(cond) if cond == direct => {
                let any = self.any_register();
                self.compute_from(result, Op::Alu(AluOp::Sbc, Operand::Reg), &[any, any]);
            }
            Some(_) => {
                let mask = self.borrow_mask();
                self.compute_from(result, Op::Mvn(Operand::Reg), &[mask]);
            }
        }
        true
    }

    fn accumulate_bit(&mut self, subtracts: bool, result: Value, total: Value, bit: Value) -> bool {
        let (plain, op, direct) =
            if subtracts { (BinaryOp::Sub, AluOp::Sbc, Cond::Lo) } else { (BinaryOp::Add, AluOp::Adc, Cond::Hs) };
        let cond = if self.is_bit(bit) { self.in_carry(bit, direct) } else { None };
        // What an addition can do on the way to a product or a shift, it had best go on doing.
        let is_ordinary = |value| self.shifted[value].is_none() && self.absorbable(value, BinaryOp::Mul).is_none();
        let inner = self.absorbable(total, plain).filter(|&(x, y)| {
            let is_held = self.source.as_constant(y).is_none_or(is_modified_immediate);
            let is_computed = self.registers[total].is_some() && !self.is_bit(x) && !self.is_bit(y);
            is_held && is_computed && is_ordinary(x) && self.absorbable(y, BinaryOp::Mul).is_none()
        });
        match (cond, inner) {
            (Some(cond), Some((x, y))) if cond == direct => self.alu(op, result, x, y),
            (Some(cond), None) if cond == direct => self.compute(result, Op::Alu(op, Operand::Imm(0)), &[total]),
            (Some(Cond::Lo), _) => {
                let uses = [self.register(total), self.borrow_mask()];
                self.compute_from(result, Op::Alu(AluOp::Sub, Operand::Reg), &uses);
            }
            _ => return false,
        }
        true
    }

    /// Brings a condition into the carry flag, and gives `Hs` or `Lo`: `wanted` if there is a choice.
    fn in_carry(&mut self, condition: Value, wanted: Cond) -> Option<Cond> {
        let known = self.truth(condition).filter(|cond| matches!(cond, Cond::Hs | Cond::Lo) && !self.exact);
        let may_repeat = self.has_one_local_use(condition) || self.usage[condition].are_all(UseKind::Condition);
        let below = self.as_below(condition, wanted).filter(|_| may_repeat && !self.exact);
        let Some((x, y, cond)) =
            below.filter(|&(.., cond)| known.is_none_or(|known| known != wanted && cond == wanted))
        else {
            return known;
        };
        let mut register = |side| match side {
            Side::Value(value) => self.register(value),
            Side::Word(word) => self.word(word),
        };
        let (first, second) = (register(x), register(y));
        match (x, y) {
            (_, Side::Word(word)) if is_modified_immediate(word) => {
                self.emit(Op::Compare(CompareOp::Cmp, Operand::Imm(word)), &[], &[first]);
            }
            (Side::Word(word), _) if is_modified_immediate(word) => {
                let ignored = self.temporary();
                self.push(Inst::new(Op::Alu(AluOp::Rsb, Operand::Imm(word)), &[ignored], &[second]).setting_flags());
            }
            (Side::Value(x), Side::Value(y)) => {
                let (operand, uses) = self.alu_operands(x, y);
                self.emit(Op::Compare(CompareOp::Cmp, operand), &[], &uses);
            }
            _ => self.emit(Op::Compare(CompareOp::Cmp, Operand::Reg), &[], &[first, second]),
        }
        Some(cond)
    }

    /// The `x` and `y` of the subtraction whose carry flag tells a comparison's outcome, and the condition for that.
    fn as_below(&self, condition: Value, wanted: Cond) -> Option<(Side, Side, Cond)> {
        let inst = self.source.definition(condition).filter(|inst| !inst.exact)?;
        let ir::Op::Compare(comparison) = inst.op else { return None };
        let side =
            |index: usize| self.source.as_constant(inst.args[index]).map_or(Side::Value(inst.args[index]), Side::Word);
        // A comparison that only serves as a condition has no register.
        if inst.args.iter().any(|&arg| self.is_bit(arg)) {
            return None;
        }
        let (x, y, cond) = match (comparison, side(0), side(1)) {
            (Comparison::LtU, a, b) => (a, b, Cond::Lo),
            (Comparison::GeU, a, b) => (a, b, Cond::Hs),
            (Comparison::GtU, a, b) | (Comparison::Ne, a, b @ Side::Word(0)) => (b, a, Cond::Lo),
            (Comparison::LeU, a, b) | (Comparison::Eq, a, b @ Side::Word(0)) => (b, a, Cond::Hs),
            _ => return None,
        };
        // `x < c` is the opposite of `c - 1 < x`.
        Some(match (x, y) {
            (_, Side::Word(word @ 1..)) if cond != wanted => (Side::Word(word - 1), x, wanted),
            (Side::Word(word), _) if cond != wanted && word < u32::MAX => (y, Side::Word(word + 1), wanted),
            _ => (x, y, cond),
        })
    }
}
