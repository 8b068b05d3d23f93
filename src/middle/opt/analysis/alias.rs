//! Alias analysis: which accesses may touch the same bytes.
//!
//! Cmm has no types or provenance to go by, so only constant distances from known bases tell accesses apart. `W_[p]`
//! and `W_[p + 4]` are apart, and so are two blocks of data; `W_[p]` and `W_[q]` may overlap.

use std::sync::Arc;

use self::AddressBase::*;
use super::frame_use::FrameUse;
use super::patterns::split_address_offset;
use crate::ir::{
    Base, Block, DataId, Definition, Function, Globals, Inst, InstData, Op, SectionKind, StackValues, Symbol, Value,
    ValueDef,
};

/// What an address is a constant distance from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum AddressBase {
    Stack(Base),
    Context,
    Data(DataId),
    External(Symbol),
    Absolute,
    Pointer(Value),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct MemoryLocation {
    base: AddressBase,
    offset: i32,
    bytes: i32,
}

impl MemoryLocation {
    /// Its distance from Sp on entry, if it lies wholly below the return address.
    pub fn in_own_frame(self) -> Option<i32> {
        (self.base == Stack(Base::Entry) && self.offset <= -self.bytes).then_some(self.offset)
    }

    pub fn covers(self, other: Self) -> bool {
        self.base == other.base && (0..=self.bytes - other.bytes).contains(&other.offset.wrapping_sub(self.offset))
    }
}

#[derive(Clone, Copy)]
pub struct LocatedAccess {
    pub block: Block,
    pub inst: Inst,
    pub location: MemoryLocation,
    pub is_store: bool,
}

pub struct Aliases<'a> {
    globals: &'a Globals,
    pub stack: Arc<StackValues>,
    pub frame: FrameUse,
}

impl<'a> Aliases<'a> {
    pub fn new(function: &Function, globals: &'a Globals) -> Self {
        Self { globals, frame: FrameUse::of(function), stack: function.stack_values() }
    }

    /// Where a load or store goes.
    pub fn location(&self, function: &Function, inst: &InstData) -> Option<MemoryLocation> {
        let access = inst.op.access()?;
        let (pointer, step) = split_address_offset(function, inst.args[0]);
        let (base, offset) = match (self.stack.exact(pointer), function.values[pointer]) {
            (Some((base, offset)), _) => (Stack(base), offset),
            (_, ValueDef::Const(word)) => (Absolute, word as i32),
            (_, ValueDef::Address(symbol, distance)) => match self.globals.symbols[symbol].definition {
                Definition::Data { block, offset } => (Data(block), distance.wrapping_add_unsigned(offset)),
                _ => (External(symbol), distance),
            },
            (_, ValueDef::Result(inst)) if function.insts[inst].op == Op::Context => (Context, 0),
            _ => (Pointer(pointer), 0),
        };
        let offset = offset.wrapping_add_unsigned(step).wrapping_add(access.offset);
        Some(MemoryLocation { base, offset, bytes: access.size.bytes() as i32 })
    }

    /// The `wanted` accesses among some instructions. `None` if no access may move past one of the instructions, or if
    /// the search has to go on with more than `most`.
    pub fn accesses(
        &self,
        function: &Function,
        insts: impl Iterator<Item = (Block, Inst)>,
        wanted: fn(&Op) -> bool,
        most: usize,
    ) -> Option<Vec<LocatedAccess>> {
        let mut accesses = Vec::new();
        for (block, inst) in insts {
            let data = &function.insts[inst];
            if is_barrier(&data.op) || matches!(data.op, Op::Claim(_)) || accesses.len() > most {
                return None;
            }
            if wanted(&data.op)
                && let Some(location) = self.location(function, data)
            {
                accesses.push(LocatedAccess { block, inst, location, is_store: data.op.is_store() });
            }
        }
        Some(accesses)
    }

    /// Whether a store to one may change the other.
    pub fn may_overlap(&self, a: MemoryLocation, b: MemoryLocation) -> bool {
        if a.base == b.base {
            return (1 - b.bytes..a.bytes).contains(&b.offset.wrapping_sub(a.offset));
        }
        let excludes = |a: MemoryLocation, b: MemoryLocation| match (a.base, b.base) {
            (Data(block), _) if self.globals.data[block].section == SectionKind::ReadOnly => true,
            (Data(_) | Context, Data(_)) | (Context, Stack(_)) => true,
            _ => self.is_private(a),
        };
        !excludes(a, b) && !excludes(b, a)
    }

    /// Whether a load may be replaced by this stored value. A stack address or label may not: once loaded it is a
    /// plain word, and forwarding it would change what the analyses of the stack see.
    pub fn can_forward(&self, function: &Function, stored: Value) -> bool {
        !self.stack.is_address(stored) && !matches!(function.values[stored], ValueDef::Label(_))
    }

    /// Whether it is in a frame whose address never escapes.
    pub fn is_private(&self, location: MemoryLocation) -> bool {
        location.in_own_frame().is_some() && !self.frame.escapes
    }
}

/// Whether any memory may be read or written here, or its order matters.
pub fn is_barrier(op: &Op) -> bool {
    match op.access() {
        Some(access) => access.volatile,
        None => !op.is_pure() && !matches!(op, Op::Claim { .. } | Op::InStack | Op::Bind { .. }),
    }
}
