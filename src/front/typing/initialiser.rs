//! First values in braces. A list fills its array or structure in order, a designator moves on to the part that it
//! names, and whatever is left out is 0:
//!
//! ```text
//! Sample s[] = { { 21, .next = p }, [2] = { 8 } };      21 at 0,  p at 4,  8 at 16;  three elements
//! ```
//!
//! As in C, an inner array or structure with no braces of its own takes as many of the next values as it has room for.

use rustc_hash::FxHashSet;

use super::conversion::promoted_type;
use super::literal::value_of;
use super::operand::Operand;
use super::typer::{Exact, Typer, Typing};
use crate::base::{Diagnostic, Qualified, Scalar, Span, Type, count};
use crate::front::leaves::within;
use crate::front::syntax::ast::{self, Designator, ExprKind, Initialiser};
use crate::front::tree::{Expr, Place};

/// A scalar or a structure that is given a value.
pub struct Part<V> {
    pub offset: u32,
    pub ty: Qualified,
    pub value: V,
}

/// A part's value as it is written.
enum Written<'a> {
    Expression(&'a ast::Expr),
    Byte(u8, Span),
}

pub enum FirstValue {
    Scalar(Expr),
    /// A structure that is copied.
    Copy(Place),
}

/// What is being given a value.
#[derive(Clone, Copy)]
struct Whole {
    ty: Qualified,
    offset: u32,
    /// It is an array whose length its values decide.
    is_open: bool,
}

type Items = [(Option<Designator>, Initialiser)];

type Parts<'a> = Vec<Part<Written<'a>>>;

impl<'a> Typer<'a, '_> {
    /// The length of an array that has these elements. No value is looked at, so they may refer to the array.
    pub fn implied_length(&mut self, element: Qualified, value: &'a Initialiser) -> Typing<u64> {
        let ty = Qualified { ty: self.scope.globals.types.array_of(element.ty, 0), ..element };
        let length = self.fill_part(Whole { ty, offset: 0, is_open: true }, value, &mut Vec::new())?;
        if length == 0 {
            return self.fail(Diagnostic::error(value.span(), "an array cannot have 0 elements"));
        }
        Ok(length)
    }

    /// In the order of the source.
    pub fn first_values(&mut self, ty: Qualified, value: &'a Initialiser, name: &str) -> Typing<Vec<Part<FirstValue>>> {
        let (mut parts, what) =
            (Vec::new(), format!("{}`{name}`", if ty.ty.is_aggregate() { "this part of " } else { "" }));
        self.fill_part(Whole { ty, offset: 0, is_open: false }, value, &mut parts)?;
        let typed = |Part { offset, ty, value }| Ok(Part { offset, ty, value: self.first_value(ty.ty, value, &what)? });
        let typed: Vec<_> = parts.into_iter().map(typed).collect();
        typed.into_iter().collect()
    }

    fn first_value(&mut self, ty: Type, written: Written<'a>, what: &str) -> Typing<FirstValue> {
        let source = match written {
            Written::Byte(byte, span) => return Ok(FirstValue::Scalar(Expr::number(byte.into(), ty, span))),
            Written::Expression(source) if ty.is_aggregate() => {
                return self.whole_struct(source, ty).map(FirstValue::Copy);
            }
            Written::Expression(source) => source,
        };
        let value = self.expression(source, Some(promoted_type(ty)))?;
        if let (Some(bits), true) = (value.as_number(), ty.bits() < value.ty.bits() && !value.ty.is_float()) {
            let exact = Exact { value: value_of(bits, Type::Signed(value.ty.scalar())), is_mask: true };
            if !exact.fits(ty.bits()) {
                let message = format!("{} does not fit {}, and is truncated", exact.value, self.a(ty));
                self.report(Diagnostic::warning(source.span, message));
            }
        }
        self.stored_in(value, ty, what).map(FirstValue::Scalar)
    }

    /// A structure of this type that is to be copied.
    pub fn whole_struct(&mut self, source: &'a ast::Expr, ty: Type) -> Typing<Place> {
        let found = match self.operand(source)? {
            Operand::Place(place) if self.is_same_type(place.ty.ty, ty) => return Ok(place),
            Operand::Place(place) => place.ty.ty,
            value => self.value_of(value, source, None)?.ty,
        };
        let error = Diagnostic::error(source.span, format!("expected {}, found {}", self.a(ty), self.a(found)));
        self.fail(match self.target_of(found) {
            Some(target) if target.ty == ty => error.help("write `*` before it, to copy what it points to"),
            _ => error,
        })
    }

    /// Gives how many of its elements or fields come before the last that has a value, with that one.
    fn fill_part(&mut self, whole: Whole, value: &'a Initialiser, parts: &mut Parts<'a>) -> Typing<u64> {
        let Whole { ty, offset, .. } = whole;
        if let Some((text, span)) = as_text(value)
            && let Some(element) = self.bytes_of(ty)
        {
            // As in C, a string that just fits has no NUL.
            self.check_room(whole, text.len() as u64, span)?;
            self.count_repeated(text.len());
            let part = |(offset, &byte)| Part { offset, ty: element, value: Written::Byte(byte, span) };
            parts.extend((offset..).zip(text).map(part));
            return Ok(text.len() as u64 + 1);
        }
        match value {
            Initialiser::List(items, _) if ty.ty.is_aggregate() && is_lone_zero(items) => Ok(1),
            Initialiser::List(items, _) if ty.ty.is_aggregate() => {
                self.fill_members(whole, &mut &items[..], true, parts)
            }
            Initialiser::List(items, _) if let [(None, only @ Initialiser::Value(_))] = &items[..] => {
                self.fill_part(whole, only, parts)
            }
            Initialiser::List(_, span) => {
                self.fail(Diagnostic::error(*span, format!("{} takes one value, not a list", self.a(ty.ty))))
            }
            Initialiser::Value(value) if matches!(ty.ty, Type::Array { .. }) => {
                self.fail(Diagnostic::error(value.span, "an array's first values go in braces"))
            }
            Initialiser::Value(value) => {
                parts.push(Part { offset, ty, value: Written::Expression(value) });
                Ok(1)
            }
        }
    }

    /// The element of an array of bytes.
    fn bytes_of(&self, array: Qualified) -> Option<Qualified> {
        let Type::Array { element, .. } = array.ty else { return None };
        let element = within(array, self.types()[element]);
        (element.ty.scalar() == Scalar::Bits8).then_some(element)
    }

    /// Takes values off the front of `rest`: all of them if the braces are this aggregate's own. If not, it stops when it
    /// is full or at a designator, and the first value's designator has been followed.
    fn fill_members(
        &mut self,
        whole: Whole,
        rest: &mut &'a Items,
        has_braces: bool,
        parts: &mut Parts<'a>,
    ) -> Typing<u64> {
        let (mut next, mut end, mut filled) = (0u64, 0, FxHashSet::default());
        while let Some((designator, item)) = rest.first() {
            match designator {
                Some(designator) if has_braces => next = self.designated(whole.ty.ty, designator)?,
                _ if !has_braces && next > 0 && (designator.is_some() || next == self.room(whole)) => break,
                _ => {}
            }
            let member = self.member(whole, next, item.span())?;
            if (designator.is_some() || !filled.is_empty()) && !first_time(&mut filled, end, next) {
                return self.fail(Diagnostic::error(item.span(), "this part has been given a value already"));
            }
            if self.is_whole_value(member.ty, item)? {
                rest.split_off_first();
                self.fill_part(member, item, parts)?;
            } else {
                self.fill_members(member, rest, false, parts)?;
            }
            next += 1;
            end = end.max(next);
        }
        Ok(end)
    }

    fn is_whole_value(&mut self, ty: Qualified, item: &'a Initialiser) -> Typing<bool> {
        let Initialiser::Value(value) = item else { return Ok(true) };
        Ok(match (ty.ty, &value.unwrapped().kind) {
            (Type::Array { .. }, kind) => matches!(kind, ExprKind::String(_)) && self.bytes_of(ty).is_some(),
            (
                Type::Struct(_),
                ExprKind::Name(_) | ExprKind::Index(..) | ExprKind::Field(..) | ExprKind::Dereference(_),
            ) => {
                let operand = self.unevaluated(|typer| typer.operand(value))?;
                matches!(operand, Operand::Place(place) if self.is_same_type(place.ty.ty, ty.ty))
            }
            (ty, _) => !ty.is_aggregate(),
        })
    }

    fn designated(&mut self, ty: Type, designator: &'a Designator) -> Typing<u64> {
        match (ty, designator) {
            (Type::Struct(id), Designator::Field(name)) if let Some(text) = name.text.strip_prefix('.') => {
                self.field(id, text, name.span)?;
                Ok(self.known.fields[&(id, text)] as u64)
            }
            (Type::Struct(_), Designator::Field(name)) => {
                let error = Diagnostic::error(name.span, "a field's name has a dot before it here");
                self.fail(error.help(format!("write `.{} = ...`", name.text)))
            }
            (Type::Struct(_), Designator::Index(index)) => {
                self.fail(Diagnostic::error(index.span, "a structure has no indices"))
            }
            (_, Designator::Field(name)) => self.fail(Diagnostic::error(name.span, "an array has no fields")),
            (_, Designator::Index(index)) => self.number(index, Type::WORD, "an index in a list"),
        }
    }

    /// How many elements or fields it can have.
    fn room(&self, whole: Whole) -> u64 {
        match whole.ty.ty {
            Type::Array { length, .. } if !whole.is_open => length.into(),
            Type::Struct(id) => self.types().structs[id].fields.len() as u64,
            _ => u64::MAX,
        }
    }

    fn check_room(&mut self, whole: Whole, needed: u64, span: Span) -> Typing<()> {
        let message = match (self.room(whole), whole.ty.ty) {
            (room, _) if needed <= room => return Ok(()),
            (room, ty @ Type::Struct(_)) => format!("`{}` has only {}", self.spell(ty), count(room as usize, "field")),
            (room, _) => format!("this needs a length of {needed}, but the array has room for {room}"),
        };
        self.fail(Diagnostic::error(span, message))
    }

    fn member(&mut self, whole: Whole, index: u64, span: Span) -> Typing<Whole> {
        self.check_room(whole, index.saturating_add(1), span)?;
        let (distance, ty) = match whole.ty.ty {
            Type::Array { element, .. } => {
                let stride = self.types().size(self.types()[element].ty);
                self.check_size(index.saturating_add(1).saturating_mul(stride.into()), span)?;
                (index as u32 * stride, self.types()[element])
            }
            Type::Struct(id) => {
                let field = &self.types().structs[id].fields[index as usize];
                (field.offset, field.ty)
            }
            _ => unreachable!("only an aggregate has members"),
        };
        Ok(Whole { ty: within(whole.ty, ty), offset: whole.offset + distance, is_open: false })
    }
}

/// Notes that an element has its value. Until the first designator `filled` is empty, and all before `end` have one.
fn first_time(filled: &mut FxHashSet<u64>, end: u64, index: u64) -> bool {
    if filled.is_empty() {
        filled.extend(0..end);
    }
    filled.insert(index)
}

fn is_lone_zero(items: &Items) -> bool {
    matches!(items, [(None, Initialiser::Value(ast::Expr { kind: ExprKind::Integer(0, None), .. }))])
}

/// A string, with or without braces around it.
fn as_text(value: &Initialiser) -> Option<(&[u8], Span)> {
    match value {
        Initialiser::Value(ast::Expr { kind: ExprKind::String(text), span }) => Some((text, *span)),
        Initialiser::List(items, _) if let [(None, only @ Initialiser::Value(_))] = &items[..] => as_text(only),
        _ => None,
    }
}
