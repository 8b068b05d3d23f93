//! What each procedure gives back, by its own `return`s and through its jumps; and whether its callers want more.

use cranelift_entity::SecondaryMap;

use super::frames::Destination;
use super::{Analysis, Facts, Positions, Service};
use crate::base::diagnostic::{Diagnostic, Diagnostics, count};
use crate::base::graph;
use crate::front::syntax::ast::Type;
use crate::ir::{Convention, Exit, Function, Module, Symbol};
use crate::target::abi::RUNTIME_PREFIX;

#[derive(Clone, Copy, PartialEq, Eq, Default)]
pub enum Returns {
    Never,
    /// At most this many words, the first of this type.
    Words(usize, Option<Type>),
    #[default]
    Unknown,
}

impl Returns {
    fn join(self, other: Self) -> Self {
        match (self, other) {
            (Returns::Words(a, first), Returns::Words(b, second)) => Returns::Words(a.max(b), first.or(second)),
            (Returns::Never, other) | (other, Returns::Never) => other,
            _ => Returns::Unknown,
        }
    }
}

/// What a procedure returns itself, and the procedures that it leaves that to.
fn own_returns(function: &Function, analysis: &Analysis) -> (Returns, Vec<Symbol>) {
    let facts = analysis.facts;
    let first = facts.first_result.map(|first| first.0);
    if facts.is_incomplete || facts.jumps.contains(&None) {
        return (Returns::Unknown, Vec::new());
    }
    if function.convention != Convention::Cmm {
        return (Returns::Words(first.map_or(0, Type::words), first), facts.jumps.iter().flatten().copied().collect());
    }
    let (mut returns, mut jumps) = (Returns::Never, Vec::new());
    for &(block, destination) in &analysis.exits.0 {
        let exit = &function.blocks[block].terminator;
        match (destination, exit.exit, function.as_symbol(exit.args[0])) {
            (Destination::ReturnPoint(_), ..) => {}
            (Destination::Caller, Exit::XRet { .. }, _) => {
                returns = returns.join(Returns::Words(facts.returned_words, first))
            }
            (Destination::Caller, _, Some(callee)) => jumps.push(callee),
            _ => returns = Returns::Unknown,
        }
    }
    (returns, jumps)
}

pub fn find(
    module: &Module,
    analyses: &[Analysis],
    positions: &Positions,
    services: &[Service],
) -> SecondaryMap<Symbol, Returns> {
    let functions = &module.functions;
    let mut own: Vec<_> =
        functions.iter().zip(analyses).map(|(function, analysis)| own_returns(function, analysis)).collect();
    let mut found = SecondaryMap::new();
    for &Service { symbol, returns, .. } in services {
        found[symbol] = returns;
        positions[symbol].into_iter().for_each(|position| own[position] = (returns, Vec::new()));
    }
    for members in graph::components(own.len(), |node| own[node].1.iter().filter_map(|&callee| positions[callee])) {
        members.iter().for_each(|&member| found[functions[member].symbol] = own[member].0);
        let symbols =
            members.iter().flat_map(|&member| std::iter::once(&functions[member].symbol).chain(&own[member].1));
        let joined = symbols.fold(Returns::Never, |joined, &symbol| joined.join(found[symbol]));
        members.iter().for_each(|&member| found[functions[member].symbol] = joined);
    }
    found
}

pub fn check(
    module: &Module,
    facts: &Facts,
    positions: &Positions,
    returns: &SecondaryMap<Symbol, Returns>,
    diagnostics: &mut Diagnostics,
) {
    for wanted in &facts.wanted_results {
        let Returns::Words(words, first) = returns[wanted.callee] else { continue };
        let callee = positions[wanted.callee]
            .map(|position| &module.functions[position])
            .filter(|callee| !callee.attributes.runtime);
        let name = callee
            .map_or(module.globals.symbols[wanted.callee].name.trim_start_matches(RUNTIME_PREFIX), |callee| {
                &callee.name
            });
        let is_c = callee.is_some_and(|callee| callee.convention != Convention::Cmm);
        let message = match first.filter(|first| is_c && (first.is_float() || wanted.first.is_float())) {
            Some(first) if first != wanted.first => format!("`{name}` returns a `{first}`, not a `{}`", wanted.first),
            _ if wanted.words > words => {
                format!("`{name}` gives {}, but this call takes {}", count(words, "result word"), wanted.words)
            }
            _ => continue,
        };
        let error = Diagnostic::error(wanted.span, message);
        diagnostics.push(callee.into_iter().fold(error, |error, callee| error.related(callee.span, "defined here")));
    }
}
