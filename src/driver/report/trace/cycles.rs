//! The modelled cycles of a traced run, less those that the tracing adds.
//!
//! A mark is a store, and an instruction that puts its address in a register. Both are known only once the store has
//! reached the device, so they are counted and then taken back.

use crate::driver::report::execution::Instruction;
use crate::target::Reg;

#[derive(Default)]
pub struct Cycles {
    pub total: u64,
    /// For each core register, the cost of the instruction that last set it, until that is taken back.
    setters: [u32; 16],
    /// The last instruction's cost, and the base of its address.
    last: (u32, Option<Reg>),
}

impl Cycles {
    pub fn note(&mut self, instruction: &Instruction, cycles: u32) {
        let timing = instruction.placed.timing;
        self.last = (cycles, timing.base());
        if let Some(setter) = self.setter(timing.result()) {
            *setter = cycles;
        }
    }

    /// The cost of the mark that the last instruction has made.
    pub fn of_mark(&mut self) -> u32 {
        let (store, base) = std::mem::take(&mut self.last);
        store + self.setter(base).map_or(0, std::mem::take)
    }

    fn setter(&mut self, register: Option<Reg>) -> Option<&mut u32> {
        self.setters.get_mut(register?.0 as usize)
    }
}
