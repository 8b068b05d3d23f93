//! The unit's tree of entries, as it grows.

use gimli::write::{AttributeValue, DwarfUnit, UnitEntryId};
use gimli::{DwAt, DwTag, constants as dw};

use super::lines::Lines;
use crate::base::Span;

pub struct Entries<'a> {
    pub dwarf: DwarfUnit,
    pub lines: Lines<'a>,
}

impl Entries<'_> {
    pub fn root(&self) -> UnitEntryId {
        self.dwarf.unit.root()
    }

    /// Adds an entry with no name to the root.
    pub fn add(&mut self, tag: DwTag) -> UnitEntryId {
        self.dwarf.unit.add(self.root(), tag)
    }

    pub fn declare(&mut self, parent: UnitEntryId, tag: DwTag, name: &str, span: Span) -> UnitEntryId {
        let id = self.dwarf.unit.add(parent, tag);
        self.set(id, dw::DW_AT_name, AttributeValue::String(name.into()));
        if let Some((file, line)) = self.lines.position(span) {
            self.set(id, dw::DW_AT_decl_file, AttributeValue::FileIndex(Some(file)));
            self.set_number(id, dw::DW_AT_decl_line, line);
        }
        id
    }

    pub fn set(&mut self, id: UnitEntryId, attribute: DwAt, value: AttributeValue) {
        self.dwarf.unit.get_mut(id).set(attribute, value);
    }

    pub fn set_number(&mut self, id: UnitEntryId, attribute: DwAt, number: u32) {
        self.set(id, attribute, AttributeValue::Udata(number.into()));
    }

    pub fn set_type(&mut self, id: UnitEntryId, ty: UnitEntryId) {
        self.set(id, dw::DW_AT_type, AttributeValue::UnitRef(ty));
    }
}
