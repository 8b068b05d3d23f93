//! Code sinking: moves computations and loads off the paths that do not need them.
//!
//! ```text
//! before:  t = a * b; if (a) { return (t); } return (0);
//! after:   if (a) { return (a * b); } return (0);
//! ```
//!
//! The pass also arranges two things for instruction selection: comparisons stand in the block that tests them, and a
//! pointer's old value dies where its increment is made.

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::analysis::{CallFreeRegion, InsertionPoint, call_free_regions, can_speculate, has_cmm_call, is_barrier};
use super::rule::applied;
use crate::ir::{Block, Cfg, Context, Exit, Function, Inst, InstData, Op, Value, constant_step};

/// How many blocks an instruction may move down.
const FURTHEST: usize = 8;

pub fn sink(function: &mut Function, _: &Context) {
    let cfg = function.cfg();
    if cfg.order.len() > 1 {
        rematerialise_comparisons(function, &cfg);
        sink_past_branches(function, &cfg);
        for &block in &cfg.order {
            rebase_on_increments(function, block);
            delay_increments(function, block);
        }
    }
}

/// Puts a block on each loop exit that has arguments, so that `sink` can move their computation out of the loop.
/// `simplify_cfg` removes the blocks that stay empty.
pub fn split_loop_exits(function: &mut Function, _: &Context) {
    let (cfg, loops) = (function.cfg(), function.loops());
    for &block in &cfg.order {
        for index in 0..function.blocks[block].terminator.edges.len() {
            let edge = function.edge(block, index);
            if loops.is_exit(block, edge.target) && !edge.args.is_empty() {
                function.split_edge(block, index);
            }
        }
    }
}

/// Once a block has accessed `p + c` and passes that on instead of `p`, its later accesses of `p` use `p + c` as their
/// base. The increment can then become a write-back.
fn rebase_on_increments(function: &mut Function, block: Block) {
    let passed: FxHashSet<Value> = function.blocks[block].terminator.uses().collect();
    let mut stepped: FxHashMap<Value, (Value, i32)> = FxHashMap::default();
    for &inst in &function.blocks[block].insts {
        let data = &function.insts[inst];
        if data.op.call_info().is_some() {
            stepped.clear();
        }
        let (Op::Load(access) | Op::Store(access), &[address, ..]) = (&data.op, &data.args[..]) else { continue };
        let step = function.definition(address).and_then(|sum| constant_step(function, sum));
        if let Some((from, step)) = step.filter(|(from, _)| passed.contains(&address) && !passed.contains(from)) {
            stepped.insert(from, (address, step));
        } else if let Some(&(next, step)) = stepped.get(&address) {
            applied();
            let (offset, data) = (access.offset.wrapping_sub(step), &mut function.insts[inst]);
            data.op.access_mut().into_iter().for_each(|access| access.offset = offset);
            data.args[0] = next;
        }
    }
}

/// Puts `p + c`, which only later blocks use, after the block's last use of `p`, so that both can have one register.
fn delay_increments(function: &mut Function, block: Block) {
    let insts = &function.blocks[block].insts;
    let mut last_use = FxHashMap::default();
    let mut next_call = usize::MAX;
    let mut order = Vec::with_capacity(insts.len());
    for (position, &inst) in insts.iter().enumerate().rev() {
        let data = &function.insts[inst];
        if data.op.call_info().is_some() {
            next_call = position;
        }
        let goal = match constant_step(function, data).and_then(|(from, _)| last_use.get(&from)) {
            Some(&last) if last < next_call && !last_use.contains_key(&data.results[0]) => last,
            _ => position,
        };
        order.push((goal, goal > position, position, inst));
        data.args.iter().for_each(|&arg| _ = last_use.entry(arg).or_insert(position));
    }
    order.sort_unstable();
    function.blocks[block].insts = order.into_iter().map(|(.., inst)| inst).collect();
}

/// The flags do not outlast a block, and comparing again is cheaper than keeping a 0 or 1.
fn rematerialise_comparisons(function: &mut Function, cfg: &Cfg) {
    let starts = call_free_regions(function);
    let mut comparisons = SecondaryMap::<Value, Option<(Block, CallFreeRegion)>>::new();
    for &block in &cfg.order {
        let mut region = starts[block];
        let local = |function: &mut Function, made: Option<(Block, CallFreeRegion)>, region, condition: Value| {
            let is_distant = made.is_some_and(|made| made.0 != block && made.1 == region);
            let (true, Some(original)) = (is_distant, function.definition(condition)) else { return condition };
            applied();
            let InstData { op, args, span, .. } = original.clone();
            let again = function.append(block, op, &args, 1, span);
            function.result(again)
        };
        for inst in std::mem::take(&mut function.blocks[block].insts) {
            let data = &function.insts[inst];
            if matches!(data.op, Op::Compare(_)) && !data.exact {
                comparisons[data.results[0]] = Some((block, region));
            } else if let (Op::Select, &[condition, ..]) = (&data.op, &data.args[..]) {
                function.insts[inst].args[0] = local(function, comparisons[condition], region, condition);
            }
            function.blocks[block].insts.push(inst);
            region = region.after(function, inst);
        }
        if let Exit::Branch { .. } = function.blocks[block].terminator.exit {
            let condition = function.blocks[block].terminator.args[0];
            function.blocks[block].terminator.args[0] = local(function, comparisons[condition], region, condition);
        }
    }
}

fn sink_past_branches(function: &mut Function, cfg: &Cfg) {
    let has_barrier = |block: Block| function.body(block).any(|inst| is_barrier(&inst.op));
    let barriers: SecondaryMap<Block, bool> = cfg.order.iter().map(|&block| (block, has_barrier(block))).collect();
    let writes = cfg.order.iter().map(|&block| (block, function.body(block).any(stops_loads))).collect();
    let calls = cfg.order.iter().map(|&block| (block, has_cmm_call(function, block))).collect();
    // The nearest block that dominates all uses of each value.
    let mut needed = SecondaryMap::<Value, Option<Block>>::new();
    let note = |needed: &mut SecondaryMap<Value, Option<Block>>, value: Value, user: Block| {
        needed[value] = cfg.dominators(needed[value].unwrap_or(user)).find(|&block| cfg.dominates(block, user));
    };
    let mut arrivals = SecondaryMap::<Block, Vec<Inst>>::new();
    for &block in cfg.order.iter().rev() {
        let is_computed = |value: &Value| function.definition(*value).is_some();
        function.blocks[block].terminator.uses().filter(is_computed).for_each(|value| note(&mut needed, value, block));
        let mut kept = Vec::new();
        let (mut is_before_call, mut is_before_barrier, mut is_before_write) = (false, false, false);
        let accesses = function.body(block).filter(|inst| inst.op.access().is_some_and(|access| access.offset == 0));
        let pointers: FxHashSet<Value> = accesses.map(|inst| inst.args[0]).collect();
        for &inst in function.blocks[block].insts.iter().rev() {
            let data = &function.insts[inst];
            is_before_call |= data.op.call_info().is_some();
            is_before_barrier |= is_barrier(&data.op);
            is_before_write |= stops_loads(data);
            let is_load = matches!(data.op, Op::Load(_));
            // What may trap stays on its side of a barrier, which may be what turns the trap on.
            let (is_held, stops) = match can_speculate(function, data, InsertionPoint::default()) {
                _ if is_load => (is_before_write, &writes),
                true => (is_before_call, &calls),
                false => (is_before_barrier, &barriers),
            };
            // The increment of a pointer that this block accesses is free here, as a write-back.
            let is_free = constant_step(function, data).is_some_and(|(from, _)| pointers.contains(&from));
            let can_move =
                (data.op.is_pure() || is_load) && !data.exact && data.results.len() == 1 && !is_held && !is_free;
            let goal = if can_move { needed[data.results[0]].unwrap_or(block) } else { block };
            let chosen = lowest_on_the_way(cfg, stops, block, goal);
            if chosen == block {
                kept.push(inst)
            } else {
                applied();
                arrivals[chosen].push(inst)
            }
            data.args.iter().copied().filter(is_computed).for_each(|value| note(&mut needed, value, chosen));
        }
        kept.reverse();
        function.blocks[block].insts = kept;
    }
    for &block in &cfg.order {
        function.blocks[block].insts.splice(..0, arrivals[block].drain(..).rev());
    }
}

/// Whether it may change memory, or is a load that must stay where it is.
fn stops_loads(inst: &InstData) -> bool {
    is_barrier(&inst.op) || inst.op.is_store() || matches!(inst.op, Op::Claim(_))
}

/// Walks down the dominator tree from `start` towards `goal`, into no merge and past no block that `stops`.
fn lowest_on_the_way(cfg: &Cfg, stops: &SecondaryMap<Block, bool>, start: Block, goal: Block) -> Block {
    let mut block = start;
    for _ in 0..FURTHEST {
        if block == goal || (block != start && stops[block]) || cfg.children(block).len() > FURTHEST {
            break;
        }
        let next = cfg.children(block).iter().find(|&&child| cfg.dominates(child, goal));
        let Some(&next) = next.filter(|&&next| cfg.predecessors(next).len() == 1) else { break };
        block = next;
    }
    block
}
