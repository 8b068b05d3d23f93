//! Folds the loads of data that nothing changes, and drops the stores of data that nothing reads.
//!
//! ```text
//! section "data" { static width: W_ 4; static last: W_; }
//! before:  W_[last] = x; return (x * W_[width]);
//! after:   return (x * 4);
//! ```
//!
//! It works on the blocks whose addresses do not escape, so that the module holds every access, whichever thread or
//! handler makes it. Accesses at constant addresses count byte by byte, and any other counts for its whole block. To
//! store what a byte starts with does not change it. A block of `data` that never changes becomes read-only; one of
//! `bss` stays, as it would then take room in flash.

use std::ops::Range;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashSet;

use super::mod_ref::record_facts;
use super::pointer_uses::direct_access;
use crate::ir::{DataId, Function, Globals, InstData, Module, PointerUse, SectionKind, Symbol, ValueDef, data_label};
use crate::middle::opt::analysis::{Aliases, low_mask};
use crate::middle::opt::edit::Replacements;
use crate::middle::opt::rule::applied;
use crate::options::Options;

pub fn optimise_static_data(module: &mut Module, _: &Options) {
    let uses = record_facts(module);
    let (mut read, mut changed) = (Touched::new(&uses, PointerUse::READ), Touched::new(&uses, PointerUse::WRITTEN));
    for function in &module.functions {
        for inst in function.cfg().insts(function) {
            match direct_access(function, &module.globals, inst) {
                Some((block, bytes)) if inst.op.is_load() => read.add(block, bytes),
                Some((block, bytes)) if !stores_first_value(function, &module.globals, inst, block, &bytes) => {
                    changed.add(block, bytes)
                }
                _ => {}
            }
        }
    }
    let mut is_stale = SecondaryMap::<DataId, bool>::new();
    for function in &mut module.functions {
        let is_hidden = |(block, _): (DataId, u32)| !uses[block].intersects(PointerUse::ESCAPES);
        if function.references().symbols().filter_map(|symbol| data_label(&module.globals, symbol)).any(is_hidden) {
            remove_accesses(function, &module.globals, &read, &changed, &mut is_stale);
        }
    }
    let globals = &module.globals;
    let lies_in_stale = |&symbol: &Symbol| data_label(globals, symbol).is_some_and(|(block, _)| is_stale[block]);
    let stale: Vec<Symbol> = globals.symbols.keys().filter(lies_in_stale).collect();
    module.globals.stale.extend(stale);
    for (block, data) in &mut module.globals.data {
        if data.section == SectionKind::Data && !changed.in_part[block] {
            data.section = SectionKind::ReadOnly;
        }
    }
}

/// The bytes that may be read, or those that may be changed.
struct Touched {
    throughout: SecondaryMap<DataId, bool>,
    in_part: SecondaryMap<DataId, bool>,
    bytes: FxHashSet<(DataId, u32)>,
}

impl Touched {
    fn new(uses: &SecondaryMap<DataId, PointerUse>, way: PointerUse) -> Self {
        let throughout: SecondaryMap<_, _> =
            uses.iter().map(|(block, used)| (block, used.intersects(way | PointerUse::ESCAPES))).collect();
        Self { in_part: throughout.clone(), throughout, bytes: FxHashSet::default() }
    }

    fn add(&mut self, block: DataId, bytes: Range<u32>) {
        self.in_part[block] = true;
        self.bytes.extend(bytes.map(|at| (block, at)));
    }

    fn any_of(&self, block: DataId, bytes: &Range<u32>) -> bool {
        self.throughout[block] || bytes.clone().any(|at| self.bytes.contains(&(block, at)))
    }
}

fn stores_first_value(
    function: &Function,
    globals: &Globals,
    store: &InstData,
    block: DataId,
    at: &Range<u32>,
) -> bool {
    let stored = match function.values[store.args[1]] {
        ValueDef::Const(word) => ValueDef::Const(word & low_mask(8 * (at.end - at.start))),
        other => other,
    };
    globals.data[block].first_value(at) == Some(stored)
}

/// Marks the blocks that lose a store which would have changed them.
fn remove_accesses(
    function: &mut Function,
    globals: &Globals,
    read: &Touched,
    changed: &Touched,
    is_stale: &mut SecondaryMap<DataId, bool>,
) {
    let (aliases, mut replacements) = (Aliases::new(function, globals), Replacements::default());
    for &block in &function.cfg().order {
        for inst in std::mem::take(&mut function.blocks[block].insts) {
            let data = &function.insts[inst];
            let unread = || aliases.location(function, data)?.block().filter(|&id| !read.in_part[id]);
            match direct_access(function, globals, data) {
                Some((id, bytes)) if data.op.is_store() && !(read.any_of(id, &bytes) && changed.any_of(id, &bytes)) => {
                    applied();
                    is_stale[id] |= changed.any_of(id, &bytes);
                }
                Some((id, bytes))
                    if !changed.any_of(id, &bytes)
                        && let Some(first) = globals.data[id].first_value(&bytes) =>
                {
                    applied();
                    let (loaded, first) = (function.result(inst), function.immediate(first));
                    replacements.set(function, loaded, first);
                }
                None if data.op.is_store()
                    && !data.exact
                    && let Some(id) = unread() =>
                {
                    applied();
                    is_stale[id] = true;
                }
                _ => function.blocks[block].insts.push(inst),
            }
        }
    }
    replacements.apply(function);
}
