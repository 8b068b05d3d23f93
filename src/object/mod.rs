//! From finished code to bytes: sections, DWARF, an ELF object, archive or image, and the files that flashers take.

pub mod asm;
pub mod dwarf;
pub mod elf;
pub mod flash;
pub mod link;
pub mod program;
