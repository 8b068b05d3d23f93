//! Coalescing by recolouring: renames registers after allocation, to remove moves and to allow 16-bit encodings.
//!
//! A *web* is a live range in one register, from its writes to its reads. Giving a web another register forces the webs
//! that interfere with it there to take its old one, and so on: a Kempe chain. Exchanging the two registers along a
//! whole chain is valid unless a convention pins one of its webs. The pass keeps each exchange that lowers the cost.
//!
//! ```text
//! r2 = add r0, r1         r0 = add r0, r1
//! r0 = copy r2            r0 = copy r0      @ dropped later
//! ```

use cranelift_entity::SecondaryMap;
use smallvec::SmallVec;

use super::{AllocatedOp, Allocation, ValueLoc};
use crate::backend::code::LiveRegisters;
use crate::backend::mir::{Function, Node};
use crate::base::graph::leader;
use crate::ir::Block;
use crate::options::{Level, tuning};
use crate::target::abi::ALLOCATABLE;
use crate::target::{
    Cond, Constant, LOW_REGISTERS, Narrow, Op, Operand, Pseudo, Reg, move_immediate, registers, set_of,
};

type Web = u32;

/// By register.
type Webs = [Option<Web>; 16];

/// Some webs would like registers that remove a move, or that allow a 16-bit encoding. `weight` is the gain.
struct Affinity {
    wish: Narrow,
    webs: SmallVec<[Web; 3]>,
    weight: f32,
}

#[derive(Default)]
struct Interference {
    /// A union-find forest, which merges the pieces of each web.
    parents: Vec<usize>,
    colour: Vec<Reg>,
    pinned: Vec<bool>,
    conflicts: Vec<(Web, Web)>,
    /// The cost is the sum of the weights of those that are not granted.
    terms: Vec<Affinity>,
    /// The web of each operand, in the order of `operands`.
    mentions: Vec<Web>,
}

pub fn coalesce(function: &Function, allocation: &mut Allocation, level: Level) {
    for _ in 0..tuning::COALESCING_ROUNDS[level] {
        // Without the moves from a register to itself, the webs at their two ends are one, and change together.
        for op in allocation.ops.values_mut().flatten() {
            if let AllocatedOp::Moves(moves) = op {
                moves.retain(|copy| copy.to != copy.from);
            }
        }
        let mut search = KempeSearch::new(Interference::new(function, allocation, level), level);
        let in_use = set_of(&search.graph.colour);
        if !search.improve(ALLOCATABLE & (in_use | !function.callee_saved)) {
            break;
        }
        let mut webs = search.graph.mentions.iter();
        for &block in &allocation.cfg.order {
            for (register, &web) in allocation.ops[block].iter_mut().rev().flat_map(operands).zip(&mut webs) {
                *register = search.graph.colour[web as usize];
            }
        }
    }
}

/// An op's written registers, then those that it reads.
fn operands(op: &mut AllocatedOp) -> SmallVec<[&mut Reg; 4]> {
    fn register(location: &mut ValueLoc) -> Option<&mut Reg> {
        if let ValueLoc::Register(register) = location { Some(register) } else { None }
    }
    match op {
        AllocatedOp::Node { defs, uses, .. } => defs.iter_mut().chain(uses).collect(),
        AllocatedOp::Moves(moves) => {
            let ends = moves.iter_mut().map(|copy| (&mut copy.to, &mut copy.from));
            let (to, from): (SmallVec<[_; 4]>, SmallVec<[_; 4]>) = ends.unzip();
            to.into_iter().chain(from).filter_map(register).collect()
        }
    }
}

impl Interference {
    fn new(function: &Function, allocation: &Allocation, level: Level) -> Self {
        let mut graph = Self::default();
        let Allocation { cfg, ops, .. } = allocation;
        let LiveRegisters { live_in, live_out } = allocation.live_registers(function);
        let mut at_start = SecondaryMap::<Block, Webs>::new();
        for &block in &cfg.order {
            let webs = &mut at_start[block];
            registers(live_in[block]).for_each(|register| webs[register.index()] = Some(graph.add(register)));
        }
        for &block in &cfg.order {
            let mut live = [None; 16];
            for register in registers(live_out[block]) {
                let mut next = cfg.successors(block).iter().filter_map(|&next| at_start[next][register.index()]);
                live[register.index()] = next.next();
                next.for_each(|other| graph.unite(live[register.index()], Some(other)));
            }
            let (frequency, for_size) = (function.frequency[block], tuning::FOR_SIZE[level]);
            let (copy, narrow) = if for_size { (1.0 + 0.1, 1.0) } else { (frequency + 0.1, 0.02 + frequency / 64.0) };
            for op in ops[block].iter().rev() {
                graph.visit(&function.blocks[block].nodes, function, op, &mut live, Weights { copy, narrow });
            }
            (0..16).for_each(|number| graph.unite(live[number], at_start[block][number]));
        }
        for web in 0..graph.parents.len() {
            graph.parents[web] = leader(&mut graph.parents, web);
            graph.pinned[graph.parents[web]] |= graph.pinned[web];
        }
        let pairs = graph.conflicts.iter_mut().flat_map(|(a, b)| [a, b]);
        for web in pairs.chain(&mut graph.mentions).chain(graph.terms.iter_mut().flat_map(|term| &mut term.webs)) {
            *web = graph.parents[*web as usize] as Web;
        }
        graph
    }

    fn add(&mut self, register: Reg) -> Web {
        self.parents.push(self.parents.len());
        self.colour.push(register);
        self.pinned.push(false);
        self.parents.len() as Web - 1
    }

    fn unite(&mut self, a: Option<Web>, b: Option<Web>) {
        if let Some((a, b)) = a.zip(b) {
            let (a, b) = (leader(&mut self.parents, a as usize), leader(&mut self.parents, b as usize));
            self.parents[a.max(b)] = a.min(b);
        }
    }

    /// Takes `live`, the web in each register, from after an op to before it.
    fn visit(&mut self, nodes: &[Node], function: &Function, op: &AllocatedOp, live: &mut Webs, weights: Weights) {
        let written = op.writes(nodes);
        let mut after = *live;
        for register in registers(written) {
            let web = *after[register.index()].get_or_insert_with(|| self.add(register));
            self.conflicts.extend(after.iter().flatten().filter(|&&other| other != web).map(|&other| (web, other)));
            live[register.index()] = None;
        }
        for register in registers(op.reads()) {
            live[register.index()].get_or_insert_with(|| self.add(register));
        }
        let (def, used) = (|register: &Reg| after[register.index()], |register: &Reg| live[register.index()]);
        match op {
            AllocatedOp::Moves(moves) => {
                self.mentions.extend(moves.iter().filter_map(|copy| def(&copy.to.register()?)));
                self.mentions.extend(moves.iter().filter_map(|copy| used(&copy.from.register()?)));
                for copy in moves {
                    let to = copy.to.register().and_then(|to| def(&to));
                    let from = copy.from.register().and_then(|from| used(&from));
                    let (wish, weight) = match (to, from) {
                        (Some(_), Some(_)) => (Narrow::Same, weights.copy),
                        (None, None) => continue,
                        _ if has_narrow_form(function, copy.from) => (Narrow::Low, weights.narrow),
                        _ => continue,
                    };
                    self.terms.push(Affinity { wish, webs: to.into_iter().chain(from).collect(), weight });
                }
            }
            AllocatedOp::Node { index, defs, uses } => {
                let node = &nodes[*index];
                let webs: SmallVec<_> = defs.iter().filter_map(def).chain(uses.iter().filter_map(used)).collect();
                self.mentions.extend(&webs);
                for index in 0..defs.len() {
                    self.unite(def(&defs[index]), node.inst.tied_use(index).and_then(|tied| used(&uses[tied])));
                }
                if node.inst.clobbers_early() {
                    let (defs, uses) = webs.split_at(defs.len());
                    self.conflicts.extend(defs.iter().flat_map(|&def| uses.iter().map(move |&used| (def, used))));
                }
                if node.pins.is_some() {
                    let destroyed = registers(node.inst.clobbers()).filter_map(|register| def(&register));
                    webs.iter().copied().chain(destroyed).for_each(|web| self.pinned[web as usize] = true);
                } else if node.inst.record().narrow != Narrow::Either {
                    // An `it` is free after a 16-bit instruction.
                    let is_predicated = |next: &Node| !next.inst.defs.is_empty() && next.inst.cond != Cond::Always;
                    let saves_cycle = node.inst.cond == Cond::Always && nodes.get(index + 1).is_some_and(is_predicated);
                    let weight = if saves_cycle { weights.narrow.max(0.9 * weights.copy) } else { weights.narrow };
                    self.terms.push(Affinity { wish: node.inst.record().narrow, webs, weight });
                }
            }
        }
    }

    fn cost(&self, term: &Affinity) -> f32 {
        let colour = |index: usize| term.webs.get(index).map(|&web| self.colour[web as usize]);
        let all_low = || term.webs.iter().all(|&web| self.colour[web as usize].is_low());
        let in_place = |commutes: bool| colour(0) == colour(1) || commutes && colour(0) == colour(2);
        let is_granted = match term.wish {
            Narrow::Same => in_place(false),
            Narrow::Low => all_low(),
            Narrow::Either => true,
            Narrow::InPlace => in_place(false) && all_low(),
            Narrow::Commuting => in_place(true) && all_low(),
            Narrow::LowOrInPlace => in_place(true) || all_low(),
        };
        if is_granted { 0.0 } else { term.weight }
    }
}

/// What it gains in one block to remove a move, and to shorten an instruction.
struct Weights {
    copy: f32,
    narrow: f32,
}

/// Whether a move between a low register and this location can take 16 bits.
fn has_narrow_form(function: &Function, from: ValueLoc) -> bool {
    let ValueLoc::Rematerialised(value) = from else { return true };
    let Some(Pseudo::Constant(Constant::Word(word))) = function.constant(value) else { return true };
    !matches!(move_immediate(word), Some(Op::Mov(Operand::Imm(256..))))
}

#[derive(Default)]
struct KempeSearch {
    graph: Interference,
    longest_chain: usize,
    neighbours: Vec<Vec<Web>>,
    terms_of: Vec<SmallVec<[u32; 4]>>,
    /// The number of the last chain that each web and each term was in.
    web_marks: Vec<u32>,
    term_marks: Vec<u32>,
    chains: u32,
    chain: Vec<Web>,
    affected: Vec<u32>,
}

impl KempeSearch {
    fn new(mut graph: Interference, level: Level) -> Self {
        let count = graph.parents.len();
        let (mut neighbours, mut terms_of) = (vec![Vec::new(); count], vec![SmallVec::new(); count]);
        for (a, b) in std::mem::take(&mut graph.conflicts) {
            for (web, other) in [(a, b), (b, a)].into_iter().filter(|&(web, _)| !graph.pinned[web as usize]) {
                neighbours[web as usize].push(other);
            }
        }
        for (index, term) in graph.terms.iter().enumerate() {
            term.webs.iter().for_each(|&web| terms_of[web as usize].push(index as u32));
        }
        let (web_marks, term_marks) = (vec![0; count], vec![0; graph.terms.len()]);
        let longest_chain = tuning::LONGEST_KEMPE_CHAIN[level];
        Self { graph, longest_chain, neighbours, terms_of, web_marks, term_marks, ..Self::default() }
    }

    /// Tries to grant each wish, the weightiest first. Gives whether anything changed.
    fn improve(&mut self, allowed: u16) -> bool {
        let mut order: Vec<usize> = (0..self.graph.terms.len()).collect();
        order.sort_by(|&a, &b| self.graph.terms[b].weight.total_cmp(&self.graph.terms[a].weight));
        let mut improved = false;
        for index in order {
            let term = &self.graph.terms[index];
            if self.graph.cost(term) == 0.0 {
                continue;
            }
            let colour = |web: Web| self.graph.colour[web as usize];
            let mut trials: SmallVec<[(Web, Reg); 16]> = SmallVec::new();
            if term.wish != Narrow::Low {
                let (first, others) = (term.webs[0], term.webs[1..].iter());
                trials.extend(others.flat_map(|&other| [(first, colour(other)), (other, colour(first))]));
            }
            // Only a search that may follow long chains also spends time on trying every low register.
            if term.wish != Narrow::Same && self.longest_chain > 16 {
                let high = term.webs.iter().filter(|&&web| !colour(web).is_low());
                trials.extend(high.flat_map(|&web| registers(allowed & LOW_REGISTERS).map(move |low| (web, low))));
            }
            for (web, register) in trials {
                improved |= self.graph.cost(&self.graph.terms[index]) > 0.0 && self.try_exchange(web, register);
            }
        }
        improved
    }

    fn try_exchange(&mut self, web: Web, other: Reg) -> bool {
        let own = self.graph.colour[web as usize];
        if own == other || !self.find_chain(web, [own, other]) {
            return false;
        }
        self.affected.clear();
        for &term in self.chain.iter().flat_map(|&web| &self.terms_of[web as usize]) {
            if std::mem::replace(&mut self.term_marks[term as usize], self.chains) != self.chains {
                self.affected.push(term);
            }
        }
        let before = self.affected_cost();
        self.exchange(own, other);
        let is_better = self.affected_cost() < before * 0.9999;
        if !is_better {
            self.exchange(own, other);
        }
        is_better
    }

    fn affected_cost(&self) -> f32 {
        self.affected.iter().map(|&term| self.graph.cost(&self.graph.terms[term as usize])).sum()
    }

    fn exchange(&mut self, a: Reg, b: Reg) {
        self.chain.iter().for_each(|&web| self.graph.colour[web as usize].0 ^= a.0 ^ b.0);
    }

    fn find_chain(&mut self, start: Web, colours: [Reg; 2]) -> bool {
        self.chains += 1;
        self.chain.clear();
        self.chain.push(start);
        self.web_marks[start as usize] = self.chains;
        let mut next = 0;
        while let Some(&web) = self.chain.get(next) {
            let neighbours = &self.neighbours[web as usize];
            let is_too_costly = self.chain.len() > self.longest_chain || neighbours.len() > 32 * self.longest_chain;
            if self.graph.pinned[web as usize] || is_too_costly {
                return false;
            }
            for &other in neighbours.iter().filter(|&&other| colours.contains(&self.graph.colour[other as usize])) {
                if std::mem::replace(&mut self.web_marks[other as usize], self.chains) != self.chains {
                    self.chain.push(other);
                }
            }
            next += 1;
        }
        true
    }
}
