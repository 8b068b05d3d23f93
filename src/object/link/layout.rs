//! Gives every section of an image its address.
//!
//! First come those that are pinned: to an address, or to a region of a linker script. Then come the vector table and
//! the guards, in what those leave of their places. Code, constants and the first contents of RAM then fill flash around
//! all of them, and `names` describes RAM.
//!
//! ```text
//! 0       0xc0   0x200     0x2fc   0x400
//! vectors code   .header   guard   guard  code  constants  first contents of RAM  table of fills
//! ```

use std::cmp::Reverse;
use std::ops::Range;

use super::guards::{KINETIS_FIELD, LPC_READ_PROTECTION};
use super::overflow::Overflow;
use super::space::{Pinned, Space, bytes_of, gaps, overlap};
use super::vectors::Vectors;
use crate::base::{Diagnostic, Diagnostics, Span};
use crate::object::asm::{Section, Storage};
use crate::object::elf::LoadedSection;
use crate::object::program::Program;
use crate::target::chip::{Chip, Home, MemoryKind, Placement, Reason};
use crate::target::names;

pub struct ImageLayout {
    /// Of each of `Program::sections`.
    pub addresses: Vec<u32>,
    /// By address. `Image::new` fills in their bytes.
    pub groups: Vec<LoadedSection>,
    /// The value of each of `names::DEFINED`.
    pub bounds: [(&'static str, u32); names::DEFINED.len()],
    /// Where an LPC's checksum goes, unless the program has put something there.
    pub checksum: Option<u32>,
}

/// The runtime's marks at the two ends of a heap, and one block. With less it could not even report a lack of memory.
const LEAST_HEAP: u32 = 24;

/// Start-up fills RAM by words.
const WORD: u32 = 4;

/// The sections in flash that are closer than this may be one section of the ELF file.
pub const SMALL_GAP: u32 = 1 << 10;

struct Planner<'a> {
    program: &'a mut Program,
    chip: &'a Chip,
    diagnostics: &'a mut Diagnostics,
    /// Of each section that the program came with.
    placements: Vec<Placement>,
    addresses: Vec<u32>,
    pinned: Vec<Pinned>,
    /// The sections that are in flash as the image runs.
    in_flash: Vec<usize>,
    /// The runs of RAM that `Ram` does not describe.
    other_ram: Vec<LoadedSection>,
}

/// What start-up's own code knows of.
struct Ram {
    stack: Range<u64>,
    data: LoadedSection,
    bss: LoadedSection,
    heap: Range<u64>,
}

impl ImageLayout {
    /// Appends to the program's sections those that the linker makes. Gives `None` after an error.
    pub fn new(
        program: &mut Program,
        chip: &Chip,
        vectors: &Vectors,
        machine_stack: u32,
        diagnostics: &mut Diagnostics,
    ) -> Option<Self> {
        let placements = program.sections.iter_mut().map(|section| settle(section, chip)).collect();
        let (addresses, pinned, in_flash, other_ram) =
            (vec![0; program.sections.len()], Vec::new(), Vec::new(), Vec::new());
        let mut planner = Planner { program, chip, diagnostics, placements, addresses, pinned, in_flash, other_ram };
        planner.pin_to_addresses();
        planner.pin_to_regions();
        let checksum = chip.vectors.start + 4 * names::SECURE_FAULT_VECTOR as u32;
        let is_free = !planner.pinned.iter().any(|it| it.bytes.contains(&checksum.into()));
        let guards_end = planner.pin_table(vectors);
        if planner.diagnostics.has_errors() {
            return None;
        }
        let mut ram = planner.fill_ram(machine_stack)?;
        let fills = planner.fill_flash(guards_end, &mut ram.data)?;

        let bounds = [
            (names::DATA_LOAD, ram.data.load_address),
            (names::DATA_START, ram.data.address),
            (names::DATA_END, ram.bss.address),
            (names::BSS_END, ram.bss.address + ram.bss.size),
            (names::HEAP_START, ram.heap.start as u32),
            (names::HEAP_END, ram.heap.end as u32),
            (names::STACK_BOTTOM, ram.stack.start as u32),
            (names::STACK_TOP, ram.stack.end as u32),
            (names::FILLS_START, fills.start),
            (names::FILLS_END, fills.end),
            (names::VECTOR_TABLE, chip.vectors.start),
        ];
        let mut groups = [planner.flash_groups(), planner.other_ram, vec![ram.data, ram.bss]]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>();
        groups.retain(|group| !group.members.is_empty());
        groups.sort_by_key(|group| group.address);
        Some(Self {
            addresses: planner.addresses,
            groups,
            bounds,
            checksum: (is_free && vectors.has_checksum).then_some(checksum),
        })
    }
}

/// Finds where a section goes, and makes its storage suit that.
fn settle(section: &mut Section, chip: &Chip) -> Placement {
    let is_code = section.storage == Storage::Code;
    let Some(request) = section.request else {
        let kind = if is_code || section.storage == Storage::ReadOnly { MemoryKind::Flash } else { MemoryKind::Ram };
        return Placement { home: Home::Main, kind, is_noinit: false, reason: Reason::Usual };
    };
    let mut placement =
        chip.place(&section.name, request.address, is_code).expect("the front end has refused a misfit");
    let is_zero = section.relocations.is_empty() && section.bytes.iter().all(|&byte| byte == 0);
    placement.is_noinit &= is_zero;
    if placement.is_noinit || is_zero && placement.kind == MemoryKind::Ram {
        (section.storage, section.bytes) = (Storage::Bss, Vec::new());
    } else if placement.kind == MemoryKind::Flash && !is_code {
        section.storage = Storage::ReadOnly;
    }
    placement
}

impl Planner<'_> {
    /// The program's sections that fit this, in their order.
    fn sections_where(&self, wanted: impl Fn(&Section, Placement) -> bool) -> Vec<usize> {
        (0..self.placements.len()).filter(|&at| wanted(&self.program.sections[at], self.placements[at])).collect()
    }

    /// The same in main flash or RAM, with the most aligned first.
    fn main_sections(&self, kind: MemoryKind, wanted: impl Fn(&Section, Placement) -> bool) -> Vec<usize> {
        let mut found =
            self.sections_where(|section, at| (at.home, at.kind) == (Home::Main, kind) && wanted(section, at));
        found.sort_by_key(|&index| Reverse(self.program.sections[index].align));
        found
    }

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

    /// Gives its index.
    fn add_section(&mut self, section: Section) -> usize {
        self.program.sections.push(section);
        self.addresses.push(0);
        self.addresses.len() - 1
    }

    fn pin_to_addresses(&mut self) {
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

    /// A region has its sections in the source's order, from its start.
    fn pin_to_regions(&mut self) {
        for (number, region) in self.chip.regions.iter().enumerate() {
            let mut members = self.sections_where(|_, placement| placement.home == Home::Region(number));
            members.sort_by_key(|&index| self.name_and_span(index).1);
            let mut space = Space::new(region.extent, &self.pinned);
            for &index in &members {
                let address = space.take(self.pinned_size(index), self.program.sections[index].align.max(WORD));
                self.pin(index, address);
            }
            let overflow = Overflow { name: &region.names[0], memory: region.extent, end: space.end, option: None };
            self.diagnostics.extend(overflow.error(self.program, &members, []));
        }
    }

    /// The vector table and the guards. Gives the end of the last guard.
    fn pin_table(&mut self, vectors: &Vectors) -> u64 {
        let guards_kinetis = KINETIS_FIELD.applies_to(self.chip) && !vectors.needs(&KINETIS_FIELD.range());
        for own in &self.pinned {
            let (name, span) = self.name_and_span(own.section);
            let runs_over = (guards_kinetis && KINETIS_FIELD.is_run_over_by(own)).then(|| {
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

    /// The machine stack and the variables go to the first stretch of RAM that holds them, and the heap to the largest
    /// that is left from there on.
    fn fill_ram(&mut self, machine_stack: u32) -> Option<Ram> {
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

    /// Gives the addresses of the table of fills.
    fn fill_flash(&mut self, guards_end: u64, data: &mut LoadedSection) -> Option<Range<u32>> {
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
    fn flash_groups(&self) -> Vec<LoadedSection> {
        let mut ascending = self.in_flash.clone();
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
