//! What is known of memory across a whole module: where the addresses of data go, and what each procedure touches.
//!
//! The optimiser's `effects` pass finds these facts. A pass over one procedure keeps them true. A pass over the module
//! may change signatures, so the facts are dropped before each.

use std::ops::{BitOr, BitOrAssign};

use cranelift_entity::SecondaryMap;

use super::Symbol;

macro_rules! bit_set {
    ($name:ident) => {
        impl $name {
            pub const NONE: Self = Self(0);

            pub fn intersects(self, other: Self) -> bool {
                self.0 & other.0 != 0
            }

            pub fn without(self, other: Self) -> Self {
                Self(self.0 & !other.0)
            }
        }

        impl BitOr for $name {
            type Output = Self;

            fn bitor(self, other: Self) -> Self {
                Self(self.0 | other.0)
            }
        }

        impl BitOrAssign for $name {
            fn bitor_assign(&mut self, other: Self) {
                self.0 |= other.0;
            }
        }
    };
}

/// The addresses that a value may be computed from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Sources(u64);
bit_set!(Sources);

impl Sources {
    /// An absolute address, or another object's symbol.
    pub const OUTSIDE: Self = Self(1);
    pub const PARAMETERS: Self = Self(2);
    /// A word that is loaded, or that a call gives.
    pub const LOADED: Self = Self(4);
    /// The three above.
    pub const FOREIGN: Self = Self(7);
    pub const FRAME: Self = Self(8);
    pub const CONTEXT: Self = Self(16);
    pub const ALL: Self = Self(u64::MAX);

    /// The block of data with this index. Blocks share the remaining bits, which only costs precision.
    pub fn data(index: u32) -> Self {
        let first = Self::CONTEXT.0.ilog2() + 1;
        Self(1 << (first + index % (u64::BITS - first)))
    }
}

/// A part of memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Reach {
    /// It is what these addresses lead to.
    pub sources: Sources,
    /// The foreign addresses that may lead into it too.
    pub seen_by: Sources,
}

impl Reach {
    pub const ANYTHING: Self = Self { sources: Sources::ALL, seen_by: Sources::NONE };

    /// What any address that is computed from these may lead to.
    pub fn unbounded(sources: Sources) -> Self {
        Self { sources: sources | Sources::OUTSIDE, seen_by: Sources::NONE }
    }

    pub fn is_unbounded(self) -> bool {
        self.sources.intersects(Sources::OUTSIDE)
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.sources.intersects(other.sources | other.seen_by) || other.sources.intersects(self.seen_by)
    }
}

impl BitOrAssign for Reach {
    fn bitor_assign(&mut self, other: Self) {
        self.sources |= other.sources;
        self.seen_by |= other.seen_by;
    }
}

/// What may be done with a value, or with anything that is computed from it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PointerUse(u16);
bit_set!(PointerUse);

impl PointerUse {
    pub const READ: Self = Self(1);
    pub const WRITTEN: Self = Self(2);
    /// It is an argument of a known procedure.
    pub const PASSED: Self = Self(4);
    pub const RETURNED: Self = Self(8);
    /// It is stored, or given to unknown code, after which anything may be done.
    pub const ESCAPES: Self = Self(16);

    /// The upper half has the same flags, for the words that are loaded through the value at any depth.
    const HALF: u32 = 8;

    /// The use of an address from which a word of this use is loaded.
    pub fn as_contents(self) -> Self {
        Self(self.0 << Self::HALF | self.0 >> Self::HALF << Self::HALF)
    }

    /// The use of a word that is held at an address of this use.
    pub fn of_contents(self) -> Self {
        let contents = Self(self.0 >> Self::HALF);
        if (self | contents).intersects(Self::ESCAPES | Self::RETURNED) {
            return Self::ESCAPES;
        }
        contents | contents.as_contents()
    }
}

/// What a call of a Cmm procedure does.
#[derive(Clone, Debug)]
pub struct Effects {
    /// For each argument word.
    pub parameters: Vec<PointerUse>,
    /// In these two, `PARAMETERS` stands for the arguments that are used so, and `FRAME` for the caller's slots.
    pub reads: Reach,
    pub writes: Reach,
    /// It will probably need no frame, and so leave some registers alone.
    pub is_leaf: bool,
}

/// The default knows nothing.
#[derive(Clone, Debug, Default)]
pub struct MemoryFacts {
    pub effects: SecondaryMap<Symbol, Option<Effects>>,
    /// By the index of a block of data, the foreign addresses that may lead into it.
    pub seen_by: Option<Vec<Sources>>,
}
