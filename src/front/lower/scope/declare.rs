//! Enters a file's definitions and imports in the scope.

use super::{Entity, EntityKind, FileScope, Namespace, Scope, SourceUnit};
use crate::base::Diagnostic;
use crate::front::lower::{builtins, ghc};
use crate::front::syntax::ast::{self, DatumKind, Item, Modifier};
use crate::target::abi::RUNTIME_PREFIX;

impl<'a> Scope<'a> {
    pub(super) fn declare_file(&mut self, namespace: Namespace, file: &'a ast::File) {
        let unit = SourceUnit { index: self.files.len(), namespace };
        self.files.push(FileScope::default());
        file.items.iter().for_each(|item| self.declare_item(unit, item));
    }

    fn declare_item(&mut self, unit: SourceUnit, item: &'a Item) {
        match item {
            Item::Procedure(procedure) => {
                self.declare(unit, &procedure.name, procedure.has(Modifier::Static), EntityKind::Procedure(procedure));
            }
            Item::Section(section) => {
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
            Item::Import(imports) => {
                self.files[unit.index].imports.extend(imports.iter().map(|import| import.name.text.as_str()));
                let vouched = imports.iter().filter(|import| import.is_constant_time);
                self.globals.constant_time.extend(vouched.map(|import| import.name.text.clone()));
            }
            Item::Export => {}
            Item::Variables(declaration) => {
                for (name, _) in &declaration.variables {
                    let (text, ty) = (&name.text, declaration.ty);
                    let error = Diagnostic::error(name.span, format!("`{text}` is declared outside any procedure"));
                    let help = format!("write `section \"bss\" {{ {text}: {ty}; }}`, and use it as `{ty}[{text}]`");
                    self.diagnostics.push(error.label("there are no global variables").help(help));
                    self.declare(unit, name, true, EntityKind::Refused);
                }
            }
            Item::Ghc(word) => {
                self.is_partial = true;
                self.diagnostics.push(ghc::definition(word));
            }
        }
    }

    fn declare(&mut self, unit: SourceUnit, name: &'a ast::Name, is_static: bool, kind: EntityKind<'a>) -> usize {
        let (id, text) = (self.entities.len(), name.text.as_str());
        self.entities.push(Entity { name, unit, is_static, kind, symbol: None });
        self.diagnostics.extend(builtins::refuse_as_name(name));
        if unit.namespace == Namespace::Program && text.starts_with(RUNTIME_PREFIX) {
            let message = format!("names that begin with `{RUNTIME_PREFIX}` belong to the runtime");
            self.diagnostics.push(Diagnostic::error(name.span, message).help("choose another name"));
        }
        let in_file = *self.files[unit.index].own.entry(text).or_insert(id);
        let first =
            if is_static || in_file != id { in_file } else { *self.shared.entry((unit.namespace, text)).or_insert(id) };
        if first != id {
            let error = Diagnostic::error(name.span, format!("`{text}` is defined twice"));
            let error = error.label("defined again here").related(self.entities[first].name.span, "first defined here");
            self.diagnostics.push(if in_file == id { error.help("`static` keeps a name to its file") } else { error });
        }
        id
    }
}
