//! What `call_c` is given: a C function, and a size that can be held to the function's need once that is known.

use super::program::{Procedure, Program};
use crate::base::{Diagnostic, Diagnostics, Span};
use crate::ir::{Convention, Definition, SectionKind, Symbol};
use crate::target::names;

/// A `call_c` of a named function, with a constant size.
#[derive(Clone, Copy)]
pub struct CStack {
    pub function: Symbol,
    pub bytes: u32,
    pub span: Span,
}

pub fn check(program: &Program, diagnostics: &mut Diagnostics) -> Vec<CStack> {
    let (globals, mut stacks) = (&program.module.globals, Vec::new());
    let Some(call_c) = globals.find(names::CALL_C) else { return stacks };
    for Procedure { function, cfg, .. } in program.procedures.iter().filter(|it| !it.function.attributes.runtime) {
        let calls = cfg.insts(function).filter_map(|inst| Some((inst.cmm_call()?, inst.span)));
        let exits = cfg.order.iter().map(|&block| &function.blocks[block].terminator);
        for (call, span) in calls.chain(exits.filter_map(|exit| Some((exit.jump()?, exit.span)))) {
            let (true, &[given, _, bytes]) = (function.as_symbol(call.callee) == Some(call_c), call.words) else {
                continue;
            };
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
