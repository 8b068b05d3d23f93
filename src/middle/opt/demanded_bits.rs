//! Demanded bits: removes masks and extensions that change only bits which nothing looks at.
//!
//! Narrow arithmetic arrives with a mask after every operation. Walking back from effects, exits and whatever may fault
//! finds the bits of each value that can matter.
//!
//! ```text
//! before:  bits8[p] = (((a + 3) & 255) * a) & 255;
//! after:   bits8[p] = (a + 3) * a;
//! ```
//!
//! The other bits are free to choose. So a constant becomes one that an instruction can hold, and a narrow load that
//! one user sign-extends is sign-extended for all, which the load itself can do. So is a loop's variable, whose range
//! can then be seen.

use cranelift_entity::SecondaryMap;

use super::analysis::{has_hazard, low_mask};
use super::edit::Replacements;
use super::rule::applied;
use crate::ir::BinaryOp::*;
use crate::ir::UnaryOp::{self, *};
use crate::ir::{
    BinaryOp, Block, Context, Edge, Function, Inst, InstData, Intrinsic, Op, Size, Value, ValueDef, entry_blocks, eval,
    incoming_edges, mark, reachable,
};
use crate::target::{fits_addition, is_modified_immediate, move_immediate};

pub fn remove_idle_masks(function: &mut Function, _: &Context) -> bool {
    let blocks = reachable(function);
    let incoming = incoming_edges(function, &blocks);
    let entries = entry_blocks(function);
    let mut positions = SecondaryMap::<Value, usize>::new();
    let mut pending: Vec<(Value, u32)> = Vec::new();
    for &block in &blocks {
        let data = &function.blocks[block];
        data.params.iter().enumerate().for_each(|(position, &param)| positions[param] = position);
        function.body(block).filter(|inst| has_hazard(inst)).for_each(|inst| demand(function, inst, 0, &mut pending));
        pending.extend(data.terminator.args.iter().map(|&arg| (arg, u32::MAX)));
    }
    let mut demanded = function.value_table::<u32>();
    while let Some((value, bits)) = pending.pop() {
        if bits & !demanded[value] == 0 {
            continue;
        }
        demanded[value] |= bits;
        match function.values[value] {
            ValueDef::Result(inst) => demand(function, &function.insts[inst], demanded[value], &mut pending),
            ValueDef::Param(block) if !entries[block] => {
                let edges = incoming[block].iter().map(|&(from, index)| function.edge(from, index));
                pending.extend(edges.map(|edge| (edge.args[positions[value]], demanded[value])));
            }
            _ => {}
        }
    }

    let is_idle = |inst: &&InstData| changed_bits(function, inst).is_some_and(|it| it & demanded[inst.results[0]] == 0);
    let idle = blocks.iter().flat_map(|&block| function.body(block)).filter(is_idle);
    // `altered` has the values that now differ in bits that nothing demands.
    let (mut replacements, mut altered) = (Replacements::default(), Vec::new());
    for (result, operand) in idle.map(|inst| (inst.results[0], inst.args[0])).collect::<Vec<_>>() {
        applied();
        function.untrace(result);
        altered.push(result);
        replacements.set(function, result, operand);
    }
    let mut changed = extend_at_source(function, &blocks, &demanded, &mut replacements, &mut altered);
    for inst in blocks.iter().flat_map(|&block| function.blocks[block].insts.clone()).collect::<Vec<_>>() {
        if cheapen_constant(function, inst, &demanded) {
            altered.push(function.result(inst));
            changed = true;
        }
    }
    if function.trace.is_some() && !altered.is_empty() {
        untrace_altered(function, &blocks, &demanded, altered);
    }
    replacements.apply(function) || changed
}

/// A debugger would show all the bits of these values, and of those that are computed from them.
fn untrace_altered(
    function: &mut Function,
    blocks: &[Block],
    demanded: &SecondaryMap<Value, u32>,
    altered: Vec<Value>,
) {
    let mut users = function.value_table::<Vec<Value>>();
    for &block in blocks {
        for inst in function.body(block) {
            inst.args.iter().for_each(|&arg| users[arg].extend(inst.results.first()));
        }
        for Edge { target, args } in &function.blocks[block].terminator.edges {
            args.iter().zip(&function.blocks[*target].params).for_each(|(&arg, &param)| users[arg].push(param));
        }
    }
    mark(altered, |value, pending| {
        function.untrace(value);
        pending.extend(users[value].iter().filter(|&&user| demanded[user] != u32::MAX));
    });
}

fn cheapen_constant(function: &mut Function, inst: Inst, demanded: &SecondaryMap<Value, u32>) -> bool {
    let InstData { op: Op::Binary(op @ (And | Or | Xor | Add | Mul)), ref args, ref results, exact: false, .. } =
        function.insts[inst]
    else {
        return false;
    };
    let Some(word) = function.as_constant(args[1]) else { return false };
    let wanted = demanded[results[0]];
    let wanted = if matches!(op, Add | Mul) { low_mask(32 - wanted.leading_zeros()) } else { wanted };
    let choices = [word, word & wanted, word | !wanted];
    let best = choices.into_iter().min_by_key(|&choice| cost_as_operand(op, choice)).unwrap_or(word);
    if best != word {
        applied();
        function.insts[inst].args[1] = function.constant(best);
    }
    best != word
}

/// 0 if an instruction can hold the constant, 1 if a move makes it, and 2 if it takes a load.
fn cost_as_operand(op: BinaryOp, word: u32) -> u8 {
    let is_held = match op {
        And => is_modified_immediate(word) || is_modified_immediate(!word) || word & word.wrapping_add(1) == 0,
        Or => is_modified_immediate(word) || is_modified_immediate(!word),
        Xor => is_modified_immediate(word),
        Add => fits_addition(word) || fits_addition(word.wrapping_neg()),
        _ => false,
    };
    if is_held { 0 } else { 1 + u8::from(move_immediate(word).is_none()) }
}

/// Makes loads and loops' parameters that are needed sign-extended, and no other way, so from the start.
fn extend_at_source(
    function: &mut Function,
    blocks: &[Block],
    demanded: &SecondaryMap<Value, u32>,
    replacements: &mut Replacements,
    altered: &mut Vec<Value>,
) -> bool {
    let mut candidates = Vec::new();
    for &block in blocks {
        for inst in function.body(block) {
            if let (&Op::Unary(op), Some(high)) = (&inst.op, changed_bits(function, inst))
                && demanded[inst.args[0]] & high == 0
                && demanded[inst.results[0]] & high != 0
            {
                candidates.push((block, op, inst.args[0], inst.results[0]));
            }
        }
    }
    if candidates.is_empty() {
        return false;
    }
    let (uses, loops) = (function.use_counts(blocks), function.loops());
    let mut extensions = SecondaryMap::<Value, Option<UnaryOp>>::new();
    let mut found = false;
    for (block, op, narrow, extended) in candidates {
        let size = if op == SignExtend8 { Size::Byte } else { Size::Half };
        let pays = match (function.values[narrow], function.definition(narrow)) {
            (ValueDef::Param(header), _) => loops.headed_by(header).is_some_and(|id| loops.contains(id, block)),
            (_, Some(InstData { op: Op::Load(access), exact: false, .. })) => access.size == size && uses[narrow] > 1,
            _ => false,
        };
        if pays && *extensions[narrow].get_or_insert(op) == op {
            replacements.set(function, extended, narrow);
            altered.extend([extended, narrow]);
            found = true;
        }
    }
    if found {
        blocks.iter().for_each(|&block| insert_extensions(function, block, &extensions));
    }
    found
}

fn insert_extensions(function: &mut Function, block: Block, extensions: &SecondaryMap<Value, Option<UnaryOp>>) {
    for inst in std::mem::take(&mut function.blocks[block].insts) {
        function.blocks[block].insts.push(inst);
        let InstData { ref results, span, .. } = function.insts[inst];
        if let Some((loaded, op)) = results.first().and_then(|&loaded| Some((loaded, extensions[loaded]?))) {
            applied();
            function.insts[inst].results[0] = function.define_through(block, Op::Unary(op), loaded, span);
        }
    }
    let span = function.blocks[block].terminator.span;
    for index in 0..function.blocks[block].terminator.edges.len() {
        let Edge { target, args } = function.edge(block, index).clone();
        for (position, arg) in args.into_iter().enumerate() {
            if let Some(op) = extensions[function.blocks[target].params[position]] {
                applied();
                let inst = function.append(block, Op::Unary(op), &[arg], 1, span);
                function.edge_mut(block, index).args[position] = function.result(inst);
            }
        }
    }
}

/// The only bits in which an instruction's result can differ from its first operand.
fn changed_bits(function: &Function, inst: &InstData) -> Option<u32> {
    match inst.op {
        _ if inst.exact => None,
        Op::Binary(And) => function.as_constant(inst.args[1]).map(|mask| !mask),
        Op::Binary(Or | Xor) => function.as_constant(inst.args[1]),
        Op::Unary(SignExtend8) => Some(!low_mask(8)),
        Op::Unary(SignExtend16) => Some(!low_mask(16)),
        _ => None,
    }
}

/// Notes the bits of each operand on which the `wanted` bits of the result, or the effect, depend.
fn demand(function: &Function, inst: &InstData, wanted: u32, pending: &mut Vec<(Value, u32)>) {
    const ALL: u32 = u32::MAX;
    let and_below = low_mask(32 - wanted.leading_zeros());
    let extended = |width: u32| wanted & low_mask(width) | u32::from(wanted >> width != 0) << (width - 1);
    let first_three = match (&inst.op, inst.args.get(1).and_then(|&arg| function.as_constant(arg))) {
        _ if inst.exact => [ALL; 3],
        (Op::Binary(Add | Sub | Mul), _) => [and_below; 3],
        (Op::Binary(And), Some(mask)) => [wanted & mask; 3],
        (Op::Binary(And | Or | Xor), _) => [wanted; 3],
        (Op::Binary(Shl), Some(count)) => [eval::binary(Shr, wanted, count); 3],
        (Op::Binary(Rotr), Some(count)) => [wanted.rotate_left(count); 3],
        (Op::Intrinsic(Intrinsic::Rev), _) => [wanted.swap_bytes(); 3],
        (Op::Intrinsic(intrinsic), _) => [intrinsic.bits_read()[0], intrinsic.bits_read()[1], ALL],
        (Op::Binary(Shr), Some(count)) => [eval::binary(Shl, wanted, count); 3],
        (Op::Binary(Sar), Some(count @ 1..32)) => [wanted << count | u32::from(wanted >> (32 - count) != 0) << 31; 3],
        (Op::Binary(Shl), None) => [and_below, 255, ALL],
        (Op::Binary(Shr | Sar), None) => [ALL, 255, ALL],
        (Op::Binary(Rotr), None) => [ALL, 31, ALL],
        (Op::Unary(SignExtend8), _) => [extended(8); 3],
        (Op::Unary(SignExtend16), _) => [extended(16); 3],
        // Not so `Declassify`, which would then release bits that the source has masked off.
        (Op::Classify, _) => [wanted; 3],
        (Op::Select, _) => [ALL, wanted, wanted],
        (Op::Store(access) | Op::XStore(access), _) => [ALL, low_mask(8 * access.size.bytes()), ALL],
        _ => [ALL; 3],
    };
    pending.extend(inst.args.iter().copied().zip(first_three.into_iter().chain(std::iter::repeat(ALL))));
}
