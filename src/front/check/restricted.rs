//! What an urgent thread or a handler reaches and may not use.
//!
//! A breadth-first search from all the threads, and another from all the handlers, follows calls, jumps, `try`, tables
//! and C calls of the program's own procedures. Each visits a procedure once, so a call that is at fault is reported
//! once, with one shortest chain:
//!
//! ```text
//! log(W_ n) { call alloc(n); }     urgent(W_ n) { call log(n); }     `urgent` -> `log` -> `alloc`
//! ```
//!
//! A search starts from the roots with the strictest rule, since what they reach needs no second visit.

use std::collections::VecDeque;

use cranelift_entity::{EntityRef, SecondaryMap};
use rustc_hash::FxHashSet;

use super::bounds::{LONGEST_CHAIN, Unbounded};
use super::interior::taken_as_gcptr;
use super::priorities::Spawn;
use super::program::{Procedure, Program};
use super::services::{Callers, Returns};
use crate::base::{Diagnostic, Diagnostics, Scalar, Severity, Span, graph};
use crate::ir::{Block, Convention, Exit, Function, Linkage, Symbol, Table};
use crate::target::abi::RUNTIME_PREFIX;
use crate::target::names;

/// To explain one takes as long as its chain, and no more are shown anyway.
const MOST_UNBOUNDED: usize = 100;

pub fn check_threads(program: &Program, spawns: &[Spawn], unbounded: &Unbounded, diagnostics: &mut Diagnostics) {
    let mut started = Vec::from_iter(spawns.iter().filter_map(|spawn| Some((spawn.thread.procedure?, spawn))));
    started.sort_by_key(|(_, spawn)| !spawn.is_certain);
    let mut seen = FxHashSet::default();
    started.retain(|&(procedure, _)| seen.insert(procedure));

    let with_cause = started.iter().filter_map(|&(procedure, spawn)| {
        let (why, (.., span)) = (unbounded.explain(&program.module.globals, procedure)?, unbounded.trace(procedure)?);
        let message = format!("{} must be bounded to run above priority 0", name(program, procedure));
        Some(of_thread(spawn, Diagnostic::error(span, message).note(why)))
    });
    diagnostics.extend(with_cause.take(MOST_UNBOUNDED));

    let mut search = Search::new(program);
    for group in started.chunk_by(|a, b| a.1.is_certain == b.1.is_certain) {
        group.iter().for_each(|&(procedure, spawn)| search.start(procedure, spawn, spawn.span));
        while let Some(visit) = search.next() {
            let fault = match program.services[visit.symbol] {
                Some(service) if matches!(service.callers, Callers::Lowest | Callers::LowestOrDying) => {
                    let message = format!("{} cannot be called above priority 0", name(program, visit.symbol));
                    let help = "leave this to a thread of priority 0, and reach that through a channel";
                    Diagnostic::error(visit.span, message).help(help)
                }
                Some(_) => continue,
                None => {
                    let Some(procedure) = search.enter(visit) else { continue };
                    search.follow(visit, procedure, |_| false);
                    let Some(span) = first_gcptr(procedure) else { continue };
                    let error = Diagnostic::error(span, "a thread above priority 0 cannot hold a `gcptr`");
                    error.note(
                        "the collector does not scan such a thread, and may be in the middle of moving the object",
                    )
                }
            };
            diagnostics.push(of_thread(visit.root, search.with_chain(visit, fault)));
        }
    }
}

/// Says where the thread starts. If it may be one of priority 0, the error is only a warning.
fn of_thread(spawn: &Spawn, error: Diagnostic) -> Diagnostic {
    let start = match spawn.thread.priority {
        Some(priority) if spawn.is_certain => format!("started at priority {priority} here"),
        Some(priority) => format!("this may start it at priority {priority}"),
        None => "started here, at a priority that is not constant".to_owned(),
    };
    let error = Diagnostic { severity: if spawn.is_certain { Severity::Error } else { Severity::Warning }, ..error };
    if error.span == spawn.span { error.label(start) } else { error.related(spawn.span, start) }
}

fn first_gcptr(Procedure { function, facts, cfg, .. }: &Procedure) -> Option<Span> {
    let variables = function.variables.values().filter(|it| it.ty == Scalar::GcPtr).map(|it| it.span);
    let in_memory = facts.reserves.iter().filter(|it| !it.roots.is_empty()).map(|it| it.span);
    let loaded = cfg.insts(function).filter(|inst| taken_as_gcptr(function, inst).is_some()).map(|inst| inst.span);
    variables.chain(in_memory).chain(loaded).next()
}

pub fn check_handlers(program: &Program, returns: &SecondaryMap<Symbol, Returns>, diagnostics: &mut Diagnostics) {
    let (globals, symbols) = (&program.module.globals, &program.module.globals.symbols);
    // A vendor's start-up code names its vectors as CMSIS does.
    let is_handler = |it: &&Function| {
        let (info, is_own_c) = (&symbols[it.symbol], it.convention != Convention::Cmm && !it.attributes.runtime);
        let is_vendors = info.exported && info.name.ends_with(names::VENDORS_HANDLER);
        is_own_c && info.linkage != Linkage::Local && (globals.vector_of(it.symbol).is_some() || is_vendors)
    };
    let handlers = program.module.functions.iter().filter(is_handler).map(|it| it.symbol);
    let (faults, others): (Vec<_>, Vec<_>) =
        handlers.partition(|&it| globals.vector_of(it).is_some_and(names::is_fault));

    let mut search = Search::new(program);
    for (roots, is_dying) in [(others, false), (faults, true)] {
        search.pending.extend(std::mem::take(&mut search.postponed));
        roots.into_iter().for_each(|handler| search.start(handler, (), symbols[handler].span));
        while let Some(visit) = search.next() {
            let help = match program.services[visit.symbol].map(|service| service.callers) {
                Some(Callers::Any) => continue,
                Some(Callers::LowestOrDying) if is_dying => continue,
                Some(Callers::LowestOrDying) => "call it only on the way to `exit` or `panic`",
                Some(Callers::ThreadsOrPolling(_)) if visit.is_polling => continue,
                Some(Callers::ThreadsOrPolling(_)) => "a handler cannot wait, so give it a timeout of 0",
                Some(Callers::Threads | Callers::Lowest) => {
                    "leave this to a thread; `sem_signal` or `try_send` wakes one"
                }
                None => {
                    if let Some(procedure) = search.enter(visit) {
                        let may_return = returning_blocks(procedure, returns);
                        search.follow(visit, procedure, |block| !is_dying && !may_return[block.index()]);
                    }
                    continue;
                }
            };
            let message = format!("{} is not safe in a handler", name(program, visit.symbol));
            diagnostics.push(search.with_chain(visit, Diagnostic::warning(visit.span, message).help(help)));
        }
    }
}

/// For each block, whether the procedure can return after it.
fn returning_blocks(procedure: &Procedure, returns: &SecondaryMap<Symbol, Returns>) -> Vec<bool> {
    let Procedure { function, cfg, .. } = procedure;
    let never_returns = |callee| function.as_symbol(callee).is_some_and(|it| returns[it] == Returns::Never);
    let last: FxHashSet<Block> = procedure.calls().filter(|it| never_returns(it.callee)).map(|it| it.block).collect();
    let goes_on = |block: &Block| (!last.contains(block)).then_some(block.index());
    let exits = cfg.order.iter().filter(|&&block| {
        let exit = &function.blocks[block].terminator;
        exit.edges.is_empty() && exit.exit != Exit::Unreachable
    });
    let before = |block| cfg.predecessors(Block::new(block)).iter().filter_map(goes_on);
    graph::reached(function.blocks.len(), exits.filter_map(goes_on), before)
}

fn name(program: &Program, symbol: Symbol) -> String {
    format!("`{}`", program.module.globals.symbols[symbol].name.trim_start_matches(RUNTIME_PREFIX))
}

/// A call of a procedure or of a service, or the start of a root.
#[derive(Clone, Copy)]
struct Visit<Root> {
    symbol: Symbol,
    span: Span,
    caller: Option<Symbol>,
    /// It calls a service that waits, with a timeout of 0.
    is_polling: bool,
    root: Root,
    root_symbol: Symbol,
}

struct Search<'a, Root> {
    program: &'a Program<'a>,
    pending: VecDeque<Visit<Root>>,
    postponed: Vec<Visit<Root>>,
    /// For each procedure that has been entered, its caller.
    entered: SecondaryMap<Symbol, Option<Option<Symbol>>>,
    /// The tables that have been followed, each with whether that was postponed.
    tables: FxHashSet<(Table, bool)>,
}

impl<'a, Root: Copy> Search<'a, Root> {
    fn new(program: &'a Program<'a>) -> Self {
        let (entered, tables) = (SecondaryMap::new(), FxHashSet::default());
        Self { program, pending: VecDeque::new(), postponed: Vec::new(), entered, tables }
    }

    fn start(&mut self, symbol: Symbol, root: Root, span: Span) {
        self.pending.push_back(Visit { symbol, span, caller: None, is_polling: false, root, root_symbol: symbol });
    }

    fn next(&mut self) -> Option<Visit<Root>> {
        self.pending.pop_front()
    }

    /// The procedure, if it is the program's and this is the first visit.
    fn enter(&mut self, visit: Visit<Root>) -> Option<&'a Procedure<'a>> {
        let position = self.program.own_position(visit.symbol).filter(|_| self.entered[visit.symbol].is_none())?;
        self.entered[visit.symbol] = Some(visit.caller);
        Some(&self.program.procedures[position])
    }

    fn follow(&mut self, from: Visit<Root>, procedure: &Procedure, postpones: impl Fn(Block) -> bool) {
        let (program, function) = (self.program, procedure.function);
        for call in procedure.calls() {
            let (direct, is_postponed) = (function.as_symbol(call.callee), postpones(call.block));
            let is_zero = |at: usize| call.words.get(at).is_some_and(|&word| function.as_constant(word) == Some(0));
            let callers = direct.and_then(|it| program.services[it]).map(|it| it.callers);
            let is_polling = matches!(callers, Some(Callers::ThreadsOrPolling(timeout)) if is_zero(timeout));
            let table = call.info.table.expand().filter(|&table| self.tables.insert((table, is_postponed)));
            let entries = table.into_iter().flat_map(|table| &program.module.globals.tables[table]).copied();
            for symbol in direct.into_iter().chain(call.info.onward).chain(entries) {
                let visit = Visit { symbol, span: call.span, caller: Some(from.symbol), is_polling, ..from };
                if is_postponed { self.postponed.push(visit) } else { self.pending.push_back(visit) }
            }
        }
    }

    /// Notes the root and the last few calls, unless the fault is in the root itself.
    fn with_chain(&self, visit: Visit<Root>, fault: Diagnostic) -> Diagnostic {
        if visit.caller.is_none() {
            return fault;
        }
        let callers = std::iter::successors(visit.caller, |&caller| self.entered[caller].flatten());
        let last = Vec::from_iter([visit.symbol].into_iter().chain(callers).take(LONGEST_CHAIN));
        let mut names = Vec::from_iter(last.iter().rev().map(|&symbol| name(self.program, symbol)));
        if last.last() != Some(&visit.root_symbol) {
            names[0] = format!("{} -> ...", name(self.program, visit.root_symbol));
        }
        fault.note(format!("the chain is {}", names.join(" -> ")))
    }
}
