//! The main RAM: the machine stack, the variables, any code, and the heap.

use std::ops::Range;

use super::overflow::Overflow;
use super::{Planner, WORD};
use crate::object::asm::{Section, Storage};
use crate::object::elf::LoadedSection;
use crate::object::link::space::{bytes_of, gaps};
use crate::target::chip::MemoryKind;

/// The runtime's marks at the two ends of a heap, and one block. With less it could not even report a lack of memory.
const LEAST_HEAP: u32 = 24;

/// What start-up's own code knows of.
pub struct Ram {
    pub stack: Range<u64>,
    pub data: LoadedSection,
    pub bss: LoadedSection,
    pub heap: Range<u64>,
}

/// What follows the machine stack, upwards, and whether start-up leaves it alone.
const RUNS: [(&str, Storage, bool); 4] = [
    (".data", Storage::Data, false),
    (".bss", Storage::Bss, false),
    (".noinit", Storage::Bss, true),
    (".ramfunc", Storage::Code, false),
];

impl Planner<'_> {
    /// The machine stack and the variables go to the first stretch of RAM that holds them, and the heap to the largest
    /// that is left from there on.
    pub(super) fn fill_ram(&mut self, machine_stack: u32) -> Option<Ram> {
        let memories = [self.chip.ram].into_iter().chain(self.chip.external_ram);
        let in_memory = |memory| gaps(bytes_of(memory), &self.pinned).into_iter().map(move |gap| (memory, gap));
        let mut stretches = Vec::from_iter(memories.flat_map(in_memory));
        // If sections take all of RAM, this one tells how much is lacking.
        stretches.push((self.chip.ram, self.chip.ram.end().into()..self.chip.ram.end().into()));
        stretches.iter_mut().for_each(|(_, gap)| *gap = gap.start.next_multiple_of(8)..gap.end & !7);

        let mut lacks = Vec::new();
        for (position, (memory, stretch)) in stretches.iter().enumerate() {
            let stack = stretch.start..stretch.start + u64::from(machine_stack).next_multiple_of(8);
            let mut next = stack.end;
            let [data, bss, noinit, code] = RUNS.map(|run| self.lay_out_run(run, &mut next));
            let rest = next.next_multiple_of(8)..stretch.end;
            let lack = (rest.start + u64::from(LEAST_HEAP)).saturating_sub(rest.end);
            if lack == 0 {
                let later = stretches[position + 1..].iter().map(|(_, gap)| gap.clone());
                let heap = later.chain([rest]).max_by_key(|gap| gap.end.saturating_sub(gap.start))?;
                self.other_ram.extend([noinit, code]);
                return Some(Ram { stack, data, bss, heap });
            }
            lacks.push((lack, *memory));
        }
        let (lack, memory) = lacks.into_iter().min_by_key(|it| it.0)?;
        let overflow = Overflow { name: "RAM", memory, end: u64::from(memory.end()) + lack, option: Some("--ram") };
        let variables = self.sections_where(|_, at| at.kind == MemoryKind::Ram);
        let others = [(machine_stack, "the machine stack"), (LEAST_HEAP, "the least heap")];
        self.diagnostics.extend(overflow.error(self.program, &variables, others));
        None
    }

    /// From `next`, which it moves on.
    fn lay_out_run(&mut self, (name, storage, is_noinit): (&str, Storage, bool), next: &mut u64) -> LoadedSection {
        // Constants that a script puts in RAM are copied as data is.
        let stored_as = |it: &Section| if it.storage == Storage::ReadOnly { Storage::Data } else { it.storage };
        let members =
            self.main_sections(MemoryKind::Ram, |it, at| (stored_as(it), at.is_noinit) == (storage, is_noinit));
        let start = *next;
        for &index in &members {
            *next = next.next_multiple_of(self.program.sections[index].align.into());
            self.addresses[index] = *next as u32;
            *next += u64::from(self.program.sections[index].size);
        }
        *next = next.next_multiple_of(WORD.into());
        LoadedSection::new(name, storage, members, start as u32, (*next - start) as u32)
    }
}
