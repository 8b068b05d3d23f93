//! Chooses the features of an image's runtime, so that threads carry no field, and switches no test, for the others.
//!
//! The program is lowered first, against the declarations of the complete runtime. Its *live* symbols are then those
//! that `main`, the handlers and the hooks lead to, through the addresses in procedures and in data. Every use of a
//! procedure needs its address, so that covers calls through pointers too. The live symbols answer the runtime's
//! questions, and the runtime is parsed again with the answers. Only that version is lowered.
//!
//! ```text
//! unused() { call sleep_ms(1); }                      not live: no timers
//! section "data" { table: W_ try; }                   live through main: USES_try
//! main() { W_ select = W_[table]; return (select); }  a local: no selection
//! ```
//!
//! A procedure that is not live is still checked. What it names and the runtime lacks stays an external symbol, as in
//! an object, until global DCE removes the procedure.

use cranelift_entity::EntityRef;

use crate::base::{Diagnostic, graph};
use crate::front::builtins::CLOCK_HOOKS;
use crate::front::runtime::Question;
use crate::front::scope::{Namespace, Scope};
use crate::ir::{Convention, Function, Globals, Op, Symbol, SystemOp, accesses_sp_limit, address_graph};
use crate::target::names;

/// Exceptions below this vector, but for the NMI, are faults: they wake no thread.
const FIRST_WAKING_VECTOR: usize = 11;

const CLOCK_CALLS: [&str; 2] = ["cmm_clock_start", "cmm_clock_ring"];

/// `program` is all of the program's procedures, and its data has been filled in.
pub fn configure_runtime(scope: &mut Scope, program: &[Function]) {
    let questions = || scope.library.questions.values().copied();
    let hook = |name| {
        let symbol = scope.existing(Namespace::Program, name)?;
        scope.callees[symbol]?.source.is_foreign().then_some(symbol)
    };
    let hooks = questions().filter_map(|it| if let Question::Defines(name) = it { hook(name) } else { None });
    let is_live = live_symbols(&scope.globals, program, hooks);
    let live = || program.iter().filter(|function| is_live[function.symbol.index()]);
    let c_entries = || live().filter(|function| function.convention != Convention::Cmm);

    let answer = |question| match question {
        Question::Uses("SpLim") => {
            live().any(|function| function.insts.values().any(|inst| accesses_sp_limit(function, inst)))
        }
        Question::Uses(name) => scope.existing(Namespace::Runtime, name).is_some_and(|it| is_live[it.index()]),
        Question::Defines(name) => hook(name).is_some(),
        Question::HasCEntries => c_entries().next().is_some(),
        Question::MasksInterrupts => live()
            .flat_map(|function| function.insts.values())
            .any(|inst| matches!(inst.op, Op::System(SystemOp::MaskInterrupts | SystemOp::WriteSpecial(_)))),
        Question::HasInterruptHandlers => c_entries()
            .filter_map(|function| names::vector_of(&function.name))
            .any(|vector| vector == names::NMI_VECTOR || vector >= FIRST_WAKING_VECTOR),
    };
    let mut holding: Vec<Question> = questions().filter(|&question| answer(question)).collect();
    if let Some(error) = incomplete_clock(scope, &holding, live()) {
        scope.diagnostics.push(error);
        holding.retain(|question| !CLOCK_CALLS.map(Question::Uses).contains(question));
    }
    scope.replace_runtime(&holding);
}

/// A program that makes either call of a supplied clock needs the other, and both hooks.
fn incomplete_clock<'a>(
    scope: &Scope,
    holding: &[Question],
    mut live: impl Iterator<Item = &'a Function>,
) -> Option<Diagnostic> {
    let is_used = |&name: &&'static str| holding.contains(&Question::Uses(name));
    let used = CLOCK_CALLS.into_iter().find(is_used)?;
    let lack = match CLOCK_HOOKS.into_iter().find(|&hook| !holding.contains(&Question::Defines(hook))) {
        Some(hook) => format!("a `foreign \"C\"` procedure `{hook}`"),
        None => format!("a call of `{}`", CLOCK_CALLS.into_iter().find(|name| !is_used(name))?),
    };
    let symbol = scope.existing(Namespace::Runtime, used)?;
    let use_in = |function: &Function| {
        let mut insts = function.insts.values();
        insts.find(|inst| inst.args.iter().any(|&arg| function.as_symbol(arg) == Some(symbol))).map(|inst| inst.span)
    };
    let span = live.find_map(use_in).unwrap_or(scope.globals.symbols[symbol].span);
    Some(Diagnostic::error(span, format!("a program that uses `{used}` needs {lack}")))
}

/// For each symbol, whether the exported ones or the hooks lead to it.
fn live_symbols(globals: &Globals, program: &[Function], hooks: impl Iterator<Item = Symbol>) -> Vec<bool> {
    let edges = address_graph(globals, program.iter());
    let exported = globals.symbols.keys().filter(|&symbol| globals.symbols[symbol].exported);
    graph::reached(edges.len(), exported.chain(hooks).map(Symbol::index), |node| edges[node].iter().copied())
}
