//! Dead-argument elimination, of results too, for the procedures whose calls are all known.
//!
//! ```text
//! before:  static g(u, x) { W_[x] = 1; return (x + 4); }    call g(a, b); jump h(c);
//! after:   static g(x) { W_[x] = 1; return (); }            call g(b);    jump h(c);
//! ```
//!
//! A word is needed if an effect or a branch depends on it, in its own procedure or through the needed arguments and
//! results of others. Marking starts from those, so a word that a recursion only passes round goes too.

use std::ops::Range;

use cranelift_entity::SecondaryMap;

use super::uses::{ProcedureUses, callees_first, change_arguments};
use crate::ir::dead_code::remove_dead_code;
use crate::ir::{
    BlockData, CallGraph, CmmCall, Function, Mention, Module, Symbol, Value, ValueDef, incoming_edges, mark,
};
use crate::middle::opt::analysis::FrameUse;
use crate::middle::opt::rule::applied;
use crate::options::Options;

/// A set of positions among the words of a call.
type Words = u32;

const ALL: Words = Words::MAX;

fn has(words: Words, index: usize) -> bool {
    words >> index & 1 != 0
}

#[derive(Clone, Copy, PartialEq)]
struct Needed {
    arguments: Words,
    results: Words,
}

pub fn remove_dead_arguments(module: &mut Module, _: &Options) {
    let needed = find_needed(module);
    let mut kept = SecondaryMap::<Symbol, Words>::with_default(ALL);
    for function in &module.functions {
        // The runtime's procedures keep their words in the registers that suit one another.
        if !function.attributes.runtime {
            kept[function.symbol] = needed[function.symbol].arguments;
        }
    }
    for function in &mut module.functions {
        let undefined = function.immediate(ValueDef::Undefined);
        let prune = |words: &[Value], needed: Words, kept: Words| {
            let words = words.iter().enumerate().filter(|&(index, _)| has(kept, index));
            let mut words: Vec<Value> =
                words.map(|(index, &word)| if has(needed, index) { word } else { undefined }).collect();
            while words.pop_if(|word| *word == undefined).is_some() {}
            words
        };
        change_arguments(function, |_, callee, words| {
            *words = prune(words, needed[callee].arguments, kept[callee]).into()
        });
        let (own, entry) = (needed[function.symbol], function.entry());
        for &block in &function.cfg().order {
            if let Some(exit) = function.blocks[block].terminator.xret() {
                let args = [vec![exit.sp], prune(exit.words, own.results, ALL)].concat();
                function.blocks[block].terminator.args = args.into();
            }
        }
        remove_dead_code(function);
        let dropped = function.blocks[entry].params.iter().skip(1).enumerate();
        let dropped = dropped.filter(|&(index, _)| !has(kept[function.symbol], index));
        let dropped: Vec<Value> = dropped.map(|(_, &param)| param).collect();
        if !dropped.is_empty() {
            applied();
            function.blocks[entry].params.retain(|param| !dropped.contains(param));
        }
    }
}

/// Marks each procedure again whenever more of its results, or of a callee's arguments, turn out to be needed.
fn find_needed(module: &Module) -> SecondaryMap<Symbol, Needed> {
    let (uses, positions) = (ProcedureUses::new(module), module.positions());
    let mut needed = SecondaryMap::with_default(Needed { arguments: ALL, results: ALL });
    for function in module.functions.iter().filter(|function| uses.are_all_calls(function.symbol)) {
        let results = if FrameUse::of(function).returns_plainly() { 0 } else { ALL };
        needed[function.symbol] = Needed { arguments: 0, results };
    }
    let callers = CallGraph::new(module, &[Mention::CmmCall]).callers;
    let mut pending = callees_first(module);
    let mut is_pending = vec![true; pending.len()];
    while !pending.is_empty() {
        for node in std::mem::take(&mut pending) {
            is_pending[node] = false;
            let function = &module.functions[node];
            let is_needed = mark_needed(function, &needed);
            let among =
                |words: &[Value]| words.iter().rev().fold(0, |set, &word| set << 1 | Words::from(is_needed[word]));
            let mut grow = |words: &mut Words, more: Words, affected: &[usize]| {
                if more & !*words != 0 {
                    *words |= more;
                    pending.extend(affected.iter().filter(|&&it| !std::mem::replace(&mut is_pending[it], true)));
                }
            };
            if uses.are_all_calls(function.symbol) {
                let arguments = among(&function.blocks[function.entry()].params[1..]);
                grow(&mut needed[function.symbol].arguments, arguments, &callers[node]);
            }
            for &block in &function.cfg().order {
                let calls = function
                    .body(block)
                    .filter_map(|inst| Some((inst.args.first()?, among(inst.cmm_results()?.words))));
                let calls = calls.map(|(&callee, results)| (callee, results));
                let jump =
                    function.blocks[block].terminator.jump().map(|it| (it.callee, needed[function.symbol].results));
                for (callee, results) in calls.chain(jump) {
                    if let Some(callee) = function.as_symbol(callee) {
                        grow(&mut needed[callee].results, results, positions[callee].as_slice());
                    }
                }
            }
        }
    }
    needed
}

fn mark_needed(function: &Function, needed: &SecondaryMap<Symbol, Needed>) -> SecondaryMap<Value, bool> {
    let cfg = function.cfg();
    let mut pending = Vec::new();
    let mut add = |args: &[Value], words: Option<Range<usize>>, needed: Words| {
        let words = words.unwrap_or_default();
        let is_needed = |index: &usize| !words.contains(index) || needed == ALL || has(needed, index - words.start);
        pending.extend((0..args.len()).filter(is_needed).map(|index| args[index]));
    };
    let taken_by = |call: CmmCall| function.as_symbol(call.callee).map_or(ALL, |callee| needed[callee].arguments);
    let mut positions = SecondaryMap::<Value, usize>::new();
    for &block in &cfg.order {
        for inst in function.body(block).filter(|inst| inst.op.has_effect()) {
            add(&inst.args, inst.word_positions(), inst.cmm_call().map_or(ALL, taken_by));
        }
        let BlockData { params, terminator, .. } = &function.blocks[block];
        let words = terminator.jump().map_or(needed[function.symbol].results, taken_by);
        add(&terminator.args, terminator.word_positions(), words);
        params.iter().enumerate().for_each(|(position, &param)| positions[param] = position);
    }
    let incoming = incoming_edges(function, &cfg.order);
    mark(pending, |value, pending| match function.values[value] {
        ValueDef::Result(inst) if !function.insts[inst].op.has_effect() => pending.extend(&function.insts[inst].args),
        ValueDef::Param(block) => {
            let edges = incoming[block].iter().map(|&(from, index)| function.edge(from, index));
            pending.extend(edges.filter_map(|edge| edge.args.get(positions[value])));
        }
        _ => {}
    })
}
