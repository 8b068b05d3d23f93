//! The names of a whole compilation, and the symbols that they stand for.
//!
//! A name gets its symbol when it is first needed, and its definition then joins the queue of things to lower. So of
//! the runtime and the support routines, only what a program reaches costs any time.

mod declare;
mod sources;
mod symbols;

use std::collections::VecDeque;

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};

pub use declare::defined_twice;
pub use sources::{ConstantSource, VariableSource};

use super::builtins::{self, ServiceEntry};
use crate::base::{Diagnostics, SourceMap, Span};
use crate::front::runtime::Library;
use crate::front::syntax::ast;
use crate::ir::{DataId, Globals, Symbol};
use crate::options::{Options, Product};
use crate::target::abi::RUNTIME_PREFIX;

/// Stands for an error that is already among the diagnostics.
#[derive(Clone, Copy, Debug)]
pub struct Reported;

/// A group of files that see each other's names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Namespace {
    Program,
    Runtime,
    Support,
}

/// A file, by its position among all files.
#[derive(Clone, Copy)]
pub struct SourceUnit {
    index: usize,
    pub namespace: Namespace,
}

#[derive(Clone, Copy)]
enum EntityKind<'a> {
    Procedure(&'a ast::Procedure),
    /// With the index of its section.
    Label(usize),
    Variable(VariableSource<'a>),
    /// It has no symbol, and only its own file sees it.
    Constant(ConstantSource<'a>),
    /// Its declaration is an error, so its uses need none.
    Refused,
}

/// Something that is defined at the top level.
struct Entity<'a> {
    name: &'a ast::Name,
    unit: SourceUnit,
    is_static: bool,
    kind: EntityKind<'a>,
    symbol: Option<Symbol>,
}

#[derive(Default)]
struct FileScope<'a> {
    /// The entities that the file defines.
    own: FxHashMap<&'a str, usize>,
    /// Also the names of its prototypes and `extern` variables.
    imports: FxHashSet<&'a str>,
    prototypes: FxHashMap<&'a str, &'a ast::Procedure>,
    externs: FxHashMap<&'a str, VariableSource<'a>>,
    structs: FxHashMap<&'a str, &'a ast::Struct>,
}

/// What a call can know of a procedure whose source is at hand.
#[derive(Clone, Copy)]
pub struct KnownProcedure<'a> {
    pub symbol: Symbol,
    pub source: &'a ast::Procedure,
    pub unit: SourceUnit,
    /// Present for the runtime's procedures that programs may call.
    pub service: Option<&'static ServiceEntry>,
}

pub struct Scope<'a> {
    pub options: &'a Options,
    pub library: &'a Library,
    pub diagnostics: Diagnostics,
    pub globals: Globals,
    pub waiting_procedures: VecDeque<KnownProcedure<'a>>,
    pub waiting_sections: VecDeque<(SourceUnit, DataId, &'a ast::Section)>,
    pub waiting_variables: VecDeque<Symbol>,
    /// The files whose types, constants and assertions are checked even if nothing uses them.
    pub waiting_files: VecDeque<(SourceUnit, &'a ast::File)>,
    /// An error may have hidden definitions.
    pub is_partial: bool,
    /// The blocks whose labels have their offsets.
    pub laid_out: SecondaryMap<DataId, bool>,
    pub callees: SecondaryMap<Symbol, Option<KnownProcedure<'a>>>,
    pub variables: SecondaryMap<Symbol, Option<VariableSource<'a>>>,
    pub passes_c_floats: bool,
    sources: &'a mut SourceMap,
    /// The program's are first.
    files: Vec<FileScope<'a>>,
    program_files: usize,
    entities: Vec<Entity<'a>>,
    /// Each section with the entities that are its labels.
    sections: Vec<(&'a ast::Section, Vec<usize>)>,
    /// The entities that are not `static`.
    shared: FxHashMap<(Namespace, &'a str), usize>,
    /// Procedures of the runtime that are lowered last, and only so that dead code is checked against them.
    postponed: Vec<&'a str>,
    externals: FxHashMap<String, Symbol>,
    strings: FxHashMap<Vec<u8>, Symbol>,
}

impl<'a> Scope<'a> {
    pub fn new(
        program: &'a [ast::File],
        library: &'a Library,
        options: &'a Options,
        sources: &'a mut SourceMap,
        diagnostics: Diagnostics,
    ) -> Self {
        let mut scope = Self {
            options,
            library,
            diagnostics,
            globals: Globals::default(),
            waiting_procedures: VecDeque::new(),
            waiting_sections: VecDeque::new(),
            waiting_variables: VecDeque::new(),
            waiting_files: VecDeque::new(),
            is_partial: program.iter().any(|file| file.is_partial),
            laid_out: SecondaryMap::new(),
            callees: SecondaryMap::new(),
            variables: SecondaryMap::new(),
            passes_c_floats: false,
            sources,
            files: Vec::new(),
            program_files: program.len(),
            entities: Vec::new(),
            sections: Vec::new(),
            shared: FxHashMap::default(),
            postponed: Vec::new(),
            externals: FxHashMap::default(),
            strings: FxHashMap::default(),
        };
        for file in program {
            let unit = scope.declare_file(Namespace::Program, file);
            scope.waiting_files.push_back((unit, file));
        }
        let unit = scope.declare_file(Namespace::Runtime, &library.complete);
        if options.product == Product::Runtime {
            scope.waiting_files.push_back((unit, &library.complete));
        }
        scope
    }

    /// The definition of this name that a namespace's files share.
    pub fn shared(&mut self, namespace: Namespace, name: &str) -> Option<Symbol> {
        while namespace == Namespace::Support
            && !self.shared.contains_key(&(namespace, name))
            && let Some(file) = self.library.next_support_file(self.sources, &mut self.diagnostics)
        {
            self.declare_file(namespace, file);
        }
        let id = *self.shared.get(&(namespace, name))?;
        Some(self.request(id))
    }

    /// The symbol that `shared` has given for a name, if any.
    pub fn existing(&self, namespace: Namespace, name: &str) -> Option<Symbol> {
        self.entities[*self.shared.get(&(namespace, name))?].symbol
    }

    /// The same as `shared`, but left to the linker if the namespace lacks it.
    pub fn require(&mut self, namespace: Namespace, name: &str) -> Symbol {
        let known = self.shared(namespace, name);
        known.unwrap_or_else(|| self.declare_external(&library_name(namespace, name), Span::default()))
    }

    /// Who defines something of the runtime's: the program may replace a function that goes by its C name.
    fn provider(&self, name: &str) -> Namespace {
        let is_replaced = has_c_name(name) && self.shared.contains_key(&(Namespace::Program, name));
        if is_replaced { Namespace::Program } else { Namespace::Runtime }
    }

    /// Something of the runtime's that the compiler itself refers to.
    pub fn runtime(&mut self, name: &str) -> Symbol {
        self.require(self.provider(name), name)
    }

    /// Resolves a name that is neither local nor a constant. The file's own definition comes first; then, unless the
    /// file imports the name, the runtime's services; then the other files. `as_c_function` skips the services.
    pub fn look_up(&mut self, unit: SourceUnit, name: &str, as_c_function: bool) -> Option<Symbol> {
        use Namespace::{Program, Runtime, Support};
        let file = &self.files[unit.index];
        let (own, sees_services) = (file.own.get(name).copied(), !file.imports.contains(name) && !as_c_function);
        match unit.namespace {
            Runtime if self.provider(name) == Program => self.shared(Program, name),
            _ if let Some(id) = own => Some(self.request(id)),
            Program if sees_services && builtins::service(name).is_some() => Some(self.runtime(name)),
            Program if let Some(symbol) = self.shared(Program, name) => Some(symbol),
            // An object leaves the runtime's C names and the C library's to the linker.
            Program if self.options.product != Product::Image => None,
            Program if has_c_name(name) && self.shared.contains_key(&(Runtime, name)) => self.shared(Runtime, name),
            Program if !as_c_function => None,
            Program | Support => self.shared(Support, name),
            Runtime => self.shared(Runtime, name).or_else(|| self.shared(Program, name)),
        }
    }

    /// The constant that a file defines under this name.
    pub fn constant(&self, unit: SourceUnit, name: &str) -> Option<ConstantSource<'a>> {
        let id = *self.files[unit.index].own.get(name)?;
        if let EntityKind::Constant(source) = self.entities[id].kind { Some(source) } else { None }
    }

    pub fn structure(&self, unit: SourceUnit, name: &str) -> Option<&'a ast::Struct> {
        self.files[unit.index].structs.get(name).copied()
    }

    pub fn structure_names(&self, unit: SourceUnit) -> impl Iterator<Item = &'a str> {
        self.files[unit.index].structs.keys().copied()
    }

    /// Where any file of the program has a structure of this name.
    pub fn any_structure(&self, name: &str) -> Option<Span> {
        let mut files = self.files.iter().take(self.program_files);
        files.find_map(|file| Some(file.structs.get(name)?.name.span))
    }

    pub fn prototype(&self, unit: SourceUnit, name: &str) -> Option<&'a ast::Procedure> {
        self.files[unit.index].prototypes.get(name).copied()
    }

    pub fn program_units(&self) -> impl Iterator<Item = SourceUnit> + Clone + use<> {
        (0..self.program_files).map(|index| SourceUnit { namespace: Namespace::Program, index })
    }

    /// The definition of a procedure, or else any file's prototype of it.
    pub fn declaration(&self, symbol: Symbol) -> Option<(SourceUnit, &'a ast::Procedure)> {
        let (name, mut units) = (&self.globals.symbols[symbol].name, self.program_units());
        let defined = self.callees[symbol].map(|known| (known.unit, known.source));
        defined.or_else(|| units.find_map(|unit| Some((unit, self.prototype(unit, name)?))))
    }

    pub fn extern_variable(&self, unit: SourceUnit, name: &str) -> Option<VariableSource<'a>> {
        self.files[unit.index].externs.get(name).copied()
    }

    /// Whether a name stands for a variable or a constant of the top level, which may have fields.
    pub fn has_type(&self, unit: SourceUnit, name: &str) -> bool {
        let file = &self.files[unit.index];
        let id = file.own.get(name).or_else(|| self.shared.get(&(unit.namespace, name)));
        let is_typed = |&id: &usize| !matches!(self.entities[id].kind, EntityKind::Procedure(_) | EntityKind::Label(_));
        file.externs.contains_key(name) || id.is_some_and(is_typed)
    }

    /// Whether the program has made a name its own, by a definition or an import.
    pub fn is_claimed(&self, unit: SourceUnit, name: &str) -> bool {
        self.defines(unit, name) || self.files[unit.index].imports.contains(name)
    }

    /// The runtime's constant that a name stands for, unless the file defines or imports the name.
    pub fn builtin_constant(&self, unit: SourceUnit, name: &str) -> Option<u32> {
        let (file, word) = (&self.files[unit.index], builtins::constant(name)?);
        (!file.own.contains_key(name) && !file.imports.contains(name)).then_some(word)
    }

    /// Whether a file, or another of its namespace, defines this name.
    pub fn defines(&self, unit: SourceUnit, name: &str) -> bool {
        self.files[unit.index].own.contains_key(name) || self.shared.contains_key(&(unit.namespace, name))
    }

    /// Whether this name's declaration has had an error.
    pub fn is_refused(&self, unit: SourceUnit, name: &str) -> bool {
        self.files[unit.index].own.get(name).is_some_and(|&id| matches!(self.entities[id].kind, EntityKind::Refused))
    }

    /// Where another file of the program keeps this name to itself, and why.
    pub fn hidden_definition(&self, name: &str) -> Option<(Span, &'static str)> {
        let mut own = self.files.iter().filter_map(|file| Some(&self.entities[*file.own.get(name)?]));
        let entity = own.find(|entity| entity.unit.namespace == Namespace::Program)?;
        let reason = match entity.kind {
            EntityKind::Constant(_) => "a constant belongs to its file; to share it, put it in a header",
            _ => "this one is `static`, so only its own file sees it",
        };
        Some((entity.name.span, reason))
    }

    /// The names that a file of the program can see.
    pub fn visible_names(&self, unit: SourceUnit) -> impl Iterator<Item = &'a str> {
        let visible = move |entity: &&Entity| {
            entity.unit.index == unit.index || (entity.unit.namespace == unit.namespace && !entity.is_static)
        };
        self.entities.iter().filter(visible).map(|entity| entity.name.text.as_str()).chain(builtins::names())
    }
}

/// Whether C or a debugger knows something of the runtime's by this very name.
fn has_c_name(name: &str) -> bool {
    name.starts_with("cmm_") || name.starts_with("__aeabi_") || matches!(name, "_assertFail" | "_SEGGER_RTT")
}

/// A definition's name in the ELF file.
fn library_name(namespace: Namespace, name: &str) -> String {
    match namespace {
        Namespace::Program => name.to_owned(),
        Namespace::Runtime if has_c_name(name) || name.starts_with(RUNTIME_PREFIX) => name.to_owned(),
        Namespace::Runtime | Namespace::Support => format!("{RUNTIME_PREFIX}{name}"),
    }
}
