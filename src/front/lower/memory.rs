//! Loads and stores of places: variables, registers, slots of the explicit stack, and all other memory.

use std::ops::Range;

use super::lowerer::{Lowerer, Lowering};
use crate::base::{Qualified, Scalar, Span, Type};
use crate::front::arith::{AccessMode, Prim, Rvalue};
use crate::front::builtins::Register;
use crate::front::leaves::leaves;
use crate::front::syntax::ast::MemoryOrder;
use crate::front::tree::{Assignment, LocalId, Location, Place, Store};
use crate::ir::{Access, Op, Value, Values};

/// A place whose address has been computed.
#[derive(Clone, Copy)]
pub struct Lvalue {
    holder: Holder,
    ty: Qualified,
    order: Option<MemoryOrder>,
    is_unaligned: bool,
    span: Span,
}

#[derive(Clone, Copy)]
enum Holder {
    Register(Register),
    /// A local that is not in memory, and an offset in it.
    Pieces(LocalId, u32),
    Memory(Value),
    /// Sp, and the distance of whole words from it.
    Slot(Value, i32),
}

impl Lowerer<'_, '_> {
    pub fn lvalue(&mut self, place: &Place) -> Lowering<Lvalue> {
        let Place { mut ty, order, is_unaligned, span, .. } = *place;
        let holder = match place.location {
            Location::Register(register) => Holder::Register(register),
            Location::Local(local, offset) => {
                // Any declaration of a variable may have made it secret.
                ty.qualifiers = self.tree.locals[local].ty.qualifiers.with(ty.qualifiers);
                self.holder_of(local, offset, span)
            }
            Location::Memory(ref address, offset) => {
                let address = self.value(address)?.low();
                Holder::Memory(self.builder(span).add(address, offset))
            }
            Location::Slot(distance) => match (self.written_sp(span)?, place.whole_slot()) {
                (sp, Some(_)) => Holder::Slot(sp, distance),
                (sp, None) => Holder::Memory(self.builder(span).add(sp, distance as u32)),
            },
        };
        Ok(Lvalue { holder, ty, order, is_unaligned, span })
    }

    fn holder_of(&mut self, local: LocalId, offset: u32, span: Span) -> Holder {
        if !self.tree.locals[local].is_in_memory {
            return Holder::Pieces(local, offset);
        }
        let address = self.local_address(local, span);
        Holder::Memory(self.builder(span).add(address, offset))
    }

    /// Some bytes of a local, as this type.
    pub fn local_lvalue(&mut self, local: LocalId, offset: u32, ty: impl Into<Qualified>, span: Span) -> Lvalue {
        Lvalue { holder: self.holder_of(local, offset, span), ty: ty.into(), order: None, is_unaligned: false, span }
    }

    fn mode(&self, Lvalue { ty: Qualified { qualifiers, .. }, order, is_unaligned, .. }: Lvalue) -> AccessMode {
        let (order, public) = (order.or(qualifiers.is_volatile.then_some(MemoryOrder::Volatile)), qualifiers.is_public);
        AccessMode { order, unaligned: is_unaligned, secret: self.function.attributes.secret && !public, public }
    }

    pub fn load(&mut self, lvalue: Lvalue) -> Lowering<Rvalue> {
        let (ty, mode, span) = (lvalue.ty.ty.scalar(), self.mode(lvalue), lvalue.span);
        let value = match lvalue.holder {
            Holder::Register(register) => return self.read_register(register, span).map(Rvalue::word),
            Holder::Pieces(local, offset) => return Ok(self.read_variable(self.pieces[&(local, offset)], span)),
            Holder::Memory(address) => self.arith(span).load(ty, address, mode),
            Holder::Slot(sp, distance) => {
                let mut builder = self.builder(span);
                let load = |access| builder.emit(Op::XLoad(Access { secret: mode.secret, ..access }), &[sp], 1)[0];
                Rvalue::new(ty, &slot_accesses(distance, ty, mode).map(load).collect::<Values>())
            }
        };
        if ty == Scalar::GcPtr {
            self.note_gcptr_load(value.low());
        }
        Ok(if lvalue.ty.qualifiers.is_secret { self.arith(span).classify(value) } else { value })
    }

    /// An integer is truncated or zero-extended to the width at which it is stored.
    pub fn store(&mut self, lvalue: Lvalue, value: Rvalue) -> Lowering<()> {
        let (ty, mode, span) = (lvalue.ty.ty.scalar(), self.mode(lvalue), lvalue.span);
        let is_gcptr = (value.ty == Scalar::GcPtr || ty == Scalar::GcPtr) && ty.words() == 1;
        let value = self.arith(span).resize(value, ty);
        let first = self.function.insts.next_key();
        match lvalue.holder {
            Holder::Register(register) => return self.assign_register(register, value.low(), span),
            Holder::Pieces(local, offset) => {
                self.assign_variable(self.pieces[&(local, offset)], value, span);
                return Ok(());
            }
            Holder::Memory(address) => self.arith(span).store(address, value, mode),
            Holder::Slot(sp, distance) => {
                for (access, &word) in slot_accesses(distance, ty, mode).zip(value.words()) {
                    self.builder(span).emit(Op::XStore(access), &[sp, word], 0);
                }
            }
        }
        if is_gcptr {
            self.note_gcptr_stores(first, value.low());
        }
        Ok(())
    }

    pub fn stores(&mut self, stores: &[Store], span: Span) -> Lowering<()> {
        for store in stores {
            match store {
                Store::Assign(Assignment { target, value }) | Store::Update(Assignment { target, value }) => {
                    self.make_calls_for(target).and_then(|()| self.make_calls(value))?;
                }
                Store::Copy { to, from, .. } => self.make_calls_for(to).and_then(|()| self.make_calls_for(from))?,
                Store::Clear(..) => {}
            }
        }
        stores.iter().try_for_each(|store| match store {
            Store::Assign(assignment) => self.assign(assignment, None),
            Store::Update(Assignment { target, value }) => {
                let lvalue = self.lvalue(target)?;
                self.supplied = Some(self.load(lvalue)?);
                self.value(value).and_then(|value| self.store(lvalue, value))
            }
            Store::Copy { to, from, is_plain } => self.copy(to, from, *is_plain, span),
            Store::Clear(local, bytes) => self.clear(*local, bytes, span),
        })
    }

    pub fn assign(&mut self, assignment: &Assignment, supplied: Option<Rvalue>) -> Lowering<()> {
        self.supplied = supplied;
        let lvalue = self.lvalue(&assignment.target)?;
        self.value(&assignment.value).and_then(|value| self.store(lvalue, value))
    }

    fn copy(&mut self, to: &Place, from: &Place, is_plain: bool, span: Span) -> Lowering<()> {
        let (to, from, types) = (self.lvalue(to)?, self.lvalue(from)?, &self.scope.globals.types);
        if let (Holder::Memory(target), Holder::Memory(source), true) = (to.holder, from.holder, is_plain) {
            let (size, align) = (types.size(to.ty.ty), types.align(to.ty.ty));
            self.block_prim(Prim::Memcpy, [target, source], size, align, span);
            return Ok(());
        }
        for (target, source) in leaves(types, to.ty, |_| true).into_iter().zip(leaves(types, from.ty, |_| true)) {
            let source = self.part(from, source.offset, source.ty);
            let (value, target) = (self.load(source)?, self.part(to, target.offset, target.ty));
            self.store(target, value)?;
        }
        Ok(())
    }

    fn part(&mut self, whole: Lvalue, offset: u32, ty: Qualified) -> Lvalue {
        let holder = match whole.holder {
            Holder::Pieces(local, start) => Holder::Pieces(local, start + offset),
            Holder::Memory(address) => Holder::Memory(self.builder(whole.span).add(address, offset)),
            Holder::Register(_) | Holder::Slot(..) => unreachable!("these hold only scalars"),
        };
        Lvalue { holder, ty, ..whole }
    }

    fn clear(&mut self, id: LocalId, bytes: &Range<u32>, span: Span) -> Lowering<()> {
        let local = &self.tree.locals[id];
        if let Holder::Memory(address) = self.holder_of(id, bytes.start, span) {
            let zero = self.function.constant(0);
            self.block_prim(
                Prim::Memset,
                [address, zero],
                bytes.len() as u32,
                1 << bytes.start.trailing_zeros().min(2),
                span,
            );
            return self.clear_roots(id, local.roots.iter().copied().filter(|root| bytes.contains(root)), span);
        }
        for &offset in local.pieces.range(bytes.clone()) {
            let variable = self.pieces[&(id, offset)];
            let ty = self.function.variables[variable].ty;
            let zero = Rvalue::constant(&mut self.builder(span), ty, 0);
            self.assign_variable(variable, zero, span);
        }
        Ok(())
    }

    /// A slot is a root once a gcptr has been stored in it at a constant offset, and a later store by an index keeps it so.
    pub fn clear_roots(&mut self, local: LocalId, mut offsets: impl Iterator<Item = u32>, span: Span) -> Lowering<()> {
        let null = Rvalue::constant(&mut self.builder(span), Scalar::GcPtr, 0);
        offsets.try_for_each(|offset| {
            let slot = self.local_lvalue(local, offset, Type::Plain(Scalar::GcPtr), span);
            self.store(slot, null)
        })
    }

    fn block_prim(&mut self, prim: Prim, [first, second]: [Value; 2], bytes: u32, align: u32, span: Span) {
        let arguments = [first, second, self.function.constant(bytes), self.function.constant(align.min(4))];
        let secret = self.function.attributes.secret;
        self.arith(span).prim(prim, &arguments.map(Rvalue::word), secret);
    }
}

fn slot_accesses(distance: i32, ty: Scalar, mode: AccessMode) -> impl Iterator<Item = Access> {
    (0..ty.words() as i32)
        .map(move |word| Access { public: mode.public, ..Access::word(distance.wrapping_add(4 * word)) })
}
