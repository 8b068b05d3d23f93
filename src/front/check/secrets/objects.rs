//! Abstract objects, and the points-to sets that are made of them.

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::graph::Node;
use crate::ir::{DataId, Definition, Globals, SectionKind, Symbol};

/// Memory that is told apart from all other.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum MemObject {
    /// Any read-only data or code.
    ReadOnly,
    /// Read-only data that holds addresses, all of them of read-only memory too.
    ReadOnlyTable,
    /// Read-only data that holds an address of other memory.
    Descriptor,
    Data(DataId),
    /// The frame of the procedure at this position.
    Frame(usize),
    /// An allocation site, by the result of its call.
    Heap(Node),
    External(Symbol),
    /// What constant addresses lead to.
    Absolute,
    /// What a caller outside the program passes to the procedure at this position.
    Outside(usize),
}

/// Where chips have memory that can be written, for a table that holds such an address as a number.
const RAM: std::ops::Range<u32> = 0x1000_0000..0xe000_0000;

impl MemObject {
    pub fn of_block(globals: &Globals, id: DataId) -> Self {
        let is_read_only = |id: DataId| match &globals.data[id].section {
            SectionKind::ReadOnly | SectionKind::Text => true,
            SectionKind::Named(name) => name == ".rodata" || name.starts_with(".rodata."),
            SectionKind::Data | SectionKind::Bss => false,
        };
        let names_read_only = |symbol: Symbol| match globals.symbols[symbol].definition {
            Definition::Data { block, .. } => is_read_only(block),
            definition => definition == Definition::Procedure,
        };
        let block = &globals.data[id];
        let mut words = block.bytes.chunks_exact(4).map(|it| u32::from_le_bytes([it[0], it[1], it[2], it[3]]));
        if !is_read_only(id) {
            MemObject::Data(id)
        } else if block.addresses.iter().any(|address| !names_read_only(address.symbol)) {
            MemObject::Descriptor
        } else if block.addresses.is_empty() || words.any(|word| RAM.contains(&word)) {
            MemObject::ReadOnly
        } else {
            MemObject::ReadOnlyTable
        }
    }

    pub fn is_read_only(self) -> bool {
        matches!(self, MemObject::ReadOnly | MemObject::ReadOnlyTable | MemObject::Descriptor)
    }
}

/// A procedure's *formal pointers* are numbered: its parameters, of which the last ones share a number, and then Sp.
pub const CALLERS_STACK: usize = 19;

pub fn formal_number(param: usize) -> usize {
    param.min(CALLERS_STACK - 1)
}

/// In `Pointees::symbolic`: any escaped object.
const UNKNOWN: u32 = 1 << 31;

/// A value that may point into more objects lets the rest escape.
const MOST_OBJECTS: usize = 16;

/// A points-to set.
#[derive(Clone, Default)]
pub struct Pointees {
    pub objects: SmallVec<[MemObject; 1]>,
    /// A bit for each formal pointer, which stands for whatever the caller passes, and `UNKNOWN`.
    symbolic: u32,
    /// The same bits for the terms of a sum that were taken for indices. In `tag + p - table`, `tag` looks like an
    /// index until `table` is subtracted.
    indices: u32,
}

impl Pointees {
    pub fn unknown() -> Self {
        Self { symbolic: UNKNOWN, ..Self::default() }
    }

    pub fn of(object: MemObject) -> Self {
        Self { objects: [object].into(), ..Self::default() }
    }

    pub fn formal(number: usize) -> Self {
        Self { symbolic: 1 << number, ..Self::default() }
    }

    /// All that Sp leads to in the procedure at a position.
    pub fn stack(position: usize) -> Self {
        Self { symbolic: 1 << CALLERS_STACK, ..Self::of(MemObject::Frame(position)) }
    }

    pub fn formals(&self) -> impl Iterator<Item = usize> {
        (0..=CALLERS_STACK).filter(|number| self.symbolic >> number & 1 != 0)
    }

    pub fn has_formals(&self) -> bool {
        self.symbolic & !UNKNOWN != 0
    }

    pub fn is_unknown(&self) -> bool {
        self.symbolic & UNKNOWN != 0
    }

    /// Whether it may point into more than its `objects`.
    pub fn is_symbolic(&self) -> bool {
        self.symbolic != 0
    }

    pub fn is_empty(&self) -> bool {
        !self.is_symbolic() && self.objects.is_empty()
    }

    /// Whether it may point into writable memory, whatever the caller passes.
    pub fn has_writable(&self) -> bool {
        self.is_unknown() || self.objects.iter().any(|object| !object.is_read_only())
    }

    pub fn only_formals(&self) -> Self {
        Self { symbolic: self.symbolic & !UNKNOWN, ..Self::default() }
    }

    pub fn with_index(mut self, index: &Self) -> Self {
        self.indices |= index.symbolic | index.indices | if index.has_writable() { UNKNOWN } else { 0 };
        self
    }

    /// For a sum whose base may have been cancelled, so that an index may be the real address.
    pub fn rebased(self) -> Self {
        Self { symbolic: self.symbolic | self.indices, ..self }
    }

    pub fn union(mut self, other: &Self) -> Self {
        self.symbolic |= other.symbolic;
        self.indices |= other.indices;
        for object in &other.objects {
            if !self.objects.contains(object) {
                self.objects.push(*object);
            }
        }
        self
    }

    /// Adds a set, of which the objects that find no room escape. Gives whether this one has grown.
    pub fn merge(&mut self, other: &Self, escaped: &mut FxHashSet<MemObject>) -> bool {
        let before = (self.symbolic, self.indices, self.objects.len());
        *self = std::mem::take(self).union(other);
        if self.objects.len() > MOST_OBJECTS {
            escaped.extend(self.objects.drain(MOST_OBJECTS..));
            self.symbolic |= UNKNOWN;
        }
        before != (self.symbolic, self.indices, self.objects.len())
    }

    /// A callee's set as its caller sees it, given what each of its formal pointers stands for in the call.
    pub fn instantiate<'a>(&self, callee: usize, actuals: impl Iterator<Item = (usize, &'a Self)>) -> Self {
        let used = actuals.filter(|(number, _)| self.symbolic >> number & 1 != 0);
        used.fold(Self::default(), |all, (_, actual)| all.union(actual)).union(&Self {
            // The callee's frame is gone when it returns.
            objects: self.objects.iter().copied().filter(|&object| object != MemObject::Frame(callee)).collect(),
            symbolic: self.symbolic & UNKNOWN,
            indices: if self.indices == 0 { 0 } else { UNKNOWN },
        })
    }
}
