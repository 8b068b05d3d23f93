//! The results that can be settled only once every procedure has been lowered.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashSet;

use super::foreign;
use crate::check::{Facts, Returns};
use crate::ir::abi::RUNTIME_PREFIX;
use crate::ir::cfg::Cfg;
use crate::ir::stack_values::{StackValues, exit_sp};
use crate::ir::{Block, Convention, Exit, Function, Module, Op, Symbol, Value, ValueDef, Values, VariableType};
use crate::options::{Options, Product};
use crate::syntax::ast::Type;

/// Gives a `foreign "C"` procedure the result that its `return`s, or else its jumps, give it.
pub fn settle_c_result(function: &mut Function, facts: &Facts, returns: Returns, options: &Options) -> Option<Type> {
    let through_jumps = match returns {
        Returns::Never | Returns::Words(0, _) => None,
        Returns::Words(_, Some(ty)) => Some(ty),
        Returns::Words(_, None) | Returns::Unknown => Some(Type::Bits32),
    };
    let result = facts.first_result.map(|first| first.0).or(through_jumps);
    let places = foreign::signature(&[], result, false, options).results;
    let undefined = function.immediate(ValueDef::Undefined);
    for exit in function.blocks.values_mut().map(|block| &mut block.terminator).filter(|exit| exit.exit == Exit::Return)
    {
        exit.args.resize(places.len(), undefined);
    }
    if let Convention::C(signature) = &mut function.convention {
        signature.results = places;
    }
    result
}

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
        for block in exits_to_callers(&functions[position]) {
            let exit = functions[position].blocks[block].terminator.clone();
            let callee = exit.args.first().and_then(|&callee| functions[position].as_symbol(callee));
            let may_change =
                |at: usize| is_lost || !functions[at].attributes.runtime || functions[position].attributes.runtime;
            match (exit.exit, callee, callee.map(|callee| returns[callee])) {
                (Exit::XRet { .. }, ..) => return_words(&mut functions[position], block, &exit.args, words),
                (Exit::XJump { .. }, Some(callee), _) if positions[callee].is_some_and(may_change) => {
                    pending.push((callee, words));
                }
                // The runtime never jumps back, so this call keeps the stack constant.
                (Exit::XJump { info, .. }, _, Some(Returns::Words(given, _))) if given < words => {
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

/// The blocks that leave a procedure, but for those whose results surely come back to its own return points.
fn exits_to_callers(function: &Function) -> Vec<Block> {
    let cfg = Cfg::new(function);
    let stack = StackValues::new(function, &cfg);
    let points = function.return_points().filter_map(|point| stack.entry_offset(function.blocks[point].params[0]));
    let own: FxHashSet<i32> = points.filter(|&offset| offset < 0).collect();
    let goes_out = |sp: Value| stack.entry_offset(sp).is_none_or(|offset| !own.contains(&offset));
    cfg.order.into_iter().filter(|&block| exit_sp(function, block).is_some_and(goes_out)).collect()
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
    let has_gcptrs = |function: &Function| function.variables.values().any(|info| info.ty == VariableType::GcPtr);
    // The runtime hands on the first result of a thread, a continuation or a `try`.
    let spawns_roots = module.globals.find(&format!("{RUNTIME_PREFIX}spawn_gc")).is_some();
    let mut indirect = usize::from(product == Product::Object || spawns_roots || program().any(has_gcptrs));
    let mut taken = Vec::new();
    for function in program().filter(|function| has_gcptrs(function)) {
        for bind in function.insts.values() {
            if let Op::Bind { variable, .. } = bind.op
                && function.variables[variable].ty == VariableType::GcPtr
                && let Some(call) = function.definition(bind.args[0])
                && let Some(info) = call.op.call_info()
                && let own = &call.results[..call.results.len() - usize::from(info.roots)]
                && let Some(words) = own.iter().position(|&result| result == bind.args[0])
            {
                match function.as_symbol(call.args[0]) {
                    Some(callee) => taken.push((callee, words)),
                    None => indirect = indirect.max(words),
                }
            }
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

/// The symbols that a procedure uses other than as callees.
fn addresses_taken(function: &Function) -> impl Iterator<Item = Symbol> {
    let insts = function.insts.values().flat_map(|inst| inst.args.iter().copied().skip(inst.op.is_call().into()));
    let exits = function.blocks.values().map(|block| &block.terminator);
    let exits = exits.flat_map(|exit| exit.uses().skip(matches!(exit.exit, Exit::XJump { .. }).into()));
    insts.chain(exits).filter_map(|value| function.as_symbol(value))
}
