//! Arithmetic on pointers, and which pointers may stand for each other.

use super::application::Application;
use super::typer::{Typer, Typing};
use crate::base::{Diagnostic, Qualified, Span, Type};
use crate::front::arith::Operator;
use crate::front::tree::Expr;
use crate::ir::BinaryOp;

impl<'a> Typer<'a, '_> {
    pub fn target_of(&self, pointer: Type) -> Option<Qualified> {
        if let Type::Pointer { target, .. } = pointer { Some(self.types()[target]) } else { None }
    }

    /// `p + n`, `n + p`, `p - n` or `p - q`. As with a gcptr, the sum points into its object and is no root.
    pub fn pointer_arithmetic(&mut self, application: &Application<'a>, mut operands: Vec<Expr>) -> Typing<Expr> {
        let (span, operator, at) = (application.span, application.operator, usize::from(!operands[0].ty.is_pointer()));
        let target = self.target_of(operands[at].ty).expect("one operand is a pointer");
        let other = operands[1 - at].ty;
        if other.is_float() {
            return Err(self.mixed_types(application, &operands[0], &operands[1]));
        }
        if (operator == Operator::Add && other.is_pointer()) || (operator == Operator::Sub && at == 1) {
            let message =
                if at == 1 { "a pointer cannot be taken from a number" } else { "two pointers cannot be added" };
            return self.fail(Diagnostic::error(span, message).help("to compute with its address, write `W_(p)`"));
        }
        let stride = self.stride(target.ty, span)?;
        if !other.is_pointer() {
            let count = operands.remove(1 - at);
            operands.insert(1 - at, self.scaled(count, stride));
            let ty = self.scope.globals.types.pointer_to(target, false);
            return Ok(self.applied(operator, operands, ty, span));
        }
        self.check_same_target(application, &operands[0], &operands[1])?;
        let bytes = self.applied(Operator::Sub, operands, Type::INT32, span);
        let (operator, divisor) = match stride.is_power_of_two() {
            true => (Operator::Shift(BinaryOp::Sar), stride.ilog2()),
            false => (Operator::Quot, stride),
        };
        Ok(self.applied(operator, vec![bytes, Expr::number(divisor.into(), Type::INT32, span)], Type::INT32, span))
    }

    /// The distance between two things of this type.
    pub fn stride(&mut self, ty: Type, span: Span) -> Typing<u32> {
        self.complete(ty, span)?;
        match self.types().size(ty) {
            0 => self.fail(Diagnostic::error(span, format!("{} has no size that is known", self.a(ty)))),
            size => Ok(size),
        }
    }

    /// The bytes that so many elements take.
    pub fn scaled(&mut self, count: Expr, stride: u32) -> Expr {
        let span = count.span;
        let count = self.converted(count, Type::WORD);
        self.applied(Operator::Mul, vec![count, Expr::number(stride.into(), Type::WORD, span)], Type::WORD, span)
    }

    pub fn check_same_target(&mut self, application: &Application, a: &Expr, b: &Expr) -> Typing<()> {
        match self.target_of(a.ty).zip(self.target_of(b.ty)) {
            Some((first, second)) if !self.is_same_type(first.ty, second.ty) => {
                Err(self.mixed_types(application, a, b))
            }
            _ => Ok(()),
        }
    }

    /// Whether a value may be assigned to this type, as far as both are pointers. It may gain any qualifier but lose
    /// only `const` and `public` without a warning.
    pub fn check_target(&mut self, value: &Expr, to: Type, what: &str) -> bool {
        let Some((given, wanted)) = self.target_of(value.ty).zip(self.target_of(to)) else { return true };
        let (had, has) = (given.qualifiers, wanted.qualifiers);
        if value.ty.scalar() != to.scalar() || !self.is_same_type(given.ty, wanted.ty) || had.is_secret && has.is_public
        {
            return false;
        }
        let lost = [("volatile", had.is_volatile && !has.is_volatile), ("secret", had.is_secret && !has.is_secret)];
        for (word, _) in lost.into_iter().filter(|lost| lost.1) {
            let message = format!("this points to `{word}` memory, but {what} does not");
            let help = format!("declare it as `{word} {}`", self.spell(to));
            self.report(Diagnostic::warning(value.span, message).help(help));
        }
        true
    }
}
