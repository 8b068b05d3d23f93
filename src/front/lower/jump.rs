//! `jump`: a tail call, a return through `Sp[0]`, or with a stored return point an xcall.

use super::arith::{Rvalue, Type};
use super::builtins::Register;
use super::call::PreparedCall;
use super::ghc;
use super::lowerer::{Lowerer, Lowering, SsaVar};
use super::names::Position;
use super::procedure::parameter_words;
use crate::base::{Diagnostic, Span};
use crate::front::check::SiteKind;
use crate::front::syntax::ast::{Expr, ExprKind, JumpArguments, Name};
use crate::ir::{CallInfo, Exit, Op, SpMove, Value, ValueDef, constant_step};
use crate::target::abi::REGISTER_WORDS;

impl<'a> Lowerer<'a, '_> {
    pub fn jump(&mut self, callee: &'a Expr, arguments: &'a JumpArguments, span: Span) -> Lowering<()> {
        if self.is_return_address(callee)? {
            return self.jump_to_return_address(callee, arguments, span);
        }
        let mut prepared = self.prepare_jump(callee, arguments, span)?;
        if self.is_c_entry() {
            self.facts.jumps.push(prepared.target.known.map(|known| known.symbol));
            // How many of these words are its result is decided once the callee has been lowered.
            let words = self.emit_call(prepared, SiteKind::Call, 2, span);
            self.leave(Exit::Return, &words, Vec::new(), span);
            return Ok(());
        }
        self.release_reserves(0, span);
        let sp = self.get(SsaVar::Sp);
        if self.makes_xcalls
            && let Some(label) = self.take_stored_return_point(sp)
        {
            self.facts.paired_points.extend(self.declarations.labels[label].entry);
            let results = self.emit_call(prepared, SiteKind::StoredReturn, REGISTER_WORDS, span);
            results.into_iter().enumerate().for_each(|(index, word)| self.set(SsaVar::Register(index), word));
            let block = self.label_block(label);
            self.goto(block, span);
            return Ok(());
        }
        self.store_extra_words(&mut prepared.words, span);
        let args = [&[prepared.target.address, sp], &prepared.words[..]].concat();
        self.leave(Exit::XJump { info: prepared.info, linked: false }, &args, Vec::new(), span);
        Ok(())
    }

    /// Whether a jump's target is `Sp[0]`, as in `%ENTRY_CODE(Sp(0))`.
    fn is_return_address(&mut self, callee: &'a Expr) -> Lowering<bool> {
        match &callee.unwrapped().kind {
            ExprKind::Primitive(name, operands) if name.text == "ENTRY_CODE" && operands.len() == 1 => {
                self.is_return_address(&operands[0])
            }
            ExprKind::Memory(memory) if memory.ty == Type::Bits32 && memory.order.is_none() => {
                Ok(self.is_near_sp(&memory.address) && self.distance_from_sp(&memory.address)? == 0)
            }
            _ => Ok(false),
        }
    }

    fn jump_to_return_address(&mut self, callee: &Expr, arguments: &'a JumpArguments, span: Span) -> Lowering<()> {
        self.written_sp(callee.span)?;
        if self.is_c_entry() {
            let error = Diagnostic::error(callee.span, "a `foreign \"C\"` procedure has no return address in `Sp[0]`");
            return self.fail(error.help("write `return`"));
        }
        let values = match arguments {
            JumpArguments::Values(values) => self.all_values(values)?,
            _ => self.register_words(arguments)?.into_iter().map(Rvalue::word).collect(),
        };
        self.return_values(&values, span)
    }

    fn prepare_jump(&mut self, callee: &'a Expr, list: &'a JumpArguments, span: Span) -> Lowering<PreparedCall<'a>> {
        if let JumpArguments::Values(values) = list {
            return self.prepare_call(callee, &values.iter().collect::<Vec<_>>(), span);
        }
        let (target, mut words) = (self.target(callee, Position::Callee)?, self.register_words(list)?);
        if let Some(known) = target.known
            && let Some(parameters) = &known.source.parameters
        {
            if words.len() < parameter_words(parameters) {
                return Err(self.wrong_argument_count(known, words.len(), span));
            }
            words.truncate(parameter_words(parameters));
        }
        let is_try = target.service().is_some_and(|service| service.name == "try");
        let info = CallInfo { bounded: target.known.is_some() && !is_try, ..CallInfo::default() };
        Ok(PreparedCall { target, info, words })
    }

    /// The words of `[R1, R3]`, with an undefined one for each register that it skips.
    fn register_words(&mut self, arguments: &JumpArguments) -> Lowering<Vec<Value>> {
        let is_all = |name: &Name| name.text.ends_with("_ARG_REGS");
        let names = match arguments {
            JumpArguments::GhcFrame(frame) => return self.fail(ghc::jump_frame(*frame)),
            JumpArguments::Registers(names) if !names.iter().any(is_all) => names,
            _ => return Ok((0..REGISTER_WORDS).map(|index| self.get(SsaVar::Register(index))).collect()),
        };
        let mut words = Vec::new();
        for name in names {
            match Register::named(&name.text) {
                Some(register @ Register::Argument(index)) => {
                    let undefined = self.undefined();
                    words.resize(words.len().max(index + 1), undefined);
                    words[index] = self.read_register(register, name.span)?;
                }
                // These are passed anyway.
                Some(_) => {}
                None if let Some(error) = ghc::value(&name.text, name.span) => return self.fail(error),
                None => {
                    let error = Diagnostic::error(name.span, format!("`{}` is not a register", name.text));
                    return self.fail(error.help("to pass values, put them in parentheses: `jump f(a, b);`"));
                }
            }
        }
        Ok(words)
    }

    /// If this block has stored a label in `Sp[0]` and nothing can have seen it, removes the store and gives the label.
    fn take_stored_return_point(&mut self, sp: Value) -> Option<usize> {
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
                (_, Some(_)) if !self.declarations.sp_escapes && self.base_and_distance(data.args[0], 0).0 != base => {}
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
