//! Tail merging on SSA form, for size: two blocks that end alike, and go on to the same blocks, share one copy of their
//! ending. It gets a parameter for each pair of operands in which they differ.
//!
//! ```text
//! before:  if (c) { W_[p] = 0; call log(p, 1); } else { W_[q] = 0; call log(q, 2); }
//! after:   if (c) { r = p; n = 1; } else { r = q; n = 2; } W_[r] = 0; call log(r, n);
//! ```
//!
//! Once whole blocks have merged, the blocks before them have the same successors, so each round works further back
//! through two copies of a region.
//!
//! A parameter never stands for a callee, for a constant that an instruction would have held itself, or for stack
//! addresses at different distances. Nor does one live across a call, unless it is such an address.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use super::rule::applied;
use super::simplify_cfg::simplify_cfg;
use crate::ir::{Block, Context, Edge, Exit, Function, InstData, Op, StackValues, Terminator, Value};

/// These bound the work: the rounds, the blocks that each is compared with, and the instructions of an ending.
const MOST_ROUNDS: usize = 12;
const COMPARED: usize = 24;
const LONGEST_TAIL: usize = 64;

/// Estimates, in bytes. A move is needed for about half of the parameters.
const INSTRUCTION: i32 = 3;
const CALL: i32 = 4;
const ARGUMENT: i32 = 2;
const JUMP: i32 = 3;
const PARAMETER: i32 = 1;

/// What two blocks have in the same place.
type Pair = (Value, Value);

pub fn merge_tails(function: &mut Function, _: &Context) {
    // A parameter would pass one path's secrecy on to the other, and return points are tied to their calls' frames.
    if function.attributes.handles_secrets || function.root != function.entry() {
        return;
    }
    for _ in 0..MOST_ROUNDS {
        if !merge_once(function) {
            break;
        }
        simplify_cfg(function);
    }
}

fn merge_once(function: &mut Function) -> bool {
    let (cfg, stack) = (function.cfg(), function.stack_values());
    let (mut numbers, mut groups) = (FxHashMap::default(), Vec::<Vec<Block>>::new());
    for &block in &cfg.order[1..] {
        let Some(last) = function.body(block).last() else { continue };
        let callee = last.call().map(|call| call.callee).filter(|&callee| function.is_immediate(callee));
        let number = *numbers.entry((cfg.successors(block), &last.op, callee)).or_insert(groups.len());
        groups.resize_with(groups.len().max(number + 1), Vec::new);
        groups[number].push(block);
    }
    groups.retain(|group| group.len() > 1);
    if groups.is_empty() {
        return false;
    }
    let (defining, mut is_used_elsewhere) = (function.defining_blocks(&cfg.order), SecondaryMap::new());
    for &block in &cfg.order {
        function.uses(block).for_each(|value| is_used_elsewhere[value] |= defining[value] != Some(block));
    }
    let mut merger = Merger { stack: &stack, is_used_elsewhere, stands_for: SecondaryMap::new() };
    let mut changed = false;
    for mut group in groups {
        while let Some(block) = group.pop() {
            let others = (0..group.len()).rev().take(COMPARED);
            let tails = others.filter_map(|at| Some((merger.best_tail(function, group[at], block)?, at)));
            if let Some((tail, at)) = tails.max_by_key(|(tail, _)| tail.gain) {
                group[at] = merger.merge(function, [group[at], block], tail);
                changed = true;
            }
        }
    }
    changed
}

struct Tail {
    /// In instructions.
    length: usize,
    parameters: Vec<Pair>,
    gain: i32,
}

/// Two operands that differ, and that the instructions compared so far do not define.
#[derive(Clone, Copy)]
struct Difference {
    pair: Pair,
    /// `None` if it cannot be a parameter.
    cost: Option<i32>,
}

struct Merger<'a> {
    stack: &'a StackValues,
    is_used_elsewhere: SecondaryMap<Value, bool>,
    /// For a new parameter, a value that `stack` knows and that is the same kind of address.
    stands_for: SecondaryMap<Value, Option<Value>>,
}

impl Merger<'_> {
    /// The common ending that saves the most, if any saves.
    fn best_tail(&self, function: &Function, a: Block, b: Block) -> Option<Tail> {
        let (first, second) = (&function.blocks[a].terminator, &function.blocks[b].terminator);
        if first.exit != second.exit
            || first.args.len() != second.args.len()
            || first.jump().map(|it| it.callee) != second.jump().map(|it| it.callee)
        {
            return None;
        }
        let mut differences = Vec::new();
        let mut saved = if first.exit == Exit::Goto { 0 } else { INSTRUCTION - JUMP };
        for (position, pair) in first.uses().zip(second.uses()).enumerate() {
            // An edge's or a return's operand takes a move as it is.
            let cost = if position < first.args.len() && !first.edges.is_empty() { PARAMETER } else { 0 };
            self.note(function, &mut differences, pair, Some(cost));
        }
        // A call must stay with the return after it, to become a jump.
        let last_call = function.body(a).rev().take(2).position(|inst| inst.op.is_call());
        let shortest = if first.edges.is_empty() { last_call.map_or(1, |back| back + 1) } else { 1 };
        let mut best: Option<Tail> = None;
        let insts = function.body(a).rev().zip(function.body(b).rev()).take(LONGEST_TAIL);
        for (length, (x, y)) in (1..).zip(insts) {
            let Some(bytes) = self.pass(function, &mut differences, x, y) else { break };
            saved += bytes;
            let is_whole = [a, b].map(|block| function.blocks[block].insts.len() == length);
            let Some(cost) = differences.iter().map(|difference| difference.cost).sum::<Option<i32>>() else {
                continue;
            };
            let gain = saved - cost + if is_whole.contains(&true) { JUMP } else { 0 };
            if length >= shortest && gain > best.as_ref().map_or(0, |best| best.gain) {
                best = Some(Tail { length, parameters: differences.iter().map(|it| it.pair).collect(), gain });
            }
        }
        best
    }

    /// Goes back over two instructions, and gives the bytes that sharing them saves, if they can be shared.
    fn pass(&self, function: &Function, differences: &mut Vec<Difference>, x: &InstData, y: &InstData) -> Option<i32> {
        let is_plain = x.op.is_pure() || x.op.access().is_some() || matches!(x.op, Op::Call(_) | Op::CCall(_));
        let is_alike = x.op == y.op && x.args.len() == y.args.len() && x.results.len() == y.results.len();
        let is_local = x.results.iter().chain(&y.results).all(|&result| !self.is_used_elsewhere[result]);
        let place = |inst: &InstData, value: Value| inst.results.iter().position(|&result| result == value);
        let agree = differences.iter().all(|it| place(x, it.pair.0) == place(y, it.pair.1));
        if !is_plain || !is_alike || !is_local || !agree || x.exact || y.exact {
            return None;
        }
        differences.retain(|difference| place(x, difference.pair.0).is_none());
        if x.op.call_info().is_some() && differences.iter().any(|it| !self.stack.is_address(self.known(it.pair.0))) {
            return None;
        }
        let mut bytes = if x.op.is_call() { CALL } else { INSTRUCTION };
        let words = x.word_positions().unwrap_or_default();
        for (position, pair) in x.args.iter().copied().zip(y.args.iter().copied()).enumerate() {
            let has_immediate = function.is_immediate(pair.0) || function.is_immediate(pair.1);
            let is_in_register = words.contains(&position) || x.op.is_store() && position > 0;
            let cost = match position {
                0 if x.op.is_call() => None,
                _ if has_immediate => is_in_register.then_some(0),
                _ => Some(if words.contains(&position) { 0 } else { PARAMETER }),
            };
            self.note(function, differences, pair, cost);
            if is_in_register && pair.0 == pair.1 && (has_immediate || x.op.is_call()) {
                bytes += ARGUMENT;
            }
        }
        Some(bytes)
    }

    fn note(&self, function: &Function, differences: &mut Vec<Difference>, pair: Pair, cost: Option<i32>) {
        if pair.0 == pair.1 {
            return;
        }
        // The flags do not pass from block to block.
        let is_test = |value: Value| function.definition(value).is_some_and(|inst| matches!(inst.op, Op::Compare(_)));
        let [a, b] = [pair.0, pair.1].map(|value| self.stack.address(self.known(value)));
        let cost = match a {
            _ if a != b || is_test(pair.0) || is_test(pair.1) => None,
            Some(address) => address.offset.and(cost).map(|_| 0),
            None => cost,
        };
        match differences.iter_mut().find(|difference| difference.pair == pair) {
            Some(earlier) => earlier.cost = earlier.cost.zip(cost).map(|(a, b)| a.max(b)),
            None => differences.push(Difference { pair, cost }),
        }
    }

    fn known(&self, value: Value) -> Value {
        self.stands_for[value].unwrap_or(value)
    }

    /// Moves the first block's ending to a new block, which it gives, and leads both blocks there.
    fn merge(&mut self, function: &mut Function, blocks: [Block; 2], tail: Tail) -> Block {
        applied();
        let shared = function.add_block();
        let params: FxHashMap<Pair, Value> =
            tail.parameters.iter().map(|&it| (it, function.add_param(shared))).collect();
        tail.parameters.iter().for_each(|pair| self.stands_for[params[pair]] = Some(self.known(pair.0)));
        let args: [Vec<Value>; 2] = tail.parameters.iter().copied().unzip().into();
        let [(insts, mut terminator), (other_insts, other_terminator)] = [0, 1].map(|side| {
            let data = &mut function.blocks[blocks[side]];
            let jump = Terminator::goto(Edge::new(shared, &args[side]), data.terminator.span);
            (data.insts.split_off(data.insts.len() - tail.length), std::mem::replace(&mut data.terminator, jump))
        });
        let unify = |(own, other): (&mut Value, Value)| *own = params.get(&(*own, other)).copied().unwrap_or(*own);
        for (&inst, other) in insts.iter().zip(other_insts) {
            let other_args = function.insts[other].args.clone();
            function.insts[inst].args.iter_mut().zip(other_args).for_each(unify);
        }
        terminator.uses_mut().zip(other_terminator.uses()).for_each(unify);
        (function.blocks[shared].insts, function.blocks[shared].terminator) = (insts, terminator);
        function.blur_blocks([shared]);
        function.untrace_blocks(&[shared]);
        shared
    }
}
