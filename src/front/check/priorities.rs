//! Which procedures are started at which priorities, and the faults in asking for priorities.
//!
//! A procedure that hands a parameter on as the priority or the procedure is a *wrapper*, and its callers decide.
//! `spawn_at` and `raise_priority` are the first wrappers:
//!
//! ```text
//! start(W_ f) { jump spawn_at(2, f, 0); }      a request for (2, parameter 0)
//! main() { call start(control); }              `control` is started at 2
//! ```
//!
//! A wrapper keeps only a few requests, so each call is looked at a bounded number of times.

use cranelift_entity::{EntityRef, SecondaryMap};
use rustc_hash::FxHashSet;

use super::program::{CallPlace, Procedure, Program};
use crate::base::{Diagnostic, Diagnostics, Span, graph};
use crate::ir::{
    Block, Convention, Exit, Function, Mention, Module, Symbol, UrgentThread, Value, address_graph,
    exported_or_mentioned,
};
use crate::target::abi::{HIGHEST_PRIORITY, RUNTIME_PREFIX};
use crate::target::names;

const MOST_REQUESTS: usize = 16;

/// A place that may start a thread above priority 0.
pub struct Spawn {
    pub thread: UrgentThread,
    /// The priority is a constant, and no wrapper may have chosen to do something else with it or the procedure.
    pub is_certain: bool,
    pub span: Span,
    spawner: Symbol,
}

#[derive(Clone, Copy, PartialEq)]
enum Given<T> {
    Known(T),
    Parameter(usize),
    Unknown,
}

/// What a call of a wrapper asks for.
#[derive(Clone, Copy, PartialEq)]
struct Request {
    priority: Given<u32>,
    /// `None` for `raise_priority`.
    procedure: Option<Given<Symbol>>,
    /// Every call of the wrapper comes to it.
    is_certain: bool,
}

impl<T> Given<T> {
    fn known(self) -> Option<T> {
        if let Self::Known(it) = self { Some(it) } else { None }
    }

    /// The same, in terms of a caller that passes these words.
    fn passed(self, caller: &Function, words: &[Value], constant: fn(&Function, Value) -> Option<T>) -> Self {
        let Self::Parameter(index) = self else { return self };
        let Some(&word) = words.get(index) else { return Self::Unknown };
        let parameters = &caller.blocks[caller.entry()].params[usize::from(caller.convention == Convention::Cmm)..];
        let parameter = || parameters.iter().position(|&it| it == word).map_or(Self::Unknown, Self::Parameter);
        constant(caller, word).map_or_else(parameter, Self::Known)
    }
}

impl Request {
    fn is_open(self) -> bool {
        matches!(self.priority, Given::Parameter(_)) || matches!(self.procedure, Some(Given::Parameter(_)))
    }

    /// With whatever is still open left unknown.
    fn settle(self, spawner: Symbol, span: Span) -> Option<Spawn> {
        let thread = UrgentThread { priority: self.priority.known(), procedure: self.procedure?.known() };
        Some(Spawn { thread, is_certain: self.is_certain && thread.priority.is_some(), span, spawner })
    }
}

pub fn find(program: &Program, diagnostics: &mut Diagnostics) -> Vec<Spawn> {
    let first = |name, procedure| {
        let request = Request { priority: Given::Parameter(0), procedure, is_certain: true };
        Some((program.module.globals.find(name)?, request, Span::default()))
    };
    let firsts = [first(names::SPAWN_AT, Some(Given::Parameter(1))), first(names::RAISE_PRIORITY, None)];
    let (mut pending, mut spawns) = (Vec::from_iter(firsts.into_iter().flatten()), Vec::new());
    if pending.is_empty() {
        return spawns;
    }
    let has_unknown_callers = exported_or_mentioned(program.module, &[Mention::Address]);
    let (callers, mut requests) = (direct_callers(program), SecondaryMap::<Symbol, Vec<Request>>::new());
    while let Some((wrapper, inner, span)) = pending.pop() {
        spawns.extend(inner.settle(wrapper, span).filter(|_| has_unknown_callers[wrapper]));
        for &Caller { function, place: CallPlace { words, span, .. }, is_certain } in &callers[wrapper.index()] {
            let priority = inner.priority.passed(function, words, Function::as_constant);
            let procedure = inner.procedure.map(|it| it.passed(function, words, Function::as_symbol));
            let here = Request { priority, procedure, ..inner };
            let outer = Request { is_certain: inner.is_certain && is_certain, ..here };
            let known = &mut requests[function.symbol];
            match priority {
                Given::Known(0) => {}
                Given::Known(priority @ TOO_HIGH..) => diagnostics.push(too_high(priority, inner.is_certain, span)),
                _ if known.contains(&outer) => {}
                _ if here.is_open() && known.len() < MOST_REQUESTS => {
                    known.push(outer);
                    pending.push((function.symbol, outer, span));
                }
                _ => spawns.extend(here.settle(function.symbol, span)),
            }
        }
    }
    spawns
}

const TOO_HIGH: u32 = HIGHEST_PRIORITY + 1;

fn too_high(priority: u32, is_certain: bool, span: Span) -> Diagnostic {
    let message = format!("there is no priority {}", priority as i32);
    let fault = if is_certain { Diagnostic::error(span, message) } else { Diagnostic::warning(span, message) };
    fault.help(format!("priorities go from 0 to {HIGHEST_PRIORITY}, which is the most urgent"))
}

/// An image whose runtime has priorities cannot give PendSV to the program too.
pub fn check_vector(program: &Program, diagnostics: &mut Diagnostics) {
    let Module { globals, functions } = program.module;
    let entry = format!("{RUNTIME_PREFIX}{}", names::PREEMPTION);
    let is_rival = |it: &&Function| names::vector_of(&it.name) == Some(names::PENDSV_VECTOR);
    if let Some(rival) = functions.iter().find(is_rival)
        && functions.iter().any(|it| globals.symbols[it.symbol].name == entry)
    {
        let message = "an image that uses priorities cannot define `PendSV_Handler`";
        let error = Diagnostic::error(globals.symbols[rival.symbol].span, message);
        let error = error.note("`spawn_at`, `raise_priority` and `restore_priority` need that exception to pre-empt");
        diagnostics
            .push(error.help("pend a spare interrupt instead, or signal a semaphore that an urgent thread awaits"));
    }
}

/// The threads that code which is in use may start, each once.
pub fn live_threads(program: &Program, spawns: &[Spawn]) -> Vec<UrgentThread> {
    if spawns.is_empty() {
        return Vec::new();
    }
    let globals = &program.module.globals;
    let edges = address_graph(globals, program.module.functions.iter());
    let exported = globals.symbols.iter().filter(|(_, info)| info.exported).map(|(symbol, _)| symbol.index());
    let is_live = graph::reached(edges.len(), exported, |node| edges[node].iter().copied());
    let mut threads = Vec::from_iter(spawns.iter().filter(|it| is_live[it.spawner.index()]).map(|it| it.thread));
    threads.sort_unstable();
    threads.dedup();
    threads
}

#[derive(Clone, Copy)]
struct Caller<'a> {
    function: &'a Function,
    place: CallPlace<'a>,
    /// No branch comes before the call.
    is_certain: bool,
}

/// By the index of the callee's symbol.
fn direct_callers<'a>(program: &'a Program) -> Vec<Vec<Caller<'a>>> {
    let mut callers = vec![Vec::new(); program.module.globals.symbols.len()];
    for procedure @ Procedure { function, .. } in &program.procedures {
        let opening = opening_blocks(function);
        for place in procedure.calls() {
            if let Some(callee) = function.as_symbol(place.callee) {
                callers[callee.index()].push(Caller { function, place, is_certain: opening.contains(&place.block) });
            }
        }
    }
    callers
}

/// The blocks up to the first branch.
fn opening_blocks(function: &Function) -> FxHashSet<Block> {
    let (mut blocks, mut block) = (FxHashSet::default(), function.entry());
    while blocks.insert(block) && function.blocks[block].terminator.exit == Exit::Goto {
        block = function.blocks[block].terminator.edges[0].target;
    }
    blocks
}
