//! Finds the procedures that need neither Sp nor the context block, and calls them without a frame.
//!
//! Nothing can move the stack, scan it or switch threads during such a call, so the caller may keep values, gcptrs
//! too, in the registers that the callee leaves alone. A leaf keeps r7, so it still serves as an ordinary procedure.
//!
//! ```text
//! block0(v0, x):                      block0(x):
//!     v2, y = call @square(v0, x)         y = leafcall @square(x)
//!     v4 = add x, y                       v2 = add x, y
//!     xret v2, v4                         return v2
//! ```

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::ir::dead_code::remove_dead_code;
use crate::ir::{
    CallGraph, Convention, Exit, Function, InstData, Mention, Module, Op, Symbol, Terminator, Value, ValueDef, Values,
    constant_step,
};
use crate::options::{Options, tuning};
use crate::target::abi::REGISTER_WORDS;

/// Leaves nest on the machine stack, which must stay small however long a chain of calls or jumps is.
const DEEPEST_NESTING: usize = 8;

/// At `-O0` the program's own procedures keep their frames, for debuggers. The runtime counts on its leaves.
pub fn find_leaves(module: &mut Module, options: &Options) {
    let is_eligible = |function: &Function| !tuning::FOR_DEBUGGING[options.level] || function.attributes.runtime;
    let graph = CallGraph::new(module, &[Mention::CmmCall]);
    let is_candidate: Vec<bool> = (module.functions.par_iter().enumerate())
        .map(|(at, function)| is_eligible(function) && !graph.calls_unknown_code(at) && only_passes_sp_on(function))
        .collect();
    let mut is_leaf = vec![false; is_candidate.len()];
    for _ in 0..DEEPEST_NESTING {
        let calls_only_leaves = |at: usize| graph.callees[at].iter().all(|&callee| is_leaf[callee]);
        is_leaf = (0..is_leaf.len()).map(|at| is_candidate[at] && calls_only_leaves(at)).collect();
    }
    for (function, &leaf) in module.functions.iter_mut().zip(&is_leaf) {
        call_leaves(function, |callee| graph.position(callee).is_some_and(|at| is_leaf[at]));
        if leaf {
            make_leaf(function);
        }
        remove_dead_code(function);
    }
}

/// Whether it would need neither Sp nor the context block, if all its callees were leaves.
fn only_passes_sp_on(function: &Function) -> bool {
    if function.convention != Convention::Cmm || function.entry() != function.root {
        return false;
    }
    let (cfg, stack) = (function.cfg(), function.stack_values());
    let is_plain = |values: &[Value]| !values.iter().any(|&value| stack.is_address(value));
    let inst_fits = |inst: &InstData| match (&inst.op, inst.cmm_call()) {
        (Op::XCall(..) | Op::Context | Op::InStack, _) => false,
        (_, Some(call)) => is_plain(call.words) && is_plain(call.roots),
        (_, None) => is_plain(&inst.args) || constant_step(function, inst).is_some(),
    };
    let exit_fits = |terminator: &Terminator| match terminator.cmm_exit() {
        Some(exit) => stack.entry_offset(exit.sp) == Some(0) && is_plain(exit.words),
        None => is_plain(&terminator.args),
    };
    cfg.insts(function).all(inst_fits) && cfg.order.iter().all(|&block| exit_fits(&function.blocks[block].terminator))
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

fn make_leaf(function: &mut Function) {
    for &block in &function.cfg().order {
        let terminator = function.blocks[block].terminator.clone();
        let Some(exit) = terminator.cmm_exit() else { continue };
        let mut words = Values::from(exit.words);
        // A jump becomes a call and a return, of which instruction selection makes a jump again.
        if let Some(jump) = terminator.jump() {
            words.insert(0, jump.callee);
            let call = function.append(block, Op::LeafCall, &words, REGISTER_WORDS, terminator.span);
            words = function.insts[call].results[..].into();
        }
        function.blocks[block].terminator = Terminator::new(Exit::Return, &words, Vec::new(), terminator.span);
    }
    let (sp, undefined) = (function.blocks[function.root].params.remove(0), function.immediate(ValueDef::Undefined));
    function.substitute(|value| if value == sp { undefined } else { value });
    function.convention = Convention::Leaf;
}
