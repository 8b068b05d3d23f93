//! Holds definitions to what `import bounded` says of them, as far as the source decides that.
//!
//! A promised procedure must be bounded. And if it calls its way to a promised import, it must be promised more than
//! that. Promises then fall along every chain of calls between objects, so no recursion through objects can keep them,
//! even one that the optimiser would turn into jumps. The bytes themselves are checked once frames are laid out.

use super::bounds::Unbounded;
use super::program::Program;
use crate::base::{Diagnostic, graph};
use crate::ir::{CmmCall, Promise, Symbol, Table};

/// An import that a procedure leads to.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Reached {
    bytes: u32,
    /// Not by jumps alone.
    by_call: bool,
    import: Symbol,
}

pub fn check(program: &Program, unbounded: &Unbounded) -> Vec<Diagnostic> {
    let globals = &program.module.globals;
    let promised = program.module.functions.iter().enumerate();
    let promised: Vec<_> = promised.filter_map(|(at, own)| Some((at, own, globals.promises[own.symbol]?))).collect();
    let neediest = if promised.is_empty() { Vec::new() } else { neediest_imports(program) };
    let mut errors = Vec::new();
    for (at, function, Promise { bytes, span, .. }) in promised {
        let name = &function.name;
        if let Some(reason) = unbounded.explain(globals, function.symbol) {
            let error = Diagnostic::error(span, format!("`{name}` is promised to be bounded, but is not")).note(reason);
            let cause = unbounded.trace(function.symbol).map_or(function.span, |(.., cause)| cause);
            errors.push(error.related(cause, "the stack has no bound from here"));
        } else if let Some(callee) = neediest[at].filter(|it| it.by_call && it.bytes >= bytes) {
            let (other, theirs) = (&globals.symbols[callee.import].name, callee.bytes);
            let message =
                format!("`{name}` is promised {bytes} bytes, but calls `{other}`, which is promised {theirs}");
            let help = "promise the caller more than its callee; recursion through objects has no bound";
            let theirs = globals.promises[callee.import].map_or(span, |promise| promise.span);
            errors.push(Diagnostic::error(span, message).related(theirs, "the callee's promise").help(help));
        }
    }
    errors
}

/// For each procedure, and then each table, the import with the largest promise among those that it leads to.
fn neediest_imports(program: &Program) -> Vec<Option<Reached>> {
    let globals = &program.module.globals;
    let nodes = program.procedures.len() + globals.tables.len();
    let (mut edges, mut neediest) = (vec![Vec::new(); nodes], vec![None; nodes]);
    let mut add = |node: usize, callees: &[Option<Symbol>], table: Option<Table>, by_call: bool| {
        edges[node].extend(table.map(|table| (program.table_node(table), by_call)));
        for &import in callees.iter().flatten() {
            edges[node].extend(program.own_position(import).map(|at| (at, by_call)));
            let reached = globals.promise_of_import(import).map(|it| Reached { bytes: it.bytes, by_call, import });
            neediest[node] = neediest[node].max(reached);
        }
    };
    for (at, procedure) in program.procedures.iter().enumerate() {
        let (function, cfg) = (procedure.function, &procedure.cfg);
        let calls = cfg.insts(function).filter_map(|inst| Some((inst.cmm_call()?, true)));
        let jumps = cfg.order.iter().filter_map(|&block| Some((function.blocks[block].terminator.jump()?, false)));
        for (CmmCall { callee, info, .. }, is_call) in calls.chain(jumps) {
            add(at, &[function.as_symbol(callee)], info.table.expand(), is_call);
            add(at, &[info.onward], None, true);
        }
    }
    for (table, entries) in &globals.tables {
        entries.iter().for_each(|&entry| add(program.table_node(table), &[Some(entry)], None, false));
    }
    for members in graph::components(nodes, |node| edges[node].iter().map(|edge| edge.0)) {
        let through =
            |&(to, by_call): &(usize, bool)| neediest[to].map(|it| Reached { by_call: it.by_call || by_call, ..it });
        let reached = members.iter().flat_map(|&node| edges[node].iter().map(through).chain([neediest[node]]));
        let most = reached.max().flatten();
        members.iter().for_each(|&node| neediest[node] = most);
    }
    neediest
}
