//! `import bounded(bytes, words) f;`: what a file promises of a procedure, whichever object defines it.

use super::typer::{Typer, Typing};
use crate::base::{Diagnostic, Type};
use crate::front::syntax::ast;
use crate::ir::Promise;
use crate::target::abi::{MAX_WORDS, REGISTER_WORDS, RUNTIME_CALL_BUDGET};

/// Enough for a call of the runtime from under frames of as much again.
const USUAL_BYTES: u32 = 2 * RUNTIME_CALL_BUDGET;

const MOST_BYTES: u32 = 1 << 28;

impl<'a> Typer<'a, '_> {
    pub fn record_promises(&mut self, source: &'a ast::Promise) -> Typing<()> {
        let bytes = self.limit(source.limits.first(), "the bytes of a bound", [0, USUAL_BYTES, MOST_BYTES])?;
        let (registers, most) = (REGISTER_WORDS as u32, MAX_WORDS as u32);
        let words = self.limit(source.limits.get(1), "the words of a bound", [registers, registers, most])?;
        if let Some(extra) = source.limits.get(2) {
            let error = Diagnostic::error(extra.span, "`bounded` takes at most two numbers");
            return self.fail(error.help("write `bounded(BYTES)` or `bounded(BYTES, WORDS)`"));
        }
        for name in &source.names {
            _ = self.record_promise(name, Promise { bytes, words, may_give_address: true, span: name.span });
        }
        Ok(())
    }

    fn limit(&mut self, given: Option<&'a ast::Expr>, what: &str, [least, usual, most]: [u32; 3]) -> Typing<u32> {
        let Some(given) = given else { return Ok(usual) };
        match u32::try_from(self.signed_number(given, what)?) {
            Ok(number) if (least..=most).contains(&number) => Ok(number),
            _ => self.fail(Diagnostic::error(given.span, format!("{what} must be from {least} to {most}"))),
        }
    }

    fn record_promise(&mut self, name: &'a ast::Name, mut promise: Promise) -> Typing<()> {
        let (text, defined) = (&name.text, self.scope.look_up(self.unit, &name.text, true));
        let definition = defined.and_then(|symbol| self.scope.callees[symbol]).map(|known| known.source);
        let prototype = self.scope.prototype(self.unit, text);
        if definition.is_none() && defined.is_some() {
            return self.fail(Diagnostic::error(name.span, format!("`{text}` is not a procedure")));
        }
        if definition.or(prototype).is_some_and(ast::Procedure::is_foreign) {
            let error = Diagnostic::error(name.span, format!("`{text}` is a C function, so it takes no bound"));
            return self.fail(error.help("leave `bounded` out: a call of C is always bounded"));
        }
        if let Some(results) = prototype.and_then(|it| self.signature(self.unit, it).results.clone()) {
            promise.may_give_address = results.iter().any(|&ty| ty == Type::WORD || ty.is_plain_pointer());
        }
        let symbol = defined.unwrap_or_else(|| self.scope.declare_external(text, name.span));
        let first = *self.scope.globals.promises[symbol].get_or_insert(promise);
        if (first.bytes, first.words) == (promise.bytes, promise.words) {
            return Ok(());
        }
        let error = Diagnostic::error(name.span, format!("`{text}` is promised two different bounds"));
        self.fail(error.related(first.span, "the other"))
    }
}
