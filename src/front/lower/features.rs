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
use crate::ir::{
    Convention, DataBlock, Function, Globals, Op, SectionKind, Symbol, SystemOp, accesses_sp_limit, address_graph,
};
use crate::target::names;

/// Exceptions below this vector, but for the NMI, are faults: they wake no thread.
const FIRST_WAKING_VECTOR: usize = 11;

const CLOCK_CALLS: [&str; 2] = ["cmm_clock_start", "cmm_clock_ring"];

/// `program` is all of the program's procedures, and its data has been filled in. Gives which symbols are live.
pub fn configure_runtime(scope: &mut Scope, program: &[Function]) -> Vec<bool> {
    let questions = || scope.library.questions.values().copied();
    let hook = |name| {
        let symbol = scope.existing(Namespace::Program, name)?;
        scope.callees[symbol]?.source.is_foreign().then_some(symbol)
    };
    let hooks = questions().filter_map(|it| if let Question::Defines(name) = it { hook(name) } else { None });
    let exported = scope.globals.symbols.keys().filter(|&symbol| scope.globals.symbols[symbol].exported);
    let is_live = reached_from(&scope.globals, program, exported.chain(hooks));
    let live = || program.iter().filter(|function| is_live[function.symbol.index()]);
    // The early hook is over before there is any thread.
    let c_entries = || live().filter(|it| it.convention != Convention::Cmm && it.name != names::EARLY_HOOK);

    let answer = |question| match question {
        Question::Uses("SpLim") => {
            live().any(|function| function.insts.values().any(|inst| accesses_sp_limit(function, inst)))
        }
        Question::Uses(name) => scope.existing(Namespace::Runtime, name).is_some_and(|it| is_live[it.index()]),
        Question::Defines(name) => hook(name).is_some(),
        Question::HasCEntries => c_entries().next().is_some(),
        Question::NamesSections => {
            let is_named = |block: &DataBlock| matches!(block.section, SectionKind::Named(_));
            !scope.globals.code_sections.is_empty() || scope.globals.data.values().any(is_named)
        }
        Question::MasksInterrupts => live()
            .flat_map(|function| function.insts.values())
            .any(|inst| matches!(inst.op, Op::System(SystemOp::MaskInterrupts | SystemOp::WriteSpecial(_)))),
        Question::HasInterruptHandlers => c_entries()
            .filter_map(|function| scope.globals.vector_of(function.symbol))
            .any(|vector| vector == names::NMI_VECTOR || vector >= FIRST_WAKING_VECTOR),
    };
    let mut holding: Vec<Question> = questions().filter(|&question| answer(question)).collect();
    if let Some(error) = incomplete_clock(scope, &holding, live()) {
        scope.diagnostics.push(error);
        holding.retain(|question| !CLOCK_CALLS.map(Question::Uses).contains(question));
    }
    scope.replace_runtime(&holding);
    is_live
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

/// For each symbol, whether these lead to it.
pub fn reached_from(globals: &Globals, program: &[Function], roots: impl Iterator<Item = Symbol>) -> Vec<bool> {
    let edges = address_graph(globals, program.iter());
    graph::reached(edges.len(), roots.map(Symbol::index), |node| edges[node].iter().copied())
}
