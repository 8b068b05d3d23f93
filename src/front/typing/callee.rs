//! The callee of a call or a jump, and what is known of it.

use std::rc::Rc;

use super::names::Position;
use super::typer::{Binding, DeclaredProcedure, Typer, Typing};
use crate::base::{Diagnostic, Span, Type};
use crate::front::ghc;
use crate::front::scope::{KnownProcedure, Namespace};
use crate::front::syntax::ast;
use crate::front::tree::{Callee, Expr, Signature};
use crate::ir::{Definition, SectionKind, Symbol};

/// A callee, with what is known of it.
pub struct Target<'a> {
    pub address: Expr,
    pub known: Option<KnownProcedure<'a>>,
    /// The definition or the prototype that `signature` is from.
    pub source: Option<&'a ast::Procedure>,
    pub signature: Rc<Signature>,
}

impl Target<'_> {
    pub fn service(&self) -> Option<&'static str> {
        Some(self.known?.service?.name)
    }

    pub fn into_callee(self) -> Callee {
        Callee { address: self.address, known: self.known.map(|known| known.symbol), onward: None }
    }
}

impl<'a> Typer<'a, '_> {
    pub fn plain_callee(&mut self, callee: &'a ast::Expr) -> Typing<Target<'a>> {
        let ast::ExprKind::Name(name) = &callee.unwrapped().kind else { return self.callee(callee, None) };
        let (span, is_unknown) = (callee.span, !self.is_own_name(name));
        match name.as_str() {
            _ if is_unknown && let Some(refusal) = ghc::statement(name, span) => return self.fail(refusal),
            "asm" | "__asm" | "__asm__" if is_unknown => {
                let help = "write a prim, such as `prim %wfi();`, or call a function that is written in assembly";
                return self.fail(Diagnostic::error(span, format!("Cmm has no `{name}`")).help(help));
            }
            _ => {}
        }
        let target = self.callee(callee, None)?;
        if is_unknown
            && !self.scope.is_partial
            && target.source.is_none()
            && target.address.as_symbol().is_some_and(|symbol| self.names_symbol(callee, symbol))
            && self.unit.namespace == Namespace::Program
        {
            let warning =
                Diagnostic::warning(span, format!("nothing declares `{name}`, so this calls it as a Cmm procedure"));
            self.report(
                warning.help(format!(
                    "write `import foreign \"C\" {name}(...);` with its parameters, or `import {name};`"
                )),
            );
        }
        Ok(target)
    }

    /// `position` says whether the call's keyword is C's. With none, the callee decides.
    pub fn callee(&mut self, callee: &'a ast::Expr, position: Option<Position>) -> Typing<Target<'a>> {
        let prototype = match &callee.unwrapped().kind {
            ast::ExprKind::Name(name) if matches!(self.binding(name), None | Some(Binding::Label(_))) => {
                self.scope.prototype(self.unit, name)
            }
            _ => None,
        };
        let implied =
            if prototype.is_some_and(ast::Procedure::is_foreign) { Position::CFunction } else { Position::Callee };
        let sp_reads = self.body.sp_reads;
        let address = self.expression_at(callee, position.unwrap_or(implied), Type::WORD)?;
        let address = self.assigned_to(address, Type::WORD, "a procedure's address")?;
        self.body.sp_reads = sp_reads;
        let known = address.as_symbol().and_then(|symbol| self.scope.callees[symbol]);
        let (source, signature) = match (known, prototype) {
            (Some(known), _) if prototype.is_none() || known.unit.namespace == self.unit.namespace => {
                (Some(known.source), self.visible_signature((known.unit, known.source)))
            }
            (_, Some(prototype)) => (Some(prototype), self.signature(self.unit, prototype)),
            _ if let Some(entry) = self.reached_declaration(callee, &address) => {
                (Some(entry.1), self.visible_signature(entry))
            }
            _ => (None, Rc::default()),
        };
        // A definition that does not declare its results takes them from a prototype.
        let signature = match prototype.map(|prototype| self.signature(self.unit, prototype)) {
            Some(declared) if signature.results.is_none() && declared.results.is_some() => declared,
            _ => signature,
        };
        let target = Target { address, known, source, signature };
        self.check_kind_of_callee(&target, position, callee.span).map(|()| target)
    }

    /// For a callee that is not the name of a symbol, but a constant or an entry of a table.
    fn reached_declaration(&mut self, callee: &ast::Expr, address: &Expr) -> Option<DeclaredProcedure<'a>> {
        match address.as_symbol() {
            Some(symbol) if self.names_symbol(callee, symbol) => None,
            Some(symbol) => self.scope.declaration(symbol),
            None => self.typical_entry(address),
        }
    }

    fn names_symbol(&self, callee: &ast::Expr, symbol: Symbol) -> bool {
        matches!(&callee.unwrapped().kind, ast::ExprKind::Name(name) if *name == self.scope.globals.symbols[symbol].name)
    }

    fn check_kind_of_callee(&mut self, target: &Target, position: Option<Position>, span: Span) -> Typing<()> {
        let Some(symbol) = target.address.as_symbol() else { return Ok(()) };
        let is_data = |section: &SectionKind| !matches!(section, SectionKind::Text | SectionKind::Named(_));
        let is_c_call = position.map(|it| it == Position::CFunction).or(target.source.map(ast::Procedure::is_foreign));
        let source = target.known.map(|known| known.source).or(target.source);
        let info = &self.scope.globals.symbols[symbol];
        let error = match (source, info.definition) {
            (Some(source), _) if is_c_call != Some(source.is_foreign()) => {
                let name = &source.name.text;
                let (kind, word) = match source.convention {
                    Some(_) => ("a `foreign \"C\"` procedure", "ccall"),
                    None => ("a Cmm procedure, not a C function", "call"),
                };
                let error = Diagnostic::error(span, format!("`{name}` is {kind}")).help(format!("write `{word} {name}(...)`"));
                error.related(source.name.span, "defined here")
            }
            (_, Definition::Data { block, .. }) if is_data(&self.scope.globals.data[block].section) => {
                Diagnostic::error(span, "this is the address of data, not of a procedure")
                    .help("to call the procedure whose address is stored there, write `(W_[...])(...)`, or `table[i](...)`")
                    .related(info.span, "defined here")
            }
            _ => return Ok(()),
        };
        self.fail(error)
    }
}
