//! A procedure's one flat scope, which is gathered before any of its code is lowered.

use rustc_hash::FxHashMap;

use super::arith::Type;
use super::builtins;
use crate::base::{Diagnostic, Diagnostics};
use crate::front::syntax::ast::{self, BinaryOperator, Expr, ExprKind, JumpArguments, Name, Statement, StatementKind};
use crate::ir::{Block, Variable};

#[derive(Clone, Copy)]
pub enum Declared {
    Variable(Variable),
    /// An index into `Declarations::labels`.
    Label(usize),
}

pub struct LocalVariable<'a> {
    pub name: &'a Name,
    pub ty: Type,
    pub is_secret: bool,
    pub is_parameter: bool,
}

pub struct DeclaredLabel<'a> {
    pub name: &'a Name,
    /// The innermost `reserve` around it, as an index into `Declarations::reserves`.
    pub reserve: Option<usize>,
    /// Where it leads, once lowering has needed that.
    pub body: Option<Block>,
    /// Its entry as a return point, once it has been used as a value.
    pub entry: Option<Block>,
}

/// What a `reserve` block does to its pointer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum PointerUse {
    Fixed,
    /// Only adds to it and subtracts from it, so it still points into the stack.
    Stepped,
    /// Makes it an ordinary variable.
    Replaced,
}

pub struct DeclaredReserve<'a> {
    pub pointer: &'a Name,
    pub pointer_use: PointerUse,
}

#[derive(Default)]
pub struct Declarations<'a> {
    pub names: FxHashMap<&'a str, Declared>,
    /// In the order of their `Variable`s.
    pub locals: Vec<LocalVariable<'a>>,
    pub labels: Vec<DeclaredLabel<'a>>,
    /// In the order of the source.
    pub reserves: Vec<DeclaredReserve<'a>>,
    /// Whether anything but `Sp[...]` could reach a slot of the frame.
    pub sp_escapes: bool,
    open_reserves: Vec<usize>,
    errors: Vec<Diagnostic>,
}

impl<'a> Declarations<'a> {
    pub fn gather(procedure: &'a ast::Procedure, body: &'a [Statement], diagnostics: &mut Diagnostics) -> Self {
        let mut declarations = Self::default();
        for parameter in procedure.parameters.iter().flatten() {
            if let Some(&Declared::Variable(first)) = declarations.names.get(parameter.name.text.as_str()) {
                let message = format!("two parameters are called `{}`", parameter.name.text);
                let first = declarations.local(first).name.span;
                declarations.errors.push(Diagnostic::error(parameter.name.span, message).related(first, "the first"));
                continue;
            }
            declarations.variable(&parameter.name, parameter.ty, parameter.is_secret);
        }
        declarations.locals.iter_mut().for_each(|local| local.is_parameter = true);
        declarations.statements(body);
        diagnostics.extend(std::mem::take(&mut declarations.errors));
        declarations
    }

    pub fn local(&self, variable: Variable) -> &LocalVariable<'a> {
        &self.locals[variable.as_u32() as usize]
    }

    fn variable(&mut self, name: &'a Name, ty: Type, is_secret: bool) {
        match self.names.get(name.text.as_str()) {
            None => {
                self.errors.extend(builtins::refuse_as_name(name));
                self.names.insert(&name.text, Declared::Variable(Variable::from_u32(self.locals.len() as u32)));
                self.locals.push(LocalVariable { name, ty, is_secret, is_parameter: false });
            }
            Some(&Declared::Variable(variable)) => {
                let first = &mut self.locals[variable.as_u32() as usize];
                first.is_secret |= is_secret;
                if first.ty != ty {
                    let message = format!("`{}` is declared again with another type", name.text);
                    let error = Diagnostic::error(name.span, message).label(format!("`{ty}` here"));
                    let error =
                        error.related(first.name.span, format!("`{}` here", first.ty)).help("rename one of them");
                    self.errors.push(error.note("a procedure has one scope, so both name the same variable"));
                }
            }
            Some(&label) => self.clash(name, label, "is both a label and a variable"),
        }
    }

    fn label(&mut self, name: &'a Name) {
        match self.names.get(name.text.as_str()) {
            None => {
                self.errors.extend(builtins::refuse_as_name(name));
                self.names.insert(&name.text, Declared::Label(self.labels.len()));
                let reserve = self.open_reserves.last().copied();
                self.labels.push(DeclaredLabel { name, reserve, body: None, entry: None });
            }
            Some(&first @ Declared::Label(_)) => self.clash(name, first, "labels two places"),
            Some(&first) => self.clash(name, first, "is both a variable and a label"),
        }
    }

    fn clash(&mut self, name: &Name, first: Declared, problem: &str) {
        let first = match first {
            Declared::Variable(variable) => self.local(variable).name,
            Declared::Label(index) => self.labels[index].name,
        };
        let error = Diagnostic::error(name.span, format!("`{}` {problem}", name.text));
        self.errors.push(error.related(first.span, "first declared here").help("rename one of them"));
    }

    fn assigned(&mut self, name: &str, how: PointerUse) {
        for &index in &self.open_reserves {
            let reserve = &mut self.reserves[index];
            if reserve.pointer.text == name {
                reserve.pointer_use = reserve.pointer_use.max(how);
            }
        }
    }

    fn statements(&mut self, statements: &'a [Statement]) {
        statements.iter().for_each(|statement| self.statement(statement));
    }

    fn statement(&mut self, statement: &'a Statement) {
        match &statement.kind {
            StatementKind::Declare(declaration) => {
                for (name, value) in &declaration.variables {
                    self.variable(name, declaration.ty, declaration.is_secret);
                    if let Some(value) = value {
                        self.assigned(&name.text, PointerUse::Replaced);
                        self.expression(value);
                    }
                }
            }
            StatementKind::Assign(target, operator, value) => match &target.kind {
                ExprKind::Name(name) if name == "Sp" => self.address(value),
                ExprKind::Name(name) => {
                    let is_step = operator.map_or_else(|| steps_from(value, name), is_additive);
                    self.assigned(name, if is_step { PointerUse::Stepped } else { PointerUse::Replaced });
                    self.expression(value);
                }
                _ => [target, value].into_iter().for_each(|side| self.expression(side)),
            },
            StatementKind::Label(name) => self.label(name),
            StatementKind::If(arms, otherwise) => {
                arms.iter().for_each(|arm| self.statements(&arm.body.statements));
                otherwise.iter().for_each(|block| self.statements(&block.statements));
            }
            StatementKind::Switch(switch) => {
                let bodies = switch.arms.iter().map(|arm| &arm.body).chain(&switch.default);
                bodies.for_each(|block| self.statements(&block.statements));
            }
            // In the order in which they are lowered.
            StatementKind::Loop(the_loop) => {
                let parts = [&the_loop.start, &the_loop.body.statements, &the_loop.step];
                parts.iter().for_each(|part| self.statements(part));
            }
            StatementKind::Block(block) => self.statements(&block.statements),
            StatementKind::Call(call) => {
                for result in &call.results {
                    result.ty.into_iter().for_each(|ty| self.variable(&result.name, ty, result.is_secret));
                    self.assigned(&result.name.text, PointerUse::Replaced);
                }
                call.arguments.iter().for_each(|argument| self.expression(&argument.value));
            }
            StatementKind::Jump(_, JumpArguments::Values(values)) => values.iter().for_each(|it| self.expression(it)),
            StatementKind::Reserve(_, pointer, body) => {
                self.assigned(&pointer.text, PointerUse::Replaced);
                self.open_reserves.push(self.reserves.len());
                self.reserves.push(DeclaredReserve { pointer, pointer_use: PointerUse::Fixed });
                self.statements(&body.statements);
                self.open_reserves.pop();
            }
            _ => {}
        }
    }

    /// Notes whether the expression uses Sp as a value, and so lets it escape.
    fn expression(&mut self, expression: &Expr) {
        match &expression.kind {
            ExprKind::Name(name) => self.sp_escapes |= name == "Sp" || name == "SpTop",
            ExprKind::Parenthesised(inner) | ExprKind::Unary(_, inner) => self.expression(inner),
            ExprKind::Binary(_, left, right) => [left, right].into_iter().for_each(|side| self.expression(side)),
            ExprKind::Primitive(_, operands) => operands.iter().for_each(|operand| self.expression(operand)),
            ExprKind::Memory(memory) => self.address(&memory.address),
            _ => {}
        }
    }

    /// The same in an address, where Sp plus a constant names a slot and lets nothing escape.
    fn address(&mut self, address: &Expr) {
        match &address.unwrapped().kind {
            ExprKind::Name(name) if name == "Sp" => {}
            ExprKind::Binary(operator, left, right) if is_additive(*operator) && is_constant(right, &|_| false) => {
                self.address(left);
            }
            _ => self.expression(address),
        }
    }
}

pub fn is_additive(operator: BinaryOperator) -> bool {
    matches!(operator, BinaryOperator::Add | BinaryOperator::Subtract)
}

/// Whether an expression is made of numbers, and of the names that `is_known` accepts.
pub fn is_constant(expression: &Expr, is_known: &impl Fn(&str) -> bool) -> bool {
    match &expression.kind {
        ExprKind::Integer(..) | ExprKind::Float(..) => true,
        ExprKind::Name(name) => is_known(name),
        ExprKind::Parenthesised(inner) | ExprKind::Unary(_, inner) => is_constant(inner, is_known),
        ExprKind::Binary(_, left, right) => is_constant(right, is_known) && is_constant(left, is_known),
        ExprKind::Primitive(_, operands) => operands.iter().all(|operand| is_constant(operand, is_known)),
        ExprKind::String(_) | ExprKind::AddressOf(_) | ExprKind::Memory(_) => false,
    }
}

/// Whether a value has the form `name + a - b`.
fn steps_from(value: &Expr, name: &str) -> bool {
    match &value.unwrapped().kind {
        ExprKind::Name(first) => first == name,
        ExprKind::Binary(operator, left, _) => is_additive(*operator) && steps_from(left, name),
        _ => false,
    }
}
