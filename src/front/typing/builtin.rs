//! The words that are written as calls and are none: `sizeof`, `offsetof`, `static_assert`, `print` and `int32(x)`.
//! Each gives way to a name of the program's own.

use super::operand::{Inferred, Operand};
use super::typer::{Typer, Typing};
use super::types::Site;
use crate::base::{Diagnostic, Span, Type, count};
use crate::front::syntax::ast::{self, CallForm, ExprKind};
use crate::front::tree::{Expr, Location, Origin, Place};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Builtin {
    Sizeof,
    Offsetof,
    StaticAssert,
    Print,
    Convert(Type),
}

impl<'a> Typer<'a, '_> {
    pub fn builtin(&self, call: &ast::Call) -> Option<Builtin> {
        let CallForm::Plain(callee) = &call.form else { return None };
        let ExprKind::Name(name) = &callee.unwrapped().kind else { return None };
        let builtin = match name.as_str() {
            "sizeof" => Builtin::Sizeof,
            "offsetof" => Builtin::Offsetof,
            "static_assert" => Builtin::StaticAssert,
            "print" => Builtin::Print,
            _ => Builtin::Convert(Type::signed_named(name)?),
        };
        (!self.is_own_name(name)).then_some(builtin)
    }

    /// Exactly `N` arguments, with no hints.
    pub fn plain_arguments<const N: usize>(
        &mut self,
        call: &'a ast::Call,
        what: &str,
        span: Span,
    ) -> Typing<[&'a ast::Expr; N]> {
        self.refuse_c_annotations(call)?;
        let arguments: Vec<_> = call.arguments.iter().map(|argument| &argument.value).collect();
        let message = format!("{what} takes {}, but is given {}", count(N, "argument"), arguments.len());
        arguments.try_into().map_err(|_| self.report(Diagnostic::error(span, message)))
    }

    pub fn static_assert(&mut self, call: &'a ast::Call, span: Span) -> Typing<()> {
        let (condition, text) = match call.arguments.len() {
            1 => (self.plain_arguments::<1>(call, "`static_assert`", span)?[0], None),
            _ => {
                self.plain_arguments(call, "`static_assert`", span).map(|[condition, text]| (condition, Some(text)))?
            }
        };
        let reason = match text.map(|text| (&text.kind, text.span)) {
            // Its text must not reach a terminal as control codes.
            Some((ExprKind::String(bytes), _)) => {
                format!(": {}", String::from_utf8_lossy(bytes).replace(char::is_control, " "))
            }
            Some((_, span)) => return self.fail(Diagnostic::error(span, "the reason for an assertion is a string")),
            None => String::new(),
        };
        match self.holds(condition, "the condition of a `static_assert`")? {
            true => Ok(()),
            false => self.fail(Diagnostic::error(condition.span, format!("this assertion fails{reason}"))),
        }
    }

    pub fn size_or_offset(&mut self, word: Builtin, call: &'a ast::Call, span: Span) -> Typing<u32> {
        if let Some(&known) = self.body.sizes.get(&std::ptr::from_ref(call)) {
            return known;
        }
        let bytes = self
            .unevaluated(|it| if word == Builtin::Sizeof { it.size_of(call, span) } else { it.offset_of(call, span) });
        self.body.sizes.insert(call, bytes);
        bytes
    }

    /// Runs some work that needs only the types of expressions.
    pub fn unevaluated<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let (was_unevaluated, sp_reads) = (std::mem::replace(&mut self.body.is_unevaluated, true), self.body.sp_reads);
        let outcome = work(self);
        (self.body.is_unevaluated, self.body.sp_reads) = (was_unevaluated, sp_reads);
        outcome
    }

    fn size_of(&mut self, call: &'a ast::Call, span: Span) -> Typing<u32> {
        let [operand] = self.plain_arguments(call, "`sizeof`", span)?;
        let ty = match (self.as_type(operand)?, &operand.unwrapped().kind) {
            (Some(ty), _) => ty,
            (None, ExprKind::String(text)) => return Ok(text.len() as u32 + 1),
            (None, kind) => match self.operand(operand)? {
                Operand::Place(place) => place.ty.ty,
                Operand::Value(Inferred::Typed(value)) if matches!(kind, ExprKind::Name(name) if !self.is_constant_name(name)) =>
                {
                    let error = Diagnostic::error(value.span, "this is only an address, so its size is not known");
                    return self
                        .fail(error.help("declare the data as a variable, or subtract its label from one after it"));
                }
                value => {
                    let value = self.value_of(value, operand, None)?;
                    if let Origin::Promoted(narrow) = value.origin { narrow } else { value.ty }
                }
            },
        };
        self.stride(ty, operand.span)
    }

    /// The type that an operand names, if it names one. As in C, `W_[4]` is an array here.
    fn as_type(&mut self, operand: &'a ast::Expr) -> Typing<Option<Type>> {
        let (mut rest, mut lengths) = (operand, Vec::new());
        let mut ty = loop {
            match &rest.kind {
                ExprKind::Type(name) => break self.type_name(name, Site::Unnamed)?.ty,
                ExprKind::Name(name)
                    if !self.is_own_name(name)
                        && let Some(ty) = self.named_type(name) =>
                {
                    break ty;
                }
                ExprKind::Memory(memory) => {
                    lengths.push(&memory.address);
                    break memory.ty;
                }
                ExprKind::Index(inner, length) => {
                    lengths.push(length);
                    rest = inner;
                }
                _ => return Ok(None),
            }
        };
        for length in lengths {
            let count = self.number(length, Type::WORD, "an array's length")?;
            self.complete(ty, operand.span)?;
            ty = self.array_of(ty, count, length.span)?;
        }
        Ok(Some(ty))
    }

    fn offset_of(&mut self, call: &'a ast::Call, span: Span) -> Typing<u32> {
        let [whole, path] = self.plain_arguments(call, "`offsetof`", span)?;
        let named = if let ExprKind::Name(name) = &whole.kind { self.named_type(name) } else { self.as_type(whole)? };
        let Some(ty @ Type::Struct(_)) = named else {
            return self
                .fail(Diagnostic::error(whole.span, "the first operand of `offsetof` is the name of a structure"));
        };
        match self.part_of(ty, path)?.location {
            Location::Memory(address, offset) if address.as_number() == Some(0) => Ok(offset),
            _ => Err(self.not_constant(path.span, "an index in `offsetof`")),
        }
    }

    /// A part, such as `rows[2].next`, of a structure at address 0.
    fn part_of(&mut self, ty: Type, path: &'a ast::Expr) -> Typing<Place> {
        let span = path.span;
        let (whole, name, at) = match &path.kind {
            ExprKind::Name(name) => {
                (Place::new(Location::Memory(Expr::number(0, Type::WORD, span), 0), ty, span), name, span)
            }
            ExprKind::Field(whole, ast::Selector::Dot, name) => (self.part_of(ty, whole)?, &name.text, name.span),
            ExprKind::Index(array, index) => {
                let (whole, index) = (self.part_of(ty, array)?, self.integer(index, None, "an index")?);
                return self.element(Operand::Place(whole), array, index, true, span);
            }
            _ => return self.fail(Diagnostic::error(span, "the second operand of `offsetof` is the name of a field")),
        };
        self.fields_of(Operand::Place(whole), name, at, span)
    }

    pub fn misplaced_type<T>(&mut self, name: &'a ast::TypeName, span: Span) -> Typing<T> {
        let ty = self.type_name(name, Site::Unnamed)?;
        self.fail(Diagnostic::error(span, format!("expected a value, found the type `{}`", self.spell(ty))))
    }
}
