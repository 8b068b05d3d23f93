//! Fills in the addresses of a program that has been laid out, and gives it as flash contents or as an executable.

use rustc_hash::FxHashMap;

use super::layout::ImageLayout;
use super::machine_stack::StackBudget;
use crate::base::{Diagnostic, Diagnostics, Span};
use crate::ir::Symbol;
use crate::object::asm::{Referent, Relocation, RelocationKind, Role, Section, Storage, long_branch_bits};
use crate::object::elf::{DebugSection, DebugTarget, Executable, LoadedSymbol, TableEntry};
use crate::object::program::{Program, named_by};
use crate::target::Target;

/// With the Thumb bit of a procedure.
type SymbolValues = FxHashMap<Referent, u32>;

pub struct Image {
    /// The contents of flash, from its start.
    pub flash: Vec<u8>,
    pub stack: StackBudget,
    layout: ImageLayout,
    entry: u32,
    values: SymbolValues,
}

impl Image {
    /// Every symbol that the program refers to is defined, in it or by the layout.
    pub fn new(program: &Program, layout: ImageLayout, reset: Symbol, stack: StackBudget) -> Result<Self, Diagnostics> {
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
        let entry = values[&Referent::Symbol(reset)];
        let mut image = Self { flash: Vec::new(), stack, layout, entry, values };
        let flash_start = image.layout.groups[0].address;
        for group in image.layout.groups.iter_mut().filter(|group| group.storage != Storage::Bss && group.size > 0) {
            group.bytes = vec![0; group.size as usize];
            for &index in &group.members {
                let (section, address) = (&program.sections[index], image.layout.addresses[index]);
                let bytes = &mut group.bytes[(address - group.address) as usize..][..section.bytes.len()];
                bytes.copy_from_slice(&section.bytes);
                relocate(section, address, &image.values, bytes)?;
            }
            image.flash.resize((group.load_address - flash_start) as usize, 0);
            image.flash.extend(&group.bytes);
        }
        Ok(image)
    }

    /// Where one of `Program::sections` is when the image runs.
    pub fn address_of_section(&self, index: usize) -> u32 {
        self.layout.addresses[index]
    }

    pub fn elf(&self, program: &Program, debug: &[DebugSection], target: Target) -> Result<Vec<u8>, String> {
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
                DebugTarget::Symbol(symbol) => self.values.get(&Referent::Symbol(symbol)).copied().unwrap_or(0),
            };
            add_to_word(&mut bytes, offset, value);
        }
        bytes
    }
}

/// `bytes` are those of a section that is at the address `at`.
fn relocate(section: &Section, at: u32, values: &SymbolValues, bytes: &mut [u8]) -> Result<(), Diagnostics> {
    for &Relocation { offset, kind, target } in &section.relocations {
        let own_value = |symbol| *values.get(&target).unwrap_or_else(|| &values[&Referent::Symbol(symbol)]);
        let value = named_by(target).map_or(at, own_value);
        if kind == RelocationKind::Word {
            add_to_word(bytes, offset, value);
            continue;
        }
        let distance = i64::from(value & !1) - i64::from(at + offset + 4);
        let branch = branch(distance, kind == RelocationKind::Call).ok_or_else(|| {
            Diagnostic::error(Span::default(), "a call goes further than the 16 MiB that a branch can reach")
                .help("compile with `-c`, and link with a linker that adds veneers")
        })?;
        bytes[offset as usize..][..4].copy_from_slice(&branch);
    }
    Ok(())
}

fn add_to_word(bytes: &mut [u8], offset: u32, value: u32) {
    let word = bytes[offset as usize..].first_chunk_mut().expect("a relocation lies inside its section");
    *word = u32::from_le_bytes(*word).wrapping_add(value).to_le_bytes();
}

/// A `bl` or `b.w` that goes this far from the instruction after it, with its upper halfword first.
fn branch(distance: i64, links: bool) -> Option<[u8; 4]> {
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
