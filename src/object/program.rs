//! An assembled compilation, and the removal of what nothing uses.

use cranelift_entity::SecondaryMap;

use crate::backend::code::Procedure;
use crate::ir::{Globals, Symbol};
use crate::object::asm::{Referent, Role, Section};

pub struct Program {
    pub globals: Globals,
    pub procedures: Vec<Procedure>,
    /// Those of `procedures`, in the same order; then data.
    pub sections: Vec<Section>,
    /// Some float passes to or from C, so the float ABI matters to other objects.
    pub passes_c_floats: bool,
}

/// For each symbol, the index of the section that defines it.
pub type Homes = SecondaryMap<Symbol, Option<usize>>;

impl Program {
    pub fn homes(&self) -> Homes {
        let mut homes = Homes::new();
        for (index, section) in self.sections.iter().enumerate() {
            labels(section).for_each(|symbol| homes[symbol] = Some(index));
        }
        homes
    }

    /// Which sections the roots lead to.
    fn reached_from(&self, roots: impl IntoIterator<Item = usize>) -> Vec<bool> {
        let homes = self.homes();
        let mut reached = vec![false; self.sections.len()];
        let mut pending: Vec<usize> = roots.into_iter().collect();
        while let Some(index) = pending.pop() {
            if !std::mem::replace(&mut reached[index], true) {
                pending.extend(references(&self.sections[index]).filter_map(|symbol| homes[symbol]));
            }
        }
        reached
    }

    /// Drops the sections, and the procedures, that the roots do not lead to.
    pub fn keep_only(&mut self, roots: impl IntoIterator<Item = usize>) {
        let reached = self.reached_from(roots);
        let (mut procedures, mut sections) = (reached.iter(), reached.iter());
        self.procedures.retain(|_| procedures.next() == Some(&true));
        self.sections.retain(|_| sections.next() == Some(&true));
    }

    /// What people call a section: by its first symbol.
    pub fn section_title(&self, index: usize) -> &str {
        let section = &self.sections[index];
        labels(section).next().map_or(&section.name, |symbol| &self.globals.symbols[symbol].name)
    }
}

/// The symbols that a section defines.
fn labels(section: &Section) -> impl Iterator<Item = Symbol> {
    section.symbols.iter().filter_map(|symbol| match symbol.role {
        Role::Function(own) | Role::Object(own) => Some(own),
        Role::Linked(_) | Role::CodeStart | Role::DataStart => None,
    })
}

/// The symbols that a section refers to.
pub fn references(section: &Section) -> impl Iterator<Item = Symbol> {
    section.relocations.iter().filter_map(|relocation| named_by(relocation.target))
}

pub fn named_by(target: Referent) -> Option<Symbol> {
    match target {
        Referent::Symbol(symbol) | Referent::Linked(symbol) => Some(symbol),
        Referent::OwnSection => None,
    }
}
