//! Tells the runtime's sources what a program uses, so that threads carry no field, and switches no test, for the rest.
//!
//! The sources ask by naming a macro: `USES_x` is defined if an expression of the program names `x`, and `DEFINES_x`
//! if the program has a `foreign "C"` procedure `x`. A local that shares a name with a runtime call errs on the safe side.

use std::collections::BTreeSet;

use crate::front::syntax::ast::{
    Block, Body, CallForm, Contents, DatumKind, Expr, ExprKind, File, Item, JumpArguments, Statement, StatementKind,
};
use crate::target::names;

/// Exceptions below this vector, but for the NMI, are faults: they wake no thread.
const FIRST_WAKING_VECTOR: usize = 11;

pub fn macros(program: &[File], runtime: &[(&str, &str)]) -> Vec<String> {
    let mut usage = Usage::default();
    program.iter().flat_map(|file| &file.items).for_each(|item| usage.item(item));

    let words = runtime.iter().flat_map(|(_, text)| text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_'));
    let holds = |word: &&str| {
        word.strip_prefix("USES_").is_some_and(|name| usage.named.contains(name))
            || word.strip_prefix("DEFINES_").is_some_and(|name| usage.c_entries.contains(name))
    };
    let mut macros: BTreeSet<&str> = words.filter(holds).collect();
    if !usage.c_entries.is_empty() {
        macros.insert("HAS_C_ENTRIES");
    }
    let mut vectors = usage.c_entries.iter().filter_map(|name| names::vector_of(name));
    if vectors.any(|vector| vector == names::NMI_VECTOR || vector >= FIRST_WAKING_VECTOR) {
        macros.insert("HAS_INTERRUPT_HANDLERS");
    }
    macros.into_iter().map(|name| format!("{name}=1")).collect()
}

#[derive(Default)]
struct Usage<'a> {
    named: BTreeSet<&'a str>,
    c_entries: BTreeSet<&'a str>,
}

impl<'a> Usage<'a> {
    fn item(&mut self, item: &'a Item) {
        match item {
            Item::Procedure(procedure) => {
                if procedure.convention.is_some() {
                    self.c_entries.insert(&procedure.name.text);
                }
                if let Body::Block(body) = &procedure.body {
                    self.block(body);
                }
            }
            Item::Section(section) => {
                for datum in &section.items {
                    match &datum.kind {
                        DatumKind::Scalar(_, value) => self.expressions(value),
                        DatumKind::Array { contents: Some(Contents::List(values)), .. } => self.expressions(values),
                        _ => {}
                    }
                }
            }
            Item::Import(_) | Item::Export | Item::Variables(_) | Item::Ghc(_) => {}
        }
    }

    fn block(&mut self, block: &'a Block) {
        block.statements.iter().for_each(|statement| self.statement(statement));
    }

    fn statement(&mut self, statement: &'a Statement) {
        match &statement.kind {
            StatementKind::Declare(declaration) => {
                self.expressions(declaration.variables.iter().filter_map(|(_, value)| value.as_ref()));
            }
            StatementKind::Assign { target, value, .. } => self.expressions([target, value]),
            StatementKind::If { arms, otherwise } => {
                self.expressions(arms.iter().map(|arm| &arm.condition));
                arms.iter().map(|arm| &arm.body).chain(otherwise).for_each(|body| self.block(body));
            }
            StatementKind::Switch(switch) => {
                self.expression(&switch.value);
                switch.arms.iter().map(|arm| &arm.body).chain(&switch.default).for_each(|body| self.block(body));
            }
            StatementKind::Loop(repeat) => {
                self.expressions(&repeat.condition);
                repeat.start.iter().chain(&repeat.step).for_each(|statement| self.statement(statement));
                self.block(&repeat.body);
            }
            StatementKind::Block(body) | StatementKind::Reserve { body, .. } => self.block(body),
            StatementKind::Return(values) => self.expressions(values),
            StatementKind::Call(call) => {
                if let CallForm::Call(target) | CallForm::XCall(target) | CallForm::Foreign { target, .. } = &call.form
                {
                    self.expression(target);
                }
                self.expressions(call.arguments.iter().map(|argument| &argument.value));
            }
            StatementKind::Jump { target, arguments } => {
                self.expression(target);
                if let JumpArguments::Values(values) = arguments {
                    self.expressions(values);
                }
            }
            StatementKind::Label(_) | StatementKind::Goto(_) | StatementKind::Break | StatementKind::Continue => {}
            StatementKind::Macro(_) | StatementKind::Ghc(_) => {}
        }
    }

    fn expressions(&mut self, expressions: impl IntoIterator<Item = &'a Expr>) {
        expressions.into_iter().for_each(|expression| self.expression(expression));
    }

    fn expression(&mut self, expression: &'a Expr) {
        match &expression.kind {
            ExprKind::Name(name) => self.named.extend([name.as_str()]),
            ExprKind::AddressOf(name) => self.named.extend([name.text.as_str()]),
            ExprKind::Parenthesised(operand) | ExprKind::Unary(_, operand) => self.expression(operand),
            ExprKind::Binary(_, left, right) => self.expressions([&**left, &**right]),
            ExprKind::Primitive(_, operands) => self.expressions(operands),
            ExprKind::Memory(memory) => self.expression(&memory.address),
            ExprKind::Integer(..) | ExprKind::Float(..) | ExprKind::String(_) => {}
        }
    }
}
