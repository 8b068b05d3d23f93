//! The stores that may overlap an access, as one number and in constant time.
//!
//! Stores that cannot overlap may come in any order, so a set of stores is the sum of their hashes. A sum is kept for
//! each object, each base within an object, and each byte from a base. An access sees the objects that it may be in,
//! less the stores from its own base, plus those of them that wrote its own bytes.

use std::num::Wrapping;

use rustc_hash::FxHashMap;

use crate::backend::mir::{MemoryRef, Object};
use crate::target::{Area, Reg};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum StoreSet {
    /// Through a pointer into no known object.
    Unknown,
    /// All that such a pointer may reach.
    Addressable,
    Object(Object),
    /// At a known offset from this base.
    Base(Option<Object>, Option<Reg>),
    Byte(Option<Object>, Option<Reg>, i32),
}

#[derive(Default)]
pub struct Stores {
    pub all: u64,
    sums: FxHashMap<StoreSet, Wrapping<u64>>,
}

impl Stores {
    pub fn add(&mut self, memory_ref: &MemoryRef, store: u64) {
        self.all = self.all.wrapping_add(store);
        let own = memory_ref.object.map_or(StoreSet::Unknown, StoreSet::Object);
        let addressable = memory_ref.object.is_none_or(is_addressable).then_some(StoreSet::Addressable);
        for set in [own].into_iter().chain(addressable).chain(base(memory_ref)).chain(bytes(memory_ref)) {
            *self.sums.entry(set).or_default() += store;
        }
    }

    pub fn overlapping(&self, memory_ref: &MemoryRef) -> u64 {
        let sum = |set: StoreSet| self.sums.get(&set).copied().unwrap_or_default();
        let mut seen = match memory_ref.object {
            None => sum(StoreSet::Addressable),
            Some(object) if is_addressable(object) => sum(StoreSet::Object(object)) + sum(StoreSet::Unknown),
            Some(object) => sum(StoreSet::Object(object)),
        };
        seen -= base(memory_ref).map(sum).unwrap_or_default();
        bytes(memory_ref).map(sum).fold(seen, |seen, byte| seen + byte).0
    }
}

/// Whether a program can store in it through a pointer.
fn is_addressable(object: Object) -> bool {
    match object {
        Object::Data(_) | Object::Frame(Area::Context | Area::EntryStack) => true,
        Object::Frame(Area::Outgoing | Area::Incoming | Area::Spills) | Object::ReadOnly => false,
    }
}

fn base(memory_ref: &MemoryRef) -> Option<StoreSet> {
    memory_ref.offset.map(|_| StoreSet::Base(memory_ref.object, memory_ref.base))
}

fn bytes(&MemoryRef { object, base, offset, bytes }: &MemoryRef) -> impl Iterator<Item = StoreSet> {
    (0..bytes).filter_map(move |byte| Some(StoreSet::Byte(object, base, offset?.wrapping_add(byte.into()))))
}

#[test]
fn the_checker_and_the_scheduler_agree_on_what_may_overlap() {
    let data = [0, 1].map(|block| Object::Data(crate::ir::DataId::from_u32(block)));
    let frame = [Area::Outgoing, Area::Spills, Area::Context, Area::EntryStack, Area::Incoming].map(Object::Frame);
    let mut places = Vec::new();
    for object in data.into_iter().chain(frame).chain([Object::ReadOnly]).map(Some).chain([None]) {
        for base in [None, Some(Reg(16)), Some(Reg(17))] {
            for offset in [-4, 0, 1, 4, 8, i32::MAX, i32::MIN].map(Some).into_iter().chain([None]) {
                places.extend([1, 4, 8].map(|bytes| MemoryRef { object, base, offset, bytes }));
            }
        }
    }
    for stored in &places {
        let mut stores = Stores::default();
        stores.add(stored, 1);
        for read in &places {
            assert_eq!(stores.overlapping(read) != 0, stored.may_overlap(read), "{stored:?} and {read:?}");
        }
    }
}
