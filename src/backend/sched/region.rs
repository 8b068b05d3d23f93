//! A scheduling region, as a dependence graph in the compact form that the search works on.
//!
//! A region is a run of a block's instructions with no call and no pinned operand among them.

use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::local::next_values;
use crate::backend::mir::{Function, Node};
use crate::backend::regalloc::{BEYOND_LOOP, NextUses};
use crate::ir::{Block, Cfg, Loops};
use crate::options::{Options, tuning};
use crate::target::abi::REGISTER_COUNT;
use crate::target::timing::address_registers;
use crate::target::{AluOp, Constant, Cycles, Effect, Intrinsic, Op, Operand, Pseudo, Reg, move_immediate};

/// An index of an instruction or of a value of one region.
pub type Id = u16;

pub type Neighbours = SmallVec<[Id; 4]>;

/// Longer regions are cut, which keeps compile time linear.
const LONGEST: usize = 800;
/// Shorter ones stay as they are.
const SHORTEST: usize = 3;

/// The position of a use that is too far away to matter, and of none.
pub const FAR: u32 = 1 << 20;
pub const NEVER: u32 = u32::MAX;

/// A set of at most four, with no branch on the search's hot path as a `SmallVec` has.
#[derive(Clone, Copy, Default)]
pub struct Ids {
    items: [Id; 4],
    count: u8,
}

impl Ids {
    pub fn get(&self) -> &[Id] {
        &self.items[..usize::from(self.count)]
    }
}

impl FromIterator<Id> for Ids {
    fn from_iter<I: IntoIterator<Item = Id>>(ids: I) -> Self {
        let mut set = Self::default();
        for id in ids {
            if !set.get().contains(&id) {
                set.items[usize::from(set.count)] = id;
                set.count += 1;
            }
        }
        set
    }
}

#[derive(Clone, Copy)]
pub struct RegionInst {
    pub uses: Ids,
    pub defs: Ids,
    /// How many of the first uses make an address.
    pub address_uses: u8,
    pub is_load: bool,
    /// The value that it overwrites, which must be copied if it lives on.
    pub overwrites: Option<Id>,
}

/// A way to rematerialise a value: to make it again, rather than reload it from a spill slot.
#[derive(Clone)]
pub struct Rematerialisation {
    /// The instruction to repeat; with `inverts`, an `eor` of the value, whose result and other operand give it back.
    pub inst: Id,
    pub inverts: bool,
    pub operands: Ids,
    /// For a load: the stores after which memory may no longer hold the value.
    pub blockers: SmallVec<[Id; 2]>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Producer {
    Inst(Id),
    LiveIn,
    Immediate,
    Literal,
}

#[derive(Clone)]
pub struct RegionValue {
    pub register: Reg,
    pub producer: Producer,
    /// The position of its next use after the region.
    pub beyond: u32,
    pub remats: Vec<Rematerialisation>,
}

impl RegionValue {
    pub fn is_constant(&self) -> bool {
        matches!(self.producer, Producer::Immediate | Producer::Literal)
    }
}

pub struct Region {
    pub block: Block,
    pub range: Range<usize>,
    pub insts: Vec<RegionInst>,
    pub values: Vec<RegionValue>,
    pub predecessors: Vec<Neighbours>,
    pub successors: Vec<Neighbours>,
    /// If the region is a whole loop: each value at its start with the value that replaces it in the next iteration.
    pub carried: Option<Vec<(Id, Id)>>,
    /// Otherwise: each loop parameter that it reads with the instruction that makes its next value.
    pub next_values: Vec<(Id, Id)>,
    pub for_size: bool,
    pub cycles: &'static Cycles,
}

/// The regions that are worth scheduling. Those of a block are side by side, and in order.
pub fn regions(function: &Function, cfg: &Cfg, handles_secrets: bool, options: &Options) -> Vec<Region> {
    let loops = &Loops::new(cfg);
    let uses = NextUses::new(function, cfg, loops);
    let invertible = invertible_registers(function, cfg, handles_secrets);
    let (ids, values) = Default::default();
    let mut builder = RegionBuilder { function, loops, options, invertible, ids, values };
    cfg.order.iter().flat_map(|&block| builder.regions(block, &uses.at_end[block])).collect()
}

struct RegionBuilder<'a> {
    function: &'a Function,
    loops: &'a Loops,
    options: &'a Options,
    invertible: Vec<bool>,
    /// The values of the region that is being built.
    ids: FxHashMap<Reg, Id>,
    values: Vec<RegionValue>,
}

impl RegionBuilder<'_> {
    /// `at_end` gives the distance from the block's end to each live value's next use.
    fn regions(&mut self, block: Block, at_end: &[(Reg, u32)]) -> Vec<Region> {
        let (function, level) = (self.function, self.options.level);
        let nodes = &function.blocks[block].nodes;
        if nodes.len() <= SHORTEST {
            return Vec::new();
        }
        let least_pressure = match self.loops.depth(block) {
            0 => tuning::SCHEDULED_PRESSURE[level],
            _ => tuning::SCHEDULED_PRESSURE_IN_LOOPS[level],
        };
        let mut next = FxHashMap::from_iter(at_end.iter().map(|&(value, ahead)| (value, ahead + nodes.len() as u32)));
        let is_fixed = |index: usize| {
            index + 1 == nodes.len() || nodes[index].pins.is_some() || matches!(nodes[index].inst.op, Op::FrameMap(_))
        };
        let is_constant = |value: Reg| function.constant(value).is_some();
        let mut found = Vec::new();
        let mut from_beyond = at_end.iter().map(|&(value, _)| value);
        let (mut end, mut free) = (nodes.len(), 0);
        while end > 0 {
            if free == 0 {
                free = (0..end).rev().take_while(|&index| !is_fixed(index)).count();
            }
            let start = end - if free == 0 { 1 } else { free.div_ceil(free.div_ceil(LONGEST)) };
            let after = (free >= SHORTEST).then(|| next.clone());
            let mut pressure = 0;
            for (position, node) in nodes[start..end].iter().enumerate().rev() {
                for def in &node.inst.defs {
                    next.remove(def);
                }
                let in_registers = node.inst.uses.iter().filter(|&&used| node.pins.is_none() || !is_constant(used));
                next.extend(in_registers.map(|&used| (used, (start + position) as u32)));
                pressure = pressure.max(next.len());
            }
            if pressure >= least_pressure {
                found.extend(after.map(|after| self.build(block, start..end, &after)));
            }
            // Constants are rematerialised after a call, and must not pile up in a long block.
            let mentioned = nodes[start..end].iter().flat_map(|node| node.inst.uses.iter().copied());
            for value in mentioned.chain(from_beyond.by_ref()).filter(|&value| is_constant(value)) {
                next.remove(&value);
            }
            free = free.saturating_sub(end - start);
            end = start;
        }
        found.reverse();
        found
    }

    fn id(&mut self, register: Reg) -> Id {
        *self.ids.entry(register).or_insert_with(|| {
            let producer = match self.function.constant(register) {
                None => Producer::LiveIn,
                Some(Pseudo::Constant(Constant::Word(word))) if move_immediate(word).is_some() => Producer::Immediate,
                Some(Pseudo::Constant(_)) => Producer::Literal,
                Some(_) => Producer::Immediate,
            };
            self.values.push(RegionValue { register, producer, beyond: NEVER, remats: Vec::new() });
            self.values.len() as Id - 1
        })
    }

    fn build(&mut self, block: Block, range: Range<usize>, after: &FxHashMap<Reg, u32>) -> Region {
        self.ids = FxHashMap::default();
        let data = &self.function.blocks[block];
        let nodes = &data.nodes[range.clone()];
        let insts: Vec<RegionInst> = (0..).zip(nodes).map(|(index, node)| self.describe(index, node)).collect();
        let back_edge = self.loops.headed_by(block).and_then(|id| {
            let [_, latch] = self.loops.all[id].blocks[..] else { return None };
            let latch = &self.function.blocks[latch];
            (latch.nodes.len() == 1 && range.len() + 1 == data.nodes.len()).then(|| &latch.edges[0])
        });
        // Values that only pass through compete for registers too, unless they are needed only after the loop.
        let mut passing: Vec<(u32, Reg)> = after.iter().map(|(&value, &position)| (position, value)).collect();
        passing.retain(|&(position, value)| {
            position < BEYOND_LOOP && !self.ids.contains_key(&value) && self.function.constant(value).is_none()
        });
        if passing.len() > REGISTER_COUNT {
            passing.select_nth_unstable(REGISTER_COUNT);
            passing.truncate(REGISTER_COUNT);
        }
        passing.sort_unstable();
        for (_, value) in passing {
            self.id(value);
        }
        let carried = back_edge.map(|edge| {
            let from_outside = self.values.iter().filter(|value| !matches!(value.producer, Producer::Inst(_)));
            let invariants = from_outside.map(|value| value.register).filter(|value| !data.params.contains(value));
            let invariants: Vec<(Reg, Reg)> = invariants.map(|value| (value, value)).collect();
            let pairs = data.params.iter().copied().zip(edge.args.iter().copied()).take(LONGEST).chain(invariants);
            pairs.map(|(old, new)| (self.id(old), self.id(new))).collect()
        });
        for value in &mut self.values {
            value.beyond = after.get(&value.register).map_or(NEVER, |at| (at - range.start as u32).min(FAR));
        }
        let next_value = |(old, new): (Reg, Reg)| match self.values[usize::from(*self.ids.get(&new)?)].producer {
            Producer::Inst(producer) if carried.is_none() => Some((*self.ids.get(&old)?, producer)),
            _ => None,
        };
        let next_values = next_values(self.function, block).into_iter().filter_map(next_value).collect();
        let (predecessors, successors) = self.dependences(nodes, &insts);
        self.find_rematerialisations(nodes, &insts, &successors);
        let values = std::mem::take(&mut self.values);
        let (for_size, cycles) = (tuning::FOR_SIZE[self.options.level], &self.options.target.core().cycles);
        Region { block, range, insts, values, predecessors, successors, carried, next_values, for_size, cycles }
    }

    fn describe(&mut self, index: Id, node: &Node) -> RegionInst {
        let inst = &node.inst;
        let uses: Ids = inst.uses.iter().map(|&used| self.id(used)).collect();
        let defs: Ids = inst.defs.iter().map(|&def| self.id(def)).collect();
        defs.get().iter().for_each(|&def| self.values[usize::from(def)].producer = Producer::Inst(index));
        // The FPU's accesses are barriers, so no order changes their cost.
        let effect = inst.record().effect;
        let address_uses = if effect == Effect::Barrier { 0 } else { address_registers(inst).len() as u8 };
        let address_uses = address_uses.min(uses.count);
        let tied = if inst.defs.is_empty() { None } else { inst.tied_use(0) };
        let overwrites = tied.map(|tied| self.id(inst.uses[tied]));
        RegionInst { uses, defs, address_uses, is_load: effect == Effect::Load, overwrites }
    }

    fn dependences(&self, nodes: &[Node], insts: &[RegionInst]) -> (Vec<Neighbours>, Vec<Neighbours>) {
        let mut predecessors = vec![Neighbours::new(); nodes.len()];
        let mut successors = predecessors.clone();
        // The users of the flags since these were last written, and the accesses since the last barrier. Each list
        // begins with that writer or barrier, which already depends on all earlier ones.
        let (mut with_flags, mut with_effects) = (Vec::<Id>::new(), Vec::<Id>::new());
        let node_of = |id: Id| &nodes[usize::from(id)];
        for (index, node) in nodes.iter().enumerate() {
            let before = &mut predecessors[index];
            for &used in insts[index].uses.get() {
                if let Producer::Inst(producer) = self.values[usize::from(used)].producer {
                    before.push(producer);
                }
            }
            if node.inst.writes_flags() {
                before.extend(with_flags.drain(..));
            } else if node.inst.reads_flags() {
                before.extend(with_flags.first().copied().filter(|&first| node_of(first).inst.writes_flags()));
            }
            if node.inst.writes_flags() || node.inst.reads_flags() {
                with_flags.push(index as Id);
            }
            if node.inst.effect() != Effect::Pure {
                before.extend(with_effects.iter().copied().filter(|&other| node_of(other).conflicts_with(node)));
                if node.inst.effect() == Effect::Barrier {
                    with_effects.clear();
                }
                with_effects.push(index as Id);
            }
            before.iter().for_each(|&earlier| successors[usize::from(earlier)].push(index as Id));
        }
        (predecessors, successors)
    }

    /// Rematerialising gives a value a new name, so one that is needed after the region is never rematerialised.
    fn find_rematerialisations(&mut self, nodes: &[Node], insts: &[RegionInst], successors: &[Neighbours]) {
        for (id, (node, described)) in (0..).zip(nodes.iter().zip(insts)) {
            let (inst, &[def]) = (&node.inst, described.defs.get()) else { continue };
            let is_simple = matches!(inst.op, Op::Alu(..) | Op::Mov(_) | Op::Mvn(_) | Op::Intrinsic(Intrinsic::Rev))
                || matches!(inst.op, Op::Extend { .. } | Op::Extract { .. });
            let is_tied_down = inst.effect() == Effect::Barrier || inst.reads_flags() || inst.writes_flags();
            if !(is_simple || described.is_load) || is_tied_down {
                continue;
            }
            let later = successors[usize::from(id)].iter().copied();
            let blockers = later.filter(|&later| node.conflicts_with(&nodes[usize::from(later)])).collect();
            self.offer(def, Rematerialisation { inst: id, inverts: false, operands: described.uses, blockers });
            if let (Op::Alu(AluOp::Eor, Operand::Reg), &[a, b], false) = (&inst.op, described.uses.get(), node.exact) {
                for (unknown, known) in [(a, b), (b, a)] {
                    if self.invertible[self.values[usize::from(unknown)].register.index()] {
                        let (operands, blockers) = (Ids::from_iter([def, known]), SmallVec::new());
                        self.offer(unknown, Rematerialisation { inst: id, inverts: true, operands, blockers });
                    }
                }
            }
        }
    }

    fn offer(&mut self, value: Id, remat: Rematerialisation) {
        let value = &mut self.values[usize::from(value)];
        if value.beyond == NEVER && !value.is_constant() && remat.blockers.len() <= 32 {
            value.remats.push(remat);
        }
    }
}

/// By virtual register, whether undoing an `eor` may rematerialise it: after `c = a ^ b`, `a` is `c ^ b`.
///
/// To the constant-time check, that copy of `a` depends on `b`, which may be secret. So in a procedure that handles
/// secrets, only a value that is surely secret already is rematerialised in this way.
fn invertible_registers(function: &Function, cfg: &Cfg, handles_secrets: bool) -> Vec<bool> {
    if !handles_secrets {
        return vec![true; function.registers.len()];
    }
    let mut is_secret = vec![false; function.registers.len()];
    for data in cfg.order.iter().map(|&block| &function.blocks[block]) {
        for inst in data.nodes.iter().map(|node| &node.inst) {
            let gives_secret = match inst.op {
                Op::Secrecy { secret } => secret,
                Op::Alu(..) | Op::Mov(_) | Op::Mvn(_) => inst.uses.iter().any(|used| is_secret[used.index()]),
                _ => inst.memory.secret,
            };
            inst.defs.iter().for_each(|def| is_secret[def.index()] = gives_secret);
        }
        for edge in &data.edges {
            let passed = edge.args.iter().zip(&function.blocks[edge.target].params);
            passed.for_each(|(arg, param)| is_secret[param.index()] |= is_secret[arg.index()]);
        }
    }
    is_secret
}
