//! What may be assigned to what, and conversions by value.

use super::literal::{Inexact, literal_type};
use super::operand::{Inferred, Operand};
use super::typer::{Typer, Typing};
use crate::base::{Diagnostic, Scalar, Span, Type};
use crate::front::arith::Operator;
use crate::front::check::Taken;
use crate::front::scope::Reported;
use crate::front::syntax::ast;
use crate::front::tree::{Expr, ExprKind, Origin};

impl<'a> Typer<'a, '_> {
    /// `W_(e)`, `int64(e)` and their like.
    pub fn conversion(&mut self, operand: &'a ast::Expr, to: Type, span: Span) -> Typing<Expr> {
        let mut value = match self.operand(operand)? {
            // A negative literal has its sign, though it has no type.
            untyped @ Operand::Value(Inferred::Untyped { is_float: false }) => match self.exact(operand) {
                Ok(exact) if exact.fits(64) && to.is_float() => return self.integer_literal(exact, to, span),
                Ok(exact) if exact.fits(64) => return Ok(Expr::number(exact.value as u64, to, span)),
                Err(Inexact::Reported) => return Err(Reported),
                _ => self.value_of(
                    untyped,
                    operand,
                    Some(if to.is_float() || to.bits() < 32 { Type::INT32 } else { to }),
                )?,
            },
            other => {
                self.value_of(other, operand, Some(if to.is_float() { to } else { Type::Plain(Scalar::Float64) }))?
            }
        };
        self.hand_on(&mut value, to);
        self.warn_of_unsigned_conversion(&value, to);
        Ok(Expr { span, origin: Origin::Computed, ..self.converted(value, to) })
    }

    /// The same number as another type, as a cast gives in C. An integer that does not fit is truncated.
    pub fn converted(&mut self, value: Expr, to: Type) -> Expr {
        let (from, scalar, span) = (value.ty, to.scalar(), value.span);
        let operator = match (from.is_float(), to.is_float()) {
            _ if from.scalar().is_assignable_to(scalar) => return value.retyped(to),
            (false, false) if from.is_signed() => Operator::SignExtend(scalar),
            (false, false) => Operator::ZeroExtend(scalar),
            (false, true) if from.is_signed() || matches!(value.origin, Origin::Promoted(_)) => {
                Operator::IntToFloat(scalar)
            }
            (false, true) => Operator::UnsignedToFloat(scalar),
            (true, false) if to.is_signed() => Operator::FloatToInt(scalar),
            (true, false) => Operator::FloatToUnsigned(scalar),
            (true, true) => Operator::FloatToFloat(scalar),
        };
        self.applied(operator, vec![value], to, span)
    }

    /// A narrow integer as a word with its sign.
    pub fn promoted(&mut self, value: Expr) -> Expr {
        let narrow = value.ty;
        if narrow.bits() >= 32 {
            return value;
        }
        Expr { origin: Origin::Promoted(narrow), ..self.converted(value, promoted_type(narrow)) }
    }

    /// Undoes that as far as this width, if it came from a place that is no wider.
    pub fn demoted(&mut self, value: Expr, to: Type) -> Expr {
        match (value.origin, value.kind) {
            (Origin::Promoted(narrow), ExprKind::Apply(_, mut operands)) if narrow.bits() == to.bits() => {
                operands.remove(0)
            }
            (Origin::Promoted(narrow), kind) if narrow.bits() == to.bits() => {
                self.converted(Expr { kind, ..value }, narrow)
            }
            (Origin::Promoted(narrow), kind) if narrow.bits() < to.bits() && to.bits() < 32 => {
                let wider = if narrow.is_signed() { Type::Signed(to.scalar()) } else { to };
                self.converted(Expr { kind, ..value }, wider)
            }
            (_, kind) => Expr { kind, ..value },
        }
    }

    /// A narrow value travels in a word, and one with a sign fills the word with it.
    pub fn for_passing(&mut self, mut value: Expr) -> Expr {
        self.hand_on(&mut value, Type::WORD);
        if value.ty.is_signed() { self.promoted(value) } else { value }
    }

    /// Notes that a value goes straight to something of this type, so that its sign is of no account unless that is wider. If that is a gcptr, and the value is a result that
    /// its callee does not declare, it must be a root while it waits for the statement's other calls.
    pub fn hand_on(&mut self, value: &mut Expr, to: Type) {
        let ExprKind::Call(call, local) = &mut value.kind else { return };
        let Some(taken) = call.undeclared.as_mut().filter(|_| !to.is_float() && to.bits() <= 32) else { return };
        *taken = Taken::AsBits;
        if to.scalar() == Scalar::GcPtr {
            (call.results[0], value.ty) = (Scalar::GcPtr, Type::Plain(Scalar::GcPtr));
            self.body.locals[*local].ty.ty = value.ty;
        }
    }

    /// Checks that a value may be assigned to a variable of this type. `what` names that in a message.
    pub fn assigned_to(&mut self, mut value: Expr, to: Type, what: &str) -> Typing<Expr> {
        self.hand_on(&mut value, to);
        let value = self.demoted(value, to);
        if value.ty.scalar().is_assignable_to(to.scalar()) && self.check_target(&value, to, what) {
            return Ok(value.retyped(to));
        }
        let message = format!("expected {} for {what}, found {}", self.a(to), self.a(value.ty));
        let error = Diagnostic::error(value.span, message);
        self.fail(match &value.kind {
            ExprKind::Call(call, _) if call.undeclared.is_some() => error
                .note("a result that the callee does not declare is a `W_`")
                .help(format!("write `-> {}` after the callee's parameters, if it gives that", self.spell(to))),
            _ => error.help(self.how_to_convert(value.ty, to)),
        })
    }

    /// The same for memory, which takes an integer of any width. A gcptr stays one, since a slot of the stack that it is
    /// stored in becomes a root.
    pub fn stored_in(&mut self, mut value: Expr, to: Type, what: &str) -> Typing<Expr> {
        self.hand_on(&mut value, to);
        if value.ty.is_float() || to.is_float() || to.is_pointer() {
            return self.assigned_to(value, to, what);
        }
        Ok(if value.ty.is_signed() && value.ty.bits() < to.bits() {
            self.converted(value, to)
        } else {
            self.demoted(value, to)
        })
    }

    pub fn how_to_convert(&self, from: Type, to: Type) -> String {
        let (bits, name) = (to.bits(), self.spell(literal_type(false, Some(to))));
        let same_bits = |operator| match from.bits() == bits {
            true => format!(", or keep its bits with `%{operator}(...)`"),
            false => String::new(),
        };
        match (from.is_float(), to.is_float()) {
            _ if from.is_pointer() && to.is_pointer() => {
                format!("to take it as that all the same, write `({}) ...`", self.spell(to))
            }
            _ if from.is_signed() || to.is_signed() => format!("convert it with `{name}(...)`"),
            (false, false) if from.bits() > bits => format!("truncate it with `{name}(...)` or `%lobits{bits}(...)`"),
            (false, false) => {
                format!("widen it with `{name}(...)` or `%zx{bits}(...)`, or with `%sx{bits}(...)` if it is signed")
            }
            (false, true) => format!(
                "convert it with `{name}(...)`, or `%i2f{bits}(...)` if it is signed{}",
                same_bits("w2f_bitcast")
            ),
            (true, false) => {
                format!("convert it with `int{bits}(...)` or `%f2i{bits}(...)`{}", same_bits("f2w_bitcast"))
            }
            (true, true) => format!("convert it with `{name}(...)` or `%f2f{bits}(...)`"),
        }
    }
}

/// The type as which a field, an element or a variable in memory is read.
pub fn promoted_type(ty: Type) -> Type {
    match ty {
        _ if ty.bits() >= 32 => ty,
        Type::Signed(_) => Type::INT32,
        _ => Type::WORD,
    }
}
