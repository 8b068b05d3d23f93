//! `jump`: a tail call, or a return through `Sp[0]`.

use super::callee::Target;
use super::names::Position;
use super::typer::{Typer, Typing};
use crate::base::{Diagnostic, Scalar, Span, Type};
use crate::front::arith::Operator;
use crate::front::builtins::Register;
use crate::front::ghc;
use crate::front::syntax::ast::{self, Name};
use crate::front::tree::{Argument, Expr, ExprKind, Jump, JumpArguments, Location, StatementKind};
use crate::target::abi::REGISTER_WORDS;

impl<'a> Typer<'a, '_> {
    pub fn jump(&mut self, callee: &'a ast::Expr, list: &'a ast::JumpArguments, span: Span) -> Typing<StatementKind> {
        let target = self.callee(callee, Some(Position::Callee));
        let is_return = target.as_ref().is_ok_and(|target| is_return_address(&target.address));
        let (callee_span, sources) =
            (callee.span, if let ast::JumpArguments::Values(values) = list { Some(values) } else { None });
        let (callee, arguments) = match sources {
            Some(values) if is_return => {
                let values = self.returned(values, span)?.into_iter().map(|value| Argument { value, is_root: false });
                (None, JumpArguments::Values(values.collect()))
            }
            None if is_return => (None, self.registers(list, None, span)?),
            Some(values) => {
                let sources: Vec<&ast::Expr> = values.iter().collect();
                let arguments = self.arguments(target.as_ref().ok(), &sources, span)?;
                let target = target?;
                self.check_tail_results(&target, span)?;
                (Some(self.cmm_callee(target, &sources, &arguments)?), JumpArguments::Values(arguments))
            }
            None => {
                let target = target?;
                let arguments = self.registers(list, Some(&target), span)?;
                self.check_tail_results(&target, span)?;
                (Some(target.into_callee()), arguments)
            }
        };
        Ok(StatementKind::Jump(Box::new(Jump { callee, callee_span, arguments })))
    }

    /// The callee returns on this procedure's behalf, so if both declare results, it must give this one's.
    fn check_tail_results(&mut self, target: &Target, span: Span) -> Typing<()> {
        self.check_tail_secrets(target, span);
        let own = self.body.signature.clone();
        let (Some(own), Some(theirs), Some(source)) = (&own.results, &target.signature.results, target.source) else {
            return Ok(());
        };
        let mut fits = |(&own, &theirs): (&Type, &Type)| match own.is_pointer() && theirs.is_pointer() {
            true => self.is_same_type(own, theirs),
            false => own.scalar().is_assignable_to(theirs.scalar()) && (own.bits() >= 32 || own == theirs),
        };
        if own.len() <= theirs.len() && own.iter().zip(theirs).all(&mut fits) {
            return Ok(());
        }
        let error = Diagnostic::error(
            span,
            format!("`{}` declares other results than `{}` does", source.name.text, self.body.name),
        );
        self.fail(error.related(source.name.span, "declared here").help("write `return` with a call in it"))
    }

    /// `[R1, R3]` passes an undefined word for each register that it skips.
    fn registers(&mut self, list: &ast::JumpArguments, target: Option<&Target>, span: Span) -> Typing<JumpArguments> {
        let is_all = |name: &Name| name.text.ends_with("_ARG_REGS");
        let named = match list {
            ast::JumpArguments::GhcFrame(frame) => return self.fail(ghc::jump_frame(*frame)),
            ast::JumpArguments::Registers(names) if !names.iter().any(is_all) => {
                let named: Typing<Vec<_>> = names.iter().map(|name| self.argument_register(name)).collect();
                Some(named?.into_iter().flatten().collect::<Vec<_>>())
            }
            _ => None,
        };
        let given = named.as_ref().map_or(REGISTER_WORDS, |named| named.iter().map(|it| it.0 + 1).max().unwrap_or(0));
        match target.filter(|target| target.signature.parameters.is_some()) {
            Some(target) if given < target.signature.parameter_words() => {
                Err(self.wrong_argument_count(target, given, span))
            }
            Some(target) => Ok(JumpArguments::Registers(named, target.signature.parameter_words())),
            None => Ok(JumpArguments::Registers(named, given)),
        }
    }

    /// `None` for a register that is passed anyway.
    fn argument_register(&mut self, name: &Name) -> Typing<Option<(usize, Span)>> {
        match Register::named(&name.text) {
            Some(Register::Argument(index)) => Ok(Some((index, name.span))),
            Some(_) => Ok(None),
            None => self.fail(ghc::value(&name.text, name.span).unwrap_or_else(|| {
                let error = Diagnostic::error(name.span, format!("`{}` is not a register", name.text));
                error.help("to pass values, put them in parentheses: `jump f(a, b);`")
            })),
        }
    }
}

/// Whether a jump's target is `Sp[0]`, as in `%ENTRY_CODE(Sp(0))`.
fn is_return_address(address: &Expr) -> bool {
    match &address.kind {
        ExprKind::Apply(Operator::ZeroExtend(Scalar::Bits32), operands) => is_return_address(&operands[0]),
        ExprKind::Read(place) => {
            matches!(place.location, Location::Slot(0)) && place.ty.ty == Type::WORD && place.order.is_none()
        }
        _ => false,
    }
}
