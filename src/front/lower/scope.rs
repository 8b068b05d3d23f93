//! The names of a whole compilation, and the symbols that they stand for.
//!
//! A name gets its symbol when it is first needed, and its definition then joins the queue of things to lower. So of
//! the runtime and the support routines, only what a program reaches costs any time.

use std::collections::VecDeque;

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::arith::Routines;
use super::builtins::{self, Service};
use super::{Files, ghc};
use crate::base::diagnostic::{Diagnostic, Diagnostics};
use crate::base::source::Span;
use crate::front::syntax::ast::{self, DatumKind, Item, Modifier};
use crate::ir::{DataBlock, DataId, Definition, Globals, Linkage, SectionKind, Symbol, SymbolInfo};
use crate::options::{Options, Product};
use crate::target::abi::RUNTIME_PREFIX;
use crate::target::names;

/// A group of files that see each other's names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Realm {
    Program,
    Runtime,
    Support,
}

/// A file, by its position among all files.
#[derive(Clone, Copy)]
pub struct Unit {
    index: usize,
    pub realm: Realm,
}

#[derive(Clone, Copy)]
enum Kind<'a> {
    Procedure(&'a ast::Procedure),
    /// With the index of its section.
    Label(usize),
    /// Its declaration is an error, so its uses need none.
    Refused,
}

struct Entity<'a> {
    name: &'a ast::Name,
    unit: Unit,
    is_static: bool,
    kind: Kind<'a>,
    symbol: Option<Symbol>,
}

#[derive(Default)]
struct FileScope<'a> {
    own: FxHashMap<&'a str, usize>,
    imports: FxHashSet<&'a str>,
}

/// What a call can know of a procedure whose source is at hand.
#[derive(Clone, Copy)]
pub struct Callee<'a> {
    pub source: &'a ast::Procedure,
    pub realm: Realm,
    /// Present for the runtime's procedures that programs may call.
    pub service: Option<&'static Service>,
}

/// What a name in an expression stands for, if it is not local.
#[derive(Clone, Copy)]
pub enum Meaning {
    Symbol(Symbol),
    Constant(u32),
    /// Nothing in the compilation defines it.
    Unknown,
}

pub struct Scope<'a> {
    pub options: &'a Options,
    pub diagnostics: Diagnostics,
    pub globals: Globals,
    pub waiting_procedures: VecDeque<(Unit, Symbol, &'a ast::Procedure)>,
    pub waiting_sections: VecDeque<(Unit, DataId, &'a ast::Section)>,
    /// An error may have hidden definitions.
    pub is_partial: bool,
    /// The blocks whose labels have their offsets.
    pub laid_out: SecondaryMap<DataId, bool>,
    pub callees: SecondaryMap<Symbol, Option<Callee<'a>>>,
    pub passes_c_floats: bool,
    files: Vec<FileScope<'a>>,
    entities: Vec<Entity<'a>>,
    /// Each section with the entities that are its labels.
    sections: Vec<(&'a ast::Section, Vec<usize>)>,
    shared: FxHashMap<(Realm, &'a str), usize>,
    externals: FxHashMap<String, Symbol>,
    strings: FxHashMap<&'a [u8], Symbol>,
}

impl<'a> Scope<'a> {
    pub fn new(files: Files<'a>, options: &'a Options, diagnostics: Diagnostics) -> Self {
        let mut scope = Self {
            options,
            diagnostics,
            globals: Globals::default(),
            waiting_procedures: VecDeque::new(),
            waiting_sections: VecDeque::new(),
            is_partial: files.program.iter().any(|file| file.is_partial),
            laid_out: SecondaryMap::new(),
            callees: SecondaryMap::new(),
            passes_c_floats: false,
            files: Vec::new(),
            entities: Vec::new(),
            sections: Vec::new(),
            shared: FxHashMap::default(),
            externals: FxHashMap::default(),
            strings: FxHashMap::default(),
        };
        let realms =
            [(Realm::Program, files.program), (Realm::Runtime, files.runtime), (Realm::Support, files.support)];
        for (realm, files) in realms {
            for file in files {
                let unit = Unit { index: scope.files.len(), realm };
                scope.files.push(FileScope::default());
                file.items.iter().for_each(|item| scope.declare_item(unit, item));
            }
        }
        scope
    }

    fn declare_item(&mut self, unit: Unit, item: &'a Item) {
        match item {
            Item::Procedure(procedure) => {
                self.declare(
                    unit,
                    &procedure.name,
                    has_modifier(procedure, Modifier::Static),
                    Kind::Procedure(procedure),
                );
            }
            Item::Section(section) => {
                let kind = Kind::Label(self.sections.len());
                let mut labels = Vec::new();
                for datum in &section.items {
                    if let DatumKind::Label { name, is_static } = &datum.kind {
                        labels.push(self.declare(unit, name, *is_static, kind));
                    }
                }
                self.sections.push((section, labels));
                if self.sections.last().is_some_and(|(_, labels)| labels.is_empty()) && unit.realm == Realm::Program {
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
                    self.diagnostics.push(
                        Diagnostic::error(name.span, format!("`{text}` is declared outside any procedure"))
                            .label("there are no global variables")
                            .help(format!("write `section \"bss\" {{ {text}: {ty}; }}`, and use it as `{ty}[{text}]`")),
                    );
                    self.declare(unit, name, true, Kind::Refused);
                }
            }
            Item::Ghc(word) => {
                self.is_partial = true;
                self.diagnostics.push(ghc::definition(word));
            }
        }
    }

    fn declare(&mut self, unit: Unit, name: &'a ast::Name, is_static: bool, kind: Kind<'a>) -> usize {
        let (id, text) = (self.entities.len(), name.text.as_str());
        self.entities.push(Entity { name, unit, is_static, kind, symbol: None });
        self.diagnostics.extend(builtins::refuse_as_name(name));
        if unit.realm == Realm::Program && text.starts_with(RUNTIME_PREFIX) {
            let message = format!("names that begin with `{RUNTIME_PREFIX}` belong to the runtime");
            self.diagnostics.push(Diagnostic::error(name.span, message).help("choose another name"));
        }
        let in_file = *self.files[unit.index].own.entry(text).or_insert(id);
        let first =
            if is_static || in_file != id { in_file } else { *self.shared.entry((unit.realm, text)).or_insert(id) };
        if first != id {
            let error = Diagnostic::error(name.span, format!("`{text}` is defined twice"))
                .label("defined again here")
                .related(self.entities[first].name.span, "first defined here");
            self.diagnostics.push(if in_file == id { error.help("`static` keeps a name to its file") } else { error });
        }
        id
    }

    /// Queues every definition of a realm, and gives the symbols of those that are not `static`.
    pub fn request_all(&mut self, realm: Realm) -> Vec<Symbol> {
        let mut shared = Vec::new();
        for id in 0..self.entities.len() {
            if self.entities[id].unit.realm == realm {
                let symbol = self.request(id);
                shared.extend((!self.entities[id].is_static).then_some(symbol));
            }
        }
        shared
    }

    /// The procedures of the program that go into an image's vector table.
    pub fn request_handlers(&mut self) -> Vec<Symbol> {
        let mut handlers = Vec::new();
        for id in 0..self.entities.len() {
            let Entity { name, unit, is_static, kind, .. } = self.entities[id];
            let Kind::Procedure(source) = kind else { continue };
            if unit.realm != Realm::Program || !(names::is_handler(&name.text) || builtins::is_hook(&name.text)) {
                continue;
            }
            if source.convention.is_none() || is_static {
                let message = format!(
                    "`{}` is called from outside Cmm, so it must be `foreign \"C\"` and not `static`",
                    name.text
                );
                self.diagnostics.push(Diagnostic::error(name.span, message));
            } else if !builtins::is_hook(&name.text) {
                handlers.push(self.request(id));
            }
        }
        handlers
    }

    /// The definition of this name that a realm's files share.
    pub fn shared(&mut self, realm: Realm, name: &str) -> Option<Symbol> {
        let id = *self.shared.get(&(realm, name))?;
        Some(self.request(id))
    }

    /// Something of the runtime's that the compiler itself refers to.
    pub fn runtime(&mut self, name: &str) -> Symbol {
        let known = self.replacement(name).or_else(|| self.shared(Realm::Runtime, name));
        known.unwrap_or_else(|| self.declare_external(&library_name(Realm::Runtime, name), Span::default()))
    }

    /// The program's own version of a runtime function that goes by its C name.
    fn replacement(&mut self, name: &str) -> Option<Symbol> {
        keeps_its_name(name).then(|| self.shared(Realm::Program, name))?
    }

    /// A C function is never one of the runtime's Cmm procedures, so `as_c_function` passes over those.
    pub fn look_up(&mut self, unit: Unit, name: &str, as_c_function: bool) -> Meaning {
        let file = &self.files[unit.index];
        let (own, is_imported) = (file.own.get(name).copied(), file.imports.contains(name));
        if unit.realm == Realm::Runtime
            && let Some(symbol) = self.replacement(name)
        {
            return Meaning::Symbol(symbol);
        }
        if let Some(id) = own {
            return Meaning::Symbol(self.request(id));
        }
        if !is_imported && let Some(word) = builtins::constant(name) {
            return Meaning::Constant(word);
        }
        let is_image = self.options.product == Product::Image;
        let symbol = match unit.realm {
            Realm::Program if !is_imported && !as_c_function && builtins::service(name).is_some() => {
                Some(self.runtime(name))
            }
            Realm::Program => self
                .shared(Realm::Program, name)
                .or_else(|| (is_image && keeps_its_name(name)).then(|| self.shared(Realm::Runtime, name))?)
                .or_else(|| (is_image && as_c_function).then(|| self.shared(Realm::Support, name))?),
            Realm::Runtime => self.shared(Realm::Runtime, name).or_else(|| self.shared(Realm::Program, name)),
            Realm::Support => self.shared(Realm::Support, name),
        };
        symbol.map_or(Meaning::Unknown, Meaning::Symbol)
    }

    /// Whether a name stands for one of the runtime's constants.
    pub fn is_constant(&self, unit: Unit, name: &str) -> bool {
        let file = &self.files[unit.index];
        builtins::constant(name).is_some() && !file.own.contains_key(name) && !file.imports.contains(name)
    }

    /// Whether a file, or another of its realm, defines this name.
    pub fn defines(&self, unit: Unit, name: &str) -> bool {
        self.files[unit.index].own.contains_key(name) || self.shared.contains_key(&(unit.realm, name))
    }

    /// Whether this name's declaration has had an error.
    pub fn is_refused(&self, unit: Unit, name: &str) -> bool {
        self.files[unit.index].own.get(name).is_some_and(|&id| matches!(self.entities[id].kind, Kind::Refused))
    }

    /// Where another file of the program keeps this name to itself.
    pub fn hidden_definition(&self, name: &str) -> Option<Span> {
        let mut own = self.files.iter().filter_map(|file| Some(&self.entities[*file.own.get(name)?]));
        own.find(|entity| entity.unit.realm == Realm::Program).map(|entity| entity.name.span)
    }

    /// The names that a file of the program can see.
    pub fn visible_names(&self, unit: Unit) -> impl Iterator<Item = &'a str> {
        let visible = move |entity: &&Entity| {
            entity.unit.index == unit.index || (entity.unit.realm == unit.realm && !entity.is_static)
        };
        self.entities.iter().filter(visible).map(|entity| entity.name.text.as_str()).chain(builtins::names())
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
    pub fn string(&mut self, text: &'a [u8], span: Span) -> Symbol {
        if let Some(&symbol) = self.strings.get(text) {
            return symbol;
        }
        let bytes = [text, &[0]].concat();
        let (section, size) = (SectionKind::ReadOnly, bytes.len() as u32);
        let block = self.globals.data.push(DataBlock { section, align: 1, size, bytes, addresses: Vec::new(), span });
        let name = format!("string.{}", self.strings.len());
        let symbol = self.add_symbol(name, Linkage::Local, Definition::Data { block, offset: 0 }, span);
        self.strings.insert(text, symbol);
        symbol
    }

    /// The symbol of a label in a section that has been queued.
    pub fn label(&self, unit: Unit, name: &ast::Name) -> Option<Symbol> {
        let entity = &self.entities[*self.files[unit.index].own.get(name.text.as_str())?];
        entity.symbol.filter(|_| std::ptr::eq(entity.name, name))
    }

    fn add_symbol(&mut self, name: String, linkage: Linkage, definition: Definition, span: Span) -> Symbol {
        self.globals.symbols.push(SymbolInfo { name, linkage, definition, exported: false, span })
    }

    fn request(&mut self, id: usize) -> Symbol {
        let Entity { unit, kind, symbol, name, .. } = self.entities[id];
        if let Some(symbol) = symbol {
            return symbol;
        }
        let is_in_archive = unit.realm == Realm::Runtime && self.options.product == Product::Object;
        match kind {
            Kind::Procedure(source) => {
                let symbol = self.define(id, if is_in_archive { Definition::External } else { Definition::Procedure });
                let service = builtins::service(&name.text).filter(|_| unit.realm == Realm::Runtime);
                self.callees[symbol] = Some(Callee { source, realm: unit.realm, service });
                self.waiting_procedures.extend((!is_in_archive).then_some((unit, symbol, source)));
                symbol
            }
            Kind::Label(section) if !is_in_archive => {
                self.request_section(unit, section);
                self.request(id)
            }
            Kind::Label(_) | Kind::Refused => self.define(id, Definition::External),
        }
    }

    fn request_section(&mut self, unit: Unit, index: usize) {
        let (source, labels) = (self.sections[index].0, std::mem::take(&mut self.sections[index].1));
        let (section, span) = (SectionKind::Data, source.name.span);
        let empty = DataBlock { section, align: 8, size: 0, bytes: Vec::new(), addresses: Vec::new(), span };
        let block = self.globals.data.push(empty);
        for label in labels {
            self.define(label, Definition::Data { block, offset: 0 });
        }
        self.waiting_sections.push_back((unit, block, source));
    }

    fn define(&mut self, id: usize, definition: Definition) -> Symbol {
        let Entity { name, unit, is_static, .. } = self.entities[id];
        let linkage = match unit.realm {
            _ if is_static => Linkage::Local,
            Realm::Support => Linkage::Local,
            Realm::Runtime if self.options.product == Product::Runtime && builtins::is_hook(&name.text) => {
                Linkage::Weak
            }
            _ => Linkage::Global,
        };
        let symbol = self.add_symbol(library_name(unit.realm, &name.text), linkage, definition, name.span);
        self.entities[id].symbol = Some(symbol);
        symbol
    }

    /// Renames local symbols until no two symbols share a name.
    pub fn into_globals(mut self) -> Globals {
        let is_local = |info: &SymbolInfo| info.linkage == Linkage::Local;
        let mut taken: FxHashSet<String> =
            self.globals.symbols.values().filter(|info| !is_local(info)).map(|info| info.name.clone()).collect();
        for (symbol, info) in self.globals.symbols.iter_mut().filter(|(_, info)| is_local(info)) {
            while !taken.insert(info.name.clone()) {
                info.name = format!("{}.{}", info.name, symbol.as_u32());
            }
        }
        self.globals
    }
}

impl Routines for Scope<'_> {
    fn external(&mut self, name: &str) -> Symbol {
        self.shared(Realm::Program, name).unwrap_or_else(|| self.declare_external(name, Span::default()))
    }

    fn support(&mut self, name: &str) -> Symbol {
        let known = self.shared(Realm::Support, name);
        known.unwrap_or_else(|| self.declare_external(&library_name(Realm::Support, name), Span::default()))
    }
}

pub fn has_modifier(procedure: &ast::Procedure, modifier: Modifier) -> bool {
    procedure.modifiers.iter().any(|written| written.0 == modifier)
}

/// Whether C knows something of the runtime's by this very name.
fn keeps_its_name(name: &str) -> bool {
    name.starts_with("cmm_") || name.starts_with("__aeabi_") || name == "_assertFail"
}

/// A definition's name in the ELF file.
fn library_name(realm: Realm, name: &str) -> String {
    match realm {
        Realm::Program => name.to_owned(),
        Realm::Runtime if keeps_its_name(name) || name.starts_with(RUNTIME_PREFIX) => name.to_owned(),
        Realm::Runtime | Realm::Support => format!("{RUNTIME_PREFIX}{name}"),
    }
}
