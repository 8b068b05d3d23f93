//! Finds the calls and jumps that go through read-only tables, and the procedures that each can reach.
//!
//! A callee is followed back through loads, arithmetic and merges to the labels that its address comes from. An offset
//! is known modulo a stride, which tells the fields of an array of structures apart:
//!
//! ```text
//! section "rodata" { drivers: W_[] { 115201, open_a, put_a, 9600, open_b, put_b }; }
//! call (W_[drivers + i * 12 + 8])(x);         8 modulo 12: `put_a` or `put_b`
//! ```
//!
//! An address stays in the block that it was computed from, as the language says, but may leave its label. So words
//! under the block's other labels (*strays*) count too, if they may be procedures.
//!
//! The call stays as it is, and gets a `CallInfo::table`. `bounds` then treats it as a call of each of the procedures.

mod flow;
mod progression;
mod words;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use self::progression::Progression;
use self::words::{Pointee, SetId, Sets, Words, read_only_label};
use super::services::{Service, Start};
use crate::base::{Diagnostic, Diagnostics, Span};
use crate::ir::{Convention, Definition, Function, Globals, Linkage, Module, SectionKind, Symbol, Table, Value};
use crate::target::abi::RUNTIME_PREFIX;

/// For a table that leaves its calls unbounded whatever its procedures do, the entry that is to blame, in words.
pub type BadEntries = SecondaryMap<Table, Option<String>>;

#[derive(Clone, Copy, Default, PartialEq)]
enum Kind {
    /// The program's, a service of the runtime, or an import that is promised to be bounded.
    Cmm,
    C,
    Try,
    Weak,
    External,
    /// In a section that may hold machine code.
    Code,
    #[default]
    Data,
}

/// What is known of the words that a callee may be.
#[derive(Clone, Copy, Default)]
struct Verdict {
    /// With whether all that it can call is listed there.
    table: Option<(Table, bool)>,
    /// It can be called in only one way, which is this.
    only: Option<Kind>,
}

/// Gives `CallInfo::table` to each call through a table, and sets `bounded` if the table has no bad entry.
pub fn find(module: &mut Module, services: &[Service], diagnostics: &mut Diagnostics) -> BadEntries {
    let kinds = kinds(module, services);
    let mut judge = Judge { globals: &module.globals, kinds, tables: Vec::new(), ids: Default::default() };
    let (mut sets, mut verdicts) = (Sets::new(&module.globals), FxHashMap::<SetId, Verdict>::default());
    for function in module.functions.iter_mut().filter(|function| !function.attributes.runtime) {
        if !function.references().symbols().any(|symbol| read_only_label(judge.globals, symbol).is_some()) {
            continue;
        }
        let sites = indirect_calls(function);
        if sites.is_empty() {
            continue;
        }
        let known = flow::solve(function, &Vec::from_iter(sites.iter().map(|site| site.0)), &mut sets);
        let mut tables = FxHashMap::default();
        for (callee, kind, span) in sites {
            let verdict = *verdicts.entry(known[&callee]).or_insert_with_key(|&set| judge.verdict(sets.words(set)));
            if verdict.only.is_some_and(|only| only != kind) {
                diagnostics.push(wrong_convention(kind, span));
            }
            tables.extend(verdict.table.map(|table| (callee, table)));
        }
        if !tables.is_empty() {
            record(function, &tables);
        }
    }
    let tables = judge.tables;
    tables.into_iter().map(|(procedures, bad_entry)| (module.globals.tables.push(procedures), bad_entry)).collect()
}

fn kinds(module: &Module, services: &[Service]) -> SecondaryMap<Symbol, Kind> {
    let mut kinds = SecondaryMap::new();
    for (symbol, info) in &module.globals.symbols {
        kinds[symbol] = match info.definition {
            _ if info.linkage == Linkage::Weak => Kind::Weak,
            Definition::Data { block, .. } => match module.globals.data[block].section {
                SectionKind::Text | SectionKind::Named(_) => Kind::Code,
                _ => Kind::Data,
            },
            _ if module.globals.promises[symbol].is_some() => Kind::Cmm,
            _ => Kind::External,
        };
    }
    // An object lacks the runtime's code, and an image is judged alike.
    for function in module.functions.iter().filter(|function| !function.attributes.runtime) {
        if kinds[function.symbol] != Kind::Weak {
            kinds[function.symbol] = if function.convention == Convention::Cmm { Kind::Cmm } else { Kind::C };
        }
    }
    for service in services {
        kinds[service.symbol] = if service.handling.starts == Some(Start::Call) { Kind::Try } else { Kind::Cmm };
    }
    kinds
}

/// Each callee that is computed, with how it is called.
fn indirect_calls(function: &Function) -> Vec<(Value, Kind, Span)> {
    let mut sites = Vec::new();
    for &block in &function.cfg().order {
        for inst in function.body(block) {
            let kind = if inst.cmm_call().is_some() { Kind::Cmm } else { Kind::C };
            sites.extend(inst.call().map(|call| (call.callee, kind, inst.span)));
        }
        let exit = &function.blocks[block].terminator;
        sites.extend(exit.jump().map(|jump| (jump.callee, Kind::Cmm, exit.span)));
    }
    sites.retain(|&(callee, ..)| !function.is_immediate(callee));
    sites
}

fn record(function: &mut Function, tables: &FxHashMap<Value, (Table, bool)>) {
    function.update_call_infos(|callee, _, info| {
        if let Some(&(table, is_complete)) = tables.get(&callee) {
            (info.table, info.bounded) = (table.into(), is_complete);
        }
    });
}

fn wrong_convention(called_as: Kind, span: Span) -> Diagnostic {
    let (message, help) = match called_as {
        Kind::Cmm => ("this calls a Cmm procedure, but its table holds `foreign \"C\"` procedures", "write `ccall`"),
        _ => ("this calls a C function, but its table holds Cmm procedures", "write `call`"),
    };
    Diagnostic::warning(span, message).help(help)
}

/// A table's procedures, ascending, and its first bad entry.
type Entries = (Vec<Symbol>, Option<String>);

struct Judge<'a> {
    globals: &'a Globals,
    kinds: SecondaryMap<Symbol, Kind>,
    /// In the order that they will have in `Globals::tables`.
    tables: Vec<Entries>,
    ids: FxHashMap<Entries, Table>,
}

impl Judge<'_> {
    fn verdict(&mut self, words: &Words) -> Verdict {
        // An even address cannot be called, since it lacks the Thumb bit.
        let has_odd_number = words.numbers.is_some_and(|numbers| !numbers.is_even());
        if !words.are_loaded || has_odd_number && !words.has_odd_entry {
            return Verdict::default();
        }
        let mut bad_entry = has_odd_number.then(|| "an odd number".to_owned());
        let mut procedures = Vec::new();
        for (&pointee, &offsets) in &words.addresses {
            if self.kinds[pointee.symbol] == Kind::Cmm && offsets == Progression::ZERO {
                procedures.push(pointee.symbol);
            } else if bad_entry.is_none() {
                bad_entry = self.fault(pointee, offsets);
            }
        }
        procedures.dedup();

        let mut own = words.addresses.keys().filter(|it| !it.is_stray).map(|it| self.kinds[it.symbol]);
        let only = match own.next() {
            Some(first @ (Kind::Cmm | Kind::C)) if !has_odd_number && own.all(|kind| kind == first) => Some(first),
            _ => None,
        };
        let is_complete = bad_entry.is_none();
        let table = *self.ids.entry((procedures, bad_entry)).or_insert_with_key(|entries| {
            self.tables.push(entries.clone());
            Table::from_u32((self.globals.tables.len() + self.tables.len() - 1) as u32)
        });
        Verdict { table: Some((table, is_complete)), only }
    }

    /// What is wrong with an address that is not a Cmm procedure's, unless it is a stray that cannot be one.
    fn fault(&self, Pointee { symbol, is_stray }: Pointee, offsets: Progression) -> Option<String> {
        let name = self.globals.symbols[symbol].name.trim_start_matches(RUNTIME_PREFIX);
        Some(match self.kinds[symbol] {
            Kind::Data | Kind::C if is_stray => return None,
            Kind::Code if is_stray && offsets == Progression::ZERO => return None,
            Kind::Data | Kind::Code => "an address of data".to_owned(),
            Kind::Cmm => format!("an address inside `{name}`"),
            Kind::C => format!("`{name}`, which is a `foreign \"C\"` procedure"),
            Kind::Try => format!("`{name}`, which makes an indirect call"),
            Kind::Weak => format!("`{name}`, which another object may replace"),
            Kind::External => format!("`{name}`, which is not in this compilation"),
        })
    }
}
