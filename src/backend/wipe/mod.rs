//! Clears what a call from C leaves of its secrets: once, as it returns, and as far as it can have reached.
//!
//! `mark_entries` picks the C entries on the first SSA form, so the choice is the same at every level. `add_wipes` runs
//! when all code is finished, since only then is every callee's frame known. It gives each entry that must wipe a
//! single `bx lr` (`exits`), finds what the entry and its callees can have written (`residue`), and puts the code
//! that clears that (`code`) before the `bx lr`.
//!
//! A procedure that can only run under a `secret` entry is *covered*: that entry's wipe does for it. So a marked entry
//! that only covered code calls does not wipe, and one that others call too gets a second, linked entry with no wipe:
//!
//! ```text
//! g:         push {r4, lr}; bl g.linked; pop {r4, lr}; <wipe>; bx lr
//! g.linked:  <the procedure>
//! ```
//!
//! Recursion through C calls has no greatest depth, so each C procedure on a cycle wipes for itself; callers omit it.

mod code;
mod exits;
mod residue;

use cranelift_entity::EntityRef;
use rustc_hash::FxHashSet;

use crate::backend::code::call_graph::{CallEdge, CallGraph, EdgeEnd};
use crate::backend::code::{Item, Procedure};
use crate::base::graph::{predecessors, reached};
use crate::ir::{Convention, Module, address_graph};
use crate::options::Options;
use crate::target::{CallKind, Callee, Op};

/// Marks the C entries that handle secrets, themselves or in the Cmm procedures that they name in code or through data.
pub fn mark_entries(module: &mut Module, _: &Options) {
    let Module { functions, globals, .. } = module;
    if !functions.iter().any(|function| function.attributes.declares_secrets) {
        return;
    }
    let program = || functions.iter().filter(|function| !function.attributes.runtime);
    let users = predecessors(&address_graph(globals, program()));
    let mut is_c = vec![false; users.len()];
    program().for_each(|function| is_c[function.symbol.index()] = matches!(function.convention, Convention::C(_)));
    let starts = functions.iter().filter(|own| own.attributes.declares_secrets).map(|own| own.symbol.index());
    let is_marked = reached(users.len(), starts, |node| if is_c[node] { Vec::new() } else { users[node].clone() });
    for function in functions {
        function.attributes.wipes = is_marked[function.symbol.index()] && is_c[function.symbol.index()];
    }
}

/// `procedures` are those of `module.functions`, then the runtime's stubs.
#[expect(clippy::ptr_arg, reason = "the pass table fixes the signature")]
pub fn add_wipes(procedures: &mut Vec<Procedure>, module: &mut Module, options: &Options) {
    let functions = &module.functions;
    let marked: Vec<usize> = (0..functions.len()).filter(|&at| functions[at].attributes.wipes).collect();
    if marked.is_empty() {
        return;
    }
    let graph = call_graph(procedures, module);
    let is_recursive = recursive_c_procedures(&graph, &marked, procedures);
    let is_secret_entry =
        |node: usize| functions.get(node).is_some_and(|own| own.attributes.wipes && own.attributes.secret);
    let exported = (0..procedures.len()).filter(|&at| module.globals.symbols[procedures[at].symbol].exported);
    let uncovered = |node: usize| if is_secret_entry(node) { Vec::new() } else { graph.successors(node).collect() };
    let is_exposed = reached(graph.edges.len(), exported.chain(graph.taken.iter().copied()), uncovered);

    let mut wipes = is_recursive.clone();
    marked.iter().for_each(|&entry| wipes[entry] |= is_exposed[entry]);
    let mut has_covered_callers = vec![false; procedures.len()];
    for caller in (0..functions.len()).filter(|&caller| is_secret_entry(caller) || !is_exposed[caller]) {
        for item in &mut procedures[caller].items {
            if let Item::Inst(inst) = item
                && let Op::Call(Some(callee), CallKind::C) | Op::Jump(Some(callee), CallKind::C) = &mut inst.op
                && let Callee::Public(symbol) = *callee
                && let Some(entry) = graph.nodes[symbol].filter(|&entry| wipes[entry] && !is_recursive[entry])
            {
                *callee = Callee::Linked(symbol);
                has_covered_callers[entry] = true;
            }
        }
    }
    let mut returns = Vec::new();
    for (index, procedure) in procedures.iter_mut().enumerate().filter(|&(index, _)| wipes[index]) {
        let exit = if has_covered_callers[index] { Some(exits::wrap(procedure)) } else { exits::merge(procedure) };
        returns.extend(exit.map(|exit| (index, exit)));
    }

    // Some frames have grown.
    let residues = residue::find(&call_graph(procedures, module), procedures, &is_recursive, options);
    for (index, exit) in returns {
        let procedure = &mut procedures[index];
        // The saved registers are the caller's own, so they hold secrets only if the caller counts on this wipe.
        let spared = if is_recursive[index] { 0 } else { exit.saved_bytes };
        code::insert(procedure, exit.item, residues[index], spared, options);
    }
}

/// The graph, with one more node: a call through a pointer may reach any C procedure whose address is taken.
fn call_graph(procedures: &[Procedure], module: &Module) -> CallGraph {
    let mut graph = CallGraph::new(procedures, &module.globals);
    let any_c = EdgeEnd::Node(graph.edges.len());
    for edges in &mut graph.edges {
        let heaviest = edges.iter().filter(|edge| edge.to == EdgeEnd::Pointer).map(|edge| edge.weight).max();
        edges.extend(heaviest.map(|weight| CallEdge { to: any_c, weight }));
    }
    let taken = graph.taken.iter().filter(|&&node| procedures[node].is_c());
    graph.edges.push(taken.map(|&node| CallEdge { to: EdgeEnd::Node(node), weight: 0 }).collect());
    graph
}

/// The C procedures under the marked entries that are on a cycle which takes stack. Every such cycle has one.
fn recursive_c_procedures(graph: &CallGraph, marked: &[usize], procedures: &[Procedure]) -> Vec<bool> {
    let is_under_entry = reached(graph.edges.len(), marked.iter().copied(), |node| graph.successors(node));
    let mut is_recursive = vec![false; graph.edges.len()];
    for members in graph.components() {
        let inside: FxHashSet<usize> = members.iter().copied().collect();
        let takes_stack =
            |edge: &CallEdge| edge.weight > 0 && matches!(edge.to, EdgeEnd::Node(to) if inside.contains(&to));
        if is_under_entry[members[0]] && members.iter().flat_map(|&member| &graph.edges[member]).any(takes_stack) {
            members.iter().for_each(|&node| is_recursive[node] = procedures.get(node).is_some_and(Procedure::is_c));
        }
    }
    is_recursive
}
