//! An executable whose addresses are all decided.

use object::write::elf::{FileHeader, ProgramHeader, SectionHeader, Sym, Writer};
use object::{Endianness, elf};

use super::{TableEntry, attributes, section_type_and_flags};
use crate::object::asm::Storage;
use crate::target::{FloatAbi, Target};

pub struct Executable<'a> {
    pub target: Target,
    pub entry: u32,
    pub sections: &'a [LoadedSection],
    pub symbols: Vec<LoadedSymbol<'a>>,
    /// Debug sections, already relocated.
    pub unloaded: Vec<(&'a str, Vec<u8>)>,
}

/// A run of the program's sections of one kind.
pub struct LoadedSection {
    pub name: String,
    /// Indices into `Program::sections`.
    pub members: Vec<usize>,
    pub storage: Storage,
    pub address: u32,
    /// Where in flash its bytes are.
    pub load_address: u32,
    pub size: u32,
    /// Empty for `Storage::Bss`.
    pub bytes: Vec<u8>,
}

pub struct LoadedSymbol<'a> {
    pub entry: TableEntry<'a>,
    /// What the entry's value counts from.
    pub base: u32,
    /// An index into `Executable::sections`.
    pub section: Option<usize>,
}

/// Of segments, in the file and in memory.
const ALIGN: u64 = 2;

impl Executable<'_> {
    pub fn write(mut self) -> object::write::Result<Vec<u8>> {
        self.symbols.sort_by_key(|symbol| !symbol.entry.is_local());
        let attributes = attributes::section(self.target, true);
        let mut parts: Vec<(&str, &[u8], SectionHeader)> = Vec::new();
        for section in self.sections {
            let (sh_type, sh_flags) = section_type_and_flags(section.storage);
            let (sh_addr, sh_size) = (section.address.into(), section.size.into());
            let header = SectionHeader { sh_type, sh_flags, sh_addr, sh_size, ..SectionHeader::default() };
            parts.push((&section.name, &section.bytes, header));
        }
        let debug = self.unloaded.iter().map(|(name, bytes)| (*name, &bytes[..], elf::SHT_PROGBITS));
        let others = debug.chain([(attributes::SECTION_NAME, &attributes[..], elf::SHT_ARM_ATTRIBUTES)]);
        for (name, bytes, sh_type) in others {
            let header = SectionHeader { sh_type, sh_size: bytes.len() as u64, ..SectionHeader::default() };
            parts.push((name, bytes, header));
        }

        let mut file = Vec::new();
        let mut writer = Writer::new(Endianness::Little, false, &mut file);
        writer.reserve_file_header();
        writer.reserve_program_headers(self.sections.iter().filter(|section| !section.bytes.is_empty()).count() as u32);
        let mut section_names = Vec::new();
        for (name, bytes, header) in &mut parts {
            writer.reserve_section_index();
            section_names.push(writer.add_section_name(name.as_bytes()));
            header.sh_offset = writer.reserve(bytes.len() as u64, ALIGN);
            header.sh_addralign = 1;
        }
        let mut symbol_names = Vec::new();
        for symbol in &self.symbols {
            writer.reserve_symbol_index(None);
            symbol_names.push(writer.add_string(symbol.entry.name.as_bytes()));
        }
        writer.reserve_symtab_section_index();
        writer.reserve_symtab();
        writer.reserve_strtab_section_index();
        writer.reserve_strtab()?;
        writer.reserve_shstrtab_section_index();
        writer.reserve_shstrtab()?;
        writer.reserve_section_headers();

        writer.write_file_header(&self.header())?;
        writer.write_align_program_headers();
        for (section, (.., header)) in self.sections.iter().zip(&parts).filter(|(own, _)| !own.bytes.is_empty()) {
            writer.write_program_header(&section.segment(header.sh_offset));
        }
        for (_, bytes, _) in &parts {
            writer.write_align(ALIGN);
            writer.write(bytes);
        }
        writer.write_null_symbol();
        for (LoadedSymbol { entry, base, section }, name) in self.symbols.iter().zip(symbol_names) {
            writer.write_symbol(&Sym {
                section: section.map(|index| index as u32 + 1),
                st_name: writer.string_offset(Some(name)),
                st_info: entry.info,
                st_other: elf::STV_DEFAULT.into(),
                st_shndx: elf::SHN_ABS,
                st_value: (base + entry.value).into(),
                st_size: entry.size.into(),
            });
        }
        writer.write_strtab();
        writer.write_shstrtab();
        writer.write_null_section_header();
        for ((.., header), name) in parts.into_iter().zip(section_names) {
            writer.write_section_header(&SectionHeader { sh_name: writer.section_name_offset(Some(name)), ..header });
        }
        writer.write_symtab_section_header(1 + self.symbols.partition_point(|symbol| symbol.entry.is_local()) as u32);
        writer.write_strtab_section_header();
        writer.write_shstrtab_section_header();
        Ok(file)
    }

    fn header(&self) -> FileHeader {
        let is_hard = self.target.float_abi == FloatAbi::Hard;
        let float_abi = if is_hard { elf::EF_ARM_ABI_FLOAT_HARD } else { elf::EF_ARM_ABI_FLOAT_SOFT };
        let (e_entry, e_flags) = (self.entry.into(), elf::FileFlags(elf::EF_ARM_EABI_VER5.0 | float_abi));
        FileHeader { e_type: elf::ET_EXEC, e_machine: elf::EM_ARM, e_entry, e_flags, ..FileHeader::default() }
    }
}

impl LoadedSection {
    /// One that is loaded where it runs, and has no bytes yet.
    pub fn new(name: &str, storage: Storage, members: Vec<usize>, address: u32, size: u32) -> Self {
        Self { name: name.to_owned(), members, storage, address, load_address: address, size, bytes: Vec::new() }
    }

    fn segment(&self, file_offset: u64) -> ProgramHeader {
        let p_flags = match self.storage {
            Storage::Code => elf::PF_R | elf::PF_X,
            Storage::ReadOnly => elf::PF_R,
            Storage::Data | Storage::Bss => elf::PF_R | elf::PF_W,
        };
        ProgramHeader {
            p_type: elf::PT_LOAD,
            p_flags,
            p_offset: file_offset,
            p_vaddr: self.address.into(),
            p_paddr: self.load_address.into(),
            p_filesz: self.size.into(),
            p_memsz: self.size.into(),
            p_align: ALIGN,
        }
    }
}
