//! The one compilation unit: each procedure with its frame rules and variables, then global variables and types.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use cranelift_entity::SecondaryMap;
use gimli::write::{
    AttributeValue, DwarfUnit, Expression, FrameTable, Location, LocationList, Range, RangeList, UnitEntryId,
};
use gimli::{DwAt, Encoding, Format, constants as dw, write};
use rustc_hash::FxHashMap;

use super::entries::Entries;
use super::history::{History, LocationLists, Subject};
use super::lines::{Lines, path_bytes};
use super::locals::Locals;
use super::stack_path::register;
use super::types::TypeEntries;
use super::writer::{self, address, symbol_address};
use crate::backend::code::Procedure;
use crate::base::{Origin, SourceMap};
use crate::ir::{DeclaredVariable, Definition, Globals, Linkage, Storage, Symbol};
use crate::object::asm::Role;
use crate::object::elf::DebugSection;
use crate::object::program::Program;
use crate::options::{Options, Product};
use crate::target::Reg;
use crate::target::abi::RUNTIME_PREFIX;

pub const ENCODING: Encoding = Encoding { format: Format::Dwarf32, version: 4, address_size: 4 };

pub fn sections(program: &Program, options: &Options, sources: &SourceMap) -> write::Result<Vec<DebugSection>> {
    let (globals, defining) = (&program.globals, &program.defining_sections());
    let has_types = !globals.types.structs.is_empty() || !globals.types.enumerations.is_empty();
    if program.procedures.is_empty() && globals.variables.is_empty() && !has_types {
        return Ok(Vec::new());
    }
    let folder = std::env::current_dir().unwrap_or_else(|_| PathBuf::from("."));
    let main_file = sources.files().iter().find(|file| file.origin == Origin::Disk);
    let main_file = main_file.map_or(Path::new("runtime.cmm"), |file| &file.path);
    let lines = Lines::new(ENCODING, &folder, main_file, sources);
    let entries = Entries { dwarf: DwarfUnit::new(ENCODING), lines };
    let mut unit = UnitWriter { entries, types: TypeEntries::new(&globals.types), globals, defining };

    // A rule may begin at an odd address: a caller's frame is looked up at its return address less one.
    let mut table = FrameTable::default();
    let common = write::CommonInformationEntry::new(Encoding { version: 1, ..ENCODING }, 1, -4, register(Reg::LR));
    let cie = table.add_cie(common);
    let grows =
        |procedure: &Procedure| procedure.stack_need.is_none() && unit.entries.lines.position(procedure.span).is_some();
    let stacks_move = options.product != Product::Image || program.procedures.iter().any(grows);
    let (mut ranges, mut endings) = (Vec::new(), BTreeMap::new());
    for (index, (procedure, section)) in program.procedures.iter().zip(&program.sections).enumerate() {
        let own = section.symbols.iter().find(|symbol| matches!(symbol.role, Role::Function(_)));
        let entry = own.map_or(0, |symbol| symbol.offset);
        ranges.push(Range::StartLength { begin: address(index, entry), length: (section.size - entry).into() });
        unit.entries.lines.add_procedure(index, procedure, section, entry);

        let subprogram =
            unit.entries.declare(unit.entries.root(), dw::DW_TAG_subprogram, &procedure.name, procedure.span);
        let is_external = globals.symbols[procedure.symbol].linkage != Linkage::Local;
        let attributes = unit.entries.dwarf.unit.get_mut(subprogram);
        attributes.set(dw::DW_AT_low_pc, AttributeValue::Address(address(index, entry)));
        attributes.set(dw::DW_AT_high_pc, AttributeValue::Udata((section.size - entry).into()));
        attributes.set(dw::DW_AT_external, AttributeValue::Flag(is_external));

        let notes = procedure.debug_notes.as_deref();
        let locals = notes.map(|notes| Locals::new(procedure, notes, &globals.types, defining));
        let history = History::of(program, index, &mut endings, locals, stacks_move);
        if let Some(notes) = notes {
            unit.add_locals(subprogram, index, &notes.declared, history.closed);
        }
        table.add_fde(cie, history.frame);
    }

    unit.add_globals(sources);
    unit.types.finish(&mut unit.entries);

    let Entries { mut dwarf, lines } = unit.entries;
    dwarf.unit.line_program = lines.program;
    let ranges = (!ranges.is_empty()).then(|| dwarf.unit.ranges.add(RangeList(ranges)));
    let root = dwarf.unit.get_mut(dwarf.unit.root());
    // No producer is named: GDB would then distrust the line table, and look for a C prologue to step over.
    root.set(dw::DW_AT_language, AttributeValue::Language(dw::DW_LANG_C99));
    root.set(dw::DW_AT_name, AttributeValue::String(path_bytes(main_file)));
    root.set(dw::DW_AT_comp_dir, AttributeValue::String(path_bytes(&folder)));
    root.set(dw::DW_AT_low_pc, AttributeValue::Address(write::Address::Constant(0)));
    ranges.into_iter().for_each(|ranges| root.set(dw::DW_AT_ranges, AttributeValue::RangeListRef(ranges)));
    writer::write(dwarf, &table)
}

fn count_names<'a>(names: impl Iterator<Item = &'a str>) -> FxHashMap<&'a str, usize> {
    let mut counts = FxHashMap::default();
    names.for_each(|name| *counts.entry(name).or_default() += 1);
    counts
}

struct UnitWriter<'a> {
    entries: Entries<'a>,
    types: TypeEntries<'a>,
    globals: &'a Globals,
    /// For each symbol, the section that defines it.
    defining: &'a SecondaryMap<Symbol, Option<usize>>,
}

impl UnitWriter<'_> {
    /// There are no scopes, so variables of one name each get their line after it, as in `t.12`.
    fn add_locals(&mut self, parent: UnitEntryId, section: usize, all: &[DeclaredVariable], mut lists: LocationLists) {
        self.set_location(parent, dw::DW_AT_frame_base, section, lists.remove(&Subject::FrameBase));
        let namesakes = count_names(all.iter().map(|declared| &*declared.name));
        for (index, declared) in all.iter().enumerate() {
            let name = match self.entries.lines.position(declared.span) {
                Some((_, line)) if namesakes[&*declared.name] > 1 => format!("{}.{line}", declared.name),
                _ => declared.name.clone(),
            };
            let tag = if declared.is_parameter { dw::DW_TAG_formal_parameter } else { dw::DW_TAG_variable };
            let id = self.entries.declare(parent, tag, &name, declared.span);
            self.types.refer(&mut self.entries, id, declared.ty);
            match declared.storage {
                Storage::Data(symbol) => self.set_address(id, symbol),
                _ => self.set_location(id, dw::DW_AT_location, section, lists.remove(&Subject::Variable(index))),
            }
        }
    }

    /// A `static` variable that shares its name with another gets its file's before that, as in `uart.count`.
    fn add_globals(&mut self, sources: &SourceMap) {
        let globals = self.globals;
        let own = globals.variables.iter().filter(|variable| !variable.is_in_runtime);
        let namesakes = count_names(own.map(|variable| &*variable.name));
        for variable in &globals.variables {
            let info = &globals.symbols[variable.symbol];
            let file = || sources.file(sources.outermost(info.span))?.path.file_stem();
            let name = match info.linkage {
                _ if variable.is_in_runtime => format!("{RUNTIME_PREFIX}{}", variable.name),
                Linkage::Local if namesakes[&*variable.name] > 1 => {
                    format!("{}.{}", file().unwrap_or_default().display(), variable.name)
                }
                _ => variable.name.clone(),
            };
            let id = self.entries.declare(self.entries.root(), dw::DW_TAG_variable, &name, info.span);
            self.types.refer(&mut self.entries, id, variable.ty);
            self.entries.set(id, dw::DW_AT_external, AttributeValue::Flag(info.linkage != Linkage::Local));
            match info.definition {
                Definition::External => self.entries.set(id, dw::DW_AT_declaration, AttributeValue::Flag(true)),
                _ => self.set_address(id, variable.symbol),
            }
        }
    }

    /// A variable that has been dropped, or has lost stores, gets none. A debugger takes it to be optimised out.
    fn set_address(&mut self, id: UnitEntryId, symbol: Symbol) {
        let Definition::Data { block, .. } = self.globals.symbols[symbol].definition else { return };
        if self.defining[symbol].is_some() && self.globals.data[block].size > 0 && !self.globals.stale.contains(&symbol)
        {
            let mut location = Expression::new();
            location.op_addr(symbol_address(symbol, 0));
            self.entries.set(id, dw::DW_AT_location, AttributeValue::Exprloc(location));
        }
    }

    fn set_location(&mut self, id: UnitEntryId, attribute: DwAt, section: usize, ranges: Option<Vec<Location>>) {
        let Some(ranges) = ranges else { return };
        let list = std::iter::once(Location::BaseAddress { address: address(section, 0) }).chain(ranges);
        let list = self.entries.dwarf.unit.locations.add(LocationList(list.collect()));
        self.entries.set(id, attribute, AttributeValue::LocationListRef(list));
    }
}
