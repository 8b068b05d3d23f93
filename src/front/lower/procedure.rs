//! A procedure's entry, return points and returns.

use super::lowerer::{Lowerer, Lowering, SsaVar};
use crate::base::{Diagnostic, Scalar, Span, Type};
use crate::front::arith::Rvalue;
use crate::front::check::{self, Facts};
use crate::front::scope::{KnownProcedure, Namespace, Scope};
use crate::front::syntax::ast::{self, Modifier};
use crate::front::tree::{self, Expr, LabelId};
use crate::ir::{Block, CCallInfo, Convention, Exit, Function, Inlining, Op, Value, ValueDef};
use crate::target::abi::{CSignature, CType, MAX_WORDS, REGISTER_WORDS};

impl Lowerer<'_, '_> {
    fn procedure(mut self, source: &ast::Procedure, makes_xcalls: bool) -> (Function, Facts) {
        let body = &self.tree.body;
        self.facts.is_incomplete = self.tree.is_incomplete;
        self.makes_xcalls = makes_xcalls;
        self.read_head(source);
        self.declare_variables();
        self.enter(source.name.span);
        self.statements(&body.statements);
        // In `main`, no result means 0.
        self.facts.closing_brace = (source.name.text != "main").then_some((self.block, body.end));
        _ = self.return_values(&[], body.end);
        self.finish()
    }

    fn read_head(&mut self, source: &ast::Procedure) {
        let attributes = &mut self.function.attributes;
        attributes.secret = source.has(Modifier::Secret);
        attributes.runtime = self.unit.namespace == Namespace::Runtime;
        attributes.inlining = match (source.has(Modifier::Inline), source.has(Modifier::NoInline)) {
            // A copy would be in its caller's section.
            _ if source.section.is_some() => Inlining::Never,
            (true, _) => Inlining::Always,
            (_, true) => Inlining::Never,
            _ => Inlining::Default,
        };
        self.is_exact = source.has(Modifier::Exact);
        self.facts.is_pinned = source.has(Modifier::Pinned);
        if source.is_foreign() {
            let types: Vec<Scalar> = self.parameter_types().collect();
            self.function.convention = Convention::C(self.c_signature(&types, None, false));
        }
        let declared = self.tree.signature.results.iter().flatten();
        if let Some((first, written)) = declared.zip(source.results.iter().flatten()).next() {
            self.facts.first_result = Some((first.scalar(), written.ty.specifier.span));
            self.facts.typed_results.extend((*first != Type::WORD).then_some(first));
        }
    }

    fn parameter_types(&self) -> impl Iterator<Item = Scalar> {
        self.tree.parameters.iter().map(|&parameter| self.tree.locals[parameter].ty.ty.scalar())
    }

    /// Gives the current block the parameters of an entry from Cmm, and gives their words.
    fn enter_from_cmm(&mut self) -> Vec<Value> {
        let sp = self.function.add_param(self.block);
        let words: Vec<Value> = (0..REGISTER_WORDS).map(|_| self.function.add_param(self.block)).collect();
        self.set(SsaVar::Sp, sp);
        words.iter().enumerate().for_each(|(index, &word)| self.set(SsaVar::Register(index), word));
        words
    }

    fn enter(&mut self, span: Span) {
        let count = self.parameter_types().map(Scalar::words).sum();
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
        self.facts.parameters = self.parameter_types().collect();
        self.clear_gc_variables();
        let mut rest = &words[..];
        for &parameter in &self.tree.parameters {
            let tree::Local { ty, span, .. } = self.tree.locals[parameter];
            let value = self.arith(span).receive(ty.ty.scalar(), &mut rest);
            match self.pieces.get(&(parameter, 0)) {
                Some(&variable) => self.assign_variable(variable, value, span),
                None => self.reserved[parameter].argument = Some(value),
            }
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

    pub fn label_address(&mut self, label: LabelId, span: Span) -> Lowering<Rvalue> {
        let declared = &self.tree.labels[label];
        let place = match declared.reserve.map(|reserve| self.tree.reserves[reserve]) {
            _ if self.is_c_entry() => "in a `foreign \"C\"` procedure".to_owned(),
            Some(Some(local)) => format!("after `{}` has been reserved", self.tree.locals[local].name),
            Some(None) => "in a `reserve` block".to_owned(),
            None => {
                let entry = self.return_point(label);
                return Ok(Rvalue::word(self.function.immediate(ValueDef::Label(entry))));
            }
        };
        let error = Diagnostic::error(span, format!("a label {place} cannot be a return point"));
        self.fail(error.label("used as a value here").related(declared.span, "the label"))
    }

    /// The block at which a label is entered from outside.
    fn return_point(&mut self, label: LabelId) -> Block {
        if let Some(entry) = self.labels[label].entry {
            return entry;
        }
        self.function.attributes.exposes_frame = true;
        let (entry, body) = (self.function.add_block(), self.label_block(label));
        let (resume, span) = (std::mem::replace(&mut self.block, entry), self.tree.labels[label].span);
        self.enter_from_cmm();
        self.goto_then(body, resume, span);
        self.labels[label].entry = Some(entry);
        self.entered_labels[entry] = Some(label);
        entry
    }

    pub fn label_block(&mut self, label: LabelId) -> Block {
        *self.labels[label].body.get_or_insert_with(|| self.function.add_block())
    }

    pub fn return_statement<'e>(
        &mut self,
        sources: impl Iterator<Item = &'e Expr> + Clone,
        span: Span,
    ) -> Lowering<()> {
        let first = sources.clone().next().map(|first| first.ty).filter(|&ty| ty != Type::WORD);
        if let (Some(ty), None) = (first, &self.tree.signature.results)
            && !self.facts.typed_results.contains(&ty)
        {
            self.facts.typed_results.push(ty);
        }
        sources.clone().try_for_each(|source| self.make_calls(source))?;
        let values = sources.map(|source| self.value(source)).collect::<Lowering<Vec<_>>>()?;
        let values = self.with_secrets(values, &self.tree.signature.secret_results, span);
        self.return_values(&values, span)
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
    fn note_result(&mut self, ty: Scalar, span: Span) -> Lowering<()> {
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
        if self.labels.values().any(|label| label.entry.is_some()) {
            self.function.add_entering_root();
            crate::ir::dead_code::find_return_points(&mut self.function);
        }
        self.close_reserves();
        self.add_roots();
        for (value, slot) in self.ssa.finish(&mut self.function) {
            if let SsaVar::Word(variable, _) = slot {
                self.function.value_names[value] = Some(variable);
            }
        }
        (self.function, self.facts)
    }
}

pub fn lower_procedure<'a>(
    scope: &mut Scope<'a>,
    known: KnownProcedure<'a>,
    tree: &tree::Procedure,
) -> (Function, Facts) {
    let KnownProcedure { symbol, source, unit, .. } = known;
    let empty = || Function::new(symbol, source.name.text.clone(), source.name.span, Convention::Cmm);
    let (function, facts) = Lowerer::new(scope, unit, tree, empty()).procedure(source, true);
    if !check::needs_stored_points(&function, &facts) {
        return (function, facts);
    }
    // It makes other use of a stored return point, so it is lowered again as written. That brings no new messages.
    let diagnostics = std::mem::take(&mut scope.diagnostics);
    let as_written = Lowerer::new(scope, unit, tree, empty()).procedure(source, false);
    scope.diagnostics = diagnostics;
    as_written
}
