//! Control flow within a procedure.

use super::lowerer::{Lowerer, Lowering, OpenLoop};
use crate::base::{Diagnostic, Span};
use crate::front::scope::Reported;
use crate::front::tree::{self, Assignment, Call, Condition, LabelId, Loop, Statement, StatementKind, Test, Unrolled};
use crate::ir::Block;

impl Lowerer<'_, '_> {
    pub fn statements(&mut self, statements: &[Statement]) {
        for statement in statements {
            // After an error the procedure's flow is unknown, and checks of it would report errors that are none.
            self.facts.is_incomplete |= self.statement(statement).is_err();
        }
    }

    fn statement(&mut self, statement: &Statement) -> Lowering<()> {
        let span = statement.span;
        match &statement.kind {
            StatementKind::Store(stores) => self.stores(stores, span)?,
            StatementKind::MoveSp(bytes, named_at) => self.written_sp(*named_at).map(|_| self.move_sp(*bytes, span))?,
            StatementKind::Label(label) => {
                let block = self.label_block(*label);
                self.goto_then(block, block, span);
            }
            StatementKind::Goto(label) => self.goto_label(*label, span)?,
            StatementKind::If(arms, otherwise) => self.conditional(arms, otherwise.as_ref()),
            StatementKind::Switch(switch) => self.switch(switch)?,
            StatementKind::Loop(repeated) => self.repetition(repeated, span),
            StatementKind::Unrolled(unrolled) => self.unrolled(unrolled),
            StatementKind::Break => self.leave_iteration(|open| open.after, span)?,
            StatementKind::Continue => self.leave_iteration(|open| open.next_iteration, span)?,
            StatementKind::Return(values) => self.return_statement(values.iter(), span)?,
            StatementKind::Call(call, results) => self.call_statement(call, results)?,
            StatementKind::Print(calls) => self.print(calls)?,
            StatementKind::Jump(jump) => self.jump(jump, span)?,
            StatementKind::Reserve(reserve) => self.reserve_block(reserve, span)?,
            StatementKind::Allocate(local, reserve) => self.allocate(*local, *reserve, span)?,
            StatementKind::Fault(fault) => self.facts.faults.push((self.block, (**fault).clone())),
        }
        Ok(())
    }

    fn call_statement(&mut self, call: &Call, assignments: &[Assignment]) -> Lowering<()> {
        assignments.iter().try_for_each(|assignment| self.make_calls_for(&assignment.target))?;
        let results = self.call(call)?;
        assignments.iter().zip(results).try_for_each(|(assignment, result)| self.assign(assignment, Some(result)))?;
        self.end_call(call);
        Ok(())
    }

    fn goto_label(&mut self, label: LabelId, span: Span) -> Lowering<()> {
        let declared = &self.tree.labels[label];
        let depth = match declared.reserve.map(|id| self.reserves.iter().rposition(|open| open.id == id)) {
            None => 0,
            Some(Some(position)) => position + 1,
            Some(None) => {
                let error = Diagnostic::error(span, "`goto` cannot enter a `reserve` block");
                return self.fail(error.related(declared.span, "the label is in one"));
            }
        };
        self.release_reserves(depth, span);
        let block = self.label_block(label);
        self.goto(block, span);
        Ok(())
    }

    fn conditional(&mut self, arms: &[(Test, tree::Block)], otherwise: Option<&tree::Block>) {
        let after = self.function.add_block();
        for (index, (test, arm)) in arms.iter().enumerate() {
            let body = self.function.add_block();
            let rest = if index + 1 == arms.len() && otherwise.is_none() { after } else { self.function.add_block() };
            self.branch(&test.condition, test.likely, body, rest, body);
            self.statements(&arm.statements);
            self.goto_then(after, rest, arm.end);
        }
        if let Some(block) = otherwise {
            self.statements(&block.statements);
            self.goto_then(after, after, block.end);
        }
    }

    /// Goes to `yes` or `no`, and on in `next`.
    fn branch(&mut self, condition: &Condition, likely: Option<bool>, yes: Block, no: Block, next: Block) {
        match condition {
            Condition::Not(inner) => self.branch(inner, likely.map(|it| !it), no, yes, next),
            Condition::And(both) | Condition::Or(both) => {
                let (second, is_and) = (self.function.add_block(), matches!(condition, Condition::And(_)));
                let (if_true, if_false) = if is_and { (second, no) } else { (yes, second) };
                self.branch(&both[0], likely.filter(|&likely| likely == is_and), if_true, if_false, second);
                self.branch(&both[1], likely, yes, no, next);
            }
            Condition::Value(source, faults) => {
                let (reads, span) = (self.reads, source.span);
                self.facts.faults.extend(faults.iter().map(|fault| (self.block, fault.clone())));
                let word = match self.make_calls(source).and_then(|()| self.value(source)) {
                    Ok(value) => self.arith(span).condition(value),
                    Err(Reported) => self.undefined(),
                };
                // What is legal must not depend on the value that a variable happens to hold.
                match self.function.as_constant(word) {
                    Some(word) if self.reads == reads => self.goto_then(if word != 0 { yes } else { no }, next, span),
                    _ => self.branch_then(word, likely, [yes, no], next, span),
                }
            }
        }
    }

    fn repetition(&mut self, repeated: &Loop, span: Span) {
        let (head, after) = (self.function.add_block(), self.function.add_block());
        let next_iteration = if repeated.step.is_empty() { head } else { self.function.add_block() };
        self.goto_then(head, head, span);
        if let Some(test) = &repeated.test {
            let body = self.function.add_block();
            self.branch(&test.condition, test.likely, body, after, body);
        }
        self.iteration(&repeated.body, next_iteration, after);
        if next_iteration != head {
            self.goto_then(next_iteration, next_iteration, repeated.body.end);
            self.statements(&repeated.step);
        }
        self.goto_then(head, after, repeated.body.end);
    }

    fn iteration(&mut self, body: &tree::Block, next_iteration: Block, after: Block) {
        self.loops.push(OpenLoop { next_iteration, after, reserves: self.reserves.len() });
        self.statements(&body.statements);
        self.loops.pop();
    }

    /// With no `break` or `continue`, its iterations are just so many statements.
    fn unrolled(&mut self, unrolled: &Unrolled) {
        if !unrolled.has_exits {
            return unrolled.iterations.iter().for_each(|body| self.statements(&body.statements));
        }
        let after = self.function.add_block();
        for (index, body) in unrolled.iterations.iter().enumerate() {
            let next = if index + 1 == unrolled.iterations.len() { after } else { self.function.add_block() };
            self.iteration(body, next, after);
            self.goto_then(next, next, body.end);
        }
    }

    fn leave_iteration(&mut self, target: fn(&OpenLoop) -> Block, span: Span) -> Lowering<()> {
        let (target, reserves) = self.loops.last().map(|open| (target(open), open.reserves)).ok_or(Reported)?;
        self.release_reserves(reserves, span);
        self.goto(target, span);
        Ok(())
    }
}
