//! A `foreign "C"` procedure's result, which can be settled only once every procedure has been lowered.

use super::foreign;
use crate::front::check::{Facts, Returns};
use crate::front::syntax::ast::Type;
use crate::ir::{Convention, Exit, Function, ValueDef};
use crate::options::Options;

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
