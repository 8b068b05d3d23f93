//! Calls, with their arguments and results.

use super::callee::Target;
use super::conversion::promoted_type;
use super::names::Position;
use super::operand::{Inferred, Operand};
use super::signature::erased;
use super::typer::{Typer, Typing};
use crate::base::{Diagnostic, Scalar, Span, Type, count};
use crate::front::check::Taken;
use crate::front::scope::{Namespace, Reported};
use crate::front::syntax::ast::{self, CallForm, Receiver};
use crate::front::tree::{
    Argument, Assignment, Call, CallKind, Callee, Expr, ExprKind, Place, PointerUse, StatementKind,
};

/// What is to be done with a call's results.
#[derive(Clone, Copy)]
enum Wanted<'w> {
    /// They go to places that are read as these types.
    List(&'w [(Type, Span)]),
    /// The first is part of an expression.
    First,
}

impl<'a> Typer<'a, '_> {
    pub fn call_statement(&mut self, call: &'a ast::Call, span: Span) -> Typing<StatementKind> {
        let target = |result: &'a ast::CallResult| match &result.receiver {
            Receiver::Declared(ty, name) => self.redeclared(name, (&ty.specifier, &ty.shape, None)),
            Receiver::Assigned(target) => self.target(target),
        };
        let targets: Vec<_> = call.results.iter().map(target).collect();
        let targets = targets.into_iter().collect::<Typing<_>>()?;
        self.call_into(call, targets, span)
    }

    pub fn call_into(&mut self, call: &'a ast::Call, targets: Vec<Place>, span: Span) -> Typing<StatementKind> {
        let read_as = |place: &Place| if place.is_promoted { promoted_type(place.ty.ty) } else { place.ty.ty };
        let wanted: Vec<_> = targets.iter().map(|place| (read_as(place), place.span)).collect();
        let (call, types) = self.call(call, Wanted::List(&wanted), span)?;
        let assign = |(target, ty): (Place, Type)| {
            let value = Expr::new(ExprKind::Supplied, ty, target.span);
            self.assignment(target, Ok(value), PointerUse::Replaced)
        };
        let assignments = targets.into_iter().zip(types).map(assign).collect::<Typing<Vec<Assignment>>>()?;
        Ok(StatementKind::Call(Box::new(call), assignments))
    }

    pub fn call_in_expression(&mut self, source: &'a ast::Call, span: Span) -> Typing<Expr> {
        if !self.body.is_in_procedure && !self.body.is_unevaluated {
            return Err(self.not_constant(span, "what is outside a procedure"));
        }
        let (call, types) = self.call(source, Wanted::First, span)?;
        let name = match &source.form {
            CallForm::Plain(ast::Expr { kind: ast::ExprKind::Name(name), .. }) => format!("{name}(...)"),
            _ => "(...)(...)".to_owned(),
        };
        let local = self.add_local(name, types[0].into(), span);
        self.body.locals[local].is_temporary = true;
        Ok(Expr::new(ExprKind::Call(Box::new(call), local), types[0], span))
    }

    /// Gives it with the types of the results that are taken.
    fn call(&mut self, call: &'a ast::Call, wanted: Wanted, span: Span) -> Typing<(Call, Vec<Type>)> {
        let target = match (&call.form, wanted) {
            (CallForm::Prim(name), Wanted::List(wanted)) => {
                self.refuse_c_annotations(call)?;
                return self.prim(call, name, wanted, span);
            }
            (CallForm::Prim(_), Wanted::First) => unreachable!("a call in an expression has no keyword"),
            (CallForm::Plain(callee), _) => self.plain_callee(callee),
            (CallForm::Call(callee) | CallForm::XCall(callee), _) => self.callee(callee, Some(Position::Callee)),
            (CallForm::Foreign(convention, callee), _) => {
                self.check_convention(convention);
                self.callee(callee, Some(Position::CFunction))
            }
        };
        let is_c = match (&call.form, &target) {
            (CallForm::Plain(_), Ok(target)) => target.source.is_some_and(ast::Procedure::is_foreign),
            (form, _) => matches!(form, CallForm::Foreign(..) | CallForm::Plain(_)),
        };
        match (is_c, wanted) {
            (true, Wanted::List([_, (_, second), ..])) if target.is_ok() => {
                return self.fail(Diagnostic::error(*second, "a C function gives at most one result"));
            }
            (true, _) => self.check_c_annotations(call),
            (false, _) => self.refuse_c_annotations(call)?,
        }
        let sources: Vec<&ast::Expr> = call.arguments.iter().map(|argument| &argument.value).collect();
        let mut arguments = self.arguments(target.as_ref().ok(), &sources, span)?;
        let target = target?;
        let (types, undeclared) = self.result_types(&target, wanted, span)?;
        let never_returns =
            call.never_returns || target.known.and_then(|it| it.service).is_some_and(|it| it.results.is_none());
        let secret_results = target.signature.secret_results.clone();
        let kind = if is_c {
            let is_variadic = self.pass_to_c(call, &target, &mut arguments, span)?;
            CallKind::C { callee: target.into_callee(), is_variadic }
        } else {
            let callee = self.cmm_callee(target, &sources, &arguments)?;
            if matches!(call.form, CallForm::XCall(_)) { CallKind::XCall(callee) } else { CallKind::Call(callee) }
        };
        let results = types.iter().map(|ty| ty.scalar()).collect();
        Ok((Call { kind, arguments, results, secret_results, undeclared, never_returns, span }, types))
    }

    fn result_types(&mut self, target: &Target<'a>, wanted: Wanted, span: Span) -> Typing<(Vec<Type>, Option<Taken>)> {
        let taken = if let Wanted::List(list) = wanted { list.len() } else { 1 };
        match (target.signature.results.as_ref().zip(target.source), wanted) {
            (Some((declared, ast::Procedure { name, .. })), _) if declared.len() < taken => {
                let message = format!(
                    "`{}` declares {}, but this call takes {taken}",
                    name.text,
                    count(declared.len(), "result")
                );
                self.fail(Diagnostic::error(span, message).related(name.span, "declared here"))
            }
            (Some((declared, _)), _) => Ok((declared[..taken].to_vec(), None)),
            (None, Wanted::List(list)) => Ok((list.iter().map(|result| result.0).collect(), None)),
            // Of the runtime's declared results, a program sees only which are gcptrs.
            (None, Wanted::First) => match target.source.and_then(|source| source.results.as_ref()?.first()) {
                Some(first) if erased(first).scalar() == Scalar::GcPtr => Ok((vec![erased(first)], None)),
                _ => Ok((vec![Type::WORD], Some(Taken::AsOperand))),
            },
        }
    }

    /// Untyped literals take the types of the parameters, if those are known.
    pub fn arguments(
        &mut self,
        target: Option<&Target>,
        sources: &[&'a ast::Expr],
        span: Span,
    ) -> Typing<Vec<Argument>> {
        let signature = target.map(|target| target.signature.clone()).unwrap_or_default();
        let (mut arguments, mut words) = (Vec::new(), 0);
        let (mut rest, mut parameter_start) = (signature.parameters.as_deref().unwrap_or_default(), 0);
        for &source in sources {
            while let [first, later @ ..] = rest
                && parameter_start < words
            {
                (rest, parameter_start) = (later, parameter_start + first.ty.words());
            }
            let parameter = if parameter_start == words { rest.first() } else { None };
            let value = self.argument(source, parameter.map(|it| it.ty), signature.is_variadic).and_then(|value| {
                let keeps_secrets =
                    value.ty.is_pointer() && target.is_some_and(|target| self.lend_secrets(&value, target));
                match parameter {
                    Some(parameter) => self.passed_to(value, parameter.ty, &parameter.name, keeps_secrets),
                    None if keeps_secrets => Ok(value),
                    None => {
                        self.check_as_word(&value, "a parameter whose type is not known");
                        Ok(value)
                    }
                }
            });
            words +=
                value.as_ref().map_or(parameter.map_or(1, |parameter| parameter.ty.words()), |value| value.ty.words());
            let is_root = parameter.is_some_and(|parameter| parameter.ty.scalar() == Scalar::GcPtr);
            arguments.push(value.map(|value| Argument { value: self.for_passing(value), is_root }));
        }
        let arguments = arguments.into_iter().collect::<Typing<Vec<_>>>()?;
        let is_right =
            words == signature.parameter_words() || signature.is_variadic && words > signature.parameter_words();
        match target {
            Some(target) if signature.parameters.is_some() && !is_right => {
                Err(self.wrong_argument_count(target, words, span))
            }
            _ => Ok(arguments),
        }
    }

    /// As in C, a float literal after the `...` is a `float64`.
    fn argument(&mut self, source: &'a ast::Expr, parameter: Option<Type>, is_variadic: bool) -> Typing<Expr> {
        let operand = self.operand(source)?;
        let is_double = is_variadic && matches!(operand, Operand::Value(Inferred::Untyped { is_float: true }));
        self.value_of(operand, source, parameter.or(is_double.then_some(Type::Plain(Scalar::Float64))))
    }

    /// Between types with no sign and no target, only the number of words must be right.
    fn passed_to(&mut self, mut value: Expr, to: Type, name: &str, keeps_secrets: bool) -> Typing<Expr> {
        let (from, is_plain) = (value.ty, |ty: Type| matches!(ty, Type::Plain(_)));
        self.hand_on(&mut value, to);
        let differs = from.is_float() != to.is_float() || from.words() != to.words();
        if differs && !(is_plain(from) && is_plain(to)) || from.is_pointer() && to.bits() == 32 {
            // To such a callee, as in a `secret` procedure, no secret is lost.
            let was_secret = self.body.is_secret;
            self.body.is_secret |= keeps_secrets;
            let checked = self.assigned_to(value, to, &format!("the parameter `{name}`"));
            self.body.is_secret = was_secret;
            // `spawn` must still see a gcptr as one.
            return checked.map(|value| if from.is_pointer() { value.retyped(from) } else { value });
        }
        if from.is_float() != to.is_float() {
            let message = format!("`{name}` is {}, but gets the bits of {}", self.a(to), self.a(from));
            self.report(Diagnostic::warning(value.span, message).help(self.how_to_convert(from, to)));
        }
        Ok(value)
    }

    pub fn wrong_argument_count(&mut self, target: &Target, given: usize, span: Span) -> Reported {
        let Some(ast::Procedure { name, .. }) = target.source else { return Reported };
        let wanted = count(target.signature.parameter_words(), "argument word");
        let parameters = target.signature.parameters.iter().flatten();
        let list: Vec<_> = parameters.map(|it| format!("{} {}", self.spell(it.ty), it.name)).collect();
        let error = Diagnostic::error(span, format!("`{}` takes {wanted}, but is given {given}", name.text));
        self.report(match target.service() {
            Some(_) => error.note(format!("the runtime defines `{}({})`", name.text, list.join(", "))),
            None => error.related(name.span, "defined here"),
        })
    }

    /// What the runtime's `try` and `spawn` need to know of their arguments.
    pub fn cmm_callee(
        &mut self,
        target: Target<'a>,
        sources: &[&'a ast::Expr],
        arguments: &[Argument],
    ) -> Typing<Callee> {
        let mut onward = None;
        match target.service() {
            Some("gc_alloc") => self.known.uses_collector |= self.unit.namespace == Namespace::Program,
            Some("try") if matches!(sources[0].unwrapped().kind, ast::ExprKind::Name(_)) => {
                let is_cmm = |&symbol: &_| match self.scope.callees[symbol] {
                    Some(known) => !known.source.is_foreign(),
                    None => self.scope.globals.promises[symbol].is_some(),
                };
                onward =
                    arguments[0].value.as_symbol().filter(is_cmm).filter(|&it| Some(it) != target.address.as_symbol());
            }
            Some(spawn @ ("spawn" | "spawn_fixed"))
                if arguments.get(1).is_some_and(|it| it.value.ty.scalar() == Scalar::GcPtr) =>
            {
                let message = format!("`{spawn}` would hide this `gcptr` from the collector");
                return self.fail(Diagnostic::error(sources[1].span, message).help("use `spawn_gc`"));
            }
            Some("spawn_at") if arguments.get(2).is_some_and(|it| it.value.ty.scalar() == Scalar::GcPtr) => {
                let error = Diagnostic::error(sources[2].span, "`spawn_at` would hide this `gcptr` from the collector");
                return self.fail(error.help("use `spawn_gc`; only threads of priority 0 are scanned"));
            }
            _ => {}
        }
        Ok(Callee { onward, ..target.into_callee() })
    }
}
