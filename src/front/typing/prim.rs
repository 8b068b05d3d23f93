//! `prim` statements: their arguments and results. `arith` has what each prim does.

use super::typer::{Typer, Typing};
use crate::base::{Diagnostic, Span, Type, count};
use crate::front::arith::{Operator, Prim, PrimParameter, SPECIAL_REGISTERS};
use crate::front::scope::Namespace;
use crate::front::syntax::ast::{self, ExprKind, Name};
use crate::front::tree::{Argument, Call, CallKind, Expr};
use crate::front::{builtins, ghc};

impl<'a> Typer<'a, '_> {
    /// Gives it with the types of its results, which `wanted` has for all but floats.
    pub fn prim(
        &mut self,
        call: &'a ast::Call,
        name: &Name,
        wanted: &[(Type, Span)],
        span: Span,
    ) -> Typing<(Call, Vec<Type>)> {
        let text = name.text.as_str();
        let own = if self.unit.namespace == Namespace::Runtime { Prim::of_runtime(text) } else { None };
        let prim = own.or(Prim::named(text)).ok_or_else(|| self.report(unknown_prim(name)))?;
        let (parameters, gives) = prim.signature();
        if call.arguments.len() != parameters.len() {
            let wanted = count(parameters.len(), "argument");
            let message = format!("`%{text}` takes {wanted}, but is given {}", call.arguments.len());
            return self.fail(Diagnostic::error(span, message));
        }
        if let Some(&(_, extra)) = wanted.get(gives) {
            let message = format!("`%{text}` gives {}, not {}", count(gives, "result"), wanted.len());
            return self.fail(Diagnostic::error(extra, message));
        }
        let sources = call.arguments.iter().map(|argument| &argument.value).zip(parameters);
        let arguments: Vec<_> = sources.map(|(source, parameter)| self.prim_argument(source, parameter)).collect();
        let arguments = arguments.into_iter().map(|value| Ok(Argument { value: value?, is_root: false }));
        // GHC checks no prim's types, so an integer takes the width of its variable.
        let result = |&(ty, _): &(Type, Span)| match prim {
            Prim::Fabs(float) | Prim::Sqrt(float) => Type::Plain(float),
            _ if ty.is_float() => Type::WORD,
            _ => ty,
        };
        let types: Vec<Type> = wanted.iter().map(result).collect();
        let (arguments, results) =
            (arguments.collect::<Typing<Vec<_>>>()?, types.iter().map(|ty| ty.scalar()).collect());
        self.check_prim_secrets(prim, &arguments);
        let (kind, never_returns) = (CallKind::Prim(prim), call.never_returns);
        Ok((
            Call { kind, arguments, results, secret_results: Vec::new(), undeclared: None, never_returns, span },
            types,
        ))
    }

    fn prim_argument(&mut self, argument: &'a ast::Expr, parameter: PrimParameter) -> Typing<Expr> {
        let word = match (parameter, &argument.kind) {
            (PrimParameter::Value(ty), _) if ty.is_float() => {
                return self.typed(argument, Type::Plain(ty), "this argument");
            }
            (PrimParameter::Value(ty), _) => {
                let value = self.integer(argument, Some(Type::Plain(ty)), "this argument")?;
                return self.stored_in(value, Type::Plain(ty), "this argument");
            }
            (PrimParameter::Alignment, _) => {
                let value = self.integer(argument, None, "an alignment")?;
                match value.as_number() {
                    Some(bytes) => self.check_alignment(bytes, argument.span)?,
                    // GHC lets a variable through, which promises nothing.
                    None => return Ok(value),
                }
            }
            (PrimParameter::SpecialRegister, ExprKind::String(name)) if let Some(sysm) = special_register(name) => sysm,
            (PrimParameter::SpecialRegister, _) => {
                let error = Diagnostic::error(argument.span, "this is not a special register's name in quotes");
                let names = SPECIAL_REGISTERS.map(|entry| entry.0).join(", ");
                return self.fail(error.note(format!("they are {names}")));
            }
        };
        Ok(Expr::number(word, Type::WORD, argument.span))
    }
}

fn special_register(name: &[u8]) -> Option<u64> {
    SPECIAL_REGISTERS.iter().find(|entry| entry.0.as_bytes().eq_ignore_ascii_case(name)).map(|entry| entry.1.into())
}

fn unknown_prim(name: &Name) -> Diagnostic {
    let text = &name.text;
    ghc::prim(name).unwrap_or_else(|| {
        let error = Diagnostic::error(name.span, format!("there is no prim `%{text}`"));
        match (Operator::named(text), builtins::nearest(text, Prim::names())) {
            (Some(_), _) => error.help(format!("it is an operator: write `r = %{text}(...);`")),
            (None, Some(nearest)) => error.help(format!("did you mean `%{nearest}`?")),
            (None, None) => error,
        }
    })
}
