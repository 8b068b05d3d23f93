//! Claims the words below Sp that a procedure reaches by a constant negative offset and an index.
//!
//! An access at a constant place shows how much stack it uses. One through a computed address does not, so the constant
//! part of that address is claimed: 128 bytes for `W_[Sp - 128 + i]`, for `Sp[i - 128]`, for a pointer that walks from
//! or to `Sp - 128`, and for a call that is given one.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use crate::check::{Facts, MAX_DISTANCE};
use crate::ir::blocks::{entry_blocks, incoming_edges};
use crate::ir::cfg::Cfg;
use crate::ir::stack_values::{StackValues, constant_step, nearby_operand};
use crate::ir::{BinaryOp, Block, Builder, Function, Inst, InstData, Op, SpMove, Value, ValueDef};

/// How many operations of an index are searched for its constant part.
const DEEPEST_INDEX: u32 = 6;

pub fn claim_indexed_words(function: &mut Function, facts: &Facts, cfg: &Cfg, stack: &StackValues) {
    let uses = computed_uses(function, facts, cfg, stack);
    if uses.is_empty() {
        return;
    }
    let lowest = lowest_from_origins(function, cfg, stack, uses);
    for &block in &cfg.order {
        let claim = |function: &mut Function, values: &[Value], span| {
            for (&origin, &offset) in values.iter().filter_map(|value| lowest.get_key_value(value)) {
                let mut builder = Builder::new(function, block, span, false);
                let address = builder.add(origin, (offset & !3) as u32);
                builder.emit(Op::Claim(SpMove::Down), &[address], 0);
            }
        };
        let insts = std::mem::take(&mut function.blocks[block].insts);
        claim(function, &function.blocks[block].params.clone(), function.span);
        for inst in insts {
            function.blocks[block].insts.push(inst);
            let InstData { results, span, .. } = function.insts[inst].clone();
            claim(function, &results, span);
        }
    }
}

/// The addresses into the stack that are used other than at a constant place, each with its access's offset.
fn computed_uses(function: &Function, facts: &Facts, cfg: &Cfg, stack: &StackValues) -> Vec<(Value, i32)> {
    // A `reserve` block has claimed all that it may use. The blocks are in order, outer ones first.
    let mut reserves: Vec<std::ops::Range<Inst>> = facts.reserves.iter().map(|reserve| reserve.insts.clone()).collect();
    reserves.dedup_by(|inner, outer| outer.contains(&inner.start));
    let is_reserved = |inst: Inst| {
        reserves.get(reserves.partition_point(|range| range.end <= inst)).is_some_and(|it| it.start <= inst)
    };
    let is_computed = |value: Value| stack.place(value).is_some_and(|place| place.offset.is_none());
    let mut uses = Vec::new();
    for &inst in cfg.order.iter().flat_map(|&block| &function.blocks[block].insts).filter(|&&inst| !is_reserved(inst)) {
        let InstData { op, args, .. } = &function.insts[inst];
        let addresses = match (op, op.access()) {
            (_, Some(access)) if is_computed(args[0]) => {
                uses.push((args[0], access.offset));
                continue;
            }
            (Op::Atomic(..), _) => &args[..1],
            (Op::CCall(_), _) => &args[1..],
            (Op::Call(_), _) => &args[2..],
            (Op::Compare(_), _) if is_computed(args[0]) => &args[1..],
            (Op::Compare(_), _) if is_computed(args[1]) => &args[..1],
            _ => continue,
        };
        uses.extend(addresses.iter().filter(|&&address| stack.place(address).is_some()).map(|&address| (address, 0)));
    }
    uses
}

/// Follows addresses back to the Sps that they come from, and gives the lowest negative offset from each.
fn lowest_from_origins(
    function: &Function,
    cfg: &Cfg,
    stack: &StackValues,
    mut pending: Vec<(Value, i32)>,
) -> FxHashMap<Value, i32> {
    let (incoming, entries) = (incoming_edges(function, &cfg.order), entry_blocks(function));
    let (mut is_claimed, mut index) = (SecondaryMap::<Value, bool>::new(), SecondaryMap::<Value, usize>::new());
    for data in cfg.order.iter().map(|&block| &function.blocks[block]) {
        let claims =
            data.insts.iter().map(|&inst| &function.insts[inst]).filter(|inst| inst.op == Op::Claim(SpMove::Down));
        claims.for_each(|claim| is_claimed[claim.args[0]] = true);
        data.params.iter().enumerate().for_each(|(at, &param)| index[param] = at);
    }
    let is_address = |value: Value| stack.place(value).is_some();
    let is_forward = |from: Block, to: Block| cfg.position(from) < cfg.position(to);
    let (mut seen, mut lowest) = (FxHashMap::<Value, i32>::default(), FxHashMap::default());
    while let Some((value, offset)) = pending.pop() {
        if !is_address(value) || seen.get(&value).is_some_and(|&earlier| earlier <= offset) {
            continue;
        }
        seen.insert(value, offset);
        let is_sp = stack.exact(value).is_some() && stack.serves_as_sp(value);
        let mut found_origin = || {
            if offset < 0 && offset.unsigned_abs() <= MAX_DISTANCE && stack.exact(value).is_some() {
                lowest.insert(value, offset);
            }
        };
        match function.values[value] {
            _ if is_claimed[value] => found_origin(),
            ValueDef::Param(block) if is_sp || entries[block] => found_origin(),
            ValueDef::Param(block) => {
                let edges = incoming[block].iter().filter(|&&(from, _)| is_forward(from, block));
                let edges = edges.map(|&(from, edge)| &function.blocks[from].terminator.edges[edge]);
                pending.extend(edges.map(|edge| (edge.args[index[value]], offset)));
            }
            ValueDef::Result(inst) => {
                let inst = &function.insts[inst];
                if let Some((from, step)) = constant_step(function, inst) {
                    pending.push((from, offset.wrapping_add(step)));
                } else if inst.op == Op::Select {
                    pending.extend(inst.args[1..].iter().map(|&arg| (arg, offset)));
                } else if let Some(from) = nearby_operand(function, inst, is_address) {
                    pending.push((from, offset.wrapping_add(constant_part(function, inst, from, DEEPEST_INDEX))));
                } else {
                    found_origin();
                }
            }
            _ => {}
        }
    }
    lowest
}

/// The constant term of a sum, without that of its operand `address`.
fn constant_part(function: &Function, inst: &InstData, address: Value, depth: u32) -> i32 {
    let part = |index: usize| match (inst.args[index], function.definition(inst.args[index])) {
        (value, _) if value == address => 0,
        (_, Some(inner)) if depth > 0 => constant_part(function, inner, address, depth - 1),
        (value, _) => function.as_constant(value).unwrap_or(0) as i32,
    };
    match (&inst.op, inst.args.get(1).and_then(|&factor| function.as_constant(factor))) {
        (Op::Binary(BinaryOp::Add), _) => part(0).wrapping_add(part(1)),
        (Op::Binary(BinaryOp::Sub), _) => part(0).wrapping_sub(part(1)),
        (Op::Binary(BinaryOp::Mul), Some(factor)) => part(0).wrapping_mul(factor as i32),
        (Op::Binary(BinaryOp::Shl), Some(count)) => part(0).checked_shl(count).unwrap_or(0),
        _ => 0,
    }
}
