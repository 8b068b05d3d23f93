//! Warnings where a pointer to `secret` memory goes to something that would read it as plain.
//!
//! The check of secrets sees a load as secret because of the type that it is made through. It knows nothing of types, so
//! the loss of one must be told of here. `W_(p)` says that it is meant.

use super::callee::Target;
use super::typer::Typer;
use crate::base::{Diagnostic, Type};
use crate::front::arith::Prim;
use crate::front::syntax::ast::Modifier;
use crate::front::tree::{Argument, Expr};
use crate::ir::Definition;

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

    /// Gives whether it is the callee's own business to keep the secrets that an argument points to.
    pub fn lend_secrets(&mut self, value: &Expr, target: &Target) -> bool {
        let Some(info) = target.address.as_symbol().map(|symbol| &self.scope.globals.symbols[symbol]) else {
            return false;
        };
        if target.known.is_some() || info.definition != Definition::External {
            return target.service().is_some() || target.source.is_some_and(|source| source.has(Modifier::Secret));
        }
        let is_vouched_for = self.scope.globals.constant_time.contains(&info.name);
        let pointee = self.target_of(value.ty);
        let has_secret_field =
            pointee.is_some_and(|pointee| self.contents(pointee.ty).has_secret) && !self.body.is_secret;
        if !is_vouched_for && (has_secret_field || self.points_to_secret(value.ty)) {
            let warning = Diagnostic::warning(value.span, "code that cmmc cannot see may get the address of a secret");
            self.report(
                warning.help("vouch for the callee with `import constant_time NAME;`, or pass `W_(...)` of this"),
            );
        }
        true
    }

    pub fn check_block_secrets(&mut self, prim: Prim, arguments: &[Argument]) {
        let is_secret = |index: usize| self.points_to_secret(arguments[index].value.ty);
        match prim {
            Prim::Memcpy | Prim::Memmove if is_secret(1) && !is_secret(0) => {
                self.warn_of_lost_secret(&arguments[1].value, "the copy's address")
            }
            Prim::Memcmp if is_secret(0) || is_secret(1) => {
                let span = arguments[usize::from(!is_secret(0))].value.span;
                let warning = Diagnostic::warning(span, "the time of `%memcmp` depends on this `secret` memory");
                self.report(warning.help("gather the differences of all the bytes with `^` and `|`"));
            }
            _ => {}
        }
    }
}
