//! Cuts a procedure's blocks into regions.

use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::remats::{find_repetitions, find_sums, summable_registers};
use super::{FAR, Ids, Link, NEVER, Neighbours, Prices, Producer, Region, RegionInst, RegionValue};
use crate::backend::mir::{Function, Node, flag_readers};
use crate::backend::regalloc::{BEYOND_LOOP, NextUses};
use crate::backend::sched::local::next_values;
use crate::backend::sched::plan::{Id, Mention};
use crate::ir::{Block, Cfg, Loops};
use crate::options::{Options, tuning};
use crate::target::abi::REGISTER_COUNT;
use crate::target::timing::address_registers;
use crate::target::{Cond, Constant, Effect, Op, Pseudo, Reg, move_immediate};

/// Shorter regions stay as they are.
const SHORTEST: usize = 3;

/// A loop with more variables is taken to carry only these.
const MOST_CARRIED: usize = 800;

/// The regions that are worth scheduling. Those of a block are side by side, and in order.
pub fn regions(function: &Function, cfg: &Cfg, handles_secrets: bool, options: &Options) -> Vec<Region> {
    let loops = &Loops::new(cfg);
    let uses = NextUses::new(function, cfg, loops);
    let summable = summable_registers(function, cfg, handles_secrets);
    let (ids, values) = Default::default();
    let mut builder = RegionBuilder { function, loops, options, summable, ids, values };
    cfg.order.iter().flat_map(|&block| builder.regions(block, &uses.at_end[block])).collect()
}

struct RegionBuilder<'a> {
    function: &'a Function,
    loops: &'a Loops,
    options: &'a Options,
    summable: Vec<bool>,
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
            let start = end - if free == 0 { 1 } else { free.div_ceil(free.div_ceil(tuning::LONGEST_REGION[level])) };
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
                let is_pressing = pressure > REGISTER_COUNT || self.loops.depth(block) > 0;
                found.extend(after.map(|after| Region { is_pressing, ..self.build(block, start..end, &after) }));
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
            self.values.push(RegionValue {
                register,
                producer,
                mentions: 0..0,
                beyond: NEVER,
                may_enter_in_register: false,
                is_needed_at_exit: false,
                is_invariant: false,
                links: SmallVec::new(),
                remats: Vec::new(),
                dependents: SmallVec::new(),
            });
            self.values.len() as Id - 1
        })
    }

    fn build(&mut self, block: Block, range: Range<usize>, after: &FxHashMap<Reg, u32>) -> Region {
        self.ids = FxHashMap::default();
        let data = &self.function.blocks[block];
        let nodes = &data.nodes[range.clone()];
        let mut insts: Vec<RegionInst> = (0..).zip(nodes).map(|(index, node)| self.describe(index, node)).collect();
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
        let links: Vec<Link> = match back_edge {
            Some(edge) => {
                let from_outside = self.values.iter().filter(|value| !matches!(value.producer, Producer::Inst(_)));
                let invariants = from_outside.map(|value| value.register).filter(|value| !data.params.contains(value));
                let invariants: Vec<(Reg, Reg)> = invariants.map(|value| (value, value)).collect();
                let pairs = data.params.iter().copied().zip(edge.args.iter().copied()).take(MOST_CARRIED);
                pairs.chain(invariants).map(|(old, new)| Link { old: self.id(old), new: self.id(new) }).collect()
            }
            None => {
                let link = |(old, new): (Reg, Reg)| Some(Link { old: *self.ids.get(&old)?, new: *self.ids.get(&new)? });
                let links = next_values(self.function, block).into_iter().filter_map(link);
                links.filter(|link| matches!(self.values[usize::from(link.new)].producer, Producer::Inst(_))).collect()
            }
        };
        for value in &mut self.values {
            value.beyond = after.get(&value.register).map_or(NEVER, |at| (at - range.start as u32).min(FAR));
            value.is_needed_at_exit = value.beyond < FAR && !value.is_constant();
        }
        let (predecessors, successors) = self.dependences(nodes, &insts);
        insts.extend([RegionInst::default(), RegionInst::default()]);
        note_flags(&mut insts, &data.nodes[range.start..]);
        let mut region = Region {
            block,
            range,
            insts,
            values: std::mem::take(&mut self.values),
            mentions: Vec::new(),
            predecessors,
            successors,
            is_loop: back_edge.is_some(),
            links,
            is_pressing: true,
            fpu_slots: self.function.fpu_slots,
            prices: Prices::new(self.options),
        };
        note_links(&mut region);
        list_mentions(&mut region, nodes);
        if !region.is_loop {
            guess_entry(&mut region);
        }
        find_repetitions(&mut region, nodes);
        find_sums(&mut region, nodes, &self.summable);
        region
    }

    fn describe(&mut self, index: Id, node: &Node) -> RegionInst {
        let (function, inst) = (self.function, &node.inst);
        let uses: Ids = function.register_operands(node).map(|used| self.id(used)).collect();
        let defs: Ids = inst.defs.iter().map(|&def| self.id(def)).collect();
        defs.get().iter().for_each(|&def| self.values[usize::from(def)].producer = Producer::Inst(index));
        let made_in_place = inst.uses.len() - function.register_operands(node).count();
        let scratch = (made_in_place + if inst.clobbers_early() { inst.defs.len() } else { 0 }) as u8;
        let mut address_producers = [None; 2];
        for (producer, &register) in address_producers.iter_mut().zip(awaited_address(node)) {
            let id = self.id(register);
            *producer =
                if let Producer::Inst(inst) = self.values[usize::from(id)].producer { Some(inst) } else { None };
        }
        let (is_load, is_conditional) = (inst.record().effect == Effect::Load, inst.cond != Cond::Always);
        RegionInst { uses, defs, scratch, address_producers, is_load, is_conditional, ..RegionInst::default() }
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
}

/// The FPU's accesses are barriers, so no order changes their cost.
fn awaited_address(node: &Node) -> &[Reg] {
    if node.inst.record().effect == Effect::Barrier { &[] } else { address_registers(&node.inst) }
}

/// The flags live from each instruction that sets them to its last reader as written, which may follow the region.
fn note_flags(insts: &mut [RegionInst], nodes: &[Node]) {
    let (length, exit) = (insts.len() - 2, insts.len() - 1);
    let mut reader = flag_readers(&nodes[length..]).next().map(|_| exit);
    for (index, node) in nodes[..length].iter().enumerate().rev() {
        if let Some(reader) = reader.take_if(|_| node.inst.writes_flags()) {
            insts[reader].flag_slope += 1;
            insts[index].flag_slope -= 1;
        }
        reader = reader.or(node.inst.reads_flags().then_some(index));
    }
}

fn note_links(region: &mut Region) {
    let exit = region.len() as u32;
    for (index, &Link { old, new }) in (0..).zip(&region.links) {
        region.values[usize::from(old)].links.push(index);
        if old != new {
            region.values[usize::from(new)].links.push(index);
        }
        if region.is_loop {
            let old_value = &mut region.values[usize::from(old)];
            (old_value.may_enter_in_register, old_value.is_invariant) = (true, old == new);
            let new = &mut region.values[usize::from(new)];
            (new.is_needed_at_exit, new.beyond) = (new.beyond <= exit, new.beyond.min(FAR));
        }
    }
}

fn list_mentions(region: &mut Region, nodes: &[Node]) {
    let first = |value: &RegionValue| {
        let inst = if let Producer::Inst(inst) = value.producer { inst } else { region.entry() };
        vec![Mention { is_first: true, ..Mention::new(inst) }]
    };
    let mut lists: Vec<Vec<Mention>> = region.values.iter().map(first).collect();
    for (id, node) in (0..).zip(nodes) {
        let inst = &node.inst;
        for &used in region.inst(id).uses.get() {
            let value = region.value(used);
            let is_tied = |def: usize| inst.tied_use(def).is_some_and(|tied| inst.uses[tied] == value.register);
            let overwrites = !value.is_constant() && (0..inst.defs.len()).any(is_tied);
            let is_address = awaited_address(node).contains(&value.register);
            lists[usize::from(used)].push(Mention { is_address, overwrites, ..Mention::new(id) });
        }
    }
    let exit = Mention::new(region.exit());
    for (value, list) in region.values.iter_mut().zip(lists) {
        let start = region.mentions.len();
        region.mentions.extend(list);
        // A constant is made anew after the region, unless a loop can keep it.
        if value.beyond != NEVER && (!value.is_constant() || region.is_loop && !value.links.is_empty()) {
            region.mentions.push(exit);
        }
        value.mentions = start..region.mentions.len();
    }
}

/// Of the values that come from before a region, those that are needed soonest are taken to be in registers.
fn guess_entry(region: &mut Region) {
    let first_use = |value: &RegionValue| match region.mentions[value.mentions.clone()].get(1) {
        Some(mention) if mention.inst != region.exit() => mention.inst.into(),
        _ => value.beyond,
    };
    let arriving = region.values.iter().enumerate().filter(|(_, value)| value.producer == Producer::LiveIn);
    let mut arriving: Vec<(u32, usize)> = arriving.map(|(id, value)| (first_use(value), id)).collect();
    arriving.sort_unstable();
    arriving.iter().take(REGISTER_COUNT).for_each(|&(_, id)| region.values[id].may_enter_in_register = true);
}
