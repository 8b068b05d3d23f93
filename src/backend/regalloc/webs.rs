//! The interference graph of an allocation, with what its moves and instructions would like of the registers.
//!
//! A *web* is a live range in one register, from its writes to its reads.

use cranelift_entity::SecondaryMap;
use smallvec::SmallVec;

use super::{AllocatedOp, Allocation, ValueLoc};
use crate::backend::code::LiveRegisters;
use crate::backend::mir::{Function, Node};
use crate::base::graph::leader;
use crate::ir::Block;
use crate::options::{Level, tuning};
use crate::target::{Cond, Constant, Narrow, Op, Operand, Pseudo, Reg, move_immediate, registers};

pub type Web = u32;

/// By register.
type Webs = [Option<Web>; 16];

/// Some webs would like registers that remove a move, or that allow a 16-bit encoding. `weight` is the gain.
pub struct Affinity {
    pub wish: Narrow,
    pub webs: SmallVec<[Web; 3]>,
    pub weight: f32,
}

#[derive(Default)]
pub struct Interference {
    /// A union-find forest, which merges the pieces of each web.
    parents: Vec<usize>,
    /// Whether the two ends of a move that does nothing are one web.
    joins_moves: bool,
    pub colour: Vec<Reg>,
    pub pinned: Vec<bool>,
    pub conflicts: Vec<(Web, Web)>,
    /// The cost is the sum of the weights of those that are not granted.
    pub terms: Vec<Affinity>,
    /// The web of each operand, in the order of `operands`.
    pub mentions: Vec<Web>,
}

/// An op's written registers, then those that it reads.
pub fn operands(op: &mut AllocatedOp) -> SmallVec<[&mut Reg; 4]> {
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
    pub fn new(function: &Function, allocation: &Allocation, joins_moves: bool, level: Level) -> Self {
        let mut graph = Self { joins_moves, ..Self::default() };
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
            let (cycle, narrow) = if for_size { (0.0, 1.0) } else { (frequency, 0.03 + frequency / 64.0) };
            let weights = Weights { cycle, narrow, copy: if for_size { 1.1 } else { frequency + 0.1 } };
            for op in ops[block].iter().rev() {
                graph.visit(&function.blocks[block].nodes, function, op, &mut live, weights);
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
        let idle = op.moves().iter().filter(|copy| self.joins_moves && copy.to == copy.from);
        let idle = idle.fold(0, |set, copy| set | copy.to.bit());
        registers(idle).for_each(|register| _ = after[register.index()].get_or_insert_with(|| self.add(register)));
        registers(idle).for_each(|register| live[register.index()] = after[register.index()]);
        for register in registers(written & !idle) {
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
                        (Some(to), Some(from)) if to == from => continue,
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
                    let weight = match node.inst.op {
                        // Otherwise it takes a wide comparison too.
                        Op::BranchIfZero(..) => 1.5 * weights.narrow + 0.7 * weights.cycle,
                        _ if saves_cycle => weights.narrow + 0.9 * weights.cycle,
                        // A branch to a wide instruction takes a cycle more, unless that is aligned.
                        _ if *index == 0 => weights.narrow + 0.2 * weights.cycle,
                        _ => weights.narrow,
                    };
                    self.terms.push(Affinity { wish: node.inst.record().narrow, webs, weight });
                }
            }
        }
    }

    pub fn cost(&self, term: &Affinity) -> f32 {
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

/// What it gains in one block to save a cycle, to remove a move, and to shorten an instruction.
#[derive(Clone, Copy)]
struct Weights {
    cycle: f32,
    copy: f32,
    narrow: f32,
}

/// Whether a move between a low register and this location can take 16 bits.
fn has_narrow_form(function: &Function, from: ValueLoc) -> bool {
    let ValueLoc::Rematerialised(value) = from else { return true };
    let Some(Pseudo::Constant(Constant::Word(word))) = function.constant(value) else { return true };
    !matches!(move_immediate(word), Some(Op::Mov(Operand::Imm(256..))))
}
