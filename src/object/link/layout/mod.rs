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

mod flash;
mod guards;
mod overflow;
mod pins;
mod ram;

use std::cmp::Reverse;

use super::space::Pinned;
use super::vectors::Vectors;
use crate::base::Diagnostics;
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
        let mut groups = planner.flash_groups();
        groups.extend(planner.other_ram.into_iter().chain([ram.data, ram.bss]));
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

    /// Gives its index.
    fn add_section(&mut self, section: Section) -> usize {
        self.program.sections.push(section);
        self.addresses.push(0);
        self.addresses.len() - 1
    }
}
