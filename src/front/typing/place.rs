//! Places: memory, fields, elements and variables, and reading them.
//!
//! A part of a local at a constant offset is still `Location::Local`. Anything else that needs a local's address puts
//! the whole of it in memory, which lowering learns once the procedure has been typed.

use super::literal::value_of;
use super::names::Position;
use super::operand::{Inferred, Operand};
use super::typer::{Binding, Typer, Typing};
use crate::base::{Diagnostic, Qualified, Qualifiers, Scalar, Span, Type};
use crate::front::arith::Operator;
use crate::front::builtins::Register;
use crate::front::ghc;
use crate::front::leaves::{leaf_at, within};
use crate::front::syntax::ast::{self, Mark, MemoryOrder, Selector};
use crate::front::tree::{Constant, Expr, ExprKind, LocalId, Location, Origin, Place};
use crate::ir::Symbol;

/// An element of a string.
const CHARACTER: Qualified = Qualified {
    ty: Type::Plain(Scalar::Bits8),
    qualifiers: Qualifiers { is_const: true, is_volatile: false, is_secret: false, is_public: false },
};

impl<'a> Typer<'a, '_> {
    /// `type[address]`.
    pub fn memory(&mut self, memory: &'a ast::Memory, span: Span) -> Typing<Place> {
        let place = self.typed_memory(memory.ty, &memory.address, span)?;
        Ok(Place {
            order: memory.is_relaxed.then_some(MemoryOrder::Relaxed),
            is_unaligned: memory.is_unaligned,
            ..place
        })
    }

    fn typed_memory(&mut self, ty: Type, address: &'a ast::Expr, span: Span) -> Typing<Place> {
        let address = self.expression(address, Some(Type::WORD))?;
        // What a pointer's target begins with is as `volatile` or as `secret` at any width.
        if let Some(target) = self.target_of(address.ty) {
            let qualifiers = match target.ty {
                ty if self.types().is_register_block(ty) => Qualifiers { is_volatile: true, ..target.qualifiers },
                ty if self.contents(ty).scalars > 0 => leaf_at(self.types(), target, 0).0.qualifiers,
                _ => target.qualifiers,
            };
            let ty = Qualified { ty, qualifiers: Qualifiers { is_const: false, ..qualifiers } };
            return Ok(Place::new(Location::Memory(address.retyped(Type::WORD), 0), ty, span));
        }
        let address = self.assigned_to(address, Type::WORD, "an address")?;
        let location = self.distance_from_sp(&address).map_or(Location::Memory(address, 0), Location::Slot);
        Ok(Place::new(location, ty, span))
    }

    /// For Sp plus a constant, that constant. Such a use of Sp lets nothing escape.
    pub fn distance_from_sp(&mut self, address: &Expr) -> Option<i32> {
        let (mut rest, mut distance) = (address, 0i32);
        loop {
            let (inner, step) = match &rest.kind {
                ExprKind::Read(place) if matches!(place.location, Location::Register(Register::Sp)) => break,
                ExprKind::Apply(Operator::Sub, sides) => (&sides[0], (sides[1].as_number()? as i32).wrapping_neg()),
                ExprKind::Apply(Operator::Add, sides) if let Some(step) = sides[1].as_number() => {
                    (&sides[0], step as i32)
                }
                ExprKind::Apply(Operator::Add, sides) => (&sides[1], sides[0].as_number()? as i32),
                _ => return None,
            };
            (rest, distance) = (inner, distance.wrapping_add(step));
        }
        self.body.sp_reads -= 1;
        Some(distance)
    }

    pub fn marked(&mut self, mark: Mark, access: &'a ast::Expr, span: Span) -> Typing<Place> {
        let mut place = match self.operand(access)? {
            Operand::Place(place)
                if !matches!(place.location, Location::Register(_)) && !place.ty.ty.is_aggregate() =>
            {
                place
            }
            _ => {
                let error = Diagnostic::error(span, "this mark goes before one access to memory");
                return self.fail(error.help("write it as in `%volatile W_[p]` or `%volatile p->status`"));
            }
        };
        match mark {
            Mark::Order(order) => place.order = Some(order),
            Mark::Public => {
                place.ty.qualifiers = place.ty.qualifiers.with(Qualifiers { is_public: true, ..Qualifiers::default() })
            }
        }
        if let Location::Local(local, _) = place.location {
            self.put_in_memory(local);
        }
        Ok(Place { span, ..place })
    }

    pub fn dereference(&mut self, pointer: &'a ast::Expr, span: Span) -> Typing<Place> {
        let operand = self.operand(pointer)?;
        self.element(operand, pointer, Expr::number(0, Type::WORD, span), false, span)
    }

    /// With `is_addressed`, it is the operand of `&`, and may be just past the end.
    pub fn index(
        &mut self,
        array: &'a ast::Expr,
        index: &'a ast::Expr,
        is_addressed: bool,
        span: Span,
    ) -> Typing<Place> {
        if let ast::ExprKind::Name(name) = &array.kind
            && let Some(ty) = Type::signed_named(name)
            && !self.is_own_name(name)
        {
            return self.typed_memory(ty, index, span);
        }
        let (operand, index) = (self.operand(array), self.integer(index, None, "an index"));
        self.element(operand?, array, index?, is_addressed, span)
    }

    pub fn element(
        &mut self,
        operand: Operand,
        source: &'a ast::Expr,
        index: Expr,
        is_addressed: bool,
        span: Span,
    ) -> Typing<Place> {
        let (first, length) = match operand {
            Operand::Place(array) if let Type::Array { element, length } = array.ty.ty => {
                (Place { ty: within(array.ty, self.types()[element]), ..array }, length)
            }
            _ => {
                let pointer = self.value_of(operand, source, None)?;
                let is_text = matches!(source.unwrapped().kind, ast::ExprKind::String(_));
                let Some(target) = self.target_of(pointer.ty).or(is_text.then_some(CHARACTER)) else {
                    let error =
                        Diagnostic::error(source.span, format!("this is {}, not a pointer", self.a(pointer.ty)));
                    let help =
                        "give it a type, as in `W_ *p`; or name the width and a byte address, as in `W_[p + 4 * i]`";
                    return self.fail(error.help(help));
                };
                (Place::new(Location::Memory(pointer.retyped(Type::WORD), 0), target, span), 0)
            }
        };
        let (ty, stride) = (first.ty, self.stride(first.ty.ty, span)?);
        let location = match (index.as_number(), first.location) {
            // An array of no length reaches past the end of its structure.
            (Some(bits), location) if length > 0 || !matches!(location, Location::Local(..)) => {
                let position = self.within_length(value_of(bits, index.ty), length, is_addressed, &index);
                moved(location, (position as u32).wrapping_mul(stride))
            }
            (_, location) => {
                // A constant offset waits for those of the fields that follow, unless it can join a constant address.
                let (base, offset) = match location {
                    Location::Memory(address, offset) if address.as_constant().is_none() => {
                        (Location::Memory(address, 0), offset)
                    }
                    Location::Local(local, offset) => (Location::Local(local, 0), offset),
                    whole => (whole, 0),
                };
                let operands = vec![self.address_in(base, span)?, self.scaled(index, stride)];
                Location::Memory(self.applied(Operator::Add, operands, Type::WORD, span), offset)
            }
        };
        Ok(Place { is_promoted: true, ..Place::new(location, ty, span) })
    }

    /// Gives 0 for a constant index that is out of range, which is an error if it can be reached.
    fn within_length(&mut self, position: i128, length: u32, is_addressed: bool, index: &Expr) -> i128 {
        if length == 0
            || (0..i128::from(length) + i128::from(is_addressed)).contains(&position)
            || self.body.is_unevaluated
        {
            return position;
        }
        // `i - 1` has wrapped round.
        let shown = if index.ty == Type::WORD { i128::from(position as i32) } else { position };
        let error = Diagnostic::error(index.span, format!("the index {shown} is out of range"))
            .label(format!("the array's indices are 0 to {}", length - 1));
        self.report_if_reached(error);
        0
    }

    /// `whole.path` or `whole->path`.
    pub fn select(&mut self, whole: &'a ast::Expr, selector: Selector, path: &ast::Name, span: Span) -> Typing<Place> {
        let operand = match self.operand(whole)? {
            Operand::Place(place) if selector == Selector::Arrow && matches!(place.ty.ty, Type::Struct(_)) => {
                let error =
                    Diagnostic::error(whole.span, format!("this is {}, not a pointer to one", self.a(place.ty.ty)));
                return self.fail(error.help("write `.` in place of `->`"));
            }
            operand if selector == Selector::Arrow => {
                Operand::Place(self.element(operand, whole, Expr::number(0, Type::WORD, span), false, whole.span)?)
            }
            Operand::Place(place) => Operand::Place(place),
            operand => self.value_of(operand, whole, None)?.into(),
        };
        self.fields_of(operand, &path.text, path.span, span)
    }

    /// Follows a path such as `a.b`, which is the end of the text at `path_span`.
    pub fn fields_of(&mut self, whole: Operand, path: &str, path_span: Span, span: Span) -> Typing<Place> {
        let mut place = match whole {
            Operand::Place(place) => place,
            Operand::Value(Inferred::Typed(value)) => return self.no_fields(value.ty, path_span),
            Operand::Value(_) => return self.no_fields(Type::WORD, path_span),
        };
        // Text that a macro has pasted is not all in one place.
        let mut start = path_span.end.checked_sub(path.len() as u32).filter(|&start| start >= path_span.start);
        for name in path.split('.') {
            let at = start.map_or(path_span, |start| Span { start, end: start + name.len() as u32, ..path_span });
            start = start.map(|_| at.end + 1);
            let Type::Struct(id) = place.ty.ty else { return self.no_fields(place.ty.ty, at) };
            let (offset, ty) = self.field(id, name, at)?;
            place =
                Place { is_promoted: true, ..Place::new(moved(place.location, offset), within(place.ty, ty), span) };
        }
        Ok(place)
    }

    fn no_fields<T>(&mut self, ty: Type, span: Span) -> Typing<T> {
        let error = Diagnostic::error(span, format!("{} has no fields", self.a(ty)));
        let points_to_struct = self.target_of(ty).is_some_and(|target| matches!(target.ty, Type::Struct(_)));
        self.fail(if points_to_struct { error.help("write `->` in place of `.`") } else { error })
    }

    /// `&operand`.
    pub fn address_of_operand(&mut self, operand: &'a ast::Expr, span: Span) -> Typing<Expr> {
        let designated = match &operand.unwrapped().kind {
            ast::ExprKind::Name(name) if let Some(Binding::Label(label)) = self.binding(name) => {
                return Ok(Expr::new(ExprKind::Label(label), Type::WORD, operand.span));
            }
            ast::ExprKind::Name(name) => match self.name(name, Position::Value, operand.span)? {
                Operand::Value(_) if self.is_constant_name(name) => None,
                // The name of a procedure or of a label in a section is its address already.
                symbol @ Operand::Value(_) => return self.value_of(symbol, operand, None),
                Operand::Place(place) => Some(place),
            },
            ast::ExprKind::Index(array, index) => Some(self.index(array, index, true, operand.span)?),
            _ => {
                if let Operand::Place(place) = self.operand(operand)? {
                    Some(place)
                } else {
                    None
                }
            }
        };
        match designated {
            Some(place) if !matches!(place.location, Location::Register(_)) => {
                self.pointer_to(place.location, place.ty, span)
            }
            _ => {
                let what =
                    if let ast::ExprKind::Name(name) = &operand.kind { format!("`{name}`") } else { "this".into() };
                let error = Diagnostic::error(operand.span, format!("{what} has no address"));
                self.fail(error.help("assign it to a variable, and take the address of that"))
            }
        }
    }

    fn pointer_to(&mut self, location: Location, target: Qualified, span: Span) -> Typing<Expr> {
        let (ty, address) = (self.scope.globals.types.pointer_to(target, false), self.address_in(location, span)?);
        if self.contents(target.ty).gcptrs > 0 {
            self.known.addressed.extend(base_symbol(&address));
        }
        Ok(address.retyped(ty))
    }

    fn address_in(&mut self, location: Location, span: Span) -> Typing<Expr> {
        let (base, offset) = match location {
            Location::Memory(address, offset) => (address, offset),
            Location::Local(local, offset) => {
                self.put_in_memory(local);
                (Expr::new(ExprKind::LocalAddress(local), Type::WORD, span), offset)
            }
            Location::Slot(distance) => {
                (self.read(Place::new(Location::Register(Register::Sp), Type::WORD, span))?, distance as u32)
            }
            Location::Register(_) => unreachable!("a register is no part of anything, and `&` refuses one"),
        };
        Ok(self.applied(Operator::Add, vec![base, Expr::number(offset.into(), Type::WORD, span)], Type::WORD, span))
    }

    pub fn put_in_memory(&mut self, local: LocalId) {
        self.body.locals[local].is_in_memory |= !self.body.is_unevaluated;
    }

    /// An array stands for the address of its first element.
    pub fn read(&mut self, place: Place) -> Typing<Expr> {
        let (ty, span, is_promoted) = (place.ty.ty, place.span, place.is_promoted);
        if let Type::Array { element, .. } = ty {
            return self.pointer_to(place.location, within(place.ty, self.types()[element]), span);
        }
        self.check_access(&place, MemoryOrder::Release)?;
        self.body.sp_reads += usize::from(matches!(place.location, Location::Register(Register::Sp | Register::SpTop)));
        let origin = self.origin_of(&place);
        let kind = self.constant_in(&place)?.map_or_else(|| ExprKind::Read(Box::new(place)), ExprKind::Constant);
        let value = Expr { origin, ..Expr::new(kind, ty, span) };
        Ok(if is_promoted { self.promoted(value) } else { value })
    }

    pub fn origin_of(&self, place: &Place) -> Origin {
        let Location::Local(local, _) = place.location else { return Origin::Computed };
        self.body.states[local].sign_extension.map_or(Origin::Computed, Origin::SignExtended)
    }

    /// Checks a load or a store of one scalar, which cannot have the order `refused`.
    pub fn check_access(&mut self, place: &Place, refused: MemoryOrder) -> Typing<()> {
        let (ty, order, error) = (place.ty.ty, place.order, |message: &str| Diagnostic::error(place.span, message));
        let is_atomic = order.is_some_and(|order| order != MemoryOrder::Volatile);
        let error = match place.location {
            _ if ty.is_aggregate() => error(&format!("a whole `{}` is not a value", self.spell(ty)))
                .help("name a part of it, or take its address with `&`"),
            _ if is_atomic && ty.words() > 1 => {
                error("a Cortex-M has no atomic access of 64 bits").help(ghc::WIDE_ATOMICS)
            }
            _ if place.is_unaligned && (is_atomic || (order.is_some() && ty.words() > 1)) => {
                error("an unaligned access like this cannot be made in one piece")
                    .help("leave out the `^`, and align the address")
            }
            _ if order == Some(refused) => match refused {
                MemoryOrder::Release => error("a load cannot be `%release`").help("write `%acquire` or `%seq_cst`"),
                _ => error("a store cannot be `%acquire`").help("write `%release` or `%seq_cst`"),
            },
            Location::Local(local, offset) if !self.body.is_unevaluated => {
                self.body.locals[local].pieces.insert(offset);
                return Ok(());
            }
            _ => return Ok(()),
        };
        self.fail(error)
    }

    /// What a part of a `const` variable holds.
    fn constant_in(&mut self, place: &Place) -> Typing<Option<Constant>> {
        let Qualifiers { is_volatile, is_secret, .. } = place.ty.qualifiers;
        match &place.location {
            Location::Memory(Expr { kind: ExprKind::Constant(Constant::Address(symbol, distance)), .. }, offset)
                if place.is_promoted
                    && place.order.is_none()
                    && !is_volatile
                    && !is_secret
                    && !self.body.is_unevaluated =>
            {
                self.read_only_value(*symbol, offset.wrapping_add_signed(*distance), place.ty.ty.scalar(), place.span)
            }
            _ => Ok(None),
        }
    }
}

/// The symbol that an address is computed from by adding indices.
fn base_symbol(mut address: &Expr) -> Option<Symbol> {
    loop {
        match &address.kind {
            ExprKind::Constant(Constant::Address(symbol, _)) => return Some(*symbol),
            ExprKind::Apply(Operator::Add, operands) => address = &operands[0],
            _ => return None,
        }
    }
}

/// The location so many bytes further on.
pub fn moved(location: Location, bytes: u32) -> Location {
    match location {
        Location::Local(local, offset) => Location::Local(local, offset.wrapping_add(bytes)),
        Location::Memory(address, offset) => Location::Memory(address, offset.wrapping_add(bytes)),
        Location::Register(_) | Location::Slot(_) => unreachable!("these hold only scalars"),
    }
}
