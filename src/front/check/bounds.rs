//! Which procedures use a bounded amount of stack, and why the others do not.
//!
//! A procedure is unbounded for a cause of its own, or if it leads to one that is. The strongly connected components of
//! the direct calls are visited callees first. A cycle is a cause unless all of it is jumps that hold no stack:
//!
//! ```text
//! even(W_ n) { ... jump odd(n - 1); }     odd(W_ n) { ... jump even(n - 1); }     both are bounded
//! sum(W_ n) { ... call sum(n - 1); ... }                                          "`sum` calls itself"
//! ```
//!
//! A table is a node too, which jumps to each of its procedures. So the graph stays linear in size.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::exits::ExitTarget;
use super::facts::SiteKind;
use super::program::{Procedure, Program};
use super::tables::BadEntries;
use crate::base::{Span, graph};
use crate::ir::{CallInfo, CmmCall, Definition, Function, Globals, Module, Op, Symbol, Table, ValueDef};
use crate::target::abi::RUNTIME_PREFIX;

/// The most procedures that a message lists.
pub(super) const LONGEST_CHAIN: usize = 8;

#[derive(Clone, Copy)]
pub(super) enum Cause {
    IndirectCall,
    /// It calls or jumps to something outside the compilation.
    External(Symbol),
    /// It calls or jumps through a table that holds more than procedures of the compilation.
    BadEntry(Table),
    VariableSp,
    StoresProcedure,
    /// It leads back to itself through this one, in a cycle that takes more stack each time round.
    Cycle(Symbol),
    /// It holds stack while it goes through a table that it is in itself.
    InOwnTable,
    /// It calls or jumps to this one, which is not bounded.
    Calls(Symbol),
}

/// Why each procedure that is not bounded is not, and where that shows.
pub struct Unbounded {
    causes: FxHashMap<Symbol, (Cause, Span)>,
    /// For each table that holds a procedure which is not bounded, one such.
    unbounded_entries: FxHashMap<Table, Symbol>,
    bad_entries: BadEntries,
}

impl Unbounded {
    /// The chain of calls to the procedure in which the cause lies, and the cause with its span.
    pub(super) fn trace(&self, mut symbol: Symbol) -> Option<(Vec<Symbol>, Cause, Span)> {
        let mut chain = vec![symbol];
        loop {
            match *self.causes.get(&symbol)? {
                (Cause::Calls(next), _) => symbol = next,
                (cause, span) => return Some((chain, cause, span)),
            }
            chain.push(symbol);
        }
    }

    /// A clause such as "`f` calls itself", if the procedure is not bounded.
    pub fn explain(&self, globals: &Globals, symbol: Symbol) -> Option<String> {
        let name = |symbol: Symbol| format!("`{}`", globals.symbols[symbol].name.trim_start_matches(RUNTIME_PREFIX));
        let list = |symbols: &[Symbol]| {
            let names: Vec<String> = symbols.iter().take(LONGEST_CHAIN).map(|&symbol| name(symbol)).collect();
            names.join(" -> ") + if symbols.len() > LONGEST_CHAIN { " -> ..." } else { "" }
        };
        let (chain, cause, _) = self.trace(symbol)?;
        let culprit = chain[chain.len() - 1];
        let fault = match cause {
            Cause::IndirectCall => "makes an indirect call or jump".to_owned(),
            Cause::External(callee) => format!("calls {}, which is not in this compilation", name(callee)),
            Cause::BadEntry(table) => format!("calls through a table that holds {}", self.bad_entries[table].as_ref()?),
            Cause::InOwnTable => "may call itself through a table".to_owned(),
            Cause::VariableSp => "moves `Sp` by an amount that is not constant".to_owned(),
            Cause::StoresProcedure => "stores another procedure as a return address".to_owned(),
            Cause::Cycle(next) if next == culprit => "calls itself".to_owned(),
            Cause::Cycle(next) | Cause::Calls(next) => {
                // The other members of a cycle lead to the one that has its cause.
                format!("is in the cycle {}", list(&[vec![culprit], self.trace(next)?.0].concat()))
            }
        };
        Some(match chain.len() {
            1 => format!("{} {fault}", name(culprit)),
            2 => format!("{} calls {}, which {fault}", name(symbol), name(culprit)),
            _ => format!("{}, and {} {fault}", list(&chain), name(culprit)),
        })
    }

    /// A procedure of a table that is not bounded.
    pub(super) fn unbounded_entry(&self, table: Table) -> Option<Symbol> {
        self.unbounded_entries.get(&table).copied()
    }

    /// A clause that says why a call through a table is not bounded.
    pub(super) fn explain_table(&self, globals: &Globals, table: Table) -> Option<String> {
        if let Some(entry) = &self.bad_entries[table] {
            return Some(format!("its table holds {entry}"));
        }
        let entry = self.unbounded_entry(table)?;
        Some(format!("its table holds `{}`, and {}", globals.symbols[entry].name, self.explain(globals, entry)?))
    }

    /// Whether a call is bounded. Until `mark` has run, `CallInfo::bounded` says only that its callees are known.
    pub(super) fn allows(&self, callee: ValueDef, info: CallInfo) -> bool {
        let ValueDef::Address(callee, _) = callee else {
            return info.bounded && info.table.expand().is_none_or(|table| self.unbounded_entry(table).is_none());
        };
        info.bounded && !info.onward.iter().chain([&callee]).any(|symbol| self.causes.contains_key(symbol))
    }

    pub(super) fn mark(&self, function: &mut Function) {
        function.attributes.bounded = !self.causes.contains_key(&function.symbol);
        function.update_call_infos(|_, callee, info| {
            if !self.allows(callee, *info) {
                (info.bounded, info.table) = (false, None.into());
            }
        });
    }
}

/// A call or jump to a procedure or through a table. It says more than an edge of `ir::call_graph`, and the order of
/// these edges decides which cause a message names.
struct StackEdge {
    /// A node: the tables come after the procedures.
    callee: usize,
    span: Span,
    /// Whether the caller holds stack meanwhile.
    takes_stack: bool,
}

#[derive(Default)]
struct OwnStackUse {
    edges: Vec<StackEdge>,
    /// The first that is the procedure's own.
    cause: Option<(Cause, Span)>,
}

impl OwnStackUse {
    fn new(program: &Program, Procedure { function, facts, cfg, stack, exits }: &Procedure) -> Self {
        let mut this = Self::default();
        // The runtime's procedures are trusted to be bounded.
        if function.attributes.runtime {
            return this;
        }
        let has_return_points = function.return_points().next().is_some()
            || facts.calls.iter().any(|site| site.kind == SiteKind::StoredReturn);
        let is_procedure = |value| function.as_symbol(value).is_some_and(|symbol| program.positions[symbol].is_some());
        for inst in cfg.insts(function) {
            let sp = if inst.op == Op::SetSp { Some(inst.results[0]) } else { inst.sp() };
            if sp.is_some_and(|sp| stack.entry_offset(sp).is_none()) {
                this.blame(Cause::VariableSp, inst.span);
            }
            if let Some(call) = inst.cmm_call() {
                this.add_call(program, function, call, inst.span, true);
            }
            // The callee may choose any return address in the frame.
            if has_return_points && matches!(inst.op, Op::XStore(_)) && is_procedure(inst.args[1]) {
                this.blame(Cause::StoresProcedure, inst.span);
            }
        }
        for (block, destination) in exits.iter() {
            let exit = &function.blocks[block].terminator;
            match destination {
                ExitTarget::Unknown => this.blame(Cause::VariableSp, exit.span),
                ExitTarget::Stored(span) => this.blame(Cause::StoresProcedure, span),
                _ => {}
            }
            if let Some(jump) = exit.jump() {
                let takes_stack = stack.entry_offset(jump.sp).is_none_or(|offset| offset < 0);
                this.add_call(program, function, jump, exit.span, takes_stack);
            }
        }
        if !stack.is_constant {
            this.blame(Cause::VariableSp, function.span);
        }
        this
    }

    /// The procedures that an object lacks are the runtime's, or are promised to be bounded.
    fn of_table(program: &Program, entries: &[Symbol]) -> Self {
        let callees = entries.iter().filter_map(|&entry| program.positions[entry]);
        let edges = callees.map(|callee| StackEdge { callee, span: Span::default(), takes_stack: false });
        Self { edges: edges.collect(), cause: None }
    }

    fn blame(&mut self, cause: Cause, span: Span) {
        self.cause.get_or_insert((cause, span));
    }

    fn add_call(&mut self, program: &Program, caller: &Function, call: CmmCall, span: Span, takes_stack: bool) {
        let symbol = caller.as_symbol(call.callee);
        if let Some(table) = call.info.table.expand() {
            return match call.info.bounded {
                true => self.edges.push(StackEdge { callee: program.table_node(table), span, takes_stack }),
                false => self.blame(Cause::BadEntry(table), span),
            };
        }
        if !call.info.bounded {
            let external = symbol.filter(|&it| program.module.globals.symbols[it].definition == Definition::External);
            return self.blame(external.map_or(Cause::IndirectCall, Cause::External), span);
        }
        for (symbol, takes_stack) in [(symbol, takes_stack), (call.info.onward, true)] {
            // A direct callee that the module lacks is the runtime's, or is promised to be bounded.
            let callee = symbol.and_then(|symbol| program.positions[symbol]);
            self.edges.extend(callee.map(|callee| StackEdge { callee, span, takes_stack }));
        }
    }
}

/// Why a node is not bounded.
#[derive(Clone, Copy)]
enum Reason {
    Own(Cause),
    /// The next node of a cycle.
    Cycle(usize),
    Calls(usize),
}

pub fn find(program: &Program, bad_entries: BadEntries) -> Unbounded {
    let Module { globals, functions } = program.module;
    let procedures = program.procedures.iter().map(|procedure| OwnStackUse::new(program, procedure));
    let tables = globals.tables.values().map(|entries| OwnStackUse::of_table(program, entries));
    let reasons = find_reasons(&Vec::from_iter(procedures.chain(tables)));
    // A table stands for the procedure that it leads to.
    let symbol = |node: usize| match reasons[node] {
        Some((Reason::Calls(entry), _)) if node >= functions.len() => functions[entry].symbol,
        _ => functions[node].symbol,
    };
    let cause = |node: usize| {
        let (reason, span) = reasons[node]?;
        let cause = match reason {
            Reason::Own(cause) => cause,
            Reason::Cycle(next) if next != node && symbol(next) == symbol(node) => Cause::InOwnTable,
            Reason::Cycle(next) => Cause::Cycle(symbol(next)),
            Reason::Calls(next) => Cause::Calls(symbol(next)),
        };
        Some((symbol(node), (cause, span)))
    };
    let unbounded_tables = globals.tables.keys().filter(|&table| reasons[program.table_node(table)].is_some());
    let unbounded_entries = unbounded_tables.map(|table| (table, symbol(program.table_node(table)))).collect();
    Unbounded { causes: (0..functions.len()).filter_map(cause).collect(), unbounded_entries, bad_entries }
}

fn find_reasons(uses: &[OwnStackUse]) -> Vec<Option<(Reason, Span)>> {
    let mut reasons = vec![None; uses.len()];
    for members in graph::components(uses.len(), |node| uses[node].edges.iter().map(|edge| edge.callee)) {
        let edges = || members.iter().flat_map(|&node| uses[node].edges.iter().map(move |edge| (node, edge)));
        let mut callers: FxHashMap<usize, Vec<_>> = members.iter().map(|&node| (node, Vec::new())).collect();
        for (node, edge) in edges() {
            callers.entry(edge.callee).and_modify(|to| to.push((node, (Reason::Calls(edge.callee), edge.span))));
        }
        let blame = |reason: fn(usize) -> Reason, is_guilty: &dyn Fn(&StackEdge) -> bool| {
            let (node, edge) = edges().find(|(_, edge)| is_guilty(edge))?;
            Some((node, (reason(edge.callee), edge.span)))
        };
        let own = |&node: &usize| uses[node].cause.map(|(cause, span)| (node, (Reason::Own(cause), span)));
        // One cause is enough for the whole component: the other members lead to it by the shortest way.
        let first = blame(Reason::Cycle, &|edge| edge.takes_stack && callers.contains_key(&edge.callee))
            .or_else(|| members.iter().find_map(own))
            .or_else(|| blame(Reason::Calls, &|edge| reasons[edge.callee].is_some()));
        let mut worklist = VecDeque::from_iter(first);
        while let Some((node, reason)) = worklist.pop_front() {
            reasons[node].get_or_insert(reason);
            worklist.extend(callers.remove(&node).unwrap_or_default());
        }
    }
    reasons
}
