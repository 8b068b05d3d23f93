//! Where all calls of a procedure are known, a parameter that always gets one constant becomes it, and neither that
//! nor an unused one is passed.

use cranelift_entity::SecondaryMap;

use super::{Graph, rewrite_transfers, transfers};
use crate::ir::blocks::reachable;
use crate::ir::{Function, Module, Symbol, ValueDef, Values};
use crate::middle::opt::analysis::use_counts;
use crate::middle::opt::edit::Replacements;
use crate::options::Options;
use crate::target::abi::REGISTER_WORDS;

#[derive(Clone, Copy, Default, PartialEq)]
enum Argument {
    #[default]
    Unseen,
    Always(ValueDef),
    Varies,
}

/// The callee and Sp come before the words.
const FIRST_WORD: usize = 2;

pub fn propagate_arguments(module: &mut Module, _: &Options) {
    let graph = Graph::new(module);
    let mut arguments = SecondaryMap::<Symbol, [Argument; REGISTER_WORDS]>::new();
    module.functions.iter().for_each(|function| note_arguments(function, &mut arguments));

    let mut is_needless = SecondaryMap::<Symbol, [bool; REGISTER_WORDS]>::new();
    for function in module.functions.iter_mut().filter(|function| graph.is_closed(function.symbol)) {
        let uses = use_counts(function, &reachable(function));
        let mut replacements = Replacements::default();
        let params = function.blocks[function.entry()].params.clone();
        for (word, &param) in params[1..].iter().enumerate() {
            if let Argument::Always(def) = arguments[function.symbol][word] {
                let constant = function.immediate(def);
                replacements.set(function, param, constant);
            }
            is_needless[function.symbol][word] = uses[param] == 0 || replacements.contains(param);
        }
        replacements.apply(function);
    }
    module.functions.iter_mut().for_each(|function| drop_arguments(function, &is_needless));
}

fn note_arguments(function: &Function, arguments: &mut SecondaryMap<Symbol, [Argument; REGISTER_WORDS]>) {
    let params = &function.blocks[function.entry()].params;
    for args in reachable(function).into_iter().flat_map(|block| transfers(function, block)) {
        let Some(callee) = function.as_symbol(args[0]) else { continue };
        for (word, (seen, &arg)) in arguments[callee].iter_mut().zip(&args[FIRST_WORD..]).enumerate() {
            let is_passed_on = callee == function.symbol && params.get(1 + word) == Some(&arg);
            *seen = match function.values[arg] {
                _ if is_passed_on => *seen,
                def @ (ValueDef::Const(_) | ValueDef::Address(..))
                    if [Argument::Unseen, Argument::Always(def)].contains(seen) =>
                {
                    Argument::Always(def)
                }
                _ => Argument::Varies,
            };
        }
    }
}

fn drop_arguments(function: &mut Function, is_needless: &SecondaryMap<Symbol, [bool; REGISTER_WORDS]>) {
    let undefined = function.immediate(ValueDef::Undefined);
    rewrite_transfers(function, |_, callee, args, roots| {
        let (words, roots) = args.split_at(args.len() - roots);
        let mut words = Values::from(words);
        let flagged = words[FIRST_WORD..].iter_mut().zip(is_needless[callee]);
        flagged.filter(|(_, needless)| *needless).for_each(|(word, _)| *word = undefined);
        while words.len() > FIRST_WORD && words.last() == Some(&undefined) {
            words.pop();
        }
        words.extend_from_slice(roots);
        Some(words)
    });
}
