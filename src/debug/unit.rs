//! The one compilation unit: each procedure with its frame rules and, at `-O0`, its variables.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use gimli::write::{
    AttributeValue, CallFrameInstruction, CommonInformationEntry, DwarfUnit, Expression, FrameDescriptionEntry,
    FrameTable, Location, LocationList, Range, RangeList, UnitEntryId,
};
use gimli::{DwTag, Encoding, Format, constants as dw};

use super::facts::Knowledge;
use super::flow::{self, Moment};
use super::frames;
use super::lines::{Lines, path_bytes};
use super::writer::{self, address};
use crate::asm::{Role, Section};
use crate::elf::DebugSection;
use crate::ir::{Linkage, Variable, VariableType};
use crate::link::Program;
use crate::options::{Level, Options, Product};
use crate::source::{Origin, SourceMap, Span};
use crate::thumb::{Procedure, Reg};

const ENCODING: Encoding = Encoding { format: Format::Dwarf32, version: 4, address_size: 4 };

pub fn sections(program: &Program, options: &Options, sources: &SourceMap) -> gimli::write::Result<Vec<DebugSection>> {
    if program.procedures.is_empty() {
        return Ok(Vec::new());
    }
    let folder = std::env::current_dir().unwrap_or_else(|_| PathBuf::from("."));
    let main_file = sources.files().iter().find(|file| file.origin == Origin::Disk);
    let main_file = main_file.map_or(Path::new("runtime.cmm"), |file| &file.path);
    let lines = Lines::new(ENCODING, &folder, main_file, sources);
    let mut unit = Unit { dwarf: DwarfUnit::new(ENCODING), lines, types: Vec::new() };

    // A rule may begin at an odd address: a caller's frame is looked up at its return address less one.
    let mut table = FrameTable::default();
    let cie = table.add_cie(CommonInformationEntry::new(
        Encoding { version: 1, ..ENCODING },
        1,
        -4,
        frames::register(Reg::LR),
    ));
    let grows = |procedure: &Procedure| procedure.stack_need.is_none() && unit.lines.position(procedure.span).is_some();
    let stacks_move = options.product != Product::Image || program.procedures.iter().any(grows);
    let mut ranges = Vec::new();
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

        let has_variables = options.level == Level::O0 && unit.lines.position(procedure.span).is_some();
        let history = History::of(index, procedure, section, has_variables, stacks_move);
        if has_variables {
            unit.add_variables(subprogram, index, procedure, history.closed);
        }
        table.add_fde(cie, history.frame);
    }

    let Unit { mut dwarf, lines, .. } = unit;
    dwarf.unit.line_program = lines.program;
    let ranges = dwarf.unit.ranges.add(RangeList(ranges));
    let root = dwarf.unit.get_mut(dwarf.unit.root());
    // No producer is named: GDB would then distrust the line table, and look for a C prologue to step over.
    root.set(dw::DW_AT_language, AttributeValue::Language(dw::DW_LANG_C99));
    root.set(dw::DW_AT_name, AttributeValue::String(path_bytes(main_file)));
    root.set(dw::DW_AT_comp_dir, AttributeValue::String(path_bytes(&folder)));
    root.set(dw::DW_AT_low_pc, AttributeValue::Address(gimli::write::Address::Constant(0)));
    root.set(dw::DW_AT_ranges, AttributeValue::RangeListRef(ranges));

    let mut sections = writer::empty_sections();
    dwarf.write(&mut sections)?;
    table.write_debug_frame(&mut sections.debug_frame)?;
    writer::finish(&sections)
}

struct Unit<'a> {
    dwarf: DwarfUnit,
    lines: Lines<'a>,
    types: Vec<(VariableType, UnitEntryId)>,
}

impl Unit<'_> {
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

    fn add_variables(&mut self, subprogram: UnitEntryId, section: usize, procedure: &Procedure, mut stays: Stays) {
        for (variable, info) in &procedure.variables {
            let tag = if info.is_parameter { dw::DW_TAG_formal_parameter } else { dw::DW_TAG_variable };
            let (id, ty) = (self.declare(subprogram, tag, &info.name, info.span), self.type_entry(info.ty));
            self.dwarf.unit.get_mut(id).set(dw::DW_AT_type, AttributeValue::UnitRef(ty));
            if let Some(stays) = stays.remove(&variable) {
                let list = std::iter::once(Location::BaseAddress { address: address(section, 0) }).chain(stays);
                let list = self.dwarf.unit.locations.add(LocationList(list.collect()));
                self.dwarf.unit.get_mut(id).set(dw::DW_AT_location, AttributeValue::LocationListRef(list));
            }
        }
    }

    fn type_entry(&mut self, ty: VariableType) -> UnitEntryId {
        if let Some(&(_, id)) = self.types.iter().find(|known| known.0 == ty) {
            return id;
        }
        let (name, encoding) = match ty {
            VariableType::Bits(bits) => (format!("bits{bits}"), Some(dw::DW_ATE_unsigned)),
            VariableType::Float(bits) => (format!("float{bits}"), Some(dw::DW_ATE_float)),
            VariableType::GcPtr => ("gcptr".to_owned(), None),
        };
        let root = self.dwarf.unit.root();
        let id =
            self.declare(root, encoding.map_or(dw::DW_TAG_typedef, |_| dw::DW_TAG_base_type), &name, Span::default());
        if let Some(encoding) = encoding {
            self.dwarf.unit.get_mut(id).set(dw::DW_AT_encoding, AttributeValue::Encoding(encoding));
            self.dwarf.unit.get_mut(id).set(dw::DW_AT_byte_size, AttributeValue::Data1(bytes_of(ty)));
        } else {
            let (word, pointer) =
                (self.type_entry(VariableType::Bits(32)), self.dwarf.unit.add(root, dw::DW_TAG_pointer_type));
            self.dwarf.unit.get_mut(pointer).set(dw::DW_AT_type, AttributeValue::UnitRef(word));
            self.dwarf.unit.get_mut(id).set(dw::DW_AT_type, AttributeValue::UnitRef(pointer));
        }
        self.types.push((ty, id));
        id
    }
}

fn bytes_of(ty: VariableType) -> u8 {
    match ty {
        VariableType::Bits(bits) | VariableType::Float(bits) => bits / 8,
        VariableType::GcPtr => 4,
    }
}

/// For each variable, the ranges of code in which it stays in one place.
type Stays = BTreeMap<Variable, Vec<Location>>;

/// Records the changes of rules and locations through a procedure.
struct History<'a> {
    procedure: &'a Procedure,
    stacks_move: bool,
    frame: FrameDescriptionEntry,
    rules: Vec<CallFrameInstruction>,
    /// Where each variable is now, and since which offset.
    open: BTreeMap<Variable, (u32, Expression)>,
    closed: Stays,
}

impl<'a> History<'a> {
    fn of(index: usize, procedure: &'a Procedure, section: &Section, with_variables: bool, stacks_move: bool) -> Self {
        let frame = FrameDescriptionEntry::new(address(index, 0), section.size);
        let mut history =
            Self { procedure, stacks_move, frame, rules: Vec::new(), open: BTreeMap::new(), closed: Stays::new() };
        // What stands before the entry is looked up when the procedure serves as a return point, and ends the backtrace.
        history.note_rules(0, &Knowledge::default());
        let mut last = 0;
        flow::interpret(procedure, |item, moment, known| {
            let start = section.item_offsets[item];
            let offset = match moment {
                Moment::Before => start,
                Moment::InCall => start + 1,
                Moment::Awaited => start.saturating_sub(1),
            };
            last = offset.max(last);
            history.note_rules(last, known);
            if with_variables {
                history.note_variables(last, known);
            }
        });
        history.note_variables(section.size, &Knowledge::default());
        history
    }

    fn note_rules(&mut self, offset: u32, known: &Knowledge) {
        let rules = frames::rules(self.procedure, known, self.stacks_move);
        for (_, rule) in rules.iter().enumerate().filter(|&(column, rule)| self.rules.get(column) != Some(rule)) {
            self.frame.add_instruction(offset, rule.clone());
        }
        self.rules = rules;
    }

    fn note_variables(&mut self, offset: u32, known: &Knowledge) {
        let words = |variable| bytes_of(self.procedure.variables[variable].ty).div_ceil(4);
        let locate = |variable| Some((variable, (offset, frames::location(known, variable, words(variable))?)));
        let before = std::mem::replace(&mut self.open, known.variables().filter_map(locate).collect());
        for (variable, (since, data)) in before {
            match self.open.get_mut(&variable) {
                Some(now) if now.1 == data => now.0 = since,
                _ if since == offset => {}
                _ => {
                    let stay = Location::OffsetPair { begin: since.into(), end: offset.into(), data };
                    self.closed.entry(variable).or_default().push(stay);
                }
            }
        }
    }
}
