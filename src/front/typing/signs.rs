//! Warnings where an operator has a sign, or lacks one, that a reader may not expect.

use super::application::{Application, Notation};
use super::typer::{NamedConstant, Typer};
use crate::base::{Diagnostic, Type};
use crate::front::arith::Operator;
use crate::front::syntax::ast::{BinaryOperator, ExprKind, UnaryOperator};
use crate::front::tree::{self, Origin};

impl<'a> Typer<'a, '_> {
    pub fn origin_of_result(
        &self,
        application: &Application,
        operator: Operator,
        operands: &[tree::Expr],
        ty: Type,
    ) -> Origin {
        let is_small = |operand: &tree::Expr| {
            operand.as_number().is_some() || matches!(operand.origin, Origin::Promoted(_) | Origin::Negative)
        };
        let is_negative = |operand: &tree::Expr| operand.origin == Origin::Negative;
        let can_be_negative = match (operator, &application.operands[0].unwrapped().kind) {
            _ if ty.is_signed() || ty.is_float() => return Origin::Computed,
            (Operator::SignExtend(to), _) if to.bits() > operands[0].ty.bits() => {
                return Origin::SignExtended(application.span);
            }
            (Operator::Neg, ExprKind::Name(name)) => self.is_constant_name(name),
            (Operator::Add | Operator::Mul, _) => operands.iter().any(is_negative),
            (Operator::Sub, _) => is_negative(&operands[0]),
            _ => false,
        };
        if can_be_negative && operands.iter().all(is_small) { Origin::Negative } else { Origin::Computed }
    }

    pub fn warn_of_unsigned_conversion(&mut self, value: &tree::Expr, to: Type) {
        let is_plain = matches!(value.ty, Type::Plain(_)) && !value.ty.is_float();
        if value.origin == Origin::Negative && is_plain && (to.is_float() || to.bits() > value.ty.bits()) {
            let warning = Diagnostic::warning(value.span, "this can be negative, but is converted as unsigned");
            self.report(warning.help(format!("make it an `int{}` first", value.ty.bits())));
        }
    }

    /// With a sign, `-(a / b)` and `(-a) / b` are the same.
    pub fn warn_of_precedence(&mut self, application: &Application, ty: Type) {
        let (Notation::Prefix('-'), false) = (application.notation, ty.is_signed() || ty.is_float()) else { return };
        let Some(operator) = application.operands[0].division() else { return };
        let message = format!("`-a {operator} b` means `-(a {operator} b)`");
        let signed = if operator == BinaryOperator::Divide { "%quot" } else { "%rem" };
        let help =
            format!("add parentheses; on plain integers `{operator}` is unsigned, and `{signed}(-a, b)` is signed");
        self.report(Diagnostic::warning(application.span, message).help(help));
    }

    pub fn warn_of_signs(&mut self, application: &Application<'a>, shared: &[&tree::Expr], ty: Type) {
        let Notation::Infix(operator) = application.notation else { return };
        let has_signed_form = application.operator.on_signed() != application.operator;
        if ty.is_signed() && (has_signed_form || matches!(application.operator, Operator::Compare(_))) {
            self.warn_of_mixed_signs(application, shared, ty);
        } else if has_signed_form && !ty.is_float() && !self.warn_of_comparison_with_zero(application, operator) {
            self.warn_of_lost_sign(application, shared, ty);
        }
    }

    /// A negative literal beside a plain variable is an idiom, as in `x > -4096`, but not beside what was narrower.
    fn warn_of_lost_sign(&mut self, application: &Application<'a>, shared: &[&tree::Expr], ty: Type) {
        let (notation, has_promoted) =
            (application.notation, shared.iter().any(|operand| matches!(operand.origin, Origin::Promoted(_))));
        let warning =
            |cause| Diagnostic::warning(application.span, format!("{notation} is unsigned here, but {cause}"));
        for (operand, &source) in shared.iter().zip(&application.operands) {
            let is_negative = has_promoted && self.as_literal(source).is_some_and(|value| value < 0);
            let warning = match operand.origin {
                Origin::SignExtended(at) => {
                    warning("its operand has had its sign extended").related(at, "extended here")
                }
                origin if is_negative || origin == Origin::Negative => {
                    warning("its operand can be negative").related(operand.span, "taken as a large number")
                }
                _ => continue,
            };
            self.report(warning.help(format!("make it an `int{}`, on which {notation} is signed", ty.bits())));
            return;
        }
    }

    /// For an operator whose operands have no type. A suffix means nothing, so `~0U >> 1` is -1 in a signed context.
    pub fn warn_of_signed_mask(&mut self, application: &Application<'a>, ty: Type) {
        let (Notation::Infix(operator), first) = (application.notation, application.operands[0]) else { return };
        if !ty.is_signed() || application.operator.on_signed() == application.operator {
            return;
        }
        let is_mask = match &first.unwrapped().kind {
            ExprKind::Name(name) => {
                matches!(self.constant_named(name, first.span), Some(Ok(NamedConstant::Integer(it))) if it.is_negative_mask())
            }
            kind => matches!(kind, ExprKind::Unary(UnaryOperator::Complement, _)),
        };
        if is_mask {
            let message = format!("`{operator}` is signed here, so it takes this mask for a negative number");
            let help =
                format!("say which is meant, with `{}(...)` or `{}(...)` around it", ty.scalar(), self.spell(ty));
            self.report(Diagnostic::warning(first.span, message).help(help));
        }
    }

    /// A plain operand is taken as signed, which does no harm if it was narrower.
    fn warn_of_mixed_signs(&mut self, application: &Application<'a>, shared: &[&tree::Expr], ty: Type) {
        // C widens a narrow value first, so only there would it find these two unequal.
        let is_surprising = ty.bits() < 32 || application.operator.on_signed() != application.operator;
        let (notation, signed) = (application.notation, self.spell(ty));
        for (operand, &source) in shared.iter().zip(&application.operands) {
            let is_harmless = operand.as_constant().is_some() || operand.origin != Origin::Computed;
            let warning = if !operand.ty.is_signed() && !is_harmless {
                let message = format!("{notation} is given a signed value and a plain `{}`", self.spell(operand.ty));
                let help = format!("convert one of them, with `{signed}(...)` or `{}(...)`", ty.scalar());
                Diagnostic::warning(application.span, message).related(operand.span, "taken as signed").help(help)
            } else if is_surprising && self.as_literal(source).is_some_and(|value| value >> (ty.bits() - 1) > 0) {
                Diagnostic::warning(
                    operand.span,
                    format!("this number is too large for an `{signed}`, so it is negative"),
                )
            } else {
                continue;
            };
            self.report(warning);
        }
    }

    /// Gives whether it has warned.
    fn warn_of_comparison_with_zero(&mut self, application: &Application, operator: BinaryOperator) -> bool {
        let is_zero = |index: usize| matches!(application.operands[index].unwrapped().kind, ExprKind::Integer(0, _));
        let (outcome, signed) = match operator {
            _ if is_zero(0) == is_zero(1) => return false,
            BinaryOperator::Less if is_zero(1) => ("never", "%lt(x, 0)"),
            BinaryOperator::Greater if is_zero(0) => ("never", "%gt(0, x)"),
            BinaryOperator::GreaterOrEqual if is_zero(1) => ("always", "%ge(x, 0)"),
            BinaryOperator::LessOrEqual if is_zero(0) => ("always", "%le(0, x)"),
            _ => return false,
        };
        let warning =
            Diagnostic::warning(application.span, format!("`{operator}` is unsigned, so this {outcome} holds"));
        self.report(warning.help(format!("for a signed comparison, make it an `int32`, or write `{signed}`")));
        true
    }
}
