//! The line table. Code from a macro belongs to the line that uses the macro.

use std::path::Path;

use gimli::write::{FileId, LineProgram, LineString};
use gimli::{Encoding, LineEncoding};
use rustc_hash::FxHashMap;

use super::writer::address;
use crate::backend::code::{Item, Procedure};
use crate::base::{Origin, SourceMap, Span};
use crate::object::asm::{Role, Section};

pub struct Lines<'a> {
    pub program: LineProgram,
    sources: &'a SourceMap,
    files: FxHashMap<&'a Path, FileId>,
}

pub fn path_bytes(path: &Path) -> Vec<u8> {
    path.as_os_str().as_encoded_bytes().iter().copied().filter(|&byte| byte != 0).collect()
}

impl<'a> Lines<'a> {
    pub fn new(encoding: Encoding, folder: &Path, main_file: &Path, sources: &'a SourceMap) -> Self {
        let [folder, main_file] = [folder, main_file].map(|path| LineString::String(path_bytes(path)));
        let program = LineProgram::new(encoding, LineEncoding::default(), folder, None, main_file, None);
        Self { program, sources, files: FxHashMap::default() }
    }

    /// The runtime's text is in no file that a debugger could show, so it has no position and `step` passes over it.
    pub fn position(&mut self, span: Span) -> Option<(FileId, u32)> {
        let span = self.sources.outermost(span);
        self.sources.file(span).filter(|file| file.origin == Origin::Disk)?;
        let at = self.sources.spelled_at(span).filter(|at| !at.path.as_os_str().is_empty())?;
        let file = self.files.entry(at.path).or_insert_with(|| {
            self.program.add_file(LineString::String(path_bytes(at.path)), self.program.default_directory(), None)
        });
        Some((*file, at.line))
    }

    /// The prologue goes on past the linked entry, so that a breakpoint at its end stops every call.
    pub fn add_procedure(&mut self, index: usize, procedure: &Procedure, section: &Section, entry: u32) {
        let Some(header) = self.position(procedure.span) else { return };
        let linked_entry = procedure.linked_entry().unwrap_or(0);
        self.program.begin_sequence(Some(address(index, entry)));
        self.add_row(0, header, false);
        // Where the linked entry has its own symbol, GDB takes the first row from there as the prologue.
        if let Some(linked) = section.symbols.iter().find(|symbol| matches!(symbol.role, Role::Linked(_))) {
            self.add_row(linked.offset - entry, header, false);
        }
        let mut current = None;
        for placed in section.instructions.iter().filter(|placed| placed.item as usize >= linked_entry) {
            let Item::Inst(inst) = &procedure.items[placed.item as usize] else { continue };
            let is_parameter =
                || procedure.variables.values().take_while(|info| info.is_parameter).any(|info| info.span == inst.span);
            if inst.span == procedure.span || current.is_none() && is_parameter() {
                continue;
            }
            if let Some(position) = self.position(inst.span).filter(|&position| Some(position) != current) {
                self.add_row(placed.offset - entry, position, current.is_none());
                current = Some(position);
            }
        }
        self.program.end_sequence((section.size - entry).into());
    }

    fn add_row(&mut self, offset: u32, (file, line): (FileId, u32), ends_prologue: bool) {
        let row = self.program.row();
        (row.address_offset, row.file, row.line, row.prologue_end) = (offset.into(), file, line.into(), ends_prologue);
        self.program.generate_row();
    }
}
