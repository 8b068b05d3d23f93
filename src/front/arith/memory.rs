//! Typed loads and stores, and the prims on blocks of memory.

use smallvec::SmallVec;

use super::routine::Routine;
use super::{Arith, Rvalue, Scalar};
use crate::front::syntax::ast::MemoryOrder::{self, Acquire, Release, SeqCst};
use crate::ir::{Access, BlockAccesses, Op, RoutineKind, Size, SystemOp, Value, Values};

/// The most accesses into which a block prim of constant length is expanded here. Whether a secret may
/// be given to one depends on that, so it is the same at every level. The optimiser may expand more.
const MAX_PIECES: usize = 8;

#[derive(Clone, Copy, Debug, Default)]
pub struct AccessMode {
    /// `None` for a plain access.
    pub order: Option<MemoryOrder>,
    pub unaligned: bool,
    /// What is loaded is secret.
    pub secret: bool,
    /// Written `%public`.
    pub public: bool,
}

impl AccessMode {
    fn access(self, size: Size, offset: i32) -> Access {
        let (volatile, unaligned) = (self.order.is_some(), self.unaligned && size != Size::Byte);
        Access { volatile, unaligned, secret: self.secret, public: self.public, ..Access::new(size, offset) }
    }

    /// The accesses that make up one of a type.
    fn accesses(self, ty: Scalar) -> SmallVec<[Access; 2]> {
        if size_of(ty) == Size::Double && (self.order.is_none() || self.unaligned) {
            return [0, 4].map(|offset| self.access(Size::Word, offset)).into();
        }
        SmallVec::from_slice(&[self.access(size_of(ty), 0)])
    }
}

pub(super) fn size_of(ty: Scalar) -> Size {
    [Size::Byte, Size::Half, Size::Word, Size::Double][ty.bytes().ilog2() as usize]
}

fn words_in(access: Access) -> usize {
    access.size.bytes().div_ceil(4) as usize
}

/// A run of bytes that a block prim works on.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub length: Rvalue,
    pub alignment: u32,
    pub secret: bool,
}

impl Arith<'_, '_> {
    pub fn load(&mut self, ty: Scalar, address: Value, mode: AccessMode) -> Rvalue {
        self.barrier_if(mode.order == Some(SeqCst));
        let mut words = Values::new();
        for access in mode.accesses(ty) {
            words.extend(self.ir.emit(Op::Load(access), &[address], words_in(access)));
        }
        self.barrier_if(matches!(mode.order, Some(Acquire | SeqCst)));
        Rvalue::new(ty, &words)
    }

    pub fn store(&mut self, address: Value, value: Rvalue, mode: AccessMode) {
        self.barrier_if(matches!(mode.order, Some(Release | SeqCst)));
        let accesses = AccessMode { secret: false, ..mode }.accesses(value.ty);
        for (&access, words) in accesses.iter().zip(value.words().chunks(words_in(accesses[0]))) {
            self.ir.emit(Op::Store(access), &[&[address], words].concat(), 0);
        }
        self.barrier_if(mode.order == Some(SeqCst));
    }

    fn barrier_if(&mut self, needed: bool) {
        if needed {
            self.ir.emit(Op::System(SystemOp::Dmb), &[], 0);
        }
    }

    fn pieces(&self, extent: Extent) -> Option<BlockAccesses> {
        let length = u32::try_from(extent.length.as_constant(&self.ir)?).ok()?;
        BlockAccesses::new(length, extent.alignment, MAX_PIECES)
    }

    /// A C library that was built for a core with unaligned accesses makes them, whatever the firmware's own flags.
    fn block_routine(&self, name: &'static str) -> Routine {
        if self.scope.options.target.unaligned { Routine::Standard(name) } else { Routine::Own(name) }
    }

    pub(super) fn copy(&mut self, to: Rvalue, from: Rvalue, extent: Extent, may_overlap: bool) {
        if let Some(pieces) = self.pieces(extent) {
            return pieces.copy(&mut self.ir, to.low(), from.low(), may_overlap, extent.secret);
        }
        let (name, kind) = if may_overlap { ("memmove", RoutineKind::Move) } else { ("memcpy", RoutineKind::Copy) };
        self.call(self.block_routine(name), &[to, from, extent.length], Scalar::Bits32, kind);
    }

    pub(super) fn fill(&mut self, to: Rvalue, byte: Rvalue, extent: Extent) {
        if let Some(pieces) = self.pieces(extent) {
            let pattern = BlockAccesses::pattern(&mut self.ir, byte.low());
            return pieces.fill(&mut self.ir, to.low(), pattern);
        }
        self.call(self.block_routine("memset"), &[to, byte, extent.length], Scalar::Bits32, RoutineKind::Fill);
    }

    pub(super) fn compare_blocks(&mut self, a: Rvalue, b: Rvalue, extent: Extent) -> Rvalue {
        // It stops at the first difference, so how far it reads is as secret as what it reads.
        let length = if extent.secret { self.classify(extent.length) } else { extent.length };
        self.call(self.block_routine("memcmp"), &[a, b, length], Scalar::Bits32, RoutineKind::Compare)
    }
}
