//! Escape analysis of stack addresses: which results of a call may point into the caller's stack.
//!
//! A callee can return an address that it was passed, or one that it takes from Sp. `StackWeights` says which values
//! of one procedure are addresses, and this carries its weights across calls. Whether `a - b` is an address depends on
//! whether b is one, so a callee has a summary for each *context*: each pattern of addresses among its arguments.
//!
//! ```text
//! minus(W_ a, W_ b) { return (a - b); }
//! (W_ p) = call minus(Sp, 4);      context (address, plain): p is an address
//! (W_ n) = call minus(Sp, p);      context (address, address): n is not
//! ```
//!
//! A recursive call uses the summary so far, at first "returns nothing", and the whole program is analysed again until
//! no such summary changes. Memory is not followed, but for the extra words.
//!
//! A table has summaries too, which join those of its procedures. They serve the calls that pass an address.

use rustc_hash::FxHashMap;

use super::exits::ExitTarget;
use super::program::{Procedure, Program, extra_word, with_extra};
use crate::ir::stack_weights::{StackWeights, Weight};
use crate::ir::{Block, CallGraph, CmmCall, Convention, Exit, Function, InstData, Mention, Symbol, Table, Value};
use crate::target::abi::{MAX_WORDS, REGISTER_WORDS, RUNTIME_PREFIX};

/// How many calls deep an address is followed. Past that, any result may be one.
const MAX_DEPTH: usize = 1000;

/// The values that may point into the stack, each with its weight.
pub type Addresses = FxHashMap<Value, Weight>;

/// The weight of each word that is passed or returned.
type Words = Vec<Weight>;
/// What comes to the entry and to each return point.
type Incoming = FxHashMap<Block, Words>;

/// A procedure's position or a table's node, and the weights of Sp and of the arguments up to the last address.
type CallingContext = (usize, Weight, Words);

/// The weights of what a procedure returns and throws. A word that is missing is `Unset`.
#[derive(Clone, Default, PartialEq)]
struct EscapeSummary {
    returned: Words,
    thrown: Weight,
}

impl EscapeSummary {
    fn returning(returned: Words) -> Self {
        Self { returned, thrown: Weight::Unset }
    }
}

fn join_words(known: &mut Words, more: &[Weight]) {
    known.resize(known.len().max(more.len()), Weight::Unset);
    known.iter_mut().zip(more).for_each(|(known, &more)| *known = known.join(more));
}

#[derive(Default)]
struct Memo {
    summary: EscapeSummary,
    /// The last round in which it was analysed.
    round: u32,
    /// A recursive call has used the summary since that analysis began.
    was_used: bool,
}

struct EscapeAnalysis<'a> {
    program: &'a Program<'a>,
    throw: Option<Symbol>,
    memos: FxHashMap<CallingContext, Memo>,
    round: u32,
    needs_round: bool,
    depth: usize,
}

/// For each procedure, the addresses that `StackValues` does not know to be any.
pub fn find(program: &Program) -> Vec<Addresses> {
    let throw = program.module.globals.find(&format!("{RUNTIME_PREFIX}throw"));
    let mut analysis =
        EscapeAnalysis { program, throw, memos: Default::default(), round: 0, needs_round: true, depth: 0 };
    let calls = CallGraph::new(program.module, &[Mention::CmmCall, Mention::CCall, Mention::Onward]);
    let mut callees_first = calls.components().concat();
    callees_first.retain(|&position| !program.module.functions[position].attributes.runtime);
    let mut found = vec![Addresses::default(); program.procedures.len()];
    while std::mem::take(&mut analysis.needs_round) {
        analysis.round += 1;
        for &position in &callees_first {
            let context = (position, Weight::ADDRESS, Vec::new());
            // A member of a cycle may have had its summary made already, but its weights are not kept.
            let is_done = analysis.memos.get(&context).is_some_and(|memo| memo.round == analysis.round);
            let (weights, _) = if is_done { analysis.analyse(&context) } else { analysis.summarise(context) };
            let Procedure { function, stack, .. } = &program.procedures[position];
            let others = function.values.keys().filter(|&value| !stack.is_address(value));
            let weighed = others.map(|value| (value, weights.of(value)));
            found[position] = weighed.filter(|(_, weight)| weight.may_be_address()).collect();
        }
    }
    found
}

impl<'a> EscapeAnalysis<'a> {
    /// Analyses a procedure for the first time in this round, and adds the outcome to its summary.
    fn summarise(&mut self, context: CallingContext) -> (StackWeights<'a>, EscapeSummary) {
        self.begin(&context);
        let (weights, summary) = self.analyse(&context);
        (weights, self.finish(context, summary))
    }

    /// The same for a table.
    fn summarise_table(&mut self, table: Table, context: CallingContext) -> EscapeSummary {
        self.begin(&context);
        let mut summary = EscapeSummary::returning(Vec::new());
        for &entry in &self.program.module.globals.tables[table] {
            let own = self.summary(Some(entry), context.1, context.2.clone());
            join_words(&mut summary.returned, &own.returned);
            summary.thrown = summary.thrown.join(own.thrown);
        }
        self.finish(context, summary)
    }

    fn begin(&mut self, context: &CallingContext) {
        let memo = self.memos.entry(context.clone()).or_default();
        (memo.round, memo.was_used) = (self.round, false);
        self.depth += 1;
    }

    fn finish(&mut self, context: CallingContext, mut summary: EscapeSummary) -> EscapeSummary {
        self.depth -= 1;
        let memo = self.memos.entry(context).or_default();
        join_words(&mut summary.returned, &memo.summary.returned);
        summary.thrown = summary.thrown.join(memo.summary.thrown);
        self.needs_round |= memo.was_used && memo.summary != summary;
        memo.summary = summary.clone();
        summary
    }

    /// Starts afresh whenever the procedure's jumps are found to bring more addresses to its own return points.
    fn analyse(&mut self, &(position, sp, ref arguments): &CallingContext) -> (StackWeights<'a>, EscapeSummary) {
        let procedure @ Procedure { function, stack, .. } = &self.program.procedures[position];
        let mut incoming = FxHashMap::from_iter([(function.entry(), arguments.clone())]);
        let rank = |&word: &Weight| usize::from(word.may_be_address()) + usize::from(word == Weight::MAYBE_ADDRESS);
        loop {
            let mut weights = StackWeights::unsolved(function, stack, false, sp);
            for (&entry, words) in &incoming {
                let params = &function.blocks[entry].params[usize::from(function.convention == Convention::Cmm)..];
                let addresses = params.iter().zip(words).filter(|(_, weight)| weight.may_be_address());
                addresses.for_each(|(&param, &weight)| weights.set(param, weight));
            }
            let before: usize = incoming.values().flatten().map(rank).sum();
            let summary = self.solve(procedure, &mut weights, &mut incoming);
            if before == incoming.values().flatten().map(rank).sum::<usize>() {
                return (weights, summary);
            }
        }
    }

    /// Iterates over the blocks to a fixed point. Adds to `incoming` what the exits send to each return point.
    fn solve(&mut self, procedure: &Procedure, weights: &mut StackWeights, incoming: &mut Incoming) -> EscapeSummary {
        let Procedure { function, cfg, exits, .. } = procedure;
        loop {
            let (mut summary, mut changed) = (EscapeSummary::default(), false);
            for &block in &cfg.order {
                let mut extra = if block == function.entry() { extra_of(&incoming[&block]) } else { Vec::new() };
                for inst in function.body(block) {
                    summary.thrown = summary.thrown.join(self.visit(function, inst, weights, &mut extra));
                }
                let exit = &function.blocks[block].terminator;
                let sent = match (exit.jump(), exit.xret()) {
                    (Some(jump), _) => self.call(function, jump, weights, &extra),
                    (_, Some(xret)) => EscapeSummary::returning(passed(weights, xret.words, &extra)),
                    _ if exit.exit == Exit::Return => EscapeSummary::returning(passed(weights, &exit.args, &extra)),
                    _ => EscapeSummary::default(),
                };
                summary.thrown = summary.thrown.join(sent.thrown);
                match exits.destinations[block] {
                    ExitTarget::Caller | ExitTarget::Unknown => join_words(&mut summary.returned, &sent.returned),
                    ExitTarget::ReturnPoint(Some(at)) => join_words(incoming.entry(at).or_default(), &sent.returned),
                    ExitTarget::Stored(_) => join_words(&mut summary.returned, &[Weight::PLAIN; MAX_WORDS]),
                    ExitTarget::ReturnPoint(None) | ExitTarget::Above | ExitTarget::Nowhere(_) => {}
                }
                changed |= weights.visit_edges(cfg, block);
            }
            if !changed {
                return summary;
            }
        }
    }

    /// Sets the weights of an instruction's results, and gives that of what it may throw.
    fn visit(&mut self, function: &Function, inst: &InstData, weights: &mut StackWeights, extra: &mut Words) -> Weight {
        weights.visit(inst);
        match extra_word(function, inst) {
            Some(at) if inst.op.is_load() => weights.set(inst.results[0], *extra.get(at).unwrap_or(&Weight::PLAIN)),
            Some(at) => {
                extra.resize(at, Weight::PLAIN);
                extra.push(weights.of(inst.args[1]));
            }
            None => {}
        }
        let Some(call) = inst.call() else { return Weight::Unset };
        let summary = if let Some(call) = inst.cmm_call() {
            let summary = self.call(function, call, weights, extra);
            *extra = extra_of(&summary.returned);
            summary
        } else {
            // A C function has a Cmm stack of its own.
            self.summary(function.as_symbol(call.callee), Weight::PLAIN, passed(weights, call.words, &[]))
        };
        for (word, &result) in call.results.iter().enumerate() {
            weights.set(result, summary.returned.get(word).copied().unwrap_or_default());
        }
        summary.thrown
    }

    fn call(&mut self, caller: &Function, call: CmmCall, weights: &StackWeights, extra: &[Weight]) -> EscapeSummary {
        let (callee, sp) = (caller.as_symbol(call.callee), weights.of(call.sp));
        let arguments = passed(weights, call.words, extra);
        if let Some(table) = call.info.table.expand()
            && call.info.bounded
            && arguments.iter().any(|weight| weight.may_be_address())
        {
            let context = calling_context(self.program.table_node(table), sp, arguments);
            return self.known_summary(&context).unwrap_or_else(|| self.summarise_table(table, context));
        }
        if call.info.onward.is_none() {
            return self.summary(callee, sp, arguments);
        }
        // `try` gives its procedure's first result, or what that throws.
        let tried = self.summary(call.info.onward, sp, arguments[1..].to_vec());
        let value = tried.returned.first().copied().unwrap_or_default().join(tried.thrown);
        EscapeSummary::returning(vec![value, Weight::PLAIN])
    }

    fn summary(&mut self, callee: Option<Symbol>, sp: Weight, arguments: Words) -> EscapeSummary {
        if callee.is_some() && callee == self.throw {
            return EscapeSummary { returned: Vec::new(), thrown: arguments.first().copied().unwrap_or_default() };
        }
        let Some(position) = callee.and_then(|callee| self.program.own_position(callee)) else {
            // Another object's procedure may give back any address that it is lent.
            let promise = callee.and_then(|callee| self.program.module.globals.promises[callee]);
            let gives_back =
                promise.is_some_and(|it| it.may_give_address) && arguments.iter().any(|it| it.may_be_address());
            return EscapeSummary::returning(vec![
                if gives_back { Weight::MAYBE_ADDRESS } else { Weight::PLAIN };
                MAX_WORDS
            ]);
        };
        let context = calling_context(position, sp, arguments);
        self.known_summary(&context).unwrap_or_else(|| self.summarise(context).1)
    }

    /// The summary, unless it has to be made now.
    fn known_summary(&mut self, context: &CallingContext) -> Option<EscapeSummary> {
        let at_worst = if context.2.is_empty() { Weight::PLAIN } else { Weight::MAYBE_ADDRESS };
        match self.memos.get_mut(context) {
            Some(memo) if memo.round == self.round => {
                memo.was_used = true;
                Some(memo.summary.clone())
            }
            _ => (self.depth == MAX_DEPTH).then(|| EscapeSummary::returning(vec![at_worst; MAX_WORDS])),
        }
    }
}

fn calling_context(node: usize, sp: Weight, mut arguments: Words) -> CallingContext {
    for weight in arguments.iter_mut().filter(|weight| **weight != Weight::ADDRESS) {
        *weight = if weight.may_be_address() { Weight::MAYBE_ADDRESS } else { Weight::PLAIN };
    }
    arguments.truncate(arguments.iter().rposition(|&weight| weight != Weight::PLAIN).map_or(0, |last| last + 1));
    (node, sp, arguments)
}

fn passed(weights: &StackWeights, registers: &[Value], extra: &[Weight]) -> Words {
    with_extra(registers.iter().map(|&value| weights.of(value)), extra)
}

fn extra_of(words: &[Weight]) -> Words {
    words.get(REGISTER_WORDS..).unwrap_or_default().to_vec()
}
