//! Statements and control flow.

use super::builtin::Builtin;
use super::typer::{Binding, Typer, Typing};
use crate::base::{Diagnostic, Span, Type};
use crate::front::ghc;
use crate::front::scope::Reported;
use crate::front::syntax::ast::{self, BinaryOperator, Name, UnaryOperator};
use crate::front::tree::{
    Assignment, Block, Condition, Expr, ExprKind, Location, Loop, PointerUse, Reserve, Statement, StatementKind, Test,
};

/// The typed statements so far, of one block.
pub type Output = Vec<Statement>;

impl<'a> Typer<'a, '_> {
    pub fn block(&mut self, block: &'a ast::Block) -> Block {
        Block { statements: self.in_block(|typer| typer.statements(&block.statements)), end: block.end }
    }

    pub fn statements(&mut self, statements: &'a [ast::Statement]) -> Output {
        let mut output = Vec::with_capacity(statements.len());
        for statement in statements {
            self.body.sizes.clear();
            // After an error the procedure's flow is unknown, and checks of it would report errors that are none.
            self.body.is_incomplete |= self.nested(|typer| typer.statement(statement, &mut output)).is_err();
            self.emit_faults(&mut output);
        }
        output
    }

    pub fn emit(&mut self, output: &mut Output, kind: StatementKind, span: Span) {
        self.emit_faults(output);
        output.push(Statement { kind, span });
    }

    /// For an error in what a constant condition may keep control from, as in an `inline for`.
    pub fn report_if_reached(&mut self, error: Diagnostic) {
        if self.body.is_in_procedure {
            self.body.faults.push(error);
        } else {
            self.report(error);
        }
    }

    /// Before any block within the statement is typed, since they belong to what has been typed of it so far.
    pub fn emit_faults(&mut self, output: &mut Output) {
        let faults = self.body.faults.drain(..);
        output.extend(faults.map(|fault| Statement { span: fault.span, kind: StatementKind::Fault(Box::new(fault)) }));
    }

    fn statement(&mut self, statement: &'a ast::Statement, output: &mut Output) -> Typing<()> {
        use ast::StatementKind as Written;
        let span = statement.span;
        let kind = match &statement.kind {
            Written::Declare(declaration) => return self.declaration(declaration, output),
            Written::Enum(list) => return self.local_enum(list),
            Written::Assign(target, infix, value) => self.assign(target, *infix, value, span)?,
            Written::Label(name) => self.place_label(name)?,
            Written::Goto(name) => {
                let label = self.find_label(name)?;
                self.body.gotos.push((self.body.position, label));
                StatementKind::Goto(label)
            }
            Written::If(arms, otherwise) => {
                let arms =
                    arms.iter().map(|arm| (self.test(&arm.condition, arm.likely), self.block(&arm.body))).collect();
                StatementKind::If(arms, otherwise.as_ref().map(|block| self.block(block)))
            }
            Written::Switch(switch) => self.switch(switch, output),
            Written::Loop(repeated) if repeated.is_inline => self.unroll(repeated, span)?,
            Written::Loop(repeated) => self.in_block(|typer| typer.repetition(repeated, output)),
            Written::Break => self.leave_iteration(true, span).map(|()| StatementKind::Break)?,
            Written::Continue => self.leave_iteration(false, span).map(|()| StatementKind::Continue)?,
            Written::Block(block) => {
                output.extend(self.block(block).statements);
                return Ok(());
            }
            Written::Return(values) => StatementKind::Return(self.returned(values, span)?),
            Written::Call(call) => match self.builtin(call) {
                None => self.call_statement(call, span)?,
                Some(_) if !call.results.is_empty() => {
                    return self.fail(Diagnostic::error(span, "this is no call, so it gives no list of results"));
                }
                Some(Builtin::Print) => self.print(call, span)?,
                Some(Builtin::StaticAssert) => return self.static_assert(call, span),
                Some(_) => return self.fail(Diagnostic::error(span, "this computes a value that nothing uses")),
            },
            Written::Jump(callee, arguments) => self.jump(callee, arguments, span)?,
            Written::Reserve(words, pointer, body) => self.reserve(words, pointer, body, output),
            Written::CallWithBlock(callee) => return self.fail(call_with_block(callee)),
            Written::Ghc(word) => return self.fail(ghc::unwind(word)),
        };
        self.emit(output, kind, span);
        Ok(())
    }

    fn place_label(&mut self, name: &Name) -> Typing<StatementKind> {
        let Some(&Binding::Label(label)) = self.body.names.get(name.text.as_str()) else { return Err(Reported) };
        if !std::ptr::eq(self.body.label_names[label], name) {
            return Err(Reported);
        }
        self.body.labels[label].reserve = self.body.open_reserves.last().map(|open| open.0);
        self.body.label_positions[label] = self.body.position;
        Ok(StatementKind::Label(label))
    }

    fn test(&mut self, condition: &'a ast::Expr, likely: Option<bool>) -> Test {
        let sp_reads = self.body.sp_reads;
        let condition = self.condition(condition);
        self.body.sp_reads = sp_reads;
        Test { condition, likely }
    }

    fn condition(&mut self, condition: &'a ast::Expr) -> Condition {
        match &condition.unwrapped().kind {
            ast::ExprKind::Unary(UnaryOperator::Not, inner) => Condition::Not(Box::new(self.condition(inner))),
            ast::ExprKind::Binary(operator @ (BinaryOperator::LogicalAnd | BinaryOperator::LogicalOr), left, right) => {
                let both = Box::new([self.condition(left), self.condition(right)]);
                if *operator == BinaryOperator::LogicalAnd { Condition::And(both) } else { Condition::Or(both) }
            }
            _ => {
                let value = self.integer(condition, None, "a condition");
                let mut value = value.unwrap_or_else(|_| Expr::new(ExprKind::Error, Type::WORD, condition.span));
                self.hand_on(&mut value, Type::WORD);
                Condition::Value(value, std::mem::take(&mut self.body.faults))
            }
        }
    }

    fn repetition(&mut self, repeated: &'a ast::Loop, output: &mut Output) -> StatementKind {
        output.extend(self.statements(&repeated.start));
        let test = repeated.condition.as_ref().map(|condition| self.test(condition, repeated.likely));
        let outer = self.body.loop_variables.len();
        self.note_loop_variables(&repeated.start);
        let (body, _) = self.loop_body(&repeated.body);
        self.body.loop_variables.truncate(outer);
        StatementKind::Loop(Box::new(Loop { test, body, step: self.statements(&repeated.step) }))
    }

    /// Also gives whether it has a `break` or a `continue` of its own.
    pub fn loop_body(&mut self, body: &'a ast::Block) -> (Block, bool) {
        self.body.loops.push(false);
        let was_in_switch = std::mem::take(&mut self.body.is_in_switch);
        let body = self.block(body);
        self.body.is_in_switch = was_in_switch;
        (body, self.body.loops.pop() == Some(true))
    }

    fn leave_iteration(&mut self, is_break: bool, span: Span) -> Typing<()> {
        const ARMS_END: &str = "an arm that reaches its `}` leaves the switch, so it needs no `break`";
        let is_in_switch = is_break && self.body.is_in_switch;
        let Some(has_exits) = self.body.loops.last_mut() else {
            let word = if is_break { "break" } else { "continue" };
            let error = Diagnostic::error(span, format!("`{word}` is outside any loop"));
            return self.fail(if is_in_switch { error.help(ARMS_END) } else { error });
        };
        *has_exits = true;
        if is_in_switch {
            let warning = Diagnostic::warning(span, "this `break` leaves the loop, not just the switch");
            self.report(warning.note(ARMS_END).help("to leave the loop, `goto` a label after it"));
        }
        Ok(())
    }

    fn reserve(
        &mut self,
        words: &'a ast::Expr,
        name: &'a Name,
        body: &'a ast::Block,
        output: &mut Output,
    ) -> StatementKind {
        let words = self.number(words, Type::WORD, "the size of a `reserve`").ok().map(|count| (count, words.span));
        let pointer = self.assigned_name(&name.text, name.span).and_then(|target| {
            self.check_assignable(&target)?;
            self.assignment(target, Ok(Expr::new(ExprKind::Supplied, Type::WORD, name.span)), PointerUse::Replaced)
        });
        self.body.is_incomplete |= words.is_none() || pointer.is_err();
        let local = match &pointer {
            Ok(Assignment { target, .. }) if let Location::Local(local, _) = target.location => Some(local),
            _ => None,
        };
        self.emit_faults(output);
        let id = self.body.reserves.push(None);
        self.body.open_reserves.push((id, local, PointerUse::Fixed));
        let body = self.block(body);
        let pointer_use = self.body.open_reserves.pop().map_or(PointerUse::Fixed, |open| open.2);
        StatementKind::Reserve(Box::new(Reserve {
            id,
            words,
            pointer: pointer.ok(),
            pointer_use,
            span: name.span,
            body,
        }))
    }
}

/// The error for `name(...) { ... }` as a statement.
fn call_with_block(callee: &ast::Expr) -> Diagnostic {
    let unexpected = Diagnostic::error(callee.span, "a call cannot have a block after it");
    let ast::ExprKind::Name(text) = &callee.kind else { return unexpected };
    match text.as_str() {
        _ if let Some(refusal) = ghc::statement(text, callee.span) => refusal,
        "elif" | "elsif" | "elseif" => {
            Diagnostic::error(callee.span, format!("Cmm has no `{text}`")).help("write `else if`")
        }
        _ => unexpected.help("end it with `;`; a procedure is defined at the top level"),
    }
}
