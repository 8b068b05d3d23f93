//! Assignments.

use super::conversion::promoted_type;
use super::names::Position;
use super::operand::Operand;
use super::typer::{Typer, Typing};
use crate::base::{Diagnostic, Qualified, Qualifiers, Span, Type};
use crate::front::arith::Operator::{Add, Sub};
use crate::front::builtins::Register;
use crate::front::leaves::leaves;
use crate::front::syntax::ast::{self, BinaryOperator, MemoryOrder};
use crate::front::tree::{
    Assignment, Expr, ExprKind, LocalId, Location, Origin, Place, PointerUse, StatementKind, Store,
};

/// A local with more scalars than this is put in memory if it is copied whole.
pub const MOST_COPIED_PIECES: u64 = 256;

/// A structure with gcptrs or qualified fields is copied scalar by scalar, up to this many.
const MAX_COPIED_SCALARS: u64 = 4096;

impl<'a> Typer<'a, '_> {
    pub fn target(&mut self, target: &'a ast::Expr) -> Typing<Place> {
        let place = match &target.unwrapped().kind {
            ast::ExprKind::Name(name) => self.assigned_name(name, target.span)?,
            _ if let Operand::Place(place) = self.operand(target)? => place,
            _ => {
                let error = Diagnostic::error(target.span, "only a variable, a register or memory can be assigned");
                return self.fail(error.help("to store at an address, write `W_[address] = ...;`"));
            }
        };
        self.check_assignable(&place).map(|()| place)
    }

    pub fn check_assignable(&mut self, place: &Place) -> Typing<()> {
        let error = |message| Diagnostic::error(place.span, message);
        match place.ty.ty {
            _ if place.ty.qualifiers.is_const => self.fail(error("this is `const`, so it cannot be assigned")),
            Type::Array { .. } => self
                .fail(error("an array cannot be assigned whole").help("assign its elements, or write `prim %memcpy`")),
            ty => self.refuse_register_block(ty, place.span, "it cannot be assigned whole"),
        }
    }

    pub fn assign(
        &mut self,
        written: &'a ast::Expr,
        infix: Option<BinaryOperator>,
        source: &'a ast::Expr,
        span: Span,
    ) -> Typing<StatementKind> {
        // `(x) = f();` is a list of one result.
        if let (ast::ExprKind::Parenthesised(_), None, ast::ExprKind::Call(call)) = (&written.kind, infix, &source.kind)
            && self.builtin(call).is_none()
        {
            let target = self.target(written)?;
            return self.call_into(call, vec![target], span);
        }
        let target = self.target(written)?;
        let ty = if target.is_promoted { promoted_type(target.ty.ty) } else { target.ty.ty };
        let value = match infix {
            None if ty.is_aggregate() => {
                let from = self.whole_struct(source, ty)?;
                return Ok(StatementKind::Store(vec![self.copy(target, from)?]));
            }
            None if target.whole_slot().is_some() => self.expression_at(source, Position::StackSlot, ty),
            None => self.expression(source, Some(ty)),
            Some(infix) => {
                self.check_access(&target, MemoryOrder::Release)?;
                let old = Expr {
                    origin: self.origin_of(&target),
                    ..Expr::new(ExprKind::Supplied, target.ty.ty, written.span)
                };
                let old = if target.is_promoted { self.promoted(old) } else { old };
                self.update(old, infix, [written, source], span).map(|value| Expr { span: source.span, ..value })
            }
        };
        if let Location::Register(Register::Sp) = target.location
            && let Some(bytes) = self.sp_step(value.as_ref().map_err(|error| *error)?)
        {
            return Ok(StatementKind::MoveSp(bytes, written.span));
        }
        let is_step = infix.map_or_else(|| steps_from(source, written), is_additive);
        let assignment =
            self.assignment(target, value, if is_step { PointerUse::Stepped } else { PointerUse::Replaced })?;
        Ok(if infix.is_some() {
            StatementKind::Store(vec![Store::Update(assignment)])
        } else {
            self.plain_store(assignment)
        })
    }

    /// What a value that is assigned to Sp adds to it, if that is constant.
    fn sp_step(&mut self, value: &Expr) -> Option<i32> {
        match &value.kind {
            ExprKind::Apply(operator @ (Add | Sub), sides) if matches!(sides[0].kind, ExprKind::Supplied) => sides[1]
                .as_number()
                .map(|bytes| if *operator == Add { bytes as i32 } else { (bytes as i32).wrapping_neg() }),
            _ => self.distance_from_sp(value),
        }
    }

    /// A variable whose value has had an error counts as set, so that no second error follows.
    pub fn assignment(&mut self, target: Place, value: Typing<Expr>, how: PointerUse) -> Typing<Assignment> {
        self.check_access(&target, MemoryOrder::Acquire)?;
        let (ty, span) = (target.ty.ty, target.span);
        let what = match target.location {
            Location::Local(local, _) if !target.is_promoted => {
                let open = self.body.open_reserves.iter_mut().filter(|open| open.1 == Some(local));
                open.for_each(|open| open.2 = open.2.max(how));
                let origin = value.as_ref().map_or(Origin::Computed, |value| value.origin);
                let extension =
                    if let (Origin::SignExtended(at), false) = (origin, ty.is_signed()) { Some(at) } else { None };
                self.body.states[local].sign_extension = extension;
                format!("`{}`", self.body.locals[local].name)
            }
            Location::Register(register) => format!("`{register}`"),
            _ => return Ok(Assignment { value: self.kept_in(value?, ty, "this memory")?, target }),
        };
        let value = value.and_then(|value| self.assigned_to(value, ty, &what));
        Ok(Assignment { target, value: value.unwrap_or_else(|_| Expr::new(ExprKind::Error, ty, span)) })
    }

    /// `y = f(x);` needs no temporary: it is `(y) = call f(x);`.
    pub fn plain_store(&mut self, Assignment { target, value }: Assignment) -> StatementKind {
        match value.kind {
            ExprKind::Call(call, _) => {
                let value = Expr::new(ExprKind::Supplied, value.ty, value.span);
                StatementKind::Call(call, vec![Assignment { target, value }])
            }
            kind => StatementKind::Store(vec![Store::Assign(Assignment { target, value: Expr { kind, ..value } })]),
        }
    }

    pub fn copy(&mut self, to: Place, from: Place) -> Typing<Store> {
        self.complete(to.ty.ty, to.span)?;
        let contents = self.contents(to.ty.ty);
        let has_qualifiers =
            |place: &Place| Qualifiers { is_const: false, ..place.ty.qualifiers } != Qualifiers::default();
        let is_plain = contents.gcptrs == 0
            && !contents.has_secret
            && !contents.is_in_memory
            && !has_qualifiers(&to)
            && !has_qualifiers(&from);
        if !is_plain && contents.scalars > MAX_COPIED_SCALARS {
            let message =
                format!("a structure like this can be copied whole only if it has up to {MAX_COPIED_SCALARS} scalars");
            let note = "each gcptr, and each field that is `volatile`, `secret` or `public`, is copied by itself";
            return self.fail(Diagnostic::error(to.span, message).note(note));
        }
        let is_one_block = is_plain && contents.scalars > MOST_COPIED_PIECES;
        let involves_local = [&to, &from].iter().any(|place| matches!(place.location, Location::Local(..)));
        if !is_one_block && (involves_local || !is_plain) {
            self.count_expanded(contents.scalars as usize, to.span)?;
        }
        for place in [&to, &from] {
            if let Location::Local(local, offset) = place.location {
                self.use_whole(local, offset, place.ty, contents.scalars > MOST_COPIED_PIECES);
            }
        }
        Ok(Store::Copy { to, from, is_plain })
    }

    pub fn use_whole(&mut self, local: LocalId, offset: u32, ty: Qualified, is_large: bool) {
        if is_large {
            return self.put_in_memory(local);
        }
        let pieces = leaves(self.types(), ty, |_| true);
        self.body.locals[local].pieces.extend(pieces.iter().map(|piece| offset + piece.offset));
    }
}

fn is_additive(operator: BinaryOperator) -> bool {
    matches!(operator, BinaryOperator::Add | BinaryOperator::Subtract)
}

/// Whether a value has the form `target + a - b`.
fn steps_from(value: &ast::Expr, target: &ast::Expr) -> bool {
    match (&value.unwrapped().kind, &target.unwrapped().kind) {
        (ast::ExprKind::Name(first), ast::ExprKind::Name(name)) => first == name,
        (ast::ExprKind::Binary(operator, left, _), _) => is_additive(*operator) && steps_from(left, target),
        _ => false,
    }
}
