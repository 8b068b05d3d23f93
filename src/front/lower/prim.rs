//! `prim` statements: their arguments and results. `arith` has what each prim does.

use super::arith::{Operator, Prim, PrimParameter, Rvalue, SPECIAL_REGISTERS, Type};
use super::lowerer::{Lowerer, Lowering};
use super::{builtins, ghc};
use crate::base::{Diagnostic, Span, count};
use crate::front::syntax::ast::{self, Expr, ExprKind, Name};

impl<'a> Lowerer<'a, '_> {
    pub fn prim(&mut self, call: &'a ast::Call, name: &Name, types: &[Type], span: Span) -> Lowering<Vec<Rvalue>> {
        let text = name.text.as_str();
        let prim = Prim::named(text).ok_or_else(|| self.report(unknown_prim(name)))?;
        let (parameters, gives) = prim.signature();
        if call.arguments.len() != parameters.len() {
            let wanted = count(parameters.len(), "argument");
            let message = format!("`%{text}` takes {wanted}, but is given {}", call.arguments.len());
            return self.fail(Diagnostic::error(span, message));
        }
        if let Some(extra) = call.results.get(gives) {
            let message = format!("`%{text}` gives {}, not {}", count(gives, "result"), types.len());
            return self.fail(Diagnostic::error(extra.name.span, message));
        }
        let sources = call.arguments.iter().map(|argument| &argument.value).zip(parameters);
        let arguments: Vec<_> = sources.map(|(source, parameter)| self.prim_argument(source, parameter)).collect();
        let arguments = arguments.into_iter().collect::<Lowering<Vec<_>>>()?;
        let (first, secret) = (self.function.insts.next_key(), self.function.attributes.secret);
        let results = self.arith(span).prim(prim, &arguments, secret);
        for argument in arguments.iter().skip(1).filter(|argument| argument.ty == Type::GcPtr) {
            self.note_gcptr_stores(first, argument.low());
        }
        let mut arith = self.arith(span);
        // GHC checks no prim's types, so an integer takes the width of its variable.
        let fit = |(value, &ty): (Rvalue, &Type)| {
            if value.ty.is_float() || ty.is_float() { value } else { arith.resize(value, ty) }
        };
        Ok(results.into_iter().zip(types).map(fit).collect())
    }

    fn prim_argument(&mut self, argument: &'a Expr, parameter: PrimParameter) -> Lowering<Rvalue> {
        let word = match (parameter, &argument.kind) {
            (PrimParameter::Value(ty), _) if ty.is_float() => return self.typed(argument, ty, "this argument"),
            (PrimParameter::Value(ty), _) => return self.integer(argument, Some(ty), "this argument"),
            (PrimParameter::Alignment, _) if self.is_constant(argument) => self.alignment(argument)?,
            // GHC lets a variable through, which promises nothing.
            (PrimParameter::Alignment, _) => self.integer(argument, None, "an alignment").map(|_| 1)?,
            (PrimParameter::SpecialRegister, ExprKind::String(name)) if let Some(sysm) = special_register(name) => sysm,
            (PrimParameter::SpecialRegister, _) => {
                let error = Diagnostic::error(argument.span, "this is not a special register's name in quotes");
                let names = SPECIAL_REGISTERS.map(|entry| entry.0).join(", ");
                return self.fail(error.note(format!("they are {names}")));
            }
        };
        Ok(Rvalue::constant(&mut self.builder(argument.span), Type::Bits32, word))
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
