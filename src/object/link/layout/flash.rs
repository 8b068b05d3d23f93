//! The main flash: code, constants and the first contents of RAM, around all that is pinned there.

use std::ops::Range;

use super::overflow::Overflow;
use super::{Planner, SMALL_GAP, WORD};
use crate::object::asm::{Section, Storage};
use crate::object::elf::LoadedSection;
use crate::object::link::space::Space;
use crate::target::chip::{Home, MemoryKind, Placement, Reason};

impl Planner<'_> {
    /// Gives the addresses of the table of fills.
    pub(super) fn fill_flash(&mut self, guards_end: u64, data: &mut LoadedSection) -> Option<Range<u32>> {
        let mut space = Space::new(self.chip.flash, &self.pinned);
        let procedures = self.program.procedures.len();
        let mut code = self.main_sections(MemoryKind::Flash, |section, _| section.storage == Storage::Code);
        code.sort_by_key(|&index| index.min(procedures));
        let among_data = code.split_off(code.partition_point(|&index| index < procedures));
        let constants = self.main_sections(MemoryKind::Flash, |section, _| section.storage != Storage::Code);
        for members in [[packed_code(&self.program.sections, code), among_data].concat(), constants] {
            for index in members {
                let Section { size, align, .. } = self.program.sections[index];
                self.addresses[index] = space.take(size, align) as u32;
                self.in_flash.push(index);
            }
            space.skip_to(space.end);
        }

        // So that no run of flash has the first contents of RAM in its middle.
        space.skip_to(guards_end);
        let is_noinit = |run: &LoadedSection| run.members.iter().all(|&index| self.placements[index].is_noinit);
        let mut table = Vec::new();
        for (run, is_main) in [(data, true)].into_iter().chain(self.other_ram.iter_mut().map(|run| (run, false))) {
            let is_loaded = run.storage != Storage::Bss && run.size > 0;
            if is_loaded {
                run.load_address = space.take(run.size, WORD) as u32;
            }
            if !is_main && !is_noinit(run) {
                table.extend([run.address, run.address + run.size, if is_loaded { run.load_address } else { 0 }]);
            }
        }
        let mut fills = 0..0;
        if !table.is_empty() {
            let section = Section::of_data(table.iter().flat_map(|word| word.to_le_bytes()).collect(), WORD);
            let (start, size) = (space.take(section.size, WORD) as u32, section.size);
            let index = self.add_section(Section { name: ".fills".to_owned(), storage: Storage::ReadOnly, ..section });
            (self.addresses[index], fills) = (start, start..start.wrapping_add(size));
            self.in_flash.push(index);
        }

        let end = space.end.max(if self.chip.flash == self.chip.vectors { guards_end } else { 0 });
        let stored =
            Vec::from_iter((0..self.addresses.len()).filter(|&at| self.program.sections[at].storage != Storage::Bss));
        let overflow = Overflow { name: "flash", memory: self.chip.flash, end, option: Some("--flash") };
        self.diagnostics.extend(overflow.error(self.program, &stored, []));
        (!self.diagnostics.has_errors()).then_some(fills)
    }

    /// Joins neighbours in flash that are of one kind. The table and the guards go with the code or the constants.
    pub(super) fn flash_groups(&self) -> Vec<LoadedSection> {
        // An empty section that is pinned keeps nothing clear, so it may lie inside another.
        let is_inside =
            |&index: &usize| self.program.sections[index].size == 0 && self.placements[index].home != Home::Main;
        let (markers, mut ascending): (Vec<usize>, Vec<usize>) = self.in_flash.iter().copied().partition(is_inside);
        ascending.sort_by_key(|&index| (self.addresses[index], self.program.sections[index].size));
        let mut groups: Vec<LoadedSection> = Vec::new();
        for index in ascending {
            let (section, address) = (&self.program.sections[index], self.addresses[index]);
            let is_near = |last: &&mut LoadedSection| {
                address.wrapping_sub(last.address + last.size) < SMALL_GAP.max(section.align)
            };
            let last = groups.last_mut().filter(is_near);
            let (name, storage) = match (self.placements.get(index), &last) {
                (Some(Placement { reason: Reason::Usual, .. }), _) if section.storage != Storage::Code => {
                    (".rodata", section.storage)
                }
                (Some(Placement { reason: Reason::Usual, .. }), _) => (".text", section.storage),
                (None, Some(last)) if last.name == ".rodata" && section.storage == Storage::Code => {
                    (".rodata", last.storage)
                }
                _ => (&*section.name, section.storage),
            };
            match last.filter(|last| (&*last.name, last.storage) == (name, storage)) {
                Some(last) => {
                    last.members.push(index);
                    last.size = address + section.size - last.address;
                }
                None => groups.push(LoadedSection::new(name, storage, vec![index], address, section.size)),
            }
        }
        groups.extend(markers.into_iter().map(|index| {
            let Section { name, storage, .. } = &self.program.sections[index];
            LoadedSection::new(name, *storage, vec![index], self.addresses[index], 0)
        }));
        groups
    }
}

/// An order for the procedures in which those that need no alignment fill the gaps before those that do.
fn packed_code(sections: &[Section], procedures: Vec<usize>) -> Vec<usize> {
    let is_filler = |index: &usize| sections[*index].align <= 2 && sections[*index].size % 4 == 2;
    let (fillers, others): (Vec<usize>, Vec<usize>) = procedures.into_iter().partition(is_filler);
    let (mut fillers, mut order) = (fillers.into_iter(), Vec::new());
    for index in others {
        order.push(index);
        if sections[index].size % 4 == 2 {
            order.extend(fillers.next());
        }
    }
    order.extend(fillers);
    order
}
