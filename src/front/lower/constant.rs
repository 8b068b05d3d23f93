//! Literals, and expressions whose values must be known when compiling.

use super::arith::{Rvalue, Type};
use super::declarations::{self, is_additive};
use super::lowerer::{Lowerer, Lowering, Reported};
use crate::base::{Diagnostic, Span};
use crate::front::syntax::ast::{BinaryOperator, Expr, ExprKind, FloatLiteral};

impl<'a> Lowerer<'a, '_> {
    pub fn integer_literal(&mut self, magnitude: u64, is_negative: bool, ty: Type, span: Span) -> Lowering<Rvalue> {
        let value = if is_negative { -i128::from(magnitude) } else { i128::from(magnitude) };
        let (least, most) = (-(1i128 << (ty.bits() - 1)), i128::from(ty.mask()));
        let bits = match ty {
            Type::Float32 => (value as f32).to_bits().into(),
            Type::Float64 => (value as f64).to_bits(),
            _ if (least..=most).contains(&value) => value as u64,
            _ => {
                let error = Diagnostic::error(span, format!("{value} does not fit a `{ty}`"))
                    .note(format!("a `{ty}` holds {least} to {most}"));
                let help = match ty.bits() {
                    32 => format!("a bare literal is a word unless its context is wider: write `{value}::bits64`"),
                    64 => return self.fail(error),
                    bits => format!("widen the rest with `%zx32(...)`, or truncate this with `%lobits{bits}(...)`"),
                };
                return self.fail(error.help(help));
            }
        };
        Ok(Rvalue::constant(&mut self.builder(span), ty, bits))
    }

    /// As in GHC, an integer type after `::` gives only the width.
    pub fn float_literal(&mut self, literal: FloatLiteral, written: Type, span: Span) -> Lowering<Rvalue> {
        let (ty, bits, is_finite) = match written.bits() {
            64 => (Type::Float64, literal.double.to_bits(), literal.double.is_finite()),
            _ => (Type::Float32, literal.single.to_bits().into(), literal.single.is_finite()),
        };
        if written.bits() < 32 {
            let error = Diagnostic::error(span, format!("a float literal cannot be a `{written}`"));
            return self.fail(error.help("write `::float32` or `::float64`"));
        }
        if !is_finite {
            let error = Diagnostic::error(span, format!("this number is too large for a `{ty}`"));
            return self.fail(error.help("for infinity, write `1.0 / 0.0`"));
        }
        Ok(Rvalue::constant(&mut self.builder(span), ty, bits))
    }

    /// An unsigned integer of any width.
    pub fn number(&mut self, expression: &'a Expr, context: Type, what: &str) -> Lowering<u64> {
        let reads = self.reads;
        let operand = self.integer(expression, Some(context), what)?;
        let number = if self.reads == reads { operand.as_constant(&self.builder(expression.span)) } else { None };
        number.ok_or_else(|| self.not_constant(expression.span, what))
    }

    pub fn not_constant(&mut self, span: Span, what: &str) -> Reported {
        self.report(Diagnostic::error(span, format!("{what} must be a constant")).label("not known when compiling"))
    }

    pub fn is_constant(&self, expression: &Expr) -> bool {
        let is_known = |name: &str| self.declared(name).is_none() && self.scope.constant(self.unit, name).is_some();
        declarations::is_constant(expression, &is_known)
    }

    /// Whether an expression is Sp plus a constant.
    pub fn is_near_sp(&self, expression: &Expr) -> bool {
        match &expression.unwrapped().kind {
            ExprKind::Name(name) => name == "Sp",
            ExprKind::Binary(operator, left, right) if is_additive(*operator) => match self.is_constant(right) {
                true => self.is_near_sp(left),
                false => *operator == BinaryOperator::Add && self.is_constant(left) && self.is_near_sp(right),
            },
            _ => false,
        }
    }

    /// That constant, for an expression that `is_near_sp`.
    pub fn distance_from_sp(&mut self, expression: &'a Expr) -> Lowering<i32> {
        let ExprKind::Binary(operator, left, right) = &expression.unwrapped().kind else { return Ok(0) };
        let (rest, step) = if self.is_constant(right) { (left, right) } else { (right, left) };
        Ok(self.distance_from_sp(rest)?.wrapping_add(self.sp_step(*operator, step)?))
    }

    /// What adding or subtracting a constant does to Sp.
    pub fn sp_step(&mut self, operator: BinaryOperator, step: &'a Expr) -> Lowering<i32> {
        let bytes = self.typed(step, Type::Bits32, "a distance from `Sp`")?;
        let bytes = self.function.as_constant(bytes.low()).ok_or_else(|| self.not_constant(step.span, "this"))? as i32;
        Ok(if operator == BinaryOperator::Add { bytes } else { bytes.wrapping_neg() })
    }
}
