//! Expressions, and the inference of their types.
//!
//! A literal with no `::` takes the type that its context needs, and the context may be its neighbour to the right. So
//! typing is bidirectional: `infer` lowers an expression only if something in it fixes its type, and leaves one made of
//! such literals alone for `force` to lower once the type is known. Expressions have no side effects, so their order
//! does not matter. With `bits8 x`:
//!
//! ```text
//! (1 + 2) * x      infer(1 + 2) is untyped;  infer(x) is bits8;  force(1 + 2, bits8)
//! ```

use smallvec::{SmallVec, smallvec};

use super::application::{Application, negative_integer};
use super::arith::{OperandRole, Operator, ResultType, Rvalue, Type, TypeClass};
use super::lowerer::{Lowerer, Lowering};
use super::names::Position;
use crate::base::{Diagnostic, Span};
use crate::front::syntax::ast::{BinaryOperator, Expr, ExprKind};
use crate::ir::{Definition, ValueDef};

/// An untyped expression is made of untyped literals, and has not been lowered yet.
#[derive(Clone, Copy)]
enum Inferred {
    Typed(Rvalue),
    Untyped { is_float: bool },
}

impl<'a> Lowerer<'a, '_> {
    /// Lowers an expression. `context` is only for its untyped literals: the result may have another type.
    pub fn expression(&mut self, expression: &'a Expr, context: Option<Type>) -> Lowering<Rvalue> {
        match self.infer(expression)? {
            Inferred::Typed(operand) => Ok(operand),
            Inferred::Untyped { is_float } => self.force(expression, literal_type(is_float, context)),
        }
    }

    /// The same, in a position that decides what a name stands for.
    pub fn expression_at(&mut self, expression: &'a Expr, position: Position, context: Type) -> Lowering<Rvalue> {
        match &expression.unwrapped().kind {
            ExprKind::Name(name) => self.read_name(name, position, expression.span),
            _ => self.expression(expression, Some(context)),
        }
    }

    /// An expression that must be of this type. `what` names it in a message.
    pub fn typed(&mut self, expression: &'a Expr, ty: Type, what: &str) -> Lowering<Rvalue> {
        let operand = self.expression(expression, Some(ty))?;
        self.expect_type(operand, ty, expression.span, what)
    }

    pub fn integer(&mut self, expression: &'a Expr, context: Option<Type>, what: &str) -> Lowering<Rvalue> {
        let operand = self.expression(expression, context)?;
        if operand.ty.is_float() {
            let message = format!("{what} must be an integer, not a `{}`", operand.ty);
            let error = Diagnostic::error(expression.span, message);
            return self.fail(error.help("compare it, or convert it with `%f2i32(...)`"));
        }
        Ok(operand)
    }

    pub fn expect_type(&mut self, operand: Rvalue, ty: Type, span: Span, what: &str) -> Lowering<Rvalue> {
        if operand.ty.is_assignable_to(ty) {
            return Ok(operand.retyped(ty));
        }
        let error = Diagnostic::error(span, format!("expected a `{ty}` for {what}, found a `{}`", operand.ty));
        self.fail(error.help(operand.ty.how_to_convert(ty)))
    }

    fn infer(&mut self, expression: &'a Expr) -> Lowering<Inferred> {
        let span = expression.span;
        let operand = match &expression.kind {
            ExprKind::Integer(_, None) => return Ok(Inferred::Untyped { is_float: false }),
            ExprKind::Float(_, None) => return Ok(Inferred::Untyped { is_float: true }),
            ExprKind::Integer(_, Some(ty)) => self.force(expression, *ty)?,
            ExprKind::Float(literal, Some(ty)) => self.float_literal(*literal, *ty, span)?,
            ExprKind::Parenthesised(inner) => return self.infer(inner),
            ExprKind::String(text) => {
                let symbol = self.scope.string(text, span);
                Rvalue::word(self.address_of(symbol))
            }
            ExprKind::Name(name) => self.read_name(name, Position::Value, span)?,
            ExprKind::AddressOf(name) => self.address_of_name(name)?,
            ExprKind::Memory(memory) => self.lvalue(memory, span).map(|lvalue| self.load(lvalue))?,
            _ if let Some((_, written)) = negative_integer(expression) => match written {
                Some(ty) => self.force(expression, ty)?,
                None => return Ok(Inferred::Untyped { is_float: false }),
            },
            ExprKind::Unary(..) | ExprKind::Binary(..) | ExprKind::Primitive(..) => {
                self.warn_of_precedence(expression);
                let application = self.application(expression)?;
                return self.infer_application(&application, None);
            }
        };
        Ok(Inferred::Typed(operand))
    }

    /// Lowers an integer literal, or an expression that `infer` found untyped, as this type if it can have it.
    fn force(&mut self, expression: &'a Expr, ty: Type) -> Lowering<Rvalue> {
        if let Some((magnitude, _)) = negative_integer(expression) {
            return self.integer_literal(magnitude, true, ty, expression.span);
        }
        match &expression.kind {
            ExprKind::Integer(magnitude, _) => self.integer_literal(*magnitude, false, ty, expression.span),
            ExprKind::Float(literal, _) => self.float_literal(*literal, literal_type(true, Some(ty)), expression.span),
            ExprKind::Parenthesised(inner) => self.force(inner, ty),
            _ => {
                let application = self.application(expression)?;
                let signature = application.operator.signature();
                let wanted = match signature.result {
                    ResultType::OtherKind if ty.is_float() => ty.as_integer(),
                    ResultType::OtherKind if ty.bits() == 64 => Type::Float64,
                    _ => ty,
                };
                let default = literal_type(signature.class == TypeClass::Float, None);
                let shared = if application.admits(wanted) { wanted } else { default };
                self.apply(&application, shared, &vec![None; application.operands.len()])
            }
        }
    }

    /// The value that `target infix= value` assigns, given what the target holds.
    pub fn update(&mut self, old: Rvalue, infix: BinaryOperator, sides: [&'a Expr; 2], span: Span) -> Lowering<Rvalue> {
        let application = self.infix(infix, sides, span)?;
        let inferred = self.infer_application(&application, Some(old))?;
        if let Inferred::Typed(value) = inferred { Ok(value) } else { unreachable!("the first operand has a type") }
    }

    fn infer_application(&mut self, application: &Application<'a>, first: Option<Rvalue>) -> Lowering<Inferred> {
        let signature = application.operator.signature();
        let mut known: SmallVec<[_; 3]> = smallvec![None; application.operands.len()];
        known[0] = first.map(Inferred::Typed);
        let mut outcome = Ok(());
        for (index, &operand) in application.operands.iter().enumerate() {
            if signature.operands[index] == OperandRole::Shared && known[index].is_none() {
                known[index] = self.infer(operand).map_err(|error| outcome = Err(error)).ok();
            }
        }
        outcome?;
        let type_of = |known: &Inferred| if let Inferred::Typed(operand) = known { Some(operand.ty) } else { None };
        let typed = known.iter().flatten().find_map(type_of);
        let takes_floats = signature.class == TypeClass::Float;
        let is_float = takes_floats || known.iter().any(|it| matches!(it, Some(Inferred::Untyped { is_float: true })));
        let shared = match (typed, signature.result) {
            (Some(ty), _) => ty,
            (None, ResultType::Shared) => return Ok(Inferred::Untyped { is_float }),
            (None, ResultType::OtherKind) => return Ok(Inferred::Untyped { is_float: !takes_floats }),
            (None, ResultType::Fixed(_)) => literal_type(is_float, None),
        };
        self.apply(application, shared, &known).map(Inferred::Typed)
    }

    /// Lowers the operands that are left, checks them all, and applies the operator.
    fn apply(&mut self, application: &Application<'a>, shared: Type, known: &[Option<Inferred>]) -> Lowering<Rvalue> {
        let roles = application.operator.signature().operands;
        let mut operands: SmallVec<[Rvalue; 3]> = SmallVec::new();
        let mut first_shared: Option<(Rvalue, Span)> = None;
        for ((&source, role), &known) in application.operands.iter().zip(roles).zip(known) {
            let operand = match (role, known) {
                (OperandRole::Shared, Some(Inferred::Typed(operand))) => operand,
                (OperandRole::Shared, Some(Inferred::Untyped { is_float })) => {
                    self.force(source, literal_type(is_float, Some(shared)))?
                }
                (OperandRole::Shared, None) => self.force(source, shared)?,
                _ => self.integer(source, None, &format!("this operand of {}", application.notation))?,
            };
            if *role == OperandRole::Shared {
                let (first, first_span) = *first_shared.get_or_insert((operand, source.span));
                if !operand.ty.is_assignable_to(first.ty) {
                    return Err(self.mixed_types(application, (first.ty, first_span), (operand.ty, source.span)));
                }
            }
            if *role == OperandRole::ShiftCount {
                self.check_shift_count(source, operands[0].ty)?;
            }
            operands.push(operand);
        }
        let (ty, span) = first_shared.map_or((shared, application.span), |(first, span)| (first.ty, span));
        if !application.admits(ty) {
            return Err(self.wrong_class(application, ty, span));
        }
        self.warn_of_unsigned_comparison(application, ty);
        if let Some(distance) = self.label_distance(application.operator, &operands) {
            return Ok(distance);
        }
        Ok(self.arith(application.span).apply(application.operator_on(ty), &operands))
    }

    /// `a - b` for two labels of one section block.
    fn label_distance(&mut self, operator: Operator, operands: &[Rvalue]) -> Option<Rvalue> {
        let block_and_offset = |operand: &Rvalue| {
            let ValueDef::Address(symbol, distance) = self.function.values[operand.low()] else { return None };
            let Definition::Data { block, offset } = self.scope.globals.symbols[symbol].definition else { return None };
            let is_known = operand.ty.words() == 1 && self.scope.laid_out[block];
            is_known.then_some((block, offset.wrapping_add_signed(distance)))
        };
        let (Operator::Sub, [a, b]) = (operator, operands) else { return None };
        let (a, b) = (block_and_offset(a)?, block_and_offset(b)?);
        (a.0 == b.0).then(|| Rvalue::word(self.function.constant(a.1.wrapping_sub(b.1))))
    }
}

/// The type that untyped literals take.
fn literal_type(is_float: bool, context: Option<Type>) -> Type {
    let default = if is_float { Type::Float32 } else { Type::Bits32 };
    context.filter(|context| context.is_float() || !is_float).unwrap_or(default)
}
