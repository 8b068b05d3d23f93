//! Objects for other linkers.
//!
//! Each procedure and data block has a section of its own, and every reference between sections is a relocation
//! against a typed symbol, so `--gc-sections` and veneers work. There is no `.note.GNU-stack`, as in GCC's objects.

use object::write::{self, Comdat, Object, SectionId, SymbolId, SymbolSection};
use object::{
    Architecture, BinaryFormat, ComdatKind, Endianness, FileFlags, RelocationFlags, SectionFlags, SectionKind,
    SymbolFlags, SymbolKind, SymbolScope, elf,
};
use rustc_hash::FxHashMap;

use super::{DebugSection, DebugTarget, TableEntry, attributes, section_type_and_flags};
use crate::ir::{Definition, Globals};
use crate::object::asm::{Referent, RelocationKind, Role, Section, Storage, name_in_references, promised_name};
use crate::object::program::{Program, references};
use crate::options::{Options, Product};
use crate::target::abi;

/// Defined by every object, in a group that is named for the convention. Groups of one name merge; two groups clash.
const VERSION_CLASH: &str = "cmmc_objects_of_different_calling_convention_versions_must_be_rebuilt";

/// Defined by every version of the runtime, and wanted by objects that use one, so that a wrong one clashes too.
const ANY_RUNTIME: &str = "cmmc_runtime_of_any_version";

const VERSION_SECTION: &str = ".cmmc.convention";

pub fn relocatable(program: &Program, debug: &[DebugSection], options: &Options) -> Result<Vec<u8>, String> {
    let mut object = Object::new(BinaryFormat::Elf, Architecture::Arm, Endianness::Little);
    object.flags = FileFlags::Elf { os_abi: elf::ELFOSABI_NONE, abi_version: 0, e_flags: elf::EF_ARM_EABI_VER5 };
    let mut writer = ObjectWriter { object, globals: &program.globals, symbols: FxHashMap::default() };

    let sections: Vec<SectionId> = program.sections.iter().map(|section| writer.add_section(section)).collect();
    for (section, &id) in program.sections.iter().zip(&sections) {
        for relocation in &section.relocations {
            let kind = match relocation.kind {
                RelocationKind::Word => elf::R_ARM_ABS32,
                RelocationKind::Call => elf::R_ARM_THM_PC22,
                RelocationKind::Jump => elf::R_ARM_THM_JUMP24,
            };
            let symbol = writer.symbol(relocation.target, id)?;
            writer.relocate(id, relocation.offset, kind, symbol)?;
        }
    }
    writer.add_debug_sections(debug, &sections)?;
    let attributes = attributes::section(options.target, program.passes_c_floats);
    writer.add_unloaded(attributes::SECTION_NAME, elf::SHT_ARM_ATTRIBUTES, attributes);
    writer.add_version_guard(options.product, uses_runtime(program));
    writer.object.write().map_err(|error| error.to_string())
}

fn version_group() -> String {
    format!("cmmc_calling_convention_{}", abi::CONVENTION_VERSION)
}

fn uses_runtime(program: &Program) -> bool {
    let mut used = program.sections.iter().flat_map(references).map(|symbol| &program.globals.symbols[symbol]);
    used.any(|info| info.definition == Definition::External && info.name.starts_with(abi::RUNTIME_PREFIX))
}

/// An object's guard against other versions of the calling convention, for an assembler.
pub fn version_directives(program: &Program) -> String {
    let (group, version) = (version_group(), abi::CONVENTION_VERSION);
    let section = format!("\n\t.section {VERSION_SECTION}, \"G\", %progbits, {group}, comdat\n");
    let runtime = if uses_runtime(program) { format!("\t.global {ANY_RUNTIME}\n") } else { String::new() };
    format!("{section}\t.global {VERSION_CLASH}\n{VERSION_CLASH}:\n\t.byte   {version}\n{runtime}")
}

struct ObjectWriter<'a> {
    object: Object<'a>,
    globals: &'a Globals,
    symbols: FxHashMap<Referent, SymbolId>,
}

impl<'a> ObjectWriter<'a> {
    fn add_section(&mut self, section: &'a Section) -> SectionId {
        let is_bss = section.storage == Storage::Bss;
        let kind = if is_bss { SectionKind::UninitializedData } else { SectionKind::Data };
        let id = self.object.add_section(Vec::new(), section.name.clone().into_bytes(), kind);
        let (sh_type, sh_flags) = section_type_and_flags(section.storage);
        let written = self.object.section_mut(id);
        written.flags = SectionFlags::Elf { sh_type, sh_flags };
        if is_bss {
            written.append_bss(section.size.into(), section.align.into());
        } else {
            written.set_data(&section.bytes[..], section.align.into());
        }
        for symbol in &section.symbols {
            let added = self.add_symbol(&TableEntry::new(symbol, self.globals), SymbolSection::Section(id));
            if let Role::Function(own) = symbol.role
                && let Some(name) = promised_name(self.globals, own)
            {
                // With no size, so that debuggers prefer the first name.
                let second = TableEntry { name: name.into(), size: 0, ..TableEntry::new(symbol, self.globals) };
                self.add_symbol(&second, SymbolSection::Section(id));
            }
            match symbol.role {
                Role::Function(own) | Role::Object(own) => self.symbols.insert(Referent::Symbol(own), added),
                Role::Linked(owner) => self.symbols.insert(Referent::Linked(owner), added),
                Role::CodeStart | Role::DataStart => None,
            };
        }
        id
    }

    fn add_unloaded(&mut self, name: &str, sh_type: elf::SectionType, bytes: Vec<u8>) -> SectionId {
        let id = self.object.add_section(Vec::new(), name.into(), SectionKind::Other);
        let section = self.object.section_mut(id);
        section.flags = SectionFlags::Elf { sh_type, sh_flags: elf::SectionFlags::default() };
        section.set_data(bytes, 1);
        id
    }

    fn add_symbol(&mut self, entry: &TableEntry, section: SymbolSection) -> SymbolId {
        self.object.add_symbol(write::Symbol {
            name: entry.name.as_bytes().to_vec(),
            value: entry.value.into(),
            size: entry.size.into(),
            kind: SymbolKind::Label,
            scope: if entry.is_local() { SymbolScope::Compilation } else { SymbolScope::Dynamic },
            weak: false,
            section,
            flags: SymbolFlags::Elf { st_info: entry.info, st_other: elf::STV_DEFAULT.into() },
        })
    }

    /// What a relocation in the section `own` refers to.
    fn symbol(&mut self, target: Referent, own: SectionId) -> Result<SymbolId, String> {
        if let Some(&known) = self.symbols.get(&target) {
            return Ok(known);
        }
        match target {
            Referent::OwnSection => Ok(self.object.section_symbol(own)),
            Referent::Linked(symbol) => self.symbol(Referent::Symbol(symbol), own),
            Referent::Symbol(symbol) => {
                let info = &self.globals.symbols[symbol];
                if info.definition != Definition::External {
                    return Err(format!("`{}` is used, but was not compiled", info.name));
                }
                let name = name_in_references(self.globals, symbol);
                let undefined = self.add_symbol(&TableEntry::marker(&name), SymbolSection::Undefined);
                self.symbols.insert(target, undefined);
                Ok(undefined)
            }
        }
    }

    /// The addend is already in the bytes.
    fn relocate(&mut self, at: SectionId, offset: u32, kind: elf::RelocationType, to: SymbolId) -> Result<(), String> {
        let flags = RelocationFlags::Elf { r_type: kind };
        let relocation = write::Relocation { offset: offset.into(), symbol: to, addend: 0, flags };
        self.object.add_relocation(at, relocation).map_err(|error| error.to_string())
    }

    fn add_debug_sections(&mut self, debug: &[DebugSection], loaded: &[SectionId]) -> Result<(), String> {
        let add = |section: &DebugSection| self.add_unloaded(section.name, elf::SHT_PROGBITS, section.bytes.clone());
        let ids: Vec<SectionId> = debug.iter().map(add).collect();
        for (section, &id) in debug.iter().zip(&ids) {
            for &(offset, target) in &section.relocations {
                let symbol = match target {
                    DebugTarget::Section(index) => self.object.section_symbol(loaded[index]),
                    DebugTarget::Debug(index) => self.object.section_symbol(ids[index]),
                    DebugTarget::Symbol(symbol) => self.symbol(Referent::Symbol(symbol), id)?,
                };
                self.relocate(id, offset, elf::R_ARM_ABS32, symbol)?;
            }
        }
        Ok(())
    }

    fn add_version_guard(&mut self, product: Product, uses_runtime: bool) {
        // The section is never loaded, so no linker script need know of it.
        let section = self.add_unloaded(VERSION_SECTION, elf::SHT_PROGBITS, vec![abi::CONVENTION_VERSION as u8]);
        let sh_flags = elf::SHF_GROUP;
        self.object.section_mut(section).flags = SectionFlags::Elf { sh_type: elf::SHT_PROGBITS, sh_flags };
        let inside = SymbolSection::Section(section);
        let group = version_group();
        let signature = TableEntry { info: elf::STB_LOCAL | elf::STT_NOTYPE, ..TableEntry::marker(&group) };
        let symbol = self.add_symbol(&signature, inside);
        self.object.add_comdat(Comdat { kind: ComdatKind::Any, symbol, sections: vec![section] });
        self.add_symbol(&TableEntry::marker(VERSION_CLASH), inside);

        if product == Product::Runtime {
            // Both members of the archive have it.
            let marker = TableEntry { info: elf::STB_WEAK | elf::STT_NOTYPE, ..TableEntry::marker(ANY_RUNTIME) };
            self.add_symbol(&marker, SymbolSection::Absolute);
        } else if uses_runtime {
            self.add_symbol(&TableEntry::marker(ANY_RUNTIME), SymbolSection::Undefined);
        }
    }
}
