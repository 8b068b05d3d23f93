//! A whole procedure.

use super::typer::{BodyState, Typer, Typing};
use crate::base::{Diagnostic, Span, count};
use crate::front::syntax::ast::{self, Body, Modifier};
use crate::front::tree::{Block, Expr, Procedure};

impl<'a> Typer<'a, '_> {
    pub fn procedure(mut self, source: &'a ast::Procedure) -> Procedure {
        let name = &source.name;
        let (body, end) = match &source.body {
            Body::Block(block) => (&block.statements[..], block.end),
            Body::Absent(span) => {
                let error = Diagnostic::error(*span, format!("`{}` has no body", name.text))
                    .note("a name may be used before its definition, so that needs no prototype");
                self.report(error.help("leave this out; for another object's procedure, write `import` before it"));
                (&[][..], *span)
            }
            Body::Broken => (&[][..], name.span),
        };
        self.check_head(source);
        self.body.signature = self.signature(self.unit, source);
        (self.body.name, self.body.is_in_procedure, self.body.is_secret) =
            (&name.text, true, source.has(Modifier::Secret));
        self.body.is_incomplete =
            !matches!(source.body, Body::Block(_)) || source.results.is_some() && self.body.signature.results.is_none();
        let parameters =
            source.parameters.iter().flatten().map(|parameter| self.declare_parameter(parameter)).collect();
        self.gather(body, false);
        let mut outermost = Vec::new();
        for (position, statement) in body.iter().enumerate() {
            self.body.position = position;
            outermost.push(self.statements(std::slice::from_ref(statement)));
        }
        let body = Block { statements: self.allocate_locals(outermost), end };
        let BodyState { signature, locals, data, labels, reserves, sp_reads, is_incomplete, .. } = self.body;
        Procedure {
            signature,
            parameters,
            locals,
            data,
            labels,
            reserves,
            body,
            sp_escapes: sp_reads > 0,
            is_incomplete,
        }
    }

    fn check_head(&mut self, source: &ast::Procedure) {
        use Modifier::*;
        source.convention.iter().for_each(|convention| self.check_convention(convention));
        let mut inlining = None;
        for &(modifier, span) in &source.modifiers.0 {
            let message = match modifier {
                Inline | NoInline if inlining.replace(modifier).is_some_and(|earlier| earlier != modifier) => {
                    "a procedure cannot be both `inline` and `noinline`".to_owned()
                }
                Inline | NoInline | Static | Exact | Secret | Pinned => continue,
                _ => format!("a procedure cannot be `{modifier}`"),
            };
            self.report(Diagnostic::error(span, message));
        }
    }

    /// The values of a `return`, which must be those that the procedure declares, if it does.
    pub fn returned(&mut self, values: &'a [ast::Expr], span: Span) -> Typing<Vec<Expr>> {
        let (signature, name, sp_reads) = (self.body.signature.clone(), self.body.name, self.body.sp_reads);
        if let Some(results) = signature.results.as_ref().filter(|results| results.len() != values.len()) {
            let message =
                format!("`{name}` declares {}, but this gives {}", count(results.len(), "result"), values.len());
            return self.fail(Diagnostic::error(span, message));
        }
        let typed = |(index, value)| {
            let value = match &signature.results {
                Some(results) => self.typed(value, results[index], &format!("the result of `{name}`"))?,
                None => {
                    self.expression(value, None).inspect(|value| self.check_as_word(value, "an undeclared result"))?
                }
            };
            Ok(self.for_passing(value))
        };
        let typed: Vec<_> = values.iter().enumerate().map(typed).collect();
        self.body.sp_reads = sp_reads;
        typed.into_iter().collect()
    }
}
