//! Enters a file's definitions and imports in the scope.

use super::{ConstantSource, Entity, EntityKind, FileScope, Namespace, Scope, SourceUnit, VariableSource};
use crate::base::{Diagnostic, Type};
use crate::front::builtins::Register;
use crate::front::syntax::ast::{self, DatumKind, Item, Modifier};
use crate::front::{builtins, ghc};
use crate::target::abi::RUNTIME_PREFIX;

impl<'a> Scope<'a> {
    pub(super) fn declare_file(&mut self, namespace: Namespace, file: &'a ast::File) -> SourceUnit {
        let unit = SourceUnit { index: self.files.len(), namespace };
        self.files.push(FileScope::default());
        file.items.iter().for_each(|item| self.declare_item(unit, item));
        unit
    }

    fn declare_item(&mut self, unit: SourceUnit, item: &'a Item) {
        match item {
            Item::Procedure(procedure) => {
                self.declare(unit, &procedure.name, procedure.has(Modifier::Static), EntityKind::Procedure(procedure));
            }
            Item::Section(section) => self.declare_section(unit, section),
            Item::Import(imports) => {
                self.files[unit.index].imports.extend(imports.iter().map(|import| import.name.text.as_str()));
                let vouched = imports.iter().filter(|import| import.is_constant_time);
                self.globals.constant_time.extend(vouched.map(|import| import.name.text.clone()));
            }
            Item::Prototype(prototype) => {
                self.files[unit.index].imports.insert(&prototype.name.text);
                self.files[unit.index].prototypes.entry(&prototype.name.text).or_insert(prototype);
            }
            Item::Variables(ast::Declaration { specifier, variables }) => {
                for declarator in variables {
                    self.declare_variable(VariableSource { unit, specifier, declarator });
                }
            }
            Item::Struct(structure) => self.declare_struct(unit, structure),
            Item::Enum(list) => {
                for (index, (name, _)) in list.constants.iter().enumerate() {
                    self.declare(unit, name, true, EntityKind::Constant(ConstantSource::Enumerator(list, index)));
                }
            }
            Item::Export | Item::Assertion(..) | Item::Promise(_) => {}
            Item::Ghc(word) => {
                self.is_partial = true;
                self.diagnostics.push(ghc::definition(word));
            }
        }
    }

    fn declare_section(&mut self, unit: SourceUnit, section: &'a ast::Section) {
        let kind = EntityKind::Label(self.sections.len());
        let mut labels = Vec::new();
        for datum in &section.items {
            if let DatumKind::Label { name, is_static } = &datum.kind {
                labels.push(self.declare(unit, name, *is_static, kind));
            }
        }
        // No name leads to a section without labels, but it must be checked all the same.
        let is_unnamed = labels.is_empty();
        self.sections.push((section, labels));
        if is_unnamed && unit.namespace == Namespace::Program {
            self.request_section(unit, self.sections.len() - 1);
        }
    }

    fn declare_variable(&mut self, source: VariableSource<'a>) {
        let VariableSource { unit, specifier, declarator: ast::Declarator { name, .. } } = source;
        let is_static = specifier.has(Modifier::Static);
        if specifier.has(Modifier::Extern) {
            self.files[unit.index].imports.insert(&name.text);
            self.files[unit.index].externs.entry(&name.text).or_insert(source);
        } else if source.names_constant() {
            self.declare(unit, name, true, EntityKind::Constant(ConstantSource::Declared(source)));
        } else if is_static || specifier.has(Modifier::Global) || source.is_read_only() {
            self.declare(unit, name, is_static, EntityKind::Variable(source));
        } else {
            let error = Diagnostic::error(name.span, format!("`{}` is declared outside any procedure", name.text));
            let help = "write `static` before it for this file, or `global` for all files; or label it in a `section`";
            self.diagnostics.push(error.label("in GHC, each procedure would have its own").help(help));
            self.declare(unit, name, true, EntityKind::Refused);
        }
    }

    fn declare_struct(&mut self, unit: SourceUnit, structure: &'a ast::Struct) {
        let name = &structure.name;
        if Type::signed_named(&name.text).is_some() {
            let error = Diagnostic::error(name.span, format!("`{}` is a type already", name.text));
            return self.diagnostics.push(error.help("choose another name"));
        }
        let first = self.files[unit.index].structs.entry(&name.text).or_insert(structure);
        if first.fields.is_none() {
            *first = structure;
        } else if structure.fields.is_some() && !std::ptr::eq(*first, structure) {
            self.diagnostics.push(defined_twice(name, &first.name));
        }
    }

    fn declare(&mut self, unit: SourceUnit, name: &'a ast::Name, is_static: bool, kind: EntityKind<'a>) -> usize {
        let (id, text) = (self.entities.len(), name.text.as_str());
        self.entities.push(Entity { name, unit, is_static, kind, symbol: None });
        // Chips have peripherals such as `P1`, and GHC has no constants that a register could be mistaken for.
        if !matches!(kind, EntityKind::Constant(_)) || Register::named(text).is_some() {
            self.diagnostics.extend(builtins::refuse_as_name(name));
        }
        if unit.namespace == Namespace::Program && text.starts_with(RUNTIME_PREFIX) {
            let message = format!("names that begin with `{RUNTIME_PREFIX}` belong to the runtime");
            self.diagnostics.push(Diagnostic::error(name.span, message).help("choose another name"));
        }
        let in_file = *self.files[unit.index].own.entry(text).or_insert(id);
        let first =
            if is_static || in_file != id { in_file } else { *self.shared.entry((unit.namespace, text)).or_insert(id) };
        if first != id {
            let error = defined_twice(name, self.entities[first].name);
            self.diagnostics.push(if in_file == id { error.help("`static` keeps a name to its file") } else { error });
        }
        id
    }
}

pub fn defined_twice(again: &ast::Name, first: &ast::Name) -> Diagnostic {
    let error = Diagnostic::error(again.span, format!("`{}` is defined twice", again.text));
    error.label("defined again here").related(first.span, "first defined here")
}
