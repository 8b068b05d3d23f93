//! The call graph of finished code: where it can go, and how much machine stack stays in use meanwhile.
//!
//! Procedures and blocks of data are the nodes. An edge weighs the stack that is held while its target runs: a call of
//! C or of a leaf weighs the caller's frame, and a transfer between Cmm procedures weighs nothing, since each starts
//! from its entry's context block.
//!
//! A Cmm procedure may also go wherever it has an address for, as it may store that as a return address. One that jumps
//! or returns through a pointer may go to any Cmm procedure whose address is taken anywhere. One that calls through a
//! pointer may go to the callbacks among those.

use cranelift_entity::SecondaryMap;

use super::decode::CallOrJump;
use super::procedure::Procedure;
use crate::base::graph::components;
use crate::ir::{Convention, Definition, Globals, Symbol};
use crate::target::abi::STACK_STUBS;
use crate::target::{CallKind, Constant, Op};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EdgeEnd {
    Node(usize),
    /// A procedure of another object, or machine code among the data.
    External(Symbol),
    /// A C function, through a pointer.
    Pointer,
}

#[derive(Clone, Copy)]
pub struct CallEdge {
    pub to: EdgeEnd,
    pub weight: u32,
}

/// The nodes are the procedures in their order, then the blocks of data, then `any_cmm` and `any_callback`.
pub struct CallGraph {
    pub edges: Vec<Vec<CallEdge>>,
    /// The procedures of any convention whose addresses are taken.
    pub taken: Vec<usize>,
    /// The node that leads to every Cmm procedure among those.
    pub any_cmm: usize,
    /// The node that leads to the callbacks among those.
    pub any_callback: usize,
    /// The node of the procedure or the block of data that defines each symbol.
    pub nodes: SecondaryMap<Symbol, Option<usize>>,
}

impl CallGraph {
    pub fn new(procedures: &[Procedure], globals: &Globals) -> Self {
        let mut nodes = SecondaryMap::new();
        procedures.iter().enumerate().for_each(|(index, procedure)| nodes[procedure.symbol] = Some(index));
        for (symbol, info) in &globals.symbols {
            if let Definition::Data { block, .. } = info.definition {
                nodes[symbol] = Some(procedures.len() + block.as_u32() as usize);
            }
        }
        let in_code = procedures.iter().map(|procedure| addresses(procedure).collect());
        let in_data = globals.data.values().map(|own| own.addresses.iter().map(|to| to.symbol).collect());
        // For each procedure and block of data, the symbols whose addresses it holds, and their nodes.
        let symbols: Vec<Vec<Symbol>> = in_code.chain(in_data).collect();
        let held: Vec<Vec<usize>> =
            symbols.iter().map(|all| all.iter().filter_map(|&to| nodes[to]).collect()).collect();
        let mut taken: Vec<usize> = held.iter().flatten().copied().filter(|&node| node < procedures.len()).collect();
        taken.sort_unstable();
        taken.dedup();
        let callbacks: Vec<usize> = taken.iter().copied().filter(|&node| procedures[node].is_callback).collect();

        let mut graph = Self { edges: Vec::new(), taken, any_cmm: held.len(), any_callback: held.len() + 1, nodes };
        let of_code = procedures.iter().zip(&held).map(|(procedure, held)| graph.edges_of(procedure, held, procedures));
        let others = held[procedures.len()..].iter().chain([&graph.taken, &callbacks]);
        graph.edges = of_code.chain(others.map(|held| to_cmm(held, 0, procedures))).collect();
        // A promised import has no node, but is known to be a Cmm procedure.
        for (edges, symbols) in graph.edges.iter_mut().zip(symbols) {
            let imports = symbols.into_iter().filter(|&symbol| globals.promise_of_import(symbol).is_some());
            edges.extend(imports.map(|import| CallEdge { to: EdgeEnd::External(import), weight: 0 }));
        }
        graph
    }

    pub fn successors(&self, node: usize) -> impl Iterator<Item = usize> {
        self.edges[node].iter().filter_map(|edge| if let EdgeEnd::Node(to) = edge.to { Some(to) } else { None })
    }

    /// The strongly connected components, callees first.
    pub fn components(&self) -> Vec<Vec<usize>> {
        components(self.edges.len(), |node| self.successors(node))
    }

    fn edges_of(&self, procedure: &Procedure, held: &[usize], procedures: &[Procedure]) -> Vec<CallEdge> {
        let index_of = |callee: Symbol| self.nodes[callee].filter(|&node| node < procedures.len());
        // All that stands before a C entry's linked entry is its call of that, which its frame already accounts for.
        let start = if procedure.is_c() { procedure.linked_entry().unwrap_or(0) } else { 0 };
        let mut own: Vec<CallOrJump> = procedure.transfers(start).collect();
        // A growth stub gives up its own frame before it jumps to Cmm, so that jump counts as its caller's.
        if STACK_STUBS.contains(&procedure.name.as_str()) {
            own.retain(|transfer| transfer.kind != CallKind::Cmm);
        }
        let stubs = own.iter().filter(|call| call.kind == CallKind::Grow).filter_map(|call| index_of(call.symbol()?));
        let of_stubs = stubs.flat_map(|stub| procedures[stub].transfers(0)).filter(|jump| jump.kind == CallKind::Cmm);

        let (frame, any_cmm) = (procedure.machine_frame, EdgeEnd::Node(self.any_cmm));
        let mut runs_cmm = procedure.convention == Convention::Cmm;
        let under_cmm = if runs_cmm { 0 } else { frame };
        let mut edges = Vec::new();
        for transfer in own.iter().copied().chain(of_stubs) {
            let weight = match transfer.kind {
                CallKind::Cmm => under_cmm,
                _ if transfer.is_call => frame,
                _ => 0,
            };
            runs_cmm |= transfer.kind == CallKind::Cmm;
            let to = match transfer.symbol() {
                Some(callee) => index_of(callee).map_or(EdgeEnd::External(callee), EdgeEnd::Node),
                None if transfer.kind != CallKind::Cmm => EdgeEnd::Pointer,
                None => continue,
            };
            edges.push(CallEdge { to, weight });
        }
        if procedure.jumps_indirectly {
            edges.push(CallEdge { to: any_cmm, weight: under_cmm });
        } else if procedure.calls_indirectly {
            edges.push(CallEdge { to: EdgeEnd::Node(self.any_callback), weight: under_cmm });
        }
        if runs_cmm {
            edges.extend(to_cmm(held, under_cmm, procedures));
        }
        edges
    }
}

/// The edges to the Cmm procedures and the data among these nodes.
fn to_cmm(nodes: &[usize], weight: u32, procedures: &[Procedure]) -> Vec<CallEdge> {
    let others = nodes.iter().filter(|&&node| !procedures.get(node).is_some_and(Procedure::is_c));
    others.map(|&node| CallEdge { to: EdgeEnd::Node(node), weight }).collect()
}

fn addresses(procedure: &Procedure) -> impl Iterator<Item = Symbol> {
    procedure.insts().chain(procedure.outlined.values().flatten()).filter_map(|inst| match inst.op {
        Op::Literal(Constant::Address(symbol, _)) => Some(symbol),
        _ => None,
    })
}
