//! Finds the procedures whose frames the program could observe.
//!
//! Lowering marks a procedure that names `Sp`, `SpLim` or `SpTop`. Such a procedure can see its callers' frames too, so
//! the mark spreads to them, and to whatever calls through a pointer if a marked procedure's address is taken. Any
//! other frame is the compiler's own affair: it may go on the machine stack, and its callers may check for it.

use crate::ir::{CallGraph, Mention, Module, address_taken};
use crate::options::{Options, tuning};

/// Runs before inlining, so that a caller already has the marks of all that may be inlined in it.
pub fn find_exposed_frames(module: &mut Module, options: &Options) {
    let graph = CallGraph::new(module, &[Mention::CmmCall, Mention::Onward]);
    let is_taken = address_taken(module, |_| true);
    let functions = &module.functions;
    // The runtime's services look at no frame but through its map.
    let names_stack = |at: usize| functions[at].attributes.exposes_frame && !functions[at].attributes.runtime;
    let looks = graph.leads_to(names_stack);
    let pointers_look = functions.iter().zip(&looks).any(|(function, &looks)| looks && is_taken[function.symbol]);
    let is_exposed = graph.leads_to(|at| looks[at] || pointers_look && graph.references[at].has_indirect_calls);
    for (function, is_exposed) in module.functions.iter_mut().zip(is_exposed) {
        let attributes = &mut function.attributes;
        attributes.exposes_frame = is_exposed || attributes.runtime || tuning::FOR_DEBUGGING[options.level];
    }
}
