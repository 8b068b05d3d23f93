//! What is known of the registers, the flags and the compiler's stack slots at one point of a procedure.

use std::collections::BTreeMap;
use std::rc::Rc;

use crate::target::{Cond, Reg};

/// What a word was computed from: one bit for each core register as it was at the entry, and `SECRET`.
pub type Taint = u32;

pub const PUBLIC: Taint = 0;
pub const SECRET: Taint = 1 << 16;

/// A byte of a stack, by its distance from where that stack's pointer was at the entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Machine(i32),
    Cmm(i32),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Meaning {
    #[default]
    Unknown,
    Address(Place),
    /// Where this procedure returns to, which tells a return from a jump through a pointer.
    ReturnAddress,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Word {
    pub taint: Taint,
    pub meaning: Meaning,
}

impl Word {
    pub fn tainted(taint: Taint) -> Self {
        Self { taint, meaning: Meaning::Unknown }
    }

    pub fn plus(self, bytes: i32) -> Self {
        let meaning = match self.meaning {
            Meaning::Address(Place::Machine(at)) => Meaning::Address(Place::Machine(at.wrapping_add(bytes))),
            Meaning::Address(Place::Cmm(at)) => Meaning::Address(Place::Cmm(at.wrapping_add(bytes))),
            _ => Meaning::Unknown,
        };
        Self { meaning, ..self }
    }

    fn joined(self, other: Self) -> Self {
        let meaning = if self.meaning == other.meaning { self.meaning } else { Meaning::Unknown };
        Self { taint: self.taint | other.taint, meaning }
    }
}

/// Apart, because many instructions set some flags and keep the others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FlagTaints {
    pub sign_and_zero: Taint,
    pub carry: Taint,
    pub overflow: Taint,
}

impl FlagTaints {
    pub fn all(taint: Taint) -> Self {
        Self { sign_and_zero: taint, carry: taint, overflow: taint }
    }

    pub fn read_by(self, cond: Cond) -> Taint {
        match cond {
            Cond::Always => PUBLIC,
            Cond::Eq | Cond::Ne | Cond::Mi | Cond::Pl => self.sign_and_zero,
            Cond::Hs | Cond::Lo => self.carry,
            Cond::Vs | Cond::Vc => self.overflow,
            Cond::Hi | Cond::Ls => self.carry | self.sign_and_zero,
            Cond::Ge | Cond::Lt | Cond::Gt | Cond::Le => self.overflow | self.sign_and_zero,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct State {
    pub core: [Word; 16],
    /// s0 to s31, which may hold spills as well as floats.
    pub float: [Word; 32],
    pub flags: FlagTaints,
    pub float_flags: Taint,
    /// Shared, since most copies of a state never store. A slot that is absent is public.
    slots: Rc<BTreeMap<Place, Word>>,
}

impl State {
    /// With nothing secret, and the Cmm stack pointer this far from its value at the entry.
    pub fn at_return_point(distance: Option<i32>) -> Self {
        let mut state = Self::default();
        state.core[Reg::SP.index()].meaning = Meaning::Address(Place::Machine(0));
        if let Some(distance) = distance {
            state.core[Reg::CMM_SP.index()].meaning = Meaning::Address(Place::Cmm(distance));
        }
        state.set_slot(Place::Cmm(0), Word { taint: PUBLIC, meaning: Meaning::ReturnAddress });
        state
    }

    pub fn at_entry() -> Self {
        let mut state = Self::at_return_point(Some(0));
        for register in (0..Reg::IP.0).map(Reg) {
            state.core[register.index()].taint = register.bit().into();
        }
        state.core[Reg::LR.index()].meaning = Meaning::ReturnAddress;
        state
    }

    pub fn taint_of(&self, registers: &[Reg]) -> Taint {
        registers.iter().fold(PUBLIC, |taint, register| taint | self.core[register.index()].taint)
    }

    /// The word at an address; public unless that is a known slot.
    pub fn slot(&self, address: Word) -> Word {
        let Meaning::Address(place) = address.meaning else { return Word::default() };
        self.slots.get(&place).copied().unwrap_or_default()
    }

    pub fn set_slot(&mut self, place: Place, word: Word) {
        if word != Word::default() {
            Rc::make_mut(&mut self.slots).insert(place, word);
        } else if self.slots.contains_key(&place) {
            Rc::make_mut(&mut self.slots).remove(&place);
        }
    }

    pub fn forget_slots(&mut self) {
        self.slots = Rc::default();
    }

    pub fn join(&mut self, other: &Self) {
        for (word, &other) in self.core.iter_mut().chain(&mut self.float).zip(other.core.iter().chain(&other.float)) {
            *word = word.joined(other);
        }
        self.flags.sign_and_zero |= other.flags.sign_and_zero;
        self.flags.carry |= other.flags.carry;
        self.flags.overflow |= other.flags.overflow;
        self.float_flags |= other.float_flags;
        if self.slots != other.slots {
            let word = |state: &Self, place| state.slots.get(place).copied().unwrap_or_default();
            let places = self.slots.keys().chain(other.slots.keys());
            let joined = places.map(|place| (*place, word(self, place).joined(word(other, place))));
            self.slots = Rc::new(joined.filter(|&(_, word)| word != Word::default()).collect());
        }
    }
}
