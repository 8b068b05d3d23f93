//! Where finished code can go, and how much machine stack stays in use meanwhile.
//!
//! Procedures and blocks of data are the nodes. An edge weighs the stack that is held while its target runs: a call of
//! C or of a leaf weighs the caller's frame, and a transfer between Cmm procedures weighs nothing, since each starts
//! from its entry's context block.
//!
//! A Cmm procedure may also go wherever it has an address for, as it may store that as a return address. One that calls
//! or jumps through a pointer may go to any Cmm procedure whose address is taken anywhere.

use cranelift_entity::SecondaryMap;

use super::{Item, Procedure};
use crate::ir::{Convention, Definition, Globals, Symbol};
use crate::target::abi::STACK_STUBS;
use crate::target::{CallKind, Callee, Constant, Inst, Op, Reg};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Target {
    Node(usize),
    /// A procedure of another object, or machine code among the data.
    External(Symbol),
    /// A C function, through a pointer.
    Pointer,
}

#[derive(Clone, Copy)]
pub struct Edge {
    pub target: Target,
    pub weight: u32,
}

/// The nodes are the procedures in their order, then the blocks of data, then `any_cmm`.
pub struct CallGraph {
    pub edges: Vec<Vec<Edge>>,
    /// The procedures of any convention whose addresses are taken.
    pub taken: Vec<usize>,
    /// The node that leads to every Cmm procedure among those.
    pub any_cmm: usize,
    homes: SecondaryMap<Symbol, Option<usize>>,
}

impl CallGraph {
    pub fn new(procedures: &[Procedure], globals: &Globals) -> Self {
        let mut homes = SecondaryMap::new();
        procedures.iter().enumerate().for_each(|(index, procedure)| homes[procedure.symbol] = Some(index));
        for (symbol, info) in &globals.symbols {
            if let Definition::Data { block, .. } = info.definition {
                homes[symbol] = Some(procedures.len() + block.as_u32() as usize);
            }
        }
        let in_code = procedures.iter().map(|procedure| addresses(procedure).filter_map(|to| homes[to]).collect());
        let in_data =
            globals.data.values().map(|data| data.addresses.iter().filter_map(|word| homes[word.symbol]).collect());
        let held: Vec<Vec<usize>> = in_code.chain(in_data).collect();
        let mut taken: Vec<usize> = held.iter().flatten().copied().filter(|&node| node < procedures.len()).collect();
        taken.sort_unstable();
        taken.dedup();

        let builder = Builder { procedures, homes: &homes, held: &held };
        let mut edges: Vec<Vec<Edge>> = (0..procedures.len()).map(|index| builder.procedure(index)).collect();
        edges.extend(held[procedures.len()..].iter().chain([&taken]).map(|held| builder.through(held, 0).collect()));
        Self { edges, taken, any_cmm: held.len(), homes }
    }

    pub fn node(&self, symbol: Symbol) -> Option<usize> {
        self.homes[symbol]
    }

    /// The nodes that a node leads to, each with the weight of its edge.
    pub fn successors(&self, node: usize) -> impl Iterator<Item = (usize, u32)> {
        self.edges[node].iter().filter_map(|edge| match edge.target {
            Target::Node(target) => Some((target, edge.weight)),
            Target::External(_) | Target::Pointer => None,
        })
    }
}

struct Builder<'a> {
    procedures: &'a [Procedure],
    homes: &'a SecondaryMap<Symbol, Option<usize>>,
    /// For each procedure and block of data, the nodes whose addresses it holds.
    held: &'a [Vec<usize>],
}

impl Builder<'_> {
    /// The edges to the Cmm procedures and the data among these nodes.
    fn through(&self, nodes: &[usize], weight: u32) -> impl Iterator<Item = Edge> {
        let is_c = |node: usize| self.procedures.get(node).is_some_and(Procedure::is_c);
        nodes.iter().filter(move |&&node| !is_c(node)).map(move |&node| Edge { target: Target::Node(node), weight })
    }

    fn index_of(&self, callee: Symbol) -> Option<usize> {
        self.homes[callee].filter(|&node| node < self.procedures.len())
    }

    /// A growth stub gives up its own frame before it jumps to Cmm, so that jump counts as its caller's.
    fn transfers(&self, procedure: &Procedure) -> Vec<Transfer> {
        let is_stub = STACK_STUBS.contains(&procedure.name.as_str());
        let own = || transfers(procedure).filter(|transfer| !is_stub || transfer.kind != CallKind::Cmm);
        let stubs = own().filter(|call| call.kind == CallKind::Grow).filter_map(|call| self.index_of(call.callee?));
        let of_stubs = stubs.flat_map(|stub| transfers(&self.procedures[stub]));
        own().chain(of_stubs.filter(|transfer| transfer.kind == CallKind::Cmm)).collect()
    }

    fn procedure(&self, index: usize) -> Vec<Edge> {
        let procedure = &self.procedures[index];
        let (frame, any_cmm) = (procedure.machine_frame, Target::Node(self.held.len()));
        let mut runs_cmm = procedure.convention == Convention::Cmm;
        let under_cmm = if runs_cmm { 0 } else { frame };
        let mut edges = Vec::new();
        for transfer in self.transfers(procedure) {
            let weight = match transfer.kind {
                CallKind::Cmm => under_cmm,
                _ if transfer.is_call => frame,
                _ => 0,
            };
            runs_cmm |= transfer.kind == CallKind::Cmm;
            let target = match transfer.callee {
                Some(callee) => self.index_of(callee).map_or(Target::External(callee), Target::Node),
                None if transfer.kind != CallKind::Cmm => Target::Pointer,
                None if transfer.is_call => any_cmm,
                None => continue,
            };
            edges.push(Edge { target, weight });
        }
        if procedure.jumps_indirectly {
            edges.push(Edge { target: any_cmm, weight: under_cmm });
        }
        if runs_cmm {
            edges.extend(self.through(&self.held[index], under_cmm));
        }
        edges
    }
}

impl Procedure {
    pub fn is_c(&self) -> bool {
        matches!(self.convention, Convention::C(_))
    }

    pub fn insts(&self) -> impl Iterator<Item = &Inst> {
        self.items.iter().filter_map(|item| if let Item::Inst(inst) = item { Some(inst) } else { None })
    }
}

fn addresses(procedure: &Procedure) -> impl Iterator<Item = Symbol> {
    procedure.insts().filter_map(|inst| match inst.op {
        Op::Literal(Constant::Address(symbol, _)) => Some(symbol),
        _ => None,
    })
}

struct Transfer {
    callee: Option<Symbol>,
    kind: CallKind,
    is_call: bool,
}

/// Every call and jump but `bx lr`, and but a C entry's call of its own linked entry, which its frame accounts for.
fn transfers(procedure: &Procedure) -> impl Iterator<Item = Transfer> {
    let items = procedure.items.iter().enumerate();
    let linked_entry = procedure.items.iter().position(|item| matches!(item, Item::LinkedEntry));
    items.filter_map(move |(index, item)| {
        let Item::Inst(inst) = item else { return None };
        let (callee, kind, is_call) = match inst.op {
            Op::Call(_, CallKind::C) if linked_entry.is_some_and(|entry| index < entry) => return None,
            Op::Call(callee, kind) => (callee, kind, true),
            Op::Jump(None, _) if inst.uses.last() == Some(&Reg::LR) => return None,
            Op::Jump(callee, kind) => (callee, kind, false),
            _ => return None,
        };
        let callee = callee.map(|(Callee::Public(symbol) | Callee::Linked(symbol))| symbol);
        Some(Transfer { callee, kind, is_call })
    })
}
