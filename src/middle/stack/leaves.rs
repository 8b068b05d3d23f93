//! Finds the procedures that need neither Sp nor the context block, and calls them without a frame.
//!
//! Nothing can move the stack, scan it or switch threads during such a call, so the caller may keep values, gcptrs
//! too, in the registers that the callee leaves alone. A leaf keeps r7, so it still serves as an ordinary procedure.

use rustc_hash::FxHashMap;

use super::known_procedures;
use crate::ir::cfg::Cfg;
use crate::ir::stack_values::{StackValues, constant_step};
use crate::ir::{Block, Convention, Exit, Function, Module, Op, Symbol, Terminator, Value, ValueDef};
use crate::options::{Options, tuning};
use rayon::prelude::*;

/// Leaves nest on the machine stack, which must stay small however long a chain of calls or jumps is.
const DEEPEST_NESTING: usize = 8;

/// At `-O0` the program's own procedures keep their frames, for debuggers. The runtime counts on its leaves.
pub fn find_leaves(module: &mut Module, options: &Options) {
    let is_eligible = |function: &Function| !tuning::FOR_DEBUGGING[options.level] || function.attributes.runtime;
    let known = known_procedures(module);
    let callees: Vec<Option<Vec<usize>>> = module
        .functions
        .par_iter()
        .map(|function| callees_of_candidate(function, &known).filter(|_| is_eligible(function)))
        .collect();
    let mut is_leaf = vec![false; callees.len()];
    for _ in 0..DEEPEST_NESTING {
        let settled =
            |callees: &Option<Vec<usize>>| callees.as_ref().is_some_and(|all| all.iter().all(|&at| is_leaf[at]));
        is_leaf = callees.iter().map(settled).collect();
    }
    let is_leaf_symbol =
        |symbol: Option<Symbol>| symbol.and_then(|symbol| known.get(&symbol)).is_some_and(|&at| is_leaf[at]);
    for (function, &leaf) in module.functions.iter_mut().zip(&is_leaf) {
        call_leaves(function, &is_leaf_symbol);
        if leaf {
            make_leaf(function);
        }
        crate::ir::dead_code::remove_dead_code(function);
    }
}

/// The procedures that must be leaves for this one to be, or `None` if it cannot be one.
fn callees_of_candidate(function: &Function, known: &FxHashMap<Symbol, usize>) -> Option<Vec<usize>> {
    if function.convention != Convention::Cmm || function.entry() != function.root {
        return None;
    }
    let cfg = Cfg::new(function);
    let stack = StackValues::new(function, &cfg);
    let is_plain = |values: &[Value]| values.iter().all(|&value| stack.address(value).is_none());
    let index = |callee: Value| known.get(&function.as_symbol(callee)?).copied();
    let mut callees = Vec::new();
    for &block in &cfg.order {
        for inst in function.blocks[block].insts.iter().map(|&inst| &function.insts[inst]) {
            match inst.op {
                Op::Call(_) if is_plain(&inst.args[2..]) => callees.push(index(inst.args[0])?),
                Op::Call(_) | Op::XCall(..) | Op::Context | Op::InStack => return None,
                _ if is_plain(&inst.args) || constant_step(function, inst).is_some() => {}
                _ => return None,
            }
        }
        let terminator = &function.blocks[block].terminator;
        let words = match terminator.exit {
            Exit::XRet { .. } => &terminator.args[..],
            Exit::XJump { .. } => {
                callees.push(index(terminator.args[0])?);
                &terminator.args[1..]
            }
            _ if is_plain(&terminator.args) => continue,
            _ => return None,
        };
        if stack.entry_offset(words[0]) != Some(0) || !is_plain(&words[1..]) {
            return None;
        }
    }
    Some(callees)
}

fn call_leaves(function: &mut Function, is_leaf: &impl Fn(Option<Symbol>) -> bool) {
    let mut kept: FxHashMap<Value, Value> = FxHashMap::default();
    for block in Cfg::new(function).order {
        for position in 0..function.blocks[block].insts.len() {
            let inst = function.blocks[block].insts[position];
            let Op::Call(info) = function.insts[inst].op else { continue };
            if !is_leaf(function.as_symbol(function.insts[inst].args[0])) {
                continue;
            }
            let data = &mut function.insts[inst];
            let mut unchanged = vec![(data.results.remove(0), data.args.remove(1))];
            unchanged.extend((0..info.roots).filter_map(|_| data.results.pop().zip(data.args.pop())));
            for (result, argument) in unchanged {
                kept.insert(result, kept.get(&argument).copied().unwrap_or(argument));
            }
            data.op = Op::LeafCall;
        }
    }
    function.substitute(|value| kept.get(&value).copied().unwrap_or(value));
}

fn make_leaf(function: &mut Function) {
    for block in Cfg::new(function).order {
        let terminator = &mut function.blocks[block].terminator;
        match terminator.exit {
            Exit::XRet { .. } => {
                terminator.exit = Exit::Return;
                terminator.args.remove(0);
            }
            Exit::XJump { .. } => return_through_call(function, block),
            _ => {}
        }
    }
    let (sp, undefined) = (function.blocks[function.root].params.remove(0), function.immediate(ValueDef::Undefined));
    function.substitute(|value| if value == sp { undefined } else { value });
    function.convention = Convention::Leaf;
}

/// Instruction selection makes this a jump again.
fn return_through_call(function: &mut Function, block: Block) {
    let Terminator { mut args, span, .. } = function.blocks[block].terminator.clone();
    args.remove(1);
    let call = function.append(block, Op::LeafCall, &args, crate::target::abi::REGISTER_WORDS, span);
    let results = function.insts[call].results.clone();
    function.blocks[block].terminator = Terminator::new(Exit::Return, &results, Vec::new(), span);
}
