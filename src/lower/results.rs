//! The results that can be settled only once every procedure has been lowered.

use cranelift_entity::SecondaryMap;

use super::foreign;
use crate::check::{Facts, Returns};
use crate::ir::{Convention, Exit, Function, Op, Symbol, Terminator, ValueDef};
use crate::options::Options;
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

/// In `main`, no result means 0. So whatever can return on its behalf, by way of jumps, gives 0 in place of nothing.
pub fn default_main_to_zero(functions: &mut [Function], main: Symbol, returns: &SecondaryMap<Symbol, Returns>) {
    let mut waiting = SecondaryMap::<Symbol, Option<usize>>::new();
    // Where the way back to the runtime cannot be followed, any procedure may be on it, even the runtime's own.
    let is_lost = returns[main] == Returns::Unknown;
    let may_change =
        |function: &Function| function.convention == Convention::Cmm && (is_lost || !function.attributes.runtime);
    for (position, function) in functions.iter().enumerate().filter(|(_, function)| may_change(function)) {
        waiting[function.symbol] = Some(position);
    }
    let is_own = waiting.clone();
    let mut pending: Vec<usize> = match is_lost {
        true => waiting.values_mut().filter_map(Option::take).collect(),
        false => waiting[main].take().into_iter().collect(),
    };
    while let Some(position) = pending.pop() {
        let function = &mut functions[position];
        let zero = function.constant(0);
        for block in function.blocks.keys() {
            let exit = function.blocks[block].terminator.clone();
            let callee = exit.args.first().and_then(|&callee| function.as_symbol(callee));
            match (exit.exit, callee) {
                (Exit::XRet { .. }, _) if exit.args.len() == 1 => function.blocks[block].terminator.args.push(zero),
                (Exit::XJump { .. }, Some(callee)) if is_own[callee].is_some() => {
                    pending.extend(waiting[callee].take())
                }
                // The runtime never jumps back, so this call keeps the stack constant.
                (Exit::XJump { info, .. }, Some(callee)) if matches!(returns[callee], Returns::Words(0, _)) => {
                    let call = function.append(block, Op::Call(info), &exit.args, 1, exit.span);
                    let args = [function.result(call), zero];
                    function.blocks[block].terminator =
                        Terminator::new(Exit::XRet { linked: false }, &args, Vec::new(), exit.span);
                }
                _ => {}
            }
        }
    }
}
