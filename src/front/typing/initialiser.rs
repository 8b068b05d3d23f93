//! First values in braces. A list fills its array or structure in order, a designator moves on to the part that it
//! names, and whatever is left out is 0:
//!
//! ```text
//! Sample s[] = { { 21, .next = p }, [2] = { 8 } };      21 at 0,  p at 4,  8 at 16;  three elements
//! ```
//!
//! As in C, an inner array or structure with no braces of its own takes as many of the next values as it has room for.

use std::ops::Range;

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

type Items = [(Vec<Designator>, Initialiser)];

/// One pair of braces.
struct List<'a> {
    rest: &'a Items,
    /// The bytes that each value so far is for.
    filled: Vec<(Range<u32>, Span)>,
}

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
        self.kept_in(value, ty, what).map(FirstValue::Scalar)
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
            Initialiser::List(items, _) if ty.ty.is_aggregate() => self.fill_list(whole, items, parts),
            Initialiser::List(items, _) if let Some(only) = only_value(items) => self.fill_part(whole, only, parts),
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

    /// Gives as `fill_part` does.
    fn fill_list(&mut self, whole: Whole, items: &'a Items, parts: &mut Parts<'a>) -> Typing<u64> {
        let mut list = List { rest: items, filled: Vec::new() };
        let end = self.fill_members(whole, &mut list, None, parts)?;
        list.filled.sort_by_key(|(bytes, _)| bytes.start);
        match list.filled.windows(2).find(|pair| pair[1].0.start < pair[0].0.end) {
            Some(pair) => self.fail(Diagnostic::error(pair[1].1, "this part has been given a value already")),
            None => Ok(end),
        }
    }

    /// Takes values off the front of a list: all of them if the braces are this aggregate's own. If not, `inner` has the
    /// first value's designators that are still to be followed, and it stops when it is full or at the next designator.
    fn fill_members(
        &mut self,
        whole: Whole,
        list: &mut List<'a>,
        inner: Option<&'a [Designator]>,
        parts: &mut Parts<'a>,
    ) -> Typing<u64> {
        let (mut next, mut end) = (0u64, 0);
        while let Some((written, item)) = list.rest.first() {
            let mut path = match inner {
                Some(path) if end == 0 => path,
                Some(_) if !written.is_empty() || next == self.room(whole) => break,
                _ => written,
            };
            if let Some(designator) = path.split_off_first() {
                next = self.designated(whole.ty.ty, designator)?;
            }
            let member = self.member(whole, next, item.span())?;
            if path.is_empty() && self.is_whole_value(member.ty, item)? {
                list.rest.split_off_first();
                list.filled.push((member.offset..member.offset + self.types().size(member.ty.ty), item.span()));
                self.fill_part(member, item, parts)?;
            } else {
                self.fill_members(member, list, Some(path), parts)?;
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
        let (span, parts) = match (ty, designator) {
            (Type::Struct(id), Designator::Field(name)) => {
                self.field(id, &name.text, name.span)?;
                return Ok(self.known.fields[&(id, name.text.as_str())] as u64);
            }
            (Type::Array { .. }, Designator::Index(index)) => {
                return self.number(index, Type::WORD, "an index in a list");
            }
            (_, Designator::Field(name)) => (name.span, "fields"),
            (_, Designator::Index(index)) => (index.span, "indices"),
        };
        self.fail(Diagnostic::error(span, format!("{} has no {parts}", self.a(ty))))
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

/// The value of a list that has one, with no designator.
fn only_value(items: &Items) -> Option<&Initialiser> {
    if let [(path, only @ Initialiser::Value(_))] = items { path.is_empty().then_some(only) } else { None }
}

fn is_lone_zero(items: &Items) -> bool {
    matches!(only_value(items), Some(Initialiser::Value(ast::Expr { kind: ExprKind::Integer(0, None), .. })))
}

/// A string, with or without braces around it.
fn as_text(value: &Initialiser) -> Option<(&[u8], Span)> {
    match value {
        Initialiser::Value(ast::Expr { kind: ExprKind::String(text), span }) => Some((text, *span)),
        Initialiser::List(items, _) => as_text(only_value(items)?),
        _ => None,
    }
}
