//! A procedure as a section.

use super::layout::{Atom, CodeLayout};
use super::pieces::Encoded;
use super::{Placed, Referent, Relocation, RelocationKind, Role, Section, SectionSymbol, Storage};
use crate::backend::code::{Item, Procedure};
use crate::ir::Globals;
use crate::options::Options;
use crate::target::{Constant, Op};

pub fn assemble(procedure: &Procedure, globals: &Globals, options: &Options) -> Section {
    let layout = CodeLayout::new(procedure, globals, options.target);
    let name = format!(".text.{}", globals.symbols[procedure.symbol].name);
    let mut section = Section::empty(name, Storage::Code, layout.alignment());
    let (public_role, linked_role) = entry_roles(procedure);
    let mut mapping = None;
    layout.for_each_atom(|offset, item, atom| {
        section.item_offsets.resize(item as usize + 1, offset);
        let role = match atom {
            Atom::Label(_) => None,
            Atom::PublicEntry => Some(public_role),
            Atom::LinkedEntry => linked_role,
            Atom::Inst(_) => Some(Role::CodeStart).filter(|&role| mapping.replace(role) != Some(role)),
            _ => Some(Role::DataStart).filter(|&role| mapping.replace(role) != Some(role)),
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

/// The symbols that stand at `Item::PublicEntry` and at `Item::LinkedEntry`.
pub fn entry_roles(procedure: &Procedure) -> (Role, Option<Role>) {
    let find = |wanted: fn(&Item) -> bool| procedure.items.iter().position(wanted);
    let own = Role::Function(procedure.symbol);
    let linked = match (find(|item| matches!(item, Item::PublicEntry)), find(|item| matches!(item, Item::LinkedEntry)))
    {
        (None, None) => panic!("`{}` has no entry", procedure.name),
        (None, Some(_)) => Some(own),
        (Some(_), None) => None,
        (Some(public), Some(linked)) => {
            let has_bytes = |item: &Item| match item {
                Item::Inst(inst) => !matches!(inst.op, Op::Bind { .. }),
                _ => matches!(item, Item::Halfword(_)),
            };
            let between = &procedure.items[public.min(linked)..public.max(linked)];
            between.iter().any(has_bytes).then_some(Role::Linked(procedure.symbol))
        }
    };
    (own, linked)
}

/// Appends an atom's bytes, and gives the relocation that they need.
fn write(atom: &Atom, layout: &CodeLayout, bytes: &mut Vec<u8>) -> Option<(RelocationKind, Referent)> {
    let (value, target) = match *atom {
        Atom::Inst(ref encoded) => {
            encoded.encoding.write_bytes(bytes);
            return encoded.relocation;
        }
        Atom::Label(_) | Atom::PublicEntry | Atom::LinkedEntry | Atom::Padding(_) => (0, None),
        Atom::Entry { value, .. } | Atom::Word(Constant::Word(value)) => (value, None),
        Atom::Halfword(value) => (value.into(), None),
        Atom::Word(Constant::Address(symbol, offset)) => (offset as u32, Some(Referent::Symbol(symbol))),
        Atom::Word(Constant::Label(label)) => (layout.label_offset(label) + 1, Some(Referent::OwnSection)),
    };
    bytes.extend(&value.to_le_bytes()[..atom.size() as usize]);
    Some((RelocationKind::Word, target?))
}
