//! `reserve` blocks, and the locals that are in memory. Each of those is a `reserve` that lasts to the end of the
//! procedure, so they are always the outermost.

use super::lowerer::{Lowerer, Lowering, OpenReserve, SsaVar};
use crate::base::{Diagnostic, Span};
use crate::front::arith::Rvalue;
use crate::front::check;
use crate::front::scope::Reported;
use crate::front::tree::{ExprKind, LocalId, Location, PointerUse, Reserve, ReserveId};
use crate::ir::{Op, SpMove, Value, Variable};

/// The most stack that may be reserved at one place.
const MAX_RESERVED_WORDS: u64 = 1 << 24;

impl Lowerer<'_, '_> {
    pub fn move_sp(&mut self, bytes: i32, span: Span) {
        let sp = self.get(SsaVar::Sp);
        let mut builder = self.builder(span);
        let moved = if bytes < 0 { builder.sub(sp, bytes.unsigned_abs()) } else { builder.add(sp, bytes as u32) };
        if bytes != 0 {
            builder.emit(Op::Claim(if bytes < 0 { SpMove::Down } else { SpMove::Up }), &[moved], 0);
        }
        self.set(SsaVar::Sp, moved);
    }

    /// The bytes that the open reserves take, but for the outermost `kept`.
    fn reserved_bytes(&self, kept: usize) -> u32 {
        let total = |open: &[OpenReserve]| open.last().map_or(0, |innermost| innermost.total);
        total(&self.reserves) - total(&self.reserves[..kept])
    }

    /// Raises Sp past the open reserves, but for the outermost `kept`.
    pub fn release_reserves(&mut self, kept: usize, span: Span) {
        if kept < self.reserves.len() {
            self.move_sp(self.reserved_bytes(kept) as i32, span);
        }
    }

    /// The address of an open reserve. Computed afresh from Sp, it follows every move.
    pub fn reserved_address(&mut self, depth: usize, span: Span) -> Value {
        let (sp, inner) = (self.get(SsaVar::Sp), self.reserved_bytes(depth + 1));
        self.builder(span).add(sp, inner)
    }

    pub fn local_address(&mut self, local: LocalId, span: Span) -> Value {
        match self.reserved[local].depth {
            Some(depth) => self.reserved_address(depth, span),
            None => self.undefined(),
        }
    }

    pub fn reserve_block(&mut self, reserve: &Reserve, span: Span) -> Lowering<()> {
        let bytes = reserve.words.ok_or(Reported).and_then(|(words, span)| self.reserve_size(words, "`reserve`", span));
        let pointer =
            match reserve.pointer.as_ref().map(|assignment| (&assignment.target.location, &assignment.value.kind)) {
                Some((&Location::Local(local, offset), ExprKind::Supplied)) => {
                    self.pieces.get(&(local, offset)).copied()
                }
                _ => None,
            };
        let bind = |this: &mut Self, sp| reserve.pointer.as_ref().map_or(Ok(()), |it| this.assign(it, Some(sp)));
        let bound = self.open_reserve(
            (reserve.id, pointer, reserve.pointer_use),
            bytes.unwrap_or(0),
            [span, reserve.span],
            bind,
        );
        self.statements(&reserve.body.statements);
        let innermost = self.reserves.len() - 1;
        self.facts.reserves[self.reserves[innermost].index].insts.end = self.function.insts.next_key();
        self.release_reserves(innermost, reserve.body.end);
        self.reserves.pop();
        bytes.and(bound)
    }

    pub fn allocate(&mut self, id: LocalId, reserve: ReserveId, span: Span) -> Lowering<()> {
        let (local, pointer) = (&self.tree.locals[id], self.reserved[id].pointer);
        let words = self.scope.globals.types.size(local.ty.ty).div_ceil(4);
        let bytes = self.reserve_size(words.into(), "locals and `reserve`", span);
        let bind = |this: &mut Self, sp| {
            pointer.into_iter().for_each(|pointer| this.assign_variable(pointer, sp, span));
            Ok(())
        };
        self.open_reserve((reserve, pointer, PointerUse::Fixed), bytes.unwrap_or(0), [span; 2], bind)?;
        self.reserved[id].depth = Some(self.reserves.len() - 1);
        bytes?;
        self.facts.reserves.last_mut().into_iter().for_each(|reserve| reserve.roots.clone_from(&local.roots));
        match self.reserved[id].argument {
            Some(argument) => {
                let whole = self.local_lvalue(id, 0, local.ty, span);
                self.store(whole, argument)
            }
            None => self.clear_roots(id, local.roots.iter().copied(), span),
        }
    }

    /// `bind` gives the pointer its address. The spans are the statement's and the pointer's.
    fn open_reserve(
        &mut self,
        (id, pointer, pointer_use): (ReserveId, Option<Variable>, PointerUse),
        bytes: u32,
        [span, pointer_span]: [Span; 2],
        bind: impl FnOnce(&mut Self, Rvalue) -> Lowering<()>,
    ) -> Lowering<()> {
        let above = self.get(SsaVar::Sp);
        self.builder(span).emit(Op::Claim(SpMove::Reserve), &[above], 0);
        self.move_sp(-(bytes as i32), span);
        let (sp, first) = (self.get(SsaVar::Sp), self.function.insts.next_key());
        let (index, total) = (self.facts.reserves.len(), self.reserved_bytes(0) + bytes);
        // It is open before the pointer is assigned, which may be a local that is found from Sp.
        self.reserves.push(OpenReserve { id, index, total, pointer, pointer_use });
        self.facts.reserves.push(check::Reserve {
            bind: None,
            bytes,
            roots: Vec::new(),
            insts: first..first,
            span: pointer_span,
        });
        let bound = bind(self, Rvalue::word(sp));
        let (start, facts) = (self.function.insts.next_key(), &mut self.facts.reserves[index]);
        if pointer.is_some() && first != start {
            (facts.bind, facts.insts) = (Some(first), start..start);
        }
        bound
    }

    /// Ends those of the locals.
    pub fn close_reserves(&mut self) {
        for reserve in self.reserves.drain(..) {
            self.facts.reserves[reserve.index].insts.end = self.function.insts.next_key();
        }
    }

    fn reserve_size(&mut self, words: u64, what: &str, span: Span) -> Lowering<u32> {
        if words.saturating_add((self.reserved_bytes(0) / 4).into()) > MAX_RESERVED_WORDS {
            let message = format!("{what} can take up to {MAX_RESERVED_WORDS} words, but this is {words}");
            return self.fail(Diagnostic::error(span, message));
        }
        Ok(4 * words as u32)
    }
}
