//! Calls of Cmm procedures, and what jumps and C calls share with them: targets and arguments.

use super::arith::{Rvalue, Type};
use super::builtins::ServiceEntry;
use super::declarations::PointerUse;
use super::lowerer::{Lowerer, Lowering, Reported, SsaVar};
use super::names::Position;
use super::procedure::parameter_words;
use super::scope::KnownProcedure;
use crate::base::{Diagnostic, Span, count};
use crate::front::check::{Local, SiteKind, WantedResults};
use crate::front::syntax::ast::{self, CallForm, Expr, ExprKind};
use crate::ir::{Access, CallInfo, Definition, Exit, Inst, Op, SectionKind, Value, Variable};
use crate::target::abi::{REGISTER_WORDS, context};

#[derive(Clone, Copy)]
pub struct CallTarget<'a> {
    pub address: Value,
    /// Present if the source names the procedure, and the compilation has it.
    pub known: Option<KnownProcedure<'a>>,
}

impl CallTarget<'_> {
    pub fn service(self) -> Option<&'static ServiceEntry> {
        self.known?.service
    }
}

/// A call or jump whose target and arguments have been lowered.
pub struct PreparedCall<'a> {
    pub target: CallTarget<'a>,
    /// Until `check::bounds` decides, `bounded` says only that the callee is reached directly.
    pub info: CallInfo,
    pub words: Vec<Value>,
}

impl<'a> Lowerer<'a, '_> {
    pub fn call(&mut self, call: &'a ast::Call, span: Span) -> Lowering<()> {
        let types: Vec<_> = call.results.iter().map(|result| self.result_type(result)).collect();
        let types = types.into_iter().collect::<Lowering<Vec<Type>>>()?;
        match &call.form {
            CallForm::Foreign(convention, _) => self.check_convention(convention),
            _ => self.refuse_c_annotations(call)?,
        }
        let mut never_returns = call.never_returns;
        let results = match &call.form {
            CallForm::Call(callee) | CallForm::XCall(callee) => {
                let kind = if matches!(call.form, CallForm::Call(_)) { SiteKind::Call } else { SiteKind::XCall };
                let arguments: Vec<&Expr> = call.arguments.iter().map(|argument| &argument.value).collect();
                let prepared = self.prepare_call(callee, &arguments, span)?;
                never_returns |= prepared.target.service().is_some_and(|service| service.results.is_none());
                self.cmm_call(prepared, kind, &types, span)?
            }
            CallForm::Foreign(_, target) => self.c_call(call, target, &types, span)?,
            CallForm::Prim(name) => self.prim(call, name, &types, span)?,
        };
        for (result, value) in call.results.iter().zip(results) {
            self.assign_name(&result.name.text, result.name.span, Ok(value), result.name.span)?;
        }
        if never_returns {
            self.leave(Exit::Unreachable, &[], Vec::new(), span);
        }
        Ok(())
    }

    fn result_type(&mut self, result: &ast::CallResult) -> Lowering<Type> {
        match result.ty {
            Some(ty) if self.is_misdeclared(&result.name, ty) => Err(Reported),
            _ => self.target_type(&result.name.text, result.name.span),
        }
    }

    fn refuse_c_annotations(&mut self, call: &ast::Call) -> Lowering<()> {
        let results = call.results.iter().map(|result| &result.hint);
        let mut strings = call.arguments.iter().map(|argument| &argument.hint).chain(results).chain([&call.safety]);
        let error = |span| Diagnostic::error(span, "this has a meaning only in a call to C");
        match (strings.find_map(Option::as_ref), call.variadic_from) {
            // GHC's prims share the result list of its C calls, hints and all.
            (Some(string), _) if !matches!(call.form, CallForm::Prim(_)) => {
                let help = "a string after an argument is a hint: strings are not joined, and arguments need commas";
                self.fail(error(string.span).help(help))
            }
            (_, Some((_, dots))) => self.fail(error(dots)),
            _ => Ok(()),
        }
    }

    pub fn target(&mut self, callee: &'a Expr, position: Position) -> Lowering<CallTarget<'a>> {
        let reads = self.reads;
        let address = self.expression_at(callee, position, Type::Bits32)?;
        let address = self.expect_type(address, Type::Bits32, callee.span, "a procedure's address")?.low();
        let symbol = if self.reads == reads { self.function.as_symbol(address) } else { None };
        let Some(symbol) = symbol else { return Ok(CallTarget { address, known: None }) };
        let (known, info) = (self.scope.callees[symbol], &self.scope.globals.symbols[symbol]);
        let is_data = |section: &SectionKind| !matches!(section, SectionKind::Text | SectionKind::Named(_));
        let error = |message: &str| Diagnostic::error(callee.span, message);
        let error = match (known, info.definition) {
            (Some(known), _) if known.source.is_foreign() != (position == Position::CFunction) => {
                let name = &known.source.name.text;
                let (kind, word) = match known.source.convention {
                    Some(_) => ("a `foreign \"C\"` procedure", "ccall"),
                    None => ("a Cmm procedure, not a C function", "call"),
                };
                error(&format!("`{name}` is {kind}")).help(format!("write `{word} {name}(...)`"))
            }
            (_, Definition::Data { block, .. }) if is_data(&self.scope.globals.data[block].section) => {
                error("this is the address of data, not of a procedure")
                    .help("to call the procedure whose address is stored there, write `(W_[...])(...)`")
            }
            _ => return Ok(CallTarget { address, known }),
        };
        self.fail(error.related(info.span, "defined here"))
    }

    /// Lowers arguments, whose untyped literals take the types of a known callee's parameters.
    pub fn arguments(&mut self, known: Option<KnownProcedure>, args: &[&'a Expr], span: Span) -> Lowering<Vec<Rvalue>> {
        let parameters = known.and_then(|known| known.source.parameters.as_deref());
        let (mut values, mut words) = (Vec::new(), 0);
        let (mut rest, mut parameter_start) = (parameters.unwrap_or_default(), 0);
        for &argument in args {
            while let [first, later @ ..] = rest
                && parameter_start < words
            {
                (rest, parameter_start) = (later, parameter_start + first.ty.words());
            }
            let parameter = if parameter_start == words { rest.first() } else { None };
            let value = self.expression(argument, parameter.map(|parameter| parameter.ty));
            if let (Ok(value), Some(ast::Parameter { name, ty, .. })) = (value, parameter) {
                if value.ty.is_float() != ty.is_float() {
                    let message = format!("`{}` is a `{ty}`, but gets the bits of a `{}`", name.text, value.ty);
                    self.report(Diagnostic::warning(argument.span, message).help(value.ty.how_to_convert(*ty)));
                }
                if *ty == Type::GcPtr {
                    self.note_gcptr_load(value.low());
                }
            }
            words += value.map_or(parameter.map_or(1, |parameter| parameter.ty.words()), |value| value.ty.words());
            values.push(value);
        }
        let values = values.into_iter().collect::<Lowering<Vec<Rvalue>>>()?;
        match known.zip(parameters) {
            Some((known, list)) if parameter_words(list) != words => Err(self.wrong_argument_count(known, words, span)),
            _ => Ok(values),
        }
    }

    pub fn wrong_argument_count(&mut self, callee: KnownProcedure, given: usize, span: Span) -> Reported {
        let parameters = callee.source.parameters.as_deref().unwrap_or_default();
        let name = &callee.source.name;
        let wanted = count(parameter_words(parameters), "argument word");
        let list: Vec<_> = parameters.iter().map(|it| format!("{} {}", it.ty, it.name.text)).collect();
        let error = Diagnostic::error(span, format!("`{}` takes {wanted}, but is given {given}", name.text));
        self.report(match callee.service {
            Some(_) => error.note(format!("the runtime defines `{}({})`", name.text, list.join(", "))),
            None => error.related(name.span, "defined here"),
        })
    }

    pub fn prepare_call(&mut self, callee: &'a Expr, arguments: &[&'a Expr], span: Span) -> Lowering<PreparedCall<'a>> {
        let target = self.target(callee, Position::Callee);
        let values = self.arguments(target.ok().and_then(|target| target.known), arguments, span)?;
        let target = target?;
        let mut info = CallInfo { bounded: target.known.is_some(), ..CallInfo::default() };
        match target.service().map(|service| service.name) {
            Some("try") => {
                if matches!(&arguments[0].unwrapped().kind, ExprKind::Name(name) if self.declared(name).is_none())
                    && values[0].low() != target.address
                    && let Some(symbol) = self.function.as_symbol(values[0].low())
                    && self.scope.callees[symbol].is_some_and(|known| !known.source.is_foreign())
                {
                    info.onward = Some(symbol);
                }
                info.bounded = info.onward.is_some();
            }
            Some(spawn @ ("spawn" | "spawn_fixed")) if values.get(1).is_some_and(|value| value.ty == Type::GcPtr) => {
                let message = format!("`{spawn}` would hide this `gcptr` from the collector");
                return self.fail(Diagnostic::error(arguments[1].span, message).help("use `spawn_gc`"));
            }
            _ => {}
        }
        let words = Rvalue::all_words(&values);
        self.check_word_count(words.len(), "arguments", span)?;
        Ok(PreparedCall { target, info, words })
    }

    fn cmm_call(&mut self, call: PreparedCall, kind: SiteKind, types: &[Type], span: Span) -> Lowering<Vec<Rvalue>> {
        let wanted = types.iter().map(|ty| ty.words()).sum();
        self.check_word_count(wanted, "results", span)?;
        if kind == SiteKind::XCall {
            self.written_sp(span)?;
        }
        if let Some((known, &first)) = call.target.known.zip(types.first()) {
            self.facts.wanted_results.push(WantedResults { callee: known.symbol, words: wanted, first, span });
        }
        let mut words = &self.emit_call(call, kind, wanted, span)[..];
        Ok(types.iter().map(|&ty| self.arith(span).receive(ty, &mut words)).collect())
    }

    /// Gives `wanted` result words.
    pub fn emit_call(&mut self, prepared: PreparedCall, kind: SiteKind, wanted: usize, span: Span) -> Vec<Value> {
        let PreparedCall { target, info, mut words } = prepared;
        let sp = self.get(SsaVar::Sp);
        let stepped = self.stepped_pointers(sp, span);
        self.store_extra_words(&mut words, span);
        let args = [&[target.address, sp], &words[..]].concat();
        let op = if kind == SiteKind::Call { Op::Call(info) } else { Op::XCall(info, None) };
        let inst = self.function.append(self.block, op, &args, 1 + wanted.min(REGISTER_WORDS), span);
        self.note_call(inst, kind);

        let results = self.function.insts[inst].results.clone();
        self.set(SsaVar::Sp, results[0]);
        let mut words = results[1..].to_vec();
        self.load_extra_words(&mut words, wanted, span);
        if kind == SiteKind::Call {
            self.split_after_call(inst, span);
        }
        for (variable, distance) in stepped {
            let pointer = self.builder(span).add(results[0], distance);
            self.set(SsaVar::Word(variable, 0), pointer);
            self.facts.write(Local::Variable(variable), self.block, span, None);
        }
        words
    }

    /// The pointers that open `reserve` blocks add to or subtract from, each with its distance from Sp. A call may move
    /// the stack, and the distance lets the pointer be recomputed afterwards.
    fn stepped_pointers(&mut self, sp: Value, span: Span) -> Vec<(Variable, Value)> {
        let stepped = self.reserves.iter().filter(|reserve| reserve.pointer_use == PointerUse::Stepped);
        let variables: Vec<Variable> = stepped.filter_map(|reserve| reserve.pointer).collect();
        let with_distance = |variable| {
            let pointer = self.get(SsaVar::Word(variable, 0));
            (variable, self.builder(span).sub(pointer, sp))
        };
        variables.into_iter().map(with_distance).collect()
    }

    /// Records a call, after which the R registers are dead.
    pub fn note_call(&mut self, inst: Inst, kind: SiteKind) {
        self.facts.call(inst, self.block, kind);
        let undefined = self.undefined();
        (0..REGISTER_WORDS).for_each(|index| self.set(SsaVar::Register(index), undefined));
    }

    /// A call that the compiler makes itself, of a procedure that neither moves the stack nor collects.
    pub fn call_runtime(&mut self, name: &str, results: usize, span: Span) -> Vec<Value> {
        let symbol = self.scope.runtime(name);
        let args = [self.address_of(symbol), self.get(SsaVar::Sp)];
        let info = CallInfo { bounded: true, ..CallInfo::default() };
        self.builder(span).emit(Op::Call(info), &args, 1 + results)[1..].to_vec()
    }

    /// Moves the words that no register is left for to the context block.
    pub fn store_extra_words(&mut self, words: &mut Vec<Value>, span: Span) {
        if words.len() > REGISTER_WORDS {
            let block = self.context(span);
            for (index, word) in words.drain(REGISTER_WORDS..).enumerate() {
                self.builder(span).emit(Op::Store(extra_word(index)), &[block, word], 0);
            }
        }
    }

    /// Adds words from the context block to those from registers, until there are `wanted`.
    pub fn load_extra_words(&mut self, words: &mut Vec<Value>, wanted: usize, span: Span) {
        if wanted > REGISTER_WORDS {
            let block = self.context(span);
            for index in 0..wanted - REGISTER_WORDS {
                words.push(self.builder(span).emit(Op::Load(extra_word(index)), &[block], 1)[0]);
            }
        }
    }
}

fn extra_word(index: usize) -> Access {
    Access::word(context::EXTRA_WORDS + 4 * index as i32)
}
