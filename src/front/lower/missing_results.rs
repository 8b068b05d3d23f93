//! Gives 0 in place of the results that a procedure leaves out, where that matters.

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::front::check::Returns;
use crate::ir::cfg::Cfg;
use crate::ir::labels::merges;
use crate::ir::stack_values::{StackValues, exit_sp};
use crate::ir::{
    Block, Convention, Exit, Function, InstData, Module, Op, Symbol, Value, ValueDef, Values, VariableType,
};
use crate::options::Product;
use crate::target::abi::{REGISTER_WORDS, RUNTIME_PREFIX};

/// Gives 0 in place of each missing result that someone takes: `main`'s, which is the exit status, and any that may
/// become a root, where a leftover word would mislead the collector. Whatever returns on such a procedure's behalf, by
/// way of jumps, does the same.
pub fn default_to_zero(
    module: &mut Module,
    main: Option<Symbol>,
    returns: &SecondaryMap<Symbol, Returns>,
    product: Product,
) {
    let mut pending = results_taken_as_roots(module, product);
    let functions = &mut module.functions;
    // Where the way back to the runtime cannot be followed, any procedure may be on it, even the runtime's own.
    let is_lost = main.is_some_and(|main| returns[main] == Returns::Unknown);
    let mut positions = SecondaryMap::<Symbol, Option<usize>>::new();
    for (position, function) in functions.iter().enumerate().filter(|(_, it)| it.convention == Convention::Cmm) {
        positions[function.symbol] = Some(position);
        pending.extend((is_lost || Some(function.symbol) == main).then_some((function.symbol, 1)));
    }
    let mut padded = SecondaryMap::<Symbol, usize>::new();
    while let Some((symbol, words)) = pending.pop() {
        let Some(position) = positions[symbol].filter(|_| words > padded[symbol]) else { continue };
        padded[symbol] = words;
        for (block, is_at_entry_sp) in exits_to_callers(&functions[position]) {
            let exit = functions[position].blocks[block].terminator.clone();
            let callee = exit.args.first().and_then(|&callee| functions[position].as_symbol(callee));
            // A call in place of a jump needs a frame map, which is sure only at the entry Sp.
            let pads_runtime = is_lost || !is_at_entry_sp || functions[position].attributes.runtime;
            let may_change = |at: usize| pads_runtime || !functions[at].attributes.runtime;
            match (exit.exit, callee, callee.map(|callee| returns[callee])) {
                (Exit::XRet { .. }, ..) => return_words(&mut functions[position], block, &exit.args, words),
                (Exit::XJump { .. }, Some(callee), _) if positions[callee].is_some_and(may_change) => {
                    pending.push((callee, words));
                }
                // The runtime never jumps back, so this call keeps the stack constant.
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

/// The blocks that leave a procedure, but for those whose results surely come back to its own return points. With
/// each, whether Sp is as on entry.
fn exits_to_callers(function: &Function) -> Vec<(Block, bool)> {
    let cfg = Cfg::new(function);
    let stack = StackValues::new(function, &cfg);
    let points = function.return_points().filter_map(|point| stack.entry_offset(function.blocks[point].params[0]));
    let own: FxHashSet<i32> = points.filter(|&offset| offset < 0).collect();
    let exits = cfg.order.iter().filter_map(|&block| Some((block, stack.entry_offset(exit_sp(function, block)?))));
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
    let has_gcptrs = |function: &Function| gcptrs(function).next().is_some();
    // The runtime hands on the first result of a thread, a continuation or a `try`.
    let spawns_roots = module.globals.find(&format!("{RUNTIME_PREFIX}spawn_gc")).is_some();
    let mut indirect = usize::from(product == Product::Object || spawns_roots || program().any(has_gcptrs));
    let mut taken = Vec::new();
    let jumps_indirectly = program().any(|function| jumps(function).any(|callee| callee.is_none()));
    for (callee, words) in program().filter(|function| has_gcptrs(function)).flat_map(callees_of_gcptrs) {
        taken.extend(callee.map(|callee| (callee, words)));
        if callee.is_none() || jumps_indirectly {
            indirect = indirect.max(words);
        }
    }
    let runtime: FxHashSet<Symbol> = module
        .functions
        .iter()
        .filter(|function| function.attributes.runtime)
        .map(|function| function.symbol)
        .collect();
    taken.retain(|(callee, _)| !runtime.contains(callee));
    if indirect == 0 {
        return taken;
    }
    let in_data = module.globals.data.values().flat_map(|block| &block.addresses).map(|address| address.symbol);
    taken.extend(in_data.chain(program().flat_map(addresses_taken)).map(|symbol| (symbol, indirect)));
    // Another object may take any result that some path gives.
    for function in program().filter(|it| product == Product::Object && module.globals.symbols[it.symbol].exported) {
        let exits = function.blocks.values().map(|block| &block.terminator);
        let most = exits.filter(|exit| matches!(exit.exit, Exit::XRet { .. })).map(|exit| exit.args.len() - 1).max();
        taken.push((function.symbol, if has_gcptrs(function) { most.unwrap_or(0).max(indirect) } else { indirect }));
    }
    taken
}

/// The values that a procedure assigns to gcptr variables or stores as gcptrs.
fn gcptrs(function: &Function) -> impl Iterator<Item = Value> {
    function.insts.values().filter_map(|inst| match inst.op {
        Op::Bind { variable, .. } if function.variables[variable].ty == VariableType::GcPtr => Some(inst.args[0]),
        Op::Store(access) | Op::XStore(access) if access.root => Some(inst.args[1]),
        _ => None,
    })
}

/// The callee of each jump, if it is named.
fn jumps(function: &Function) -> impl Iterator<Item = Option<Symbol>> {
    let exits = function.blocks.values().map(|block| &block.terminator);
    exits.filter(|exit| matches!(exit.exit, Exit::XJump { .. })).map(|exit| function.as_symbol(exit.args[0]))
}

/// The callees whose results a procedure takes as gcptrs, each with the number of words up to that one.
fn callees_of_gcptrs(function: &Function) -> Vec<(Option<Symbol>, usize)> {
    let mut inputs: FxHashMap<Value, Vec<Value>> = FxHashMap::default();
    for (input, merged) in merges(function, &Cfg::new(function)) {
        merged.into_iter().for_each(|merged| inputs.entry(merged).or_default().push(input));
    }
    let points: FxHashSet<Block> = function.return_points().collect();
    let (mut callees, mut at_points) = (Vec::new(), 0);
    let (mut pending, mut seen): (Vec<Value>, FxHashSet<Value>) = (gcptrs(function).collect(), FxHashSet::default());
    while let Some(value) = pending.pop() {
        if !seen.insert(value) {
            continue;
        }
        let word = |values: &[Value]| values.iter().take(1 + REGISTER_WORDS).position(|&other| other == value);
        match function.values[value] {
            ValueDef::Param(block) if points.contains(&block) => {
                at_points = at_points.max(word(&function.blocks[block].params).unwrap_or(0));
            }
            ValueDef::Result(call) if let Some(info) = function.insts[call].op.call_info() => {
                let InstData { args, results, .. } = &function.insts[call];
                let words = word(&results[..results.len() - usize::from(info.roots)]);
                callees.extend(words.map(|words| (function.as_symbol(args[0]), words)));
            }
            _ => pending.extend(inputs.get(&value).into_iter().flatten()),
        }
    }
    if at_points > 0 {
        callees.extend(jumps(function).map(|callee| (callee, at_points)));
    }
    callees
}

/// The symbols that a procedure uses other than as callees.
fn addresses_taken(function: &Function) -> impl Iterator<Item = Symbol> {
    let insts = function.insts.values().flat_map(|inst| inst.args.iter().copied().skip(inst.op.is_call().into()));
    let exits = function.blocks.values().map(|block| &block.terminator);
    let exits = exits.flat_map(|exit| exit.uses().skip(matches!(exit.exit, Exit::XJump { .. }).into()));
    insts.chain(exits).filter_map(|value| function.as_symbol(value))
}
