//! How large a context block each procedure must be given: the most that it, or anything that it leads to, uses.
//!
//! Code that cannot be seen may pass any number of words, unless it is promised not to. Of the runtime's services only
//! `resume` runs such code on its caller's block.

use super::needs::StackUse;
use crate::base::graph::components;
use crate::ir::{CallGraph, Definition, Function, Globals, Mention, Module, Symbol, Table};
use crate::target::abi::{LARGEST_CONTEXT, MAX_WORDS, REGISTER_WORDS, RUNTIME_PREFIX, context_bytes};

/// `own` has the bytes that each procedure uses itself.
pub fn context_sizes(module: &Module, graph: &CallGraph, uses: &[&[StackUse]], own: &[u32]) -> Vec<u32> {
    let Module { globals, functions } = module;
    let unseen = |callee: Symbol| {
        context_bytes(match (globals.promises[callee], globals.symbols[callee].name.strip_prefix(RUNTIME_PREFIX)) {
            (Some(promise), _) => promise.words as usize,
            (_, Some(service)) if service != "resume" => REGISTER_WORDS,
            _ => MAX_WORDS,
        })
    };
    // The tables are further nodes.
    let mut sizes: Vec<u32> = own.iter().copied().chain(globals.tables.keys().map(|_| 0)).collect();
    let mut edges = vec![Vec::new(); sizes.len()];
    let table_node = |table: Table| functions.len() + table.as_u32() as usize;
    let mut called = Vec::new();
    for (at, uses) in uses.iter().enumerate() {
        edges[at].extend(uses.iter().filter_map(|used| used.table).map(table_node));
        called.extend(graph.references[at].of_kind(&[Mention::CmmCall, Mention::Onward]).map(|callee| (at, callee)));
        if calls_unlisted(&functions[at], globals) {
            sizes[at] = LARGEST_CONTEXT;
        }
    }
    for (table, entries) in &globals.tables {
        let is_kept = |&&entry: &&Symbol| {
            graph.position(entry).is_some() || globals.symbols[entry].definition == Definition::External
        };
        called.extend(entries.iter().filter(is_kept).map(|&entry| (table_node(table), entry)));
    }
    for (node, callee) in called {
        // An object lacks the runtime's code, and an image is judged alike.
        let is_in_runtime = functions.get(node).is_some_and(|caller| caller.attributes.runtime);
        match graph.position(callee).filter(|&at| is_in_runtime || !functions[at].attributes.runtime) {
            Some(at) => edges[node].push(at),
            None => sizes[node] = sizes[node].max(unseen(callee)),
        }
    }
    for members in components(edges.len(), |node| edges[node].iter().copied()) {
        let reached = members.iter().chain(members.iter().flat_map(|&node| &edges[node]));
        let most = reached.map(|&node| sizes[node]).max().unwrap_or(0);
        members.iter().for_each(|&node| sizes[node] = most);
    }
    sizes.truncate(functions.len());
    sizes
}

/// Whether a procedure calls through a pointer, itself or by `try`, and no table says where that leads.
fn calls_unlisted(function: &Function, globals: &Globals) -> bool {
    let is_try = |callee: Symbol| globals.symbols[callee].name.strip_prefix(RUNTIME_PREFIX) == Some("try");
    function.cfg().order.iter().flat_map(|&block| function.cmm_calls(block)).any(|call| {
        match function.as_symbol(call.callee) {
            Some(callee) => is_try(callee) && call.info.onward.is_none(),
            None => call.info.table.is_none(),
        }
    })
}
