//! Where the live values are at one point of a procedure.

use super::ValueLoc;
use crate::backend::mir::Function;
use crate::target::abi::ALLOCATABLE;
use crate::target::{Reg, registers};

/// A live value that is in no register is a constant, or is in its slot.
#[derive(Clone, Debug, Default)]
pub struct RegisterFile {
    /// By physical register. No value is in two.
    pub holder: [Option<Reg>; 16],
    /// The registers whose values have been evicted before, so that evicting them again is likely to need no store.
    pub stored: u16,
}

impl RegisterFile {
    pub fn find(&self, value: Reg) -> Option<Reg> {
        self.holder.iter().position(|&held| held == Some(value)).map(|number| Reg(number as u32))
    }

    /// Each register that is in use, with its value.
    pub fn held(&self) -> impl Iterator<Item = (Reg, Reg)> + '_ {
        registers(ALLOCATABLE).filter_map(|register| Some((register, self.holder[register.index()]?)))
    }

    pub fn free(&self) -> u16 {
        self.held().fold(ALLOCATABLE, |free, (register, _)| free & !register.bit())
    }

    pub fn put(&mut self, register: Reg, value: Reg, stored: bool) {
        self.holder[register.index()] = Some(value);
        self.stored = self.stored & !register.bit() | if stored { register.bit() } else { 0 };
    }

    pub fn release(&mut self, register: Reg) {
        self.holder[register.index()] = None;
    }

    /// Whether a live value could lose its register without a store.
    pub fn is_stored(&self, value: Reg) -> bool {
        self.find(value).is_none_or(|register| self.stored & register.bit() != 0)
    }

    pub fn locate(&self, function: &Function, value: Reg) -> ValueLoc {
        self.find(value).map_or_else(|| spill_location(function, value), ValueLoc::Register)
    }
}

/// Where a value is when it is in no register.
pub fn spill_location(function: &Function, value: Reg) -> ValueLoc {
    if function.constant(value).is_some() { ValueLoc::Rematerialised(value) } else { ValueLoc::Slot(value.0) }
}

/// The value with the highest is evicted: the furthest, leaning three to two towards one that needs no store.
pub fn eviction_priority(distance: u32, is_stored: bool) -> u64 {
    u64::from(distance) * if is_stored { 3 } else { 2 }
}
