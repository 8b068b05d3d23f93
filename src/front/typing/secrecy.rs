//! Warnings where a pointer to `secret` memory goes to something that would read it as plain.
//!
//! The check of secrets sees a load as secret because of the type that it is made through. It knows nothing of types, so
//! the loss of one must be told of here. `W_(p)` says that it is meant.

use super::callee::Target;
use super::typer::{Typer, Typing};
use crate::base::{Diagnostic, Span, Type};
use crate::front::arith::{Operator, Prim};
use crate::front::syntax::ast::Modifier;
use crate::front::tree::{Argument, Expr, ExprKind};
use crate::ir::{BinaryOp, Definition};

impl Typer<'_, '_> {
    /// All memory is secret in a `secret` procedure and in what it reaches, so nothing is lost there.
    pub fn points_to_secret(&self, ty: Type) -> bool {
        !self.body.is_secret && self.target_of(ty).is_some_and(|target| target.qualifiers.is_secret)
    }

    pub fn warn_of_lost_secret(&mut self, value: &Expr, what: &str) {
        let warning = Diagnostic::warning(value.span, format!("this points to `secret` memory, but {what} does not"));
        self.report(
            warning.help("point to `secret` memory there too; if it may be known, write `W_(...)` around this"),
        );
    }

    /// For a value that becomes a word without being assigned to one.
    pub fn check_as_word(&mut self, value: &Expr, what: &str) {
        if self.points_to_secret(value.ty) {
            self.warn_of_lost_secret(value, what);
        }
    }

    /// As `stored_in`, for a place from which it will be read back as that type.
    pub fn kept_in(&mut self, value: Expr, to: Type, what: &str) -> Typing<Expr> {
        if !to.is_pointer() && !to.is_float() {
            self.check_as_word(&value, what);
        }
        self.stored_in(value, to, what)
    }

    /// Whether any part of what it points to is `secret`.
    fn leads_to_secret(&self, ty: Type) -> bool {
        let has_secret_field = self.target_of(ty).is_some_and(|target| self.contents(target.ty).has_secret);
        self.points_to_secret(ty) || has_secret_field && !self.body.is_secret
    }

    /// Gives whether it is the callee's own business to keep the secrets that an argument points to.
    pub fn lend_secrets(&mut self, value: &Expr, target: &Target) -> bool {
        let Some(info) = target.address.as_symbol().map(|symbol| &self.scope.globals.symbols[symbol]) else {
            return matches!(target.address.kind, ExprKind::Apply(Operator::ConstantTime, _));
        };
        if target.known.is_some() || info.definition != Definition::External {
            return target.service().is_some() || target.source.is_some_and(|source| source.has(Modifier::Secret));
        }
        let is_vouched_for = self.scope.globals.constant_time.contains(&info.name);
        if !is_vouched_for && self.leads_to_secret(value.ty) {
            let warning = Diagnostic::warning(value.span, "code that cmmc cannot see may get the address of a secret");
            self.report(
                warning.help("vouch for the callee with `import constant_time NAME;`, or pass `W_(...)` of this"),
            );
        }
        true
    }

    /// The callee of a jump returns to this procedure's caller, which knows only this procedure's results.
    pub fn check_tail_secrets(&mut self, target: &Target, span: Span) {
        let (own, theirs) = (&self.body.signature, &target.signature);
        let is_unseen = |index| target.known.is_none() && !own.secret_results.contains(index);
        let is_word =
            |index: usize| own.results.as_ref().is_none_or(|own| own.get(index).is_some_and(|it| !it.is_pointer()));
        let mut results = theirs.results.iter().flatten().enumerate();
        if theirs.secret_results.iter().any(is_unseen)
            || results.any(|(at, &ty)| self.points_to_secret(ty) && is_word(at))
        {
            let message =
                format!("this callee's result is declared with `secret`, but that of `{}` is not", self.body.name);
            self.report(Diagnostic::warning(span, message).help("declare the same results for both"));
        }
    }

    /// `p & ~3` is still an address, but has no type.
    pub fn check_masked_pointer(&mut self, operator: Operator, operands: &[Expr]) {
        if let (Operator::Bitwise(BinaryOp::And), [pointer, mask]) = (operator, operands)
            && mask.as_number().is_some_and(|mask| mask >> 31 != 0)
        {
            self.check_as_word(pointer, "the result of `&`");
        }
    }

    pub fn check_prim_secrets(&mut self, prim: Prim, arguments: &[Argument]) {
        let is_secret = |index: usize| self.leads_to_secret(arguments[index].value.ty);
        match prim {
            Prim::Memcpy | Prim::Memmove if is_secret(1) && !is_secret(0) => {
                self.warn_of_lost_secret(&arguments[1].value, "the copy's address")
            }
            Prim::Memcmp if is_secret(0) || is_secret(1) => {
                let span = arguments[usize::from(!is_secret(0))].value.span;
                let warning = Diagnostic::warning(span, "the time of `%memcmp` depends on this `secret` memory");
                self.report(warning.help("gather the differences of all the bytes with `^` and `|`"));
            }
            _ if let (Some(first), 1..) = (arguments.first(), prim.signature().1) => {
                self.check_as_word(&first.value, "a prim's address")
            }
            _ => {}
        }
    }
}
