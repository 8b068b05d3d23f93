//! Loads and stores, of the explicit stack's slots and of all other memory.

use super::arith::{Mode, Operand, Order, Type};
use super::ghc;
use super::procedure::{Lowerer, Lowering};
use crate::base::diagnostic::Diagnostic;
use crate::base::source::Span;
use crate::front::syntax::ast::{Memory, MemoryOrder};
use crate::ir::{Access, Op, Value, Values};

/// A typed piece of memory whose address has been computed.
#[derive(Clone, Copy)]
pub struct Place {
    pub ty: Type,
    address: Value,
    /// For whole words at a constant distance from Sp, that distance; `address` is then Sp.
    pub slot: Option<i32>,
    mode: Mode,
    span: Span,
}

impl<'a> Lowerer<'a, '_> {
    pub fn place(&mut self, memory: &'a Memory, span: Span) -> Lowering<Place> {
        let order = match memory.order {
            None => Order::Plain,
            Some(MemoryOrder::Volatile) => Order::Volatile,
            Some(MemoryOrder::Relaxed) => Order::Relaxed,
            Some(MemoryOrder::Acquire) => Order::Acquire,
            Some(MemoryOrder::Release) => Order::Release,
            Some(MemoryOrder::SeqCst) => Order::SeqCst,
        };
        let (ty, unaligned) = (memory.ty, memory.is_unaligned);
        let is_atomic = !matches!(order, Order::Plain | Order::Volatile);
        if is_atomic && ty.words() > 1 {
            let error = Diagnostic::error(span, "a Cortex-M has no atomic access of 64 bits");
            return Err(self.report(error.help(ghc::WIDE_ATOMICS)));
        }
        if unaligned && (is_atomic || (order == Order::Volatile && ty.words() > 1)) {
            let error = Diagnostic::error(span, "an unaligned access like this cannot be made in one piece");
            return Err(self.report(error.help("leave out the `^`, and align the address")));
        }
        let public = memory.is_public;
        let mode = Mode { order, unaligned, secret: self.function.attributes.secret && !public, public };
        if !self.is_near_sp(&memory.address) {
            let address = self.typed(&memory.address, Type::Bits32, "an address")?.low();
            return Ok(Place { ty, address, slot: None, mode, span });
        }
        let (distance, sp) = (self.distance_from_sp(&memory.address)?, self.written_sp(span)?);
        if order == Order::Plain && !unaligned && ty.bits() >= 32 && distance % 4 == 0 {
            return Ok(Place { ty, address: sp, slot: Some(distance), mode, span });
        }
        Ok(Place { ty, address: self.builder(span).add(sp, distance as u32), slot: None, mode, span })
    }

    /// `%acquire` is for loads and `%release` for stores.
    pub fn check_order(&mut self, place: Place, refused: Order) -> Lowering<()> {
        if place.mode.order != refused {
            return Ok(());
        }
        let (access, written, meant) = match refused {
            Order::Release => ("load", "%release", "%acquire"),
            _ => ("store", "%acquire", "%release"),
        };
        let error = Diagnostic::error(place.span, format!("a {access} cannot be `{written}`"));
        Err(self.report(error.help(format!("write `{meant}` or `%seq_cst`"))))
    }

    pub fn load(&mut self, place: Place) -> Operand {
        let value = self.load_words(place);
        if place.ty == Type::GcPtr {
            self.note_gcptr_load(value.low());
        }
        value
    }

    fn load_words(&mut self, place: Place) -> Operand {
        _ = self.check_order(place, Order::Release);
        let Some(distance) = place.slot else {
            return self.arith(place.span).load(place.ty, place.address, place.mode);
        };
        let mut builder = self.builder(place.span);
        let words: Values = slot_accesses(distance, place)
            .map(|access| {
                builder.emit(Op::XLoad(Access { secret: place.mode.secret, ..access }), &[place.address], 1)[0]
            })
            .collect();
        Operand::new(place.ty, &words)
    }

    pub fn store(&mut self, place: Place, value: Operand, value_span: Span) -> Lowering<()> {
        self.check_order(place, Order::Acquire)?;
        let is_gcptr = (value.ty == Type::GcPtr || place.ty == Type::GcPtr) && place.ty.words() == 1;
        let value = self.fit_store(value, place.ty, value_span)?;
        let first = self.function.insts.next_key();
        match place.slot {
            None => self.arith(place.span).store(place.address, value, place.mode),
            Some(distance) => {
                for (access, &word) in slot_accesses(distance, place).zip(value.words()) {
                    self.builder(place.span).emit(Op::XStore(access), &[place.address, word], 0);
                }
            }
        }
        if is_gcptr {
            self.note_gcptr_stores(first, value.low());
        }
        Ok(())
    }

    /// An integer is truncated or zero-extended to the width at which it is stored.
    pub fn fit_store(&mut self, value: Operand, ty: Type, span: Span) -> Lowering<Operand> {
        if value.ty.is_float() || ty.is_float() {
            return self.expect_type(value, ty, span, "this memory");
        }
        Ok(self.arith(span).resize(value, ty))
    }
}

fn slot_accesses(distance: i32, place: Place) -> impl Iterator<Item = Access> {
    let slot = move |word: i32| Access { public: place.mode.public, ..Access::word(distance.wrapping_add(4 * word)) };
    (0..place.ty.words() as i32).map(slot)
}
