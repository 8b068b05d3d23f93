//! The one compilation unit: each procedure with its frame rules and, at `-O0`, its variables.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use gimli::write::{AttributeValue, DwarfUnit, FrameTable, Location, LocationList, Range, RangeList, UnitEntryId};
use gimli::{DwAt, DwTag, Encoding, Format, constants as dw, write};

use super::history::{History, LocationLists, Subject};
use super::lines::{Lines, path_bytes};
use super::stack_path::register;
use super::writer::{self, address};
use crate::backend::code::Procedure;
use crate::base::{Origin, Scalar, SourceMap, Span};
use crate::ir::Linkage;
use crate::object::asm::Role;
use crate::object::elf::DebugSection;
use crate::object::program::Program;
use crate::options::{Options, Product, tuning};
use crate::target::Reg;

const ENCODING: Encoding = Encoding { format: Format::Dwarf32, version: 4, address_size: 4 };

pub fn sections(program: &Program, options: &Options, sources: &SourceMap) -> write::Result<Vec<DebugSection>> {
    if program.procedures.is_empty() {
        return Ok(Vec::new());
    }
    let folder = std::env::current_dir().unwrap_or_else(|_| PathBuf::from("."));
    let main_file = sources.files().iter().find(|file| file.origin == Origin::Disk);
    let main_file = main_file.map_or(Path::new("runtime.cmm"), |file| &file.path);
    let lines = Lines::new(ENCODING, &folder, main_file, sources);
    let mut unit = UnitWriter { dwarf: DwarfUnit::new(ENCODING), lines, types: Vec::new() };

    // A rule may begin at an odd address: a caller's frame is looked up at its return address less one.
    let mut table = FrameTable::default();
    let common = write::CommonInformationEntry::new(Encoding { version: 1, ..ENCODING }, 1, -4, register(Reg::LR));
    let cie = table.add_cie(common);
    let grows = |procedure: &Procedure| procedure.stack_need.is_none() && unit.lines.position(procedure.span).is_some();
    let stacks_move = options.product != Product::Image || program.procedures.iter().any(grows);
    let (mut ranges, mut endings) = (Vec::new(), BTreeMap::new());
    for (index, (procedure, section)) in program.procedures.iter().zip(&program.sections).enumerate() {
        let own = section.symbols.iter().find(|symbol| matches!(symbol.role, Role::Function(_)));
        let entry = own.map_or(0, |symbol| symbol.offset);
        ranges.push(Range::StartLength { begin: address(index, entry), length: (section.size - entry).into() });
        unit.lines.add_procedure(index, procedure, section, entry);

        let subprogram = unit.declare(unit.dwarf.unit.root(), dw::DW_TAG_subprogram, &procedure.name, procedure.span);
        let is_external = program.globals.symbols[procedure.symbol].linkage != Linkage::Local;
        let attributes = unit.dwarf.unit.get_mut(subprogram);
        attributes.set(dw::DW_AT_low_pc, AttributeValue::Address(address(index, entry)));
        attributes.set(dw::DW_AT_high_pc, AttributeValue::Udata((section.size - entry).into()));
        attributes.set(dw::DW_AT_external, AttributeValue::Flag(is_external));

        let has_variables = tuning::FOR_DEBUGGING[options.level] && unit.lines.position(procedure.span).is_some();
        let history = History::of(program, index, &mut endings, has_variables, stacks_move);
        if has_variables {
            unit.add_variables(subprogram, index, procedure, history.closed);
        }
        table.add_fde(cie, history.frame);
    }

    let UnitWriter { mut dwarf, lines, .. } = unit;
    dwarf.unit.line_program = lines.program;
    let ranges = dwarf.unit.ranges.add(RangeList(ranges));
    let root = dwarf.unit.get_mut(dwarf.unit.root());
    // No producer is named: GDB would then distrust the line table, and look for a C prologue to step over.
    root.set(dw::DW_AT_language, AttributeValue::Language(dw::DW_LANG_C99));
    root.set(dw::DW_AT_name, AttributeValue::String(path_bytes(main_file)));
    root.set(dw::DW_AT_comp_dir, AttributeValue::String(path_bytes(&folder)));
    root.set(dw::DW_AT_low_pc, AttributeValue::Address(write::Address::Constant(0)));
    root.set(dw::DW_AT_ranges, AttributeValue::RangeListRef(ranges));
    writer::write(dwarf, &table)
}

struct UnitWriter<'a> {
    dwarf: DwarfUnit,
    lines: Lines<'a>,
    types: Vec<(Scalar, UnitEntryId)>,
}

impl UnitWriter<'_> {
    fn declare(&mut self, parent: UnitEntryId, tag: DwTag, name: &str, span: Span) -> UnitEntryId {
        let id = self.dwarf.unit.add(parent, tag);
        let entry = self.dwarf.unit.get_mut(id);
        entry.set(dw::DW_AT_name, AttributeValue::String(name.into()));
        if let Some((file, line)) = self.lines.position(span) {
            entry.set(dw::DW_AT_decl_file, AttributeValue::FileIndex(Some(file)));
            entry.set(dw::DW_AT_decl_line, AttributeValue::Udata(line.into()));
        }
        id
    }

    fn add_variables(&mut self, parent: UnitEntryId, section: usize, procedure: &Procedure, mut lists: LocationLists) {
        self.set_location(parent, dw::DW_AT_frame_base, section, lists.remove(&Subject::FrameBase));
        for (variable, info) in &procedure.variables {
            let tag = if info.is_parameter { dw::DW_TAG_formal_parameter } else { dw::DW_TAG_variable };
            let (id, ty) = (self.declare(parent, tag, &info.name, info.span), self.type_entry(info.ty));
            self.dwarf.unit.get_mut(id).set(dw::DW_AT_type, AttributeValue::UnitRef(ty));
            self.set_location(id, dw::DW_AT_location, section, lists.remove(&Subject::Variable(variable)));
        }
    }

    fn set_location(&mut self, id: UnitEntryId, attribute: DwAt, section: usize, ranges: Option<Vec<Location>>) {
        let Some(ranges) = ranges else { return };
        let list = std::iter::once(Location::BaseAddress { address: address(section, 0) }).chain(ranges);
        let list = self.dwarf.unit.locations.add(LocationList(list.collect()));
        self.dwarf.unit.get_mut(id).set(attribute, AttributeValue::LocationListRef(list));
    }

    fn type_entry(&mut self, ty: Scalar) -> UnitEntryId {
        if let Some(&(_, id)) = self.types.iter().find(|known| known.0 == ty) {
            return id;
        }
        let encoding = if ty.is_float() { dw::DW_ATE_float } else { dw::DW_ATE_unsigned };
        let (name, encoding) = (ty.to_string(), (ty != Scalar::GcPtr).then_some(encoding));
        let root = self.dwarf.unit.root();
        let tag = if encoding.is_some() { dw::DW_TAG_base_type } else { dw::DW_TAG_typedef };
        let id = self.declare(root, tag, &name, Span::default());
        if let Some(encoding) = encoding {
            self.dwarf.unit.get_mut(id).set(dw::DW_AT_encoding, AttributeValue::Encoding(encoding));
            self.dwarf.unit.get_mut(id).set(dw::DW_AT_byte_size, AttributeValue::Data1(ty.bytes() as u8));
        } else {
            let word = self.type_entry(Scalar::Bits32);
            let pointer = self.dwarf.unit.add(root, dw::DW_TAG_pointer_type);
            self.dwarf.unit.get_mut(pointer).set(dw::DW_AT_type, AttributeValue::UnitRef(word));
            self.dwarf.unit.get_mut(id).set(dw::DW_AT_type, AttributeValue::UnitRef(pointer));
        }
        self.types.push((ty, id));
        id
    }
}
