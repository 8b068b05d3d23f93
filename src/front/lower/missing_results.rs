//! Gives 0 in place of the results that a procedure leaves out, where a leftover word would do harm.
//!
//! That is `main`'s result, which is the exit status, and any result that may become a root, where garbage would
//! mislead the collector. A worklist starts from those procedures and follows their jumps, since a tail callee returns
//! on its caller's behalf. The runtime's procedures are left as they are where that can be done, by calling them
//! instead:
//!
//! ```text
//! main() { return (); }           =>   main() { return (0); }
//! main() { jump print_u32(1); }   =>   main() { call print_u32(1); return (0); }
//! ```

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::base::Scalar;
use crate::front::check::{Findings, Returns};
use crate::ir::labels::merges;
use crate::ir::{Block, Convention, Exit, Function, Module, Op, Symbol, Value, ValueDef, Values};
use crate::options::Product;
use crate::target::abi::REGISTER_WORDS;

pub fn default_to_zero(module: &mut Module, main: Option<Symbol>, findings: &Findings, product: Product) {
    let mut pending = results_taken_as_roots(module, product);
    let functions = &mut module.functions;
    // If `main` jumps to unknown code, any procedure may be the one that returns for it, even the runtime's own.
    let pads_all = main.is_some_and(|main| findings.returns[main] == Returns::Unknown);
    let mut positions = SecondaryMap::<Symbol, Option<usize>>::new();
    for (position, function) in functions.iter().enumerate().filter(|(_, it)| it.convention == Convention::Cmm) {
        positions[function.symbol] = Some(position);
        pending.extend((pads_all || Some(function.symbol) == main).then_some((function.symbol, 1)));
    }
    let mut padded = SecondaryMap::<Symbol, usize>::new();
    while let Some((symbol, words)) = pending.pop() {
        let (Some(position), true) = (positions[symbol], words > padded[symbol]) else { continue };
        padded[symbol] = words;
        for (block, is_at_entry_sp) in exits_to_callers(&functions[position]) {
            let exit = functions[position].blocks[block].terminator.clone();
            let callee = exit.jump().and_then(|jump| functions[position].as_symbol(jump.callee));
            // A call in place of a jump needs a frame map, which is sure only at the entry Sp.
            let pads_runtime = pads_all || !is_at_entry_sp || functions[position].attributes.runtime;
            let may_change = |at: usize| pads_runtime || !functions[at].attributes.runtime;
            match (exit.exit, callee, callee.map(|callee| findings.returns[callee])) {
                (Exit::XRet { .. }, ..) => return_words(&mut functions[position], block, &exit.args, words),
                (Exit::XJump { .. }, Some(callee), _) if positions[callee].is_some_and(may_change) => {
                    pending.push((callee, words));
                }
                // The runtime never jumps back into the program, so no loop of jumps can use up the stack this way.
                (Exit::XJump { info, .. }, _, Some(Returns::Words(given, _))) if given < words && is_at_entry_sp => {
                    let function = &mut functions[position];
                    let call = function.append(block, Op::Call(info), &exit.args, 1 + given, exit.span);
                    let results = function.insts[call].results.clone();
                    return_words(function, block, &results, words);
                }
                _ => {}
            }
        }
    }
}

/// The exits whose results may go elsewhere than to its own return points, each with whether Sp is as on entry.
fn exits_to_callers(function: &Function) -> Vec<(Block, bool)> {
    let (cfg, stack) = (function.cfg(), function.stack_values());
    let points = function.return_points().filter_map(|point| stack.entry_offset(function.blocks[point].params[0]));
    let own: FxHashSet<i32> = points.filter(|&offset| offset < 0).collect();
    let exit_sp = |block: Block| function.blocks[block].terminator.sp();
    let exits = cfg.order.iter().filter_map(|&block| Some((block, stack.entry_offset(exit_sp(block)?))));
    let outward = exits.filter(|(_, offset)| offset.is_none_or(|offset| !own.contains(&offset)));
    outward.map(|(block, offset)| (block, offset == Some(0))).collect()
}

/// Makes a block return Sp and these words, with 0 for each of the first `words` that is missing.
fn return_words(function: &mut Function, block: Block, given: &[Value], words: usize) {
    let (zero, undefined) = (function.constant(0), function.immediate(ValueDef::Undefined));
    let mut args = Values::from(given);
    args.resize(args.len().max(1 + words), undefined);
    args[1..=words].iter_mut().filter(|word| **word == undefined).for_each(|word| *word = zero);
    let exit = &mut function.blocks[block].terminator;
    (exit.exit, exit.args) = (Exit::XRet { linked: false }, args);
}

/// Procedures, each with a number of result words of which the last may become a root.
fn results_taken_as_roots(module: &Module, product: Product) -> Vec<(Symbol, usize)> {
    let program = || module.functions.iter().filter(|function| !function.attributes.runtime);
    let runtime = || module.functions.iter().filter(|function| function.attributes.runtime);
    let has_gcptrs = |function: &Function| gcptrs(function).next().is_some();
    // The runtime hands on the first result of a thread, a continuation or a `try`.
    let spawns_roots = runtime().any(|function| function.name == "spawn_gc");
    let mut indirect = usize::from(product == Product::Object || spawns_roots || program().any(has_gcptrs));
    let mut taken = Vec::new();
    let jumps_indirectly = program().any(|function| jumps(function).any(|callee| callee.is_none()));
    for (callee, words) in program().filter(|function| has_gcptrs(function)).flat_map(callees_of_gcptrs) {
        taken.extend(callee.map(|callee| (callee, words)));
        if callee.is_none() || jumps_indirectly {
            indirect = indirect.max(words);
        }
    }
    let runtime: FxHashSet<Symbol> = runtime().map(|function| function.symbol).collect();
    taken.retain(|(callee, _)| !runtime.contains(callee));
    if indirect == 0 {
        return taken;
    }
    let escaping = module.globals.addresses_in_data().chain(program().flat_map(addresses_taken));
    taken.extend(escaping.map(|symbol| (symbol, indirect)));
    // Another object may take any result that some path gives.
    for function in program().filter(|it| product == Product::Object && module.globals.symbols[it.symbol].exported) {
        let returns = function.blocks.values().filter_map(|block| block.terminator.xret());
        let most = returns.map(|exit| exit.words.len()).max();
        taken.push((function.symbol, if has_gcptrs(function) { most.unwrap_or(0).max(indirect) } else { indirect }));
    }
    taken
}

/// The values that a procedure assigns to gcptr variables or stores as gcptrs.
fn gcptrs(function: &Function) -> impl Iterator<Item = Value> {
    function.insts.values().filter_map(|inst| match inst.op {
        Op::Bind { variable, .. } if function.variables[variable].ty == Scalar::GcPtr => Some(inst.args[0]),
        Op::Store(access) | Op::XStore(access) if access.root => Some(inst.args[1]),
        _ => None,
    })
}

/// The callee of each jump, if it is named.
fn jumps(function: &Function) -> impl Iterator<Item = Option<Symbol>> {
    function.blocks.values().filter_map(|block| block.terminator.jump()).map(|jump| function.as_symbol(jump.callee))
}

/// The callees whose results a procedure takes as gcptrs, each with the number of words up to that one.
fn callees_of_gcptrs(function: &Function) -> Vec<(Option<Symbol>, usize)> {
    let mut inputs: FxHashMap<Value, Vec<Value>> = FxHashMap::default();
    for (input, merged) in merges(function, &function.cfg()) {
        merged.into_iter().for_each(|merged| inputs.entry(merged).or_default().push(input));
    }
    let points: FxHashSet<Block> = function.return_points().collect();
    let (mut callees, mut at_points) = (Vec::new(), 0);
    let (mut pending, mut seen): (Vec<Value>, FxHashSet<Value>) = (gcptrs(function).collect(), FxHashSet::default());
    while let Some(value) = pending.pop() {
        if !seen.insert(value) {
            continue;
        }
        let count = |words: &[Value]| Some(1 + words.iter().take(REGISTER_WORDS).position(|&word| word == value)?);
        match function.values[value] {
            ValueDef::Param(block) if points.contains(&block) => {
                at_points = at_points.max(count(&function.blocks[block].params[1..]).unwrap_or(0));
            }
            ValueDef::Result(inst) if let Some(results) = function.insts[inst].cmm_results() => {
                let callee = function.direct_callee(&function.insts[inst]);
                callees.extend(count(results.words).map(|words| (callee, words)));
            }
            _ => pending.extend(inputs.get(&value).into_iter().flatten()),
        }
    }
    if at_points > 0 {
        callees.extend(jumps(function).map(|callee| (callee, at_points)));
    }
    callees
}

/// The symbols that a procedure uses other than as callees, even in unreachable code.
fn addresses_taken(function: &Function) -> impl Iterator<Item = Symbol> {
    let insts = function.insts.values().flat_map(|inst| inst.args.iter().copied().skip(inst.op.is_call().into()));
    let exits = function.blocks.values().map(|block| &block.terminator);
    let exits = exits.flat_map(|exit| exit.uses().skip(exit.jump().is_some().into()));
    insts.chain(exits).filter_map(|value| function.as_symbol(value))
}
