//! ELF files: relocatable objects, archives of them, and executables.

mod archive;
mod attributes;
mod executable;
mod relocatable;

use std::borrow::Cow;

pub use archive::archive;
pub use attributes::directives as attribute_directives;
pub use executable::{Executable, LoadedSection, LoadedSymbol};
use object::elf;
pub use relocatable::{relocatable, version_directives};

use crate::ir::{Globals, Linkage, Symbol};
use crate::object::asm::{Role, SectionSymbol, Storage, linked_name};

/// A section that only debuggers read.
#[derive(Clone, Debug)]
pub struct DebugSection {
    pub name: &'static str,
    pub bytes: Vec<u8>,
    /// The offsets of words to which an address is to be added.
    pub relocations: Vec<(u32, DebugTarget)>,
}

#[derive(Clone, Copy, Debug)]
pub enum DebugTarget {
    /// The start of one of `Program::sections`, with no Thumb bit.
    Section(usize),
    /// The start of another debug section.
    Debug(usize),
    Symbol(Symbol),
}

/// A symbol of a section, as a symbol table holds it.
pub struct TableEntry<'a> {
    pub name: Cow<'a, str>,
    info: elf::SymbolInfo,
    /// From the start of the section, with a function's Thumb bit.
    value: u32,
    pub size: u32,
}

impl<'a> TableEntry<'a> {
    pub fn new(symbol: &SectionSymbol, globals: &'a Globals) -> Self {
        let named = |symbol: Symbol, kind: elf::SymbolType| {
            let info = &globals.symbols[symbol];
            let binding = match info.linkage {
                Linkage::Global => elf::STB_GLOBAL,
                Linkage::Local => elf::STB_LOCAL,
                Linkage::Weak => elf::STB_WEAK,
            };
            (Cow::from(&info.name), binding | kind)
        };
        let (name, info) = match symbol.role {
            Role::Function(function) => named(function, elf::STT_FUNC),
            Role::Object(object) => named(object, elf::STT_OBJECT),
            Role::Linked(owner) => (linked_name(&globals.symbols[owner].name).into(), elf::STB_LOCAL | elf::STT_FUNC),
            Role::CodeStart => ("$t".into(), elf::STB_LOCAL | elf::STT_NOTYPE),
            Role::DataStart => ("$d".into(), elf::STB_LOCAL | elf::STT_NOTYPE),
        };
        Self { name, info, value: symbol.offset | u32::from(info.st_type() == elf::STT_FUNC), size: symbol.size }
    }

    /// A global name for an address.
    pub fn marker(name: &'a str) -> Self {
        Self { name: name.into(), info: elf::STB_GLOBAL | elf::STT_NOTYPE, value: 0, size: 0 }
    }

    /// Without the Thumb bit.
    pub fn offset(&self) -> u32 {
        self.value & !u32::from(self.info.st_type() == elf::STT_FUNC)
    }

    fn is_local(&self) -> bool {
        self.info.st_bind() == elf::STB_LOCAL
    }
}

fn section_type_and_flags(storage: Storage) -> (elf::SectionType, elf::SectionFlags) {
    match storage {
        Storage::Code => (elf::SHT_PROGBITS, elf::SHF_ALLOC | elf::SHF_EXECINSTR),
        Storage::ReadOnly => (elf::SHT_PROGBITS, elf::SHF_ALLOC),
        Storage::Data => (elf::SHT_PROGBITS, elf::SHF_ALLOC | elf::SHF_WRITE),
        Storage::Bss => (elf::SHT_NOBITS, elf::SHF_ALLOC | elf::SHF_WRITE),
    }
}
