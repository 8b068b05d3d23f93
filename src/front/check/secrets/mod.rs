//! The constant-time check: a whole-program taint analysis, from secrets to every place where one could affect timing.
//!
//! | Step | Files | |
//! |---|---|---|
//! | 1 | `flat` | numbers the values of all procedures, and gives calls and jumps one form |
//! | 2 | `roles`, `worklist` | pointer inference: which operand of a sum is the address |
//! | 3 | `points_to`, `objects` | points-to and escape analysis: which memory each address may lead to |
//! | 4 | `value_flow` | builds the graph of values and memory, and lists the sinks |
//! | 5 | `graph`, `sinks` | propagates taint with procedure summaries, and reports each sink that it reaches |
//! | 6 | `marks`, `divide` | marks the secrets in the IR, and rewrites their divisions by constants |
//!
//! A sink that a secret reaches through variables, arguments and results alone is an error. One that it reaches in any
//! other way depends on the points-to analysis, which may overestimate, and is a warning:
//!
//! ```text
//! put(W_ p, W_ x) { W_[p] = x; }                    x -> what put stores through p
//! f(secret W_ k) { call put(cell, k);               k -> x, so k -> cell's block
//!                  if (W_[cell]) { ... } }          cell's block -> the load -> a condition: a warning
//! ```

mod divide;
mod flat;
mod graph;
mod marks;
mod objects;
mod points_to;
mod roles;
mod sinks;
mod value_flow;
mod worklist;

use cranelift_entity::EntityRef;

use self::flat::FlatProgram;
use self::graph::{Grade, Node};
pub use self::marks::Marks;
use self::points_to::PointsTo;
use super::program::Program;
use crate::base::{Diagnostics, Severity};
use crate::target::Core;

/// Gives the marks for each procedure, or none at all if there is an error or no secret.
pub fn check(program: &Program, core: &Core, diagnostics: &mut Diagnostics) -> Vec<Marks> {
    if !program.procedures.iter().any(|procedure| procedure.function.attributes.declares_secrets) {
        return Vec::new();
    }
    let program = FlatProgram::new(program);
    let (graph, sinks) = value_flow::build(&program, &PointsTo::new(&program), core);
    let certain = graph.propagate(&[Node::SOURCE], Grade::Direct);
    diagnostics.extend(sinks::report(&sinks, &certain, Severity::Error));
    if diagnostics.has_errors() {
        return Vec::new();
    }
    let possible = graph.propagate(&[Node::SOURCE], Grade::Stored);
    diagnostics.extend(sinks::report(&sinks, &possible, Severity::Warning));

    let leaks: Vec<Node> = sinks.iter().map(|sink| sink.node).filter(|&node| possible.contains(node)).collect();
    let leads_to_warning = graph.backward_slice(&leaks, Grade::Indirect);
    let stays_secret = |node| certain.contains(node) || possible.contains(node) && !leads_to_warning[node.index()];
    let mut marks = marks::choose(&program, &graph, stays_secret);
    for (procedure, marks) in program.procedures.iter().zip(&mut marks) {
        marks.divisions = divide::choose(procedure, &possible, core);
    }
    marks
}
