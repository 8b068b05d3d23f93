//! Loads and stores, of the explicit stack's slots and of all other memory.

use super::arith::{AccessMode, Rvalue, Type};
use super::ghc;
use super::lowerer::{Lowerer, Lowering};
use crate::base::{Diagnostic, Span};
use crate::front::syntax::ast::{Memory, MemoryOrder};
use crate::ir::{Access, Op, Value, Values};

/// A typed piece of memory whose address has been computed.
#[derive(Clone, Copy)]
pub struct Lvalue {
    pub ty: Type,
    address: Value,
    /// For whole words at a constant distance from Sp, that distance; `address` is then Sp.
    pub slot: Option<i32>,
    mode: AccessMode,
    span: Span,
}

impl<'a> Lowerer<'a, '_> {
    pub fn lvalue(&mut self, memory: &'a Memory, span: Span) -> Lowering<Lvalue> {
        let Memory { ty, order, is_unaligned: unaligned, is_public: public, .. } = *memory;
        let is_atomic = order.is_some_and(|order| order != MemoryOrder::Volatile);
        if is_atomic && ty.words() > 1 {
            let error = Diagnostic::error(span, "a Cortex-M has no atomic access of 64 bits");
            return self.fail(error.help(ghc::WIDE_ATOMICS));
        }
        if unaligned && (is_atomic || (order.is_some() && ty.words() > 1)) {
            let error = Diagnostic::error(span, "an unaligned access like this cannot be made in one piece");
            return self.fail(error.help("leave out the `^`, and align the address"));
        }
        let mode = AccessMode { order, unaligned, secret: self.function.attributes.secret && !public, public };
        if !self.is_near_sp(&memory.address) {
            let address = self.typed(&memory.address, Type::Bits32, "an address")?.low();
            return Ok(Lvalue { ty, address, slot: None, mode, span });
        }
        let (distance, sp) = (self.distance_from_sp(&memory.address)?, self.written_sp(span)?);
        if order.is_none() && !unaligned && ty.bits() >= 32 && distance % 4 == 0 {
            return Ok(Lvalue { ty, address: sp, slot: Some(distance), mode, span });
        }
        Ok(Lvalue { ty, address: self.builder(span).add(sp, distance as u32), slot: None, mode, span })
    }

    /// `%acquire` is for loads and `%release` for stores.
    fn check_order(&mut self, lvalue: Lvalue, refused: MemoryOrder) -> Lowering<()> {
        if lvalue.mode.order != Some(refused) {
            return Ok(());
        }
        let (access, written, meant) = match refused {
            MemoryOrder::Release => ("load", "%release", "%acquire"),
            _ => ("store", "%acquire", "%release"),
        };
        let error = Diagnostic::error(lvalue.span, format!("a {access} cannot be `{written}`"));
        self.fail(error.help(format!("write `{meant}` or `%seq_cst`")))
    }

    pub fn load(&mut self, lvalue: Lvalue) -> Rvalue {
        _ = self.check_order(lvalue, MemoryOrder::Release);
        let value = if let Some(distance) = lvalue.slot {
            let (mut builder, secret) = (self.builder(lvalue.span), lvalue.mode.secret);
            let load = |access| builder.emit(Op::XLoad(Access { secret, ..access }), &[lvalue.address], 1)[0];
            Rvalue::new(lvalue.ty, &slot_accesses(distance, lvalue).map(load).collect::<Values>())
        } else {
            self.arith(lvalue.span).load(lvalue.ty, lvalue.address, lvalue.mode)
        };
        if lvalue.ty == Type::GcPtr {
            self.note_gcptr_load(value.low());
        }
        value
    }

    pub fn store(&mut self, lvalue: Lvalue, value: Rvalue, value_span: Span) -> Lowering<()> {
        self.check_order(lvalue, MemoryOrder::Acquire)?;
        let is_gcptr = (value.ty == Type::GcPtr || lvalue.ty == Type::GcPtr) && lvalue.ty.words() == 1;
        let value = self.fit_store(value, lvalue.ty, value_span)?;
        let first = self.function.insts.next_key();
        match lvalue.slot {
            None => self.arith(lvalue.span).store(lvalue.address, value, lvalue.mode),
            Some(distance) => {
                for (access, &word) in slot_accesses(distance, lvalue).zip(value.words()) {
                    self.builder(lvalue.span).emit(Op::XStore(access), &[lvalue.address, word], 0);
                }
            }
        }
        if is_gcptr {
            self.note_gcptr_stores(first, value.low());
        }
        Ok(())
    }

    /// An integer is truncated or zero-extended to the width at which it is stored.
    pub fn fit_store(&mut self, value: Rvalue, ty: Type, span: Span) -> Lowering<Rvalue> {
        if value.ty.is_float() || ty.is_float() {
            return self.expect_type(value, ty, span, "this memory");
        }
        Ok(self.arith(span).resize(value, ty))
    }
}

fn slot_accesses(distance: i32, lvalue: Lvalue) -> impl Iterator<Item = Access> {
    let slot = move |word: i32| Access { public: lvalue.mode.public, ..Access::word(distance.wrapping_add(4 * word)) };
    (0..lvalue.ty.words() as i32).map(slot)
}
