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

impl Planner<'_> {
    /// The machine stack and the variables go to the first stretch of RAM that holds them, and the heap to the largest
    /// that is left from there on.
    pub(super) fn fill_ram(&mut self, machine_stack: u32) -> Option<Ram> {
        let memories = [self.chip.ram].into_iter().chain(self.chip.external_ram);
        let stretches = Vec::from_iter(memories.flat_map(|memory| gaps(bytes_of(memory), &self.pinned)));
        let kinds = [
            (".data", Storage::Data, false),
            (".bss", Storage::Bss, false),
            (".noinit", Storage::Bss, true),
            (".ramfunc", Storage::Code, false),
        ];
        let runs = kinds.map(|(name, storage, is_noinit)| {
            // Constants that a script puts in RAM are copied as data is.
            let stored_as =
                |section: &Section| if section.storage == Storage::ReadOnly { Storage::Data } else { section.storage };
            (
                name,
                storage,
                self.main_sections(MemoryKind::Ram, |it, at| (stored_as(it), at.is_noinit) == (storage, is_noinit)),
            )
        });
        let mut least_lack = Overflow { name: "RAM", memory: self.chip.ram, end: u64::MAX, option: Some("--ram") };
        for (position, stretch) in stretches.iter().enumerate() {
            let bottom = stretch.start.next_multiple_of(8);
            let stack = bottom..bottom + u64::from(machine_stack).next_multiple_of(8);
            let mut next = stack.end;
            let [data, bss, noinit, code] = runs.clone().map(|(name, storage, members)| {
                let start = next;
                for &index in &members {
                    next = next.next_multiple_of(self.program.sections[index].align.into());
                    self.addresses[index] = next as u32;
                    next += u64::from(self.program.sections[index].size);
                }
                next = next.next_multiple_of(WORD.into());
                LoadedSection::new(name, storage, members, start as u32, (next - start) as u32)
            });
            let rest = next.next_multiple_of(8)..stretch.end;
            let lack = (rest.start + u64::from(LEAST_HEAP)).saturating_sub(rest.end & !7);
            if lack == 0 {
                let later = stretches[position + 1..].iter().map(|it| it.start.next_multiple_of(8)..it.end);
                let heap =
                    later.fold(
                        rest,
                        |best, it| if it.end.saturating_sub(it.start) > best.end - best.start { it } else { best },
                    );
                self.other_ram.extend([noinit, code]);
                return Some(Ram { stack, data, bss, heap: heap.start..heap.end & !7 });
            }
            let memory = self.chip.external_ram.filter(|it| it.contains(stretch.start as u32)).unwrap_or(self.chip.ram);
            if lack < least_lack.end - u64::from(least_lack.memory.end()) {
                (least_lack.memory, least_lack.end) = (memory, u64::from(memory.end()) + lack);
            }
        }
        if stretches.is_empty() {
            least_lack.end = u64::from(self.chip.ram.end()) + u64::from(machine_stack) + u64::from(LEAST_HEAP);
        }
        let others = [(machine_stack, "the machine stack"), (LEAST_HEAP, "the least heap")];
        self.diagnostics.extend(least_lack.error(
            self.program,
            &self.sections_where(|_, at| at.kind == MemoryKind::Ram),
            others,
        ));
        None
    }
}
