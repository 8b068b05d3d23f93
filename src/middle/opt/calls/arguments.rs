//! Interprocedural constant propagation and dead-argument elimination, for procedures whose calls are all known.
//!
//! ```text
//! before:  static g(x, k, u) { return (x * k); }    call g(a, 3, a); jump g(b, 3, a);
//! after:   static g(x, k, u) { return (x * 3); }    call g(a);       jump g(b);
//! ```

use cranelift_entity::SecondaryMap;

use super::uses::{ProcedureUses, all_cmm_calls, change_arguments};
use crate::ir::{Function, Module, Symbol, ValueDef};
use crate::middle::opt::edit::Replacements;
use crate::options::Options;
use crate::target::abi::REGISTER_WORDS;

/// What the calls pass for one parameter.
#[derive(Clone, Copy, Default, PartialEq)]
enum ArgumentValue {
    #[default]
    Unseen,
    Always(ValueDef),
    Varies,
}

pub fn propagate_arguments(module: &mut Module, _: &Options) {
    let procedures = ProcedureUses::new(module);
    let mut passed = SecondaryMap::<Symbol, [ArgumentValue; REGISTER_WORDS]>::new();
    module.functions.iter().for_each(|function| note_arguments(function, &mut passed));

    let mut is_dead = SecondaryMap::<Symbol, [bool; REGISTER_WORDS]>::new();
    for function in module.functions.iter_mut().filter(|function| procedures.are_all_calls(function.symbol)) {
        let uses = function.use_counts(&function.cfg().order);
        let mut replacements = Replacements::default();
        for (word, param) in function.blocks[function.entry()].params.clone().into_iter().skip(1).enumerate() {
            if let ArgumentValue::Always(def) = passed[function.symbol][word] {
                let constant = function.immediate(def);
                replacements.set(function, param, constant);
            }
            is_dead[function.symbol][word] = uses[param] == 0 || replacements.contains(param);
        }
        replacements.apply(function);
    }
    for function in &mut module.functions {
        let undefined = function.immediate(ValueDef::Undefined);
        change_arguments(function, |_, callee, words| {
            words.iter_mut().zip(is_dead[callee]).filter(|(_, dead)| *dead).for_each(|(word, _)| *word = undefined);
            while words.last() == Some(&undefined) {
                words.pop();
            }
        });
    }
}

fn note_arguments(function: &Function, passed: &mut SecondaryMap<Symbol, [ArgumentValue; REGISTER_WORDS]>) {
    let params = &function.blocks[function.entry()].params;
    for call in all_cmm_calls(function) {
        let Some(callee) = function.as_symbol(call.callee) else { continue };
        for (word, (seen, &arg)) in passed[callee].iter_mut().zip(call.words).enumerate() {
            let is_passed_on = callee == function.symbol && params.get(1 + word) == Some(&arg);
            let def = function.values[arg];
            let agrees = [ArgumentValue::Unseen, ArgumentValue::Always(def)].contains(seen);
            *seen = match def {
                _ if is_passed_on => *seen,
                ValueDef::Const(_) | ValueDef::Address(..) if agrees => ArgumentValue::Always(def),
                _ => ArgumentValue::Varies,
            };
        }
    }
}
