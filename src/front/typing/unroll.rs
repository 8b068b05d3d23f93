//! Expands `inline for`: the body is typed once for each iteration, with the counters as constants.
//!
//! ```text
//! inline for (W_ i = 0; i < 2; i += 1) { a[i] = i; }      =>      i = 0; a[0] = 0;   i = 1; a[1] = 1;   i = 2;
//! ```
//!
//! A counter is also a variable of the flat scope, which is assigned as it would be without `inline`. So the word changes
//! no result, and a debugger can show the counter.

use super::typer::{Binding, Typer, Typing};
use crate::base::{Diagnostic, Span, Type};
use crate::front::scope::Reported;
use crate::front::syntax::ast::{self, Initialiser};
use crate::front::tree::{
    Block, Constant, Expr, ExprKind, LocalId, Location, Place, PointerUse, Statement, StatementKind, Store, Unrolled,
};

/// Of all the loops of one procedure.
const MAX_ITERATIONS: usize = 65_536;

/// The statements, operators, operands and stores that the compiler may write out in one compilation.
const MAX_EXPANDED: usize = 4_000_000;

struct Counter<'a> {
    name: &'a str,
    local: LocalId,
    ty: Type,
    value: Constant,
}

impl<'a> Typer<'a, '_> {
    pub fn unroll(&mut self, repeated: &'a ast::Loop, span: Span) -> Typing<StatementKind> {
        self.body.open_expansions += 1;
        let unrolled = self.in_block(|typer| typer.iterations(repeated, span));
        self.body.open_expansions -= 1;
        Ok(StatementKind::Unrolled(Box::new(unrolled?)))
    }

    fn iterations(&mut self, repeated: &'a ast::Loop, span: Span) -> Typing<Unrolled> {
        let Some(condition) = &repeated.condition else {
            return self.fail(Diagnostic::error(span, "an `inline for` needs a condition that ends it"));
        };
        let mut counters = Vec::new();
        repeated.start.iter().try_for_each(|start| self.start_counters(start, &mut counters))?;
        let (mut iterations, mut has_exits, errors) = (Vec::new(), false, self.scope.diagnostics.error_count());
        loop {
            let mut statements = self.assign_counters(&counters, condition.span)?;
            let goes_on = self.holds(condition, "the condition of an `inline for`")?;
            self.emit_faults(&mut statements);
            if !goes_on {
                iterations.push(Block { statements, end: repeated.body.end });
                return Ok(Unrolled { iterations, has_exits });
            }
            self.count_iteration(condition.span)?;
            let (body, leaves) = self.loop_body(&repeated.body);
            // The same errors would follow for each iteration.
            if self.scope.diagnostics.error_count() > errors || self.body.iterations > MAX_ITERATIONS {
                return Err(Reported);
            }
            statements.extend(body.statements);
            iterations.push(Block { statements, end: body.end });
            has_exits |= leaves;
            repeated.step.iter().try_for_each(|step| self.step_counter(step, &mut counters))?;
        }
    }

    fn count_iteration(&mut self, span: Span) -> Typing<()> {
        self.body.iterations += 1;
        if self.body.iterations <= MAX_ITERATIONS {
            return self.count_expanded(1, span);
        }
        // The error is given once for a procedure.
        if self.body.iterations > MAX_ITERATIONS + 1 {
            return Err(Reported);
        }
        let message = format!("a procedure's `inline for` loops are past their limit of {MAX_ITERATIONS} iterations");
        self.fail(
            Diagnostic::error(span, message).help("leave out `inline` on an outer loop, or see that this one ends"),
        )
    }

    /// Counts code that the compiler writes out, which a short source could ask for without end.
    pub fn count_expanded(&mut self, operations: usize, span: Span) -> Typing<()> {
        self.known.expanded = self.known.expanded.saturating_add(operations);
        if self.known.expanded <= MAX_EXPANDED {
            return Ok(());
        }
        if std::mem::replace(&mut self.known.has_refused_expansion, true) {
            return Err(Reported);
        }
        let error = Diagnostic::error(span, format!("the program expands past the limit of {MAX_EXPANDED} operations"));
        self.fail(
            error.note("these count: what `inline for` repeats, and each scalar of a local that is copied or cleared"),
        )
    }

    /// The same for what counts only if it is repeated.
    pub fn count_repeated(&mut self, operations: usize) {
        self.known.expanded += if self.body.open_expansions > 0 { operations } else { 0 };
    }

    fn start_counters(&mut self, start: &'a ast::Statement, counters: &mut Vec<Counter<'a>>) -> Typing<()> {
        match &start.kind {
            ast::StatementKind::Declare(ast::Declaration { specifier, variables }) => {
                for ast::Declarator { shape, name, value } in variables {
                    let Some(Initialiser::Value(first)) = value else { return Err(self.not_a_counter(name.span)) };
                    if specifier.has(ast::Modifier::Secret) || !self.body.names.contains_key(name.text.as_str()) {
                        return Err(self.not_a_counter(name.span));
                    }
                    let place = self.redeclared(name, (specifier, shape, value.as_ref()))?;
                    counters.push(self.start_counter(&name.text, place, first)?);
                }
            }
            ast::StatementKind::Assign(target, None, first) if let ast::ExprKind::Name(name) = &target.kind => {
                let place = self.target(target)?;
                counters.push(self.start_counter(name, place, first)?);
            }
            _ => return Err(self.not_a_counter(start.span)),
        }
        Ok(())
    }

    fn start_counter(&mut self, name: &'a str, place: Place, first: &'a ast::Expr) -> Typing<Counter<'a>> {
        let (Location::Local(local, _), false) = (&place.location, place.is_promoted || place.ty.ty.is_aggregate())
        else {
            return Err(self.not_a_counter(place.span));
        };
        let (local, ty) = (*local, place.ty.ty);
        let value = self.typed(first, ty, &format!("`{name}`"))?;
        let value = value.as_constant().ok_or_else(|| self.not_constant(first.span, "a counter's first value"))?;
        self.bind_name(name, Binding::Counter(value, ty));
        Ok(Counter { name, local, ty, value })
    }

    fn not_a_counter(&mut self, span: Span) -> Reported {
        let error = Diagnostic::error(span, "the head of an `inline for` may only start and step its counters");
        self.report(error.help("write it as in `inline for (W_ i = 0; i < 4; i += 1)`"))
    }

    fn step_counter(&mut self, step: &'a ast::Statement, counters: &mut [Counter<'a>]) -> Typing<()> {
        let ast::StatementKind::Assign(target, infix, source) = &step.kind else {
            return Err(self.not_a_counter(step.span));
        };
        let is_target =
            |counter: &&mut Counter| matches!(&target.kind, ast::ExprKind::Name(name) if name == counter.name);
        let Some(counter) = counters.iter_mut().find(is_target) else { return Err(self.not_a_counter(target.span)) };
        let value = match infix {
            Some(infix) => {
                let old = Expr::new(ExprKind::Constant(counter.value), counter.ty, target.span);
                self.update(old, *infix, [target, source], step.span)?
            }
            None => self.expression(source, Some(counter.ty))?,
        };
        let value = self.assigned_to(value, counter.ty, &format!("`{}`", counter.name))?;
        counter.value = value.as_constant().ok_or_else(|| self.not_constant(source.span, "a counter's step"))?;
        let binding = self.body.scoped.get_mut(counter.name).and_then(|stack| stack.last_mut());
        *binding.expect("it is bound until the loop ends") = Binding::Counter(counter.value, counter.ty);
        Ok(())
    }

    fn assign_counters(&mut self, counters: &[Counter], span: Span) -> Typing<Vec<Statement>> {
        self.count_repeated(counters.len());
        let assign = |counter: &Counter| {
            let (target, value) = (self.local_place(counter.local, span)?, ExprKind::Constant(counter.value));
            let assignment = self.assignment(target, Ok(Expr::new(value, counter.ty, span)), PointerUse::Replaced)?;
            Ok(Statement { kind: StatementKind::Store(vec![Store::Assign(assignment)]), span })
        };
        counters.iter().map(assign).collect()
    }
}
