//! The most machine stack that a procedure can use: the heaviest path in the call graph, unless a cycle takes stack.

use crate::backend::code::call_graph::{CallEdge, CallGraph, EdgeEnd};
use crate::ir::Symbol;
use crate::object::program::Program;

#[derive(Clone, Copy, Debug, Default)]
pub struct StackNeed {
    /// The part that can be counted.
    pub bytes: u32,
    pub uncounted: Option<Uncounted>,
}

/// Why more may be needed than is known, from the mildest cause on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Uncounted {
    /// This function is in another object.
    External(Symbol),
    /// This procedure calls C through a pointer.
    IndirectCall(Symbol),
    /// This procedure can come to call itself through C.
    Cycle(Symbol),
}

/// How an image's machine stack is made up.
#[derive(Clone, Copy, Debug)]
pub struct StackBudget {
    /// From reset, with all threads.
    pub threads: u32,
    /// With every priority above 0 pre-empting the one below it.
    pub priorities: u32,
    /// With every handler active at once, and the frames that the processor pushes for them.
    pub handlers: u32,
    /// The sum of those.
    pub worst: StackNeed,
    pub reserved: u32,
}

pub struct MachineStack {
    graph: CallGraph,
    needs: Vec<StackNeed>,
}

impl MachineStack {
    pub fn new(program: &Program) -> Self {
        let graph = CallGraph::new(&program.procedures, &program.globals);
        let mut needs = vec![StackNeed::default(); graph.edges.len()];
        let mut component_of = vec![usize::MAX; graph.edges.len()];
        for (number, members) in graph.components().iter().enumerate() {
            members.iter().for_each(|&member| component_of[member] = number);
            let mut need = StackNeed::default();
            // One lap of a cycle passes no member twice.
            let mut lap = 0u32;
            for &member in members {
                let symbol = || program.procedures[member].symbol;
                let unknown = |cause: Uncounted| StackNeed { bytes: 0, uncounted: Some(cause) };
                if let Some(procedure) = program.procedures.get(member) {
                    need.bytes = need.bytes.max(procedure.machine_frame).max(procedure.wiped_bytes);
                }
                let mut heaviest = 0;
                for &CallEdge { to, weight } in &graph.edges[member] {
                    match to {
                        EdgeEnd::Node(node) if component_of[node] == number => heaviest = heaviest.max(weight),
                        EdgeEnd::Node(node) => need.raise(weight, needs[node]),
                        EdgeEnd::External(callee) => need.raise(weight, unknown(Uncounted::External(callee))),
                        EdgeEnd::Pointer => need.raise(weight, unknown(Uncounted::IndirectCall(symbol()))),
                    }
                }
                if heaviest > 0 {
                    lap = lap.saturating_add(heaviest);
                    need.uncounted = need.uncounted.max(Some(Uncounted::Cycle(symbol())));
                }
            }
            need.bytes = need.bytes.saturating_add(lap);
            members.iter().for_each(|&member| needs[member] = need);
        }
        Self { graph, needs }
    }

    /// From the sp at which a procedure is entered.
    pub fn need(&self, procedure: Symbol) -> StackNeed {
        self.graph.nodes[procedure].map_or_else(StackNeed::default, |node| self.needs[node])
    }

    /// That of a Cmm procedure which is known only by its address.
    pub fn need_of_any(&self) -> StackNeed {
        self.needs[self.graph.any_cmm]
    }
}

impl StackNeed {
    /// With another on top of it.
    pub fn plus(mut self, above: StackNeed) -> Self {
        self.raise(self.bytes, above);
        self
    }

    /// Makes room for a callee too, on top of so many bytes.
    pub fn raise(&mut self, under: u32, callee: StackNeed) {
        self.bytes = self.bytes.max(under.saturating_add(callee.bytes));
        self.uncounted = self.uncounted.max(callee.uncounted);
    }
}
