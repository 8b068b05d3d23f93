//! Everything that goes through the flags: comparisons, branches, selects and carries.

use smallvec::SmallVec;

use super::Selector;
use super::usage::UseKind;
use crate::backend::code::build;
use crate::ir::{self, BinaryOp, Comparison, InstData, Value, ValueDef};
use crate::target::timing::is_plain_move;
use crate::target::{
    AluOp, CompareOp, Cond, Flags, Inst, Intrinsic, Label, Op, Operand, Reg, Shift, is_modified_immediate,
    move_immediate,
};

/// What the flags say after the last instruction emitted.
#[derive(Default)]
pub struct KnownFlags {
    /// They are those of `cmp` on these.
    compared: Option<(Value, Value)>,
    /// Each of these values is not 0 exactly if its condition holds.
    truths: SmallVec<[(Value, Cond); 2]>,
}

fn condition_code(comparison: Comparison) -> Cond {
    match comparison {
        Comparison::Eq => Cond::Eq,
        Comparison::Ne => Cond::Ne,
        Comparison::LtU => Cond::Lo,
        Comparison::LeU => Cond::Ls,
        Comparison::GtU => Cond::Hi,
        Comparison::GeU => Cond::Hs,
        Comparison::LtS => Cond::Lt,
        Comparison::LeS => Cond::Le,
        Comparison::GtS => Cond::Gt,
        Comparison::GeS => Cond::Ge,
    }
}

/// The same test against the neighbouring constant, if there is one.
fn with_neighbour(comparison: Comparison, word: u32) -> Option<(Comparison, u32)> {
    use Comparison::*;
    let signed = |step: i32| (word as i32).checked_add(step).map(|word| word as u32);
    match comparison {
        Eq | Ne => None,
        LtU => Some((LeU, word.checked_sub(1)?)),
        GeU => Some((GtU, word.checked_sub(1)?)),
        LeU => Some((LtU, word.checked_add(1)?)),
        GtU => Some((GeU, word.checked_add(1)?)),
        LtS => Some((LeS, signed(-1)?)),
        GeS => Some((GtS, signed(-1)?)),
        LeS => Some((LtS, signed(1)?)),
        GtS => Some((GeS, signed(1)?)),
    }
}

impl Selector<'_> {
    pub(super) fn truth(&self, value: Value) -> Option<Cond> {
        self.flags.truths.iter().find(|(known, _)| *known == value).map(|&(_, cond)| cond)
    }

    /// The comparison behind a condition, where it is better to repeat that than to test its result.
    fn comparison(&self, value: Value) -> Option<(Comparison, Value, Value)> {
        let inst = self.source.definition(value)?;
        let ir::Op::Compare(comparison) = inst.op else { return None };
        self.usage[value].are_all(UseKind::Condition).then(|| (comparison, inst.args[0], inst.args[1]))
    }

    /// Looks through tests against zero: gives a value, and whether the condition is that it is zero.
    fn tested(&self, mut value: Value) -> (Value, bool) {
        let mut is_zero = false;
        while let Some((comparison @ (Comparison::Eq | Comparison::Ne), a, b)) = self.comparison(value)
            && self.source.as_constant(b) == Some(0)
        {
            (value, is_zero) = (a, is_zero ^ (comparison == Comparison::Eq));
        }
        (value, is_zero)
    }

    /// Sets the flags, and gives the condition that holds if the value is not 0.
    fn condition(&mut self, value: Value) -> Cond {
        let (value, is_zero) = self.tested(value);
        let cond = self.flags_for(value).unwrap_or_else(|| {
            self.plain(Op::Compare(CompareOp::Cmp, Operand::Imm(0)), &[], &[value]);
            Cond::Ne
        });
        self.flags.truths.push((value, cond));
        if is_zero { cond.negated() } else { cond }
    }

    /// As `condition`, if there is a better way than to compare the value with 0.
    fn flags_for(&mut self, value: Value) -> Option<Cond> {
        if let Some(cond) = self.truth(value) {
            return Some(cond);
        }
        if let Some((comparison, a, b)) = self.comparison(value) {
            return Some(self.compare(comparison, a, b));
        }
        // `cmp` gives the same Z as `teq`, and has a 16-bit form.
        let tests = [(CompareOp::Tst, BinaryOp::And), (CompareOp::Cmp, BinaryOp::Xor)];
        let (op, (a, b)) = tests.into_iter().find_map(|(test, op)| Some((test, self.absorbable(value, op)?)))?;
        let (a, b) = if self.prefers_second(a, b) { (b, a) } else { (a, b) };
        if self.source.as_constant(b).is_some_and(|word| !is_modified_immediate(word) || self.shifted[a].is_some()) {
            return None;
        }
        let (operand, uses) = self.alu_operands(a, b);
        self.emit(Op::Compare(op, operand), &[], &uses);
        Some(Cond::Ne)
    }

    fn compare(&mut self, mut comparison: Comparison, mut a: Value, mut b: Value) -> Cond {
        if self.prefers_second(a, b) || self.flags.compared == Some((b, a)) {
            (comparison, a, b) = (comparison.swapped(), b, a);
        }
        if self.flags.compared == Some((a, b)) {
            return condition_code(comparison);
        }
        let first = self.register(a);
        if let Some(word) = self.source.as_constant(b) {
            // The sign alone can come from the instruction that made the value.
            let sign = match (comparison, word) {
                (Comparison::LtS, 0) | (Comparison::LeS, u32::MAX) => Some(Cond::Mi),
                (Comparison::GeS, 0) | (Comparison::GtS, u32::MAX) => Some(Cond::Pl),
                _ => None,
            };
            let preferred = (comparison, if sign.is_some() { 0 } else { word });
            for (comparison, near) in [preferred].into_iter().chain(with_neighbour(comparison, word)) {
                let forms = [(CompareOp::Cmp, near), (CompareOp::Cmn, near.wrapping_neg())];
                if let Some((op, immediate)) = forms.into_iter().find(|&(_, word)| is_modified_immediate(word)) {
                    self.emit(Op::Compare(op, Operand::Imm(immediate)), &[], &[first]);
                    self.flags.compared = (near == word).then_some((a, b));
                    return sign.unwrap_or(condition_code(comparison));
                }
            }
        }
        let (operand, uses) = self.alu_operands(a, b);
        self.emit(Op::Compare(CompareOp::Cmp, operand), &[], &uses);
        self.flags.compared = Some((a, b));
        condition_code(comparison)
    }

    pub(super) fn branch(&mut self, condition: Value, target: Label) {
        let (value, is_zero) = self.tested(condition);
        if let Some(cond) = self.flags_for(value) {
            return self.push(build::branch(target).when(if is_zero { cond.negated() } else { cond }));
        }
        self.plain(Op::BranchIfZero(if is_zero { Cond::Eq } else { Cond::Ne }, target), &[], &[value]);
    }

    /// A comparison whose result is needed as a word.
    pub(super) fn boolean(&mut self, comparison: Comparison, inst: &InstData) {
        let (result, operand) = (inst.results[0], inst.args[0]);
        // The shorter forms do not leave the outcome in the flags.
        let is_word_only = self.usage[result].count == 1 && !self.exact && self.truth(operand).is_none();
        let cond = match (comparison, self.source.as_constant(inst.args[1])) {
            (Comparison::LtS, Some(0)) if is_word_only => {
                return self.compute(result, Op::Mov(Operand::Shifted(Shift::Lsr, 31)), &[operand]);
            }
            (Comparison::Eq, Some(0)) if is_word_only && self.is_only_in_register(operand) => {
                let word = self.register(operand);
                let zeros = self.intermediate(Op::Intrinsic(Intrinsic::Clz), &[word]);
                return self.compute_from(result, Op::Mov(Operand::Shifted(Shift::Lsr, 5)), &[zeros]);
            }
            (Comparison::Ne, Some(0)) => self.condition(inst.args[0]),
            (Comparison::Eq, Some(0)) => self.condition(inst.args[0]).negated(),
            _ => self.compare(comparison, inst.args[0], inst.args[1]),
        };
        self.boolean_from_flags(inst.results[0], cond);
    }

    /// Whether no instruction could give the flags for a value while making it, or in its place.
    fn is_only_in_register(&self, value: Value) -> bool {
        self.source.definition(value).is_none_or(|inst| inst.op.is_load() || inst.op.is_call())
    }

    pub(super) fn boolean_from_flags(&mut self, result: Value, cond: Cond) {
        let (zero, def) = (self.word(0), self.define(result));
        let inst = match cond {
            Cond::Hs => Inst::new(Op::Alu(AluOp::Adc, Operand::Reg), &[def], &[zero, zero]),
            Cond::Lo if !self.exact => Inst::new(Op::Alu(AluOp::Rsb, Operand::Imm(0)), &[def], &[self.borrow_mask()]),
            _ => Inst::new(Op::Mov(Operand::Imm(1)), &[def], &[zero]).when(cond),
        };
        self.push(inst);
        self.flags.truths.push((result, cond));
    }

    pub(super) fn conditional_move(&mut self, inst: &InstData) {
        let (mut cond, mut taken, mut kept) = (self.condition(inst.args[0]), inst.args[1], inst.args[2]);
        // The result takes over the kept value's register, and a loop's variable wants its own back.
        let is_param = |value: Value| matches!(self.source.values[value], ValueDef::Param(_));
        let is_secret = self.source.interface.secret_selections.contains(&inst.results[0]);
        let predicable = |value| self.predicable(value).filter(|(op, _)| !is_secret || is_plain_move(op));
        if predicable(taken).is_none() && (predicable(kept).is_some() || is_param(taken) && !is_param(kept)) {
            (cond, taken, kept) = (cond.negated(), kept, taken);
        }
        let (op, mut uses) = predicable(taken).unwrap_or_else(|| (Op::Mov(Operand::Reg), vec![self.register(taken)]));
        uses.push(self.register(kept));
        let def = self.define(inst.results[0]);
        self.push(Inst::new(op, &[def], &uses).when(cond));
    }

    /// The one instruction that makes a value, if it can as well run under a condition.
    fn predicable(&self, value: Value) -> Option<(Op, Vec<Reg>)> {
        if let Some(word) = self.source.as_constant(value) {
            return Some((move_immediate(word)?, Vec::new()));
        }
        let index = self.definitions.get(&self.registers[value]?)?;
        let inst = &self.out.blocks[self.block].nodes[*index].inst;
        let is_simple = matches!(inst.op, Op::Alu(..) | Op::Mov(_) | Op::Mvn(_) | Op::ShiftBy(_) | Op::Extend { .. });
        (is_simple && self.usage[value].count == 1 && !inst.reads_flags() && inst.flags == Flags::Keep)
            .then(|| (inst.op.clone(), inst.uses.to_vec()))
    }

    /// The processor's carry is the complement of a borrow.
    pub(super) fn with_carry(&mut self, inst: &InstData) {
        let adds = inst.op == ir::Op::AddCarry;
        let (a, b, carry) = (inst.args[0], inst.args[1], inst.args[2]);
        let (a, b) = if adds && self.prefers_second(a, b) { (b, a) } else { (a, b) };
        let carried = if adds { Cond::Hs } else { Cond::Lo };
        let has_carry = self.source.as_constant(carry) != Some(0);
        if has_carry && self.truth(carry) != Some(carried) {
            self.set_carry(carry, carried);
        }
        let (plain, carrying) = if adds { (AluOp::Add, AluOp::Adc) } else { (AluOp::Sub, AluOp::Sbc) };
        let ((operand, uses), outcome) = match self.signed_operands(inst) {
            Some(operands) => (operands, Cond::Lt),
            None if !adds && a == b && !inst.exact => ((Operand::Reg, vec![self.any_register(); 2]), carried),
            None => (self.alu_operands(a, b), carried),
        };
        if !adds && !has_carry && !inst.exact && self.usage[inst.results[0]].count == 0 {
            self.emit(Op::Compare(CompareOp::Cmp, operand), &[], &uses);
        } else {
            let (op, sum) = (if has_carry { carrying } else { plain }, self.define(inst.results[0]));
            self.push(Inst::new(Op::Alu(op, operand), &[sum], &uses).setting_flags());
        }
        self.boolean_from_flags(inst.results[1], outcome);
    }

    /// A signed comparison of two words arrives as the borrow of a subtraction with both sign bits flipped. The flags
    /// of the subtraction as it was tell the same.
    fn signed_operands(&mut self, inst: &InstData) -> Option<(Operand, Vec<Reg>)> {
        const SIGN_BIT: u32 = 1 << 31;
        let unflipped = |value: Value| match self.by_constant(value, BinaryOp::Xor)? {
            (word, SIGN_BIT) => Some(word),
            _ => None,
        };
        if inst.op != ir::Op::SubBorrow || inst.exact || self.usage[inst.results[0]].count > 0 {
            return None;
        }
        let [a, b] = [inst.args[0], inst.args[1]].map(|arg| (unflipped(arg), self.source.as_constant(arg)));
        let uses = match (a, b) {
            ((Some(a), _), (Some(b), _)) => self.registers_of(&[a, b]),
            ((Some(a), _), (_, Some(word))) => vec![self.register(a), self.word(word ^ SIGN_BIT)],
            ((_, Some(word)), (Some(b), _)) => vec![self.word(word ^ SIGN_BIT), self.register(b)],
            _ => return None,
        };
        Some((Operand::Reg, uses))
    }

    /// Makes `carried`, which is `Hs` or `Lo`, hold exactly if `carry` is not 0.
    fn set_carry(&mut self, carry: Value, carried: Cond) {
        let test = self.source.definition(carry).filter(|inst| inst.op == ir::Op::Compare(Comparison::Ne));
        let tested = test.filter(|inst| self.source.as_constant(inst.args[1]) == Some(0)).map(|inst| inst.args[0]);
        let word = tested.filter(|&word| self.registers[word].is_some()).unwrap_or(carry);
        if self.truth(word) == Some(carried) {
            return;
        }
        let (register, ignored) = (self.register(word), self.temporary());
        self.push(match carried {
            Cond::Hs => Inst::new(Op::Compare(CompareOp::Cmp, Operand::Imm(1)), &[], &[register]),
            _ => Inst::new(Op::Alu(AluOp::Rsb, Operand::Imm(0)), &[ignored], &[register]).setting_flags(),
        });
    }
}
