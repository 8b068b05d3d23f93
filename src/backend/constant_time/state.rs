//! What is known of the registers, the flags and the compiler's stack slots at one point of a procedure.

use std::collections::BTreeMap;
use std::rc::Rc;

use crate::backend::code::StackPosition;
use crate::ir::dataflow::Lattice;
use crate::target::{Cond, Reg};

/// What a word was computed from: one bit for each core register as it was at the entry, and `SECRET`.
pub type Taint = u32;

pub const PUBLIC: Taint = 0;
pub const SECRET: Taint = 1 << 16;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Meaning {
    #[default]
    Unknown,
    Address(StackPosition),
    /// Where this procedure returns to, which tells a return from a jump through a pointer.
    ReturnAddress,
}

/// What is known of a word in a register or a slot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tagged {
    pub taint: Taint,
    pub meaning: Meaning,
}

impl Tagged {
    pub fn tainted(taint: Taint) -> Self {
        Self { taint, meaning: Meaning::Unknown }
    }

    pub fn plus(self, bytes: i32) -> Self {
        let Meaning::Address(address) = self.meaning else { return Self::tainted(self.taint) };
        Self { meaning: Meaning::Address(address.plus(bytes)), ..self }
    }

    fn joined(self, other: Self) -> Self {
        let meaning = if self.meaning == other.meaning { self.meaning } else { Meaning::Unknown };
        Self { taint: self.taint | other.taint, meaning }
    }
}

/// Each flag has a taint of its own, because many instructions set some flags and keep the others.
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
pub struct TaintState {
    pub core: [Tagged; 16],
    /// s0 to s31, which may hold spills as well as floats.
    pub float: [Tagged; 32],
    pub flags: FlagTaints,
    pub float_flags: Taint,
    /// Shared, since most copies of a state never store. A slot that is absent is public.
    slots: Rc<BTreeMap<StackPosition, Tagged>>,
}

impl TaintState {
    /// With nothing secret, and the Cmm stack pointer this far from its value at the entry.
    pub fn at_return_point(distance: Option<i32>) -> Self {
        let mut state = Self::default();
        state.core[Reg::SP.index()].meaning = Meaning::Address(StackPosition::Machine(0));
        if let Some(distance) = distance {
            state.core[Reg::CMM_SP.index()].meaning = Meaning::Address(StackPosition::Cmm(distance));
        }
        state.set_slot(StackPosition::Cmm(0), Tagged { taint: PUBLIC, meaning: Meaning::ReturnAddress });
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
    pub fn slot(&self, address: Tagged) -> Tagged {
        let Meaning::Address(slot) = address.meaning else { return Tagged::default() };
        self.slots.get(&slot).copied().unwrap_or_default()
    }

    pub fn set_slot(&mut self, slot: StackPosition, word: Tagged) {
        if word != Tagged::default() {
            Rc::make_mut(&mut self.slots).insert(slot, word);
        } else if self.slots.contains_key(&slot) {
            Rc::make_mut(&mut self.slots).remove(&slot);
        }
    }

    pub fn forget_slots(&mut self) {
        self.slots = Rc::default();
    }
}

impl Lattice for TaintState {
    fn join(&mut self, other: &Self) -> bool {
        let before = self.clone();
        for (word, &other) in self.core.iter_mut().chain(&mut self.float).zip(other.core.iter().chain(&other.float)) {
            *word = word.joined(other);
        }
        self.flags.sign_and_zero |= other.flags.sign_and_zero;
        self.flags.carry |= other.flags.carry;
        self.flags.overflow |= other.flags.overflow;
        self.float_flags |= other.float_flags;
        if self.slots != other.slots {
            let word = |state: &Self, slot| state.slots.get(slot).copied().unwrap_or_default();
            let slots = self.slots.keys().chain(other.slots.keys());
            let joined = slots.map(|slot| (*slot, word(self, slot).joined(word(other, slot))));
            self.slots = Rc::new(joined.filter(|&(_, word)| word != Tagged::default()).collect());
        }
        *self != before
    }
}
