//! The gcptr variables that live across a `call` become extra arguments and results of it.
//!
//! Which those are is known only when the whole procedure has been lowered. So each such call ends its block, where
//! a variable can still be given a new value that the reads after the call will see. To the optimiser that value is
//! unrelated to the old one, so it cannot keep a derived address across a collection.

use super::lowerer::{Lowerer, SsaVar};
use crate::base::{Diagnostic, Span};
use crate::front::check::Local;
use crate::ir::{Inst, Op, Size, Value, ValueDef};

impl Lowerer<'_, '_> {
    /// A collector must not meet garbage in a gcptr that only some paths set.
    pub fn clear_gc_variables(&mut self) {
        let null = self.function.constant(0);
        for &variable in &self.gc_variables {
            self.ssa.define(self.block, SsaVar::Word(variable, 0), null);
        }
    }

    /// Marks the load, if any, whose word is taken as a gcptr.
    pub fn note_gcptr_load(&mut self, word: Value) {
        let ValueDef::Result(inst) = self.function.values[word] else { return };
        let Some(access) = self.function.insts[inst].op.access_mut() else { return };
        access.root = true;
    }

    /// Marks the stores of a gcptr among the instructions made since `first`.
    pub fn note_gcptr_stores(&mut self, first: Inst, word: Value) {
        self.note_gcptr_load(word);
        for inst in (first.as_u32()..self.function.insts.next_key().as_u32()).map(Inst::from_u32) {
            let inst = &mut self.function.insts[inst];
            if let Op::Store(access) | Op::XStore(access) = &mut inst.op {
                access.root |= inst.args[1] == word && access.size == Size::Word;
            }
        }
    }

    /// Ends the block after the call that has just been made, so that `add_roots` can redefine variables there.
    pub fn split_after_call(&mut self, call: Inst, span: Span) {
        if !self.gc_variables.is_empty() {
            let after = self.function.add_block();
            self.calls_before[after] = Some((call, self.block));
            self.goto_then(after, after, span);
        }
    }

    pub fn add_roots(&mut self) {
        if self.gc_variables.is_empty() {
            return;
        }
        let cfg = self.function.cfg();
        for &variable in &self.gc_variables {
            let (slot, live_in) = (SsaVar::Word(variable, 0), self.facts.live_in(Local::Variable(variable), &cfg));
            let null = self.function.constant(0);
            for &point in live_in.iter().filter(|&&block| self.entered_labels[block].is_some()) {
                self.ssa.define(point, slot, null);
            }
            for (next, (call, block)) in live_in.into_iter().filter_map(|next| Some((next, self.calls_before[next]?))) {
                let before = self.ssa.read(&mut self.function, block, slot);
                let after = self.function.values.push(ValueDef::Result(call));
                let call = &mut self.function.insts[call];
                let Op::Call(info) = &mut call.op else { continue };
                let Some(roots) = info.roots.checked_add(1) else {
                    let message = format!("more than {} gcptrs are live across this call", u16::MAX);
                    return self.scope.diagnostics.push(Diagnostic::error(call.span, message));
                };
                info.roots = roots;
                let span = call.span;
                call.args.push(before);
                call.results.push(after);
                self.function.value_names[after] = Some(variable);
                self.ssa.define(block, slot, after);
                let bind = self.function.add_inst(Op::Bind { variable, word: 0 }, &[after], 0, span);
                self.function.blocks[next].insts.insert(0, bind);
            }
        }
    }
}
