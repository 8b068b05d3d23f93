//! The greedy walk that gives each value its registers.
//!
//! Blocks come in reverse postorder. A value takes a register when it is defined or needed. If none is free, one that
//! the plan does without gives up its own, or else the one whose next use is furthest away. `stores` adds the stores
//! afterwards. A constant needs none: it is rematerialised. Here every register is taken when `%40` is defined, and
//! `%17` is needed last:
//!
//! ```text
//! %40 = ldr [%16, #0]         slot17 = copy r1
//!                             r1 = ldr [r0, #0]
//! ...                         ...
//! str %17, [%16, #0]          r2 = copy slot17
//!                             str r2, [r0, #0]
//! ```

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::families::Families;
use super::next_use::{BEYOND_LOOP, NextUses, distance};
use super::pieces::Pieces;
use super::residency::{self, Residency};
use super::state::{RegisterFile, eviction_priority, spill_location};
use super::stores::{WalkedBlock, place_stores};
use super::{AllocatedOp, Allocation, Move, ValueLoc};
use crate::backend::mir::{Function, Node, Pins};
use crate::ir::{Block, Cfg, Loops};
use crate::options::{Level, tuning};
use crate::target::abi::ALLOCATABLE;
use crate::target::{LOW_REGISTERS, Op, Pseudo, Reg, Regs, registers, set_of};

const NEVER: u32 = u32::MAX;

struct Hints {
    /// By value, a physical register that a use pins it to, or the value that it flows into.
    wanted: Vec<Option<Reg>>,
    /// By family, the register that it had last.
    last: Vec<Option<Reg>>,
}

/// Values that must be in certain registers at a position in a block, as pairs of a value and its register.
struct Demand {
    position: usize,
    pairs: SmallVec<[(Reg, Reg); 4]>,
}

/// How many instructions before a demand the choice of registers heeds it.
const NEAR: usize = 10;

pub struct Assigner<'a> {
    pub(super) function: &'a Function,
    pub(super) cfg: &'a Cfg,
    pub(super) uses: &'a NextUses,
    pub(super) residency: &'a Residency,
    pub(super) walked: SecondaryMap<Block, WalkedBlock>,
    families: &'a Families,
    hints: Hints,
    level: Level,
    /// The callee-saved registers that nothing has used yet.
    untouched: u16,
    /// The position of each value's next use in this block, or beyond it.
    next: Vec<u32>,
    block: Block,
    state: RegisterFile,
    ops: Vec<AllocatedOp>,
    /// For each register, the number of ops up to the last one that touched it.
    touched: [usize; 16],
    /// The values that the scheduler does without until their next uses.
    victims: FxHashSet<Reg>,
    /// The registers that the block's next call, or its edge, needs values in.
    awaited: u16,
}

pub fn assign(function: &Function, level: Level) -> Allocation {
    let cfg = function.cfg();
    let loops = Loops::new(&cfg);
    let uses = NextUses::new(function, &cfg, &loops);
    let families = Families::new(function, &cfg, &uses);
    let residency = if uses.is_vast() {
        Residency::unplanned(function)
    } else {
        residency::plan(function, &families, Pieces::new(function, &cfg, &loops, &uses, &families, level), level)
    };
    let nodes = function.blocks.values().flat_map(|data| &data.nodes);
    let calls = nodes.filter(|node| matches!(node.inst.op, Op::Call(..)));
    let mut assigner = Assigner {
        function,
        cfg: &cfg,
        uses: &uses,
        residency: &residency,
        walked: SecondaryMap::new(),
        families: &families,
        hints: hints(function, &cfg),
        level,
        untouched: calls.fold(function.callee_saved, |set, call| set & !call.inst.clobbers()),
        next: vec![NEVER; function.registers.len()],
        block: function.root,
        state: RegisterFile::default(),
        ops: Vec::new(),
        touched: [0; 16],
        victims: FxHashSet::default(),
        awaited: 0,
    };
    cfg.order.iter().for_each(|&block| assigner.walk_block(block));
    for &block in &cfg.order {
        assigner.walked[block].edge_moves = assigner.edge_moves(block);
    }
    let ops = place_stores(function, &cfg, &uses, &families, assigner.walked, level);
    Allocation { cfg, ops, spill_words: 0 }
}

fn hints(function: &Function, cfg: &Cfg) -> Hints {
    let count = function.registers.len();
    let mut hints = Hints { wanted: vec![None; count], last: vec![None; count] };
    let mut strength = vec![0.0; count];
    for &block in &cfg.order {
        let (data, frequency) = (&function.blocks[block], function.frequency[block]);
        let mut want = |value: Reg, register: Reg| {
            if frequency > strength[value.index()] {
                (hints.wanted[value.index()], strength[value.index()]) = (Some(register), frequency);
            }
        };
        for node in &data.nodes {
            if let Some(pins) = &node.pins {
                node.inst.uses.iter().zip(&pins.uses).for_each(|(&used, &pin)| want(used, pin));
            }
            for (index, &def) in node.inst.defs.iter().enumerate() {
                node.inst.tied_use(index).into_iter().for_each(|tied| want(node.inst.uses[tied], def));
            }
        }
        for edge in &data.edges {
            edge.args.iter().zip(&function.blocks[edge.target].params).for_each(|(&arg, &param)| want(arg, param));
        }
    }
    hints
}

impl Assigner<'_> {
    fn walk_block(&mut self, block: Block) {
        let nodes = &self.function.blocks[block].nodes;
        self.state = self.entry_state(block);
        (self.block, self.touched, self.walked[block].start) = (block, [0; 16], self.state.clone());
        self.state.held().for_each(|(register, value)| self.hints.last[self.families.of(value)] = Some(register));

        // Backwards first, noting for each operand where its value is used after this.
        let mentioned = nodes.iter().flat_map(|node| node.inst.uses.iter().chain(&node.inst.defs)).copied();
        for value in mentioned.chain(self.state.held().map(|(_, value)| value)) {
            self.next[value.index()] = self.use_after_block(value);
        }
        let mut afterwards: Vec<u32> = Vec::new();
        for (position, node) in nodes.iter().enumerate().rev() {
            afterwards.extend(node.inst.uses.iter().map(|used| self.next[used.index()]));
            if !node.is_advice() {
                self.function.register_operands(node).for_each(|used| self.next[used.index()] = position as u32);
            }
        }
        let mut demands = if tuning::AS_WRITTEN[self.level] { Vec::new() } else { self.demands(block) };
        for (position, node) in nodes.iter().enumerate() {
            while demands.pop_if(|demand| demand.position < position).is_some() {}
            let demand = demands.last().filter(|demand| demand.position <= position + NEAR);
            self.awaited = demand.iter().flat_map(|demand| &demand.pairs).fold(0, |set, (_, pin)| set | pin.bit());
            demand.into_iter().for_each(|demand| self.make_way(node, demand));
            // Before a comparison too, since a constant that is made after it has to take the wide form.
            if position + 1 == nodes.len() || position + 2 == nodes.len() && matches!(node.inst.op, Op::Compare(..)) {
                self.fetch_for_successors(position);
            }
            let after: SmallVec<[u32; 4]> = afterwards.drain(afterwards.len() - node.inst.uses.len()..).collect();
            match (&node.inst.op, &node.pins) {
                (Op::Pseudo(Pseudo::Evict), _) => drop(self.victims.insert(node.inst.uses[0])),
                (Op::Pseudo(Pseudo::Fetch), _) => drop(self.fetch(node.inst.uses[0], 0, position)),
                (_, Some(pins)) => self.pinned_node(position, node, pins, &after),
                (_, None) => self.plain_node(position, node, &after),
            }
            if node.inst.op != Op::Pseudo(Pseudo::Evict) && !self.victims.is_empty() {
                node.inst.uses.iter().for_each(|used| _ = self.victims.remove(used));
            }
        }

        self.victims.clear();
        self.awaited = 0;
        (self.walked[block].end, self.walked[block].ops) = (self.state.clone(), std::mem::take(&mut self.ops));
    }

    /// The position of a value's next use past the end of the block. What the plan does without is furthest away.
    fn use_after_block(&self, value: Reg) -> u32 {
        let data = &self.function.blocks[self.block];
        let Some(beyond) = distance(&self.uses.at_end[self.block], value) else { return NEVER };
        let is_kept = self.residency.blocks[self.block].kept.binary_search(&value).is_ok();
        data.nodes.len() as u32
            + match data.planned_entry {
                Some(_) => beyond,
                None if is_kept => beyond.min(NEAR as u32),
                None => beyond + BEYOND_LOOP,
            }
    }

    /// Makes the reloads that the plan has before a branch, where there is room for them.
    fn fetch_for_successors(&mut self, position: usize) {
        if self.function.blocks[self.block].planned_entry.is_some() {
            return;
        }
        let wanted = &self.residency.blocks[self.block].at_end;
        for &value in wanted {
            let is_spare = |(_, held): &(Reg, Reg)| self.next[held.index()] >= BEYOND_LOOP && !wanted.contains(held);
            if self.state.find(value).is_some() {
                continue;
            }
            let spare = if self.state.free() == 0 { self.state.held().find(is_spare) } else { None };
            spare.into_iter().for_each(|(register, _)| self.evict(register));
            if self.state.free() == 0 {
                break;
            }
            let rest = &self.function.blocks[self.block].nodes[position..];
            let used = rest.iter().position(|node| node.inst.uses.contains(&value));
            self.next[value.index()] = (position + used.unwrap_or(rest.len())) as u32;
            self.fetch(value, 0, position);
        }
    }

    /// Whether the plan has a value give up its register before its next use.
    fn is_planned_out(&self, value: Reg) -> bool {
        let next = self.next[value.index()];
        next >= BEYOND_LOOP || self.residency.blocks[self.block].dropped.binary_search(&(value, next)).is_ok()
    }

    pub(super) fn avoided(&self, value: Reg) -> u16 {
        self.residency.avoided[self.families.of(value)]
    }

    /// Those of the block's calls and back edges, the last first.
    fn demands(&self, block: Block) -> Vec<Demand> {
        let data = &self.function.blocks[block];
        let pinned = data.nodes.iter().enumerate().rev().filter_map(|(position, node)| {
            let pairs = node.inst.uses.iter().copied().zip(node.pins.as_ref()?.uses.iter().copied());
            Some(Demand { position, pairs: pairs.collect() })
        });
        let settled = data.edges.iter().filter(|edge| self.cfg.position(edge.target) <= self.cfg.position(block));
        let passed = settled.map(|edge| {
            let passed = edge.args.iter().zip(&self.function.blocks[edge.target].params);
            let pairs = passed.filter_map(|(&arg, &param)| Some((arg, self.walked[edge.target].start.find(param)?)));
            Demand { position: data.nodes.len(), pairs: pairs.collect() }
        });
        passed.chain(pinned).collect()
    }

    /// Spares a result a move, by moving now the value that holds its demanded register and must move anyway.
    fn make_way(&mut self, node: &Node, demand: &Demand) {
        let demanded = |value: Reg| demand.pairs.iter().find(|&&(placed, _)| placed == value).map(|&(_, place)| place);
        let (&[def], None) = (&node.inst.defs[..], &node.pins) else { return };
        let Some(from) = demanded(def) else { return };
        let Some(holder) = self.state.holder[from.index()] else { return };
        if let Some(to) = demanded(holder).filter(|to| self.state.free() & to.bit() != 0) {
            let stored = self.state.is_stored(holder);
            self.emit(AllocatedOp::single(ValueLoc::Register(to), ValueLoc::Register(from)));
            self.state.release(from);
            self.place(to, holder, stored);
            self.untouched &= !to.bit();
        }
    }

    fn emit(&mut self, op: AllocatedOp) {
        let touched = op.reads() | op.writes(&self.function.blocks[self.block].nodes);
        self.ops.push(op);
        registers(touched).for_each(|register| self.touched[register.index()] = self.ops.len());
    }

    /// `after` has, for each use, the position of that value's next use.
    fn plain_node(&mut self, position: usize, node: &Node, after: &[u32]) {
        let inst = &node.inst;
        let is_tied = |index: usize| (0..inst.defs.len()).any(|def| inst.tied_use(def) == Some(index));
        let mut locked = inst.uses.iter().fold(0, |set, &used| set | self.state.find(used).map_or(0, Reg::bit));
        let mut uses = Regs::from_elem(Reg(0), inst.uses.len());
        for (index, &used) in inst.uses.iter().enumerate().filter(|&(index, _)| !is_tied(index)) {
            uses[index] = self.fetch(used, locked, position);
            locked |= uses[index].bit();
        }
        inst.uses.iter().zip(after).for_each(|(used, &next)| self.next[used.index()] = next);

        // A tied operand is overwritten, so one that lives on is copied first.
        let mut defs: SmallVec<[Option<Reg>; 4]> = SmallVec::from_elem(None, inst.defs.len());
        let mut written = 0;
        for (index, tied) in (0..inst.defs.len()).filter_map(|index| Some((index, inst.tied_use(index)?))) {
            let value = inst.uses[tied];
            let is_expendable = self.next[value.index()] == NEVER
                || self.function.constant(value).is_some() && self.is_planned_out(value);
            let own = self.state.find(value).filter(|register| is_expendable && written & register.bit() == 0);
            let register = own.unwrap_or_else(|| {
                let register = self.take(inst.defs[index], locked, position);
                self.emit(AllocatedOp::single(ValueLoc::Register(register), self.state.locate(self.function, value)));
                register
            });
            (uses[tied], defs[index]) = (register, Some(register));
            (locked, written) = (locked | register.bit(), written | register.bit());
        }
        if !inst.clobbers_early() {
            self.release_dead(&inst.uses);
            locked = written;
        }
        for (index, &def) in inst.defs.iter().enumerate() {
            let register = defs[index].unwrap_or_else(|| {
                // With no other hint, it follows its first operand, for the 16-bit forms that work in place.
                if self.hints.wanted[def.index()].is_none() {
                    self.hints.last[self.families.of(def)] = uses.first().copied();
                }
                self.take(def, locked, position)
            });
            locked |= register.bit();
            defs[index] = Some(register);
            self.place(register, def, false);
        }
        self.emit(AllocatedOp::Node { index: position, defs: defs.into_iter().flatten().collect(), uses });
        self.release_dead(&inst.uses);
        self.release_dead(&inst.defs);
    }

    /// A call, an entry or an exit, whose operands have fixed registers. One parallel move sets them all up.
    fn pinned_node(&mut self, position: usize, node: &Node, pins: &Pins, after: &[u32]) {
        let inst = &node.inst;
        inst.uses.iter().zip(after).for_each(|(used, &next)| self.next[used.index()] = next);
        let arguments = || inst.uses.iter().copied().zip(pins.uses.iter().copied());
        let set_up = |(value, pin)| Move { to: ValueLoc::Register(pin), from: self.state.locate(self.function, value) };
        let mut moves: Vec<Move> = arguments().map(set_up).collect();
        let (destroyed, pinned) = (inst.clobbers() | set_of(&pins.defs), set_of(&pins.uses));
        self.untouched &= !(pinned | destroyed);

        // The values that are needed soonest keep a register.
        let mut survivors: Vec<_> = self.state.held().filter(|(_, value)| self.next[value.index()] != NEVER).collect();
        survivors.sort_by_key(|&(_, value)| (self.is_planned_out(value), self.next[value.index()]));
        let (mut room, mut displaced) = ((ALLOCATABLE & !destroyed & !pinned).count_ones(), Vec::new());
        let mut afterwards = RegisterFile::default();
        for (register, value) in survivors {
            let stored = self.state.is_stored(value);
            let is_safe = register.bit() & (destroyed | pinned) == 0;
            if let Some((_, pin)) = arguments().find(|&(used, pin)| used == value && pin.bit() & destroyed == 0) {
                afterwards.put(pin, value, stored);
            } else if room == 0 || !is_safe && (self.function.constant(value).is_some() || self.is_planned_out(value)) {
                self.evict(register);
            } else if is_safe {
                room -= 1;
                afterwards.put(register, value, stored);
            } else {
                room -= 1;
                displaced.push((register, value, stored));
            }
        }
        for (register, value, stored) in displaced {
            let refuge = self.choose_among(afterwards.free() & !destroyed & !pinned, value);
            moves.push(Move { to: ValueLoc::Register(refuge), from: ValueLoc::Register(register) });
            afterwards.put(refuge, value, stored);
        }
        if !moves.is_empty() {
            self.emit(AllocatedOp::Moves(moves));
        }
        self.state = afterwards;
        self.emit(AllocatedOp::Node { index: position, defs: pins.defs.clone(), uses: pins.uses.clone() });
        inst.defs.iter().zip(&pins.defs).for_each(|(&def, &pin)| self.place(pin, def, false));
        self.release_dead(&inst.defs);
        // A move to itself frees each result from its pin, so that `coalesce` can move it once, here.
        let results = registers(set_of(&pins.defs) & !self.state.free()).map(ValueLoc::Register);
        let moves: Vec<Move> = results.map(|register| Move { to: register, from: register }).collect();
        if !moves.is_empty() {
            self.emit(AllocatedOp::Moves(moves));
        }
    }

    fn release_dead(&mut self, values: &[Reg]) {
        for &value in values.iter().filter(|value| self.next[value.index()] == NEVER) {
            self.state.find(value).into_iter().for_each(|register| self.state.release(register));
        }
    }

    fn place(&mut self, register: Reg, value: Reg, stored: bool) {
        self.state.put(register, value, stored);
        self.hints.last[self.families.of(value)] = Some(register);
    }

    fn fetch(&mut self, value: Reg, locked: u16, position: usize) -> Reg {
        self.state.find(value).unwrap_or_else(|| {
            let register = self.take(value, locked, position);
            self.emit(AllocatedOp::single(ValueLoc::Register(register), spill_location(self.function, value)));
            self.place(register, value, true);
            register
        })
    }

    /// A free register for a value, after an eviction if need be.
    fn take(&mut self, value: Reg, locked: u16, position: usize) -> Reg {
        if self.state.free() & !locked == 0 {
            let priority = |&(_, held): &(Reg, Reg)| {
                let distance = self.next[held.index()].saturating_sub(position as u32) + 1;
                let own = eviction_priority(distance, self.state.is_stored(held))
                    << u32::from(self.function.constant(held).is_some());
                // What is not wanted again in this block goes even before the scheduler's choice.
                (self.next[held.index()] >= BEYOND_LOOP, self.victims.contains(&held), self.is_planned_out(held), own)
            };
            let victim = self.state.held().filter(|(register, _)| register.bit() & locked == 0).max_by_key(priority);
            self.evict(victim.expect("no instruction has fourteen operands").0);
        }
        self.choose_among(self.state.free() & !locked, value)
    }

    fn evict(&mut self, register: Reg) {
        let Some(value) = self.state.holder[register.index()] else { return };
        self.walked[self.block].evictions.entry(value).or_insert((register, self.touched[register.index()]));
        self.state.release(register);
    }

    pub(super) fn choose_among(&mut self, free: u16, value: Reg) -> Reg {
        let hints = &self.hints;
        let onward = |to: &Reg| if to.is_virtual() { hints.wanted[to.index()] } else { None };
        let chain = std::iter::successors(hints.wanted[value.index()], onward);
        let wanted =
            chain.take(4).find_map(|to| if to.is_virtual() { hints.last[self.families.of(to)] } else { Some(to) });
        let fresh_low_is_cheap = tuning::FOR_SIZE[self.level];
        let preferences = [
            !self.avoided(value),
            if self.residency.is_high[self.families.of(value)] { !LOW_REGISTERS } else { 0 },
            wanted.map_or(0, Reg::bit),
            !self.untouched | if fresh_low_is_cheap { LOW_REGISTERS } else { 0 },
            !self.awaited & LOW_REGISTERS,
            hints.last[self.families.of(value)].map_or(0, Reg::bit),
            LOW_REGISTERS,
            !self.untouched,
        ];
        let narrowed = |set: u16, preferred: u16| if set & preferred != 0 { set & preferred } else { set };
        let best = preferences.into_iter().fold(free, narrowed);
        // The register that has been idle longest lets a load move up to an earlier one.
        let ignores_idling = best & self.untouched != 0 || tuning::FOR_SIZE[self.level];
        let idle = |register: &Reg| if ignores_idling { 0 } else { self.touched[register.index()] };
        let register = registers(best).min_by_key(idle).expect("a register is free");
        self.untouched &= !register.bit();
        register
    }

    /// Fills the registers that a block's successor starts with.
    fn edge_moves(&self, block: Block) -> Vec<Move> {
        let [edge] = &self.function.blocks[block].edges[..] else { return Vec::new() };
        let params = &self.function.blocks[edge.target].params;
        let fill = |(register, value): (Reg, Reg)| {
            let sent = params.binary_search(&value).map_or(value, |index| edge.args[index]);
            Move { to: ValueLoc::Register(register), from: self.walked[block].end.locate(self.function, sent) }
        };
        self.walked[edge.target].start.held().map(fill).collect()
    }
}
