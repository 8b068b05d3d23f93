//! What one instruction does to the state, and which of its operands an observer of time could learn.

use rustc_hash::FxHashMap;

use super::state::{FlagTaints, Meaning, PUBLIC, SECRET, State, Taint, Word};
use super::{Sink, Summary};
use crate::ir::{FloatOp, Precision, Size, Symbol};
use crate::target::{
    Address, AluOp, CallKind, Callee, CompareOp, Cond, Cpu, Flags, Inst, Op, Operand, Reg, Vfp, timing,
};

/// Runs the instructions of one procedure, and adds what they show to its summary.
pub struct Stepper<'a> {
    pub cpu: Cpu,
    pub callees: &'a FxHashMap<Symbol, Summary>,
    pub summary: Summary,
    /// The first way in which a secret is observed.
    pub leak: Option<Sink>,
}

impl Stepper<'_> {
    /// Executes an instruction whose condition holds.
    pub fn step(&mut self, inst: &Inst, state: &mut State) {
        let control = state.flags.read_by(inst.cond);
        let operands = state.taint_of(&inst.uses);
        if inst.record().time.varies_on(self.cpu.core()) {
            self.observe(Sink::VariableTime, control | operands);
        }
        match inst.op {
            Op::Branch(_) | Op::BranchIfZero(..) | Op::Table(_) | Op::Trap => {
                self.observe(Sink::Branch, control | operands)
            }
            Op::Call(callee, kind) | Op::Jump(callee, kind) => {
                self.observe(Sink::Branch, control);
                self.transfer(inst, callee, kind, state);
            }
            Op::Load { .. } | Op::LoadMultiple { .. } | Op::LoadExclusive(_) | Op::Literal(_) => {
                self.observe(Sink::Branch, control);
                self.load(inst, state);
            }
            Op::Store { .. } | Op::StoreMultiple { .. } | Op::StoreExclusive(_) | Op::Push => {
                self.observe(Sink::Branch, control);
                self.store(inst, state);
            }
            Op::Vfp(op) => self.float(inst, op, control, state),
            _ => compute(inst, control, state),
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

    fn transfer(&mut self, inst: &Inst, callee: Option<Callee>, kind: CallKind, state: &mut State) {
        let mut arguments = [PUBLIC; 16];
        for register in &inst.uses {
            arguments[register.index()] = state.core[register.index()].taint;
        }
        let (results, return_address) = match callee {
            Some(Callee::Public(symbol) | Callee::Linked(symbol)) => {
                let summary = self.callees.get(&symbol).copied().unwrap_or_default();
                let here = |taint: Taint| {
                    let sources = arguments.iter().enumerate().filter(|(register, _)| taint >> register & 1 != 0);
                    sources.fold(taint & SECRET, |taint, (_, argument)| taint | argument)
                };
                self.observe(Sink::Callee, here(summary.observed));
                let is_stored = kind == CallKind::Cmm && callee == Some(Callee::Public(symbol));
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
        if matches!(inst.op, Op::Jump(..)) {
            if return_address.meaning == Meaning::ReturnAddress {
                self.return_from(results);
            }
            return;
        }
        for register in (0..Reg::PC.0).map(Reg) {
            let is_stack_pointer = register == Reg::CMM_SP && matches!(kind, CallKind::Cmm | CallKind::Grow);
            if inst.defs.contains(&register) && !is_stack_pointer {
                state.core[register.index()] = Word::tainted(results[register.index()]);
            } else if kind.clobbers() & register.bit() != 0 && !is_stack_pointer {
                state.core[register.index()] = Word::default();
            }
        }
        if kind == CallKind::C {
            state.float[..16].fill(Word::default());
        }
        state.flags = FlagTaints::default();
    }

    /// Observes an access's address and moves its base. Gives the address, and the registers that are transferred.
    fn access<'i>(&mut self, inst: &'i Inst, is_load: bool, state: &mut State) -> (Word, &'i [Reg]) {
        let mode = match inst.op {
            Op::Load { address, .. } | Op::Store { address, .. } => address,
            Op::LoadMultiple { write_back: true } => Address::PostIndex(4 * (inst.defs.len() as i32 - 1)),
            Op::StoreMultiple { write_back: true } => Address::PostIndex(4 * (inst.uses.len() as i32 - 1)),
            Op::Push => Address::PreIndex(-4 * (inst.uses.len() as i32 - 1)),
            Op::Literal(_) => return (Word::default(), &inst.defs),
            _ => Address::Offset(0),
        };
        let (address_registers, stored) = inst.uses.split_at(if matches!(mode, Address::Indexed(_)) { 2 } else { 1 });
        self.observe(Sink::Address, state.taint_of(address_registers));
        let base = state.core[inst.uses[0].index()];
        let mut loaded = &inst.defs[..];
        if let Address::PreIndex(step) | Address::PostIndex(step) = mode {
            state.core[inst.uses[0].index()] = base.plus(step);
            loaded = &loaded[..loaded.len() - 1];
        }
        let address = match mode {
            Address::Offset(offset) | Address::PreIndex(offset) => base.plus(offset),
            Address::PostIndex(_) => base,
            Address::Indexed(_) => Word::default(),
        };
        (address, if is_load { loaded } else { stored })
    }

    fn load(&mut self, inst: &Inst, state: &mut State) {
        let (address, registers) = self.access(inst, true, state);
        for (register, offset) in registers.iter().zip((0..).step_by(4)) {
            let word = state.slot(address.plus(offset));
            state.core[register.index()] = match () {
                _ if inst.memory.secret => Word::tainted(SECRET),
                _ if is_spill(inst) || word.meaning == Meaning::ReturnAddress => word,
                _ => Word::default(),
            };
        }
    }

    fn store(&mut self, inst: &Inst, state: &mut State) {
        let (address, registers) = self.access(inst, false, state);
        for (register, offset) in registers.iter().zip((0..).step_by(4)) {
            let word = state.core[register.index()];
            let is_kept = is_spill(inst) || word.meaning == Meaning::ReturnAddress;
            match address.plus(offset).meaning {
                Meaning::Address(place) => state.set_slot(place, if is_kept { word } else { Word::default() }),
                _ if is_spill(inst) => state.forget_slots(),
                _ => {}
            }
        }
        if matches!(inst.op, Op::StoreExclusive(_)) {
            state.core[inst.defs[0].index()] = Word::default();
        }
    }

    fn float(&mut self, inst: &Inst, op: Vfp, control: Taint, state: &mut State) {
        let controlled = |word: Word| Word { taint: word.taint | control, ..word };
        match op {
            Vfp::FromCore(number) | Vfp::FromCorePair(number) => {
                for (index, register) in inst.uses.iter().enumerate() {
                    state.float[usize::from(number) * inst.uses.len() + index] =
                        controlled(state.core[register.index()]);
                }
            }
            Vfp::ToCore(number) | Vfp::ToCorePair(number) => {
                for (index, register) in inst.defs.iter().enumerate() {
                    state.core[register.index()] =
                        controlled(state.float[usize::from(number) * inst.defs.len() + index]);
                }
            }
            Vfp::Copy { d, m } => state.float[usize::from(d)] = controlled(state.float[usize::from(m)]),
            Vfp::Sign { d, m, .. } => {
                state.float[usize::from(d)] = Word::tainted(state.float[usize::from(m)].taint | control)
            }
            Vfp::Load { t, .. } | Vfp::Store { t, .. } => {
                self.observe(Sink::Address, state.core[inst.uses[0].index()].taint);
                if matches!(op, Vfp::Load { .. }) {
                    state.float[usize::from(t)] = Word::tainted(if inst.memory.secret { SECRET } else { control });
                }
            }
            Vfp::ReadStatus => state.core[inst.defs[0].index()] = Word::tainted(state.float_flags | control),
            Vfp::WriteStatus => state.float_flags = state.taint_of(&inst.uses) | control,
            Vfp::ReadFlags => state.flags = FlagTaints::all(state.float_flags | control),
            Vfp::Compute { op, precision, d, n, m } => {
                let other = if precision == Precision::Single { Precision::Double } else { Precision::Single };
                let (sources, from, to): (&[u8], _, _) = match op {
                    FloatOp::Add | FloatOp::Sub | FloatOp::Mul | FloatOp::Div => (&[n, m], precision, precision),
                    FloatOp::MulAdd => (&[d, n, m], precision, precision),
                    FloatOp::Eq | FloatOp::Lt | FloatOp::Le => (&[d, m], precision, precision),
                    FloatOp::Sqrt => (&[m], precision, precision),
                    FloatOp::FromInt => (&[m], Precision::Single, precision),
                    FloatOp::ToInt => (&[m], precision, Precision::Single),
                    FloatOp::Resize => (&[m], other, precision),
                };
                let singles = |number: u8, precision: Precision| {
                    let first = usize::from(number) * precision.words();
                    first..first + precision.words()
                };
                let read = sources.iter().flat_map(|&source| singles(source, from));
                let taint = read.fold(control, |taint, single| taint | state.float[single].taint);
                if inst.record().time.varies_on(self.cpu.core()) {
                    self.observe(Sink::VariableTime, taint);
                }
                if matches!(op, FloatOp::Eq | FloatOp::Lt | FloatOp::Le) {
                    state.float_flags = taint;
                } else {
                    state.float[singles(d, to)].fill(Word::tainted(taint));
                }
            }
        }
    }
}

/// Whether an access saves or restores whole registers for the compiler, pushes and pops included.
fn is_spill(inst: &Inst) -> bool {
    let is_narrow = matches!(inst.op, Op::Load { size, .. } | Op::Store { size, .. } if size < Size::Word);
    !is_narrow && (inst.memory.spill || inst.defs.last() == Some(&Reg::SP))
}

/// An instruction on core registers and flags alone.
fn compute(inst: &Inst, control: Taint, state: &mut State) {
    let first = inst.uses.first().map(|register| state.core[register.index()]).unwrap_or_default();
    // `sbc d, x, x` spreads the carry over a word, whatever x holds.
    let cancels = matches!(
        inst.op,
        Op::Alu(AluOp::Sbc | AluOp::Sub | AluOp::Eor, Operand::Reg) | Op::Compare(CompareOp::Cmp, Operand::Reg)
    ) && inst.uses[0] == inst.uses[1];
    let operands = if cancels { PUBLIC } else { state.taint_of(&inst.uses) };
    let mut result = match inst.op {
        Op::Secrecy { secret } => Word { taint: if secret { SECRET } else { PUBLIC }, ..first },
        Op::Mov(Operand::Reg) => first,
        Op::Alu(AluOp::Add, Operand::Imm(bytes)) => first.plus(bytes as i32),
        Op::Alu(AluOp::Sub, Operand::Imm(bytes)) => first.plus(bytes.wrapping_neg() as i32),
        Op::Alu(AluOp::Adc | AluOp::Sbc, _) => Word::tainted(operands | state.flags.read_by(Cond::Hs)),
        Op::System(_) => Word::default(),
        _ => Word::tainted(operands),
    };
    result.taint |= control;
    for register in &inst.defs {
        state.core[register.index()] = result;
    }
    if inst.flags == Flags::Set {
        match inst.op {
            Op::Alu(AluOp::Add | AluOp::Adc | AluOp::Sub | AluOp::Sbc | AluOp::Rsb, _)
            | Op::Compare(CompareOp::Cmp | CompareOp::Cmn, _) => state.flags = FlagTaints::all(result.taint),
            Op::Alu(_, Operand::Shifted(..)) | Op::Compare(_, Operand::Shifted(..)) => state.flags.carry = result.taint,
            Op::Mov(Operand::Shifted(..)) | Op::Mvn(Operand::Shifted(..)) | Op::ShiftBy(_) => {
                state.flags.carry = result.taint
            }
            _ => {}
        }
        state.flags.sign_and_zero = result.taint;
    }
}
