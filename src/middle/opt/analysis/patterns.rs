//! Recognises constant offsets from a value, and the comparisons that branches establish.

use crate::ir::{
    BinaryOp, Block, Cfg, Comparison, Exit, Function, InstData, Op, RoutineKind, Terminator, Value, constant_step, eval,
};

/// Bounds the work on a long chain of additions.
const LONGEST_CHAIN: usize = 16;

/// `(comparison, a, b)` says that `a comparison b` holds.
pub type Condition = (Comparison, Value, Value);

/// The instruction that computes a value, if algebra may look at it: that is, unless it is `exact`.
pub fn algebraic_definition(function: &Function, value: Value) -> Option<&InstData> {
    function.definition(value).filter(|inst| !inst.exact)
}

/// The operands of a value that is the result of `op`, if algebra may look at them.
pub fn binary_operands(function: &Function, value: Value, op: BinaryOp) -> Option<(Value, Value)> {
    let inst = algebraic_definition(function, value)?;
    (inst.op == Op::Binary(op)).then(|| (inst.args[0], inst.args[1]))
}

/// A value as a base plus a constant, for algebra.
pub fn split_offset(function: &Function, value: Value) -> (Value, u32) {
    let back = |&(value, total): &(Value, u32)| {
        let (from, step) = constant_step(function, algebraic_definition(function, value)?)?;
        Some((from, total.wrapping_add_signed(step)))
    };
    std::iter::successors(Some((value, 0)), back).take(LONGEST_CHAIN).last().unwrap_or((value, 0))
}

/// A condition as it is written, and with its operands exchanged.
pub fn both_ways((comparison, a, b): Condition) -> [Condition; 2] {
    [(comparison, a, b), (comparison.swapped(), b, a)]
}

/// The comparison that gives a value, if algebra may look at it.
pub fn as_comparison(function: &Function, value: Value) -> Option<Condition> {
    let InstData { op: Op::Compare(test), args, .. } = algebraic_definition(function, value)? else { return None };
    Some((*test, args[0], args[1]))
}

/// The condition under which a value is not 0.
pub fn as_condition(function: &mut Function, value: Value) -> Condition {
    as_comparison(function, value).unwrap_or_else(|| (Comparison::Ne, value, function.constant(0)))
}

/// The condition that holds on an edge, if it is a branch's.
pub fn condition_on_edge(function: &mut Function, from: Block, index: usize) -> Option<Condition> {
    let Terminator { exit: Exit::Branch { .. }, args, .. } = &function.blocks[from].terminator else { return None };
    let (comparison, a, b) = as_condition(function, args[0]);
    Some((if index == 0 { comparison } else { comparison.negated() }, a, b))
}

/// The condition that holds on the only edge into a block.
pub fn condition_on_entry(function: &mut Function, cfg: &Cfg, block: Block) -> Option<Condition> {
    let &[from] = cfg.predecessors(block) else { return None };
    let index = function.successors(from).position(|next| next == block)?;
    condition_on_edge(function, from, index)
}

/// Whether an edge leads back to a block: it heads a loop, or is a way into an irreducible cycle.
pub fn is_cycle_header(cfg: &Cfg, block: Block) -> bool {
    cfg.predecessors(block).last().is_some_and(|&from| cfg.position(from) >= cfg.position(block))
}

/// Whether a block computes a value after its last Cmm call, so that the operands may as well be used at its end.
pub fn is_fresh(function: &Function, block: Block, value: Value) -> bool {
    function.body(block).rev().take_while(|inst| inst.op.call_info().is_none()).any(|inst| inst.results[..] == [value])
}

/// A pair of words for each way in which two can be related: equal, or less or greater in the unsigned order and,
/// independently, in the signed one. No comparison tells two pairs with the same relation apart.
const RELATIONS: [(u32, u32); 5] = [(0, 0), (0, 1), (1, 0), (0, u32::MAX), (u32::MAX, 0)];

/// The relations under which a comparison holds, a bit for each.
pub fn relations(comparison: Comparison) -> u8 {
    RELATIONS.iter().fold(0, |set, &(a, b)| set << 1 | u8::from(eval::compare(comparison, a, b)))
}

/// The comparison that holds under just these relations.
pub fn comparison_for(set: u8) -> Option<Comparison> {
    use Comparison::*;
    [Eq, Ne, LtU, LeU, GtU, GeU, LtS, LeS, GtS, GeS].into_iter().find(|&comparison| relations(comparison) == set)
}

/// The kind of a block prim's call, its two blocks or its block and byte, and its length.
pub fn block_prim(inst: &InstData) -> Option<(RoutineKind, [Value; 2], Value)> {
    let (Op::CCall(call), &[_, first, second, length]) = (&inst.op, &inst.args[..]) else { return None };
    let kind = call.routine.filter(|kind| !matches!(kind, RoutineKind::Arithmetic | RoutineKind::Division))?;
    Some((kind, [first, second], length))
}

/// The same, if its length is constant and it may be rewritten.
pub fn constant_block_prim(function: &Function, inst: &InstData) -> Option<(RoutineKind, [Value; 2], u32)> {
    let (Some((kind, operands, length)), false) = (block_prim(inst), inst.exact) else { return None };
    Some((kind, operands, function.as_constant(length)?))
}
