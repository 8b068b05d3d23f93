//! Runs procedures as they were and as they have become, and compares what they do.

use crate::ir::interpret::{Machine, Stop};
use crate::ir::{Function, Module, print};

pub struct Judge<'a> {
    modules: [&'a Module; 2],
    machines: [Machine<'a>; 2],
}

impl<'a> Judge<'a> {
    pub fn new(before: &'a Module, after: &'a Module) -> Self {
        Self { modules: [before, after], machines: [before, after].map(Machine::new) }
    }

    /// A tree may have no meaning on some inputs, as where a carry is 2. A procedure of the module must have one.
    pub fn compare(&mut self, before: &'a Function, after: &'a Function, inputs: &[Vec<u32>]) {
        for words in inputs {
            let old = self.machines[0].observe(before, words);
            if matches!(old.end, Err(Stop::Fault(_))) {
                assert!(self.modules[0].functions.is_empty(), "{} on {words:x?}: {old:x?}", before.name);
                continue;
            }
            let new = self.machines[1].observe(after, words);
            let is_alike = (&old.events, &old.end) == (&new.events, &new.end)
                && new.faults.iter().all(|fault| old.faults.contains(fault));
            let text = |side: usize| print::function([before, after][side], &self.modules[side].globals);
            assert!(is_alike, "on {words:x?},\n{}gives {old:x?}, but\n{}gives {new:x?}", text(0), text(1));
        }
    }
}
