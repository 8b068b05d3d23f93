//! Literals, and the constants that behave as they do.
//!
//! A constant with no type, such as `const MASK = ~(1 << 40);`, is worked out once, as a number with no width. It then
//! takes the type of each place where it is used, and must fit there.

use super::builtin::Builtin;
use super::typer::{Exact, NamedConstant, Typer, Typing};
use crate::base::{Diagnostic, Scalar, Span, Type};
use crate::front::scope::Reported;
use crate::front::syntax::ast::{self, BinaryOperator, ExprKind, FloatLiteral, UnaryOperator};
use crate::front::tree::{Constant, Expr};

/// Why an expression has no value without a width.
pub enum Inexact {
    /// It has a part that is not a literal, or an operator that is defined only at a width.
    Unknown,
    /// Its value here depends on its type: it shifts a negative number to the right, or divides or compares a mask.
    Ambiguous(Span),
    Reported,
}

impl From<Reported> for Inexact {
    fn from(_: Reported) -> Self {
        Inexact::Reported
    }
}

impl Exact {
    pub fn of(value: impl Into<i128>) -> Self {
        Self { value: value.into(), is_mask: false }
    }

    pub fn is_negative_mask(self) -> bool {
        self.is_mask && self.value < 0
    }

    /// Whether it fits this many bits, signed or unsigned.
    pub fn fits(self, bits: u32) -> bool {
        (-(1 << (bits - u32::from(!self.is_mask)))..1 << bits).contains(&self.value)
    }
}

impl<'a> Typer<'a, '_> {
    pub fn integer_literal(&mut self, literal: Exact, ty: Type, span: Span) -> Typing<Expr> {
        let (value, width) = (literal.value, ty.bits());
        let bits = match ty.scalar() {
            Scalar::Float32 => (value as f32).to_bits().into(),
            Scalar::Float64 => (value as f64).to_bits(),
            _ if literal.fits(width) => value as u64,
            scalar => {
                let (name, least, most) = (self.a(ty), -(1i128 << (width - 1)), scalar.mask());
                let error = Diagnostic::error(span, format!("{value} does not fit {name}"))
                    .note(format!("{name} holds {least} to {most}"));
                let help = match width {
                    32 => format!("a bare literal is a word unless its context is wider: write `{value}::bits64`"),
                    64 => return self.fail(error),
                    bits => format!("widen the rest with `%zx32(...)`, or truncate this with `%lobits{bits}(...)`"),
                };
                return self.fail(error.help(help));
            }
        };
        Ok(Expr::number(bits, ty, span))
    }

    /// As in GHC, an integer type after `::` gives only the width.
    pub fn float_literal(&mut self, literal: FloatLiteral, written: Type, span: Span) -> Typing<Expr> {
        let (ty, bits, is_finite) = match written.bits() {
            64 => (Scalar::Float64, literal.double.to_bits(), literal.double.is_finite()),
            _ => (Scalar::Float32, literal.single.to_bits().into(), literal.single.is_finite()),
        };
        if written.bits() < 32 {
            let error = Diagnostic::error(span, format!("a float literal cannot be {}", self.a(written)));
            return self.fail(error.help("write `::float32` or `::float64`"));
        }
        if !is_finite {
            let error = Diagnostic::error(span, format!("this number is too large for a `{ty}`"));
            return self.fail(error.help("for infinity, write `1.0 / 0.0`"));
        }
        Ok(Expr::number(bits, Type::Plain(ty), span))
    }

    /// The value of an expression that is made of untyped integers, as C would have it if no type overflowed.
    pub fn exact(&mut self, expression: &'a ast::Expr) -> Result<Exact, Inexact> {
        self.nested(|typer| match &expression.kind {
            ExprKind::Integer(value, None) => Ok(Exact::of(*value)),
            ExprKind::Parenthesised(inner) => typer.exact(inner),
            ExprKind::Name(name) => match typer.constant_named(name, expression.span).transpose()? {
                Some(NamedConstant::Integer(exact)) => Ok(exact),
                _ => Err(Inexact::Unknown),
            },
            ExprKind::Call(call) if let Some(word @ (Builtin::Sizeof | Builtin::Offsetof)) = typer.builtin(call) => {
                Ok(Exact::of(typer.size_or_offset(word, call, expression.span)?))
            }
            ExprKind::Unary(operator, operand) => {
                let Exact { value, is_mask } = typer.exact(operand)?;
                match operator {
                    UnaryOperator::Negate => Ok(Exact::of(value.checked_neg().ok_or(Inexact::Unknown)?)),
                    UnaryOperator::Complement => Ok(Exact { value: !value, is_mask: is_mask || value >= 0 }),
                    UnaryOperator::Not => Err(Inexact::Unknown),
                }
            }
            ExprKind::Binary(operator, left, right) => {
                let is_shift = matches!(operator, BinaryOperator::ShiftLeft | BinaryOperator::ShiftRight);
                let (left, right) =
                    (typer.exact(left)?, if is_shift { typer.exact_count(right) } else { typer.exact(right) }?);
                if depends_on_type(*operator, left, right) {
                    return Err(Inexact::Ambiguous(expression.span));
                }
                let value = exact_operation(*operator, left.value, right.value).ok_or(Inexact::Unknown)?;
                Ok(Exact { value, is_mask: left.is_mask || right.is_mask })
            }
            _ => Err(Inexact::Unknown),
        })
    }

    /// A shift's count may have a type, as the counter of an `inline for` has.
    fn exact_count(&mut self, count: &'a ast::Expr) -> Result<Exact, Inexact> {
        let ExprKind::Name(name) = &count.unwrapped().kind else { return self.exact(count) };
        match self.constant_named(name, count.span).transpose()? {
            Some(NamedConstant::Typed(Constant::Bits(bits), ty)) if !ty.is_float() => Ok(Exact::of(bits)),
            _ => self.exact(count),
        }
    }
}

fn depends_on_type(operator: BinaryOperator, left: Exact, right: Exact) -> bool {
    use BinaryOperator::*;
    match operator {
        ShiftRight => left.value < 0,
        Multiply | Add | Subtract | ShiftLeft | And | Xor | Or | LogicalAnd | LogicalOr => false,
        Divide | Remainder | Equal | NotEqual | Less | LessOrEqual | Greater | GreaterOrEqual => {
            left.is_negative_mask() || right.is_negative_mask()
        }
    }
}

fn exact_operation(operator: BinaryOperator, a: i128, b: i128) -> Option<i128> {
    use BinaryOperator::*;
    let count = u32::try_from(b).ok().filter(|&count| count < 64);
    Some(match operator {
        Multiply => a.checked_mul(b)?,
        Divide => a.checked_div(b)?,
        Remainder => a.checked_rem(b)?,
        Add => a.checked_add(b)?,
        Subtract => a.checked_sub(b)?,
        ShiftLeft => a.checked_mul(1 << count?)?,
        ShiftRight => a >> count?,
        And => a & b,
        Xor => a ^ b,
        Or => a | b,
        Equal => (a == b).into(),
        NotEqual => (a != b).into(),
        Less => (a < b).into(),
        LessOrEqual => (a <= b).into(),
        Greater => (a > b).into(),
        GreaterOrEqual => (a >= b).into(),
        LogicalAnd | LogicalOr => return None,
    })
}

/// The value and written type of an integer literal with its minus sign.
pub fn negative_integer(expression: &ast::Expr) -> Option<(Exact, Option<Type>)> {
    let ExprKind::Unary(UnaryOperator::Negate, operand) = &expression.kind else { return None };
    let ExprKind::Integer(magnitude, ty) = operand.kind else { return None };
    Some((Exact::of(-i128::from(magnitude)), ty))
}

/// The type that untyped literals take. Beside a pointer, one is a word.
pub fn literal_type(is_float: bool, context: Option<Type>) -> Type {
    match context {
        Some(context) if context.is_float() => context,
        _ if is_float => Type::Plain(Scalar::Float32),
        Some(context @ (Type::Plain(_) | Type::Signed(_))) => context,
        Some(context) => Type::Plain(context.scalar()),
        None => Type::WORD,
    }
}

/// The number that an integer of this type stands for.
pub fn value_of(bits: u64, ty: Type) -> i128 {
    let unused = 64 - ty.bits();
    if ty.is_signed() { i128::from((bits << unused) as i64 >> unused) } else { bits.into() }
}
