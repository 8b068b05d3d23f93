//! The values that may be left rotated, and what it costs where one is not as its user wants it.
//!
//! A rotation stays pending only within a call-free region, so that no more values live across calls than did.

use cranelift_entity::SecondaryMap;
use smallvec::SmallVec;

use crate::ir::BinaryOp::{self, *};
use crate::ir::{Block, Function, Inst, InstData, Op, Value, entry_blocks, incoming_edges};
use crate::middle::opt::analysis::{CallFreeRegion, algebraic_definition, call_free_regions};
use crate::options::{Level, tuning};
use crate::target::is_modified_immediate;

/// A value, as another that is rotated right.
#[derive(Clone, Copy)]
pub struct Term {
    pub root: Value,
    /// The root's, if it may have a pending rotation.
    pub node: Option<usize>,
    pub offset: u32,
}

impl Term {
    fn fixed(root: Value) -> Self {
        Self { root, node: None, offset: 0 }
    }

    /// By how much the word that is computed for the root must be rotated, given the nodes' pending rotations.
    pub fn rotation(self, pending: &[u32]) -> u32 {
        (self.node.map_or(0, |node| pending[node]) + self.offset) % 32
    }
}

#[derive(Clone, Copy)]
pub struct Operand {
    pub term: Term,
    /// As the last operand of `bic` or `orn`, which is also the one that they can rotate.
    pub is_complemented: bool,
}

/// How an instruction takes its first operands.
#[derive(Clone)]
pub enum Role {
    /// With its own count in the offset.
    Rotation(Term),
    /// With a constant, which can be rotated to suit.
    Masked(Term, u32),
    /// It can rotate one.
    Operands(SmallVec<[Operand; 2]>),
}

pub struct Arrival {
    pub from: Block,
    pub edge: usize,
    pub position: usize,
    pub term: Term,
    /// A rotation on it gets a block of its own, so that the other edges neither run it nor keep its result.
    pub is_split: bool,
    /// Nothing for a constant.
    pub weight: f32,
}

pub enum Kind {
    Bitwise([Operand; 2]),
    Masked(BinaryOp, Term, u32),
    /// The hottest comes first.
    Parameter(Vec<Arrival>),
}

/// A value that may have a pending rotation. It costs its weight unless that is the rotation of an operand.
pub struct Node {
    pub kind: Kind,
    pub weight: f32,
}

impl Node {
    pub fn arrivals(&self) -> &[Arrival] {
        if let Kind::Parameter(arrivals) = &self.kind { arrivals } else { &[] }
    }
}

/// It costs its weight unless one of the terms needs no rotation.
pub struct Demand {
    pub either: [Term; 2],
    pub weight: f32,
}

#[derive(Default)]
pub struct Graph {
    /// Operands come before their users, other than parameters.
    pub nodes: Vec<Node>,
    pub demands: Vec<Demand>,
    pub node_of: SecondaryMap<Value, Option<usize>>,
    pub roles: SecondaryMap<Inst, Option<Role>>,
}

/// What an instruction can do with rotations.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Shape {
    Rotation(u32),
    Bitwise,
    Masked(BinaryOp, u32),
    Complement,
    /// It can rotate either of its first two operands, but its result is as it is.
    Arithmetic,
    Rigid,
}

impl Shape {
    fn flexible_operands(self) -> usize {
        match self {
            Shape::Rigid => 0,
            Shape::Rotation(_) | Shape::Masked(..) | Shape::Complement => 1,
            Shape::Bitwise | Shape::Arithmetic => 2,
        }
    }
}

pub fn is_immediate_mask(op: BinaryOp, mask: u32) -> bool {
    is_modified_immediate(mask) || op != Xor && is_modified_immediate(!mask)
}

/// Where a value is defined, and how it is used.
#[derive(Clone, Copy, Default)]
struct Facts {
    region: CallFreeRegion,
    weight: f32,
    uses: u32,
    /// By instructions that can complement it.
    complementing_uses: u32,
    /// The sum of the weights of the blocks that need it as it is, and the last of those.
    rigid_weight: f32,
    rigid_in: Option<Block>,
}

struct GraphBuilder<'a> {
    function: &'a Function,
    facts: SecondaryMap<Value, Facts>,
    terms: SecondaryMap<Value, Option<Term>>,
    graph: Graph,
}

impl Graph {
    pub fn new(function: &Function, level: Level) -> Self {
        let (cfg, frequencies, starts) = (function.cfg(), function.frequencies(), call_free_regions(function));
        // For size, speed only breaks ties. For speed, an instruction that seldom runs still takes bytes.
        let weight = |block: Block| match tuning::FOR_SIZE[level] {
            true => 1.0 + frequencies[block].min(64.0) / 1024.0,
            false => frequencies[block] + 0.25,
        };
        let (facts, terms) = (function.value_table(), function.value_table());
        let mut builder = GraphBuilder { function, facts, terms, graph: Graph::default() };
        for (value, &uses) in function.use_counts(&cfg.order).iter() {
            builder.facts[value].uses = uses;
        }
        let (is_entry, stack) = (entry_blocks(function), function.stack_values());
        let may_be_rotated = |block: Block, param: Value| !is_entry[block] && !stack.is_address(param);
        let mut ends = function.block_table();
        for &block in &cfg.order {
            ends[block] = builder.note_uses(block, starts[block], weight(block), may_be_rotated);
        }
        let mut params = Vec::new();
        for &block in &cfg.order {
            for (position, &param) in function.blocks[block].params.iter().enumerate() {
                if may_be_rotated(block, param) {
                    params.push((builder.add_node(param, Kind::Parameter(Vec::new())), block, position));
                }
                builder.demand_if_rigid(param);
            }
            builder.add_insts(block, starts[block], |result| !stack.is_address(result));
        }
        let incoming = incoming_edges(function, &cfg.order);
        for (node, block, position) in params {
            let arrival = |&(from, edge): &(Block, usize)| {
                let passed = function.edge(from, edge).args[position];
                let is_split = cfg.successors(from).len() > 1 && cfg.position(from) < cfg.position(block);
                let weight = match function.as_constant(passed) {
                    Some(_) => 0.0,
                    None if is_split => weight(from).min(weight(block)),
                    None => weight(from),
                };
                Arrival { from, edge, position, term: builder.term(passed, ends[from]), is_split, weight }
            };
            let mut arrivals: Vec<Arrival> = incoming[block].iter().map(arrival).collect();
            arrivals.sort_by(|a, b| b.weight.total_cmp(&a.weight));
            builder.graph.nodes[node].kind = Kind::Parameter(arrivals);
        }
        builder.graph
    }
}

impl GraphBuilder<'_> {
    fn shape(&self, inst: &InstData) -> Shape {
        // A constant or a shift takes the place of the operand that could be rotated.
        let takes_the_place = |&value: &Value| {
            let is_shift = |inst: &InstData| {
                matches!(inst.op, Op::Binary(Shl | Shr | Sar)) && self.function.as_constant(inst.args[1]).is_some()
            };
            self.function.is_immediate(value)
                || self.facts[value].uses == 1 && self.function.definition(value).is_some_and(is_shift)
        };
        match (&inst.op, inst.args.get(1).and_then(|&arg| self.function.as_constant(arg))) {
            _ if inst.exact || inst.args.first().is_some_and(|&first| self.function.is_immediate(first)) => {
                Shape::Rigid
            }
            (Op::Binary(Rotr), Some(count)) => Shape::Rotation(count % 32),
            (Op::Binary(Xor), Some(u32::MAX)) => Shape::Complement,
            (&Op::Binary(op @ (And | Or | Xor)), Some(mask)) if is_immediate_mask(op, mask) => Shape::Masked(op, mask),
            _ if inst.args.iter().take(2).any(takes_the_place) => Shape::Rigid,
            (Op::Binary(And | Or | Xor), _) => Shape::Bitwise,
            (Op::Binary(Add | Sub) | Op::Compare(_) | Op::AddCarry | Op::SubBorrow, _) => Shape::Arithmetic,
            _ => Shape::Rigid,
        }
    }

    /// Gives the region in which the block ends.
    fn note_uses(
        &mut self,
        block: Block,
        mut region: CallFreeRegion,
        weight: f32,
        may_be_rotated: impl Fn(Block, Value) -> bool,
    ) -> CallFreeRegion {
        let (function, data) = (self.function, &self.function.blocks[block]);
        let define = |facts: &mut Facts, region| (facts.region, facts.weight) = (region, weight);
        let note = |facts: &mut Facts, region, is_flexible: bool| {
            if (!is_flexible || facts.region != region) && facts.rigid_in.replace(block) != Some(block) {
                facts.rigid_weight += weight;
            }
        };
        data.params.iter().for_each(|&param| define(&mut self.facts[param], region));
        for &id in &data.insts {
            let (inst, shape) = (&function.insts[id], self.shape(&function.insts[id]));
            for (index, &arg) in inst.args.iter().enumerate() {
                note(&mut self.facts[arg], region, index < shape.flexible_operands());
                self.facts[arg].complementing_uses += u32::from(shape == Shape::Bitwise && inst.op != Op::Binary(Xor));
            }
            region = region.after(function, id);
            inst.results.iter().for_each(|&result| define(&mut self.facts[result], region));
        }
        data.terminator.args.iter().for_each(|&arg| note(&mut self.facts[arg], region, false));
        for edge in &data.terminator.edges {
            for (&arg, &param) in edge.args.iter().zip(&function.blocks[edge.target].params) {
                note(&mut self.facts[arg], region, may_be_rotated(edge.target, param));
            }
        }
        region
    }

    /// For a user in a region. One that is needed as it is wherever it is made serves its other users so too.
    fn term(&self, value: Value, region: CallFreeRegion) -> Term {
        let facts = self.facts[value];
        let is_made_anyway = facts.rigid_weight >= facts.weight && self.graph.node_of[value].is_none();
        self.terms[value].filter(|_| facts.region == region && !is_made_anyway).unwrap_or(Term::fixed(value))
    }

    fn add_node(&mut self, value: Value, kind: Kind) -> usize {
        let node = self.graph.nodes.len();
        self.graph.nodes.push(Node { kind, weight: self.facts[value].weight });
        self.graph.node_of[value] = Some(node);
        self.terms[value] = Some(Term { node: Some(node), ..Term::fixed(value) });
        node
    }

    /// `sink` will move its rotation to where it is needed.
    fn demand_if_rigid(&mut self, value: Value) {
        let Facts { weight, rigid_weight, .. } = self.facts[value];
        if let (Some(term), true) = (self.terms[value], rigid_weight > 0.0) {
            self.graph.demands.push(Demand { either: [term; 2], weight: weight.min(rigid_weight) });
        }
    }

    /// The operand of a complement that all its users can do themselves.
    fn complemented(&self, value: Value, region: CallFreeRegion) -> Option<Operand> {
        let (inst, facts) = (algebraic_definition(self.function, value)?, self.facts[value]);
        let is_folded = self.shape(inst) == Shape::Complement && facts.complementing_uses == facts.uses;
        (is_folded && facts.region == region)
            .then(|| Operand { term: self.term(inst.args[0], region), is_complemented: true })
    }

    fn add_insts(&mut self, block: Block, mut region: CallFreeRegion, may_be_rotated: impl Fn(Value) -> bool) {
        let function = self.function;
        for &id in &function.blocks[block].insts {
            let inst = &function.insts[id];
            let plain = |index: usize| Operand { term: self.term(inst.args[index], region), is_complemented: false };
            let (role, kind) = match self.shape(inst) {
                Shape::Rigid => (None, None),
                Shape::Rotation(count) => {
                    let term = Term { offset: (plain(0).term.offset + count) % 32, ..plain(0).term };
                    self.terms[inst.results[0]] = Some(term);
                    (Some(Role::Rotation(term)), None)
                }
                Shape::Complement => (Some(Role::Operands([plain(0)][..].into())), None),
                Shape::Masked(op, mask) => {
                    (Some(Role::Masked(plain(0).term, mask)), Some(Kind::Masked(op, plain(0).term, mask)))
                }
                Shape::Bitwise => {
                    let operands = match [0, 1].map(|index| self.complemented(inst.args[index], region)) {
                        [_, Some(second)] => [plain(0), second],
                        [Some(first), None] => [plain(1), first],
                        [None, None] => [plain(0), plain(1)],
                    };
                    (Some(Role::Operands(operands.into())), Some(Kind::Bitwise(operands)))
                }
                Shape::Arithmetic => {
                    let (operands, weight) = ([plain(0), plain(1)], self.facts[inst.results[0]].weight);
                    self.graph.demands.push(Demand { either: operands.map(|operand| operand.term), weight });
                    (Some(Role::Operands(operands.into())), None)
                }
            };
            let role = role.filter(|_| !inst.results.is_empty());
            if let Some(kind) = kind.filter(|_| may_be_rotated(inst.results[0])) {
                self.add_node(inst.results[0], kind);
            }
            self.graph.roles[id] = role;
            inst.results.iter().for_each(|&result| self.demand_if_rigid(result));
            region = region.after(function, id);
        }
    }
}
