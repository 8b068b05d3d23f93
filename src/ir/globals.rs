//! All of a module but its code: symbols, data and the layouts of frames.

use std::collections::BTreeMap;
use std::ops::Range;

use cranelift_entity::{PrimaryMap, SecondaryMap, entity_impl};
use rustc_hash::FxHashSet;

use super::{MemoryFacts, Symbol, ValueDef};
use crate::base::{HandleKind, Qualified, Span, Types};
use crate::target::names;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct DataId(u32);
entity_impl!(DataId, "data");

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Frame(u32);
entity_impl!(Frame, "frame");

/// The procedures that some calls through read-only data can reach.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Table(u32);
entity_impl!(Table, "table");

/// A procedure's frame during a call, as the source makes it. Offsets are in bytes from Sp on entry.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct FrameLayout {
    /// Where its return address is: 0, unless the procedure has popped words that it was entered with.
    pub top: i32,
    /// Ascending.
    pub roots: Vec<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Linkage {
    Global,
    /// `static`, or made by the compiler. Its name is still unique in the module.
    Local,
    /// A default that the firmware may replace, so never inlined or looked into.
    Weak,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Definition {
    /// Another object has it, or the image's linker does.
    External,
    /// One of `Module::functions`, unless nothing needs it any more.
    Procedure,
    /// A label, so many bytes into a block of data.
    Data { block: DataId, offset: u32 },
}

#[derive(Clone, Debug)]
pub struct SymbolInfo {
    /// The name in the ELF file.
    pub name: String,
    pub linkage: Linkage,
    pub definition: Definition,
    /// Code outside the module may use it: an object's global symbols; an image's `main`, handlers and what its
    /// start-up code refers to. All that these do not lead to may be dropped.
    pub exported: bool,
    /// Its definition, or the first use of an external one.
    pub span: Span,
}

/// What `import bounded` says of a procedure. Callers in other objects rely on it, and its definition is held to it.
#[derive(Clone, Copy, Debug)]
pub struct Promise {
    /// The most Cmm stack that it needs below its return address.
    pub bytes: u32,
    /// The most argument or result words that it, or anything that it leads to, passes.
    pub words: u32,
    /// No prototype rules out that a result is an address.
    pub may_give_address: bool,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SectionKind {
    Data,
    ReadOnly,
    Text,
    Bss,
    /// An ELF section that the source names.
    Named(String),
}

impl SectionKind {
    /// Whether the source names it so, or so with a dot and more.
    pub fn is_in_family(&self, family: &str) -> bool {
        let Self::Named(name) = self else { return false };
        name.strip_prefix(family).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }

    /// Its ELF name, to which one that the source does not name adds a label's.
    pub fn family_name(&self) -> &str {
        match self {
            Self::Data => ".data",
            Self::ReadOnly => ".rodata",
            Self::Text => ".text",
            Self::Bss => ".bss",
            Self::Named(name) => name,
        }
    }

    pub fn is_bss(&self) -> bool {
        *self == Self::Bss || self.is_in_family(".bss")
    }

    pub fn is_read_only(&self) -> bool {
        matches!(self, Self::ReadOnly | Self::Text) || self.is_in_family(".rodata") || self.is_in_family(".text")
    }
}

/// A word of data that holds a symbol's address plus an offset.
#[derive(Clone, Copy, Debug)]
pub struct DataAddress {
    pub at: u32,
    pub symbol: Symbol,
    pub offset: i32,
}

/// One `section` block, or a string literal. It is kept or dropped whole.
#[derive(Clone, Debug)]
pub struct DataBlock {
    pub section: SectionKind,
    /// What follows `at`. Only a named section has one.
    pub address: Option<u32>,
    pub align: u32,
    pub size: u32,
    /// The first bytes; the rest, up to `size`, are zero. So are those under `addresses`.
    pub bytes: Vec<u8>,
    pub addresses: Vec<DataAddress>,
    pub span: Span,
}

impl DataBlock {
    /// One of these bytes, with no addresses.
    pub fn new(section: SectionKind, align: u32, bytes: Vec<u8>, span: Span) -> Self {
        Self { section, address: None, align, size: bytes.len() as u32, bytes, addresses: Vec::new(), span }
    }

    /// What up to four of its bytes start with, unless that is only a part of an address.
    pub fn first_value(&self, bytes: &Range<u32>) -> Option<ValueDef> {
        if let Some(held) = self.addresses.iter().find(|held| held.at < bytes.end && bytes.start < held.at + 4) {
            return (*bytes == (held.at..held.at + 4)).then_some(ValueDef::Address(held.symbol, held.offset));
        }
        let byte = |at: u32| u32::from(self.bytes.get(at as usize).copied().unwrap_or(0));
        Some(ValueDef::Const(bytes.clone().rev().fold(0, |word, at| word << 8 | byte(at))))
    }
}

/// A variable that is declared at the top level, for a debugger and a C header.
#[derive(Clone, Debug)]
pub struct GlobalVariable {
    pub symbol: Symbol,
    /// As the source spells it.
    pub name: String,
    pub ty: Qualified,
    pub is_in_runtime: bool,
}

/// A thread that the program may start above priority 0. What is not a constant is `None`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct UrgentThread {
    pub priority: Option<u32>,
    pub procedure: Option<Symbol>,
}

/// Kept apart from the procedures, so that they can be changed in parallel while this is read.
#[derive(Clone, Debug, Default)]
pub struct Globals {
    pub symbols: PrimaryMap<Symbol, SymbolInfo>,
    pub data: PrimaryMap<DataId, DataBlock>,
    pub frames: PrimaryMap<Frame, FrameLayout>,
    /// As the first SSA form has them. They keep nothing alive: a procedure that is dropped can no longer be called.
    pub tables: PrimaryMap<Table, Vec<Symbol>>,
    /// The names of the imports that the program vouches for, which may be given secrets.
    pub constant_time: FxHashSet<String>,
    pub promises: SecondaryMap<Symbol, Option<Promise>>,
    /// The labels of data that no longer gets all its stores, so that a debugger must not show it.
    pub stale: FxHashSet<Symbol>,
    /// The labels of channels and semaphores. The runtime may change their blocks at any time.
    pub handles: BTreeMap<Symbol, HandleKind>,
    /// As the first SSA form has them, ascending. They keep nothing alive.
    pub urgent_threads: Vec<UrgentThread>,
    /// The vector of each of an image's handlers that goes by its interrupt's name.
    pub named_handlers: BTreeMap<Symbol, usize>,
    /// How many interrupts the program says that its chip has.
    pub interrupts: Option<u32>,
    /// The section of each procedure that the source gives one.
    pub code_sections: BTreeMap<Symbol, String>,
    pub memory: MemoryFacts,
    pub types: Types,
    pub variables: Vec<GlobalVariable>,
}

/// The block that a label is in, and its offset there, unless the linker may replace it.
pub fn data_label(globals: &Globals, symbol: Symbol) -> Option<(DataId, u32)> {
    let info = &globals.symbols[symbol];
    match info.definition {
        Definition::Data { block, offset } if info.linkage != Linkage::Weak => Some((block, offset)),
        _ => None,
    }
}

impl Globals {
    pub fn find(&self, name: &str) -> Option<Symbol> {
        self.symbols.iter().find(|(_, info)| info.name == name).map(|(symbol, _)| symbol)
    }

    /// The entry of the vector table that a `foreign "C"` procedure is for, if it is a handler.
    pub fn vector_of(&self, symbol: Symbol) -> Option<usize> {
        names::vector_of(&self.symbols[symbol].name).or_else(|| self.named_handlers.get(&symbol).copied())
    }

    /// Makes a block a root, though no code refers to it, by a symbol of its own.
    pub fn keep_block(&mut self, block: DataId) {
        let (name, definition) = (format!("{block}..start"), Definition::Data { block, offset: 0 });
        let span = self.data[block].span;
        self.symbols.push(SymbolInfo { name, linkage: Linkage::Local, definition, exported: true, span });
    }

    /// Whether an address is that of a channel or a semaphore in data.
    pub fn is_handle(&self, symbol: Symbol, offset: i32) -> bool {
        offset == 0 && self.handles.contains_key(&symbol)
    }

    /// What stands in for the code of another object's procedure.
    pub fn promise_of_import(&self, symbol: Symbol) -> Option<Promise> {
        self.promises[symbol].filter(|_| self.symbols[symbol].definition == Definition::External)
    }

    /// The symbol in each word of data that holds an address.
    pub fn addresses_in_data(&self) -> impl Iterator<Item = Symbol> + '_ {
        self.data.values().flat_map(|block| &block.addresses).map(|address| address.symbol)
    }

    /// The symbol of this name, which is declared external if there is none.
    pub fn find_or_declare(&mut self, name: &str) -> Symbol {
        let (linkage, definition, span) = (Linkage::Global, Definition::External, Span::default());
        let external = || SymbolInfo { name: name.to_owned(), linkage, definition, exported: false, span };
        self.find(name).unwrap_or_else(|| self.symbols.push(external()))
    }
}
