//! Gives definitions their symbols, and queues them to be lowered.

use rustc_hash::FxHashSet;

use super::{Entity, EntityKind, KnownProcedure, Namespace, Scope, SourceUnit, library_name};
use crate::base::{Diagnostic, Span};
use crate::front::builtins;
use crate::front::runtime::Question;
use crate::front::syntax::ast;
use crate::ir::{DataBlock, Definition, Globals, Linkage, SectionKind, Symbol, SymbolInfo};
use crate::options::Product;
use crate::target::names;

impl<'a> Scope<'a> {
    /// Queues every definition of a namespace, and gives the symbols of those that are not `static`.
    pub fn request_all(&mut self, namespace: Namespace) -> Vec<Symbol> {
        let mut shared = Vec::new();
        for id in 0..self.entities.len() {
            let Entity { unit, kind, .. } = self.entities[id];
            if unit.namespace == namespace && !matches!(kind, EntityKind::Constant(_)) {
                let symbol = self.request(id);
                shared.extend((!self.entities[id].is_static).then_some(symbol));
            }
        }
        shared
    }

    /// The procedures of the program that go into an image's vector table by their names alone, and the hook that its
    /// start-up calls.
    pub fn request_handlers(&mut self) -> Vec<Symbol> {
        let mut handlers = Vec::new();
        for id in 0..self.entities.len() {
            let Entity { name, unit, is_static, kind, .. } = self.entities[id];
            let (EntityKind::Procedure(source), Namespace::Program) = (kind, unit.namespace) else { continue };
            let (text, is_hook) = (&name.text, builtins::is_hook(&name.text));
            let is_early_hook = text == names::EARLY_HOOK;
            if !is_hook && !is_early_hook && names::vector_of(text).is_none() {
                continue;
            }
            if is_static || !source.is_foreign() {
                let message =
                    format!("`{text}` is called from outside Cmm, so it must be `foreign \"C\"` and not `static`");
                self.diagnostics.push(Diagnostic::error(name.span, message));
            } else if !is_hook {
                handlers.push(self.request(id));
            }
        }
        handlers
    }

    /// Puts the runtime for which just these questions hold in place of the complete one. The symbols that the program
    /// has been given keep their meaning, and the queue keeps its order.
    pub fn replace_runtime(&mut self, holding: &[Question]) {
        let library = self.library;
        let file = library.configure(holding, self.sources, &mut self.diagnostics);
        let earlier: Vec<_> = self.shared.extract_if(|key, _| key.0 == Namespace::Runtime).collect();
        let unit = self.declare_file(Namespace::Runtime, file);
        self.waiting_files.push_back((unit, file));
        for (key, old) in earlier {
            match (self.shared.get(&key), self.entities[old].symbol) {
                (Some(&new), symbol) => self.entities[new].symbol = symbol,
                (None, Some(symbol)) => self.globals.symbols[symbol].exported = false,
                (None, None) => {}
            }
        }
        for procedure in std::mem::take(&mut self.waiting_procedures) {
            if procedure.unit.namespace != Namespace::Runtime {
                self.waiting_procedures.push_back(procedure);
                continue;
            }
            self.globals.symbols[procedure.symbol].definition = Definition::External;
            // A feature that only dead code uses must not affect even the order of the image's procedures.
            let name = procedure.source.name.text.as_str();
            let asks_about_it = |&question: &Question| matches!(question, Question::Uses(used) if used == name);
            if library.questions.values().any(asks_about_it) && !holding.iter().any(asks_about_it) {
                self.postponed.push(name);
            } else {
                self.shared(Namespace::Runtime, name);
            }
        }
    }

    pub fn next_procedure(&mut self) -> Option<KnownProcedure<'a>> {
        if self.waiting_procedures.is_empty() {
            for name in std::mem::take(&mut self.postponed) {
                self.shared(Namespace::Runtime, name);
            }
        }
        self.waiting_procedures.pop_front()
    }

    pub fn declare_external(&mut self, name: &str, span: Span) -> Symbol {
        if let Some(&symbol) = self.externals.get(name) {
            return symbol;
        }
        let symbol = self.add_symbol(name.to_owned(), Linkage::Global, Definition::External, span);
        self.externals.insert(name.to_owned(), symbol);
        symbol
    }

    /// The address of a string literal. Equal ones share their bytes.
    pub fn string(&mut self, text: &[u8], span: Span) -> Symbol {
        if let Some(&symbol) = self.strings.get(text) {
            return symbol;
        }
        let block = self.globals.data.push(DataBlock::new(SectionKind::ReadOnly, 1, [text, &[0]].concat(), span));
        let name = format!("string.{}", self.strings.len());
        let symbol = self.add_symbol(name, Linkage::Local, Definition::Data { block, offset: 0 }, span);
        self.strings.insert(text.to_vec(), symbol);
        symbol
    }

    /// The symbol of a variable that only a procedure sees, and that has a block of data.
    pub fn local_data(&mut self, name: &ast::Name) -> Symbol {
        let definition = self.variable_block(name.span);
        self.add_symbol(name.text.clone(), Linkage::Local, definition, name.span)
    }

    /// An empty block, which `typing` fills.
    fn variable_block(&mut self, span: Span) -> Definition {
        let block = self.globals.data.push(DataBlock::new(SectionKind::Bss, 1, Vec::new(), span));
        self.laid_out[block] = true;
        Definition::Data { block, offset: 0 }
    }

    /// The symbol of a label in a section that has been queued.
    pub fn label(&self, unit: SourceUnit, name: &ast::Name) -> Option<Symbol> {
        let entity = &self.entities[*self.files[unit.index].own.get(name.text.as_str())?];
        if std::ptr::eq(entity.name, name) { entity.symbol } else { None }
    }

    fn add_symbol(&mut self, name: String, linkage: Linkage, definition: Definition, span: Span) -> Symbol {
        self.globals.symbols.push(SymbolInfo { name, linkage, definition, exported: false, span })
    }

    pub(super) fn request(&mut self, id: usize) -> Symbol {
        let Entity { unit, kind, symbol, name, .. } = self.entities[id];
        let is_runtime = unit.namespace == Namespace::Runtime;
        let is_in_archive = is_runtime && self.options.product == Product::Object;
        match kind {
            EntityKind::Procedure(source) => {
                // A procedure is external until it is queued.
                let symbol = symbol.unwrap_or_else(|| self.define(id, Definition::External));
                let definition = &mut self.globals.symbols[symbol].definition;
                if *definition == Definition::External {
                    let service = if is_runtime { builtins::promised(&name.text) } else { None };
                    self.callees[symbol] = Some(KnownProcedure { symbol, source, unit, service });
                    if !is_in_archive {
                        *definition = Definition::Procedure;
                        self.waiting_procedures.extend(self.callees[symbol]);
                    }
                }
                symbol
            }
            _ if let Some(symbol) = symbol => symbol,
            EntityKind::Label(section) if !is_in_archive => {
                self.request_section(unit, section);
                self.request(id)
            }
            EntityKind::Variable(source) if !is_in_archive => {
                let definition = self.variable_block(name.span);
                let symbol = self.define(id, definition);
                self.variables[symbol] = Some(source);
                self.waiting_variables.push_back(symbol);
                symbol
            }
            _ => self.define(id, Definition::External),
        }
    }

    pub(super) fn request_section(&mut self, unit: SourceUnit, index: usize) {
        let (source, labels) = (self.sections[index].0, std::mem::take(&mut self.sections[index].1));
        let block = self.globals.data.push(DataBlock::new(SectionKind::Data, 8, Vec::new(), source.name.span));
        for label in labels {
            self.define(label, Definition::Data { block, offset: 0 });
        }
        self.waiting_sections.push_back((unit, block, source));
    }

    fn define(&mut self, id: usize, definition: Definition) -> Symbol {
        let Entity { name, unit, is_static, .. } = self.entities[id];
        let is_replaceable = self.options.product == Product::Runtime && builtins::is_weak(&name.text);
        let linkage = match unit.namespace {
            _ if is_static => Linkage::Local,
            Namespace::Support => Linkage::Local,
            Namespace::Runtime if is_replaceable => Linkage::Weak,
            _ => Linkage::Global,
        };
        let symbol = self.add_symbol(library_name(unit.namespace, &name.text), linkage, definition, name.span);
        self.entities[id].symbol = Some(symbol);
        symbol
    }

    /// Renames local symbols until no two symbols share a name.
    pub fn into_globals(mut self) -> Globals {
        let is_local = |info: &SymbolInfo| info.linkage == Linkage::Local;
        let global = self.globals.symbols.values().filter(|info| !is_local(info));
        let mut taken: FxHashSet<String> = global.map(|info| info.name.clone()).collect();
        for (symbol, info) in self.globals.symbols.iter_mut().filter(|(_, info)| is_local(info)) {
            while !taken.insert(info.name.clone()) {
                info.name = format!("{}.{}", info.name, symbol.as_u32());
            }
        }
        self.globals
    }
}
