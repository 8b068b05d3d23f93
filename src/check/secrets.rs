//! Follows `secret` values through the source, to every place where one could change how long the program takes.
//!
//! Each value gets the set of its sources: the procedure's own secrets, and each of its argument words. A procedure's
//! summary gives those sets for its results, and for each argument word a leak that it reaches, if any. Summaries are
//! made for callees first, so one procedure can serve both secret and public callers. Memory is not followed.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashSet;

use super::secret_marks::{self, Sight};
use super::{Analysis, Positions, Service, Start, extra_word, instructions};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::graph;
use crate::ir::abi::{MAX_WORDS, REGISTER_WORDS};
use crate::ir::{
    AtomicOp, BinaryOp, Block, Convention, Exit, FloatOp, Function, InstData, Module, Op, Terminator, Value,
};
use crate::options::{Cpu, Target};
use crate::source::Span;

/// Where a value comes from: bit i for argument word i, and `OWN`.
#[derive(Clone, Copy, Default)]
struct Taint {
    sources: u128,
    /// Where the procedure's own secret enters.
    origin: Span,
}

const OWN: u128 = 1 << MAX_WORDS;

impl Taint {
    fn argument(word: usize) -> Self {
        // A C function's last words share a bit.
        Taint { sources: 1 << word.min(MAX_WORDS - 1), origin: Span::default() }
    }

    fn with(self, other: Taint) -> Taint {
        Taint { sources: self.sources | other.sources, origin: if self.is_own() { self.origin } else { other.origin } }
    }

    fn is_own(self) -> bool {
        self.sources & OWN != 0
    }

    /// Gives whether it has gained a source.
    fn absorb(&mut self, other: Taint) -> bool {
        std::mem::replace(self, self.with(other)).sources != self.sources
    }
}

/// A place that a secret may not reach.
#[derive(Clone, Copy)]
struct Sink {
    what: &'static str,
    help: &'static str,
    span: Span,
    is_in_runtime: bool,
}

impl Sink {
    fn runtime_call(span: Span) -> Self {
        Sink { what: "a runtime call whose time depends on it", help: DECLASSIFY, span, is_in_runtime: false }
    }
}

const SELECT_INSTEAD: &str = "choose with `%select(c, a, b)`; if it may be known, write `%declassify(...)`";
const SCAN_INSTEAD: &str =
    "go through every entry and choose with `%select`; if it may be known, write `%declassify(...)`";
const DECLASSIFY: &str = "if it may be known, write `%declassify(...)`";

#[derive(Clone, Default)]
struct Summary {
    values: SecondaryMap<Value, Taint>,
    results: Vec<Taint>,
    /// For each argument word.
    sinks: Vec<Option<Sink>>,
    /// Each known callee, with the sources of the words that it is given.
    calls: Vec<(usize, Vec<u128>)>,
    errors: Vec<Diagnostic>,
}

impl Summary {
    /// Grows with all that callers can learn from it.
    fn knowledge(&self) -> u32 {
        self.results.iter().map(|result| result.sources.count_ones()).sum::<u32>()
            + self.sinks.iter().flatten().count() as u32
    }
}

struct Tracer<'a> {
    function: &'a Function,
    positions: &'a Positions,
    services: &'a [Service],
    summaries: &'a [Summary],
    target: Target,
    summary: Summary,
    /// The argument or result words that the context block holds, after ten for the registers.
    in_context: Vec<Taint>,
    has_changed: bool,
}

impl Tracer<'_> {
    fn run(mut self, order: &[Block]) -> Summary {
        let function = self.function;
        let skipped = usize::from(function.convention == Convention::Cmm);
        for (word, &param) in function.blocks[function.entry()].params.iter().skip(skipped).enumerate() {
            self.summary.values[param] = Taint::argument(word);
        }
        while std::mem::take(&mut self.has_changed) {
            self.summary.errors.clear();
            self.summary.calls.clear();
            for &block in order {
                self.in_context.clear();
                if block == function.entry() {
                    self.in_context.extend((0..MAX_WORDS).map(Taint::argument));
                }
                instructions(function, block).for_each(|(_, inst)| self.instruction(inst));
                self.exit(&function.blocks[block].terminator);
            }
        }
        self.summary
    }

    fn taint(&self, values: &[Value]) -> Taint {
        values.iter().fold(Taint::default(), |taint, &value| taint.with(self.summary.values[value]))
    }

    fn reach(&mut self, values: &[Value], what: &'static str, help: &'static str, span: Span) {
        self.leak(self.taint(values), self.sink(what, help, span), None);
    }

    fn sink(&self, what: &'static str, help: &'static str, span: Span) -> Sink {
        Sink { what, help, span, is_in_runtime: self.function.attributes.runtime }
    }

    fn leak(&mut self, taint: Taint, mut sink: Sink, mut call: Option<Span>) {
        if let Some(span) = call.filter(|_| sink.is_in_runtime && !self.function.attributes.runtime) {
            (sink, call) = (Sink::runtime_call(span), None);
        }
        for (word, known) in self.summary.sinks.iter_mut().enumerate().filter(|_| taint.sources & !OWN != 0) {
            *known = known.or((taint.sources >> word & 1 != 0).then_some(sink));
        }
        if taint.is_own() {
            let mut error = Diagnostic::error(sink.span, format!("a secret reaches {}", sink.what)).help(sink.help);
            error.related.extend(call.map(|call| (call, "it is passed on here".to_owned())));
            error.related.extend((taint.origin != sink.span).then(|| (taint.origin, "it comes from here".to_owned())));
            self.summary.errors.push(error);
        }
    }

    /// The words that are passed: these, and those in the context block.
    fn words(&mut self, in_registers: &[Value]) -> Vec<Taint> {
        let mut words: Vec<Taint> = in_registers.iter().map(|&value| self.summary.values[value]).collect();
        words.extend(self.in_context.iter().skip(REGISTER_WORDS).filter(|_| in_registers.len() == REGISTER_WORDS));
        words
    }

    /// Gives the callee's result words; those of an unknown one are public. `words` are the taints of `arguments` and
    /// of any in the context block.
    fn transfer(&mut self, callee: Value, arguments: &[Value], words: Vec<Taint>, span: Span) -> Vec<Taint> {
        self.reach(&[callee], "the target of a call", DECLASSIFY, span);
        let symbol = self.function.as_symbol(callee);
        let service =
            self.services.iter().find(|service| Some(service.symbol) == symbol && !self.function.attributes.runtime);
        let Some(service) = service else { return self.enter(callee, words, span) };
        let used = words.iter().enumerate().filter(|&(word, _)| Some(word) != service.carried);
        self.leak(used.map(|(_, &word)| word).fold(Taint::default(), Taint::with), Sink::runtime_call(span), None);
        let started = match (service.starts, arguments) {
            (Some(_), &[procedure, _]) => self.enter(procedure, vec![words[1]], span),
            _ => Vec::new(),
        };
        let results = self.enter(callee, words, span);
        if service.starts == Some(Start::Call) { started.into_iter().take(1).collect() } else { results }
    }

    /// Applies a procedure's summary, if it has one, to these argument words.
    fn enter(&mut self, callee: Value, mut words: Vec<Taint>, span: Span) -> Vec<Taint> {
        let Some(position) = position_of(self.function, callee, self.positions) else { return Vec::new() };
        if words.len() > MAX_WORDS {
            let last = words.drain(MAX_WORDS - 1..).fold(Taint::default(), Taint::with);
            words.push(last);
        }
        let summary = &self.summaries[position];
        for (&word, sink) in words.iter().zip(&summary.sinks) {
            sink.iter().for_each(|&sink| self.leak(word, sink, Some(span)));
        }
        self.summary.calls.push((position, words.iter().map(|word| word.sources).collect()));
        let as_seen_here = |result: &Taint| {
            let used = words.iter().enumerate().filter(|&(word, _)| result.sources >> word & 1 != 0);
            used.fold(Taint { sources: result.sources & OWN, origin: span }, |taint, (_, &word)| taint.with(word))
        };
        summary.results.iter().map(as_seen_here).collect()
    }

    /// Later instructions see a result's taint in the same pass, so only parameters need another one.
    fn define(&mut self, results: &[Value], taints: impl IntoIterator<Item = Taint>) {
        results.iter().zip(taints).for_each(|(&result, taint)| _ = self.summary.values[result].absorb(taint));
    }

    fn instruction(&mut self, inst: &InstData) {
        let (args, span) = (&inst.args[..], inst.span);
        let own = Taint { sources: OWN, origin: span };
        let taint = match &inst.op {
            Op::Call(info) | Op::XCall(info, _) => {
                let (words, roots) = args[2..].split_at(args.len() - 2 - usize::from(info.roots));
                let taints = self.words(words);
                self.in_context = self.transfer(args[0], words, taints, span);
                let (results, moved) = inst.results[1..].split_at(inst.results.len() - 1 - roots.len());
                self.define(results, self.in_context.clone());
                return self.define(moved, roots.iter().map(|&root| self.summary.values[root]).collect::<Vec<_>>());
            }
            Op::CCall(call) if call.variable_time => {
                self.reach(&args[1..], "an operation whose time depends on its operands", DECLASSIFY, span);
                Taint::default()
            }
            Op::CCall(_) => {
                let words = args[1..].iter().map(|&value| self.summary.values[value]).collect();
                let results = self.transfer(args[0], &args[1..], words, span);
                return self.define(&inst.results, results);
            }
            op if op.access().is_some() => match extra_word(self.function, inst) {
                Some(word) if op.is_load() => self.in_context.get(word).copied().unwrap_or_default(),
                Some(word) => {
                    // The first one begins a new list.
                    self.in_context.truncate(word);
                    self.in_context.resize(word, Taint::default());
                    return self.in_context.push(self.summary.values[args[1]]);
                }
                None => {
                    self.reach(&args[..1], "an address", SCAN_INSTEAD, span);
                    if op.access().is_some_and(|access| access.secret) { own } else { Taint::default() }
                }
            },
            Op::Atomic(operation, _) => {
                self.reach(&args[..1], "an address", SCAN_INSTEAD, span);
                let loaded = if self.function.attributes.secret { own } else { Taint::default() };
                if *operation == AtomicOp::CompareExchange {
                    let sink = self.sink("the comparison of a `%cmpxchg`", DECLASSIFY, span);
                    self.leak(self.taint(&args[1..2]).with(loaded), sink, None);
                }
                loaded
            }
            Op::SetSp => return self.reach(args, "`Sp`", DECLASSIFY, span),
            Op::Classify => own.with(self.taint(args)),
            Op::Declassify | Op::System(_) => Taint::default(),
            op => {
                if let Some((what, help)) = variable_time(op, self.target) {
                    self.reach(args, what, help, span);
                }
                self.taint(args)
            }
        };
        self.define(&inst.results, std::iter::repeat(taint));
    }

    fn exit(&mut self, exit: &Terminator) {
        let (function, args) = (self.function, &exit.args[..]);
        let results = match exit.exit {
            Exit::Branch { .. } | Exit::Switch => {
                self.reach(args, "a condition or a switch", SELECT_INSTEAD, exit.span);
                Vec::new()
            }
            Exit::XRet { .. } => self.words(&args[1..]),
            Exit::Return => args.iter().map(|&value| self.summary.values[value]).collect(),
            Exit::XJump { .. } => {
                let words = self.words(&args[2..]);
                self.transfer(args[0], &args[2..], words, exit.span)
            }
            _ => Vec::new(),
        };
        self.summary.results.resize(self.summary.results.len().max(results.len()), Taint::default());
        self.summary.results.iter_mut().zip(&results).for_each(|(known, &result)| _ = known.absorb(result));
        // Those results may also come back at any of the procedure's own return points.
        for point in function.return_points().filter(|_| !results.is_empty()) {
            for (&param, &result) in function.blocks[point].params[1..].iter().zip(&results) {
                self.has_changed |= self.summary.values[param].absorb(result);
            }
        }
        for edge in &exit.edges {
            for (&param, &arg) in function.blocks[edge.target].params.iter().zip(&edge.args) {
                let taint = self.summary.values[arg];
                self.has_changed |= self.summary.values[param].absorb(taint);
            }
        }
    }
}

fn variable_time(op: &Op, target: Target) -> Option<(&'static str, &'static str)> {
    match op {
        Op::Binary(BinaryOp::DivU | BinaryOp::DivS) | Op::Float(FloatOp::Div | FloatOp::Sqrt, _) => {
            Some(("a division or a square root, whose time depends on its operands", DECLASSIFY))
        }
        Op::MulWide { .. } | Op::MulAccumulate { .. } if target.cpu == Cpu::M3 => Some((
            "a long multiplication, whose time on a Cortex-M3 depends on its operands",
            "multiply 16-bit halves, or compile for a later core",
        )),
        _ => None,
    }
}

fn position_of(function: &Function, value: Value, positions: &Positions) -> Option<usize> {
    positions[function.as_symbol(value)?]
}

/// The procedures that a procedure names as callees, or as first arguments, which the runtime may start.
fn callees<'a>(function: &'a Function, positions: &'a Positions) -> impl Iterator<Item = usize> + 'a {
    let calls = function.insts.values().filter(|inst| inst.op.is_call()).map(|inst| &inst.args[..]);
    let exits = function.blocks.values().map(|block| &block.terminator);
    let jumps = exits.filter(|exit| matches!(exit.exit, Exit::XJump { .. })).map(|exit| &exit.args[..]);
    let named = calls.chain(jumps).flat_map(|args| args.iter().step_by(2).take(2));
    named.filter_map(|&value| position_of(function, value, positions))
}

pub fn check(
    module: &mut Module,
    analyses: &[Analysis],
    positions: &Positions,
    services: &[Service],
    target: Target,
    diagnostics: &mut Diagnostics,
) {
    let functions = &module.functions;
    if !functions
        .iter()
        .any(|function| function.attributes.secret || function.insts.values().any(|inst| inst.op.makes_secret()))
    {
        return;
    }
    let mut summaries = vec![Summary::default(); functions.len()];
    for members in graph::components(functions.len(), |node| callees(&functions[node], positions)) {
        let is_cycle =
            members.len() > 1 || callees(&functions[members[0]], positions).any(|callee| callee == members[0]);
        let mut has_grown = true;
        while std::mem::take(&mut has_grown) {
            for &member in members.iter().rev() {
                let (function, summary) =
                    (&functions[member], Summary { sinks: vec![None; MAX_WORDS], ..Summary::default() });
                let tracer = Tracer {
                    function,
                    positions,
                    services,
                    summaries: &summaries,
                    target,
                    summary,
                    in_context: Vec::new(),
                    has_changed: true,
                };
                let summary = tracer.run(&analyses[member].cfg.order);
                has_grown |= is_cycle && summary.knowledge() > summaries[member].knowledge();
                summaries[member] = summary;
            }
        }
    }
    let mut places = FxHashSet::default();
    let errors = summaries.iter_mut().flat_map(|summary| std::mem::take(&mut summary.errors));
    diagnostics.extend(errors.filter(|error| places.insert(error.span)));

    let secret_sources = secret_sources(&summaries);
    let returns_unseen = secret_marks::returns_unseen(functions, analyses, positions);
    for (position, function) in module.functions.iter_mut().enumerate() {
        let sight = Sight {
            may_be_secret: &|value| summaries[position].values[value].sources & secret_sources[position] != 0,
            returns_unseen: &|symbol| positions[symbol].is_some_and(|callee| returns_unseen[callee]),
        };
        secret_marks::restate(function, &analyses[position].cfg.order, sight);
    }
}

/// For each procedure, the sources that are secret in some call of it.
fn secret_sources(summaries: &[Summary]) -> Vec<u128> {
    let (mut secret, mut pending) = (vec![OWN; summaries.len()], Vec::from_iter(0..summaries.len()));
    while let Some(caller) = pending.pop() {
        for (callee, words) in &summaries[caller].calls {
            let passed = words.iter().enumerate().filter(|&(_, sources)| sources & secret[caller] != 0);
            let sources = passed.fold(secret[*callee], |sources, (word, _)| sources | 1 << word);
            pending.extend((std::mem::replace(&mut secret[*callee], sources) != sources).then_some(*callee));
        }
    }
    secret
}
