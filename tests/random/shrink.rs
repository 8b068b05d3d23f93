//! Makes a failing program smaller, one edit at a time, while it stays valid and fails in the same way.
//!
//! Edits are numbered in the order of a walk over the program, and candidates are tried several to an image.

use crate::program::*;
use crate::run::{Case, Failure, Family, Target};

#[derive(Clone, Copy, PartialEq)]
pub enum Edit {
    Remove,
    /// Replace a statement by one of its bodies, or an elaborate call by a plain one.
    Simplify,
    /// Replace an expression by an operand or a constant.
    Prune,
}

pub fn shrink<P: Family>(mut case: Case<P>, failure: &Failure, target: &Target) -> Case<P> {
    // An error at compile time does not say which program of an image caused it.
    let together = if matches!(failure, Failure::Refused(_)) { 1 } else { 12 };
    loop {
        let mut has_shrunk = false;
        for edit in [Edit::Remove, Edit::Simplify, Edit::Prune] {
            let mut next = 0;
            loop {
                let edit = |number| Some((number, case.program.edited(&mut Editor { edit, to_skip: number })?));
                let edited = (next..).map_while(edit);
                let valid =
                    edited.filter_map(|(number, program)| Some((number, Case { output: program.output()?, program })));
                let (numbers, mut candidates): (Vec<_>, Vec<_>) = valid.take(together).unzip();
                let Some(&last) = numbers.last() else { break };
                next = match target.first_failure(&candidates) {
                    Some((index, found)) if found.is_like(failure) => {
                        (case, has_shrunk) = (candidates.swap_remove(index), true);
                        numbers[index]
                    }
                    Some((index, _)) => numbers[index] + 1,
                    None => last + 1,
                };
            }
        }
        if !has_shrunk {
            return case;
        }
    }
}

/// An untyped program after the edit that is due, if there are so many.
pub fn edited(program: &Program, editor: &mut Editor) -> Option<Program> {
    let mut program = program.clone();
    let is_done = program.procedures.iter_mut().rev().any(|procedure| {
        let initials = procedure.variables.iter_mut().map(|variable| &mut variable.initial);
        editor.edit == Edit::Prune && procedure.results.iter_mut().chain(initials).any(|expr| editor.expression(expr))
            || editor.statements(&mut procedure.body)
    });
    is_done.then_some(program)
}

/// Its methods say whether they have made the edit.
pub struct Editor {
    pub edit: Edit,
    to_skip: usize,
}

impl Editor {
    pub fn is_due(&mut self) -> bool {
        self.to_skip = self.to_skip.wrapping_sub(1);
        self.to_skip == usize::MAX
    }

    fn statements(&mut self, list: &mut Vec<Statement>) -> bool {
        for index in (0..list.len()).rev() {
            let replacement = match (self.edit, &mut list[index]) {
                (_, Statement::Label(_)) => None,
                (Edit::Remove, _) => self.is_due().then(Vec::new),
                (Edit::Simplify, Statement::Frame { .. }) => None,
                (Edit::Simplify, Statement::Call { style, slots, .. }) => {
                    let is_xcall =
                        matches!(style.transfer, Transfer::XCall | Transfer::ReturnPoint) && slots.is_empty();
                    if (is_xcall || style.is_indirect) && self.is_due() {
                        *style = CallStyle {
                            transfer: if is_xcall { Transfer::Call } else { style.transfer },
                            is_indirect: false,
                        };
                        return true;
                    }
                    None
                }
                (Edit::Simplify, statement) => {
                    statement.bodies().into_iter().find(|_| self.is_due()).map(std::mem::take)
                }
                (Edit::Prune, statement) => {
                    if statement.expressions().into_iter().any(|expr| self.expression(expr)) {
                        return true;
                    }
                    None
                }
            };
            if let Some(replacement) = replacement {
                list.splice(index..=index, replacement);
                return true;
            }
            if list[index].bodies().into_iter().any(|body| self.statements(body)) {
                return true;
            }
        }
        false
    }

    fn expression(&mut self, expr: &mut Expr) -> bool {
        let constants = [0, 1].into_iter().filter(|&bits| match expr.kind {
            Kind::Constant(_) => false,
            _ if expr.ty == Type::Code => false,
            _ => bits == 0 || matches!(expr.ty, Type::Integer(_)),
        });
        let operands = expr.operands.iter().filter(|operand| operand.ty == expr.ty).cloned();
        let replacement = constants.map(|bits| constant(expr.ty, bits)).chain(operands).find(|_| self.is_due());
        match replacement {
            Some(replacement) => {
                *expr = replacement;
                true
            }
            None => expr.operands.iter_mut().any(|operand| self.expression(operand)),
        }
    }
}
