//! Which accesses may touch the same bytes.
//!
//! Cmm has no types or provenance to go by, so only constant distances from known bases tell accesses apart.

use crate::ir::cfg::Cfg;
use crate::ir::stack_values::{self, StackValues};
use crate::ir::{DataId, Definition, Function, Globals, InstData, Op, SectionKind, Symbol, Value, ValueDef};
use crate::middle::opt::edit::strip_offset;
use crate::middle::opt::frame::FrameUse;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Base {
    Stack(stack_values::Base),
    Context,
    Data(DataId),
    External(Symbol),
    Absolute,
    Pointer(Value),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Location {
    base: Base,
    offset: i32,
    bytes: i32,
}

impl Location {
    /// Its distance from Sp on entry, if it lies wholly below the return address.
    pub fn in_own_frame(self) -> Option<i32> {
        (self.base == Base::Stack(stack_values::Base::Entry) && self.offset <= -self.bytes).then_some(self.offset)
    }

    pub fn covers(self, other: Self) -> bool {
        self.base == other.base && (0..=self.bytes - other.bytes).contains(&other.offset.wrapping_sub(self.offset))
    }
}

pub struct Aliases<'a> {
    globals: &'a Globals,
    pub stack: StackValues,
    pub frame: FrameUse,
}

impl<'a> Aliases<'a> {
    pub fn new(function: &Function, cfg: &Cfg, globals: &'a Globals) -> Self {
        let stack = StackValues::new(function, cfg);
        Self { globals, frame: FrameUse::new(function, cfg, &stack), stack }
    }

    /// Where a load or store goes.
    pub fn location(&self, function: &Function, inst: &InstData) -> Option<Location> {
        let access = inst.op.access()?;
        let (pointer, step) = strip_offset(function, inst.args[0]);
        let (base, offset) = match (self.stack.exact(pointer), function.values[pointer]) {
            (Some((base, offset)), _) => (Base::Stack(base), offset),
            (_, ValueDef::Const(word)) => (Base::Absolute, word as i32),
            (_, ValueDef::Address(symbol, distance)) => match self.globals.symbols[symbol].definition {
                Definition::Data { block, offset } => (Base::Data(block), distance.wrapping_add_unsigned(offset)),
                _ => (Base::External(symbol), distance),
            },
            (_, ValueDef::Result(inst)) if function.insts[inst].op == Op::Context => (Base::Context, 0),
            _ => (Base::Pointer(pointer), 0),
        };
        let offset = offset.wrapping_add_unsigned(step).wrapping_add(access.offset);
        Some(Location { base, offset, bytes: access.size.bytes() as i32 })
    }

    /// Whether a store to one may change the other.
    pub fn may_overlap(&self, a: Location, b: Location) -> bool {
        if a.base == b.base {
            return (1 - b.bytes..a.bytes).contains(&b.offset.wrapping_sub(a.offset));
        }
        let excludes = |a: Location, b: Location| match (a.base, b.base) {
            (Base::Data(block), _) if self.globals.data[block].section == SectionKind::ReadOnly => true,
            (Base::Data(_) | Base::Context, Base::Data(_)) | (Base::Context, Base::Stack(_)) => true,
            _ => self.is_private(a),
        };
        !excludes(a, b) && !excludes(b, a)
    }

    /// An address that has been through memory is a plain word, which the stack's analyses must not follow.
    pub fn can_forward(&self, function: &Function, stored: Value) -> bool {
        self.stack.place(stored).is_none() && !matches!(function.values[stored], ValueDef::Label(_))
    }

    /// Whether no pointer can lead to it.
    pub fn is_private(&self, location: Location) -> bool {
        location.in_own_frame().is_some() && !self.frame.leaks
    }
}

/// Whether any memory may be read or written here, or its order matters.
pub fn is_barrier(op: &Op) -> bool {
    match op.access() {
        Some(access) => access.volatile,
        None => !op.is_pure() && !matches!(op, Op::Claim { .. } | Op::InStack | Op::Bind { .. }),
    }
}
