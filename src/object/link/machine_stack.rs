//! The most machine stack that each procedure can come to use: the heaviest path from it in the call graph. There is
//! none if a cycle weighs anything.

use crate::backend::code::call_graph::{CallGraph, Edge, Target};
use crate::base::graph::components;
use crate::ir::Symbol;
use crate::object::program::Program;

#[derive(Clone, Copy, Debug, Default)]
pub struct Need {
    /// All that is known of it.
    pub bytes: u32,
    pub beyond: Option<Beyond>,
}

/// Why more may be needed than is known, from the mildest cause on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Beyond {
    /// This function is in another object.
    External(Symbol),
    /// This procedure calls C through a pointer.
    IndirectCall(Symbol),
    /// This procedure can come to call itself through C.
    Cycle(Symbol),
}

pub struct MachineStack {
    graph: CallGraph,
    needs: Vec<Need>,
}

impl MachineStack {
    pub fn new(program: &Program) -> Self {
        let graph = CallGraph::new(&program.procedures, &program.globals);
        let count = graph.edges.len();
        let mut needs = vec![Need::default(); count];
        let mut component_of = vec![usize::MAX; count];
        let successors = |node: usize| graph.successors(node).map(|(target, _)| target);
        for (number, members) in components(count, successors).iter().enumerate() {
            members.iter().for_each(|&member| component_of[member] = number);
            let mut need = Need::default();
            // One lap of a cycle passes no member twice.
            let mut lap = 0u32;
            for &member in members {
                let symbol = || program.procedures[member].symbol;
                let unknown = |cause: Beyond| Need { bytes: 0, beyond: Some(cause) };
                if let Some(procedure) = program.procedures.get(member) {
                    need.bytes = need.bytes.max(procedure.machine_frame).max(procedure.wiped_bytes);
                }
                let mut heaviest_inside = 0;
                for &Edge { target, weight } in &graph.edges[member] {
                    match target {
                        Target::Node(node) if component_of[node] == number => {
                            heaviest_inside = heaviest_inside.max(weight)
                        }
                        Target::Node(node) => need.raise(weight, needs[node]),
                        Target::External(callee) => need.raise(weight, unknown(Beyond::External(callee))),
                        Target::Pointer => need.raise(weight, unknown(Beyond::IndirectCall(symbol()))),
                    }
                }
                if heaviest_inside > 0 {
                    lap = lap.saturating_add(heaviest_inside);
                    need.beyond = need.beyond.max(Some(Beyond::Cycle(symbol())));
                }
            }
            need.bytes = need.bytes.saturating_add(lap);
            members.iter().for_each(|&member| needs[member] = need);
        }
        Self { graph, needs }
    }

    /// From the sp at which a procedure is entered.
    pub fn need(&self, procedure: Symbol) -> Need {
        self.graph.node(procedure).map_or_else(Need::default, |node| self.needs[node])
    }
}

impl Need {
    fn raise(&mut self, under: u32, callee: Need) {
        self.bytes = self.bytes.max(under.saturating_add(callee.bytes));
        self.beyond = self.beyond.max(callee.beyond);
    }
}
