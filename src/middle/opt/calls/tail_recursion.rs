//! Turns a procedure's last calls into jumps, and those of itself into a loop.
//!
//! A call whose result is only combined with an earlier value, by an operation that may be regrouped, counts as last
//! too: the loop gathers those values in an accumulator. Recursion that has no way out is kept, so it still overflows.

use cranelift_entity::SecondaryMap;

use super::{frame_use, rewrite_transfers};
use crate::ir::blocks::reachable;
use crate::ir::cfg::Cfg;
use crate::ir::stack_values::{StackValues, exit_sp};
use crate::ir::{
    BinaryOp, Block, Builder, CallInfo, Context, Convention, Edge, Exit, Function, Inst, InstData, Op, Terminator,
    Value, ValueDef, Values,
};
use crate::middle::opt::analysis::{InsertionPoint, body, can_speculate, use_counts};
use crate::middle::opt::edit::{add_forwarder, padded};
use crate::middle::opt::rule::applied;
use crate::target::abi::REGISTER_WORDS;

/// A `call` after which its block only returns.
struct TailCall {
    block: Block,
    position: usize,
    info: CallInfo,
    /// The callee, Sp and the words.
    args: Values,
    /// The operation that the result goes through, and its other operand.
    combined: Option<(BinaryOp, Value)>,
}

fn tail_call(function: &Function, cfg: &Cfg, block: Block) -> Option<TailCall> {
    let terminator = &function.blocks[block].terminator;
    let (Exit::XRet { .. }, [sp, returned @ ..]) = (terminator.exit, &terminator.args[..]) else { return None };
    let insts: Vec<&InstData> = body(function, block).collect();
    // What follows the call comes to run before it, and the call may not return.
    let before_call = InsertionPoint { block: Some((cfg, block)), ..InsertionPoint::default() };
    let position = insts.iter().rposition(|inst| !(inst.op.is_pure() && can_speculate(function, inst, before_call)))?;
    let (call, later) = (insts[position], &insts[position + 1..]);
    let Op::Call(info @ CallInfo { roots: 0, .. }) = call.op else { return None };
    if *sp != call.results[0] && *sp != call.args[1] {
        return None;
    }
    let mut dependent = later.iter().filter(|inst| inst.args.iter().any(|arg| call.results.contains(arg)));
    let combined = match (dependent.next(), dependent.next()) {
        (None, _) if call.results[1..].starts_with(returned) => None,
        (Some(InstData { op: Op::Binary(op), args, results, exact: false, .. }), None)
            if op.is_commutative() && results[..] == *returned && args[0] != args[1] =>
        {
            let result = args.iter().position(|arg| call.results.get(1) == Some(arg))?;
            Some((*op, Some(args[1 - result]).filter(|other| !call.results.contains(other))?))
        }
        _ => return None,
    };
    Some(TailCall { block, position, info, args: call.args.clone(), combined })
}

impl TailCall {
    /// Leaves what the call's operands and the combined value need.
    fn remove(&self, function: &mut Function) {
        applied();
        let call = function.blocks[self.block].insts.remove(self.position);
        let results = function.insts[call].results.clone();
        function.blocks[self.block]
            .insts
            .retain(|&inst| !function.insts[inst].args.iter().any(|arg| results.contains(arg)));
        let terminator = &mut function.blocks[self.block].terminator;
        (terminator.exit, terminator.args) = (Exit::XJump { info: self.info, linked: false }, self.args.clone());
    }
}

/// Only for bounded callees: they cannot be part of a recursion that is meant to overflow.
pub fn make_tail_calls(function: &mut Function, _: &Context) {
    let cfg = Cfg::new(function);
    let calls = cfg.order.iter().filter_map(|&block| tail_call(function, &cfg, block));
    let calls: Vec<TailCall> = calls.filter(|call| call.info.bounded && call.combined.is_none()).collect();
    if !calls.is_empty() && !frame_use(function).looks_above {
        calls.iter().for_each(|call| call.remove(function));
    }
}

fn jumps_to_itself(function: &Function, block: Block) -> bool {
    let terminator = &function.blocks[block].terminator;
    matches!(terminator.exit, Exit::XJump { .. }) && function.as_symbol(terminator.args[0]) == Some(function.symbol)
}

/// A procedure has gained a last parameter, for which its other callers must pass a constant.
#[derive(Clone, Copy)]
pub struct Seed {
    /// Among a call's operands.
    position: usize,
    word: u32,
}

impl Seed {
    /// The operands of a call or jump, with the constant.
    pub fn sow(self, function: &mut Function, args: &[Value], roots: usize) -> Values {
        let (words, roots) = args.split_at(args.len() - roots);
        let mut args = padded(function, words, self.position);
        args.push(function.constant(self.word));
        args.extend_from_slice(roots);
        args
    }
}

/// Dead code must have been removed. If all its calls are known, the procedure may take the accumulator as a parameter,
/// so that a remaining call of itself carries the total on, which then need not be saved. With `keeps_depth`, only
/// jumps become a loop.
pub fn loop_recursion(function: &mut Function, is_closed: bool, keeps_depth: bool) -> Option<Seed> {
    if function.convention != Convention::Cmm || function.return_points().next().is_some() {
        return None;
    }
    let (calls, accumulated) = if keeps_depth { (Vec::new(), None) } else { removable_self_calls(function) };
    calls.iter().for_each(|call| call.remove(function));
    let cfg = Cfg::new(function);
    let mut jumps: Vec<Block> = cfg.order.iter().copied().filter(|&block| jumps_to_itself(function, block)).collect();
    if !jumps.is_empty() {
        let stack = StackValues::new(function, &cfg);
        jumps.retain(|&block| stack.entry_offset(function.blocks[block].terminator.args[1]) == Some(0));
    }
    if jumps.is_empty() {
        return None;
    }

    let header = function.entry();
    let count = function.blocks[header].params.len();
    let uses = use_counts(function, &cfg.order);
    let mut addends = SecondaryMap::<Block, Option<Value>>::new();
    calls.iter().for_each(|call| addends[call.block] = call.combined.map(|(_, addend)| addend));
    // The combination has gone, so such a result has no use now.
    let carrier = |function: &Function, addend: Value| match function.values[addend] {
        ValueDef::Result(inst) if uses[addend] == 0 && is_call_of_itself(function, inst) => {
            (function.insts[inst].results.get(1) == Some(&addend)).then_some(inst)
        }
        _ => None,
    };
    let mut carried: Vec<Inst> = addends.values().filter_map(|&addend| carrier(function, addend?)).collect();
    let seed = accumulated.filter(|_| is_closed && count <= REGISTER_WORDS && carried.len() == 1);
    let seed = seed.map(|op| Seed { position: 1 + count, word: neutral(op) });
    let carried = carried.pop().filter(|_| seed.is_some());

    function.root = add_forwarder(function, header);
    let accumulator = accumulated.map(|op| {
        let first = if seed.is_some() { function.add_param(function.root) } else { function.constant(neutral(op)) };
        function.blocks[function.root].terminator.edges[0].args.push(first);
        (op, function.add_param(header))
    });
    for block in jumps {
        let Terminator { args, span, .. } = function.blocks[block].terminator.clone();
        let mut args = padded(function, &args[1..], count);
        args.extend(accumulator.map(|(op, total)| match addends[block] {
            Some(addend) if carried.is_some_and(|call| function.values[addend] == ValueDef::Result(call)) => addend,
            Some(addend) => Builder::new(function, block, span, false).binary(op, total, addend),
            None => total,
        }));
        function.blocks[block].terminator = Terminator::goto(Edge { target: header, args }, span);
    }
    let (op, total) = accumulator?;
    for block in cfg.order {
        if let Terminator { exit: Exit::XRet { .. }, ref args, span, .. } = function.blocks[block].terminator {
            let result = args[1];
            function.blocks[block].terminator.args[1] =
                Builder::new(function, block, span, false).binary(op, total, result);
        }
    }
    applied();
    let (seed, itself) = (seed?, function.symbol);
    rewrite_transfers(function, |function, callee, args, roots| {
        (callee == itself).then(|| seed.sow(function, args, roots))
    });
    applied();
    function.insts[carried?].args[seed.position] = total;
    Some(seed)
}

fn is_call_of_itself(function: &Function, inst: Inst) -> bool {
    let data = &function.insts[inst];
    matches!(data.op, Op::Call(CallInfo { roots: 0, .. })) && function.as_symbol(data.args[0]) == Some(function.symbol)
}

fn neutral(op: BinaryOp) -> u32 {
    match op {
        BinaryOp::Mul => 1,
        BinaryOp::And => u32::MAX,
        _ => 0,
    }
}

/// The last calls of itself that can become jumps, and the operation of the accumulator that they need.
fn removable_self_calls(function: &Function) -> (Vec<TailCall>, Option<BinaryOp>) {
    let (cfg, blocks) = (Cfg::new(function), reachable(function));
    let mut calls: Vec<TailCall> = blocks.iter().filter_map(|&block| tail_call(function, &cfg, block)).collect();
    calls.retain(|call| function.as_symbol(call.args[0]) == Some(function.symbol));
    let exits = || blocks.iter().map(|&block| (block, &function.blocks[block].terminator));
    if calls.is_empty() || !has_way_out(function, &cfg) || !frame_use(function).is_self_contained() {
        return (Vec::new(), None);
    }
    let can_accumulate = exits().all(|(block, terminator)| match terminator.exit {
        Exit::XRet { .. } => terminator.args.len() == 2,
        Exit::XJump { .. } => jumps_to_itself(function, block),
        _ => true,
    });
    let accumulated = calls.iter().find_map(|call| Some(call.combined?.0)).filter(|_| can_accumulate);
    calls.retain(|call| call.combined.is_none_or(|(op, _)| Some(op) == accumulated));
    (calls, accumulated)
}

/// Whether some path leaves a procedure without having called it again.
fn has_way_out(function: &Function, cfg: &Cfg) -> bool {
    let (mut seen, mut pending) = (SecondaryMap::<Block, bool>::new(), vec![cfg.order[0]]);
    let recurs = |inst: &InstData| inst.op.is_call() && function.as_symbol(inst.args[0]) == Some(function.symbol);
    while let Some(block) = pending.pop() {
        if std::mem::replace(&mut seen[block], true) || body(function, block).any(recurs) {
            continue;
        }
        if exit_sp(function, block).is_some() && !jumps_to_itself(function, block) {
            return true;
        }
        pending.extend(function.successors(block));
    }
    false
}

const LONGEST_TEST: usize = 3;
const LONGEST_BASE_CASE: usize = 8;

/// A procedure that does as this one: it returns at once if its first test says so, and otherwise jumps to this one.
pub fn base_case(function: &Function) -> Option<Function> {
    let is_short = |block: Block, longest: usize| {
        function.blocks[block].insts.len() <= longest && !body(function, block).any(|inst| inst.op.is_call())
    };
    let can_repeat = |block: Block| body(function, block).all(|inst| inst.op.is_pure() && !inst.exact);
    // Recursion that has become a loop makes its first test in the header.
    let entry = &function.blocks[function.root];
    let is_way_in = entry.insts.is_empty() && entry.terminator.exit == Exit::Goto;
    let first = if is_way_in { entry.terminator.edges[0].target } else { function.root };
    let test = &function.blocks[first].terminator;
    let returns = |edge: &Edge| matches!(function.blocks[edge.target].terminator.exit, Exit::XRet { .. });
    let quick = test.edges.iter().position(|edge| returns(edge) && is_short(edge.target, LONGEST_BASE_CASE))?;
    if !matches!(test.exit, Exit::Branch { .. }) || !is_short(first, LONGEST_TEST) || !can_repeat(first) {
        return None;
    }
    applied();
    let mut guard = function.clone();
    let slow = guard.add_block();
    let mut args = vec![guard.immediate(ValueDef::Address(function.symbol, 0))];
    args.extend(&entry.params);
    let info = CallInfo { bounded: function.attributes.bounded, ..CallInfo::default() };
    guard.blocks[slow].terminator = Terminator::new(Exit::XJump { info, linked: false }, &args, Vec::new(), test.span);
    guard.blocks[first].terminator.edges[1 - quick] = Edge::to(slow);
    Some(guard)
}
