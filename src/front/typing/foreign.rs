//! What only a call to C has: hints, `...`, and the extension of narrow arguments.

use super::callee::Target;
use super::typer::{Typer, Typing};
use crate::base::{Diagnostic, Scalar, Span, Type};
use crate::front::arith::c_signature;
use crate::front::syntax::ast::{self, CallForm, StringLiteral};
use crate::front::tree::Argument;

impl<'a> Typer<'a, '_> {
    pub fn refuse_c_annotations(&mut self, call: &ast::Call) -> Typing<()> {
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

    pub fn check_c_annotations(&mut self, call: &ast::Call) {
        self.check_choice(call.safety.as_ref(), "a safety", &["safe", "unsafe", "interruptible"]);
        let hints = call.arguments.iter().map(|it| &it.hint).chain(call.results.iter().map(|it| &it.hint));
        hints.for_each(|hint| self.check_choice(hint.as_ref(), "a hint", &["ptr", "signed"]));
    }

    fn check_choice(&mut self, written: Option<&StringLiteral>, what: &str, choices: &[&str]) {
        let Some(written) = written else { return };
        if !choices.iter().any(|choice| choice.as_bytes() == written.bytes) {
            let message = format!("{:?} is not {what}", String::from_utf8_lossy(&written.bytes));
            let choices: Vec<String> = choices.iter().map(|choice| format!("{choice:?}")).collect();
            self.report(Diagnostic::error(written.span, message).help(format!("write {}", choices.join(" or "))));
        }
    }

    /// Extends and promotes arguments as C expects. Gives whether the call is variadic.
    pub fn pass_to_c(
        &mut self,
        call: &ast::Call,
        target: &Target<'a>,
        arguments: &mut Vec<Argument>,
        span: Span,
    ) -> Typing<bool> {
        let parameters = target.signature.parameters.as_deref().unwrap_or_default();
        let is_prototype = target.source.is_some_and(|source| matches!(source.body, ast::Body::Absent(_)));
        for (index, (mut argument, written)) in std::mem::take(arguments).into_iter().zip(&call.arguments).enumerate() {
            let ty = argument.value.ty;
            if ty.bits() < 32 && written.hint.as_ref().is_some_and(|hint| hint.bytes == b"signed") {
                argument.value = self.promoted(argument.value.retyped(Type::Signed(ty.scalar())));
            }
            match parameters.get(index) {
                Some(narrow) if is_prototype && narrow.ty.bits() < 32 && !ty.is_float() => {
                    let value = self.converted(argument.value, narrow.ty);
                    argument.value = self.promoted(value);
                }
                None if ty.scalar() == Scalar::Float32 && target.signature.is_variadic => {
                    argument.value = self.converted(argument.value, Type::Plain(Scalar::Float64));
                }
                _ if ty.scalar() == Scalar::Float32 && call.variadic_from.is_some_and(|(fixed, _)| index >= fixed) => {
                    let message = "C reads a variadic float as a `float64`, but this is a `float32`";
                    self.report(Diagnostic::warning(written.value.span, message).help("convert it with `%f2f64(...)`"));
                }
                _ => {}
            }
            arguments.push(argument);
        }
        let is_variadic = call.variadic_from.is_some() || target.signature.is_variadic;
        let given: Vec<Scalar> = arguments.iter().map(|argument| argument.value.ty.scalar()).collect();
        let places =
            |types: &[Scalar], is_variadic| c_signature(types, None, is_variadic, self.scope.options).arguments;
        let expected = places(&target.signature.parameter_scalars(), target.signature.is_variadic);
        let fixed = if target.signature.is_variadic { &given[..parameters.len().min(given.len())] } else { &given };
        let is_checked =
            target.signature.parameters.is_some() || target.source.is_some_and(|it| it.parameters.is_none());
        match target.source {
            Some(ast::Procedure { name, .. }) if is_checked && places(fixed, is_variadic) != expected => {
                let error = Diagnostic::error(span, format!("`{}` expects arguments of other types", name.text));
                self.fail(error.related(name.span, "defined here"))
            }
            _ => Ok(is_variadic),
        }
    }
}
