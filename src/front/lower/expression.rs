//! Expressions and their types.
//!
//! A bare literal takes the type that its context needs, and the context may be its neighbour to the right. So `infer`
//! lowers an expression only if something in it fixes its type, and leaves one of bare literals alone for `force` to
//! lower once the type is known. Expressions have no side effects, so their order does not matter.

use smallvec::{SmallVec, smallvec};

use super::arith::{Class, Gives, Operand, Operator, Prim, Role, Type};
use super::declarations::bare;
use super::names::Position;
use super::procedure::{Lowerer, Lowering, Reported};
use super::{builtins, ghc};
use crate::base::diagnostic::{Diagnostic, count};
use crate::base::source::Span;
use crate::front::syntax::ast::{BinaryOperator, Expr, ExprKind, Name, UnaryOperator};
use crate::ir::{Comparison, Definition, ValueDef};

#[derive(Clone, Copy)]
enum Inferred {
    Typed(Operand),
    /// Made of bare literals, and not yet lowered.
    Bare {
        is_float: bool,
    },
}

/// An operator with its operands, however it was written.
struct Application<'a> {
    operator: Operator,
    operands: SmallVec<[&'a Expr; 3]>,
    spelling: Spelling<'a>,
    span: Span,
}

#[derive(Clone, Copy)]
enum Spelling<'a> {
    Infix(BinaryOperator),
    Prefix(char),
    Named(&'a str),
}

impl std::fmt::Display for Spelling<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Spelling::Infix(operator) => write!(out, "`{operator}`"),
            Spelling::Prefix(operator) => write!(out, "`{operator}`"),
            Spelling::Named(name) => write!(out, "`%{name}`"),
        }
    }
}

impl Application<'_> {
    /// The operator that it means on operands of this type.
    fn operator_on(&self, ty: Type) -> Operator {
        let is_overloaded = ty.is_float() && !matches!(self.spelling, Spelling::Named(_));
        self.operator.on_floats().filter(|_| is_overloaded).unwrap_or(self.operator)
    }

    fn admits(&self, ty: Type) -> bool {
        self.operator_on(ty).signature().class.admits(ty)
    }
}

/// The operands of an application that have been lowered so far.
type Known = SmallVec<[Option<Inferred>; 3]>;

impl<'a> Lowerer<'a, '_> {
    /// Lowers an expression. `context` is only for its bare literals: the result may have another type.
    pub fn expression(&mut self, expression: &'a Expr, context: Option<Type>) -> Lowering<Operand> {
        match self.infer(expression)? {
            Inferred::Typed(operand) => Ok(operand),
            Inferred::Bare { is_float } => self.force(expression, literal_type(is_float, context)),
        }
    }

    /// The same where a name means something special.
    pub fn expression_at(&mut self, expression: &'a Expr, position: Position, context: Type) -> Lowering<Operand> {
        match &bare(expression).kind {
            ExprKind::Name(name) => self.read_name(name, position, expression.span),
            _ => self.expression(expression, Some(context)),
        }
    }

    /// An expression that must be of this type. `what` names it in a message.
    pub fn typed(&mut self, expression: &'a Expr, ty: Type, what: &str) -> Lowering<Operand> {
        let operand = self.expression(expression, Some(ty))?;
        self.expect_type(operand, ty, expression.span, what)
    }

    pub fn integer(&mut self, expression: &'a Expr, context: Option<Type>, what: &str) -> Lowering<Operand> {
        let operand = self.expression(expression, context)?;
        if operand.ty.is_float() {
            let error =
                Diagnostic::error(expression.span, format!("{what} must be an integer, not a `{}`", operand.ty));
            return Err(self.report(error.help("compare it, or convert it with `%f2i32(...)`")));
        }
        Ok(operand)
    }

    pub fn expect_type(&mut self, operand: Operand, ty: Type, span: Span, what: &str) -> Lowering<Operand> {
        if is_assignable(operand.ty, ty) {
            return Ok(operand.retyped(ty));
        }
        let error = Diagnostic::error(span, format!("expected a `{ty}` for {what}, found a `{}`", operand.ty));
        Err(self.report(error.help(conversion(operand.ty, ty))))
    }

    fn infer(&mut self, expression: &'a Expr) -> Lowering<Inferred> {
        let span = expression.span;
        let operand = match &expression.kind {
            ExprKind::Integer(_, None) => return Ok(Inferred::Bare { is_float: false }),
            ExprKind::Float(_, None) => return Ok(Inferred::Bare { is_float: true }),
            ExprKind::Integer(_, Some(ty)) | ExprKind::Float(_, Some(ty)) => self.force(expression, *ty)?,
            ExprKind::Parenthesised(inner) => return self.infer(inner),
            ExprKind::String(text) => {
                let symbol = self.scope.string(text, span);
                Operand::word(self.address_of(symbol))
            }
            ExprKind::Name(name) => self.read_name(name, Position::Value, span)?,
            ExprKind::AddressOf(name) => self.address_of_name(name)?,
            ExprKind::Memory(memory) => {
                let place = self.place(memory, span)?;
                self.load(place)
            }
            ExprKind::Unary(..) | ExprKind::Binary(..) | ExprKind::Primitive(..) => {
                match negative_integer(expression) {
                    Some((_, None)) => return Ok(Inferred::Bare { is_float: false }),
                    Some((_, Some(ty))) => self.force(expression, ty)?,
                    None => {
                        self.warn_of_precedence(expression);
                        let application = self.application(expression)?;
                        return self.infer_application(&application, None);
                    }
                }
            }
        };
        Ok(Inferred::Typed(operand))
    }

    /// Lowers a literal, or an expression that `infer` found to be bare, as this type if it can have it.
    fn force(&mut self, expression: &'a Expr, ty: Type) -> Lowering<Operand> {
        if let Some((magnitude, _)) = negative_integer(expression) {
            return self.integer_literal(magnitude, true, ty, expression.span);
        }
        match &expression.kind {
            ExprKind::Integer(magnitude, _) => self.integer_literal(*magnitude, false, ty, expression.span),
            ExprKind::Float(literal, written) => self.float_literal(*literal, *written, ty, expression.span),
            ExprKind::Parenthesised(inner) => self.force(inner, ty),
            _ => {
                let application = self.application(expression)?;
                let signature = application.operator.signature();
                let wanted = match signature.result {
                    Gives::OtherKind if ty.is_float() => ty.as_integer(),
                    Gives::OtherKind if ty.bits() == 64 => Type::Float64,
                    _ => ty,
                };
                let shared = Some(wanted).filter(|&wanted| application.admits(wanted));
                let shared = shared.unwrap_or(literal_type(signature.class == Class::Float, None));
                self.apply(&application, shared, smallvec![None; application.operands.len()])
            }
        }
    }

    /// `target operator= value`, given what the target holds.
    pub fn update(
        &mut self,
        target: &'a Expr,
        old: Operand,
        operator: BinaryOperator,
        value: &'a Expr,
        span: Span,
    ) -> Lowering<Operand> {
        let application = self.infix(operator, target, value, span)?;
        match self.infer_application(&application, Some(old))? {
            Inferred::Typed(operand) => Ok(operand),
            Inferred::Bare { .. } => unreachable!("the first operand has a type"),
        }
    }

    fn infer_application(&mut self, application: &Application<'a>, first: Option<Operand>) -> Lowering<Inferred> {
        let signature = application.operator.signature();
        let mut known: Known = smallvec![None; application.operands.len()];
        known[0] = first.map(Inferred::Typed);
        let mut outcome = Ok(());
        for (index, &operand) in application.operands.iter().enumerate() {
            if signature.operands[index] == Role::Shared && known[index].is_none() {
                known[index] = self.infer(operand).map_err(|error| outcome = Err(error)).ok();
            }
        }
        outcome?;
        let typed = known.iter().find_map(|known| match known {
            Some(Inferred::Typed(operand)) => Some(operand.ty),
            _ => None,
        });
        let is_float = signature.class == Class::Float
            || known.iter().any(|known| matches!(known, Some(Inferred::Bare { is_float: true })));
        let shared = match (typed, signature.result) {
            (Some(ty), _) => ty,
            (None, Gives::Shared) => return Ok(Inferred::Bare { is_float }),
            (None, Gives::OtherKind) => return Ok(Inferred::Bare { is_float: signature.class != Class::Float }),
            (None, Gives::Fixed(_)) => literal_type(is_float, None),
        };
        self.apply(application, shared, known).map(Inferred::Typed)
    }

    /// Lowers the operands that are left, checks them all, and applies the operator.
    fn apply(&mut self, application: &Application<'a>, shared: Type, known: Known) -> Lowering<Operand> {
        let roles = application.operator.signature().operands;
        let mut operands: SmallVec<[Operand; 3]> = SmallVec::new();
        let mut first_shared: Option<(Operand, Span)> = None;
        for ((&source, role), known) in application.operands.iter().zip(roles).zip(known) {
            let operand = match (role, known) {
                (Role::Shared, Some(Inferred::Typed(operand))) => operand,
                (Role::Shared, Some(Inferred::Bare { is_float })) => {
                    self.force(source, literal_type(is_float, Some(shared)))?
                }
                (Role::Shared, None) => self.force(source, shared)?,
                _ => self.integer(source, None, &format!("this operand of {}", application.spelling))?,
            };
            if *role == Role::Shared {
                let (first, first_span) = *first_shared.get_or_insert((operand, source.span));
                if !is_assignable(operand.ty, first.ty) {
                    return Err(self.mixed_types(application, (first.ty, first_span), (operand.ty, source.span)));
                }
            }
            if *role == Role::ShiftCount {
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
    fn label_distance(&mut self, operator: Operator, operands: &[Operand]) -> Option<Operand> {
        let place = |operand: &Operand| {
            let ValueDef::Address(symbol, distance) = self.function.values[operand.low()] else { return None };
            let Definition::Data { block, offset } = self.scope.globals.symbols[symbol].definition else { return None };
            let is_known = operand.ty.words() == 1 && self.scope.laid_out[block];
            is_known.then_some((block, offset.wrapping_add_signed(distance)))
        };
        let (Operator::Sub, [a, b]) = (operator, operands) else { return None };
        let (a, b) = (place(a)?, place(b)?);
        (a.0 == b.0).then(|| Operand::word(self.function.constant(a.1.wrapping_sub(b.1))))
    }

    fn application(&mut self, expression: &'a Expr) -> Lowering<Application<'a>> {
        let span = expression.span;
        let prefix = |operator, spelling, operand| Application {
            operator,
            operands: smallvec![operand],
            spelling: Spelling::Prefix(spelling),
            span,
        };
        match &expression.kind {
            ExprKind::Binary(operator, left, right) => self.infix(*operator, left, right, span),
            ExprKind::Unary(UnaryOperator::Negate, operand) => Ok(prefix(Operator::Neg, '-', &**operand)),
            ExprKind::Unary(UnaryOperator::Complement, operand) => Ok(prefix(Operator::Com, '~', &**operand)),
            ExprKind::Primitive(name, operands) => self.named_operator(name, operands, span),
            _ => Err(self.only_in_conditions("!", "write `x == 0`", span)),
        }
    }

    fn infix(
        &mut self,
        written: BinaryOperator,
        left: &'a Expr,
        right: &'a Expr,
        span: Span,
    ) -> Lowering<Application<'a>> {
        use BinaryOperator::*;
        let operator = match written {
            Multiply => Operator::Mul,
            Divide => Operator::DivU,
            Remainder => Operator::ModU,
            Add => Operator::Add,
            Subtract => Operator::Sub,
            ShiftLeft => Operator::Shl,
            ShiftRight => Operator::Shrl,
            And => Operator::And,
            Xor => Operator::Xor,
            Or => Operator::Or,
            Equal => Operator::Compare(Comparison::Eq),
            NotEqual => Operator::Compare(Comparison::Ne),
            Less => Operator::Compare(Comparison::LtU),
            LessOrEqual => Operator::Compare(Comparison::LeU),
            Greater => Operator::Compare(Comparison::GtU),
            GreaterOrEqual => Operator::Compare(Comparison::GeU),
            LogicalAnd => return Err(self.only_in_conditions("&&", "write `(a != 0) & (b != 0)`", span)),
            LogicalOr => return Err(self.only_in_conditions("||", "write `(a != 0) | (b != 0)`", span)),
        };
        Ok(Application { operator, operands: smallvec![left, right], spelling: Spelling::Infix(written), span })
    }

    fn only_in_conditions(&mut self, operator: &str, help: &str, span: Span) -> Reported {
        self.report(Diagnostic::error(span, format!("`{operator}` is for conditions, and gives no value")).help(help))
    }

    fn named_operator(&mut self, name: &'a Name, operands: &'a [Expr], span: Span) -> Lowering<Application<'a>> {
        let text = name.text.as_str();
        let Some(operator) = Operator::named(text) else {
            let error = ghc::operator(name).unwrap_or_else(|| {
                let error = Diagnostic::error(name.span, format!("there is no operator `%{text}`"));
                match (Prim::named(text), text) {
                    (Some(_), _) => error.help(format!("it is a statement: write `(r) = prim %{text}(...);`")),
                    (_, "zx8" | "sx8") => error.help("write `%lobits8`"),
                    (_, "div") => error.help("write `%divu` for unsigned operands, or `%quot` for signed ones"),
                    (_, "mod") => error.help("write `%modu` for unsigned operands, or `%rem` for signed ones"),
                    _ => match builtins::nearest(text, Operator::names()) {
                        Some(nearest) => error.help(format!("did you mean `%{nearest}`?")),
                        None => error,
                    },
                }
            });
            return Err(self.report(error));
        };
        let wanted = operator.signature().operands.len();
        if operands.len() != wanted {
            let message = format!("`%{text}` takes {}, but is given {}", count(wanted, "operand"), operands.len());
            return Err(self.report(Diagnostic::error(span, message)));
        }
        Ok(Application { operator, operands: operands.iter().collect(), spelling: Spelling::Named(text), span })
    }

    fn mixed_types(&mut self, application: &Application, left: (Type, Span), right: (Type, Span)) -> Reported {
        // Widening loses nothing, so that is what the help suggests.
        let rank = |ty: Type| (ty.is_float(), ty.bits());
        let (from, to) = if rank(left.0) < rank(right.0) { (left, right) } else { (right, left) };
        let message = format!("{} is given a `{}` and a `{}`", application.spelling, left.0, right.0);
        let error =
            Diagnostic::error(from.1, message).label(format!("`{}`", from.0)).related(to.1, format!("`{}`", to.0));
        self.report(error.help(conversion(from.0, to.0)))
    }

    fn wrong_class(&mut self, application: &Application, ty: Type, span: Span) -> Reported {
        let error = |wanted| Diagnostic::error(span, format!("{} takes {wanted}, not a `{ty}`", application.spelling));
        self.report(match application.operator.signature().class {
            Class::Float => error("floats").help(conversion(ty, Type::Float32)),
            Class::Word => error("`bits32` operands"),
            Class::FloatSizedInteger => error("a `bits32` or a `bits64`"),
            _ if application.operator.on_floats().is_some() => error("integers").help("write the infix operator"),
            _ => error("integers").help(conversion(ty, ty.as_integer())),
        })
    }

    fn check_shift_count(&mut self, count: &Expr, ty: Type) -> Lowering<()> {
        let is_too_large = match bare(count).kind {
            ExprKind::Integer(bits, _) => bits >= ty.bits().into(),
            _ => negative_integer(bare(count)).is_some_and(|(magnitude, _)| magnitude != 0),
        };
        if !is_too_large {
            return Ok(());
        }
        let message = format!("a `{}` can be shifted by 0 to {} bits", ty.as_integer(), ty.bits() - 1);
        let error = Diagnostic::error(count.span, message).label("out of range");
        let is_negative = negative_integer(bare(count)).is_some();
        Err(self.report(if ty.bits() < 64 && !is_negative {
            error.help("widen the value first, as with `%zx64(...)`")
        } else {
            error
        }))
    }

    fn warn_of_precedence(&mut self, expression: &Expr) {
        if let ExprKind::Unary(UnaryOperator::Negate, operand) = &expression.kind
            && let Some(operator) = division_in(operand)
        {
            let message = format!("`-a {operator} b` means `-(a {operator} b)`");
            let signed = if operator == BinaryOperator::Divide { "%quot" } else { "%rem" };
            self.report(Diagnostic::warning(expression.span, message).help(format!(
                "add parentheses; on integers `{operator}` is unsigned, and `{signed}(-a, b)` is signed"
            )));
        }
    }

    fn warn_of_unsigned_comparison(&mut self, application: &Application, ty: Type) {
        let Spelling::Infix(operator) = application.spelling else { return };
        let is_zero = |index: usize| matches!(bare(application.operands[index]).kind, ExprKind::Integer(0, _));
        let (outcome, signed) = match operator {
            _ if ty.is_float() || is_zero(0) == is_zero(1) => return,
            BinaryOperator::Less if is_zero(1) => ("never", "%lt(x, 0)"),
            BinaryOperator::Greater if is_zero(0) => ("never", "%gt(0, x)"),
            BinaryOperator::GreaterOrEqual if is_zero(1) => ("always", "%ge(x, 0)"),
            BinaryOperator::LessOrEqual if is_zero(0) => ("always", "%le(0, x)"),
            _ => return,
        };
        let message = format!("`{operator}` is unsigned, so this {outcome} holds");
        self.report(
            Diagnostic::warning(application.span, message).help(format!("for a signed comparison, write `{signed}`")),
        );
    }
}

/// The `/` or `%` of a product that has one outside any parentheses.
fn division_in(mut product: &Expr) -> Option<BinaryOperator> {
    loop {
        match &product.kind {
            ExprKind::Binary(operator @ (BinaryOperator::Divide | BinaryOperator::Remainder), ..) => {
                return Some(*operator);
            }
            ExprKind::Binary(BinaryOperator::Multiply, left, _) => product = left,
            _ => return None,
        }
    }
}

/// The magnitude and written type of an integer literal with its minus sign.
fn negative_integer(expression: &Expr) -> Option<(u64, Option<Type>)> {
    let ExprKind::Unary(UnaryOperator::Negate, operand) = &expression.kind else { return None };
    let ExprKind::Integer(magnitude, ty) = operand.kind else { return None };
    Some((magnitude, ty))
}

/// The type that bare literals take.
fn literal_type(is_float: bool, context: Option<Type>) -> Type {
    let default = if is_float { Type::Float32 } else { Type::Bits32 };
    context.filter(|context| context.is_float() || !is_float).unwrap_or(default)
}

pub fn is_assignable(from: Type, to: Type) -> bool {
    from.is_float() == to.is_float() && from.bits() == to.bits()
}

/// Says how to convert between two types.
pub fn conversion(from: Type, to: Type) -> String {
    let bits = to.bits();
    let same_bits = |operator| match from.bits() == bits {
        true => format!(", or keep its bits with `%{operator}(...)`"),
        false => String::new(),
    };
    match (from.is_float(), to.is_float()) {
        (false, false) if from.bits() > bits => format!("truncate it with `%lobits{bits}(...)`"),
        (false, false) => format!("widen it with `%zx{bits}(...)`, or with `%sx{bits}(...)` if it is signed"),
        (false, true) => format!("convert it with `%i2f{bits}(...)`{}", same_bits("w2f_bitcast")),
        (true, false) => format!("convert it with `%f2i{bits}(...)`{}", same_bits("f2w_bitcast")),
        (true, true) => format!("convert it with `%f2f{bits}(...)`"),
    }
}
