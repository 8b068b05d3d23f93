//! From finished code to bytes: sections, DWARF, and an ELF object, archive or image.

pub mod asm;
pub mod dwarf;
pub mod elf;
pub mod link;
pub mod program;
