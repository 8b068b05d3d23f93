//! The operator that an expression applies, and the errors and warnings about its operands.

use smallvec::{SmallVec, smallvec};

use super::arith::{Operator, Prim, Type, TypeClass};
use super::builtins::nearest;
use super::ghc;
use super::lowerer::{Lowerer, Lowering, Reported};
use crate::base::{Diagnostic, Span, count};
use crate::front::syntax::ast::{BinaryOperator, Expr, ExprKind, Name, UnaryOperator};
use crate::ir::{BinaryOp, Comparison};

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
    /// The operator that it means on operands of this type.
    pub fn operator_on(&self, ty: Type) -> Operator {
        let is_overloaded = ty.is_float() && !matches!(self.notation, Notation::Named(_));
        if is_overloaded { self.operator.on_floats().unwrap_or(self.operator) } else { self.operator }
    }

    pub fn admits(&self, ty: Type) -> bool {
        self.operator_on(ty).signature().class.admits(ty)
    }
}

impl<'a> Lowerer<'a, '_> {
    pub fn application(&mut self, expression: &'a Expr) -> Lowering<Application<'a>> {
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

    pub fn infix(&mut self, written: BinaryOperator, sides: [&'a Expr; 2], span: Span) -> Lowering<Application<'a>> {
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

    fn named_operator(&mut self, name: &'a Name, operands: &'a [Expr], span: Span) -> Lowering<Application<'a>> {
        let text = name.text.as_str();
        let Some(operator) = Operator::named(text) else { return self.fail(unknown_operator(name)) };
        let wanted = operator.signature().operands.len();
        if operands.len() != wanted {
            let message = format!("`%{text}` takes {}, but is given {}", count(wanted, "operand"), operands.len());
            return self.fail(Diagnostic::error(span, message));
        }
        Ok(Application { operator, operands: operands.iter().collect(), notation: Notation::Named(text), span })
    }

    pub fn mixed_types(&mut self, application: &Application, left: (Type, Span), right: (Type, Span)) -> Reported {
        // Widening loses nothing, so that is what the help suggests.
        let rank = |ty: Type| (ty.is_float(), ty.bits());
        let (from, to) = if rank(left.0) < rank(right.0) { (left, right) } else { (right, left) };
        let message = format!("{} is given a `{}` and a `{}`", application.notation, left.0, right.0);
        let error = Diagnostic::error(from.1, message).label(format!("`{}`", from.0));
        self.report(error.related(to.1, format!("`{}`", to.0)).help(from.0.how_to_convert(to.0)))
    }

    pub fn wrong_class(&mut self, application: &Application, ty: Type, span: Span) -> Reported {
        let error = |wanted| Diagnostic::error(span, format!("{} takes {wanted}, not a `{ty}`", application.notation));
        self.report(match application.operator.signature().class {
            TypeClass::Float => error("floats").help(ty.how_to_convert(Type::Float32)),
            TypeClass::Word => error("`bits32` operands"),
            TypeClass::FloatSizedInteger => error("a `bits32` or a `bits64`"),
            _ if application.operator.on_floats().is_some() => error("integers").help("write the infix operator"),
            _ => error("integers").help(ty.how_to_convert(ty.as_integer())),
        })
    }

    pub fn check_shift_count(&mut self, count: &Expr, ty: Type) -> Lowering<()> {
        let is_negative = negative_integer(count.unwrapped()).is_some_and(|(magnitude, _)| magnitude != 0);
        let is_too_large = matches!(count.unwrapped().kind, ExprKind::Integer(bits, _) if bits >= ty.bits().into());
        if !is_negative && !is_too_large {
            return Ok(());
        }
        let message = format!("a `{}` can be shifted by 0 to {} bits", ty.as_integer(), ty.bits() - 1);
        let error = Diagnostic::error(count.span, message).label("out of range");
        let can_widen = is_too_large && ty.bits() < 64;
        self.fail(if can_widen { error.help("widen the value first, as with `%zx64(...)`") } else { error })
    }

    pub fn warn_of_precedence(&mut self, expression: &Expr) {
        let ExprKind::Unary(UnaryOperator::Negate, operand) = &expression.kind else { return };
        let Some(operator) = division_in(operand) else { return };
        let message = format!("`-a {operator} b` means `-(a {operator} b)`");
        let signed = if operator == BinaryOperator::Divide { "%quot" } else { "%rem" };
        let help = format!("add parentheses; on integers `{operator}` is unsigned, and `{signed}(-a, b)` is signed");
        self.report(Diagnostic::warning(expression.span, message).help(help));
    }

    pub fn warn_of_unsigned_comparison(&mut self, application: &Application, ty: Type) {
        let Notation::Infix(operator) = application.notation else { return };
        let is_zero = |index: usize| matches!(application.operands[index].unwrapped().kind, ExprKind::Integer(0, _));
        let (outcome, signed) = match operator {
            _ if ty.is_float() || is_zero(0) == is_zero(1) => return,
            BinaryOperator::Less if is_zero(1) => ("never", "%lt(x, 0)"),
            BinaryOperator::Greater if is_zero(0) => ("never", "%gt(0, x)"),
            BinaryOperator::GreaterOrEqual if is_zero(1) => ("always", "%ge(x, 0)"),
            BinaryOperator::LessOrEqual if is_zero(0) => ("always", "%le(0, x)"),
            _ => return,
        };
        let warning =
            Diagnostic::warning(application.span, format!("`{operator}` is unsigned, so this {outcome} holds"));
        self.report(warning.help(format!("for a signed comparison, write `{signed}`")));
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
        _ if Prim::named(text).is_some() => error.help(format!("it is a statement: write `(r) = prim %{text}(...);`")),
        "zx8" | "sx8" => error.help("write `%lobits8`"),
        "div" => error.help("write `%divu` for unsigned operands, or `%quot` for signed ones"),
        "mod" => error.help("write `%modu` for unsigned operands, or `%rem` for signed ones"),
        _ if let Some(near) = nearest(text, Operator::names()) => error.help(format!("did you mean `%{near}`?")),
        _ => error,
    }
}

/// The `/` or `%` of a product that has one outside any parentheses.
fn division_in(product: &Expr) -> Option<BinaryOperator> {
    match &product.kind {
        ExprKind::Binary(operator @ (BinaryOperator::Divide | BinaryOperator::Remainder), ..) => Some(*operator),
        ExprKind::Binary(BinaryOperator::Multiply, left, _) => division_in(left),
        _ => None,
    }
}

/// The magnitude and written type of an integer literal with its minus sign.
pub fn negative_integer(expression: &Expr) -> Option<(u64, Option<Type>)> {
    let ExprKind::Unary(UnaryOperator::Negate, operand) = &expression.kind else { return None };
    let ExprKind::Integer(magnitude, ty) = operand.kind else { return None };
    Some((magnitude, ty))
}
