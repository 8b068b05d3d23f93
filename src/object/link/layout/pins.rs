//! The sections that must be at certain addresses: the program's, the vector table and the guards.

use super::guards::{KINETIS_FIELD, LPC_READ_PROTECTION};
use super::overflow::Overflow;
use super::{Planner, WORD};
use crate::base::{Diagnostic, Span};
use crate::object::asm::{Section, Storage};
use crate::object::elf::LoadedSection;
use crate::object::link::space::{Pinned, Space, overlap};
use crate::object::link::vectors::Vectors;
use crate::target::chip::{Home, MemoryKind, Placement};

impl Planner<'_> {
    fn name_and_span(&self, index: usize) -> (&str, Span) {
        let section = &self.program.sections[index];
        (&section.name, section.request.map_or(Span::default(), |request| request.span))
    }

    /// The bytes that a pinned section takes.
    fn pinned_size(&self, index: usize) -> u32 {
        let is_in_ram = self.placements.get(index).is_some_and(|it| it.kind == MemoryKind::Ram);
        self.program.sections[index].size.next_multiple_of(if is_in_ram { WORD } else { 1 })
    }

    fn pin(&mut self, index: usize, address: u64) {
        let size = self.pinned_size(index);
        self.addresses[index] = address as u32;
        self.pinned.push(Pinned { bytes: address..address + u64::from(size), section: index });
        match self.placements.get(index) {
            Some(Placement { kind: MemoryKind::Ram, .. }) => {
                let Section { name, storage, .. } = &self.program.sections[index];
                self.other_ram.push(LoadedSection::new(name, *storage, vec![index], address as u32, size));
            }
            _ => self.in_flash.push(index),
        }
    }

    pub(super) fn pin_to_addresses(&mut self) {
        for index in 0..self.placements.len() {
            let Home::Fixed(address, memory) = self.placements[index].home else { continue };
            self.pin(index, address.into());
            let over = (u64::from(address) + u64::from(self.pinned_size(index))).saturating_sub(memory.end().into());
            if over > 0 {
                let (name, span) = self.name_and_span(index);
                let message = format!("`{name}` runs {over} bytes past the end of its memory, at {:#x}", memory.end());
                self.diagnostics.push(Diagnostic::error(span, message));
            }
        }
        let mut ascending = Vec::from_iter(self.pinned.iter().filter(|it| !it.bytes.is_empty()));
        ascending.sort_by_key(|it| it.bytes.start);
        let clashes = ascending.windows(2).filter(|pair| overlap(&pair[0].bytes, &pair[1].bytes)).map(|pair| {
            let [(first, first_span), (second, span)] = [pair[0], pair[1]].map(|it| self.name_and_span(it.section));
            let error = Diagnostic::error(span, format!("`{second}` overlaps `{first}`"));
            error.related(first_span, format!("this one ends at {:#x}", pair[0].bytes.end))
        });
        let clashes: Vec<Diagnostic> = clashes.collect();
        self.diagnostics.extend(clashes);
    }

    /// A region has its sections from its start, in the order of the script's patterns and then of the source.
    pub(super) fn pin_to_regions(&mut self) {
        for (number, region) in self.chip.regions.iter().enumerate() {
            let mut members = self.sections_where(|_, placement| placement.home == Home::Region(number));
            members.sort_by_key(|&index| {
                let (name, span) = self.name_and_span(index);
                (self.chip.rule_for(name), span)
            });
            let mut space = Space::new(region.extent, &self.pinned);
            for &index in &members {
                let least_align = if region.kind == Some(MemoryKind::Ram) { WORD } else { 1 };
                let address = space.take(self.pinned_size(index), self.program.sections[index].align.max(least_align));
                self.pin(index, address);
            }
            let overflow = Overflow { name: &region.names[0], memory: region.extent, end: space.end, option: None };
            self.diagnostics.extend(overflow.error(self.program, &members, []));
        }
    }

    /// The vector table and the guards. Gives the end of the last guard.
    pub(super) fn pin_table(&mut self, vectors: &Vectors) -> u64 {
        let guards_kinetis = KINETIS_FIELD.applies_to(self.chip) && !vectors.needs(&KINETIS_FIELD.range());
        for own in &self.pinned {
            let (name, span) = self.name_and_span(own.section);
            let has_bytes = self.program.sections[own.section].storage != Storage::Bss;
            let runs_over = (guards_kinetis && KINETIS_FIELD.is_run_over_by(own, has_bytes)).then(|| {
                let message = format!("`{name}` runs over 0x400, where a Kinetis has its security settings");
                Diagnostic::warning(span, message).note("the wrong bytes there lock such a chip for good")
            });
            let objection = vectors.objection_to(own, name, span);
            self.diagnostics.extend(objection.into_iter().chain(runs_over));
        }
        let as_sections =
            |runs: Vec<(u64, Vec<u8>)>| runs.into_iter().map(|(at, bytes)| (at, Section::of_data(bytes, 1))).collect();
        if guards_kinetis {
            self.pin_made(as_sections(KINETIS_FIELD.remainder(&self.pinned)));
        }
        self.pin_made(vectors.sections(&self.pinned));
        if LPC_READ_PROTECTION.applies_to(self.chip) {
            self.pin_made(as_sections(LPC_READ_PROTECTION.remainder(&self.pinned)));
        }
        let made = self.pinned.iter().filter(|it| it.section >= self.placements.len());
        made.map(|it| it.bytes.end).max().unwrap_or(0)
    }

    fn pin_made(&mut self, sections: Vec<(u64, Section)>) {
        for (address, section) in sections {
            let index = self.add_section(section);
            self.pin(index, address);
        }
    }
}
