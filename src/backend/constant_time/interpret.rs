//! What one instruction does to the state, and which of its operands an observer of time could learn.

use std::fmt;

use rustc_hash::FxHashMap;

use super::state::{FlagTaints, Meaning, PUBLIC, SECRET, Tagged, Taint, TaintState};
use crate::backend::code::{Action, CallOrJump, MemoryAccess};
use crate::ir::Symbol;
use crate::target::AluOp::{Adc, Add, Eor, Rsb, Sbc, Sub};
use crate::target::CompareOp::{Cmn, Cmp};
use crate::target::{CallKind, Callee, Cond, Cpu, Flags, Inst, Intrinsic, Op, Operand, Reg, Vfp, registers, timing};

/// A use of a value that shows in a program's timing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sink {
    Branch,
    Address,
    CallTarget,
    VariableTime,
    /// The condition of an instruction that is more than a plain move.
    Predicate,
    /// Any of those, inside a procedure that is called.
    Callee,
}

impl fmt::Display for Sink {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let how = match self {
            Sink::Branch => "decides which instructions run",
            Sink::Address => "is part of an address",
            Sink::CallTarget => "decides where a call goes",
            Sink::VariableTime => "reaches an instruction whose time depends on its data",
            Sink::Predicate => "is the condition of an instruction that is more than a plain move",
            Sink::Callee => "is passed to a procedure whose time depends on it",
        };
        write!(out, "in the machine code, a secret {how}")
    }
}

/// What a procedure does with the registers that it is entered with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TaintSummary {
    /// Those that reach a sink.
    observed: Taint,
    /// What each register is computed from at a return.
    results: [Taint; 16],
}

/// Runs the instructions of one procedure, and adds what they show to its summary.
pub struct TaintInterpreter<'a> {
    pub cpu: Cpu,
    pub callees: &'a FxHashMap<Symbol, TaintSummary>,
    pub summary: TaintSummary,
    /// The first way in which a secret is observed.
    pub leak: Option<Sink>,
}

impl TaintInterpreter<'_> {
    /// Executes an instruction whose condition holds.
    pub fn execute(&mut self, inst: &Inst, action: Action, state: &mut TaintState) {
        let control = state.flags.read_by(inst.cond);
        let operands = state.taint_of(&inst.uses);
        if inst.record().time.varies_on(self.cpu.core()) {
            self.observe(Sink::VariableTime, control | operands);
        }
        if matches!(action, Action::CallOrJump(_) | Action::Memory(_)) {
            self.observe(Sink::Branch, control);
        }
        match action {
            Action::Branch => self.observe(Sink::Branch, control | operands),
            Action::CallOrJump(transfer) => self.transfer(inst, transfer, state),
            Action::Memory(access) => self.access(inst, access, state),
            Action::Float(op) => self.float(inst, op, control, state),
            Action::Compute => compute(inst, control, state),
        }
        if !timing::is_plain_move(&inst.op) {
            self.observe(Sink::Predicate, control);
        }
        if inst.defs.contains(&Reg::PC) {
            let target = state.core[Reg::PC.index()];
            self.observe(Sink::CallTarget, target.taint);
            if target.meaning == Meaning::ReturnAddress {
                self.return_from(state.core.map(|word| word.taint));
            }
        }
    }

    fn observe(&mut self, sink: Sink, taint: Taint) {
        self.summary.observed |= taint & !SECRET;
        if taint & SECRET != 0 {
            self.leak.get_or_insert(sink);
        }
    }

    fn return_from(&mut self, registers: [Taint; 16]) {
        self.summary.results.iter_mut().zip(registers).for_each(|(result, taint)| *result |= taint);
    }

    fn transfer(&mut self, inst: &Inst, transfer: CallOrJump, state: &mut TaintState) {
        let mut arguments = [PUBLIC; 16];
        for register in &inst.uses {
            arguments[register.index()] = state.core[register.index()].taint;
        }
        let (results, return_address) = match transfer.symbol() {
            Some(symbol) => {
                let summary = self.callees.get(&symbol).copied().unwrap_or_default();
                let here = |taint: Taint| {
                    let sources = arguments.iter().enumerate().filter(|(register, _)| taint >> register & 1 != 0);
                    sources.fold(taint & SECRET, |taint, (_, argument)| taint | argument)
                };
                self.observe(Sink::Callee, here(summary.observed));
                let is_stored = transfer.kind == CallKind::Cmm && transfer.callee == Some(Callee::Public(symbol));
                let link =
                    if is_stored { state.slot(state.core[Reg::CMM_SP.index()]) } else { state.core[Reg::LR.index()] };
                (summary.results.map(here), link)
            }
            None => {
                let target = state.core[inst.uses[inst.uses.len() - 1].index()];
                self.observe(Sink::CallTarget, target.taint);
                (if target.meaning == Meaning::ReturnAddress { arguments } else { [PUBLIC; 16] }, target)
            }
        };
        if !transfer.is_call {
            if return_address.meaning == Meaning::ReturnAddress {
                self.return_from(results);
            }
            return;
        }
        let kept = if transfer.keeps_cmm_sp() { Reg::CMM_SP.bit() } else { 0 };
        for register in registers((inst.writes() | transfer.kind.clobbers()) & !kept) {
            let taint = if inst.defs.contains(&register) { results[register.index()] } else { PUBLIC };
            state.core[register.index()] = Tagged::tainted(taint);
        }
        if transfer.kind == CallKind::C {
            state.float[..16].fill(Tagged::default());
        }
        state.flags = FlagTaints::default();
    }

    /// Memory holds a secret only where a load says so, or where the compiler has saved a register.
    fn access(&mut self, inst: &Inst, access: MemoryAccess, state: &mut TaintState) {
        let base = state.core[access.base.index()];
        self.observe(Sink::Address, base.taint | state.taint_of(access.index.as_slice()));
        let address =
            |word: usize| access.offset.map_or(Tagged::default(), |offset| base.plus(offset + 4 * word as i32));
        let is_push_or_pop = inst.defs.last() == Some(&Reg::SP);
        let is_spill = !access.is_partial && (inst.memory.spill || is_push_or_pop);
        let followed =
            |word: Tagged| if is_spill || word.meaning == Meaning::ReturnAddress { word } else { Tagged::default() };
        for (index, register) in access.stored.iter().enumerate() {
            match address(index).meaning {
                Meaning::Address(slot) => state.set_slot(slot, followed(state.core[register.index()])),
                _ if is_spill => state.forget_slots(),
                _ => {}
            }
        }
        // After the loaded registers comes the base that is written back, or else the public status of a `strex`.
        for register in &inst.defs[access.loaded.len()..] {
            state.core[register.index()] = access.write_back.map_or(Tagged::default(), |step| base.plus(step));
        }
        for (index, register) in access.loaded.iter().enumerate() {
            state.core[register.index()] =
                if inst.memory.secret { Tagged::tainted(SECRET) } else { followed(state.slot(address(index))) };
        }
    }

    fn float(&mut self, inst: &Inst, op: Vfp, control: Taint, state: &mut TaintState) {
        let (reads, writes) = op.reads_and_writes();
        let numbers = |set: u32| (0..32).filter(move |number| set >> number & 1 != 0);
        let taint = numbers(reads).fold(control, |taint, number| taint | state.float[number].taint);
        if inst.record().time.varies_on(self.cpu.core()) {
            self.observe(Sink::VariableTime, taint);
        }
        let mut write = |taint: Taint| numbers(writes).for_each(|number| state.float[number] = Tagged::tainted(taint));
        let controlled = |word: Tagged| Tagged { taint: word.taint | control, ..word };
        match op {
            Vfp::Compute { .. } if writes == 0 => state.float_flags = taint,
            Vfp::Compute { .. } | Vfp::Sign { .. } => write(taint),
            Vfp::Load { .. } | Vfp::Store { .. } => {
                write(if inst.memory.secret { SECRET } else { control });
                self.observe(Sink::Address, state.taint_of(&inst.uses));
            }
            Vfp::FromCore(_) | Vfp::FromCorePair(_) => {
                for (number, register) in numbers(writes).zip(&inst.uses) {
                    state.float[number] = controlled(state.core[register.index()]);
                }
            }
            Vfp::ToCore(_) | Vfp::ToCorePair(_) => {
                for (register, number) in inst.defs.iter().zip(numbers(reads)) {
                    state.core[register.index()] = controlled(state.float[number]);
                }
            }
            Vfp::Copy { d, m } => state.float[usize::from(d)] = controlled(state.float[usize::from(m)]),
            Vfp::ReadStatus => state.core[inst.defs[0].index()] = Tagged::tainted(state.float_flags | control),
            Vfp::WriteStatus => state.float_flags = state.taint_of(&inst.uses) | control,
            Vfp::ReadFlags => state.flags = FlagTaints::all(state.float_flags | control),
        }
    }
}

/// An instruction on core registers and flags alone. Unless more is known, each result depends on every operand.
fn compute(inst: &Inst, control: Taint, state: &mut TaintState) {
    let first = inst.uses.first().map(|register| state.core[register.index()]).unwrap_or_default();
    // `sbc d, x, x` spreads the carry over a word, whatever x holds.
    let subtracts = matches!(inst.op, Op::Alu(Sbc | Sub | Eor, Operand::Reg) | Op::Compare(Cmp, Operand::Reg));
    let cancels = subtracts && inst.uses[0] == inst.uses[1];
    let operands = if cancels { PUBLIC } else { state.taint_of(&inst.uses) };
    let mut result = match inst.op {
        Op::Secrecy { secret } => Tagged { taint: if secret { SECRET } else { PUBLIC }, ..first },
        Op::Mov(Operand::Reg) => first,
        Op::Alu(Adc | Sbc, _) => Tagged::tainted(operands | state.flags.read_by(Cond::Hs)),
        Op::System(_) => Tagged::default(),
        _ => inst.added_constant().map_or(Tagged::tainted(operands), |bytes| first.plus(bytes)),
    };
    result.taint |= control;
    // The low word of a long sum does not depend on the high word that is added.
    let is_long_sum = match inst.op {
        Op::Intrinsic(intrinsic) => intrinsic.accumulators() == 2 && intrinsic != Intrinsic::Umaal,
        ref op => matches!(op, Op::MlaLong { .. }),
    };
    let low = is_long_sum.then(|| Tagged::tainted(first.taint | state.taint_of(&inst.uses[2..]) | control));
    for register in &inst.defs {
        state.core[register.index()] = result;
    }
    if let Some(low) = low {
        state.core[inst.defs[0].index()] = low;
    }
    if inst.flags == Flags::Set {
        let taint = result.taint;
        match inst.op {
            Op::Alu(Add | Adc | Sub | Sbc | Rsb, _) | Op::Compare(Cmp | Cmn, _) => state.flags = FlagTaints::all(taint),
            Op::Alu(_, Operand::Shifted(..)) | Op::Compare(_, Operand::Shifted(..)) => state.flags.carry = taint,
            Op::Mov(Operand::Shifted(..)) | Op::Mvn(Operand::Shifted(..)) | Op::ShiftBy(_) => state.flags.carry = taint,
            Op::Alu(..) | Op::Compare(..) | Op::Mov(_) | Op::Mvn(_) | Op::Mul => {}
            // Any other may set the carry and the overflow, or keep them.
            _ => state.flags = FlagTaints::all(state.flags.carry | state.flags.overflow | taint),
        }
        state.flags.sign_and_zero = taint;
    }
}
