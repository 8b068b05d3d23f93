//! The value-flow graph, and context-sensitive taint propagation over it (Reps, Horwitz and Sagiv, 1995).
//!
//! Each input of a procedure has a bit. A node's *sources* are the inputs of its procedure through which a secret
//! reaches it, and `ALWAYS` if one does whoever the caller is. When an output gains an input's bit, every call site
//! gets a *summary edge* from that argument to that result, so a result is tainted only by its own call's arguments:
//!
//! ```text
//! id(W_ x) { return (x); }      k taints x with bit 0, which reaches the result
//! (W_ a) = call id(k);          summary edge k -> a, so a is secret
//! (W_ b) = call id(n);          summary edge n -> b, so b stays public
//! ```
//!
//! A node has only 128 bits to gain, so the time is linear in the size of the graph.

use std::collections::VecDeque;

use cranelift_entity::{EntityRef, PrimaryMap, SecondaryMap, entity_impl};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::base::Span;
use crate::base::graph::reached;

/// An SSA value of some procedure, or anything else that can hold a secret.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Node(u32);
entity_impl!(Node, "node");

/// The global nodes that every program has.
impl Node {
    /// The taint source: every secret comes from here.
    pub const SOURCE: Self = Self(0);
    /// What is stored through unknown addresses.
    pub const UNKNOWN_STORES: Self = Self(1);
    /// What may be loaded through unknown addresses.
    pub const UNKNOWN_LOADS: Self = Self(2);
    /// The contents of every object whose address is stored in memory.
    pub const STORED_POINTEES: Self = Self(3);
    /// What `join` gets from the threads that run named procedures.
    pub const THREAD_RESULT: Self = Self(4);
    /// The words that are returned somewhere other than to the caller's return address.
    pub const NON_LOCAL_RESULTS: Self = Self(5);
    /// The results of all address-taken procedures.
    pub const INDIRECT_RESULTS: Self = Self(6);
    /// Tainted if a `secret` procedure reaches an indirect call.
    pub const INDIRECT_REACHED: Self = Self(7);
    /// What the callers' stack slots hold before an indirect call.
    pub const INDIRECT_STACK_IN: Self = Self(8);
    /// What an address-taken procedure stores in its caller's stack slots.
    pub const INDIRECT_STACK_OUT: Self = Self(9);
    pub const PREDEFINED: usize = 10;
}

pub type Nodes = SmallVec<[Node; 4]>;

/// Adjacency lists. Most nodes have only one edge.
pub type Lists<T> = SecondaryMap<Node, SmallVec<[T; 1]>>;

type Sources = u128;

const ALWAYS: Sources = 1 << 127;

/// How an edge carries a secret, from the most to the least certain. A propagation follows the edges up to some grade.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grade {
    /// In variables, and in the arguments and results of direct calls. The later stages follow these edges too.
    Plain,
    /// To or from a procedure that the runtime starts, or to a return point. A leak with no weaker edge is an error.
    Direct,
    /// In the results of an indirect call or return, which the optimiser may make direct.
    Indirect,
    /// In memory, or through unseen code.
    Stored,
}

/// What a message says of an edge on a secret's path.
#[derive(Clone, Copy)]
pub struct Note {
    pub span: Span,
    pub text: &'static str,
    /// The path is shown from here.
    is_origin: bool,
}

pub fn note(span: Span, text: &'static str) -> Option<Note> {
    Some(Note { span, text, is_origin: false })
}

pub fn origin(span: Span, text: &'static str) -> Option<Note> {
    Some(Note { span, text, is_origin: true })
}

#[derive(Clone, Copy)]
pub struct CallId(u32);

#[derive(Clone, Copy)]
enum EdgeKind {
    Local,
    /// To the callee's input with this bit.
    Call(u8),
    /// From one of the callee's outputs.
    Return(CallId),
}

#[derive(Clone, Copy)]
struct Edge {
    to: Node,
    kind: EdgeKind,
    grade: Grade,
    /// An index into `FlowGraph::notes`.
    note: Option<u32>,
}

pub struct FlowGraph {
    /// A global node, such as a block of data, belongs to no activation of any procedure.
    is_global: PrimaryMap<Node, bool>,
    edges: Lists<Edge>,
    /// For each call, the nodes that it passes, each with the bit of the callee's input.
    arguments: Vec<Vec<(u8, Node, Grade)>>,
    notes: Vec<Note>,
}

impl FlowGraph {
    pub fn new(node_count: usize) -> Self {
        let is_global = (0..node_count).map(|index| index < Node::PREDEFINED).collect();
        Self { is_global, edges: Lists::new(), arguments: Vec::new(), notes: Vec::new() }
    }

    pub fn node(&mut self) -> Node {
        self.is_global.push(false)
    }

    pub fn global_node(&mut self) -> Node {
        self.is_global.push(true)
    }

    pub fn call(&mut self) -> CallId {
        self.arguments.push(Vec::new());
        CallId(self.arguments.len() as u32 - 1)
    }

    fn add(&mut self, from: Node, to: Node, kind: EdgeKind, grade: Grade, note: Option<Note>) {
        self.edges[from].push(Edge { to, kind, grade, note: note.map(|_| self.notes.len() as u32) });
        self.notes.extend(note);
    }

    /// An edge within a procedure, or to or from a global node.
    pub fn edge(&mut self, from: Node, to: Node, grade: Grade, note: Option<Note>) {
        self.add(from, to, EdgeKind::Local, grade, note);
    }

    /// Such an edge from each of some nodes to each of some others.
    pub fn connect(&mut self, from: &[Node], to: &[Node], grade: Grade, note: Option<Note>) {
        for &from in from {
            to.iter().for_each(|&to| self.edge(from, to, grade, note));
        }
    }

    pub fn call_edge(&mut self, call: CallId, from: Node, (input, bit): (Node, u8), grade: Grade, note: Option<Note>) {
        self.arguments[call.0 as usize].push((bit, from, grade));
        self.add(from, input, EdgeKind::Call(bit), grade, note);
    }

    pub fn return_edge(&mut self, call: CallId, output: Node, to: Node, grade: Grade, note: Option<Note>) {
        self.add(output, to, EdgeKind::Return(call), grade, note);
    }

    /// What secrets in `seeds` reach along edges up to a grade.
    pub fn propagate(&self, seeds: &[Node], grade: Grade) -> Taint<'_> {
        let count = self.is_global.len();
        let (sources, trails) = (vec![0; count], vec![Trail::default(); count]);
        let mut taint = Taint { graph: self, sources, trails, worklist: seeds.iter().copied().collect() };
        seeds.iter().for_each(|seed| taint.sources[seed.index()] = ALWAYS);
        let (mut propagated, mut summaries) = (vec![0; count], FxHashMap::<Node, Vec<Edge>>::default());
        while let Some(node) = taint.worklist.pop_front() {
            let sources = taint.sources[node.index()];
            let new = sources & !std::mem::replace(&mut propagated[node.index()], sources);
            if new == 0 {
                continue;
            }
            summaries.get(&node).into_iter().flatten().rev().for_each(|edge| taint.follow(node, edge, new));
            for edge in self.edges[node].iter().rev().filter(|edge| edge.grade <= grade) {
                match edge.kind {
                    EdgeKind::Local => taint.follow(node, edge, new),
                    EdgeKind::Call(bit) => taint.follow(node, edge, 1 << bit),
                    EdgeKind::Return(call) => {
                        taint.follow(node, edge, new & ALWAYS);
                        for &(bit, argument, argument_grade) in &self.arguments[call.0 as usize] {
                            if new >> bit & 1 != 0 && argument_grade <= grade {
                                summaries.entry(argument).or_default().push(*edge);
                                taint.follow(argument, edge, taint.sources[argument.index()]);
                            }
                        }
                    }
                }
            }
        }
        taint
    }

    /// The context-insensitive backward slice: the nodes from which edges up to a grade lead to any of `ends`.
    pub fn backward_slice(&self, ends: &[Node], grade: Grade) -> Vec<bool> {
        let mut reversed = Lists::new();
        if !ends.is_empty() {
            for (from, edges) in self.edges.iter() {
                edges.iter().filter(|edge| edge.grade <= grade).for_each(|edge| reversed[edge.to].push(from.index()));
            }
        }
        reached(self.is_global.len(), ends.iter().map(|end| end.index()), |to| reversed[Node::new(to)].clone())
    }
}

/// The path by which a node was first tainted, as indices into `FlowGraph::notes`.
#[derive(Clone, Copy, Default)]
struct Trail {
    origin: Option<u32>,
    /// The last note after the origin, and the node whose trail has the ones before it.
    last: Option<(u32, Node)>,
}

/// The nodes that hold a secret in some activation of their procedure.
pub struct Taint<'a> {
    graph: &'a FlowGraph,
    sources: Vec<Sources>,
    trails: Vec<Trail>,
    worklist: VecDeque<Node>,
}

impl Taint<'_> {
    pub fn contains(&self, node: Node) -> bool {
        self.sources[node.index()] != 0
    }

    /// The origin of the first secret that came to a node, and up to `most` of the last notes on its way.
    pub fn path(&self, node: Node, most: usize) -> Vec<Note> {
        let trail = self.trails[node.index()];
        let backwards = std::iter::successors(trail.last, |&(_, before)| self.trails[before.index()].last);
        let notes: Vec<u32> = backwards.map(|(note, _)| note).take(most).chain(trail.origin).collect();
        notes.iter().rev().map(|&note| self.graph.notes[note as usize]).collect()
    }

    fn follow(&mut self, from: Node, edge: &Edge, sources: Sources) {
        let sources = if sources != 0 && self.graph.is_global[edge.to] { ALWAYS } else { sources };
        if sources & !self.sources[edge.to.index()] == 0 {
            return;
        }
        if !self.contains(edge.to) {
            let trail = self.trails[from.index()];
            self.trails[edge.to.index()] = match edge.note {
                None => trail,
                Some(note) if self.graph.notes[note as usize].is_origin => Trail { origin: Some(note), last: None },
                Some(note) => Trail { last: Some((note, from)), ..trail },
            };
        }
        self.sources[edge.to.index()] |= sources;
        self.worklist.push_back(edge.to);
    }
}
