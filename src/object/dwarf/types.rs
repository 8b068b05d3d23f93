//! The source's types, as C's. A structure or an enumeration also has a typedef, since Cmm needs no word before its name.
//!
//! A type gets its entry when it is first asked for, but its parts only in `finish`. So a structure may refer to
//! itself, and types may nest to any depth with no recursion here.

use gimli::constants as dw;
use gimli::write::{AttributeValue, UnitEntryId};
use rustc_hash::FxHashMap;

use super::entries::Entries;
use crate::base::{Enumeration, Qualified, Qualifiers, Scalar, Span, Struct, Type, Types};
use crate::target::abi::RUNTIME_PREFIX;

const INTEGERS: [Scalar; 4] = [Scalar::Bits8, Scalar::Bits16, Scalar::Bits32, Scalar::Bits64];

pub struct TypeEntries<'a> {
    types: &'a Types,
    known: FxHashMap<Qualified, UnitEntryId>,
    unfinished: Vec<(Qualified, UnitEntryId)>,
}

/// The runtime's names must not hide the program's.
fn shown_name(name: &str, is_in_runtime: bool) -> String {
    if is_in_runtime { format!("{RUNTIME_PREFIX}{name}") } else { name.to_owned() }
}

impl<'a> TypeEntries<'a> {
    pub fn new(types: &'a Types) -> Self {
        Self { types, known: FxHashMap::default(), unfinished: Vec::new() }
    }

    fn entry(&mut self, entries: &mut Entries, ty: impl Into<Qualified>) -> UnitEntryId {
        let Qualified { ty, qualifiers: Qualifiers { is_const, is_volatile, .. } } = ty.into();
        let key = Qualified { ty, qualifiers: Qualifiers { is_const, is_volatile, ..Qualifiers::default() } };
        *self.known.entry(key).or_insert_with(|| {
            let id = entries.add(match ty {
                _ if is_const => dw::DW_TAG_const_type,
                _ if is_volatile => dw::DW_TAG_volatile_type,
                Type::Plain(Scalar::GcPtr) | Type::Struct(_) => dw::DW_TAG_typedef,
                Type::Plain(_) | Type::Signed(_) => dw::DW_TAG_base_type,
                Type::Pointer { .. } => dw::DW_TAG_pointer_type,
                Type::Array { .. } => dw::DW_TAG_array_type,
            });
            self.unfinished.push((key, id));
            id
        })
    }

    /// Adds the types that nothing uses too, for casts and for scripts.
    pub fn finish(mut self, entries: &mut Entries) {
        let others = [Scalar::Float32, Scalar::Float64, Scalar::GcPtr].map(Type::Plain);
        let scalars = [&INTEGERS.map(Type::Plain)[..], &INTEGERS.map(Type::Signed), &others].concat();
        for ty in scalars {
            self.entry(entries, ty);
        }
        let word = entries.declare(entries.root(), dw::DW_TAG_typedef, "W_", Span::default());
        self.refer(entries, word, Type::WORD);
        self.finish_with(entries, |_| true);
    }

    /// Adds just the structures and enumerations that are wanted, by whether they are the runtime's.
    pub fn finish_with(mut self, entries: &mut Entries, is_wanted: fn(bool) -> bool) {
        let types = self.types;
        for (id, _) in types.structs.iter().filter(|(_, own)| is_wanted(own.is_in_runtime)) {
            self.entry(entries, Type::Struct(id));
        }
        let enumerations = types.enumerations.iter().filter(|own| is_wanted(own.is_in_runtime));
        enumerations.for_each(|enumeration| self.add_enumeration(entries, enumeration));
        while let Some((ty, id)) = self.unfinished.pop() {
            self.fill(entries, ty, id);
        }
    }

    pub fn refer(&mut self, entries: &mut Entries, id: UnitEntryId, ty: impl Into<Qualified>) {
        let ty = self.entry(entries, ty);
        entries.set_type(id, ty);
    }

    fn fill(&mut self, entries: &mut Entries, Qualified { ty, qualifiers }: Qualified, id: UnitEntryId) {
        let types = self.types;
        let name = |entries: &mut Entries, name: String| {
            entries.set(id, dw::DW_AT_name, AttributeValue::String(name.into()));
        };
        match ty {
            _ if qualifiers.is_const => {
                self.refer(entries, id, Qualified { ty, qualifiers: Qualifiers { is_const: false, ..qualifiers } });
            }
            _ if qualifiers.is_volatile => self.refer(entries, id, ty),
            Type::Plain(Scalar::GcPtr) => {
                name(entries, types.spell(ty));
                let pointer = entries.add(dw::DW_TAG_pointer_type);
                self.refer(entries, pointer, Type::WORD);
                entries.set_type(id, pointer);
            }
            // GDB shows a byte with its character, and bytes in a row as text, as it does C's.
            Type::Plain(scalar) | Type::Signed(scalar) => {
                let integer = if ty.is_signed() { dw::DW_ATE_signed } else { dw::DW_ATE_unsigned };
                let encoding = if ty.is_float() { dw::DW_ATE_float } else { integer };
                name(entries, types.spell(ty));
                entries.set(id, dw::DW_AT_encoding, AttributeValue::Encoding(encoding));
                entries.set_number(id, dw::DW_AT_byte_size, scalar.bytes());
            }
            Type::Pointer { target, .. } => {
                entries.set_number(id, dw::DW_AT_byte_size, types.size(ty));
                self.refer(entries, id, types[target]);
            }
            Type::Array { element, length } => {
                self.refer(entries, id, types[element]);
                let range = entries.dwarf.unit.add(id, dw::DW_TAG_subrange_type);
                if length > 0 {
                    entries.set_number(range, dw::DW_AT_upper_bound, length - 1);
                }
            }
            Type::Struct(own) => {
                let own = &types.structs[own];
                name(entries, shown_name(&own.name, own.is_in_runtime));
                let structure = self.add_structure(entries, own);
                entries.set_type(id, structure);
            }
        }
    }

    fn add_structure(&mut self, entries: &mut Entries, own: &Struct) -> UnitEntryId {
        let name = shown_name(&own.name, own.is_in_runtime);
        let id = entries.declare(entries.root(), dw::DW_TAG_structure_type, &name, own.span);
        if own.fields.is_empty() {
            entries.set(id, dw::DW_AT_declaration, AttributeValue::Flag(true));
        } else {
            entries.set_number(id, dw::DW_AT_byte_size, own.size);
        }
        for field in &own.fields {
            let member = entries.declare(id, dw::DW_TAG_member, &field.name, field.span);
            entries.set_number(member, dw::DW_AT_data_member_location, field.offset);
            self.refer(entries, member, field.ty);
        }
        id
    }

    fn add_enumeration(&mut self, entries: &mut Entries, own: &Enumeration) {
        let id = match own.name.as_ref().map(|name| shown_name(name, own.is_in_runtime)) {
            Some(name) => {
                let [id, typedef] = [dw::DW_TAG_enumeration_type, dw::DW_TAG_typedef]
                    .map(|tag| entries.declare(entries.root(), tag, &name, own.span));
                entries.set_type(typedef, id);
                id
            }
            None => entries.add(dw::DW_TAG_enumeration_type),
        };
        let values = || own.constants.iter().map(|&(_, value)| value);
        let is_signed = values().any(|value| value < 0);
        let fits_word = |value| if is_signed { i32::try_from(value).is_ok() } else { u32::try_from(value).is_ok() };
        let scalar = if values().all(fits_word) { Scalar::Bits32 } else { Scalar::Bits64 };
        self.refer(entries, id, if is_signed { Type::Signed(scalar) } else { Type::Plain(scalar) });
        entries.set_number(id, dw::DW_AT_byte_size, scalar.bytes());
        for &(ref name, value) in &own.constants {
            let name = shown_name(name, own.is_in_runtime);
            let constant = entries.declare(id, dw::DW_TAG_enumerator, &name, Span::default());
            let value =
                if value < 0 { AttributeValue::Sdata(value as i64) } else { AttributeValue::Udata(value as u64) };
            entries.set(constant, dw::DW_AT_const_value, value);
        }
    }
}
