//! Tail-call optimisation: a `call` whose results are only returned becomes a `jump`.
//!
//! ```text
//! before:  (a) = call g(a); return (a);
//! after:   jump g(a);
//! ```

use super::uses::may_expect_overflow;
use crate::ir::{
    BinaryOp, Block, CallGraph, CallInfo, Context, Exit, Function, Inst, InstData, Mention, Module, Op, Terminator,
    Value, mark,
};
use crate::middle::opt::analysis::{FrameUse, InsertionPoint, can_speculate};
use crate::middle::opt::rule::applied;
use crate::options::Options;

/// Only for bounded callees: they cannot be part of a recursion that is meant to overflow.
pub fn make_tail_calls(function: &mut Function, _: &Context) {
    make_jumps(function, |_, call| call.op.call_info().is_some_and(|info| info.bounded));
}

/// For the other callees. One that may lead back to its caller stays a call if the program may count on an overflow,
/// or if neither of the two has a way out. Unknown code may lead to any procedure.
pub fn make_unbounded_tail_calls(module: &mut Module, _: &Options) {
    let graph = CallGraph::new(module, &[Mention::CmmCall]);
    let leads_anywhere = graph.leads_to(|node| graph.calls_unknown_code(node));
    let mut cycle = vec![0; module.functions.len()];
    for (index, members) in graph.components().iter().enumerate() {
        members.iter().for_each(|&member| cycle[member] = index);
    }
    let callee = |function: &Function, callee: Value| graph.position(function.as_symbol(callee)?);
    let may_lead_to =
        |from: Option<usize>, to: usize| from.is_none_or(|it| leads_anywhere[it] || cycle[it] == cycle[to]);
    let keeps_depth = may_expect_overflow(module);
    let can_end = |(node, function): (usize, &Function)| {
        !keeps_depth && has_way_out(function, |called| may_lead_to(callee(function, called), node))
    };
    let can_end: Vec<bool> = module.functions.iter().enumerate().map(can_end).collect();
    for (node, function) in module.functions.iter_mut().enumerate().filter(|(_, it)| !it.attributes.runtime) {
        make_jumps(function, |function, call| {
            let target = callee(function, call.args[0]);
            let is_allowed = !may_lead_to(target, node) || can_end[node] || target.is_some_and(|it| can_end[it]);
            is_allowed && call.op.call_info().is_some_and(|info| !info.bounded)
        });
    }
}

/// Whether some path leaves a procedure with no call of a callee that `recurses`, and no jump to one.
pub fn has_way_out(function: &Function, recurses: impl Fn(Value) -> bool) -> bool {
    let is_barred = |block: Block| function.cmm_calls(block).any(|call| recurses(call.callee));
    let is_reached = mark(vec![function.root], |block, pending| {
        if !is_barred(block) {
            pending.extend(function.successors(block));
        }
    });
    let leaves = |block: Block| function.blocks[block].terminator.cmm_exit().is_some();
    is_reached.iter().any(|(block, &reached)| reached && !is_barred(block) && leaves(block))
}

fn make_jumps(function: &mut Function, is_allowed: impl Fn(&Function, &InstData) -> bool) {
    let cfg = function.cfg();
    if !cfg.insts(function).any(|inst| matches!(inst.op, Op::Call(_))) || FrameUse::of(function).looks_above {
        return;
    }
    let mut calls: Vec<_> = cfg.order.iter().filter_map(|&block| tail_call(function, block)).collect();
    calls.retain(|call| call.combined.is_none() && is_allowed(function, &function.insts[call.inst]));
    calls.iter().for_each(|call| call.make_jump(function));
}

/// A block's terminator, or that of the empty block that it goes on to, in terms of its own values.
fn final_exit(function: &Function, block: Block) -> Terminator {
    let own = &function.blocks[block].terminator;
    if own.exit != Exit::Goto || !function.blocks[own.edges[0].target].insts.is_empty() {
        return own.clone();
    }
    let (args, next) = (&own.edges[0].args, &function.blocks[own.edges[0].target]);
    let mut exit = next.terminator.clone();
    for value in &mut exit.args {
        *value = next.params.iter().position(|param| param == value).map_or(*value, |index| args[index]);
    }
    exit
}

/// A `call` after which its block only returns, perhaps combining the result with another value first.
pub struct TailCall {
    pub block: Block,
    pub inst: Inst,
    info: CallInfo,
    /// The commutative operation that the result goes through, and its other operand.
    pub combined: Option<(BinaryOp, Value)>,
}

pub fn tail_call(function: &Function, block: Block) -> Option<TailCall> {
    let terminator = final_exit(function, block);
    let (exit, cfg) = (terminator.xret()?, function.cfg());
    // What follows the call comes to run before it, and the call may not return.
    let before_call = InsertionPoint { block: Some((&cfg, block)), ..InsertionPoint::default() };
    let can_move_up = |inst: &InstData| inst.op.is_pure() && can_speculate(function, inst, before_call);
    let position = function.body(block).rposition(|inst| !can_move_up(inst))?;
    let inst = function.blocks[block].insts[position];
    let call = &function.insts[inst];
    let Op::Call(info @ CallInfo { roots: 0, .. }) = call.op else { return None };
    let results = call.cmm_results()?;
    if exit.sp != results.sp && Some(exit.sp) != call.sp() {
        return None;
    }
    let later = function.body(block).skip(position + 1);
    let mut dependent = later.filter(|inst| inst.args.iter().any(|arg| call.results.contains(arg)));
    let combined = match (dependent.next(), dependent.next()) {
        (None, _) if results.words.starts_with(exit.words) => None,
        (Some(InstData { op: Op::Binary(op), args, results: total, exact: false, .. }), None)
            if op.is_commutative() && total[..] == *exit.words =>
        {
            let result = args.iter().position(|arg| results.words.first() == Some(arg))?;
            Some((*op, Some(args[1 - result]).filter(|other| !call.results.contains(other))?))
        }
        _ => return None,
    };
    Some(TailCall { block, inst, info, combined })
}

impl TailCall {
    /// Also removes the combining operation, for which the caller must make up.
    pub fn make_jump(&self, function: &mut Function) {
        applied();
        let InstData { args, results, .. } = function.insts[self.inst].clone();
        let is_dependent = |inst: Inst| function.insts[inst].args.iter().any(|arg| results.contains(arg));
        let block = &mut function.blocks[self.block];
        block.insts.retain(|&inst| inst != self.inst && !is_dependent(inst));
        let exit = Exit::XJump { info: self.info, linked: false };
        block.terminator = Terminator::new(exit, &args, Vec::new(), block.terminator.span);
    }
}
