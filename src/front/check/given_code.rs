//! The code that the runtime is given to run. `call_c` takes a C function, and a size that can be held to the function's
//! need once that is known. The other services take Cmm procedures.

use super::program::{CallPlace, Program};
use super::services::Service;
use crate::base::{Diagnostic, Diagnostics, Span};
use crate::ir::{Convention, Definition, SectionKind, Symbol};
use crate::target::abi::RUNTIME_PREFIX;
use crate::target::names;

/// A `call_c` of a named function, with a constant size.
#[derive(Clone, Copy)]
pub struct CStack {
    pub function: Symbol,
    pub bytes: u32,
    pub span: Span,
}

pub fn check(program: &Program, diagnostics: &mut Diagnostics) -> Vec<CStack> {
    let mut stacks = Vec::new();
    for procedure in program.procedures.iter().filter(|it| !it.function.attributes.runtime) {
        let function = procedure.function;
        for CallPlace { callee, words, span, .. } in procedure.calls() {
            let Some(callee) = function.as_symbol(callee) else { continue };
            let Some(Service { handling, .. }) = program.services[callee] else { continue };
            let name = &program.module.globals.symbols[callee].name;
            let service = name.trim_start_matches(RUNTIME_PREFIX);
            let symbol_at = |position: usize| function.as_symbol(*words.get(position)?);
            if let (names::CALL_C, Some(given), &[_, _, bytes]) = (name.as_str(), symbol_at(0), words) {
                match not_c_function(program, given, span) {
                    Some(error) => diagnostics.push(error),
                    None => {
                        stacks.extend(function.as_constant(bytes).map(|bytes| CStack { function: given, bytes, span }));
                    }
                }
            } else if let Some(given) = symbol_at(handling.started)
                && (handling.starts.is_some() || service == "cont_new")
            {
                diagnostics.extend(c_function(program, service, given, span));
            }
        }
    }
    stacks
}

/// Of a procedure that the module defines.
fn is_cmm(program: &Program, symbol: Symbol) -> Option<bool> {
    Some(program.module.functions[program.positions[symbol]?].convention == Convention::Cmm)
}

/// Only a warning, since one that never returns does run.
fn c_function(program: &Program, service: &str, given: Symbol, span: Span) -> Option<Diagnostic> {
    (!is_cmm(program, given)?).then(|| {
        let message =
            format!("`{service}` takes a Cmm procedure, but is given a C function, which cannot return to it");
        let help = "give it a Cmm procedure that calls the function, through `call_c` if that blocks";
        Diagnostic::warning(span, message).help(help)
    })
}

fn not_c_function(program: &Program, given: Symbol, span: Span) -> Option<Diagnostic> {
    let globals = &program.module.globals;
    let is_data = |block| !matches!(globals.data[block].section, SectionKind::Text | SectionKind::Named(_));
    let what = match globals.symbols[given].definition {
        _ if is_cmm(program, given) == Some(true) || program.services[given].is_some() => "a Cmm procedure",
        Definition::Data { block, .. } if is_data(block) => "data",
        _ => return None,
    };
    let error = Diagnostic::error(span, format!("`call_c` takes a C function, but is given {what}"));
    Some(error.help("give it a `foreign \"C\"` procedure, or an imported C function"))
}
