//! The code that the runtime is given to run. `call_c` takes a C function, and a size that can be held to the function's
//! need once that is known. The other services take Cmm procedures.

use super::program::{CallPlace, Program};
use crate::base::{Diagnostic, Diagnostics, Span};
use crate::ir::{Convention, Definition, Module, SectionKind, Symbol};
use crate::target::abi::RUNTIME_PREFIX;
use crate::target::names;

/// A `call_c` of a named function, with a constant size.
#[derive(Clone, Copy)]
pub struct CStack {
    pub function: Symbol,
    pub bytes: u32,
    pub span: Span,
}

/// The services that run a Cmm procedure, and which argument that is.
const RUNNERS: [(&str, usize); 6] =
    [("spawn", 0), ("spawn_at", 1), ("spawn_fixed", 0), ("spawn_gc", 0), ("try", 0), ("cont_new", 0)];

/// Only a warning, since one that never returns does run.
pub fn warn_of_c_functions(program: &Program, diagnostics: &mut Diagnostics) {
    let Module { globals, functions } = program.module;
    for procedure in program.procedures.iter().filter(|it| !it.function.attributes.runtime) {
        let warning = |CallPlace { callee, words, span, .. }| {
            let service = globals.symbols[procedure.function.as_symbol(callee)?].name.strip_prefix(RUNTIME_PREFIX)?;
            let &(_, position) = RUNNERS.iter().find(|runner| runner.0 == service)?;
            let given = &functions[program.positions[procedure.function.as_symbol(*words.get(position)?)?]?];
            let message =
                format!("`{service}` takes a Cmm procedure, but is given a C function, which cannot return to it");
            let help = "give it a Cmm procedure that calls the function, through `call_c` if that blocks";
            (given.convention != Convention::Cmm).then(|| Diagnostic::warning(span, message).help(help))
        };
        diagnostics.extend(procedure.calls().filter_map(warning));
    }
}

pub fn check_call_c(program: &Program, diagnostics: &mut Diagnostics) -> Vec<CStack> {
    let (globals, mut stacks) = (&program.module.globals, Vec::new());
    let Some(call_c) = globals.find(names::CALL_C) else { return stacks };
    for procedure in program.procedures.iter().filter(|it| !it.function.attributes.runtime) {
        let function = procedure.function;
        for CallPlace { callee, words, span, .. } in procedure.calls() {
            let (true, &[given, _, bytes]) = (function.as_symbol(callee) == Some(call_c), words) else { continue };
            let Some(given) = function.as_symbol(given) else { continue };
            let is_cmm = |at: usize| program.module.functions[at].convention == Convention::Cmm;
            let is_data = |block| !matches!(globals.data[block].section, SectionKind::Text | SectionKind::Named(_));
            let what = match globals.symbols[given].definition {
                _ if program.positions[given].is_some_and(is_cmm) || program.services[given].is_some() => {
                    "a Cmm procedure"
                }
                Definition::Data { block, .. } if is_data(block) => "data",
                _ => {
                    stacks.extend(function.as_constant(bytes).map(|bytes| CStack { function: given, bytes, span }));
                    continue;
                }
            };
            let error = Diagnostic::error(span, format!("`call_c` takes a C function, but is given {what}"));
            diagnostics.push(error.help("give it a `foreign \"C\"` procedure, or an imported C function"));
        }
    }
    stacks
}
