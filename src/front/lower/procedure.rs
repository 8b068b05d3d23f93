//! A procedure's entry, return points and returns.

use super::arith::{Rvalue, Type};
use super::declarations::Declarations;
use super::lowerer::{Lowerer, Lowering, SsaVar};
use super::scope::{KnownProcedure, Namespace, Scope};
use crate::base::{Diagnostic, Span};
use crate::front::check::{self, Facts};
use crate::front::syntax::ast::{self, Body, Modifier};
use crate::ir::{Block, CCallInfo, Convention, Exit, Function, Inlining, Op, Value, VariableInfo};
use crate::target::abi::{CSignature, CType, MAX_WORDS, REGISTER_WORDS};

impl<'a> Lowerer<'a, '_> {
    fn procedure(mut self, source: &'a ast::Procedure, makes_xcalls: bool) -> (Function, Facts) {
        let name = &source.name;
        let (body, end) = match &source.body {
            Body::Block(block) => (&block.statements[..], block.end),
            Body::Absent(span) => {
                let error = Diagnostic::error(*span, format!("`{}` has no body", name.text))
                    .note("there are no prototypes: a name may be used before its definition, or without one");
                self.report(error.help(format!("leave this out, or write `import {};`", name.text)));
                (&[][..], *span)
            }
            Body::Broken => (&[][..], name.span),
        };
        self.facts.is_incomplete = !matches!(source.body, Body::Block(_));
        self.makes_xcalls = makes_xcalls;
        self.read_head(source);
        self.declare(source, body);
        self.enter(source);
        self.statements(body);
        // In `main`, no result means 0.
        self.facts.closing_brace = (name.text != "main").then_some((self.block, end));
        _ = self.return_values(&[], end);
        self.finish()
    }

    fn read_head(&mut self, source: &'a ast::Procedure) {
        let attributes = &mut self.function.attributes;
        attributes.secret = source.has(Modifier::Secret);
        attributes.runtime = self.unit.namespace == Namespace::Runtime;
        self.is_exact = source.has(Modifier::Exact);
        self.facts.is_pinned = source.has(Modifier::Pinned);
        for &(modifier, span) in &source.modifiers {
            let inlining = match modifier {
                Modifier::Inline => Inlining::Always,
                Modifier::NoInline => Inlining::Never,
                _ => continue,
            };
            let earlier = std::mem::replace(&mut self.function.attributes.inlining, inlining);
            if earlier != Inlining::Default && earlier != inlining {
                self.report(Diagnostic::error(span, "a procedure cannot be both `inline` and `noinline`"));
            }
        }
        if let Some(convention) = &source.convention {
            self.check_convention(convention);
            self.function.convention = Convention::C(self.c_signature(&source.parameter_types(), None, false));
        }
    }

    fn declare(&mut self, source: &'a ast::Procedure, body: &'a [ast::Statement]) {
        self.declarations = Declarations::gather(source, body, &mut self.scope.diagnostics);
        for local in &self.declarations.locals {
            let (name, span) = (local.name.text.clone(), local.name.span);
            let (ty, is_parameter) = (local.ty, local.is_parameter);
            let variable = self.function.variables.push(VariableInfo { name: name.clone(), ty, is_parameter, span });
            let (ty, storage) = (crate::base::Type::Plain(ty).into(), crate::ir::Storage::Pieces(vec![(0, variable)]));
            self.function.declared.push(crate::ir::DeclaredVariable { name, ty, is_parameter, span, storage });
            self.gc_variables.extend((local.ty == Type::GcPtr).then_some(variable));
        }
    }

    /// Gives the current block the parameters of an entry from Cmm, and gives their words.
    fn enter_from_cmm(&mut self) -> Vec<Value> {
        let sp = self.function.add_param(self.block);
        let words: Vec<Value> = (0..REGISTER_WORDS).map(|_| self.function.add_param(self.block)).collect();
        self.set(SsaVar::Sp, sp);
        words.iter().enumerate().for_each(|(index, &word)| self.set(SsaVar::Register(index), word));
        words
    }

    fn enter(&mut self, source: &'a ast::Procedure) {
        let (parameters, span) = (source.parameters.as_deref().unwrap_or_default(), source.name.span);
        let count = parameter_words(parameters);
        let mut words;
        if self.is_c_entry() {
            self.check_c_word_count(count, span);
            words = (0..count).map(|_| self.function.add_param(self.block)).collect();
            let sp = self.builder(span).emit(Op::EntryStack, &[], 1)[0];
            self.set(SsaVar::Sp, sp);
        } else {
            _ = self.check_word_count(count, "parameters", span);
            words = self.enter_from_cmm();
            self.load_extra_words(&mut words, count, span);
        }
        self.facts.parameter_words = count;
        self.clear_gc_variables();
        let mut rest = &words[..];
        for parameter in parameters {
            let value = self.arith(parameter.name.span).receive(parameter.ty, &mut rest);
            _ = self.assign_name(&parameter.name.text, parameter.name.span, Ok(value), parameter.name.span);
        }
        if self.facts.is_pinned {
            let check = self.scope.runtime("check_pinned");
            let call = CCallInfo::new(CSignature::new(&[CType::Word], &[], false), None);
            let args = [self.address_of(check), self.context(span)];
            self.builder(span).emit(Op::CCall(Box::new(call)), &args, 0);
        }
    }

    pub fn check_word_count(&mut self, words: usize, what: &str, span: Span) -> Lowering<()> {
        if words <= MAX_WORDS {
            return Ok(());
        }
        let error = Diagnostic::error(span, format!("these {what} take {words} words, but the limit is {MAX_WORDS}"));
        self.fail(error.help("pass the address of a block of memory"))
    }

    /// The block at which a label is entered from outside.
    pub fn return_point(&mut self, label: usize) -> Block {
        if let Some(entry) = self.declarations.labels[label].entry {
            return entry;
        }
        self.function.attributes.exposes_frame = true;
        let (entry, body) = (self.function.add_block(), self.label_block(label));
        let (resume, span) = (std::mem::replace(&mut self.block, entry), self.declarations.labels[label].name.span);
        self.enter_from_cmm();
        self.goto_then(body, resume, span);
        self.declarations.labels[label].entry = Some(entry);
        self.entered_labels[entry] = Some(label);
        entry
    }

    pub fn label_block(&mut self, label: usize) -> Block {
        *self.declarations.labels[label].body.get_or_insert_with(|| self.function.add_block())
    }

    pub fn return_values(&mut self, values: &[Rvalue], span: Span) -> Lowering<()> {
        if let Some(first) = values.first() {
            self.note_result(first.ty, span)?;
        }
        let mut words = Rvalue::all_words(values);
        if self.is_c_entry() {
            if values.len() > 1 {
                let error = Diagnostic::error(span, "a `foreign \"C\"` procedure returns at most one value");
                return self.fail(error.help("store the others through pointers"));
            }
            self.leave(Exit::Return, &words, Vec::new(), span);
            return Ok(());
        }
        self.check_word_count(words.len(), "results", span)?;
        self.facts.returned_words = self.facts.returned_words.max(words.len());
        self.release_reserves(0, span);
        self.store_extra_words(&mut words, span);
        words.insert(0, self.get(SsaVar::Sp));
        self.leave(Exit::XRet { linked: false }, &words, Vec::new(), span);
        Ok(())
    }

    /// C expects its result in one place, so all of a C function's `return`s must agree.
    fn note_result(&mut self, ty: Type, span: Span) -> Lowering<()> {
        let (first, first_span) = *self.facts.first_result.get_or_insert((ty, span));
        if self.is_c_entry() && first.c_type() != ty.c_type() {
            let error = Diagnostic::error(span, format!("`{}` returns values of two types to C", self.function.name));
            let error = error.label(format!("`{ty}` here")).related(first_span, format!("`{first}` here"));
            return self.fail(error.help("convert one of them; a literal takes a type as in `0::bits64`"));
        }
        if self.is_c_entry() && ty.bits() > first.bits() {
            self.facts.first_result = Some((ty, span));
        }
        Ok(())
    }

    /// Closes the SSA form. Only labels whose addresses reachable code takes are return points.
    fn finish(mut self) -> (Function, Facts) {
        if self.declarations.labels.iter().any(|label| label.entry.is_some()) {
            self.function.add_entering_root();
            crate::ir::dead_code::find_return_points(&mut self.function);
        }
        self.add_roots();
        for (value, slot) in self.ssa.finish(&mut self.function) {
            if let SsaVar::Word(variable, _) = slot {
                self.function.value_names[value] = Some(variable);
            }
        }
        (self.function, self.facts)
    }
}

pub fn lower_procedure<'a>(scope: &mut Scope<'a>, known: KnownProcedure<'a>) -> (Function, Facts) {
    let KnownProcedure { symbol, source, unit, .. } = known;
    let empty = || Function::new(symbol, source.name.text.clone(), source.name.span, Convention::Cmm);
    let (function, facts) = Lowerer::new(scope, unit, empty()).procedure(source, true);
    if !check::needs_stored_points(&function, &facts) {
        return (function, facts);
    }
    // It makes other use of a stored return point, so it is lowered again as written. That brings no new messages.
    let diagnostics = std::mem::take(&mut scope.diagnostics);
    let as_written = Lowerer::new(scope, unit, empty()).procedure(source, false);
    scope.diagnostics = diagnostics;
    as_written
}

pub fn parameter_words(parameters: &[ast::Parameter]) -> usize {
    parameters.iter().map(|parameter| parameter.ty.words()).sum()
}
