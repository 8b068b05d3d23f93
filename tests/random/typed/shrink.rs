//! The edits that make a typed program smaller.

use super::program::*;
use crate::shrink::{Edit, Editor};

/// The program after the edit that is due, if there are so many.
pub fn edited(program: &Program, editor: &mut Editor) -> Option<Program> {
    let mut program = program.clone();
    let is_pruning = editor.edit == Edit::Prune;
    let is_done = program.procedures.iter_mut().rev().any(|procedure| {
        is_pruning && procedure.results.iter_mut().any(|it| prune(it, editor)) || edit(&mut procedure.body, editor)
    });
    let mut initials = program.variables.iter_mut().flat_map(|variable| &mut variable.initial);
    (is_done || is_pruning && initials.any(|initial| prune(initial, editor))).then_some(program)
}

/// A statement's own expressions, and its bodies. A loop's head stays as it is.
fn parts(statement: &mut Statement) -> (Vec<&mut Expr>, Vec<&mut Vec<Statement>>) {
    match statement {
        Statement::Declare(_, value) => (vec![value], vec![]),
        Statement::Assign(place, _, value) => (vec![place, value], vec![]),
        Statement::Call(_, call, places) => (call.operands.iter_mut().chain(places).collect(), vec![]),
        Statement::If(condition, then, otherwise) => (vec![condition], vec![then, otherwise]),
        Statement::Switch(value, arms) => (vec![value], arms.iter_mut().map(|arm| &mut arm.1).collect()),
        Statement::For { body, .. } | Statement::Save(_, body) => (vec![], vec![body]),
        Statement::Return(values) => (values.iter_mut().collect(), vec![]),
        Statement::Print(items) => (items.iter_mut().map(|item| &mut item.1).collect(), vec![]),
        Statement::Reserve(_, value, body) => (vec![value], vec![body]),
        Statement::Break | Statement::Continue | Statement::Label(_) | Statement::Goto(_) => (vec![], vec![]),
    }
}

/// Says whether it has made the edit.
fn edit(list: &mut Vec<Statement>, editor: &mut Editor) -> bool {
    for index in (0..list.len()).rev() {
        let is_label = matches!(list[index], Statement::Label(_));
        let (exprs, bodies) = parts(&mut list[index]);
        let replacement = match editor.edit {
            Edit::Remove => (!is_label && editor.is_due()).then(Vec::new),
            Edit::Simplify => bodies.into_iter().find(|_| editor.is_due()).map(std::mem::take),
            Edit::Prune => exprs.into_iter().any(|expr| prune(expr, editor)).then(|| vec![list[index].clone()]),
        };
        if let Some(replacement) = replacement {
            list.splice(index..=index, replacement);
            return true;
        }
        if parts(&mut list[index]).1.into_iter().any(|body| edit(body, editor)) {
            return true;
        }
    }
    false
}

fn is_typed_number(expr: &Expr) -> bool {
    use Kind::*;
    expr.ty.is_number()
        && !matches!(expr.kind, Variable(_) | Field(_) | Element | Target | Raw | Marked(_) | Untyped | Implicit)
}

/// Only numbers are replaced, so each pointer keeps its reach and its lifetime.
fn prune(expr: &mut Expr, editor: &mut Editor) -> bool {
    let mut replacements = vec![];
    match expr.kind {
        Kind::Literal(_) | Kind::Untyped => return false,
        Kind::List(_) if !expr.operands.is_empty() => replacements.push(self::expr(Kind::List(vec![]), &expr.ty, [])),
        _ if is_typed_number(expr) => {
            replacements.extend([0, 1].map(|bits| literal(&expr.ty, bits)));
            replacements.extend(expr.operands.iter().filter(|it| it.ty == expr.ty && is_typed_number(it)).cloned());
        }
        _ => {}
    }
    match replacements.into_iter().find(|_| editor.is_due()) {
        Some(replacement) => {
            *expr = replacement;
            true
        }
        None => expr.operands.iter_mut().any(|operand| prune(operand, editor)),
    }
}
