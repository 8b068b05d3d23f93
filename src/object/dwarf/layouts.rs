//! What is written without `-g`: the runtime's structures and constants, by which `cmm-gdb.py` finds the threads.
//!
//! The unit has no address and no path, and nothing of the program's own.

use std::path::Path;

use gimli::write::{AttributeValue, DwarfUnit, FrameTable};
use gimli::{constants as dw, write};

use super::entries::Entries;
use super::lines::{Lines, path_bytes};
use super::types::TypeEntries;
use super::unit::ENCODING;
use super::writer;
use crate::base::{SourceMap, Types};
use crate::object::elf::DebugSection;

pub fn runtime_layouts(types: &Types, sources: &SourceMap) -> write::Result<Vec<DebugSection>> {
    if !types.enumerations.iter().any(|enumeration| enumeration.is_in_runtime) {
        return Ok(Vec::new());
    }
    let name = Path::new("runtime.cmm");
    let lines = Lines::new(ENCODING, Path::new("."), name, sources);
    let mut entries = Entries { dwarf: DwarfUnit::new(ENCODING), lines };
    TypeEntries::new(types).finish_with(&mut entries, |is_in_runtime| is_in_runtime);
    let root = entries.root();
    entries.set(root, dw::DW_AT_language, AttributeValue::Language(dw::DW_LANG_C99));
    entries.set(root, dw::DW_AT_name, AttributeValue::String(path_bytes(name)));
    writer::write(entries.dwarf, &FrameTable::default())
}
