//! Arithmetic on pointers, and which pointers may stand for each other.

use super::application::Application;
use super::typer::{Typer, Typing};
use super::types::Site;
use crate::base::{Diagnostic, Qualified, Qualifiers, Scalar, Span, Type};
use crate::front::arith::Operator;
use crate::front::syntax::ast;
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
        // The division is exact, so it is a shift, and a multiplication by the inverse of what is odd.
        let number = |word: u32| Expr::number(word.into(), Type::INT32, span);
        let twos = stride.trailing_zeros();
        let shifted = self.applied(Operator::Shift(BinaryOp::Sar), vec![bytes, number(twos)], Type::INT32, span);
        Ok(self.applied(Operator::Mul, vec![shifted, number(inverse(stride >> twos))], Type::INT32, span))
    }

    /// `(Node *) e`.
    pub fn cast(&mut self, name: &'a ast::TypeName, operand: &'a ast::Expr, span: Span) -> Typing<Expr> {
        let (ty, value) = (self.type_name(name, Site::Unnamed), self.expression(operand, None));
        let (ty, value) = (ty?.ty, value?);
        let word = if value.ty.is_pointer() { value.retyped(Type::WORD) } else { value };
        Ok(Expr { span, ..self.assigned_to(word, ty, "a pointer")? })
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

    /// The type of a pointer that may also hold a value of the other type.
    pub fn pointer_to_either(&mut self, pointer: Type, other: Type) -> Type {
        let Some((target, theirs)) = self.target_of(pointer).zip(self.target_of(other)) else { return pointer };
        let (a, b) = (target.qualifiers, theirs.qualifiers);
        let qualifiers =
            Qualifiers { is_secret: a.is_secret || b.is_secret, is_public: a.is_public && b.is_public, ..a.with(b) };
        self.scope.globals.types.pointer_to(Qualified { qualifiers, ..target }, pointer.scalar() == Scalar::GcPtr)
    }

    /// Whether a value may be assigned to this type, as far as it is a pointer. It may gain any qualifier, but lose only
    /// `const` and `public` without a warning.
    pub fn check_target(&mut self, value: &Expr, to: Type, what: &str) -> bool {
        if let Some((given, wanted)) = self.target_of(value.ty).zip(self.target_of(to)) {
            let (had, has) = (given.qualifiers, wanted.qualifiers);
            if value.ty.scalar() != to.scalar()
                || !self.is_same_type(given.ty, wanted.ty)
                || had.is_secret && has.is_public
            {
                return false;
            }
            if had.is_volatile && !has.is_volatile {
                let warning =
                    Diagnostic::warning(value.span, format!("this points to `volatile` memory, but {what} does not"));
                self.report(warning.help(format!("declare it as `volatile {}`", self.spell(to))));
            }
        }
        if self.points_to_secret(value.ty) && !self.points_to_secret(to) {
            self.warn_of_lost_secret(value, what);
        }
        true
    }
}

/// The inverse of an odd number modulo 2^32, by Newton's method: each step doubles the bits that are right, from three.
fn inverse(odd: u32) -> u32 {
    (0..4).fold(odd, |guess, _| guess.wrapping_mul(2u32.wrapping_sub(odd.wrapping_mul(guess))))
}
