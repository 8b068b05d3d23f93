//! Fills in the addresses of a program that has been laid out, and gives it as flash contents or as an executable.

use rustc_hash::FxHashMap;

use super::layout::{Group, ImageLayout};
use super::machine_stack::StackBudget;
use crate::base::diagnostic::Diagnostic;
use crate::base::source::Span;
use crate::ir::Symbol;
use crate::object::asm::{Referent, RelocationKind, Role, Section, Storage};
use crate::object::elf::{DebugSection, DebugTarget, Executable, LoadedSection, LoadedSymbol, TableEntry};
use crate::object::program::{Program, named_by};
use crate::target::Target;

pub struct Image {
    /// The contents of flash, from its start.
    pub flash: Vec<u8>,
    pub stack: StackBudget,
    flash_start: u32,
    layout: ImageLayout,
    entry: u32,
    /// With the Thumb bit of a procedure.
    values: FxHashMap<Referent, u32>,
}

impl Image {
    /// Every symbol that the program refers to is defined, in it or by the layout.
    pub(super) fn new(
        program: &Program,
        layout: ImageLayout,
        reset: Symbol,
        stack: StackBudget,
    ) -> Result<Self, Box<Diagnostic>> {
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
        let flash_start = layout.groups[0].extent.start as u32;
        let entry = values[&Referent::Symbol(reset)];
        let mut image = Self { flash: Vec::new(), stack, flash_start, layout, entry, values };
        let mut flash = vec![0; (image.layout.flash_end - flash_start) as usize];
        for group in image.layout.groups.iter().filter(|group| group.storage != Storage::Bss) {
            let start = group.extent.start as u32;
            let group_offset = image.load_address(group.storage, start) - flash_start;
            for &index in &group.members {
                let (section, address) = (&program.sections[index], image.address_of_section(index));
                let bytes = &mut flash[(group_offset + (address - start)) as usize..][..section.bytes.len()];
                bytes.copy_from_slice(&section.bytes);
                image.relocate(section, address, bytes)?;
            }
        }
        image.flash = flash;
        Ok(image)
    }

    /// Where one of `Program::sections` is when the image runs.
    pub fn address_of_section(&self, index: usize) -> u32 {
        self.layout.addresses[index]
    }

    fn load_address(&self, storage: Storage, group_start: u32) -> u32 {
        if storage == Storage::Data { self.layout.data_load } else { group_start }
    }

    fn value(&self, target: Referent, own_section: u32) -> u32 {
        let Some(symbol) = named_by(target) else { return own_section };
        *self.values.get(&target).unwrap_or_else(|| &self.values[&Referent::Symbol(symbol)])
    }

    fn relocate(&self, section: &Section, at: u32, bytes: &mut [u8]) -> Result<(), Box<Diagnostic>> {
        for relocation in &section.relocations {
            let value = self.value(relocation.target, at);
            if relocation.kind == RelocationKind::Word {
                add_to_word(bytes, relocation.offset, value);
                continue;
            }
            let distance = i64::from(value & !1) - i64::from(at + relocation.offset + 4);
            let branch = branch(distance, relocation.kind == RelocationKind::Call).ok_or_else(|| {
                Diagnostic::error(Span::default(), "a call goes further than the 16 MiB that a branch can reach")
                    .help("compile with `-c`, and link with a linker that adds veneers")
            })?;
            bytes[relocation.offset as usize..][..4].copy_from_slice(&branch);
        }
        Ok(())
    }

    pub fn elf(&self, program: &Program, debug: &[DebugSection], target: Target) -> Result<Vec<u8>, String> {
        let (mut sections, mut symbols) = (Vec::new(), Vec::new());
        for (number, group) in self.layout.groups.iter().enumerate() {
            let (address, size) = (group.extent.start as u32, (group.extent.end - group.extent.start) as u32);
            let load_address = self.load_address(group.storage, address);
            let bytes = match group.storage {
                Storage::Bss => &[],
                _ if size == 0 => &[][..],
                _ => &self.flash[(load_address - self.flash_start) as usize..][..size as usize],
            };
            let Group { name, storage, .. } = *group;
            sections.push(LoadedSection { name, storage, address, load_address, size, bytes });
            for &index in &group.members {
                symbols.extend(program.sections[index].symbols.iter().map(|symbol| LoadedSymbol {
                    entry: TableEntry::new(symbol, &program.globals),
                    base: self.address_of_section(index),
                    section: Some(number),
                }));
            }
        }
        let bound = |(name, base)| LoadedSymbol { entry: TableEntry::marker(name), base, section: None };
        symbols.extend(self.layout.bounds.map(bound));
        let unloaded = debug.iter().map(|section| (section.name, self.relocated_debug(section))).collect();
        Executable { target, entry: self.entry, sections, symbols, unloaded }.write()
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

fn add_to_word(bytes: &mut [u8], offset: u32, value: u32) {
    let word = bytes[offset as usize..].first_chunk_mut().expect("a relocation lies inside its section");
    *word = u32::from_le_bytes(*word).wrapping_add(value).to_le_bytes();
}

/// A `bl` or `b.w` that goes this far from the instruction after it.
fn branch(distance: i64, links: bool) -> Option<[u8; 4]> {
    if !(-(1 << 24)..1 << 24).contains(&distance) {
        return None;
    }
    let bits = distance as u32;
    let sign = bits >> 24 & 1;
    let folded = |bit: u32| (bits >> bit ^ sign ^ 1) & 1;
    let first = 0xf000 | sign << 10 | bits >> 12 & 0x3ff;
    let second = 0x9000 | u32::from(links) << 14 | folded(23) << 13 | folded(22) << 11 | bits >> 1 & 0x7ff;
    Some((second << 16 | first).to_le_bytes())
}

#[cfg(test)]
mod tests {
    use super::branch;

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
}
