//! What each procedure returns, by its own `return`s and through its tail calls; and whether its callers want more.

use std::iter::repeat_n;

use cranelift_entity::SecondaryMap;

use super::exits::ExitTarget;
use super::facts::{IndirectCall, Taken, WantedResults};
use super::program::{Procedure, Program};
use super::services::Returns;
use crate::base::{Diagnostic, Scalar, Type, count, graph, with_article};
use crate::ir::{Convention, Function, Symbol};
use crate::target::abi::RUNTIME_PREFIX;

fn join(a: Returns, b: Returns) -> Returns {
    match (a, b) {
        (Returns::Words(a, first), Returns::Words(b, second)) => Returns::Words(a.max(b), first.or(second)),
        (Returns::Never, other) | (other, Returns::Never) => other,
        _ => Returns::Unknown,
    }
}

/// What a procedure returns itself, and the procedures that it jumps to.
fn own_returns(program: &Program, Procedure { function, facts, exits, .. }: &Procedure) -> (Returns, Vec<Symbol>) {
    let first = facts.first_result.map(|first| first.0);
    if let Some(service) = program.services[function.symbol] {
        return (service.returns, Vec::new());
    }
    if facts.is_incomplete || facts.jumps.contains(&None) {
        return (Returns::Unknown, Vec::new());
    }
    if function.convention != Convention::Cmm {
        return (
            Returns::Words(first.map_or(0, Scalar::words), first),
            facts.jumps.iter().flatten().copied().collect(),
        );
    }
    let (mut returns, mut jumps) = (Returns::Never, Vec::new());
    for (block, destination) in exits.iter() {
        match (destination, function.blocks[block].terminator.jump().map(|jump| function.as_symbol(jump.callee))) {
            (ExitTarget::ReturnPoint(_), _) => {}
            (ExitTarget::Caller, None) => returns = join(returns, Returns::Words(facts.returned_words, first)),
            (ExitTarget::Caller, Some(Some(callee))) => jumps.push(callee),
            _ => returns = Returns::Unknown,
        }
    }
    (returns, jumps)
}

/// For each procedure, the type of a first result that it gives and that is no `W_`.
pub type TypedResults = SecondaryMap<Symbol, Option<Type>>;

/// Works callees first. All the procedures of a cycle of jumps return the same.
pub fn find(program: &Program) -> (SecondaryMap<Symbol, Returns>, TypedResults) {
    let (own, jumps): (Vec<_>, Vec<_>) = program.procedures.iter().map(|each| own_returns(program, each)).unzip();
    let symbol = |position: usize| program.module.functions[position].symbol;
    let (mut found, mut typed) = (SecondaryMap::new(), TypedResults::new());
    program.services.values().flatten().for_each(|service| found[service.symbol] = service.returns);
    for members in graph::components(own.len(), |node| jumps[node].iter().filter_map(|&to| program.positions[to])) {
        members.iter().for_each(|&member| found[symbol(member)] = own[member]);
        let symbols = members.iter().flat_map(|&member| [symbol(member)].into_iter().chain(jumps[member].clone()));
        let joined = symbols.clone().map(|symbol| found[symbol]).fold(Returns::Never, join);
        members.iter().for_each(|&member| found[symbol(member)] = joined);
        let of_program = members.iter().filter_map(|&member| program.own_position(symbol(member)));
        let written = of_program.flat_map(|member| &program.procedures[member].facts.typed_results).copied();
        let worst =
            written.chain(symbols.filter_map(|symbol| typed[symbol])).max_by_key(|ty| ty.scalar() != Scalar::Bits32);
        members.iter().for_each(|&member| typed[symbol(member)] = worst);
    }
    (found, typed)
}

/// An expression takes a result that is not declared as a `W_`, so the callee must give one.
fn mistaken_result(undeclared: Option<Taken>, given: Option<Type>) -> Option<Type> {
    let (taken, given) = undeclared.zip(given)?;
    (taken == Taken::AsOperand || given.scalar() != Scalar::Bits32).then_some(given)
}

/// A call through a table that typing could not follow has no signature, and may suit none of the procedures there.
pub fn check_indirect(
    program: &Program,
    function: &Function,
    call: &IndirectCall,
    typed: &TypedResults,
) -> Option<Diagnostic> {
    let inst = &function.insts[call.inst];
    let table = &program.module.globals.tables[inst.cmm_call()?.info.table.expand()?];
    let first = &program.module.functions[program.own_position(*table.first()?)?];
    let floats = |types: &[Scalar]| {
        Vec::from_iter(types.iter().flat_map(|ty| repeat_n(ty.is_float().then_some(*ty), ty.words())))
    };
    let given = floats(&call.arguments);
    let takes_others = |&callee: &Symbol| {
        program
            .own_position(callee)
            .is_some_and(|at| !given.starts_with(&floats(&program.procedures[at].facts.parameters)))
    };
    let (message, help) = if table.iter().all(takes_others) {
        (
            "these arguments suit none of the procedures that this can call",
            "give each its parameter's type, as in `float64(x)`",
        )
    } else if table.iter().all(|&callee| mistaken_result(call.undeclared, typed[callee]).is_some()) {
        (
            "this takes a `W_`, which none of the procedures that it can call gives",
            "write `(type r) = ...;`, with their result's type",
        )
    } else {
        return None;
    };
    Some(Diagnostic::warning(inst.span, message).related(first.span, "one of them").help(help))
}

pub fn check_undeclared(program: &Program, call: &WantedResults, typed: &TypedResults) -> Option<Diagnostic> {
    let given = mistaken_result(call.undeclared, typed[call.callee])?;
    let callee = &program.module.functions[program.own_position(call.callee)?];
    let (name, given) = (&callee.name, program.module.globals.types.spell(given));
    let error = Diagnostic::error(
        call.span,
        format!("`{name}` gives {}, but does not declare its result", with_article(&given)),
    );
    let error = error.label("taken as a `W_` here").related(callee.span, "defined here");
    Some(error.help(format!("write `-> {given}` after its parameters")))
}

pub fn check_call(program: &Program, call: &WantedResults, all: &SecondaryMap<Symbol, Returns>) -> Option<Diagnostic> {
    let &WantedResults { callee: symbol, words: taken, first: ty, span, undeclared } = call;
    let Returns::Words(words, first) = all[symbol] else { return None };
    let callee = program.own_position(symbol).map(|position| &program.module.functions[position]);
    let symbol_name = &program.module.globals.symbols[symbol].name;
    let name = callee.map_or(symbol_name.trim_start_matches(RUNTIME_PREFIX), |callee| &callee.name);
    let is_c = callee.is_some_and(|callee| callee.convention != Convention::Cmm);
    let is_mistyped =
        |first: Scalar| is_c && undeclared.is_none() && first != ty && (first.is_float() || ty.is_float());
    let message = match first {
        Some(first) if is_mistyped(first) => format!("`{name}` returns a `{first}`, not a `{ty}`"),
        _ if taken > words => format!("`{name}` gives {}, but this call takes {taken}", count(words, "result word")),
        _ => return None,
    };
    let error = Diagnostic::error(span, message);
    Some(if let Some(callee) = callee { error.related(callee.span, "defined here") } else { error })
}

pub fn check_closing_brace(Procedure { function, facts, cfg, .. }: &Procedure) -> Option<Diagnostic> {
    let (_, brace) = facts.closing_brace.filter(|&(block, _)| cfg.is_reachable(block))?;
    let (_, result) = facts.first_result?;
    let error = Diagnostic::error(brace, format!("`{}` can reach its end without returning a value", function.name));
    let help = "end it with a `return`, or with `call panic(...)` if it cannot get here";
    Some(error.related(result, "it returns one here").help(help))
}
