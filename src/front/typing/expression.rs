//! Expressions, and the inference of their types.
//!
//! A literal with no `::` takes the type that its context needs, and the context may be its neighbour to the right. So
//! typing is bidirectional: `infer` types an expression only if something in it fixes its type, and leaves one made of
//! such literals for `force`, once the type is known. The tree has its operands in their written order either way. With
//! `bits8 x`:
//!
//! ```text
//! (1 + 2) * x      infer(1 + 2) is untyped;  infer(x) is bits8;  force(1 + 2, bits8)
//! ```

use smallvec::SmallVec;

use super::application::Application;
use super::builtin::Builtin;
use super::literal::{literal_type, negative_integer};
use super::names::Position;
use super::operand::{Inferred, Operand};
use super::typer::{Exact, NamedConstant, Typer, Typing};
use crate::base::{Diagnostic, Scalar, Span, Type};
use crate::front::arith::{OperandRole, ResultType, TypeClass};
use crate::front::scope::Reported;
use crate::front::syntax::ast::{self, BinaryOperator, ExprKind};
use crate::front::tree::{Expr, Origin};

const UNTYPED_INTEGER: Operand = Operand::Value(Inferred::Untyped { is_float: false });

impl<'a> Typer<'a, '_> {
    /// `context` is only for its untyped literals: the result may have another type.
    pub fn expression(&mut self, expression: &'a ast::Expr, context: Option<Type>) -> Typing<Expr> {
        let operand = self.operand(expression)?;
        self.value_of(operand, expression, context)
    }

    /// The same, in a position that decides what a name stands for.
    pub fn expression_at(&mut self, expression: &'a ast::Expr, position: Position, context: Type) -> Typing<Expr> {
        let ExprKind::Name(name) = &expression.unwrapped().kind else {
            return self.expression(expression, Some(context));
        };
        let operand = self.name(name, position, expression.span)?;
        self.value_of(operand, expression, Some(context))
    }

    pub fn value_of(&mut self, operand: Operand, expression: &'a ast::Expr, context: Option<Type>) -> Typing<Expr> {
        let value = match operand {
            Operand::Place(place) => self.read(place)?,
            Operand::Value(Inferred::Typed(value)) => value,
            Operand::Value(Inferred::Untyped { is_float }) => {
                self.force(expression, literal_type(is_float, context))?
            }
        };
        Ok(Expr { span: expression.span, ..value })
    }

    /// An expression that must be assignable to this type. `what` names it in a message.
    pub fn typed(&mut self, expression: &'a ast::Expr, ty: Type, what: &str) -> Typing<Expr> {
        let value = self.expression(expression, Some(ty))?;
        self.assigned_to(value, ty, what)
    }

    pub fn integer(&mut self, expression: &'a ast::Expr, context: Option<Type>, what: &str) -> Typing<Expr> {
        let value = self.expression(expression, context)?;
        if value.ty.is_float() {
            let message = format!("{what} must be an integer, not {}", self.a(value.ty));
            return self
                .fail(Diagnostic::error(expression.span, message).help("compare it, or convert it with `int32(...)`"));
        }
        Ok(value)
    }

    pub fn infer(&mut self, expression: &'a ast::Expr) -> Typing<Inferred> {
        match self.operand(expression)? {
            Operand::Place(place) => self.read(place).map(Inferred::Typed),
            Operand::Value(inferred) => Ok(inferred),
        }
    }

    pub fn operand(&mut self, expression: &'a ast::Expr) -> Typing<Operand> {
        let span = expression.span;
        self.nested(|typer| match &expression.kind {
            ExprKind::Integer(_, None) => Ok(UNTYPED_INTEGER),
            ExprKind::Float(_, None) => Ok(Operand::Value(Inferred::Untyped { is_float: true })),
            ExprKind::Integer(value, Some(ty)) => {
                typer.integer_literal(Exact::of(*value), *ty, span).map(Operand::from)
            }
            ExprKind::Float(literal, Some(ty)) => typer.float_literal(*literal, *ty, span).map(Operand::from),
            ExprKind::Parenthesised(inner) => typer.operand(inner),
            ExprKind::String(text) => {
                typer.count_repeated(text.len() / 16);
                Ok(Expr::address(typer.scope.string(text, span), span).into())
            }
            ExprKind::Name(name) => typer.name(name, Position::Value, span),
            ExprKind::AddressOf(operand) => typer.address_of_operand(operand, span).map(Operand::from),
            ExprKind::Conversion(ty, operand) => typer.conversion(operand, *ty, span).map(Operand::from),
            ExprKind::Cast(name, operand) => typer.cast(name, operand, span).map(Operand::from),
            ExprKind::Call(call) => typer.call_operand(call, span),
            ExprKind::Type(name) => typer.misplaced_type(name, span),
            ExprKind::Memory(memory) => typer.memory(memory, span).map(Operand::Place),
            ExprKind::Dereference(pointer) => typer.dereference(pointer, span).map(Operand::Place),
            ExprKind::Index(array, index) => typer.index(array, index, false, span).map(Operand::Place),
            ExprKind::Field(whole, selector, path) => typer.select(whole, *selector, path, span).map(Operand::Place),
            ExprKind::Marked(mark, access) => typer.marked(*mark, access, span).map(Operand::Place),
            _ if let Some((literal, written)) = negative_integer(expression) => match written {
                Some(ty) => typer.integer_literal(literal, ty, span).map(Operand::from),
                None => Ok(UNTYPED_INTEGER),
            },
            ExprKind::Unary(..) | ExprKind::Binary(..) | ExprKind::Primitive(..) => {
                let application = typer.application(expression)?;
                typer.infer_application(&application, None).map(Operand::Value)
            }
        })
    }

    fn call_operand(&mut self, call: &'a ast::Call, span: Span) -> Typing<Operand> {
        match self.builtin(call) {
            Some(Builtin::Sizeof | Builtin::Offsetof) => Ok(UNTYPED_INTEGER),
            Some(Builtin::Convert(ty)) => {
                let [operand] = self.plain_arguments(call, "a conversion", span)?;
                self.conversion(operand, ty, span).map(Operand::from)
            }
            Some(Builtin::Print | Builtin::StaticAssert) => {
                self.fail(Diagnostic::error(span, "this is a statement, and gives no value"))
            }
            None => self.call_in_expression(call, span).map(Operand::from),
        }
    }

    /// Types an expression that `infer` found untyped, as this type if it can have it.
    pub fn force(&mut self, expression: &'a ast::Expr, ty: Type) -> Typing<Expr> {
        let span = expression.span;
        self.nested(|typer| match &expression.kind {
            _ if let Some((literal, _)) = negative_integer(expression) => typer.integer_literal(literal, ty, span),
            ExprKind::Integer(value, _) => typer.integer_literal(Exact::of(*value), ty, span),
            ExprKind::Float(literal, _) => typer.float_literal(*literal, literal_type(true, Some(ty)), span),
            ExprKind::Parenthesised(inner) => typer.force(inner, ty),
            ExprKind::Name(name) => match typer.constant_named(name, span).transpose()? {
                Some(NamedConstant::Integer(literal)) => {
                    let origin =
                        if literal.value < 0 && !literal.is_mask { Origin::Negative } else { Origin::Computed };
                    Ok(Expr { origin, ..typer.integer_literal(literal, ty, span)? })
                }
                Some(NamedConstant::Float(literal)) => typer.float_literal(literal, literal_type(true, Some(ty)), span),
                _ => unreachable!("any other name has a type"),
            },
            ExprKind::Call(_) => {
                let bytes = typer.exact(expression).map_err(|_| Reported)?;
                typer.integer_literal(bytes, ty, span)
            }
            _ => typer.force_application(expression, ty),
        })
    }

    fn force_application(&mut self, expression: &'a ast::Expr, ty: Type) -> Typing<Expr> {
        let application = self.application(expression)?;
        let signature = application.operator.signature();
        let wanted = match signature.result {
            ResultType::OtherKind if ty.is_float() => Type::Plain(ty.scalar().as_integer()),
            ResultType::OtherKind if ty.bits() == 64 => Type::Plain(Scalar::Float64),
            _ => ty,
        };
        let shared =
            if application.admits(wanted) { wanted } else { literal_type(signature.class == TypeClass::Float, None) };
        self.warn_of_signed_mask(&application, shared);
        self.apply(&application, shared, application.operands.iter().map(|_| None).collect())
    }

    /// The value that `target infix= value` assigns, given what the target holds.
    pub fn update(&mut self, old: Expr, infix: BinaryOperator, sides: [&'a ast::Expr; 2], span: Span) -> Typing<Expr> {
        let application = self.infix(infix, sides, span)?;
        let inferred = self.infer_application(&application, Some(old))?;
        if let Inferred::Typed(value) = inferred { Ok(value) } else { unreachable!("the first operand has a type") }
    }

    fn infer_application(&mut self, application: &Application<'a>, mut first: Option<Expr>) -> Typing<Inferred> {
        let (signature, is_update) = (application.operator.signature(), first.is_some());
        let (mut known, mut outcome) = (SmallVec::<[_; 2]>::new(), Ok(()));
        for (&operand, &role) in application.operands.iter().zip(signature.operands) {
            known.push(match first.take() {
                Some(old) => Some(Inferred::Typed(old)),
                None if role == OperandRole::Shared => self.infer(operand).map_err(|error| outcome = Err(error)).ok(),
                None => None,
            });
        }
        outcome?;
        self.reconcile_widths(application, &mut known, is_update);
        let type_of = |known: &Inferred| if let Inferred::Typed(operand) = known { Some(operand.ty) } else { None };
        let typed = known.iter().flatten().find_map(type_of);
        let takes_floats = signature.class == TypeClass::Float;
        let is_float = takes_floats || known.iter().any(|it| matches!(it, Some(Inferred::Untyped { is_float: true })));
        let shared = match (typed, signature.result) {
            (Some(ty), _) => literal_type(false, Some(ty)),
            (None, ResultType::Shared) => return Ok(Inferred::Untyped { is_float }),
            (None, ResultType::OtherKind) => return Ok(Inferred::Untyped { is_float: !takes_floats }),
            (None, ResultType::Fixed(_)) => literal_type(is_float, None),
        };
        self.apply(application, shared, known).map(Inferred::Typed)
    }

    /// A narrow variable that meets a narrow field, which is read as a word, becomes a word too, as in C. But
    /// `sum ^= bytes[i]` stays narrow, so that it can be assigned.
    fn reconcile_widths(&mut self, application: &Application, known: &mut [Option<Inferred>], is_update: bool) {
        let [.., Some(Inferred::Typed(a)), Some(Inferred::Typed(b))] = known else { return };
        let is_narrow = |value: &Expr| value.ty.bits() < 32;
        let is_promoted = |value: &Expr| matches!(value.origin, Origin::Promoted(_));
        let take = |value: &mut Expr| std::mem::replace(value, Expr::number(0, Type::WORD, application.span));
        if is_update && is_narrow(a) {
            *b = self.demoted(take(b), a.ty);
        } else if is_narrow(a) && is_promoted(b) {
            *a = self.promoted(take(a));
        } else if is_narrow(b) && is_promoted(a) {
            *b = self.promoted(take(b));
        }
    }

    /// Types the operands that are left, checks them all, and applies the operator.
    fn apply(
        &mut self,
        application: &Application<'a>,
        shared: Type,
        known: SmallVec<[Option<Inferred>; 2]>,
    ) -> Typing<Expr> {
        let roles = application.operator.signature().operands;
        let mut operands: Vec<Expr> = Vec::with_capacity(roles.len());
        for ((&source, role), known) in application.operands.iter().zip(roles).zip(known) {
            let operand = match (role, known) {
                (OperandRole::Shared, Some(Inferred::Typed(operand))) => operand,
                (OperandRole::Shared, Some(Inferred::Untyped { is_float })) => {
                    self.force(source, literal_type(is_float, Some(shared)))?
                }
                (OperandRole::Shared, None) => self.force(source, shared)?,
                (OperandRole::Accumulator, _) => {
                    let what = format!("the accumulator of {}", application.notation);
                    self.typed(source, Type::Signed(Scalar::Bits64), &what)?
                }
                _ => self.integer(source, None, &format!("this operand of {}", application.notation))?,
            };
            if *role == OperandRole::ShiftCount {
                self.check_shift_count(source, operands[0].ty)?;
            }
            operands.push(Expr { span: source.span, ..operand });
        }
        if application.is_infix_sum() && operands.iter().any(|operand| operand.ty.is_pointer()) {
            return self.pointer_arithmetic(application, operands);
        }
        let (operator, ty) = self.check_operands(application, &operands)?;
        let origin = self.origin_of_result(application, operator, &operands, ty);
        let value = self.applied(operator, operands, ty, application.span);
        let is_positive = value.as_number().is_some_and(|bits| bits >> (ty.bits() - 1) == 0);
        let origin = if origin == Origin::Negative && is_positive { Origin::Computed } else { origin };
        Ok(Expr { origin, ..value })
    }
}
