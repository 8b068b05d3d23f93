//! What the back end knows of the whole module while it compiles one procedure.

use cranelift_entity::SecondaryMap;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::backend::code::Procedure;
use crate::ir::{self, Convention, DataId, Definition, Globals, Linkage, Module, Op, Symbol, Table};
use crate::options::{Options, tuning};

pub struct ModuleInfo<'a> {
    pub globals: &'a Globals,
    pub options: &'a Options,
    pub progress: ProgressBar,
    /// The procedures that have a linked entry.
    pub linked: FxHashSet<Symbol>,
    /// The tables that hold no procedure of another object.
    pub is_own_table: SecondaryMap<Table, bool>,
    pub level_context_bytes: u32,
    /// The runtime's symbols, by name.
    runtime: FxHashMap<&'a str, Symbol>,
    /// The first symbol of each data block, with its offset.
    anchors: SecondaryMap<DataId, Option<(Symbol, u32)>>,
    /// The registers that each leaf destroys, once it has been compiled.
    clobbers: FxHashMap<Symbol, u16>,
}

impl<'a> ModuleInfo<'a> {
    pub fn new(module: &'a Module, options: &'a Options) -> Self {
        let mut anchors = SecondaryMap::<DataId, Option<(Symbol, u32)>>::new();
        for (symbol, info) in module.globals.symbols.iter().filter(|(_, info)| info.linkage != Linkage::Weak) {
            if let Definition::Data { block, offset } = info.definition {
                let is_lowest = anchors[block].is_none_or(|(_, lowest)| offset < lowest);
                anchors[block] = if is_lowest { Some((symbol, offset)) } else { anchors[block] };
            }
        }
        let linked = module.functions.iter().filter(|function| function.interface.linked_entry);
        let names = module.globals.symbols.iter().map(|(symbol, info)| (info.name.as_str(), symbol));
        let is_own = |&entry: &Symbol| module.globals.symbols[entry].definition != Definition::External;
        Self {
            is_own_table: module.globals.tables.iter().map(|(table, all)| (table, all.iter().all(is_own))).collect(),
            runtime: names.filter(|(name, _)| name.starts_with(crate::target::abi::RUNTIME_PREFIX)).collect(),
            level_context_bytes: level_context_bytes(module),
            globals: &module.globals,
            options,
            linked: linked.map(|function| function.symbol).collect(),
            progress: progress_bar(options),
            anchors,
            clobbers: FxHashMap::default(),
        }
    }

    /// The symbol from which a symbol's whole block is addressed, and the distance between the two.
    pub fn anchor(&self, symbol: Symbol) -> (Symbol, i32) {
        let info = &self.globals.symbols[symbol];
        match info.definition {
            Definition::Data { block, offset } if info.linkage != Linkage::Weak => {
                self.anchors[block].map_or((symbol, 0), |(anchor, start)| (anchor, offset.wrapping_sub(start) as i32))
            }
            _ => (symbol, 0),
        }
    }

    pub fn stub(&self, name: &str) -> Symbol {
        *self.runtime.get(name).expect("the growth stubs are declared with the checks")
    }

    pub fn leaf_clobbers(&self, leaf: Option<Symbol>) -> u16 {
        *leaf.and_then(|leaf| self.clobbers.get(&leaf)).expect("a leaf is compiled before its callers")
    }

    /// Whether all the leaves that a procedure calls have been compiled.
    pub fn is_ready_for(&self, function: &ir::Function) -> bool {
        let cfg = function.cfg();
        let calls = cfg.insts(function).filter(|inst| inst.op == Op::LeafCall);
        calls.filter_map(|call| function.direct_callee(call)).all(|leaf| self.clobbers.contains_key(&leaf))
    }

    pub fn note(&mut self, procedure: &Procedure) {
        if procedure.convention == Convention::Leaf {
            self.clobbers.insert(procedure.symbol, procedure.clobbers);
        }
    }
}

/// The size of the context block that the threads of a priority above 0 share: that of the entry which runs the others.
pub fn level_context_bytes(module: &Module) -> u32 {
    module.functions.iter().map(|function| function.interface.context_bytes).max().unwrap_or(0).next_multiple_of(8)
}

/// The progress of `-O3`'s search, which shows only on a terminal.
fn progress_bar(options: &Options) -> ProgressBar {
    let style = ProgressStyle::with_template("scheduling {wide_bar} {percent:>3}%").expect("the template is valid");
    let bar = if tuning::SEARCH_IS_LONG[options.level] { ProgressBar::new(0) } else { ProgressBar::hidden() };
    bar.with_style(style).with_finish(ProgressFinish::AndClear)
}
