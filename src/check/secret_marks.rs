//! Restates a checked procedure's secrets for the later stages.
//!
//! The source check follows neither memory nor indirect calls, but the optimiser may see through both, and the check of
//! the machine code would then find leaks that the language allows. So secrecy is ended wherever this check lost sight.

use cranelift_entity::SecondaryMap;

use super::frames::Destination;
use super::{Analysis, Positions, extra_word, instructions};
use crate::ir::{Block, Exit, Function, Inst, Op, Symbol, Value, ValueDef};
use crate::source::Span;

/// What the source check has found out, as it bears on one procedure.
#[derive(Clone, Copy)]
pub struct Sight<'a> {
    pub may_be_secret: &'a dyn Fn(Value) -> bool,
    pub returns_unseen: &'a dyn Fn(Symbol) -> bool,
}

/// For each procedure, whether its results may come from one that is reached through a pointer or a stored address.
pub fn returns_unseen(functions: &[Function], analyses: &[Analysis], positions: &Positions) -> Vec<bool> {
    let (mut jumpers, mut pending) = (vec![Vec::new(); functions.len()], Vec::new());
    for (position, (function, analysis)) in functions.iter().zip(analyses).enumerate() {
        for &(block, destination) in &analysis.exits.0 {
            let exit = &function.blocks[block].terminator;
            match (destination, exit.exit, function.as_symbol(exit.args[0])) {
                (Destination::Stored(_) | Destination::Unknown, ..) | (_, Exit::XJump { .. }, None) => {
                    pending.push(position)
                }
                (_, _, callee) => callee
                    .and_then(|callee| positions[callee])
                    .into_iter()
                    .for_each(|callee| jumpers[callee].push(position)),
            }
        }
    }
    let mut is_unseen = vec![false; functions.len()];
    while let Some(position) = pending.pop() {
        is_unseen[position] = true;
        pending.append(&mut jumpers[position]);
    }
    is_unseen
}

pub fn restate(function: &mut Function, order: &[Block], sight: Sight) {
    for &block in order {
        end_secrecy_out_of_sight(function, block, sight);
    }
    drop_needless_marks(function, order);
}

fn end_secrecy_out_of_sight(function: &mut Function, block: Block, sight: Sight) {
    let Sight { may_be_secret, returns_unseen } = sight;
    let declassify = |function: &mut Function, values: &mut [Value], span: Span| {
        for value in values.iter_mut().filter(|value| may_be_secret(**value)) {
            let mark = function.append(block, Op::Declassify, &[*value], 1, span);
            *value = function.result(mark);
        }
    };
    for inst in std::mem::take(&mut function.blocks[block].insts) {
        let data = &function.insts[inst];
        let (mut args, span) = (data.args.clone(), data.span);
        let is_indirect = data.op.is_call() && function.as_symbol(args[0]).is_none();
        let is_extra_word = extra_word(function, data).is_some();
        let gives_unseen = match data.op.is_call() {
            true => function.as_symbol(args[0]).is_none_or(returns_unseen),
            false => is_extra_word && data.op.is_load() && !may_be_secret(data.results[0]),
        };
        if is_indirect || (data.op.is_store() && !is_extra_word) {
            let end = args.len() - data.op.call_info().map_or(0, |info| info.roots.into());
            declassify(function, &mut args[1..end], span);
            function.insts[inst].args = args;
        }
        function.blocks[block].insts.push(inst);
        if gives_unseen {
            declassify_results(function, block, inst);
        }
    }
    let exit = &function.blocks[block].terminator;
    if matches!(exit.exit, Exit::XJump { .. }) && function.as_symbol(exit.args[0]).is_none() {
        let (mut args, span) = (exit.args.clone(), exit.span);
        declassify(function, &mut args[2..], span);
        function.blocks[block].terminator.args = args;
    }
}

/// Gives a call or a load new results, and makes the old ones their declassified copies.
fn declassify_results(function: &mut Function, block: Block, call: Inst) {
    let (count, span) = (function.insts[call].results.len(), function.insts[call].span);
    let words = function.insts[call].op.call_info().map_or(0..count, |info| 1..count - usize::from(info.roots));
    for index in words {
        let new = function.values.push(ValueDef::Result(call));
        let old = std::mem::replace(&mut function.insts[call].results[index], new);
        let mark = function.append(block, Op::Declassify, &[new], 0, span);
        function.insts[mark].results.push(old);
        function.values[old] = ValueDef::Result(mark);
    }
}

/// Assigning a secret to a secret variable changes nothing, and the mark would stand in the way of patterns.
fn drop_needless_marks(function: &mut Function, order: &[Block]) {
    let mut is_secret = SecondaryMap::<Value, bool>::new();
    let mut replacements = SecondaryMap::<Value, Option<Value>>::new();
    for &block in order {
        for (_, inst) in instructions(function, block) {
            let follows = inst.op.is_pure() && inst.op != Op::Declassify && inst.args.iter().any(|&arg| is_secret[arg]);
            inst.results.iter().for_each(|&result| is_secret[result] = follows || inst.op.makes_secret());
            if follows && inst.op == Op::Classify {
                replacements[inst.results[0]] = replacements[inst.args[0]].or(Some(inst.args[0]));
            }
        }
        for edge in &function.blocks[block].terminator.edges {
            for (&param, &arg) in function.blocks[edge.target].params.iter().zip(&edge.args) {
                is_secret[param] |= is_secret[arg];
            }
        }
    }
    function.substitute(|value| replacements[value].unwrap_or(value));
}
