//! First values in braces. A list fills its array or structure in order, a designator moves on to the part that it
//! names, and whatever is left out is 0:
//!
//! ```text
//! Sample s[] = { { 21, .next = p }, [2] = { 8 } };      21 at 0,  p at 4,  8 at 16;  three elements
//! ```
//!
//! Each inner array or structure needs braces of its own, except that `{ 0 }` clears anything.

use rustc_hash::FxHashSet;

use super::conversion::promoted_type;
use super::expression::Operand;
use super::literal::value_of;
use super::typer::{Exact, Typer, Typing};
use crate::base::{Diagnostic, Qualified, Scalar, Span, Type, count};
use crate::front::leaves::within;
use crate::front::scope::Reported;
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

type Items = [(Option<Designator>, Initialiser)];

impl<'a> Typer<'a, '_> {
    /// The length of an array that has these elements. No value is looked at, so they may refer to the array.
    pub fn implied_length(&mut self, element: Qualified, value: &'a Initialiser) -> Typing<u64> {
        let length = self.fill_array(element, None, 0, value, &mut Vec::new())?;
        if length == 0 {
            return self.fail(Diagnostic::error(value.span(), "an array cannot have 0 elements"));
        }
        Ok(length)
    }

    /// In the order of the source.
    pub fn first_values(&mut self, ty: Qualified, value: &'a Initialiser, name: &str) -> Typing<Vec<Part<FirstValue>>> {
        let (mut parts, what) =
            (Vec::new(), format!("{}`{name}`", if ty.ty.is_aggregate() { "this part of " } else { "" }));
        self.fill_part(ty, 0, value, &mut parts)?;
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
                let message = format!("{} does not fit a `{}`, and is truncated", exact.value, self.spell(ty));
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
        let error =
            Diagnostic::error(source.span, format!("expected a `{}`, found a `{}`", self.spell(ty), self.spell(found)));
        self.fail(match self.target_of(found) {
            Some(target) if target.ty == ty => error.help("write `*` before it, to copy what it points to"),
            _ => error.help("a structure's first values go in braces of their own"),
        })
    }

    fn fill_part(
        &mut self,
        ty: Qualified,
        offset: u32,
        value: &'a Initialiser,
        parts: &mut Vec<Part<Written<'a>>>,
    ) -> Typing<()> {
        match (ty.ty, value) {
            (_, Initialiser::List(items, _)) if ty.ty.is_aggregate() && is_lone_zero(items) => Ok(()),
            (Type::Array { element, length }, _) => {
                self.fill_array(within(ty, self.types()[element]), Some(length), offset, value, parts).map(drop)
            }
            (Type::Struct(_), Initialiser::List(items, _)) => self.fill_struct(ty, offset, items, parts),
            (_, Initialiser::List(items, span)) => match &items[..] {
                [(None, only @ Initialiser::Value(_))] => self.fill_part(ty, offset, only, parts),
                _ => self
                    .fail(Diagnostic::error(*span, format!("a `{}` takes one value, not a list", self.spell(ty.ty)))),
            },
            (_, Initialiser::Value(value)) => {
                parts.push(Part { offset, ty, value: Written::Expression(value) });
                Ok(())
            }
        }
    }

    /// Gives how many elements it has values for.
    fn fill_array(
        &mut self,
        element: Qualified,
        length: Option<u32>,
        offset: u32,
        value: &'a Initialiser,
        parts: &mut Vec<Part<Written<'a>>>,
    ) -> Typing<u64> {
        let (stride, is_bytes) =
            (self.types().size(element.ty), !element.ty.is_aggregate() && element.ty.scalar() == Scalar::Bits8);
        let items = match (value, as_text(value)) {
            (_, Some((text, span))) if is_bytes => {
                // As in C, a string that just fits has no NUL.
                self.check_room(text.len() as u64, length, span)?;
                let part = |(at, &byte)| Part { offset: at, ty: element, value: Written::Byte(byte, span) };
                parts.extend((offset..).zip(text).map(part));
                return Ok(text.len() as u64 + 1);
            }
            (Initialiser::List(items, _), _) if element.ty.is_aggregate() && is_lone_zero(items) => return Ok(1),
            (Initialiser::List(items, _), _) => items,
            (Initialiser::Value(value), _) => {
                return self.fail(Diagnostic::error(value.span, "an array's first values go in braces of their own"));
            }
        };
        let (mut next, mut end, mut filled, mut outcome) = (0u64, 0, FxHashSet::default(), Ok(()));
        for (designator, item) in items {
            match designator {
                Some(Designator::Index(index)) => next = self.number(index, Type::WORD, "an index in a list")?,
                Some(Designator::Field(name)) => {
                    return self.fail(Diagnostic::error(name.span, "an array has no fields"));
                }
                None => {}
            }
            self.check_room(next.saturating_add(1), length, item.span())?;
            self.check_size(next.saturating_add(1).saturating_mul(stride.into()), item.span())?;
            if (designator.is_some() || !filled.is_empty()) && !first_time(&mut filled, end, next) {
                return Err(self.given_twice(item));
            }
            outcome = outcome.and(self.fill_part(element, offset + next as u32 * stride, item, parts));
            next += 1;
            end = end.max(next);
        }
        outcome.map(|()| end)
    }

    fn check_room(&mut self, needed: u64, length: Option<u32>, span: Span) -> Typing<()> {
        let Some(length) = length.filter(|&length| needed > length.into()) else { return Ok(()) };
        let message = format!("this needs a length of {needed}, but the array has room for {length}");
        self.fail(Diagnostic::error(span, message))
    }

    fn fill_struct(
        &mut self,
        whole: Qualified,
        offset: u32,
        items: &'a Items,
        parts: &mut Vec<Part<Written<'a>>>,
    ) -> Typing<()> {
        let Type::Struct(id) = whole.ty else { unreachable!("the caller has matched it") };
        let (mut next, mut filled, mut outcome) = (0, FxHashSet::default(), Ok(()));
        for (designator, item) in items {
            match designator {
                Some(Designator::Field(name)) if let Some(text) = name.text.strip_prefix('.') => {
                    self.field(id, text, name.span)?;
                    next = self.known.fields[&(id, text)];
                }
                Some(Designator::Field(name)) => {
                    let error = Diagnostic::error(name.span, "a field's name has a dot before it here");
                    return self.fail(error.help(format!("write `.{} = ...`", name.text)));
                }
                Some(Designator::Index(index)) => {
                    return self.fail(Diagnostic::error(index.span, "a structure has no indices"));
                }
                None => {}
            }
            let structure = &self.types().structs[id];
            let Some(field) = structure.fields.get(next) else {
                let fields = count(structure.fields.len(), "field");
                return self.fail(Diagnostic::error(item.span(), format!("`{}` has only {fields}", structure.name)));
            };
            let (ty, at) = (within(whole, field.ty), offset + field.offset);
            if !filled.insert(next) {
                return Err(self.given_twice(item));
            }
            outcome = outcome.and(self.fill_part(ty, at, item, parts));
            next += 1;
        }
        outcome
    }

    fn given_twice(&mut self, item: &Initialiser) -> Reported {
        self.report(Diagnostic::error(item.span(), "this part has been given a value already"))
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
