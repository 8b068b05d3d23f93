//! Finds the procedures that need neither Sp nor the context block, and calls them without a frame.
//!
//! Nothing can move the stack, scan it or switch threads during such a call, so the caller may keep values, gcptrs
//! too, in the registers that the callee leaves alone. A leaf keeps r7, so it still serves as an ordinary procedure.
//! What it reserves goes on the machine stack, unless its frame is exposed.
//!
//! ```text
//! block0(v0, x):                      block0(x):
//!     v2, y = call @square(v0, x)         y = leafcall @square(x)
//!     v4 = add x, y                       v2 = add x, y
//!     xret v2, v4                         return v2
//! ```

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::needs::{Needs, stack_uses};
use crate::base::graph::reached;
use crate::ir::dead_code::remove_dead_code;
use crate::ir::{
    CallGraph, Convention, Exit, Function, InstData, Liveness, Mention, Module, Op, Symbol, Terminator, Value,
    ValueDef, Values, constant_step, has_unknown_callers,
};
use crate::options::{Options, tuning};
use crate::target::abi::{SAVED_BY_C_ENTRY, SAVED_BY_LEAF, WORD_REGISTERS};
use crate::target::set_of;

/// Leaves nest on the machine stack, which must stay small however long a chain of calls or jumps is. These bound the
/// length of a chain, and the bytes that it reserves.
const DEEPEST_NESTING: usize = 8;
const MOST_RESERVED: u32 = 128;

/// What a leaf and its callees come to.
#[derive(Clone, Copy)]
struct Chain {
    length: usize,
    reserved: u32,
    /// The most words that it returns.
    results: usize,
}

/// At `-O0` the program's own procedures keep their frames, for debuggers. The runtime counts on its leaves.
pub fn find_leaves(module: &mut Module, options: &Options) {
    let graph = CallGraph::new(module, &[Mention::CmmCall]);
    let chains = find_chains(module, &graph, options);
    let chain_of = |callee: Symbol| chains[graph.position(callee)?];
    for (function, chain) in module.functions.iter_mut().zip(&chains) {
        call_leaves(function, |callee| chain_of(callee).is_some());
        if chain.is_some() {
            make_leaf(function, |callee| chain_of(callee).map_or(0, |chain| chain.results));
        }
        remove_dead_code(function);
    }
    if tuning::LEAVES_SAVE_AS_C[options.level] {
        let is_crossed = find_crossed(module, &graph);
        for (at, function) in module.functions.iter_mut().enumerate() {
            if let Some(chain) = chains[at].filter(|_| is_crossed[at] && !function.attributes.runtime) {
                function.interface.leaf_saves =
                    SAVED_BY_C_ENTRY & !SAVED_BY_LEAF & !set_of(&WORD_REGISTERS[..chain.results]);
            }
        }
    }
}

/// The leaves during which some caller holds a value besides Sp. Any other would save registers for no one.
fn find_crossed(module: &Module, graph: &CallGraph) -> Vec<bool> {
    let crossed = |function: &Function| {
        let (cfg, is_leaf_call) = (function.cfg(), |inst: &InstData| inst.op == Op::LeafCall);
        if !cfg.insts(function).any(is_leaf_call) {
            return Vec::new();
        }
        // A C entry holds its own caller's registers.
        let (is_entry, stack) = (matches!(function.convention, Convention::C(_)), function.stack_values());
        let calls = Liveness::new(function, &cfg).all_across(function, is_leaf_call).into_iter();
        let calls = calls.filter(|(_, live)| is_entry || live.iter().any(|&value| stack.exact(value).is_none()));
        calls.filter_map(|(call, _)| graph.position(function.direct_callee(&function.insts[call])?)).collect()
    };
    let starts: Vec<usize> = module.functions.par_iter().flat_map_iter(crossed).collect();
    reached(module.functions.len(), starts, |at| graph.callees[at].iter().copied())
}

/// Gives `None` for a procedure that is no leaf.
fn find_chains(module: &Module, graph: &CallGraph, options: &Options) -> Vec<Option<Chain>> {
    let functions = &module.functions;
    let is_eligible = |function: &Function| !tuning::AS_WRITTEN[options.level] || function.attributes.runtime;
    // The constant-time check and the wipes follow the addresses of secrets on the Cmm stack.
    let has_secrets = functions.iter().any(|function| function.attributes.handles_secrets);
    let own = |(at, function): (usize, &Function)| {
        let is_candidate = is_eligible(function) && !graph.calls_unknown_code(at);
        if is_candidate { reserved_bytes(function, !function.attributes.exposes_frame && !has_secrets) } else { None }
    };
    let reserved: Vec<Option<u32>> = functions.par_iter().enumerate().map(own).collect();

    // Below a C entry, the Cmm stack is machine stack anyway.
    let is_unknown = has_unknown_callers(module);
    let below = |is_start: &dyn Fn(usize) -> bool| {
        reached(functions.len(), (0..functions.len()).filter(|&at| is_start(at)), |at| graph.callees[at].clone())
    };
    let in_threads = below(&|at| is_unknown[at] || functions[at].attributes.runtime);
    let in_unbounded = below(&|at| !functions[at].attributes.bounded);
    let usual = |at: usize| match (in_threads[at], in_unbounded[at]) {
        (true, _) => MOST_RESERVED,
        (false, true) => MOST_RESERVED.max(options.entry_stack / 8),
        (false, false) => u32::MAX,
    };
    let mut most_reserved: Vec<u32> = (0..functions.len()).map(usual).collect();
    let is_large = |function: &Function| function.convention == Convention::Cmm && own_frame(function) > MOST_RESERVED;
    let is_large: Vec<bool> = functions.par_iter().map(is_large).collect();
    // Frames on one stack can take turns at the same words. So a bounded entry has all its large ones on the same.
    loop {
        let chains = link_chains(functions, graph, &reserved, &most_reserved);
        let by_name = graph.leads_to(|at| is_large[at] && chains[at].is_none());
        let leads_there = |&entry: &Symbol| graph.position(entry).is_some_and(|at| by_name[at]);
        let tables_lead = module.globals.tables.values().flatten().any(leads_there);
        let leads_to_large = graph.leads_to(|at| by_name[at] || tables_lead && graph.references[at].has_indirect_calls);
        let mut is_settled = true;
        for (most, is_mixed) in most_reserved.iter_mut().zip(below(&|at| leads_to_large[at])) {
            if is_mixed && *most == u32::MAX {
                (*most, is_settled) = (MOST_RESERVED, false);
            }
        }
        if is_settled {
            return chains;
        }
    }
}

/// `reserved` has each candidate's own bytes, and `most_reserved` the limit for those of its chain.
fn link_chains(
    functions: &[Function],
    graph: &CallGraph,
    reserved: &[Option<u32>],
    most_reserved: &[u32],
) -> Vec<Option<Chain>> {
    let mut chains: Vec<Option<Chain>> = vec![None; functions.len()];
    // In a cycle, each member has a callee that is not yet a leaf.
    for at in graph.components().concat() {
        let (Some(own), function) = (reserved[at], &functions[at]) else { continue };
        let Some(callees) = graph.callees[at].iter().map(|&callee| chains[callee]).collect::<Option<Vec<_>>>() else {
            continue;
        };
        let results = |terminator: &Terminator| match terminator.jump() {
            Some(jump) => Some(chains[graph.position(function.as_symbol(jump.callee)?)?]?.results),
            None => Some(terminator.xret()?.words.len()),
        };
        let chain = Chain {
            length: 1 + callees.iter().map(|callee| callee.length).max().unwrap_or(0),
            reserved: callees.iter().map(|callee| callee.reserved).max().unwrap_or(0).saturating_add(own),
            results: function
                .cfg()
                .order
                .iter()
                .filter_map(|&block| results(&function.blocks[block].terminator))
                .max()
                .unwrap_or(0),
        };
        chains[at] = (chain.length <= DEEPEST_NESTING && chain.reserved <= most_reserved[at]).then_some(chain);
    }
    chains
}

/// The size of its own frame, if it would need neither Sp nor the context block were all its callees leaves.
fn reserved_bytes(function: &Function, may_have_frame: bool) -> Option<u32> {
    if function.convention != Convention::Cmm || function.entry() != function.root {
        return None;
    }
    let (cfg, stack) = (function.cfg(), function.stack_values());
    let is_plain =
        |values: &[Value]| may_have_frame && stack.is_constant || !values.iter().any(|&value| stack.is_address(value));
    let inst_fits = |inst: &InstData| match (&inst.op, inst.cmm_call()) {
        (Op::XCall(..) | Op::Context | Op::InStack, _) => false,
        (_, Some(call)) => is_plain(call.words) && is_plain(call.roots),
        (_, None) => is_plain(&inst.args) || constant_step(function, inst).is_some(),
    };
    let exit_fits = |terminator: &Terminator| match terminator.cmm_exit() {
        Some(exit) => stack.entry_offset(exit.sp) == Some(0) && is_plain(exit.words),
        None => is_plain(&terminator.args),
    };
    let fits =
        cfg.insts(function).all(inst_fits) && cfg.order.iter().all(|&at| exit_fits(&function.blocks[at].terminator));
    fits.then(|| own_frame(function))
}

fn own_frame(function: &Function) -> u32 {
    Needs::default().below_entry(stack_uses(function).iter().filter(|used| used.inst.is_some()))
}

fn call_leaves(function: &mut Function, is_leaf: impl Fn(Symbol) -> bool) {
    // Sp and the roots come back from a leaf as they went in.
    let mut unchanged: FxHashMap<Value, Value> = FxHashMap::default();
    for &inst in function.cfg().order.iter().flat_map(|&block| &function.blocks[block].insts) {
        let data = &function.insts[inst];
        if let (Op::Call(_), Some(call), Some(results)) = (&data.op, data.cmm_call(), data.cmm_results())
            && function.as_symbol(call.callee).is_some_and(&is_leaf)
        {
            for (before, after) in data.roots().chain([(call.sp, results.sp)]) {
                unchanged.insert(after, unchanged.get(&before).copied().unwrap_or(before));
            }
            let args = [&[call.callee], call.words].concat().into();
            function.insts[inst] = InstData { op: Op::LeafCall, args, results: results.words.into(), ..*data };
        }
    }
    function.substitute(|value| unchanged.get(&value).copied().unwrap_or(value));
}

/// `results` gives the most words that a callee returns.
fn make_leaf(function: &mut Function, results: impl Fn(Symbol) -> usize) {
    for &block in &function.cfg().order {
        let terminator = function.blocks[block].terminator.clone();
        let Some(exit) = terminator.cmm_exit() else { continue };
        let mut words = Values::from(exit.words);
        // A jump becomes a call and a return, of which instruction selection makes a jump again.
        if let Some(jump) = terminator.jump() {
            words.insert(0, jump.callee);
            let count = function.as_symbol(jump.callee).map_or(0, &results);
            let call = function.append(block, Op::LeafCall, &words, count, terminator.span);
            words = function.insts[call].results[..].into();
        }
        function.blocks[block].terminator = Terminator::new(Exit::Return, &words, Vec::new(), terminator.span);
    }
    let (root, frame) = (function.root, function.add_inst(Op::EntryStack, &[], 0, function.span));
    let sp = function.blocks[root].params.remove(0);
    function.insts[frame].results.push(sp);
    function.values[sp] = ValueDef::Result(frame);
    function.blocks[root].insts.insert(0, frame);
    function.convention = Convention::Leaf;
}
