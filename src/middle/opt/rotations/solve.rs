//! Chooses each node's pending rotation.
//!
//! A node costs nothing if it *follows* an operand, by taking on its rotation. So rotations spread from the values that
//! have none, and a loop's parameter follows what the loop passes it. That is free unless a parameter ends up following
//! itself. Round Keccak's loop, for one, every word can trace its rotation back to a round constant.
//!
//! Each connected part of the graph is solved twice in that way: with its parameters following, and with them as they
//! are. The cheaper is then improved by changing what one node follows at a time.

use super::graph::{Demand, Graph, Kind, Operand, Term, is_immediate_mask};
use crate::base::graph::leader;
use crate::ir::BinaryOp::And;
use crate::options::{Level, tuning};

/// A parameter that still has no rotation after this many passes over its part gets none.
const MOST_PASSES: usize = 8;

/// What a node follows.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Lead {
    /// An operand with no rotation, if there is one; else the first whose rotation is known.
    Any,
    Operand(usize),
    /// Nothing: it has no rotation, whatever that costs.
    Nothing,
}

const UNKNOWN: u32 = u32::MAX;

/// Nodes and demands, by index, that have no bearing on any others.
#[derive(Clone, Default)]
struct Part {
    nodes: Vec<usize>,
    demands: Vec<usize>,
}

pub fn pending_rotations(graph: &Graph, level: Level) -> Vec<u32> {
    let count = graph.nodes.len();
    let mut solver = Solver { graph, leads: vec![Lead::Any; count], pending: vec![0; count] };
    let mut budget = tuning::ROTATION_WORK[level];
    parts(graph).iter().for_each(|part| solver.solve(part, &mut budget));
    solver.pending
}

fn terms(kind: &Kind) -> Vec<Term> {
    match kind {
        Kind::Bitwise(operands) => operands.iter().map(|operand| operand.term).collect(),
        Kind::Masked(_, term, _) => vec![*term],
        Kind::Parameter(arrivals) => arrivals.iter().map(|arrival| arrival.term).collect(),
    }
}

/// Those that have a rotation in them.
fn parts(graph: &Graph) -> Vec<Part> {
    let mut parents: Vec<usize> = (0..graph.nodes.len()).collect();
    let mut is_rotated = vec![false; graph.nodes.len()];
    let demanded = |demand: &Demand| Some((demand.either[0].node.or(demand.either[1].node)?, demand.either.to_vec()));
    let nodes = graph.nodes.iter().enumerate().map(|(index, node)| (index, terms(&node.kind)));
    for (node, terms) in nodes.chain(graph.demands.iter().filter_map(demanded)) {
        is_rotated[node] |= terms.iter().any(|term| term.offset != 0);
        for other in terms.iter().filter_map(|term| term.node) {
            let (own, other) = (leader(&mut parents, node), leader(&mut parents, other));
            parents[own.max(other)] = own.min(other);
        }
    }
    let mut parts = vec![Part::default(); graph.nodes.len()];
    (0..graph.nodes.len()).for_each(|node| parts[leader(&mut parents, node)].nodes.push(node));
    for (index, demand) in graph.demands.iter().enumerate() {
        demanded(demand).into_iter().for_each(|(node, _)| parts[leader(&mut parents, node)].demands.push(index));
    }
    parts.retain(|part| part.nodes.iter().any(|&node| is_rotated[node]));
    parts
}

struct Solver<'a> {
    graph: &'a Graph,
    leads: Vec<Lead>,
    pending: Vec<u32>,
}

impl Solver<'_> {
    /// The budget counts the nodes that trials may visit.
    fn solve(&mut self, part: &Part, budget: &mut usize) {
        let is_parameter = |&node: &usize| matches!(self.graph.nodes[node].kind, Kind::Parameter(_));
        let parameters: Vec<usize> = part.nodes.iter().copied().filter(is_parameter).collect();
        let following = self.cost(part);
        parameters.iter().for_each(|&node| self.leads[node] = Lead::Nothing);
        let mut best = self.cost(part);
        if following < best {
            parameters.iter().for_each(|&node| self.leads[node] = Lead::Any);
            best = following;
        }
        let mut has_gained = true;
        while std::mem::take(&mut has_gained) {
            for &node in parameters.iter().chain(&part.nodes) {
                let leads: &[Lead] = match self.graph.nodes[node].kind {
                    Kind::Bitwise(_) => &[Lead::Nothing, Lead::Operand(0), Lead::Operand(1)],
                    Kind::Masked(..) | Kind::Parameter(_) => &[Lead::Nothing, Lead::Any],
                };
                for &lead in leads {
                    if best == 0.0 || *budget < part.nodes.len() || lead == self.leads[node] {
                        continue;
                    }
                    *budget -= part.nodes.len();
                    let former = std::mem::replace(&mut self.leads[node], lead);
                    match self.cost(part) {
                        cost if cost < best => (best, has_gained) = (cost, true),
                        _ => self.leads[node] = former,
                    }
                }
            }
        }
        self.cost(part);
    }

    /// Spreads the rotations through a part, and gives the weight of the instructions that they leave to be made.
    fn cost(&mut self, part: &Part) -> f64 {
        self.spread(part);
        let nodes = part.nodes.iter().map(|&node| self.node_cost(node));
        let is_unmet = |demand: &&Demand| demand.either.iter().all(|term| term.rotation(&self.pending) != 0);
        let demands = part.demands.iter().map(|&demand| &self.graph.demands[demand]).filter(is_unmet);
        nodes.chain(demands.map(|demand| demand.weight)).map(f64::from).sum()
    }

    fn spread(&mut self, part: &Part) {
        part.nodes.iter().for_each(|&node| self.pending[node] = UNKNOWN);
        let mut unknown = part.nodes.clone();
        for pass in 0.. {
            let before = unknown.len();
            unknown.retain(|&node| {
                let is_late = pass >= MOST_PASSES && matches!(self.graph.nodes[node].kind, Kind::Parameter(_));
                self.pending[node] = self.followed(node).unwrap_or(if is_late { 0 } else { UNKNOWN });
                self.pending[node] == UNKNOWN
            });
            match unknown.first() {
                None => break,
                // Only a parameter can come first. It leads to itself, so it must start somewhere.
                Some(_) if unknown.len() == before => self.pending[unknown.remove(0)] = 0,
                Some(_) => {}
            }
        }
    }

    fn rotation(&self, term: Term) -> Option<u32> {
        term.node.is_none_or(|node| self.pending[node] != UNKNOWN).then(|| term.rotation(&self.pending))
    }

    /// The rotation that a node takes on, once that is known.
    fn followed(&self, node: usize) -> Option<u32> {
        match (&self.graph.nodes[node].kind, self.leads[node]) {
            (_, Lead::Nothing) => Some(0),
            (Kind::Bitwise([first, Operand { is_complemented: true, .. }]), _) => self.rotation(first.term),
            (Kind::Bitwise(operands), Lead::Operand(index)) => self.rotation(operands[index].term),
            (Kind::Bitwise(operands), Lead::Any) => match operands.map(|operand| self.rotation(operand.term)) {
                [_, Some(0)] => Some(0),
                [first, second] => first.or(second),
            },
            (&Kind::Masked(op, term, mask), _) => {
                let rotation = self.rotation(term)?;
                let follows = is_immediate_mask(op, mask.rotate_left(rotation)) && !self.extracts(node);
                Some(if follows { rotation } else { 0 })
            }
            (Kind::Parameter(arrivals), _) => arrivals.first().map_or(Some(0), |arrival| self.rotation(arrival.term)),
        }
    }

    /// Whether `ubfx` can do both a node's mask and its operand's rotation.
    fn extracts(&self, node: usize) -> bool {
        let Kind::Masked(And, term, mask) = self.graph.nodes[node].kind else { return false };
        mask & mask.wrapping_add(1) == 0 && term.rotation(&self.pending) + mask.count_ones() <= 32
    }

    fn node_cost(&self, index: usize) -> f32 {
        let node = &self.graph.nodes[index];
        let is_followed = |term: Term| term.rotation(&self.pending) == self.pending[index];
        let is_free = match &node.kind {
            Kind::Bitwise(operands) => operands.iter().any(|it| !it.is_complemented && is_followed(it.term)),
            Kind::Masked(_, term, _) => is_followed(*term) || self.extracts(index),
            Kind::Parameter(arrivals) => {
                return arrivals
                    .iter()
                    .filter(|arrival| !is_followed(arrival.term))
                    .map(|arrival| arrival.weight)
                    .sum();
            }
        };
        if is_free { 0.0 } else { node.weight }
    }
}
