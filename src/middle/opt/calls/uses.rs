//! How each procedure is used, and how to change the arguments of its calls.

use std::ops::Range;

use cranelift_entity::SecondaryMap;

use crate::base::graph::reached;
use crate::ir::{
    CallGraph, CmmCall, Convention, Function, Inlining, Linkage, Mention, Module, Symbol, Values, has_unknown_callers,
    reachable,
};
use crate::target::abi::RUNTIME_PREFIX;

pub struct ProcedureUses {
    /// In `Module::functions`, for the Cmm procedures whose code is final: those that are not weak.
    pub position: SecondaryMap<Symbol, Option<usize>>,
    has_unknown_callers: Vec<bool>,
}

impl ProcedureUses {
    pub fn new(module: &Module) -> Self {
        let mut position = module.strong_positions();
        module
            .functions
            .iter()
            .filter(|own| own.convention != Convention::Cmm)
            .for_each(|own| position[own.symbol] = None);
        let mut has_unknown_callers = has_unknown_callers(module);
        // A global `noinline` procedure stays as it is written, in an image as in an object, to be timed or debugged.
        for (function, is_unknown) in module.functions.iter().zip(&mut has_unknown_callers) {
            let is_global = module.globals.symbols[function.symbol].linkage != Linkage::Local;
            *is_unknown |= function.attributes.inlining == Inlining::Never && is_global && !function.attributes.runtime;
        }
        Self { position, has_unknown_callers }
    }

    /// Whether every use of a procedure is a call or jump in this module, so that its parameters may change.
    pub fn are_all_calls(&self, symbol: Symbol) -> bool {
        self.position[symbol].is_some_and(|at| !self.has_unknown_callers[at])
    }
}

/// How often each symbol is mentioned outside its own code, kept up to date while procedures change and die.
pub struct MentionCounts {
    /// An export counts as a mention.
    counts: SecondaryMap<Symbol, u32>,
    /// What each procedure has added to the counts.
    counted: SecondaryMap<Symbol, Vec<Symbol>>,
}

impl MentionCounts {
    pub fn new(module: &Module) -> Self {
        let mut mentions = Self { counts: SecondaryMap::new(), counted: SecondaryMap::new() };
        module.globals.addresses_in_data().for_each(|symbol| mentions.counts[symbol] += 1);
        for function in &module.functions {
            mentions.counts[function.symbol] += u32::from(module.globals.symbols[function.symbol].exported);
            mentions.recount(function);
        }
        mentions
    }

    pub fn of(&self, symbol: Symbol) -> u32 {
        self.counts[symbol]
    }

    /// A procedure that is left with no mention is dead, and its own mentions count no more.
    pub fn recount(&mut self, function: &Function) {
        let now: Vec<Symbol> = function.references().symbols().filter(|&other| other != function.symbol).collect();
        now.iter().for_each(|&symbol| self.counts[symbol] += 1);
        let mut released = std::mem::replace(&mut self.counted[function.symbol], now);
        while let Some(symbol) = released.pop() {
            self.counts[symbol] -= 1;
            if self.counts[symbol] == 0 {
                released.append(&mut self.counted[symbol]);
            }
        }
    }
}

/// Positions in `Module::functions`, in the postorder of a search along all mentions, since a procedure that is passed
/// as an argument may come to be called. In a cycle, some caller has to come first.
pub fn callees_first(module: &Module) -> Vec<usize> {
    let callees = CallGraph::new(module, &[Mention::CmmCall, Mention::Address]).callees;
    let (mut order, mut is_seen) = (Vec::new(), vec![false; callees.len()]);
    let mut path = vec![(None, Vec::from_iter(0..callees.len()).into_iter())];
    while let Some((node, rest)) = path.last_mut() {
        if let Some(next) = rest.find(|&next| !is_seen[next]) {
            is_seen[next] = true;
            path.push((Some(next), callees[next].clone().into_iter()));
        } else {
            order.extend(*node);
            path.pop();
        }
    }
    order
}

/// Whether the program limits its stacks or catches exceptions, and so may count on deep recursion to overflow. Any
/// mention counts, in code or in data: an address may be called from anywhere.
pub fn may_expect_overflow(module: &Module) -> bool {
    let watchers = ["set_stack_limit", "try"].map(|name| module.globals.find(&format!("{RUNTIME_PREFIX}{name}")));
    let is_watcher = |symbol: Symbol| watchers.contains(&Some(symbol));
    let mut program = module.functions.iter().filter(|function| !function.attributes.runtime);
    program.any(|function| function.references().symbols().any(is_watcher))
        || module.globals.addresses_in_data().any(is_watcher)
}

/// The procedures that have secrets, and all that they may call.
pub fn near_secrets(module: &Module) -> SecondaryMap<Symbol, bool> {
    let has_secrets = |function: &Function| {
        let own = function.attributes;
        own.handles_secrets || own.declares_secrets || own.wipes || function.has_secret_marks()
    };
    let graph = CallGraph::new(module, &[Mention::CmmCall, Mention::CCall, Mention::Onward, Mention::Address]);
    let nodes = 0..module.functions.len();
    let starts = nodes.clone().filter(|&node| has_secrets(&module.functions[node]));
    let is_near = reached(nodes.len(), starts, |node| graph.callees[node].iter().copied());
    let reaches_all = nodes.clone().any(|node| is_near[node] && graph.references[node].has_indirect_calls);
    nodes.map(|node| (module.functions[node].symbol, is_near[node] || reaches_all)).collect()
}

/// Each call and jump to a Cmm procedure in reachable code.
pub fn all_cmm_calls(function: &Function) -> impl Iterator<Item = CmmCall<'_>> {
    reachable(function).into_iter().flat_map(|block| function.cmm_calls(block))
}

/// Lets `change` edit the words of each direct call and jump, given the callee.
pub fn change_arguments(function: &mut Function, mut change: impl FnMut(&mut Function, Symbol, &mut Values)) {
    let mut changed = |function: &mut Function, mut args: Values, positions: Option<Range<usize>>| {
        if let (Some(callee), Some(positions)) = (function.as_symbol(args[0]), positions) {
            let mut words = args.drain(positions.clone()).collect();
            change(function, callee, &mut words);
            args.insert_from_slice(positions.start, &words);
        }
        args
    };
    for block in reachable(function) {
        for inst in function.blocks[block].insts.clone() {
            let data = &function.insts[inst];
            if data.cmm_call().is_some() {
                function.insts[inst].args = changed(function, data.args.clone(), data.word_positions());
            }
        }
        let exit = &function.blocks[block].terminator;
        if exit.jump().is_some() {
            function.blocks[block].terminator.args = changed(function, exit.args.clone(), exit.word_positions());
        }
    }
}
