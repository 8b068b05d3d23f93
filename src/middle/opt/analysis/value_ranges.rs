//! Value-range analysis: a range for each value where it is computed, which the branches on the way to a block refine.
//!
//! ```text
//! for (i = 0; i < 10; i += 1) { ... }      i is in 0..=10, and in 0..=9 in the body
//! ```
//!
//! Each edge of a branch or switch gives *facts* about the values that it tests. If it is the only way into a block,
//! they hold in all the blocks that this dominates. Sweeps in reverse postorder compute each range from those of the
//! operands, and are optimistic: an edge counts only once it can be taken. A loop's parameter that keeps growing is
//! widened to the bounds that the loop tests it against. A last sweep narrows what was widened too far.
//!
//! An address in the stack changes when the stack moves, so there are no facts about one. `exact` code is opaque.

use std::sync::Arc;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::patterns::{algebraic_definition, as_comparison, both_ways, is_cycle_header, split_offset};
use super::range::{Range, SIGN_BIT, result_ranges};
use crate::ir::{
    Analysis, BinaryOp, Block, Cfg, Comparison, Exit, Function, IncomingEdges, InstData, Op, StackValues, Value,
    ValueDef, incoming_edges,
};

/// Bounds the work for a value that many branches test.
const FACTS_CONSULTED: usize = 24;

/// How far a condition is followed through `&`, `|` and tests against 0.
const CONDITION_DEPTH: u32 = 4;

/// How often a parameter may grow before it is widened, and before nothing is assumed of it.
const EXACT_GROWTHS: u8 = 1;
const MOST_GROWTHS: u8 = 4;

/// After this many sweeps, nothing is assumed of any loop's parameters.
const MOST_SWEEPS: usize = 10;

/// No frame is at address 0, or in the last megabyte of the system region.
const FRAME_ADDRESSES: (u32, u32) = (1, 0xfff0_0000);

/// An address that is further from Sp than this may be outside the stack.
const LARGEST_FRAME: u32 = 1 << 16;

/// What holds of a value plus `offset`.
#[derive(Clone, Copy)]
struct Fact {
    offset: u32,
    bound: Bound,
}

#[derive(Clone, Copy)]
enum Bound {
    Within(Range),
    Compared(Comparison, Value),
}

/// The index of an edge, and a fact about a value there.
type EdgeFact = (usize, Value, Fact);

/// A snapshot. Of a value that is made later, even a constant, it knows nothing.
pub struct ValueRanges {
    cfg: Arc<Cfg>,
    ranges: SecondaryMap<Value, Range>,
    /// With the block from which each holds, in reverse postorder.
    facts: SecondaryMap<Value, Vec<(Block, Fact)>>,
    /// For each block, in the order of its edges.
    edge_facts: SecondaryMap<Block, Vec<EdgeFact>>,
}

impl Analysis<Function> for ValueRanges {
    fn compute(function: &Function) -> Self {
        let (cfg, stack) = (function.cfg(), function.stack_values());
        let (ranges, facts, edge_facts) = (function.value_table(), function.value_table(), function.block_table());
        let mut known = Self { cfg: cfg.clone(), ranges, facts, edge_facts };
        for (value, &def) in function.values.iter() {
            if let ValueDef::Const(word) = def {
                known.ranges[value] = Range::constant(word);
            }
        }
        cfg.order.iter().for_each(|&block| known.learn(function, &stack, block));
        for facts in known.facts.values_mut().filter(|facts| facts.len() > 1) {
            facts.sort_by_key(|&(from, _)| cfg.position(from));
        }
        let incoming = incoming_edges(function, &cfg.order);
        let (is_reached, growths) = (function.block_table(), function.value_table());
        let mut solver = Solver { function, stack: &stack, cfg: &cfg, incoming, is_reached, growths, known };
        solver.solve();
        solver.known
    }
}

impl ValueRanges {
    pub fn for_procedure(function: &Function) -> Arc<Self> {
        function.analysis()
    }

    /// Wherever the value is used.
    pub fn of(&self, value: Value) -> Range {
        self.ranges[value]
    }

    /// Throughout a block.
    pub fn at(&self, value: Value, block: Block) -> Range {
        self.refined(value, block, &|other| self.refined(other, block, &|third| self.of(third)))
    }

    pub fn on_edge(&self, value: Value, from: Block, index: usize) -> Range {
        let facts = &self.edge_facts[from];
        let own = facts[facts.partition_point(|fact| fact.0 < index)..].iter().take_while(|fact| fact.0 == index);
        let facts = own.filter(|fact| fact.1 == value).map(|fact| fact.2);
        facts.fold(self.at(value, from), |range, fact| fact.refine(range, &|other| self.at(other, from)))
    }

    /// Whether a condition is not 0 in a block, if that is known.
    pub fn truth(&self, function: &Function, condition: Value, block: Block) -> Option<bool> {
        self.at(condition, block).truth().or_else(|| {
            let (comparison, a, b) = as_comparison(function, condition)?;
            Range::compare(comparison, self.at(a, block), self.at(b, block))
        })
    }

    fn refined(&self, value: Value, block: Block, others: &dyn Fn(Value) -> Range) -> Range {
        let facts = &self.facts[value];
        if facts.is_empty() {
            return self.of(value);
        }
        let position = self.cfg.position(block);
        let earlier = &facts[..facts.partition_point(|&(from, _)| self.cfg.position(from) <= position)];
        let recent = &earlier[earlier.len().saturating_sub(FACTS_CONSULTED)..];
        let holding = recent.iter().filter(|&&(from, _)| self.cfg.dominates(from, block));
        holding.fold(self.of(value), |range, (_, fact)| fact.refine(range, others))
    }

    /// Notes the facts on the edges out of a block.
    fn learn(&mut self, function: &Function, stack: &StackValues, block: Block) {
        let terminator = &function.blocks[block].terminator;
        let mut facts = Vec::new();
        for index in 0..terminator.edges.len() {
            let mut note = |tested: Value, bound: Bound| {
                let (base, offset) = split_offset(function, tested);
                let subjects = [(tested, 0), (base, offset)].into_iter().take(1 + usize::from(base != tested));
                let is_stable = |&(value, _): &(Value, u32)| !function.is_immediate(value) && !stack.is_address(value);
                facts.extend(subjects.filter(is_stable).map(|(value, offset)| (index, value, Fact { offset, bound })));
            };
            match terminator.exit {
                Exit::Branch { .. } => implied(function, terminator.args[0], index == 0, CONDITION_DEPTH, &mut note),
                Exit::Switch => note(terminator.args[0], Bound::Within(Range::constant(index as u32))),
                _ => {}
            }
        }
        // All the edges of a switch to one arm give one fact.
        let mut in_arms: FxHashMap<(Value, Block, u32), Range> = FxHashMap::default();
        for &(index, value, fact) in &facts {
            let target = terminator.edges[index].target;
            match (terminator.exit, self.cfg.predecessors(target)) {
                (Exit::Switch, [first, .., last]) if first == last => {
                    let case = Range::constant(index as u32);
                    in_arms.entry((value, target, fact.offset)).and_modify(|it| *it = it.either(case)).or_insert(case);
                }
                (_, [_]) => self.facts[value].push((target, fact)),
                _ => {}
            }
        }
        for ((value, target, offset), cases) in in_arms {
            self.facts[value].push((target, Fact { offset, bound: Bound::Within(cases) }));
        }
        self.edge_facts[block] = facts;
    }
}

impl Fact {
    fn allowed(self, others: &dyn Fn(Value) -> Range) -> Option<Range> {
        let sums = match self.bound {
            Bound::Within(range) => range,
            Bound::Compared(comparison, other) => Range::satisfying(comparison, others(other))?,
        };
        Some(sums.plus(self.offset.wrapping_neg()))
    }

    /// Facts contradict each other only where control never gets, and there any range will do.
    fn refine(self, range: Range, others: &dyn Fn(Value) -> Range) -> Range {
        self.allowed(others).and_then(|allowed| range.both(allowed)).unwrap_or(range)
    }
}

/// Gives what follows from a condition's being not 0, if it `holds`, or else from its being 0.
fn implied(function: &Function, condition: Value, holds: bool, depth: u32, note: &mut impl FnMut(Value, Bound)) {
    note(condition, Bound::Within(if holds { Range::NOT_ZERO } else { Range::constant(0) }));
    let (Some(inst), 1..) = (algebraic_definition(function, condition), depth) else { return };
    match (&inst.op, holds) {
        (&Op::Compare(test @ (Comparison::Eq | Comparison::Ne)), _)
            if function.as_constant(inst.args[1]) == Some(0) =>
        {
            implied(function, inst.args[0], holds == (test == Comparison::Ne), depth - 1, note)
        }
        (&Op::Compare(test), _) => {
            let held = (if holds { test } else { test.negated() }, inst.args[0], inst.args[1]);
            both_ways(held).into_iter().for_each(|(test, a, b)| note(a, Bound::Compared(test, b)));
        }
        (Op::Binary(BinaryOp::And), true) | (Op::Binary(BinaryOp::Or), false) => {
            inst.args.iter().for_each(|&arg| implied(function, arg, holds, depth - 1, note))
        }
        _ => {}
    }
}

struct Solver<'a> {
    function: &'a Function,
    stack: &'a StackValues,
    cfg: &'a Cfg,
    incoming: IncomingEdges,
    is_reached: SecondaryMap<Block, bool>,
    growths: SecondaryMap<Value, u8>,
    known: ValueRanges,
}

impl Solver<'_> {
    fn solve(&mut self) {
        let (function, cfg) = (self.function, self.cfg);
        let headers: Vec<Block> = cfg.order.iter().copied().filter(|&block| is_cycle_header(cfg, block)).collect();
        self.sweep(0, true);
        // What comes before the first cycle has settled.
        let start = headers.first().map_or(0, |&header| cfg.position(header));
        let mut sweeps = 1;
        while headers.iter().fold(false, |grew, &header| self.close_cycle(header) | grew) {
            sweeps += 1;
            if sweeps == MOST_SWEEPS {
                for &header in &headers {
                    self.is_reached[header] = true;
                    function.blocks[header].params.iter().for_each(|&param| self.known.ranges[param] = Range::FULL);
                }
            }
            self.sweep(start, true);
        }
        if sweeps > 2 {
            self.sweep(start, false);
        }
    }

    /// While it `grows`, a header's parameters lose no words, and those from back edges are left to `close_cycle`.
    fn sweep(&mut self, start: usize, grows: bool) {
        let (function, cfg) = (self.function, self.cfg);
        for (position, &block) in cfg.order.iter().enumerate().skip(start) {
            let edges = self.open_edges(block, if grows { position } else { usize::MAX });
            let accumulates = grows && self.is_reached[block] && is_cycle_header(cfg, block);
            self.is_reached[block] |= position == 0 || !edges.is_empty();
            if !self.is_reached[block] {
                continue;
            }
            for (index, &param) in function.blocks[block].params.iter().enumerate() {
                let old = accumulates.then(|| self.known.of(param));
                let range = old.into_iter().chain(self.passed(&edges, index)).reduce(Range::either);
                self.set(param, range.unwrap_or_default());
            }
            for inst in function.body(block).filter(|inst| !inst.results.is_empty() && !inst.exact) {
                let ranges = self.results(inst, block).into_iter().chain(std::iter::repeat(Range::FULL));
                inst.results.iter().zip(ranges).for_each(|(&result, range)| self.set(result, range));
            }
        }
    }

    fn set(&mut self, value: Value, range: Range) {
        let frames = Range::new(FRAME_ADDRESSES.0, FRAME_ADDRESSES.1);
        self.known.ranges[value] = if self.is_in_frame(value) { frames } else { range };
    }

    fn is_in_frame(&self, value: Value) -> bool {
        self.stack.entry_offset(value).is_some_and(|offset| offset.unsigned_abs() <= LARGEST_FRAME)
    }

    fn results(&self, inst: &InstData, block: Block) -> SmallVec<[Range; 2]> {
        let mut args: SmallVec<[Range; 4]> = inst.args.iter().map(|&arg| self.known.at(arg, block)).collect();
        if inst.op == Op::Select {
            for (arm, holds) in [(1, true), (2, false)] {
                implied(self.function, inst.args[0], holds, 1, &mut |value, bound| {
                    if value == inst.args[arm] && !self.stack.is_address(value) {
                        args[arm] = Fact { offset: 0, bound }.refine(args[arm], &|other| self.known.at(other, block));
                    }
                });
            }
        }
        result_ranges(&inst.op, &args)
    }

    /// The edges into a block that can be taken, from blocks before a position.
    fn open_edges(&self, block: Block, before: usize) -> SmallVec<[(Block, usize); 4]> {
        let is_open = |&(from, index): &(Block, usize)| {
            let terminator = &self.function.blocks[from].terminator;
            let tested = || self.known.at(terminator.args[0], from);
            self.is_reached[from]
                && self.cfg.position(from) < before
                && match terminator.exit {
                    Exit::Branch { .. } => tested().truth() != Some(index != 0),
                    Exit::Switch => tested().contains(index as u32),
                    _ => true,
                }
        };
        self.incoming[block].iter().copied().filter(is_open).collect()
    }

    /// What some edges pass to a parameter. The edges into an entry have no arguments.
    fn passed(&self, edges: &[(Block, usize)], position: usize) -> Option<Range> {
        let on = |&(from, index): &(Block, usize)| {
            let arg = self.function.edge(from, index).args.get(position);
            arg.map_or(Range::FULL, |&arg| self.known.on_edge(arg, from, index))
        };
        edges.iter().map(on).reduce(Range::either)
    }

    /// Adds what the back edges pass to a header's parameters, and gives whether that was anything new.
    fn close_cycle(&mut self, header: Block) -> bool {
        let edges = self.open_edges(header, usize::MAX);
        let mut grew = !edges.is_empty() && !std::mem::replace(&mut self.is_reached[header], true);
        for (position, &param) in self.function.blocks[header].params.iter().enumerate() {
            let old = self.known.of(param);
            if old == Range::FULL || self.is_in_frame(param) {
                continue;
            }
            let Some(passed) = self.passed(&edges, position).filter(|&passed| !old.covers(passed)) else { continue };
            self.known.ranges[param] = match self.growths[param] {
                ..EXACT_GROWTHS => old.either(passed),
                MOST_GROWTHS.. => Range::FULL,
                _ => widened(old, old.either(passed), &self.limits(param, &edges, position)),
            };
            self.growths[param] += 1;
            grew = true;
        }
        grew
    }

    /// The ranges in which the tests of a loop may keep a parameter. One that is tested before its step goes one
    /// further.
    fn limits(&self, param: Value, edges: &[(Block, usize)], position: usize) -> Vec<(u32, u32)> {
        let allowed = |fact: Fact| fact.allowed(&|other| self.known.of(other));
        let tests = |value: Value| self.known.facts[value].iter().take(FACTS_CONSULTED).filter_map(|it| allowed(it.1));
        let mut limits = vec![(0, u32::MAX), (SIGN_BIT, SIGN_BIT - 1)];
        limits.extend(tests(param).map(|range| (range.low().wrapping_sub(1), range.high().wrapping_add(1))));
        for &(from, index) in edges.iter().rev().take(FACTS_CONSULTED) {
            let arg = self.function.edge(from, index).args[position];
            let own = self.known.edge_facts[from].iter().filter(|fact| (fact.0, fact.1) == (index, arg));
            let ranges = tests(arg).chain(own.filter_map(|fact| allowed(fact.2)));
            limits.extend(ranges.map(|range| (range.low(), range.high())));
        }
        limits
    }
}

/// Moves each end that has grown on to the nearest limit.
fn widened(old: Range, new: Range, limits: &[(u32, u32)]) -> Range {
    let down = limits.iter().map(|limit| new.low().wrapping_sub(limit.0)).min().unwrap_or(0);
    let up = limits.iter().map(|limit| limit.1.wrapping_sub(new.high())).min().unwrap_or(0);
    let (down, up) = (if new.low() == old.low() { 0 } else { down }, if new.high() == old.high() { 0 } else { up });
    Range::spanning(new.low().wrapping_sub(down), u64::from(down) + u64::from(new.span()) + u64::from(up))
}
