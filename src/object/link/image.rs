//! Fills in the addresses of a program that has been laid out, and gives it as flash contents or as an executable.

use rustc_hash::FxHashMap;

use super::layout::{ImageLayout, SMALL_GAP};
use super::machine_stack::StackBudget;
use crate::ir::Symbol;
use crate::object::asm::{Referent, Relocation, RelocationKind, Role, Section, Storage, long_branch_bits};
use crate::object::elf::{DebugSection, DebugTarget, Executable, LoadedSection, LoadedSymbol, TableEntry};
use crate::object::flash::FlashContents;
use crate::object::program::{Program, named_by};
use crate::target::Target;
use crate::target::chip::Chip;

/// With the Thumb bit of a procedure.
pub struct SymbolValues(FxHashMap<Referent, u32>);

impl SymbolValues {
    pub fn new(program: &Program, layout: &ImageLayout) -> Self {
        let mut values = FxHashMap::default();
        for (name, address) in layout.bounds {
            values.extend(program.globals.find(name).map(|symbol| (Referent::Symbol(symbol), address)));
        }
        for (section, &base) in program.sections.iter().zip(&layout.addresses) {
            values.extend(section.symbols.iter().filter_map(|symbol| match symbol.role {
                Role::Function(own) => Some((Referent::Symbol(own), base + symbol.offset + 1)),
                Role::Linked(owner) => Some((Referent::Linked(owner), base + symbol.offset + 1)),
                Role::Object(own) => Some((Referent::Symbol(own), base + symbol.offset)),
                Role::CodeStart | Role::DataStart => None,
            }));
        }
        Self(values)
    }

    /// For a relocation of the section at the address `at`. Every symbol is defined, in the program or by the layout.
    pub fn of(&self, target: Referent, at: u32) -> u32 {
        named_by(target).map_or(at, |symbol| *self.0.get(&target).unwrap_or_else(|| &self.0[&Referent::Symbol(symbol)]))
    }
}

pub struct Image {
    pub flash: FlashContents,
    pub stack: StackBudget,
    pub entry: u32,
    layout: ImageLayout,
    values: SymbolValues,
}

impl Image {
    /// Every call reaches its callee.
    pub fn new(
        program: &Program,
        chip: &Chip,
        mut layout: ImageLayout,
        values: SymbolValues,
        reset: Symbol,
        stack: StackBudget,
    ) -> Self {
        for group in layout.groups.iter_mut().filter(|group| group.storage != Storage::Bss) {
            group.bytes = vec![0; group.size as usize];
            for &index in &group.members {
                let (section, address) = (&program.sections[index], layout.addresses[index]);
                let bytes = &mut group.bytes[(address - group.address) as usize..][..section.bytes.len()];
                bytes.copy_from_slice(&section.bytes);
                relocate(section, address, &values, bytes);
            }
            // The words before the checksum are vectors that nothing can take the place of, so they are in its group.
            if let Some(at) = layout.checksum.and_then(|at| at.checked_sub(group.address)).filter(|&at| at < group.size)
            {
                let words = group.bytes[(chip.vectors.start - group.address) as usize..at as usize].as_chunks().0;
                let sum = words.iter().fold(0u32, |sum, &word| sum.wrapping_add(u32::from_le_bytes(word)));
                add_to_word(&mut group.bytes, at, sum.wrapping_neg());
            }
        }
        let (flash, entry) = (flash_contents(&layout.groups, chip), values.of(Referent::Symbol(reset), 0));
        Self { flash, stack, entry, layout, values }
    }

    /// By address.
    pub fn sections(&self) -> &[LoadedSection] {
        &self.layout.groups
    }

    /// The value of one of `names::DEFINED`.
    pub fn bound(&self, name: &str) -> u32 {
        self.layout.bounds.iter().find(|bound| bound.0 == name).expect("the linker defines this name").1
    }

    /// Where one of `Program::sections` is when the image runs.
    pub fn address_of_section(&self, index: usize) -> u32 {
        self.layout.addresses[index]
    }

    pub fn symbols<'a>(&self, program: &'a Program) -> Vec<LoadedSymbol<'a>> {
        let mut symbols = Vec::new();
        for (number, group) in self.layout.groups.iter().enumerate() {
            for &index in &group.members {
                let (base, section) = (self.address_of_section(index), Some(number));
                let entries = program.sections[index].symbols.iter().map(|own| TableEntry::new(own, &program.globals));
                symbols.extend(entries.map(|entry| LoadedSymbol { entry, base, section }));
            }
        }
        let bound = |(name, base)| LoadedSymbol { entry: TableEntry::marker(name), base, section: None };
        symbols.extend(self.layout.bounds.map(bound));
        symbols
    }

    pub fn elf(&self, program: &Program, debug: &[DebugSection], target: Target) -> Result<Vec<u8>, String> {
        let symbols = self.symbols(program);
        let unloaded = debug.iter().map(|section| (section.name, self.relocated_debug(section))).collect();
        let executable = Executable { target, entry: self.entry, sections: &self.layout.groups, symbols, unloaded };
        executable.write().map_err(|error| error.to_string())
    }

    fn relocated_debug(&self, section: &DebugSection) -> Vec<u8> {
        let mut bytes = section.bytes.clone();
        for &(offset, target) in &section.relocations {
            let value = match target {
                DebugTarget::Section(index) => self.address_of_section(index),
                DebugTarget::Debug(_) => 0,
                // As other linkers do for what they have dropped.
                DebugTarget::Symbol(symbol) => self.values.0.get(&Referent::Symbol(symbol)).copied().unwrap_or(0),
            };
            add_to_word(&mut bytes, offset, value);
        }
        bytes
    }
}

/// Small gaps in the image's own flash are filled, as some flashers want. One that a `noinit` section has is not.
fn flash_contents(groups: &[LoadedSection], chip: &Chip) -> FlashContents {
    let mut ascending = Vec::from_iter(groups.iter().filter(|group| group.size > 0));
    ascending.sort_by_key(|group| group.load_address);
    let is_own = |address| chip.flash.contains(address) || chip.vectors.contains(address);
    let (mut contents, mut open_end) = (FlashContents::default(), None);
    for &LoadedSection { load_address: address, ref bytes, size, .. } in ascending {
        if !bytes.is_empty() {
            contents.push(
                address,
                bytes,
                open_end.is_some_and(|end| is_own(end) && is_own(address) && address - end < SMALL_GAP),
            );
        }
        open_end = (!bytes.is_empty()).then_some(address + size);
    }
    contents
}

/// `bytes` are those of a section that is at the address `at`.
fn relocate(section: &Section, at: u32, values: &SymbolValues, bytes: &mut [u8]) {
    for &Relocation { offset, kind, target } in &section.relocations {
        let value = values.of(target, at);
        if kind == RelocationKind::Word {
            add_to_word(bytes, offset, value);
        } else {
            let branch = branch(distance(at + offset, value), kind == RelocationKind::Call);
            bytes[offset as usize..][..4].copy_from_slice(&branch.expect("a far call has a veneer"));
        }
    }
}

/// What a branch at one address holds, to reach another.
pub fn distance(from: u32, to: u32) -> i64 {
    i64::from(to & !1) - i64::from(from) - 4
}

fn add_to_word(bytes: &mut [u8], offset: u32, value: u32) {
    let word = bytes[offset as usize..].first_chunk_mut().expect("a relocation lies inside its section");
    *word = u32::from_le_bytes(*word).wrapping_add(value).to_le_bytes();
}

/// A `bl` or `b.w` that goes this far from the instruction after it, with its upper halfword first.
pub fn branch(distance: i64, links: bool) -> Option<[u8; 4]> {
    Some(long_branch_bits(distance.try_into().ok()?, links)?.rotate_left(16).to_le_bytes())
}

#[test]
fn branches_reach_sixteen_megabytes_each_way() {
    assert_eq!(branch(-4, true), Some([0xff, 0xf7, 0xfe, 0xff]));
    assert_eq!(branch(-4, false), Some([0xff, 0xf7, 0xfe, 0xbf]));
    assert_eq!(branch(0, true), Some([0x00, 0xf0, 0x00, 0xf8]));
    assert_eq!(branch((1 << 24) - 2, true), Some([0xff, 0xf3, 0xff, 0xd7]));
    assert_eq!(branch(-(1 << 24), true), Some([0x00, 0xf4, 0x00, 0xd0]));
    assert_eq!(branch(1 << 24, true), None);
    assert_eq!(branch(-(1 << 24) - 2, false), None);
}
