//! A scheduling region, as a dependence graph in the compact form that the search works on.
//!
//! A region is a run of a block's instructions with no call and no pinned operand among them.

use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::local::next_values;
use super::xor_inversion::Invertible;
use crate::backend::mir::{Function, Node};
use crate::backend::regalloc::{BEYOND_LOOP, NextUses};
use crate::ir::Block;
use crate::ir::loops::Loops;
use crate::options::{Options, tuning};
use crate::target::abi::REGISTER_COUNT;
use crate::target::immediates::move_immediate;
use crate::target::timing::address_registers;
use crate::target::{AluOp, Cond, Constant, Cycles, Effect, Intrinsic, Op, Operand, Pseudo, Reg};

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
    /// The instruction to repeat; with `inverts`, an `eor` that read the value, whose result and other operand give it back.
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

pub struct Region {
    pub block: Block,
    pub range: Range<usize>,
    pub insts: Vec<RegionInst>,
    pub values: Vec<RegionValue>,
    pub predecessors: Vec<Neighbours>,
    pub successors: Vec<Neighbours>,
    /// If the region is a whole loop: each value at its start with the value that takes its place in the next iteration.
    pub carried: Option<Vec<(Id, Id)>>,
    /// Otherwise: each loop parameter that it reads with the instruction that makes its next value.
    pub next_values: Vec<(Id, Id)>,
    pub for_size: bool,
    pub cycles: &'static Cycles,
}

/// The regions of a block that are worth scheduling, in order.
pub fn regions(
    function: &Function,
    loops: &Loops,
    uses: &NextUses,
    invertible: &Invertible,
    block: Block,
    options: &Options,
) -> Vec<Region> {
    let level = options.level;
    let nodes = &function.blocks[block].nodes;
    if nodes.len() <= SHORTEST {
        return Vec::new();
    }
    let least_pressure = if loops.depth(block) > 0 {
        tuning::SCHEDULED_PRESSURE_IN_LOOPS[level]
    } else {
        tuning::SCHEDULED_PRESSURE[level]
    };
    let mut next: FxHashMap<Reg, u32> =
        uses.at_end[block].iter().map(|&(value, distance)| (value, distance + nodes.len() as u32)).collect();
    let is_fixed = |index: usize| {
        index + 1 == nodes.len() || nodes[index].pins.is_some() || matches!(nodes[index].inst.op, Op::FrameMap(_))
    };
    let mut found = Vec::new();
    let mut from_beyond = uses.at_end[block].iter().map(|&(value, _)| value);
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
            let in_registers =
                node.inst.uses.iter().filter(|&&used| node.pins.is_none() || function.constant(used).is_none());
            next.extend(in_registers.map(|&used| (used, (start + position) as u32)));
            pressure = pressure.max(next.len());
        }
        if pressure >= least_pressure
            && let Some(after) = after
        {
            let mut builder = RegionBuilder { function, invertible, ids: FxHashMap::default(), values: Vec::new() };
            found.push(builder.build(loops, block, start..end, &after, options));
        }
        // Constants are rematerialised after a call, and must not pile up in a long block.
        let mentioned = nodes[start..end].iter().flat_map(|node| node.inst.uses.iter().copied());
        for value in mentioned.chain(from_beyond.by_ref()).filter(|&value| function.constant(value).is_some()) {
            next.remove(&value);
        }
        free = free.saturating_sub(end - start);
        end = start;
    }
    found.reverse();
    found
}

struct RegionBuilder<'a> {
    function: &'a Function,
    invertible: &'a Invertible,
    ids: FxHashMap<Reg, Id>,
    values: Vec<RegionValue>,
}

impl RegionBuilder<'_> {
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

    fn build(
        &mut self,
        loops: &Loops,
        block: Block,
        range: Range<usize>,
        after: &FxHashMap<Reg, u32>,
        options: &Options,
    ) -> Region {
        let data = &self.function.blocks[block];
        let nodes = &data.nodes[range.clone()];
        let insts: Vec<RegionInst> =
            nodes.iter().enumerate().map(|(index, node)| self.describe(index as Id, node)).collect();
        let back_edge = loops.headed_by(block).and_then(|id| match loops.all[id].blocks[..] {
            [_, latch] if self.function.blocks[latch].nodes.len() == 1 && range.len() + 1 == data.nodes.len() => {
                Some(&self.function.blocks[latch].edges[0])
            }
            _ => None,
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
            let is_invariant = |value: &&RegionValue| {
                !matches!(value.producer, Producer::Inst(_)) && !data.params.contains(&value.register)
            };
            let invariants: Vec<(Reg, Reg)> =
                self.values.iter().filter(is_invariant).map(|value| (value.register, value.register)).collect();
            let pairs = data.params.iter().copied().zip(edge.args.iter().copied()).take(LONGEST).chain(invariants);
            pairs.map(|(old, new)| (self.id(old), self.id(new))).collect()
        });
        for value in &mut self.values {
            value.beyond =
                after.get(&value.register).map_or(NEVER, |position| (position - range.start as u32).min(FAR));
        }
        let next_value = |(old, new): (Reg, Reg)| match self.values[usize::from(*self.ids.get(&new)?)].producer {
            Producer::Inst(producer) if carried.is_none() => Some((*self.ids.get(&old)?, producer)),
            _ => None,
        };
        let next_values = next_values(self.function, block).into_iter().filter_map(next_value).collect();
        let (predecessors, successors) = self.dependences(nodes, &insts);
        self.find_rematerialisations(nodes, &insts, &successors);
        Region {
            block,
            range,
            insts,
            values: std::mem::take(&mut self.values),
            predecessors,
            successors,
            carried,
            next_values,
            for_size: tuning::FOR_SIZE[options.level],
            cycles: &options.target.core().cycles,
        }
    }

    fn describe(&mut self, index: Id, node: &Node) -> RegionInst {
        let inst = &node.inst;
        let uses: Ids = inst.uses.iter().map(|&used| self.id(used)).collect();
        let defs: Ids = inst.defs.iter().map(|&def| self.id(def)).collect();
        defs.get().iter().for_each(|&def| self.values[usize::from(def)].producer = Producer::Inst(index));
        // The FPU's accesses are barriers, so no order changes their cost.
        let effect = inst.record().effect;
        let address_uses = if effect == Effect::Barrier { 0 } else { address_registers(inst).len() as u8 };
        let overwrites = inst.defs.first().and_then(|_| inst.tied_use(0)).map(|tied| self.id(inst.uses[tied]));
        RegionInst {
            uses,
            defs,
            address_uses: address_uses.min(uses.count),
            is_load: effect == Effect::Load,
            overwrites,
        }
    }

    fn dependences(&self, nodes: &[Node], insts: &[RegionInst]) -> (Vec<Neighbours>, Vec<Neighbours>) {
        let mut predecessors = vec![Neighbours::new(); nodes.len()];
        let mut successors = predecessors.clone();
        // The users of the flags since these were last written, and the accesses since the last barrier. Each list begins
        // with that writer or barrier, which already depends on all earlier ones.
        let (mut with_flags, mut with_effects) = (Vec::<Id>::new(), Vec::<Id>::new());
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
                before
                    .extend(with_flags.first().copied().filter(|&first| nodes[usize::from(first)].inst.writes_flags()));
            }
            if node.inst.writes_flags() || node.inst.reads_flags() {
                with_flags.push(index as Id);
            }
            if node.inst.effect() != Effect::Pure {
                before.extend(
                    with_effects.iter().copied().filter(|&other| nodes[usize::from(other)].conflicts_with(node)),
                );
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
        let is_invertible: Vec<bool> =
            self.values.iter().map(|value| self.invertible.contains(value.register)).collect();
        for (index, (node, described)) in nodes.iter().zip(insts).enumerate() {
            let (inst, &[def]) = (&node.inst, described.defs.get()) else { continue };
            let is_simple = matches!(
                inst.op,
                Op::Alu(..)
                    | Op::Mov(_)
                    | Op::Mvn(_)
                    | Op::Extend { .. }
                    | Op::Extract { .. }
                    | Op::Intrinsic(Intrinsic::Rev)
            );
            if !(is_simple || described.is_load)
                || inst.effect() == Effect::Barrier
                || inst.cond != Cond::Always
                || inst.reads_flags()
                || inst.writes_flags()
            {
                continue;
            }
            let blockers: SmallVec<[Id; 2]> = successors[index]
                .iter()
                .copied()
                .filter(|&later| node.conflicts_with(&nodes[usize::from(later)]))
                .collect();
            let mut add = |value: Id, remat: Rematerialisation| {
                let value = &mut self.values[usize::from(value)];
                if value.beyond == NEVER
                    && remat.blockers.len() <= 32
                    && matches!(value.producer, Producer::Inst(_) | Producer::LiveIn)
                {
                    value.remats.push(remat);
                }
            };
            add(def, Rematerialisation { inst: index as Id, inverts: false, operands: described.uses, blockers });
            if let (Op::Alu(AluOp::Eor, Operand::Reg), &[a, b], false) = (&inst.op, described.uses.get(), node.exact) {
                for (unknown, known) in
                    [(a, b), (b, a)].into_iter().filter(|(unknown, _)| is_invertible[usize::from(*unknown)])
                {
                    add(
                        unknown,
                        Rematerialisation {
                            inst: index as Id,
                            inverts: true,
                            operands: [def, known].into_iter().collect(),
                            blockers: SmallVec::new(),
                        },
                    );
                }
            }
        }
    }
}
