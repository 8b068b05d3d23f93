//! The graph along which secrets flow, and what they reach in it when every return goes back to its own call.
//!
//! Each input of a procedure has a bit. A node's *sources* are the inputs of its procedure from which a secret comes to
//! it, and `OWN` if one comes whatever the call. When an output gains an input's bit, every call gets a *summary edge*
//! from that argument to that result (Reps, Horwitz and Sagiv, 1995). So a helper can serve secret and public callers,
//! and since a node has only 128 bits to gain, the time is linear in the size of the graph.

use std::collections::VecDeque;

use cranelift_entity::{EntityRef, SecondaryMap};

use super::lists::Lists;
use super::program::Node;
use crate::base::source::Span;

type Sources = u128;

const OWN: Sources = 1 << 127;

/// How an edge carries a secret. Each search follows the edges up to some grade.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grade {
    /// In variables, and in the arguments and results of named calls, as the later stages follow it too.
    Plain,
    /// In those of a procedure that the runtime starts, or to a return point. A leak along these alone is an error.
    Direct,
    /// In results that come by way of a code address, which the optimiser may find out.
    Indirect,
    /// In memory, or through unseen code.
    Stored,
}

/// A place that a message shows on a secret's path.
#[derive(Clone, Copy)]
pub struct Hop {
    pub span: Span,
    pub text: &'static str,
    /// The path is shown from here.
    pub is_origin: bool,
}

/// A call, by its number.
#[derive(Clone, Copy)]
pub struct Site(u32);

#[derive(Clone, Copy)]
enum Kind {
    Within,
    /// To the callee's input with this bit.
    Enter(u8),
    /// From one of the callee's outputs.
    Leave(Site),
}

#[derive(Clone, Copy)]
struct Edge {
    to: Node,
    kind: Kind,
    grade: Grade,
    hop: Option<u32>,
}

#[derive(Default)]
pub struct Graph {
    node_count: usize,
    edges: Lists<Node, Edge>,
    /// Belongs to no call of any procedure, as a block of data does.
    is_shared: SecondaryMap<Node, bool>,
    /// For each call, the nodes that it passes, with the bits of the callee's inputs.
    sites: Vec<Vec<(u8, Node, Grade)>>,
    hops: Vec<Hop>,
}

impl Graph {
    pub fn new(node_count: usize) -> Self {
        Self { node_count, ..Self::default() }
    }

    pub fn node(&mut self) -> Node {
        self.node_count += 1;
        Node::new(self.node_count - 1)
    }

    pub fn share(&mut self, node: Node) -> Node {
        self.is_shared[node] = true;
        node
    }

    pub fn shared_node(&mut self) -> Node {
        let node = self.node();
        self.share(node)
    }

    pub fn site(&mut self) -> Site {
        self.sites.push(Vec::new());
        Site(self.sites.len() as u32 - 1)
    }

    fn add(&mut self, from: Node, to: Node, kind: Kind, grade: Grade, hop: Option<Hop>) {
        let index = hop.map(|_| self.hops.len() as u32);
        self.hops.extend(hop);
        self.edges.push(from, Edge { to, kind, grade, hop: index });
    }

    /// An edge within a procedure, or to or from a shared node.
    pub fn edge(&mut self, from: Node, to: Node, grade: Grade, hop: Option<Hop>) {
        self.add(from, to, Kind::Within, grade, hop);
    }

    pub fn enter(&mut self, site: Site, from: Node, (input, bit): (Node, u8), grade: Grade, hop: Option<Hop>) {
        self.sites[site.0 as usize].push((bit, from, grade));
        self.add(from, input, Kind::Enter(bit), grade, hop);
    }

    pub fn leave(&mut self, site: Site, output: Node, to: Node, grade: Grade, hop: Option<Hop>) {
        self.add(output, to, Kind::Leave(site), grade, hop);
    }

    /// What secrets in `seeds` reach.
    pub fn search(&self, seeds: impl IntoIterator<Item = Node>, grade: Grade) -> Reached {
        let mut search = Search {
            graph: self,
            sources: vec![0; self.node_count],
            pending: VecDeque::new(),
            reached: Reached { trails: vec![None; self.node_count], steps: Vec::new() },
        };
        // The sources that each node has passed on, and the summary edges.
        let (mut passed, mut summaries) = (vec![0; self.node_count], Lists::<Node, Edge>::default());
        for seed in seeds {
            (search.sources[seed.index()], search.reached.trails[seed.index()]) = (OWN, Some(Trail::default()));
            search.pending.push_back(seed);
        }
        while let Some(node) = search.pending.pop_front() {
            let sources = search.sources[node.index()];
            let new = sources & !std::mem::replace(&mut passed[node.index()], sources);
            if new == 0 {
                continue;
            }
            summaries.get(node).for_each(|edge| search.follow(node, edge, new));
            for edge in self.edges.get(node).filter(|edge| edge.grade <= grade) {
                match edge.kind {
                    Kind::Within => search.follow(node, edge, new),
                    Kind::Enter(bit) => search.follow(node, edge, 1 << bit),
                    Kind::Leave(site) => {
                        search.follow(node, edge, new & OWN);
                        let inputs = self.sites[site.0 as usize].iter();
                        for &(_, argument, _) in inputs.filter(|input| new >> input.0 & 1 != 0 && input.2 <= grade) {
                            summaries.push(argument, *edge);
                            search.follow(argument, edge, search.sources[argument.index()]);
                        }
                    }
                }
            }
        }
        search.reached
    }

    /// The nodes from which edges up to a grade lead to any of `ends`, whichever call they return to.
    pub fn leading_to(&self, ends: Vec<Node>, grade: Grade) -> SecondaryMap<Node, bool> {
        let (mut leads, mut pending) = (SecondaryMap::new(), ends);
        let mut reversed = Lists::default();
        for from in (0..if pending.is_empty() { 0 } else { self.node_count }).map(Node::new) {
            self.edges.get(from).filter(|edge| edge.grade <= grade).for_each(|edge| reversed.push(edge.to, from));
        }
        while let Some(node) = pending.pop() {
            if !std::mem::replace(&mut leads[node], true) {
                pending.extend(reversed.get(node));
            }
        }
        leads
    }

    /// The origin of the first secret that came to a node, and up to `most` of the last hops on its way.
    pub fn path(&self, reached: &Reached, node: Node, most: usize) -> Vec<Hop> {
        let trail = reached.trails[node.index()].unwrap_or_default();
        let step = |index: Option<u32>| index.map(|index| reached.steps[index as usize]);
        let last = std::iter::successors(step(trail.last), |&(_, before)| step(before)).map(|(hop, _)| hop);
        let mut path: Vec<Hop> = last.take(most).chain(trail.origin).map(|hop| self.hops[hop as usize]).collect();
        path.reverse();
        path
    }
}

#[derive(Clone, Copy, Default)]
struct Trail {
    /// An index into `Graph::hops`.
    origin: Option<u32>,
    /// An index into `Reached::steps`.
    last: Option<u32>,
}

/// The nodes that hold a secret in some call of their procedure.
pub struct Reached {
    trails: Vec<Option<Trail>>,
    /// A hop, and the step before it.
    steps: Vec<(u32, Option<u32>)>,
}

impl Reached {
    pub fn contains(&self, node: Node) -> bool {
        self.trails[node.index()].is_some()
    }
}

struct Search<'a> {
    graph: &'a Graph,
    sources: Vec<Sources>,
    pending: VecDeque<Node>,
    reached: Reached,
}

impl Search<'_> {
    fn follow(&mut self, from: Node, edge: &Edge, sources: Sources) {
        let sources = if sources != 0 && self.graph.is_shared[edge.to] { OWN } else { sources };
        let known = &mut self.sources[edge.to.index()];
        if sources & !*known == 0 {
            return;
        }
        *known |= sources;
        self.pending.push_back(edge.to);
        let Reached { trails, steps } = &mut self.reached;
        if let (Some(trail), None) = (trails[from.index()], trails[edge.to.index()]) {
            trails[edge.to.index()] = Some(match edge.hop {
                None => trail,
                Some(hop) if self.graph.hops[hop as usize].is_origin => Trail { origin: Some(hop), last: None },
                Some(hop) => {
                    steps.push((hop, trail.last));
                    Trail { last: Some(steps.len() as u32 - 1), ..trail }
                }
            });
        }
    }
}
