//! `jump`: a tail call, a return through `Sp[0]`, or with a stored return point an xcall.

use super::call::PreparedCall;
use super::lowerer::{Lowerer, Lowering, SsaVar};
use crate::base::{Diagnostic, Scalar, Span};
use crate::front::arith::{Operator, Rvalue};
use crate::front::builtins::Register;
use crate::front::check::{SiteKind, Taken};
use crate::front::tree::{Callee, Jump, JumpArguments, LabelId};
use crate::ir::{Exit, Op, SpMove, Value, ValueDef, constant_step};
use crate::target::abi::REGISTER_WORDS;

impl Lowerer<'_, '_> {
    pub fn jump(&mut self, jump: &Jump, span: Span) -> Lowering<()> {
        let Some(callee) = &jump.callee else { return self.jump_to_return_address(jump, span) };
        self.make_calls(&callee.address)?;
        let mut prepared = match &jump.arguments {
            JumpArguments::Values(arguments) => {
                arguments.iter().try_for_each(|argument| self.make_calls(&argument.value))?;
                self.prepare_call(callee, arguments, span)?
            }
            JumpArguments::Registers(named, count) => {
                let (address, words) =
                    (self.value(&callee.address)?.low(), self.register_words(named.as_deref(), *count)?);
                PreparedCall { address, info: self.call_info(callee), words, pointers: Vec::new() }
            }
        };
        self.want_declared_results(callee, span);
        if self.is_c_entry() {
            self.jump_from_c_entry(callee, prepared, span);
            return Ok(());
        }
        self.release_reserves(0, span);
        let sp = self.get(SsaVar::Sp);
        if self.makes_xcalls
            && let Some(label) = self.take_stored_return_point(sp)
        {
            self.facts.paired_points.extend(self.labels[label].entry);
            let results = self.emit_call(prepared, SiteKind::StoredReturn, REGISTER_WORDS, span);
            results.into_iter().enumerate().for_each(|(index, word)| self.set(SsaVar::Register(index), word));
            let block = self.label_block(label);
            self.goto(block, span);
            return Ok(());
        }
        self.store_extra_words(&mut prepared.words, span);
        let args = [&[prepared.address, sp], &prepared.words[..]].concat();
        self.note_pointers(None, prepared.pointers);
        self.leave(Exit::XJump { info: prepared.info, linked: false }, &args, Vec::new(), span);
        Ok(())
    }

    /// A callee that declares no results must still give those that this procedure does.
    fn want_declared_results(&mut self, callee: &Callee, span: Span) {
        let is_undeclared =
            callee.known.and_then(|it| self.scope.callees[it]).is_some_and(|it| it.source.results.is_none());
        if let (Some(declared), true) = (&self.tree.signature.results, is_undeclared) {
            let results: Vec<Scalar> = declared.iter().map(|ty| ty.scalar()).collect();
            self.want_results(
                callee,
                &results,
                (results.first() == Some(&Scalar::Bits32)).then_some(Taken::AsBits),
                span,
            );
        }
    }

    fn jump_from_c_entry(&mut self, callee: &Callee, prepared: PreparedCall, span: Span) {
        self.facts.jumps.push(callee.known);
        // How many of these words are its result is decided once the callee has been lowered.
        let mut words = self.emit_call(prepared, SiteKind::Call, 2, span);
        if let Some(&[narrow]) = self.tree.signature.results.as_deref()
            && narrow.bits() < 32
        {
            let extend = if narrow.is_signed() { Operator::SignExtend } else { Operator::ZeroExtend };
            let result = self.arith(span).receive(narrow.scalar(), &mut &words[..]);
            words[0] = self.arith(span).apply(extend(Scalar::Bits32), &[result]).low();
        }
        self.leave(Exit::Return, &words, Vec::new(), span);
    }

    fn jump_to_return_address(&mut self, jump: &Jump, span: Span) -> Lowering<()> {
        self.written_sp(jump.callee_span)?;
        if self.is_c_entry() {
            let message = "a `foreign \"C\"` procedure has no return address in `Sp[0]`";
            return self.fail(Diagnostic::error(jump.callee_span, message).help("write `return`"));
        }
        match &jump.arguments {
            JumpArguments::Values(values) => self.return_statement(values.iter().map(|it| &it.value), span),
            JumpArguments::Registers(named, count) => {
                let words = self.register_words(named.as_deref(), *count)?;
                self.return_values(&Vec::from_iter(words.into_iter().map(Rvalue::word)), span)
            }
        }
    }

    /// The words of `[R1, R3]`, with an undefined one for each register that it skips.
    fn register_words(&mut self, named: Option<&[(usize, Span)]>, count: usize) -> Lowering<Vec<Value>> {
        let Some(named) = named else { return Ok((0..count).map(|index| self.get(SsaVar::Register(index))).collect()) };
        let mut words = vec![self.undefined(); REGISTER_WORDS];
        for &(index, span) in named {
            words[index] = self.read_register(Register::Argument(index), span)?;
        }
        words.truncate(count);
        Ok(words)
    }

    /// If this block has stored a label in `Sp[0]` and nothing can have seen it, removes the store and gives the label.
    fn take_stored_return_point(&mut self, sp: Value) -> Option<LabelId> {
        let function = &self.function;
        let (base, top) = self.base_and_distance(sp, 0);
        for (position, &inst) in function.blocks[self.block].insts.iter().enumerate().rev() {
            let data = &function.insts[inst];
            match (&data.op, data.op.access()) {
                (Op::XLoad(_) | Op::XStore(_), Some(access)) => {
                    let (slot_base, distance) = self.base_and_distance(data.args[0], access.offset);
                    if slot_base == base && distance.abs_diff(top) >= 4 {
                        continue;
                    }
                    let ValueDef::Label(entry) = function.values[*data.args.get(1)?] else { return None };
                    let label = self.entered_labels[entry]?;
                    if (slot_base, distance) != (base, top) {
                        return None;
                    }
                    self.function.blocks[self.block].insts.remove(position);
                    return Some(label);
                }
                (_, Some(_)) if !self.tree.sp_escapes && self.base_and_distance(data.args[0], 0).0 != base => {}
                (op, _) if op.is_pure() || matches!(op, Op::Bind { .. } | Op::Claim(SpMove::Up)) => {}
                _ => return None,
            }
        }
        None
    }

    fn base_and_distance(&self, mut value: Value, mut distance: i32) -> (Value, i32) {
        let function = &self.function;
        while let Some((from, step)) = function.definition(value).and_then(|inst| constant_step(function, inst)) {
            (value, distance) = (from, distance.wrapping_add(step));
        }
        (value, distance)
    }
}
