//! The evaluator, and the definitions of constants.
//!
//! An operator is applied as soon as it is typed, if all its operands are constants, so an expression is constant
//! exactly if its tree is one `Constant`. The evaluator applies it with `arith`, as lowering would, and so the two
//! cannot disagree.

use smallvec::SmallVec;

use super::literal::{Inexact, value_of};
use super::operand::Inferred;
use super::typer::{Binding, Exact, NamedConstant, Typer, Typing, depends_on_itself};
use super::types::{ConstOf, Site};
use crate::base::{Diagnostic, Enumeration, Scalar, Span, Type};
use crate::front::arith::{Arith, Operator, Rvalue};
use crate::front::check::Remarks;
use crate::front::scope::{ConstantSource, Namespace, Reported, VariableSource};
use crate::front::syntax::ast::{self, BaseType, BinaryOperator, FloatLiteral, Initialiser, UnaryOperator};
use crate::front::tree::{Constant, Expr, ExprKind};
use crate::ir::{Builder, Convention, Function, Symbol, ValueDef};

/// The evaluator starts afresh once its procedure has this many values.
const MOST_SCRATCH_VALUES: usize = 4096;

impl<'a> Typer<'a, '_> {
    /// An operator applied to operands that fit it.
    pub fn applied(&mut self, operator: Operator, operands: Vec<Expr>, ty: Type, span: Span) -> Expr {
        let kind = self.evaluate(operator, &operands).map_or(ExprKind::Apply(operator, operands), ExprKind::Constant);
        Expr::new(kind, ty, span)
    }

    fn evaluate(&mut self, operator: Operator, operands: &[Expr]) -> Option<Constant> {
        if operands.iter().any(|operand| operand.as_constant().is_none()) {
            return None;
        }
        self.known.scratch.take_if(|scratch| scratch.values.len() > MOST_SCRATCH_VALUES);
        let empty = || Function::new(Symbol::from_u32(0), String::new(), Span::default(), Convention::Cmm);
        let scratch = self.known.scratch.get_or_insert_with(empty);
        let (root, remarks) = (scratch.root, &mut Remarks::default());
        let mut arith = Arith { ir: Builder::new(scratch, root, Span::default(), false), scope: self.scope, remarks };
        let value = |operand: &Expr| Some(operand.as_constant()?.as_rvalue(&mut arith.ir, operand.ty.scalar()));
        let operands: SmallVec<[Rvalue; 3]> = operands.iter().map(value).collect::<Option<_>>()?;
        let result = arith.apply(operator, &operands);
        match arith.ir.function.values[result.low()] {
            ValueDef::Address(symbol, offset) if result.ty.bits() == 32 => Some(Constant::Address(symbol, offset)),
            _ => result.as_constant(&arith.ir).map(Constant::Bits),
        }
    }

    /// The bits of a constant integer of any width.
    pub fn number(&mut self, expression: &'a ast::Expr, context: Type, what: &str) -> Typing<u64> {
        let value = self.integer(expression, Some(context), what)?;
        value.as_number().ok_or_else(|| self.not_constant(expression.span, what))
    }

    /// The value of a constant integer, which is negative if it is written so or has a sign.
    pub fn signed_number(&mut self, expression: &'a ast::Expr, what: &str) -> Typing<i128> {
        match self.exact(expression) {
            Ok(exact) if exact.fits(64) => return Ok(exact.value),
            Err(Inexact::Reported) => return Err(Reported),
            _ => {}
        }
        let value = self.integer(expression, None, what)?;
        value.as_number().map(|bits| value_of(bits, value.ty)).ok_or_else(|| self.not_constant(expression.span, what))
    }

    /// Whether a constant condition holds.
    pub fn holds(&mut self, condition: &'a ast::Expr, what: &str) -> Typing<bool> {
        self.nested(|typer| match &condition.unwrapped().kind {
            ast::ExprKind::Unary(UnaryOperator::Not, inner) => Ok(!typer.holds(inner, what)?),
            ast::ExprKind::Binary(BinaryOperator::LogicalAnd, a, b) => {
                Ok(typer.holds(a, what)? && typer.holds(b, what)?)
            }
            ast::ExprKind::Binary(BinaryOperator::LogicalOr, a, b) => {
                Ok(typer.holds(a, what)? || typer.holds(b, what)?)
            }
            _ => Ok(typer.signed_number(condition, what)? != 0),
        })
    }

    pub fn not_constant(&mut self, span: Span, what: &str) -> Reported {
        self.report(Diagnostic::error(span, format!("{what} must be a constant")).label("not known when compiling"))
    }

    /// The constant that a name stands for here, if it is one that the program has named.
    pub fn constant_named(&mut self, name: &str, used_at: Span) -> Option<Typing<NamedConstant>> {
        match self.binding(name) {
            Some(Binding::Constant(constant)) => Some(Ok(constant)),
            Some(Binding::Counter(value, ty)) => Some(Ok(NamedConstant::Typed(value, ty))),
            Some(Binding::Label(_)) | None => Some(self.named_constant(self.scope.constant(self.unit, name)?, used_at)),
            Some(_) => None,
        }
    }

    /// A constant of the top level.
    pub fn named_constant(&mut self, source: ConstantSource<'a>, used_at: Span) -> Typing<NamedConstant> {
        let (list, index) = match source {
            ConstantSource::Enumerator(list, index) => (list, index),
            ConstantSource::Declared(source) => {
                let name = &source.declarator.name;
                let work = |typer: &mut Typer<'a, '_>| match typer.constant_value(source, Site::TopLevel)? {
                    Ok(constant) => Ok(constant),
                    Err(value) => Err(typer.not_constant(value.span, &format!("the value of `{}`", name.text))),
                };
                return self.once(
                    |known| &mut known.constants,
                    (self.unit, name),
                    || depends_on_itself(name, used_at),
                    work,
                );
            }
        };
        // Each follows the one before it, so a run is worked out from its start, with no recursion.
        let is_start = |(name, value): &(ast::Name, Option<ast::Expr>)| {
            value.is_some() || self.known.constants.contains_key(&std::ptr::from_ref(name))
        };
        let mut last = None;
        for (name, value) in &list.constants[list.constants[..=index].iter().rposition(is_start).unwrap_or(0)..=index] {
            let work = |typer: &mut Typer<'a, '_>| typer.enumerator(name, value.as_ref(), last);
            last =
                Some(self.once(|it| &mut it.constants, (self.unit, name), || depends_on_itself(name, used_at), work));
        }
        last.unwrap_or(Err(Reported))
    }

    pub fn enumerator(
        &mut self,
        name: &ast::Name,
        value: Option<&'a ast::Expr>,
        previous: Option<Typing<NamedConstant>>,
    ) -> Typing<NamedConstant> {
        let exact = match (value, previous.transpose()) {
            (Some(value), _) => match self.untyped_constant(value)? {
                Ok(NamedConstant::Integer(exact)) => exact,
                Ok(NamedConstant::Typed(Constant::Bits(bits), ty)) if !ty.is_float() => Exact::of(value_of(bits, ty)),
                _ => return self.fail(Diagnostic::error(value.span, "an enumerator must be a constant integer")),
            },
            (None, Ok(Some(NamedConstant::Integer(previous)))) => Exact::of(previous.value + 1),
            (None, Ok(_)) => Exact::of(0),
            (None, Err(reported)) => return Err(reported),
        };
        self.within_range(exact, name.span)
    }

    pub fn check_enum(&mut self, list: &'a ast::Enum) {
        let mut constants = Vec::new();
        for (index, (name, _)) in list.constants.iter().enumerate() {
            if let Ok(NamedConstant::Integer(exact)) =
                self.named_constant(ConstantSource::Enumerator(list, index), name.span)
            {
                constants.push((name.text.clone(), exact.value));
            }
        }
        let (name, is_in_runtime) =
            (list.name.as_ref().map(|it| it.text.clone()), self.unit.namespace != Namespace::Program);
        self.scope.globals.types.enumerations.push(Enumeration { name, span: list.span, constants, is_in_runtime });
    }

    /// What a `const` scalar is declared to be, or else the expression that is not constant.
    pub fn constant_value(&mut self, source: VariableSource<'a>, site: Site) -> Typing<Result<NamedConstant, Expr>> {
        let VariableSource { specifier, declarator: ast::Declarator { shape, name, value }, .. } = source;
        let value = match value {
            Some(Initialiser::Value(value)) => value,
            Some(list) => {
                return self.fail(Diagnostic::error(list.span(), "only an array or a structure takes a list"));
            }
            None => {
                return self.fail(Diagnostic::error(name.span, format!("the constant `{}` has no value", name.text)));
            }
        };
        if matches!(specifier.base, BaseType::Absent) {
            self.check_storage(&specifier.modifiers, site)?;
            return self.untyped_constant(value);
        }
        let ty = self.declared_type(specifier, shape, None, site, ConstOf::Name)?.ty;
        let value = self.typed(value, ty, &format!("`{}`", name.text))?;
        Ok(value.as_constant().map(|constant| NamedConstant::Typed(constant, ty)).ok_or(value))
    }

    /// It has a type only if a part of it has one.
    fn untyped_constant(&mut self, value: &'a ast::Expr) -> Typing<Result<NamedConstant, Expr>> {
        let typed = match self.exact(value) {
            Ok(exact) => return self.within_range(exact, value.span).map(Ok),
            Err(Inexact::Reported) => return Err(Reported),
            Err(Inexact::Ambiguous(span)) => {
                let error =
                    Diagnostic::error(span, "this value depends on its type's width and sign, and it has no type");
                return self.fail(error.help("give the constant a type, such as `W_` or `int32`"));
            }
            Err(Inexact::Unknown) => match self.infer(value)? {
                Inferred::Typed(typed) => typed,
                Inferred::Untyped { is_float: false } => self.force(value, Type::WORD)?,
                Inferred::Untyped { is_float: true } => {
                    let typed = self.force(value, Type::Plain(Scalar::Float64))?;
                    let double = typed.as_number().map(f64::from_bits);
                    let literal = match value.unwrapped().kind {
                        ast::ExprKind::Float(literal, _) => Some(literal),
                        _ => double.map(|double| FloatLiteral { single: double as f32, double }),
                    };
                    return Ok(literal.map(NamedConstant::Float).ok_or(typed));
                }
            },
        };
        Ok(typed.as_constant().map(|constant| NamedConstant::Typed(constant, typed.ty)).ok_or(typed))
    }

    fn within_range(&mut self, exact: Exact, span: Span) -> Typing<NamedConstant> {
        if !exact.fits(64) {
            return self
                .fail(Diagnostic::error(span, format!("{} does not fit in 64 bits, the widest type", exact.value)));
        }
        Ok(NamedConstant::Integer(exact))
    }
}
