//! A procedure as a section.

use super::layout::{Atom, CodeLayout};
use super::names::code_section_name;
use super::pieces::Encoded;
use super::{Placed, Referent, Relocation, RelocationKind, Request, Role, Section, SectionSymbol, Storage};
use crate::backend::code::Procedure;
use crate::ir::Globals;
use crate::options::Options;
use crate::target::Constant;

pub fn assemble(procedure: &Procedure, globals: &Globals, options: &Options) -> Section {
    let layout = CodeLayout::new(procedure, globals, options.target);
    let name = code_section_name(globals, procedure.symbol);
    let is_named = globals.code_sections.contains_key(&procedure.symbol);
    let request = is_named.then_some(Request { address: None, span: procedure.span });
    let mut section =
        Section { name, request, storage: Storage::Code, align: layout.alignment(), ..Section::default() };
    let mut mapping = None;
    layout.for_each_atom(|offset, item, atom| {
        section.item_offsets.resize(item as usize + 1, offset);
        let mut if_changed = |role| (mapping.replace(role) != Some(role)).then_some(role);
        let role = match atom {
            Atom::Label(_) => None,
            Atom::Symbol(role) => Some(role),
            Atom::Inst(_) => if_changed(Role::CodeStart),
            _ => if_changed(Role::DataStart),
        };
        section.symbols.extend(role.map(|role| SectionSymbol { role, offset, size: 0 }));
        let relocation = write(&atom, &layout, &mut section.bytes);
        section.relocations.extend(relocation.map(|(kind, target)| Relocation { offset, kind, target }));
        if let Atom::Inst(Encoded { encoding, timing, .. }) = atom {
            section.instructions.push(Placed { offset, size: encoding.size() as u8, item, timing });
        }
    });
    section.size = section.bytes.len() as u32;
    section.item_offsets.resize(procedure.items.len(), section.size);
    for symbol in &mut section.symbols {
        if matches!(symbol.role, Role::Function(_) | Role::Linked(_)) {
            symbol.size = section.size - symbol.offset;
        }
    }
    section
}

/// Appends an atom's bytes, and gives the relocation that they need.
fn write(atom: &Atom, layout: &CodeLayout, bytes: &mut Vec<u8>) -> Option<(RelocationKind, Referent)> {
    let (value, target) = match *atom {
        Atom::Inst(ref encoded) => {
            encoded.encoding.write_bytes(bytes);
            return encoded.relocation;
        }
        Atom::Label(_) | Atom::Symbol(_) | Atom::Padding(_) => (0, None),
        Atom::TableEntry { value, .. } | Atom::Word(Constant::Word(value)) => (value, None),
        Atom::Halfword(value) => (value.into(), None),
        Atom::Word(Constant::Address(symbol, offset)) => (offset as u32, Some(Referent::Symbol(symbol))),
        Atom::Word(Constant::Label(label)) => (layout.label_offset(label) + 1, Some(Referent::OwnSection)),
    };
    bytes.extend(&value.to_le_bytes()[..atom.size() as usize]);
    Some((RelocationKind::Word, target?))
}
