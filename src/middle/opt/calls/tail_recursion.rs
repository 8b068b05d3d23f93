//! Tail-recursion elimination: a procedure's jumps to itself, and its tail calls of itself, become a loop.
//!
//! A call whose result is only combined with an earlier value, by an associative and commutative operation, counts too.
//! The loop gathers those values in an accumulator. Recursion that has no way out is kept, so that it still overflows.
//!
//! ```text
//! before:  f(n) { if (n == 0) { return (1); } (r) = call f(n - 1); return (n * r); }
//! after:   f(n) { total = 1; while (n != 0) { total *= n; n -= 1; } return (total); }
//! ```
//!
//! In `f(a) + f(b)`, the second call becomes the loop and the first remains. If all callers are known, the accumulator
//! becomes a parameter. The remaining call then carries the total on, which need not be saved across it.

use cranelift_entity::SecondaryMap;
use smallvec::smallvec;

use super::tail_calls::{TailCall, has_way_out, tail_call};
use super::uses::change_arguments;
use crate::ir::{
    BinaryOp, Block, Builder, CallInfo, CmmCall, CmmExit, Convention, Edge, Function, Inst, InstData, Op, Terminator,
    Value, ValueDef, Values, reachable,
};
use crate::middle::opt::analysis::FrameUse;
use crate::middle::opt::edit::{add_forwarder, padded};
use crate::middle::opt::rule::applied;
use crate::target::abi::REGISTER_WORDS;

/// A procedure has gained a last parameter, for which its callers must pass the identity of its operation.
#[derive(Clone, Copy)]
pub struct Accumulator {
    /// Among a call's words.
    index: usize,
    op: BinaryOp,
}

impl Accumulator {
    pub fn pass_identity(self, function: &mut Function, words: &mut Values) {
        *words = padded(function, words, self.index);
        words.push(identity(function, self.op));
    }
}

fn identity(function: &mut Function, op: BinaryOp) -> Value {
    function.constant(match op {
        BinaryOp::Mul => 1,
        BinaryOp::And => u32::MAX,
        _ => 0,
    })
}

/// Dead code must have been removed. With `keeps_depth`, only jumps become a loop. Gives the new parameter, if
/// `may_add_param` allows one and it pays.
pub fn remove_tail_recursion(function: &mut Function, may_add_param: bool, keeps_depth: bool) -> Option<Accumulator> {
    if function.convention != Convention::Cmm || function.return_points().next().is_some() {
        return None;
    }
    let (calls, accumulated) = if keeps_depth { (Vec::new(), None) } else { removable_self_calls(function) };
    calls.iter().for_each(|call| call.make_jump(function));
    let cfg = function.cfg();
    let can_loop = |&block: &Block| {
        jump_to_itself(function, block).is_some_and(|jump| function.stack_values().entry_offset(jump.sp) == Some(0))
    };
    let jumps: Vec<Block> = cfg.order.iter().copied().filter(can_loop).collect();
    if jumps.is_empty() {
        return None;
    }

    let header = function.entry();
    let count = function.blocks[header].params.len();
    let mut addends = SecondaryMap::<Block, Option<Value>>::new();
    calls.iter().for_each(|call| addends[call.block] = call.combined.map(|(_, addend)| addend));
    // The remaining calls whose results were only combined, and so have no use now.
    let uses = function.use_counts(&cfg.order);
    let unused = addends.values().flatten().filter(|&&addend| uses[addend] == 0);
    let carriers: Vec<Inst> = unused.filter_map(|&addend| self_call_that_gives(function, addend)).collect();
    let carrier = (may_add_param && count <= REGISTER_WORDS && carriers.len() == 1).then(|| carriers[0]);

    function.root = add_forwarder(function, header);
    let accumulator = accumulated.map(|op| {
        let first = if carrier.is_some() { function.add_param(function.root) } else { identity(function, op) };
        function.edge_mut(function.root, 0).args.push(first);
        (op, function.add_param(header))
    });
    for block in jumps {
        let exit = function.blocks[block].terminator.clone();
        let jump = exit.jump().expect("the block ends in a jump");
        let mut args = padded(function, &[&[jump.sp], jump.words].concat(), count);
        args.extend(accumulator.map(|(op, total)| match addends[block] {
            Some(addend) if carrier.is_some_and(|call| function.values[addend] == ValueDef::Result(call)) => addend,
            Some(addend) => Builder::new(function, block, exit.span, false).binary(op, total, addend),
            None => total,
        }));
        function.blocks[block].terminator = Terminator::goto(Edge { target: header, args }, exit.span);
    }
    let (op, total) = accumulator?;
    for &block in &cfg.order {
        let exit = &function.blocks[block].terminator;
        if let (Some(CmmExit { sp, words: &[result], .. }), span) = (exit.xret(), exit.span) {
            let result = Builder::new(function, block, span, false).binary(op, total, result);
            function.blocks[block].terminator.args = smallvec![sp, result];
        }
    }
    applied();
    let (carrier, param) = (carrier?, Accumulator { index: count - 1, op });
    change_arguments(function, |function, callee, words| {
        if callee == function.symbol {
            param.pass_identity(function, words);
        }
    });
    applied();
    function.insts[carrier].results.clone().into_iter().for_each(|result| function.untrace(result));
    let call = &mut function.insts[carrier];
    let position = call.word_positions()?.start + param.index;
    call.args[position] = total;
    Some(param)
}

fn jump_to_itself(function: &Function, block: Block) -> Option<CmmCall<'_>> {
    function.blocks[block].terminator.jump().filter(|jump| function.as_symbol(jump.callee) == Some(function.symbol))
}

fn calls_itself(function: &Function, inst: &InstData) -> bool {
    function.direct_callee(inst) == Some(function.symbol)
}

/// The `call` of the procedure itself, without roots, of which a value is the first word.
fn self_call_that_gives(function: &Function, value: Value) -> Option<Inst> {
    let ValueDef::Result(inst) = function.values[value] else { return None };
    let call = &function.insts[inst];
    let is_plain = matches!(call.op, Op::Call(CallInfo { roots: 0, .. })) && calls_itself(function, call);
    (is_plain && call.cmm_results()?.words.first() == Some(&value)).then_some(inst)
}

/// The tail calls of itself that can become jumps, and the operation of the accumulator that they need.
fn removable_self_calls(function: &Function) -> (Vec<TailCall>, Option<BinaryOp>) {
    let blocks = reachable(function);
    let mut calls: Vec<TailCall> = blocks.iter().filter_map(|&block| tail_call(function, block)).collect();
    calls.retain(|call| calls_itself(function, &function.insts[call.inst]));
    let is_itself = |callee: Value| function.as_symbol(callee) == Some(function.symbol);
    if calls.is_empty() || !has_way_out(function, is_itself) || !FrameUse::of(function).is_self_contained() {
        return (Vec::new(), None);
    }
    // The accumulator must be combined with whatever the procedure returns.
    let can_accumulate = blocks.iter().all(|&block| {
        let exit = &function.blocks[block].terminator;
        exit.xret().is_none_or(|xret| xret.words.len() == 1)
            && exit.jump().is_some() == jump_to_itself(function, block).is_some()
    });
    let accumulated = if can_accumulate { calls.iter().find_map(|call| Some(call.combined?.0)) } else { None };
    calls.retain(|call| call.combined.is_none_or(|(op, _)| Some(op) == accumulated));
    (calls, accumulated)
}
