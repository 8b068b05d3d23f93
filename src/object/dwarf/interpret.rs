//! What one instruction does to the facts that a debugger can use.

use super::facts::{Fact, FactList, Holder, Immediate, KnownFacts, MOST_ALIASES};
use crate::backend::code::StackPosition::{Cmm, Machine};
use crate::backend::code::{Action, CallOrJump, MemoryAccess};
use crate::ir::Variable;
use crate::target::AluOp::{Add, Sub};
use crate::target::{CallKind, Constant, Inst, Op, Operand, Reg};

pub struct FactInterpreter<'a> {
    pub known: &'a mut KnownFacts,
    pub inst: &'a Inst,
    /// Of the instruction's item.
    pub index: u32,
    /// Whether it is known to be executed.
    pub is_certain: bool,
    pub with_variables: bool,
}

impl FactInterpreter<'_> {
    pub fn call(&mut self, call: CallOrJump) {
        let (cmm_sp, sp) = (self.known.address_in(Reg::CMM_SP), self.known.address_in(Reg::SP));
        // A Cmm callee may write `Sp[0]` and all below it.
        let is_exposed = |slot| cmm_sp.is_some_and(|top| (top.with_offset(i32::MIN)..=top).contains(&slot));
        self.known.retain(|holder, fact| match (holder, fact) {
            (Holder::Reg(Reg::CMM_SP), Fact::Address(_)) if call.keeps_cmm_sp() => true,
            // The stack may move.
            (_, Fact::Address(Cmm(_))) if call.keeps_cmm_sp() => false,
            (Holder::Reg(register), _) => call.kind.clobbers() & register.bit() == 0,
            (Holder::Immediate(_), _) => true,
            (Holder::Slot(Machine(offset)), _) if sp.is_some_and(|top| offset < top.offset()) => false,
            (Holder::Slot(slot), _) => call.kind != CallKind::Cmm || !is_exposed(slot),
        });
    }

    /// Of what is not understood here, the defs lose all their facts, which is safe.
    pub fn execute(&mut self, action: Action) {
        let Inst { op, defs, uses, .. } = self.inst;
        let mut results: Vec<FactList> = match *op {
            Op::Bind { variable, word } => return self.bind(variable, word),
            Op::Mov(Operand::Reg) | Op::Secrecy { .. } => vec![self.copy_of(Holder::Reg(uses[0]))],
            Op::Mov(Operand::Imm(word)) | Op::Literal(Constant::Word(word)) => vec![self.made(Immediate::Word(word))],
            Op::Mvn(Operand::Imm(word)) => vec![self.made(Immediate::Word(!word))],
            Op::Literal(Constant::Address(symbol, offset)) => vec![self.made(Immediate::Address(symbol, offset))],
            Op::Alu(..) => vec![self.stepped(uses[0], self.added())],
            _ => match action {
                Action::Memory(access) => self.access(access).unwrap_or_default(),
                Action::Compute | Action::Float(_) | Action::Branch | Action::CallOrJump(_) => Vec::new(),
            },
        };
        results.resize(defs.len(), FactList::new());
        for (&def, facts) in defs.iter().zip(&results) {
            self.known.write(Holder::Reg(def), facts, self.is_certain);
        }
    }

    /// A new low word must not be shown with the old high one.
    fn bind(&mut self, variable: Variable, word: u8) {
        let (fact, register) = (Fact::Variable(variable, word), self.inst.uses.first().copied());
        if word == 0 && !register.is_some_and(|own| self.known.facts_of(Holder::Reg(own)).contains(&fact)) {
            self.known.forget(Fact::Variable(variable, 1));
        }
        self.known.bind(fact, register);
    }

    /// The facts for a copy of a holder, which link the two for a variable that is bound to either.
    fn copy_of(&mut self, source: Holder) -> FactList {
        if self.with_variables && self.known.facts_of(source).is_empty() {
            self.known.forget(Fact::Copied(self.index, source));
            self.known.add(source, Fact::Copied(self.index, source));
        }
        self.known.facts_of(source)
    }

    /// The facts for a register that gets a constant, which some variables may be known to have.
    fn made(&self, immediate: Immediate) -> FactList {
        let mut facts = self.known.facts_of(Holder::Immediate(immediate));
        facts.push(Fact::Immediate(immediate));
        facts
    }

    /// What the instruction is known to add to its first use.
    fn added(&self) -> Option<i32> {
        let Op::Alu(op @ (Add | Sub), Operand::Reg) = self.inst.op else { return self.inst.added_constant() };
        let facts = self.known.facts_of(Holder::Reg(self.inst.uses[1]));
        let Immediate::Word(word) = facts.iter().find_map(|fact| fact.immediate())? else { return None };
        Some(if op == Add { word } else { word.wrapping_neg() } as i32)
    }

    /// The facts for the sum of a register and a step, which say something only if that is a stack address.
    fn stepped(&self, register: Reg, step: Option<i32>) -> FactList {
        let address = step.and_then(|step| Some(self.known.address_in(register)?.plus(step)));
        address.map(Fact::Address).into_iter().collect()
    }

    /// Gives the facts for the registers that are loaded from a stack, then for the base.
    fn access(&mut self, access: MemoryAccess) -> Option<Vec<FactList>> {
        let start = self.known.address_in(access.base)?.plus(access.offset?);
        if access.is_partial && !access.is_exclusive && !access.stored.is_empty() {
            self.known.write(Holder::Slot(start.with_offset(start.offset() & !3)), &[], true);
        }
        if access.is_partial || access.is_exclusive {
            return None;
        }
        let slot = |index: usize| Holder::Slot(start.plus(4 * index as i32));
        // The program may change its own slots through any pointer, so only the compiler's are trusted with variables.
        let is_private = self.inst.memory.spill;
        for (index, &register) in access.stored.iter().enumerate() {
            let mut facts = self.copy_of(Holder::Reg(register));
            facts.retain(|fact| match *fact {
                Fact::ReturnAddress | Fact::Saved(_) => true,
                Fact::Address(own) => is_private && self.known.addresses_beside(own).nth(MOST_ALIASES).is_none(),
                Fact::Immediate(_) | Fact::Copied(..) | Fact::Variable(..) | Fact::Value(_) => is_private,
            });
            self.known.write(slot(index), &facts, self.is_certain);
        }
        let load = |index| if is_private { self.copy_of(slot(index)) } else { self.known.facts_of(slot(index)) };
        let mut results: Vec<FactList> = (0..access.loaded.len()).map(load).collect();
        results.push(self.stepped(access.base, access.write_back));
        Some(results)
    }
}
