//! Partial redundancy elimination (PRE) of loads: a load whose word is at hand on most ways to it becomes a block
//! parameter, and the other ways load it themselves.
//!
//! ```text
//! before:  do { x = W_[p]; if (x & 1) { W_[q] = x; } else { W_[p] = x + 2; } } while (...);
//! after:   x = W_[p]; do { if (x & 1) { W_[q] = x; x = W_[p]; } else { x += 2; W_[p] = x; } } while (...);
//! ```
//!
//! For each load, a bounded search goes back through the blocks that leave its location alone, as far as an access of
//! that location or an obstacle. On an edge, the parameters in the address become the edge's arguments. Blocks that
//! are mostly reached from obstacles are given up. The rest are the *region* that carries the value, and each edge into
//! it from an obstacle gets a load. That load must be one that would have followed anyway, or one that cannot fault.
//!
//! No call lies in a region. All loads are planned before any edit, and one that goes becomes a copy, so it can still
//! serve another.

use std::collections::VecDeque;
use std::sync::Arc;

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::smallvec;

use crate::ir::{
    Base, BinaryOp, Block, Builder, Cfg, Context, Frequencies, Function, Inst, InstData, Op, SsaBuilder, Value,
    ValueDef,
};
use crate::middle::opt::analysis::{
    AddressRoot, Aliases, Footprint, InsertionPoint, MemoryLocation, can_speculate, is_barrier, low_mask,
};
use crate::middle::opt::rule::applied;
use crate::middle::secrets::SecretValues;
use crate::options::tuning;

/// Bounds the search from one load. A block counts as one too.
const MOST_INSTS_SEARCHED: usize = 200;

/// Bounds the copy of an address's computation.
const LONGEST_ADDRESS: usize = 3;

/// A block is given up if more than this share of its entries lack the value.
const MOST_MISSING: f32 = 0.7;

/// The new loads may run this often for each time that the old one did. Moves take the rest of the gain.
const MOST_RELOADED: f32 = 0.6;

/// The instructions for which a register may be held, on average, to save one load.
const LONGEST_HELD: f32 = 40.0;

/// More values than this in one block would only be spilled.
const MOST_CARRIED: u8 = 4;

pub fn eliminate_loads(function: &mut Function, context: &Context) -> bool {
    let cfg = function.cfg();
    if cfg.order.len() < 2 || !cfg.insts(function).any(|inst| inst.op.is_load()) {
        return false;
    }
    let plans = Planner::new(function, context).plans();
    let (mut values, mut landings) = (SsaBuilder::default(), FxHashMap::default());
    let arriving: Vec<Value> = plans.iter().map(|plan| values.read(function, plan.block, plan.load)).collect();
    for plan in &plans {
        let load = function.insts[plan.load].clone();
        for &(block, source) in &plan.sources {
            let value = held_value(function, block, source);
            values.define(block, plan.load, value);
        }
        if !plan.reloads.is_empty() {
            function.blur(&[plan.load]);
        }
        for reload in &plan.reloads {
            let is_critical = function.blocks[reload.from].terminator.edges.len() > 1;
            let split = || if is_critical { function.split_edge(reload.from, reload.index) } else { reload.from };
            let block = *landings.entry((reload.from, reload.index)).or_insert_with(split);
            values.define(block, plan.load, reload.emit(function, block, &load));
        }
    }
    for (plan, &value) in plans.iter().zip(&arriving) {
        applied();
        let args = smallvec![value, function.constant(0)];
        (function.insts[plan.load].op, function.insts[plan.load].args) = (Op::Binary(BinaryOp::Add), args);
    }
    values.finish(function);
    !plans.is_empty()
}

/// What a load would give after an access of its location, at the end of that access's block.
fn held_value(function: &mut Function, block: Block, source: Inst) -> Value {
    let InstData { op, args, span, .. } = &function.insts[source];
    let (Op::Store(access) | Op::XStore(access)) = *op else { return function.result(source) };
    let (stored, span) = (args[1], *span);
    Builder::new(function, block, span, false).and(stored, low_mask(8 * access.size.bytes()))
}

struct Plan {
    block: Block,
    load: Inst,
    /// The last access of the location in each block that leads into the region with its value.
    sources: Vec<(Block, Inst)>,
    reloads: Vec<Reload>,
}

/// A new load on an edge.
struct Reload {
    from: Block,
    index: usize,
    /// The parameters of the edge's target, with its arguments.
    passed: Vec<(Value, Value)>,
    /// The instructions of the region that compute the address, operands first.
    address: Vec<Inst>,
}

impl Reload {
    fn emit(&self, function: &mut Function, block: Block, load: &InstData) -> Value {
        applied();
        let mut copies: FxHashMap<Value, Value> = self.passed.iter().copied().collect();
        let steps: Vec<InstData> = self.address.iter().map(|&inst| function.insts[inst].clone()).collect();
        for step in steps.iter().chain([load]) {
            let args: Vec<Value> = step.args.iter().map(|arg| *copies.get(arg).unwrap_or(arg)).collect();
            let copy = function.append(block, step.op.clone(), &args, 1, step.span);
            copies.insert(step.results[0], function.result(copy));
        }
        copies[&load.results[0]]
    }
}

/// What a location holds at the end of some code.
#[derive(Clone, Copy, PartialEq)]
enum Content {
    /// What this access loaded or stored.
    Accessed(Inst),
    /// What it held at the start.
    Unchanged,
    Unknown,
}

/// For each block that the search has reached, the location as that block names it, and what it holds at the end.
type Search = FxHashMap<Block, (MemoryLocation, Content)>;

#[derive(Default)]
struct InstEffect {
    /// Where it loads or stores a value that may be reused.
    accessed: Option<MemoryLocation>,
    writes: Footprint,
    is_obstacle: bool,
}

struct Planner<'a> {
    function: &'a Function,
    context: &'a Context<'a>,
    aliases: Aliases<'a>,
    cfg: Arc<Cfg>,
    frequency: Arc<Frequencies>,
    defining: SecondaryMap<Value, Option<Block>>,
    effects: FxHashMap<Inst, InstEffect>,
    carried: SecondaryMap<Block, u8>,
}

impl<'a> Planner<'a> {
    fn new(function: &'a Function, context: &'a Context) -> Self {
        let (cfg, aliases) = (function.cfg(), Aliases::new(function, context.globals));
        let secrets = SecretValues::new(function);
        let effect = |inst: &InstData| {
            let is_reusable = inst.plain_access().is_some_and(|access| !access.root)
                && !secrets.is_moved_by(inst)
                && inst.args[1..].iter().all(|&it| aliases.can_forward(function, it));
            InstEffect {
                accessed: if is_reusable { aliases.location(function, inst) } else { None },
                writes: aliases.writes(function, inst),
                is_obstacle: is_barrier(&inst.op) || matches!(inst.op, Op::Claim(_)),
            }
        };
        let insts = cfg.order.iter().flat_map(|&block| &function.blocks[block].insts);
        let impure = insts.filter(|&&inst| !function.insts[inst].op.is_pure());
        let effects = impure.map(|&inst| (inst, effect(&function.insts[inst]))).collect();
        let (frequency, defining) = (function.frequencies(), function.defining_blocks(&cfg.order));
        Self { function, context, aliases, cfg, frequency, defining, effects, carried: SecondaryMap::new() }
    }

    /// The loads that run most often have the first claim on registers.
    fn plans(mut self) -> Vec<Plan> {
        let (function, mut blocks) = (self.function, self.cfg.order[1..].to_vec());
        blocks.sort_by(|&a, &b| self.frequency[b].total_cmp(&self.frequency[a]));
        let positions = blocks.into_iter().flat_map(|block| {
            let first = function.body(block).enumerate().take(LONGEST_HELD as usize);
            first.filter(|(_, inst)| inst.op.is_load()).map(move |(position, _)| (block, position))
        });
        positions.filter_map(|(block, position)| self.plan(block, position)).collect()
    }

    fn plan(&mut self, block: Block, position: usize) -> Option<Plan> {
        let insts = &self.function.blocks[block].insts;
        let (load, location) = (insts[position], self.effects[&insts[position]].accessed?);
        // The other roots are values, which a loop may change.
        let has_fixed_root = !matches!(
            location.base().root,
            AddressRoot::Context | AddressRoot::Stack(Base::Moved(_) | Base::Switched(_))
        );
        if !has_fixed_root || self.content(&insts[..position], &location) != Content::Unchanged {
            return None;
        }
        let search = self.search(block, location)?;
        let region = self.region(block, &search)?;
        let length = |at: Block| if at == block { position } else { self.function.blocks[at].insts.len() + 1 };
        let held: f32 = region.iter().map(|&at| self.frequency[at] * length(at) as f32).sum();
        if held > LONGEST_HELD * self.frequency[block] || region.iter().any(|&at| self.carried[at] >= MOST_CARRIED) {
            return None;
        }
        let (mut plan, mut cost) = (Plan { block, load, sources: Vec::new(), reloads: Vec::new() }, 0.0);
        for (from, to) in region.iter().flat_map(|&to| self.cfg.predecessors(to).iter().map(move |&from| (from, to))) {
            match search[&from].1 {
                Content::Accessed(source) => plan.sources.push((from, source)),
                Content::Unchanged if region.contains(&from) => {}
                _ => {
                    let is_harmless = location.in_own_frame().is_some() || self.may_load(&plan, &region, to);
                    plan.reloads.push(self.reload(load, &region, from, to)?);
                    // A block of its own may cost a jump too.
                    let needs_block = self.cfg.successors(from).len() > 1;
                    cost += self.edge_frequency(from, to) * if needs_block { 2.0 } else { 1.0 };
                    if !is_harmless || plan.reloads.len() > tuning::RELOADS[self.context.level()] {
                        return None;
                    }
                }
            }
        }
        if plan.sources.is_empty() || cost > MOST_RELOADED * self.frequency[block] {
            return None;
        }
        region.iter().for_each(|&at| self.carried[at] += 1);
        Some(plan)
    }

    fn content(&self, insts: &[Inst], location: &MemoryLocation) -> Content {
        let base = location.base();
        for &inst in insts.iter().rev() {
            match self.effects.get(&inst) {
                Some(effect) if effect.accessed.as_ref() == Some(location) => return Content::Accessed(inst),
                Some(effect) if effect.is_obstacle || effect.writes.touches(location) => return Content::Unknown,
                // Before this, the address means nothing, or what it meant in the last iteration.
                _ if base.terms().any(|term| self.function.values[term.value] == ValueDef::Result(inst)) => {
                    return Content::Unknown;
                }
                _ => {}
            }
        }
        Content::Unchanged
    }

    /// `None` if two ways back give the location different names in one block, or none finds an access.
    fn search(&self, start: Block, location: MemoryLocation) -> Option<Search> {
        let (mut search, mut pending, mut searched) = (Search::default(), VecDeque::from([(start, location)]), 0);
        while let Some((to, location)) = pending.pop_front() {
            searched += self.cfg.predecessors(to).len();
            if searched > 2 * MOST_INSTS_SEARCHED {
                return None;
            }
            for &from in self.cfg.predecessors(to) {
                let location = self.on_edge(location, from, to)?;
                if let Some((earlier, _)) = search.get(&from) {
                    if *earlier != location {
                        return None;
                    }
                    continue;
                }
                let insts = &self.function.blocks[from].insts;
                let tail = &insts[insts.len().saturating_sub(MOST_INSTS_SEARCHED.saturating_sub(searched))..];
                let mut content = self.content(tail, &location);
                searched += tail.len().min(LONGEST_HELD as usize);
                let is_entry = self.cfg.predecessors(from).iter().all(|&above| self.is_entering_root(above));
                let is_last = searched >= MOST_INSTS_SEARCHED || tail.len() < insts.len();
                if content == Content::Unchanged && (is_entry || is_last || from == start) {
                    content = Content::Unknown;
                }
                if content == Content::Unchanged {
                    pending.push_back((from, location));
                }
                search.insert(from, (location, content));
            }
        }
        search.values().any(|(_, content)| matches!(content, Content::Accessed(_))).then_some(search)
    }

    fn is_entering_root(&self, block: Block) -> bool {
        block == self.function.root && block != self.function.entry()
    }

    /// A location as the source of an edge names it.
    fn on_edge(&self, location: MemoryLocation, from: Block, to: Block) -> Option<MemoryLocation> {
        if !location.base().terms().any(|term| self.function.values[term.value] == ValueDef::Param(to)) {
            return Some(location);
        }
        let passed = self.passed(from, self.only_edge(from, to)?);
        let argument = |value| passed.iter().find(|&&(param, _)| param == value).map_or(value, |&(_, arg)| arg);
        let location = self.aliases.substituted(self.function, location, argument);
        (!matches!(location.base().root, AddressRoot::Stack(Base::Moved(_) | Base::Switched(_)))).then_some(location)
    }

    fn only_edge(&self, from: Block, to: Block) -> Option<usize> {
        let mut edges = self.function.successors(from).enumerate().filter(|&(_, next)| next == to);
        match (edges.next(), edges.next()) {
            (Some((index, _)), None) if !self.is_entering_root(from) => Some(index),
            _ => None,
        }
    }

    fn passed(&self, from: Block, index: usize) -> Vec<(Value, Value)> {
        let edge = self.function.edge(from, index);
        self.function.blocks[edge.target].params.iter().copied().zip(edge.args.iter().copied()).collect()
    }

    /// The blocks at whose start the value is to be at hand, in reverse postorder.
    fn region(&self, start: Block, search: &Search) -> Option<Vec<Block>> {
        let passed = search.iter().filter(|(_, (_, content))| *content == Content::Unchanged);
        let mut blocks: Vec<Block> = passed.map(|(&block, _)| block).chain([start]).collect();
        blocks.sort_by_key(|&block| self.cfg.position(block));
        let mut given_up = FxHashSet::default();
        for &block in &blocks {
            let lacks = |from: &&Block| match search[*from].1 {
                Content::Unchanged => given_up.contains(*from),
                content => content == Content::Unknown,
            };
            let (sources, weight) = (self.cfg.predecessors(block), |&from: &Block| self.edge_frequency(from, block));
            let missing: f32 = sources.iter().filter(lacks).map(weight).sum();
            if sources.iter().all(|from| lacks(&from))
                || missing > MOST_MISSING * sources.iter().map(weight).sum::<f32>()
            {
                given_up.insert(block);
            }
        }
        let (mut needed, mut pending) = (FxHashSet::from_iter([start]), vec![start]);
        while let Some(block) = pending.pop() {
            let carries = |from: &Block| search[from].1 == Content::Unchanged && !given_up.contains(from);
            pending.extend(self.cfg.predecessors(block).iter().filter(|from| carries(from) && needed.insert(**from)));
        }
        blocks.retain(|block| needed.contains(block));
        (!given_up.contains(&start)).then_some(blocks)
    }

    fn edge_frequency(&self, from: Block, to: Block) -> f32 {
        self.frequency[from].min(self.frequency[to])
    }

    /// Whether the load may run at the start of a block of the region.
    fn may_load(&self, plan: &Plan, region: &[Block], at: Block) -> bool {
        // Those that are sure to lead to it. None lies on a cycle that avoids it.
        let mut sure = vec![plan.block];
        for &block in region.iter().rev() {
            if self.cfg.successors(block).iter().all(|next| sure.contains(next)) {
                sure.push(block);
            }
        }
        let to = InsertionPoint {
            reaches_it: sure.contains(&at),
            globals: Some(self.context.globals),
            ..InsertionPoint::default()
        };
        can_speculate(self.function, &self.function.insts[plan.load], to)
    }

    fn reload(&self, load: Inst, region: &[Block], from: Block, to: Block) -> Option<Reload> {
        let index = self.only_edge(from, to)?;
        let (mut address, mut pending) = (Vec::new(), vec![self.function.insts[load].args[0]]);
        while let Some(value) = pending.pop() {
            match self.function.values[value] {
                // It is live into the region.
                _ if self.defining[value].is_none_or(|block| !region.contains(&block)) => {}
                ValueDef::Param(block) if block == to => {}
                ValueDef::Result(inst) if address.len() < LONGEST_ADDRESS && self.is_copied(inst) => {
                    address.push(inst);
                    pending.extend(&self.function.insts[inst].args);
                }
                _ => return None,
            }
        }
        address.reverse();
        Some(Reload { from, index, passed: self.passed(from, index), address })
    }

    fn is_copied(&self, inst: Inst) -> bool {
        use BinaryOp::*;
        matches!(self.function.insts[inst], InstData { op: Op::Binary(Add | Sub | Shl | Mul | Or), exact: false, .. })
    }
}
