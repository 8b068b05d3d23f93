//! Tail-call optimisation: a `call` whose results are only returned becomes a `jump`.
//!
//! ```text
//! before:  (a) = call g(a); return (a);
//! after:   jump g(a);
//! ```

use crate::ir::{BinaryOp, Block, CallInfo, Context, Exit, Function, Inst, InstData, Op, Value};
use crate::middle::opt::analysis::{FrameUse, InsertionPoint, can_speculate};
use crate::middle::opt::rule::applied;

/// Only for bounded callees: they cannot be part of a recursion that is meant to overflow.
pub fn make_tail_calls(function: &mut Function, _: &Context) {
    let mut calls: Vec<_> = function.cfg().order.iter().filter_map(|&block| tail_call(function, block)).collect();
    calls.retain(|call| call.info.bounded && call.combined.is_none());
    if !calls.is_empty() && !FrameUse::of(function).looks_above {
        calls.iter().for_each(|call| call.make_jump(function));
    }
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
    let (exit, cfg) = (function.blocks[block].terminator.xret()?, function.cfg());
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
        (block.terminator.exit, block.terminator.args) = (Exit::XJump { info: self.info, linked: false }, args);
    }
}
