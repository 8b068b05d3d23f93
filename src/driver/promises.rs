//! Holds each procedure that is promised to be bounded to the numbers of its promise, once its frames are laid out.

use crate::base::{Diagnostic, Diagnostics};
use crate::ir::{Function, Module, Promise};
use crate::target::abi::{REGISTER_WORDS, context_words};

pub fn broken(module: &Module) -> Diagnostics {
    let mut errors = Diagnostics::default();
    let promised = |function: &Function| breach(function, module.globals.promises[function.symbol]?);
    errors.extend(module.functions.iter().filter_map(promised));
    errors
}

fn breach(Function { name, span, interface, .. }: &Function, promise: Promise) -> Option<Diagnostic> {
    let (bytes, words) = (interface.stack_need?, context_words(interface.context_reach));
    let error = if bytes > promise.bytes {
        let message = format!("`{name}` needs {bytes} bytes of stack, but is promised to need {}", promise.bytes);
        Diagnostic::error(promise.span, message).note("the need depends on the level and on the core")
    } else if words > promise.words {
        let message =
            format!("calls under `{name}` may pass {words} words, but are promised to pass {}", promise.words);
        Diagnostic::error(promise.span, message).note("a C entry makes room for the words past the tenth")
    } else {
        return None;
    };
    let (bytes, words) = (bytes.max(promise.bytes), words.max(promise.words));
    let limits = if words > REGISTER_WORDS as u32 { format!("{bytes}, {words}") } else { bytes.to_string() };
    Some(error.related(*span, "defined here").help(format!("write `bounded({limits})`")))
}
