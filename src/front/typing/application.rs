//! The operator that an expression applies, and the errors and warnings about its operands.

use smallvec::{SmallVec, smallvec};

use super::literal::{negative_integer, value_of};
use super::typer::{NamedConstant, Typer, Typing};
use crate::base::{Diagnostic, Scalar, Span, Type, count};
use crate::front::arith::{OperandRole, Operator, Prim, ResultType, TypeClass};
use crate::front::builtins::nearest;
use crate::front::scope::Reported;
use crate::front::syntax::ast::{BinaryOperator, Expr, ExprKind, Name, UnaryOperator};
use crate::front::{ghc, tree};
use crate::ir::{BinaryOp, Comparison};
use crate::target::intrinsics::Takes;

/// An operator with its operands, however it was written.
pub struct Application<'a> {
    pub operator: Operator,
    pub operands: SmallVec<[&'a Expr; 3]>,
    pub notation: Notation<'a>,
    pub span: Span,
}

#[derive(Clone, Copy)]
pub enum Notation<'a> {
    Infix(BinaryOperator),
    Prefix(char),
    Named(&'a str),
}

impl std::fmt::Display for Notation<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Notation::Infix(operator) => write!(out, "`{operator}`"),
            Notation::Prefix(operator) => write!(out, "`{operator}`"),
            Notation::Named(name) => write!(out, "`%{name}`"),
        }
    }
}

impl Application<'_> {
    /// The operator that it means on operands of this type. A named one means the same on all.
    fn operator_on(&self, ty: Type) -> Operator {
        match self.notation {
            Notation::Named(_) => self.operator,
            _ if ty.is_float() => self.operator.on_floats().unwrap_or(self.operator),
            _ if ty.is_signed() => self.operator.on_signed(),
            _ => self.operator,
        }
    }

    pub fn admits(&self, ty: Type) -> bool {
        self.operator_on(ty).signature().class.admits(ty.scalar())
    }

    pub fn is_infix_sum(&self) -> bool {
        matches!(self.notation, Notation::Infix(BinaryOperator::Add | BinaryOperator::Subtract))
    }
}

impl<'a> Typer<'a, '_> {
    pub fn application(&mut self, expression: &'a Expr) -> Typing<Application<'a>> {
        let span = expression.span;
        let (operator, sign, operand) = match &expression.kind {
            ExprKind::Binary(operator, left, right) => return self.infix(*operator, [left, right], span),
            ExprKind::Primitive(name, operands) => return self.named_operator(name, operands, span),
            ExprKind::Unary(UnaryOperator::Negate, operand) => (Operator::Neg, '-', operand),
            ExprKind::Unary(UnaryOperator::Complement, operand) => (Operator::Com, '~', operand),
            _ => return self.fail(only_in_conditions("!", "write `x == 0`", span)),
        };
        Ok(Application { operator, operands: smallvec![&**operand], notation: Notation::Prefix(sign), span })
    }

    pub fn infix(&mut self, written: BinaryOperator, sides: [&'a Expr; 2], span: Span) -> Typing<Application<'a>> {
        use BinaryOperator::*;
        let operator = match written {
            Multiply => Operator::Mul,
            Divide => Operator::DivU,
            Remainder => Operator::ModU,
            Add => Operator::Add,
            Subtract => Operator::Sub,
            ShiftLeft => Operator::Shift(BinaryOp::Shl),
            ShiftRight => Operator::Shift(BinaryOp::Shr),
            And => Operator::Bitwise(BinaryOp::And),
            Xor => Operator::Bitwise(BinaryOp::Xor),
            Or => Operator::Bitwise(BinaryOp::Or),
            Equal => Operator::Compare(Comparison::Eq),
            NotEqual => Operator::Compare(Comparison::Ne),
            Less => Operator::Compare(Comparison::LtU),
            LessOrEqual => Operator::Compare(Comparison::LeU),
            Greater => Operator::Compare(Comparison::GtU),
            GreaterOrEqual => Operator::Compare(Comparison::GeU),
            LogicalAnd => return self.fail(only_in_conditions("&&", "write `(a != 0) & (b != 0)`", span)),
            LogicalOr => return self.fail(only_in_conditions("||", "write `(a != 0) | (b != 0)`", span)),
        };
        Ok(Application { operator, operands: sides[..].into(), notation: Notation::Infix(written), span })
    }

    fn named_operator(&mut self, name: &'a Name, operands: &'a [Expr], span: Span) -> Typing<Application<'a>> {
        let text = name.text.as_str();
        let Some(operator) = Operator::named(text) else { return self.fail(unknown_operator(name)) };
        let wanted = operator.signature().operands.len();
        if operands.len() != wanted {
            let message = format!("`%{text}` takes {}, but is given {}", count(wanted, "operand"), operands.len());
            return self.fail(Diagnostic::error(span, message));
        }
        Ok(Application { operator, operands: operands.iter().collect(), notation: Notation::Named(text), span })
    }

    /// Gives the operator that is meant, and the type of its result.
    pub fn check_operands(
        &mut self,
        application: &Application<'a>,
        operands: &[tree::Expr],
    ) -> Typing<(Operator, Type)> {
        let roles = application.operator.signature().operands;
        let shared = operands.iter().zip(roles).filter(|(_, role)| **role == OperandRole::Shared);
        let shared: SmallVec<[&tree::Expr; 4]> = shared.map(|(operand, _)| operand).collect();
        let (first, last) = (shared[0], shared[shared.len() - 1]);
        if let Some(other) = shared.iter().find(|other| !other.ty.scalar().is_assignable_to(first.ty.scalar())) {
            return Err(self.mixed_types(application, first, other));
        }
        let ty = shared.iter().find(|operand| operand.ty.is_signed()).map_or(first.ty, |signed| signed.ty);
        if !application.admits(ty) {
            return Err(self.wrong_class(application, ty, first.span));
        }
        let operator = self.with_constant(application, application.operator_on(ty), &operands[operands.len() - 1])?;
        if matches!(operator, Operator::Compare(_) | Operator::Select) {
            self.check_same_target(application, first, last)?;
        }
        self.check_masked_pointer(operator, operands);
        self.warn_of_precedence(application, ty);
        self.warn_of_signs(application, &shared, ty);
        let scalar = operator.result_type(last.ty.scalar());
        let keeps_sign =
            operator.signature().result == ResultType::Shared || matches!(operator, Operator::SignExtend(_));
        let pointer = [first.ty, last.ty].into_iter().find(|ty| ty.is_pointer() && ty.scalar() == scalar);
        Ok(match pointer {
            Some(pointer) if operator.signature().class == TypeClass::Any => {
                (operator, [first.ty, last.ty].into_iter().fold(pointer, |all, ty| self.pointer_to_either(all, ty)))
            }
            _ if operator.is_always_signed() => (operator, Type::Signed(scalar)),
            _ if ty.is_signed() && keeps_sign && scalar != Scalar::GcPtr => (operator, Type::Signed(scalar)),
            _ => (operator, Type::Plain(scalar)),
        })
    }

    /// Puts the last operand into an instruction that holds it as a constant.
    fn with_constant(&mut self, application: &Application, operator: Operator, last: &tree::Expr) -> Typing<Operator> {
        let Operator::Intrinsic(intrinsic) = operator else { return Ok(operator) };
        let Some(range) = intrinsic.row().takes.range() else { return Ok(operator) };
        let noun = if matches!(intrinsic.row().takes, Takes::Count(_)) { "shift" } else { "width" };
        let what = format!("the {noun} of {}", application.notation);
        let Some(number) = last.as_number() else { return Err(self.not_constant(last.span, &what)) };
        match u8::try_from(value_of(number, last.ty)) {
            Ok(constant) if range.contains(&constant) => Ok(Operator::Intrinsic(intrinsic.with_constant(constant))),
            _ => {
                let message = format!("{what} must be {} to {} bits", range.start(), range.end());
                self.report_if_reached(Diagnostic::error(last.span, message).label("out of range"));
                Ok(Operator::Intrinsic(intrinsic.with_constant(*range.start())))
            }
        }
    }

    pub fn mixed_types(&mut self, application: &Application, left: &tree::Expr, right: &tree::Expr) -> Reported {
        // Widening loses nothing, so that is what the help suggests.
        let rank = |operand: &tree::Expr| (operand.ty.is_float(), operand.ty.bits());
        let (from, to) = if rank(left) < rank(right) { (left, right) } else { (right, left) };
        let ([left, right], [from_type, to_type]) =
            ([left, right].map(|it| self.a(it.ty)), [from, to].map(|it| self.spell(it.ty)));
        let error = Diagnostic::error(from.span, format!("{} is given {left} and {right}", application.notation));
        let error = error.label(format!("`{from_type}`")).related(to.span, format!("`{to_type}`"));
        self.report(error.help(self.how_to_convert(from.ty, to.ty)))
    }

    fn wrong_class(&mut self, application: &Application, ty: Type, span: Span) -> Reported {
        let (notation, given) = (application.notation, self.a(ty));
        let error = |wanted| Diagnostic::error(span, format!("{notation} takes {wanted}, not {given}"));
        self.report(match application.operator.signature().class {
            TypeClass::Float => error("floats").help(self.how_to_convert(ty, Type::Plain(Scalar::Float32))),
            TypeClass::Word => error("`bits32` operands"),
            TypeClass::FloatSizedInteger => error("a `bits32` or a `bits64`"),
            _ if application.operator.on_floats().is_some() => error("integers").help("write the infix operator"),
            _ => error("integers").help(self.how_to_convert(ty, Type::Plain(ty.scalar().as_integer()))),
        })
    }

    /// The value of a literal, or of a constant that behaves as one.
    pub fn as_literal(&mut self, expression: &'a Expr) -> Option<i128> {
        match &expression.unwrapped().kind {
            ExprKind::Integer(value, _) => Some((*value).into()),
            ExprKind::Name(name) => match self.constant_named(name, expression.span)? {
                Ok(NamedConstant::Integer(literal)) => Some(literal.value),
                _ => None,
            },
            _ => Some(negative_integer(expression.unwrapped())?.0.value),
        }
    }

    pub fn check_shift_count(&mut self, count: &'a Expr, ty: Type) -> Typing<()> {
        let Some(bits) = self.as_literal(count).filter(|bits| !(0..ty.bits().into()).contains(bits)) else {
            return Ok(());
        };
        let shifted = self.a(if ty.is_signed() { ty } else { Type::Plain(ty.scalar().as_integer()) });
        let message = format!("{shifted} can be shifted by 0 to {} bits", ty.bits() - 1);
        let error = Diagnostic::error(count.span, message).label("out of range");
        self.fail(if bits > 0 && ty.bits() < 64 {
            error.help("widen the value first, as with `%zx64(...)`")
        } else {
            error
        })
    }
}

fn only_in_conditions(operator: &str, help: &str, span: Span) -> Diagnostic {
    Diagnostic::error(span, format!("`{operator}` is for conditions, and gives no value")).help(help)
}

fn unknown_operator(name: &Name) -> Diagnostic {
    let text = name.text.as_str();
    let error = Diagnostic::error(name.span, format!("there is no operator `%{text}`"));
    match text {
        _ if let Some(refusal) = ghc::operator(name) => refusal,
        _ if let Some(prim) = Prim::named(text) => {
            let results = if prim.signature().1 == 0 { "" } else { "(r) = " };
            error.help(format!("it is a statement: write `{results}prim %{text}(...);`"))
        }
        "sel" => error.help("write it with the operation that it selects by, as in `%usub8_sel(a, b, x, y)`"),
        "qdadd" | "qdsub" => error.help(format!("write `%q{}(a, %qdbl(b))`", &text[2..])),
        "smlalbb" | "smlalbt" | "smlaltb" | "smlaltt" => {
            error.help(format!("write `sum + int64(%smul{}(a, b))`", &text[5..]))
        }
        "zx8" | "sx8" => error.help("write `%lobits8`"),
        "div" => error.help("write `%divu` for unsigned operands, or `%quot` for signed ones"),
        "mod" => error.help("write `%modu` for unsigned operands, or `%rem` for signed ones"),
        _ if let Some(near) = nearest(text, Operator::names()) => error.help(format!("did you mean `%{near}`?")),
        _ => error,
    }
}
