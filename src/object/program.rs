//! An assembled compilation, and the removal of what nothing uses.

use cranelift_entity::SecondaryMap;

use crate::backend::code::Procedure;
use crate::base::graph;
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

impl Program {
    /// For each symbol, the index of the section that defines it.
    pub fn defining_sections(&self) -> SecondaryMap<Symbol, Option<usize>> {
        let mut defining = SecondaryMap::new();
        for (index, section) in self.sections.iter().enumerate() {
            labels(section).for_each(|symbol| defining[symbol] = Some(index));
        }
        defining
    }

    /// Drops the sections, and the procedures, that these sections do not lead to.
    pub fn keep_only(&mut self, roots: impl IntoIterator<Item = usize>) {
        let defining = self.defining_sections();
        let referred = |index: usize| references(&self.sections[index]).filter_map(|symbol| defining[symbol]);
        let reached = graph::reached(self.sections.len(), roots, referred);
        let (mut procedures, mut sections) = (reached.iter(), reached.iter());
        self.procedures.retain(|_| procedures.next() == Some(&true));
        self.sections.retain(|_| sections.next() == Some(&true));
    }

    /// The one that has this name in the ELF file.
    pub fn procedure_named(&self, name: &str) -> Option<Symbol> {
        self.procedures.iter().map(|it| it.symbol).find(|&symbol| self.globals.symbols[symbol].name == name)
    }

    /// What a message calls a section: by its first symbol.
    pub fn section_title(&self, index: usize) -> String {
        let section = &self.sections[index];
        let mut names = labels(section).map(|symbol| &self.globals.symbols[symbol].name);
        match names.find(|name| !name.ends_with("..start")) {
            None if section.request.is_none() && !section.relocations.is_empty() && section.name == ".text" => {
                "the vector table".to_owned()
            }
            name => format!("`{}`", name.unwrap_or(&section.name)),
        }
    }

    /// The sections that define what is exported.
    pub fn exported_sections(&self) -> Vec<usize> {
        let sections = self.defining_sections();
        let exported = self.globals.symbols.iter().filter(|(_, info)| info.exported);
        exported.filter_map(|(symbol, _)| sections[symbol]).collect()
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
