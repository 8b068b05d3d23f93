//! Gives every section of an image its address.
//!
//! Flash holds the vector table, code, constants and the first contents of data; `names` describes RAM. Addresses are
//! reckoned in 64 bits until they are known to fit.

use std::cmp::Reverse;

use crate::base::{Diagnostic, Diagnostics, Span};
use crate::object::asm::{Section, Storage};
use crate::object::elf::LoadedSection;
use crate::object::program::Program;
use crate::target::boards::{Chip, MemoryRegion};
use crate::target::names;

pub struct ImageLayout {
    /// Of each of `Program::sections`.
    pub addresses: Vec<u32>,
    /// In the order of their bytes in flash, which `Image::new` fills in.
    pub groups: Vec<LoadedSection>,
    /// The value of each of `names::DEFINED`.
    pub bounds: [(&'static str, u32); 8],
}

/// How many of the largest parts an image that does not fit lists.
const LARGEST_SHOWN: usize = 5;

/// The runtime's marks at the two ends of a heap, and one block. With less it could not even report a lack of memory.
const LEAST_HEAP: u32 = 24;

impl ImageLayout {
    /// The last section is the vector table.
    pub fn new(program: &Program, chip: &Chip, machine_stack: u32) -> Result<Self, Diagnostics> {
        match (Self::in_ram(program, chip, chip.ram, machine_stack), chip.external_ram) {
            (Err(_), Some(external)) => Self::in_ram(program, chip, external, machine_stack),
            (in_first_ram, _) => in_first_ram,
        }
    }

    fn in_ram(program: &Program, chip: &Chip, ram: MemoryRegion, machine_stack: u32) -> Result<Self, Diagnostics> {
        let sections = &program.sections;
        let (mut addresses, mut groups) = (vec![0; sections.len()], Vec::new());
        // Lays a group out from `start`, and gives its end, which is rounded up to `end_align`.
        let mut place = |name, storage, members: Vec<usize>, start: u64, load: u64, end_align: u64| {
            let mut next = start;
            for &index in &members {
                next = next.next_multiple_of(sections[index].align.into());
                addresses[index] = next as u32;
                next += u64::from(sections[index].size);
            }
            let end = next.next_multiple_of(end_align);
            let [address, load_address, size] = [start, load, end - start].map(|number| number as u32);
            groups.push(LoadedSection { name, members, storage, address, load_address, size, bytes: Vec::new() });
            end
        };
        let vectors = sections.len() - 1;
        let data_where = |wanted: &dyn Fn(&Section) -> bool| {
            let mut members: Vec<usize> = (program.procedures.len()..vectors).collect();
            members.retain(|&index| wanted(&sections[index]));
            members.sort_by_key(|&index| Reverse(sections[index].align));
            members
        };
        let stored = |storage| data_where(&|section| section.storage == storage && !is_noinit(section));

        let flash_start = chip.flash.start.into();
        let code = [vec![vectors], packed_code(sections, program.procedures.len()), stored(Storage::Code)].concat();
        let code_end = place(".text", Storage::Code, code, flash_start, flash_start, 2);
        let constants_end = place(".rodata", Storage::ReadOnly, stored(Storage::ReadOnly), code_end, code_end, 1);
        let data_load = constants_end.next_multiple_of(4);

        let stack_bottom = u64::from(ram.start).next_multiple_of(8);
        let stack_top = stack_bottom + u64::from(machine_stack).next_multiple_of(8);
        let data_end = place(".data", Storage::Data, stored(Storage::Data), stack_top, data_load, 4);
        let bss_end = place(".bss", Storage::Bss, stored(Storage::Bss), data_end, data_end, 4);
        let ram_end = place(".noinit", Storage::Bss, data_where(&is_noinit), bss_end, bss_end, 8);
        groups.retain(|group| !group.members.is_empty());

        let flash_end = if data_end == stack_top { constants_end } else { data_load + data_end - stack_top };
        let sizes = |wanted: fn(Storage) -> bool| {
            let parts = sections.iter().enumerate().filter(move |(_, section)| wanted(section.storage));
            parts.map(|(index, section)| (section.size, format!("`{}`", program.section_title(index))))
        };
        check_fit("flash", chip.flash, flash_end, sizes(|storage| storage != Storage::Bss).collect())?;
        let variables = sizes(|storage| matches!(storage, Storage::Data | Storage::Bss));
        let others = [(machine_stack, "the machine stack".to_owned()), (LEAST_HEAP, "the least heap".to_owned())];
        check_fit("RAM", ram, ram_end + u64::from(LEAST_HEAP), variables.chain(others).collect())?;

        let heap = match chip.external_ram {
            Some(external) if external != ram => u64::from(external.start)..external.end().into(),
            _ => ram_end..u64::from(ram.end() & !7),
        };
        let bounds = [
            (names::DATA_LOAD, data_load),
            (names::DATA_START, stack_top),
            (names::DATA_END, data_end),
            (names::BSS_END, bss_end),
            (names::HEAP_START, heap.start),
            (names::HEAP_END, heap.end),
            (names::STACK_BOTTOM, stack_bottom),
            (names::STACK_TOP, stack_top),
        ];
        Ok(Self { addresses, groups, bounds: bounds.map(|(name, address)| (name, address as u32)) })
    }
}

/// Start-up leaves such a section as it finds it.
fn is_noinit(section: &Section) -> bool {
    section.storage == Storage::Bss && section.name.starts_with(".noinit")
}

/// An order for the procedures in which those that need no alignment fill the gaps before those that do.
fn packed_code(sections: &[Section], procedures: usize) -> Vec<usize> {
    let is_filler = |index: &usize| sections[*index].align <= 2 && sections[*index].size % 4 == 2;
    let (fillers, others): (Vec<usize>, Vec<usize>) = (0..procedures).partition(is_filler);
    let mut fillers = fillers.into_iter();
    let mut order = Vec::with_capacity(procedures);
    for index in others {
        order.push(index);
        if sections[index].size % 4 == 2 {
            order.extend(fillers.next());
        }
    }
    order.extend(fillers);
    order
}

fn check_fit(name: &str, region: MemoryRegion, end: u64, mut parts: Vec<(u32, String)>) -> Result<(), Diagnostics> {
    let over = end.saturating_sub(region.end().into());
    if over == 0 {
        return Ok(());
    }
    parts.sort_by_key(|&(size, _)| Reverse(size));
    let largest: Vec<_> = parts.iter().take(LARGEST_SHOWN).map(|(size, part)| format!("{part} ({size})")).collect();
    let message = format!("the image does not fit: {name} overflows by {over} bytes");
    let MemoryRegion { start, size } = region;
    let option = name.to_lowercase();
    let error = Diagnostic::error(Span::default(), message)
        .note(format!("it needs {} bytes of {name}, and there are {size} at {start:#010x}", u64::from(size) + over))
        .note(format!("the largest parts, in bytes, are {}", largest.join(", ")))
        .help(format!("give the chip's memory with `--{option} ADDR:SIZE`, or choose another `--board`"));
    Err(error.into())
}
