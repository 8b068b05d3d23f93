//! Assignments and control flow within a procedure.

use super::arith::{Rvalue, Type};
use super::declarations::{Declared, is_additive};
use super::ghc;
use super::lowerer::{Lowerer, Lowering, OpenLoop, OpenReserve, Reported, SsaVar};
use super::names::Position;
use crate::base::{Diagnostic, Span};
use crate::front::check;
use crate::front::syntax::ast::{self, BinaryOperator, Expr, ExprKind, Name, Statement, StatementKind, UnaryOperator};
use crate::ir::{Block, Op, SpMove};

/// The most stack that the `reserve` blocks open at one place may take.
const MAX_RESERVED_WORDS: u64 = 1 << 24;

impl<'a> Lowerer<'a, '_> {
    pub fn statements(&mut self, statements: &'a [Statement]) {
        for statement in statements {
            // After an error the procedure's flow is unknown, and checks of it would report errors that are none.
            self.facts.is_incomplete |= self.statement(statement).is_err();
        }
    }

    fn statement(&mut self, statement: &'a Statement) -> Lowering<()> {
        let span = statement.span;
        match &statement.kind {
            StatementKind::Declare(declaration) => {
                for (name, value) in &declaration.variables {
                    if let Some(value) = value {
                        self.initialise(name, declaration.ty, value)?;
                    }
                }
            }
            StatementKind::Assign(target, operator, value) => self.assign(target, *operator, value, span)?,
            StatementKind::Label(name) => self.place_label(name)?,
            StatementKind::Goto(name) => self.goto_label(name, span)?,
            StatementKind::If(arms, otherwise) => self.conditional(arms, otherwise.as_ref()),
            StatementKind::Switch(switch) => self.switch(switch)?,
            StatementKind::Loop(the_loop) => self.loop_statement(the_loop, span),
            StatementKind::Break => self.break_or_continue(true, span)?,
            StatementKind::Continue => self.break_or_continue(false, span)?,
            StatementKind::Block(block) => self.statements(&block.statements),
            StatementKind::Return(values) => self.all_values(values).and_then(|it| self.return_values(&it, span))?,
            StatementKind::Call(call) => self.call(call, span)?,
            StatementKind::Jump(target, arguments) => self.jump(target, arguments, span)?,
            StatementKind::Reserve(words, pointer, body) => self.reserve(words, pointer, body, span)?,
            StatementKind::Macro(name) => return self.fail(call_without_keyword(name)),
            StatementKind::Ghc(word) => return self.fail(ghc::unwind(word)),
        }
        Ok(())
    }

    /// Lowers them all, even after one has had an error.
    pub fn all_values(&mut self, values: &'a [Expr]) -> Lowering<Vec<Rvalue>> {
        let values: Vec<_> = values.iter().map(|value| self.expression(value, None)).collect();
        values.into_iter().collect()
    }

    /// Whether a declaration clashes with an earlier one, which has been reported.
    pub fn is_misdeclared(&self, name: &Name, ty: Type) -> bool {
        self.variable(&name.text).is_none_or(|variable| self.declarations.local(variable).ty != ty)
    }

    fn initialise(&mut self, name: &Name, ty: Type, value: &'a Expr) -> Lowering<()> {
        let operand = self.expression(value, Some(ty));
        if self.is_misdeclared(name, ty) {
            return Err(Reported);
        }
        self.assign_name(&name.text, name.span, operand, value.span)
    }

    fn assign(&mut self, target: &'a Expr, infix: Option<BinaryOperator>, value: &'a Expr, span: Span) -> Lowering<()> {
        match &target.unwrapped().kind {
            ExprKind::Name(name) if name == "Sp" && self.is_sp_step(infix, value) => {
                let bytes = match infix {
                    Some(infix) => self.sp_step(infix, value)?,
                    None => self.distance_from_sp(value)?,
                };
                self.written_sp(target.span)?;
                self.move_sp(bytes, span);
                Ok(())
            }
            ExprKind::Name(name) => {
                let ty = self.target_type(name, target.span)?;
                let operand = match infix {
                    Some(infix) => self
                        .read_name(name, Position::Value, target.span)
                        .and_then(|old| self.update(old, infix, [target, value], span)),
                    None => self.expression(value, Some(ty)),
                };
                if name == "Sp" {
                    operand?;
                }
                self.assign_name(name, target.span, operand, value.span)
            }
            ExprKind::Memory(memory) => {
                let lvalue = self.lvalue(memory, target.span)?;
                let operand = match infix {
                    Some(infix) => {
                        let old = self.load(lvalue);
                        self.update(old, infix, [target, value], span)?
                    }
                    None if lvalue.slot.is_some() => self.expression_at(value, Position::StackSlot, lvalue.ty)?,
                    None => self.expression(value, Some(lvalue.ty))?,
                };
                self.store(lvalue, operand, value.span)
            }
            _ => {
                let error = Diagnostic::error(target.span, "only a variable, a register or memory can be assigned");
                self.fail(error.help("to store at an address, write `W_[address] = ...;`"))
            }
        }
    }

    fn is_sp_step(&self, operator: Option<BinaryOperator>, value: &Expr) -> bool {
        operator.map_or_else(|| self.is_near_sp(value), |operator| is_additive(operator) && self.is_constant(value))
    }

    fn move_sp(&mut self, bytes: i32, span: Span) {
        let sp = self.get(SsaVar::Sp);
        let mut builder = self.builder(span);
        let moved = if bytes < 0 { builder.sub(sp, bytes.unsigned_abs()) } else { builder.add(sp, bytes as u32) };
        if bytes != 0 {
            builder.emit(Op::Claim(if bytes < 0 { SpMove::Down } else { SpMove::Up }), &[moved], 0);
        }
        self.set(SsaVar::Sp, moved);
    }

    fn place_label(&mut self, name: &Name) -> Lowering<()> {
        let Some(Declared::Label(label)) = self.declared(&name.text) else { return Err(Reported) };
        if !std::ptr::eq(self.declarations.labels[label].name, name) {
            return Err(Reported);
        }
        let block = self.label_block(label);
        self.goto_then(block, block, name.span);
        Ok(())
    }

    fn goto_label(&mut self, name: &Name, span: Span) -> Lowering<()> {
        let label = self.find_label(name)?;
        let declared = &self.declarations.labels[label];
        let depth = match declared.reserve.map(|index| self.reserves.iter().position(|open| open.index == index)) {
            None => 0,
            Some(Some(position)) => position + 1,
            Some(None) => {
                let error = Diagnostic::error(span, "`goto` cannot enter a `reserve` block");
                return self.fail(error.related(declared.name.span, "the label is in one"));
            }
        };
        self.release_reserves(depth, span);
        let block = self.label_block(label);
        self.goto(block, span);
        Ok(())
    }

    fn conditional(&mut self, arms: &'a [ast::IfArm], otherwise: Option<&'a ast::Block>) {
        let after = self.function.add_block();
        for (index, arm) in arms.iter().enumerate() {
            let body = self.function.add_block();
            let rest = if index + 1 == arms.len() && otherwise.is_none() { after } else { self.function.add_block() };
            self.branch(&arm.condition, arm.likely, body, rest, body);
            self.statements(&arm.body.statements);
            self.goto_then(after, rest, arm.body.end);
        }
        if let Some(block) = otherwise {
            self.statements(&block.statements);
            self.goto_then(after, after, block.end);
        }
    }

    /// Goes to `yes` or `no`, and on in `next`.
    fn branch(&mut self, condition: &'a Expr, likely: Option<bool>, yes: Block, no: Block, next: Block) {
        match &condition.unwrapped().kind {
            ExprKind::Unary(UnaryOperator::Not, inner) => self.branch(inner, likely.map(|it| !it), no, yes, next),
            ExprKind::Binary(operator @ (BinaryOperator::LogicalAnd | BinaryOperator::LogicalOr), left, right) => {
                let (second, is_and) = (self.function.add_block(), *operator == BinaryOperator::LogicalAnd);
                let (if_true, if_false) = if is_and { (second, no) } else { (yes, second) };
                self.branch(left, likely.filter(|&likely| likely == is_and), if_true, if_false, second);
                self.branch(right, likely, yes, no, next);
            }
            _ => {
                let (reads, span) = (self.reads, condition.span);
                let word = match self.integer(condition, None, "a condition") {
                    Ok(operand) => self.arith(span).condition(operand),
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

    fn loop_statement(&mut self, the_loop: &'a ast::Loop, span: Span) {
        self.statements(&the_loop.start);
        let (head, after) = (self.function.add_block(), self.function.add_block());
        let next_iteration = if the_loop.step.is_empty() { head } else { self.function.add_block() };
        self.goto_then(head, head, span);
        if let Some(condition) = &the_loop.condition {
            let body = self.function.add_block();
            self.branch(condition, the_loop.likely, body, after, body);
        }
        self.loops.push(OpenLoop { next_iteration, after, reserves: self.reserves.len() });
        let was_in_switch = std::mem::take(&mut self.is_in_switch);
        self.statements(&the_loop.body.statements);
        self.is_in_switch = was_in_switch;
        self.loops.pop();
        if next_iteration != head {
            self.goto_then(next_iteration, next_iteration, the_loop.body.end);
            self.statements(&the_loop.step);
        }
        self.goto_then(head, after, the_loop.body.end);
    }

    fn break_or_continue(&mut self, is_break: bool, span: Span) -> Lowering<()> {
        const ARMS_END: &str = "an arm that reaches its `}` leaves the switch, so it needs no `break`";
        let is_in_switch = is_break && self.is_in_switch;
        let Some(&OpenLoop { next_iteration, after, reserves }) = self.loops.last() else {
            let word = if is_break { "break" } else { "continue" };
            let error = Diagnostic::error(span, format!("`{word}` is outside any loop"));
            return self.fail(if is_in_switch { error.help(ARMS_END) } else { error });
        };
        if is_in_switch {
            let warning = Diagnostic::warning(span, "this `break` leaves the loop, not just the switch");
            self.report(warning.note(ARMS_END).help("to leave the loop, `goto` a label after it"));
        }
        self.release_reserves(reserves, span);
        self.goto(if is_break { after } else { next_iteration }, span);
        Ok(())
    }

    /// The bytes that the open `reserve` blocks take, but for the outermost `kept`.
    pub fn reserved_bytes(&self, kept: usize) -> u32 {
        self.reserves[kept..].iter().map(|reserve| reserve.bytes).sum()
    }

    /// Raises Sp past the open `reserve` blocks, but for the outermost `kept`.
    pub fn release_reserves(&mut self, kept: usize, span: Span) {
        if kept < self.reserves.len() {
            self.move_sp(self.reserved_bytes(kept) as i32, span);
        }
    }

    fn reserve(&mut self, words: &'a Expr, pointer: &'a Name, body: &'a ast::Block, span: Span) -> Lowering<()> {
        let bytes = self.reserve_size(words);
        let above = self.get(SsaVar::Sp);
        self.builder(span).emit(Op::Claim(SpMove::Reserve), &[above], 0);
        self.move_sp(-(bytes.unwrap_or(0) as i32), span);
        let (sp, bind) = (self.get(SsaVar::Sp), self.function.insts.next_key());
        let variable = self.variable(&pointer.text);
        // The assignment reports any other type.
        let variable = variable.filter(|&variable| Type::Bits32.is_assignable_to(self.declarations.local(variable).ty));
        let assigned = self.assign_name(&pointer.text, pointer.span, Ok(Rvalue::word(sp)), pointer.span);
        let (index, start) = (self.facts.reserves.len(), self.function.insts.next_key());
        let pointer_use = self.declarations.reserves[index].pointer_use;
        let bind = (variable.is_some() && bind != start).then_some(bind);
        let (bytes, outcome) = (bytes.unwrap_or(0), bytes.and(assigned));
        self.facts.reserves.push(check::Reserve { bind, bytes, insts: start..start, span: pointer.span });
        self.reserves.push(OpenReserve { index, bytes, pointer: variable, pointer_use });
        self.statements(&body.statements);
        self.facts.reserves[index].insts.end = self.function.insts.next_key();
        self.release_reserves(self.reserves.len() - 1, body.end);
        self.reserves.pop();
        outcome
    }

    fn reserve_size(&mut self, words: &'a Expr) -> Lowering<u32> {
        let count = self.number(words, Type::Bits32, "the size of a `reserve`")?;
        if count.saturating_add((self.reserved_bytes(0) / 4).into()) > MAX_RESERVED_WORDS {
            let message = format!("`reserve` can take up to {MAX_RESERVED_WORDS} words, but this is {count}");
            return self.fail(Diagnostic::error(words.span, message));
        }
        Ok(4 * count as u32)
    }
}

/// The error for `name(...)` as a statement.
fn call_without_keyword(name: &Name) -> Diagnostic {
    let unknown = || Diagnostic::error(name.span, format!("Cmm has no `{}`", name.text));
    match name.text.as_str() {
        _ if let Some(refusal) = ghc::statement(name) => refusal,
        "elif" | "elsif" | "elseif" => unknown().help("write `else if`"),
        "asm" | "__asm" | "__asm__" => {
            unknown().help("write a prim, such as `prim %wfi();`, or `ccall` a function in assembly")
        }
        text => Diagnostic::error(name.span, "a call needs a word that says its kind")
            .help(format!("write `call {text}(...);` for a Cmm procedure, or `ccall {text}(...);` for C")),
    }
}
