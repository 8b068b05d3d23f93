//! Steps pointers instead of computing addresses from an index, and then counts down if the index has no other use.
//!
//! A pointer's step is free, as the back end folds it into an access, and so is a test for zero after a subtraction.

use rustc_hash::FxHashMap;

use super::counter::Counter;
use super::linear::{Linear, Term};
use super::{Nest, Shape};
use crate::ir::loops::frequencies;
use crate::ir::{Block, Builder, Comparison, Context, Function, Inst, Op, Value};
use crate::middle::opt::edit::{reachable, use_counts};
use crate::middle::opt::rule::applied;
use crate::options::tuning;
use crate::target::immediates::{OFFSETS, WRITE_BACK_STEPS};

/// More would crowd out the loop's own values.
const MOST_POINTERS: usize = 5;

/// The least number of accesses in an average turn that pays for a pointer's step.
const LEAST_ACCESSES: f32 = 0.7;

/// Accesses at constant distances from one another.
struct Stream {
    /// The address of the first.
    address: Linear,
    /// In the order of their blocks, and with their distances from the first.
    accesses: Vec<(Block, Inst, i32)>,
}

/// Gives whether there is a loop.
pub fn step_pointers(function: &mut Function, context: &Context) -> bool {
    let Some(mut nest) = Nest::new(function) else { return false };
    let frequency = frequencies(function, &nest.cfg, &nest.loops);
    for shape in nest.shapes.clone() {
        // An outer loop's index mostly lives on for the inner loop's sake, so a pointer would only add to it.
        if nest.has_cmm_call(function, shape) || (tuning::FOR_SIZE[context.level()] && !shape.is_innermost) {
            continue;
        }
        let share = |block: Block| match nest.cfg.dominates(block, shape.latch) {
            true => 1.0,
            false => frequency[block] / frequency[shape.header],
        };
        let mut streams = find_streams(function, &nest, shape);
        streams.retain(|stream| stream.accesses.iter().map(|&(block, ..)| share(block)).sum::<f32>() >= LEAST_ACCESSES);
        if streams.len() <= MOST_POINTERS {
            streams.iter().for_each(|stream| give_pointer(function, &mut nest, shape, stream));
        }
    }
    true
}

fn find_streams(function: &mut Function, nest: &Nest, shape: Shape) -> Vec<Stream> {
    let mut blocks = nest.blocks(shape).to_vec();
    blocks.retain(|&block| nest.loops.innermost(block) == Some(shape.id));
    let mut streams: Vec<Stream> = Vec::new();
    for block in blocks {
        for inst in function.blocks[block].insts.clone() {
            let Some(access) = function.insts[inst].op.access() else { continue };
            let Some(mut address) = nest.linear(function, shape, function.insts[inst].args[0]) else { continue };
            address.constant = address.constant.wrapping_add_signed(access.offset);
            let is_plain = matches!(address.terms[..], [Term { factor: None, scale: 1, .. }]);
            if is_plain || address.terms.iter().all(|term| nest.is_invariant(shape, term.value)) {
                continue;
            }
            let distance = |stream: &Stream| address.constant.wrapping_sub(stream.address.constant) as i32;
            let reaches =
                |stream: &Stream| stream.address.terms == address.terms && OFFSETS.contains(&distance(stream));
            if let Some(stream) = streams.iter_mut().find(|stream| reaches(stream)) {
                stream.accesses.push((block, inst, distance(stream)));
            } else if streams.len() <= 2 * MOST_POINTERS {
                streams.push(Stream { address, accesses: vec![(block, inst, 0)] });
            }
        }
    }
    streams
}

fn give_pointer(function: &mut Function, nest: &mut Nest, shape: Shape, stream: &Stream) {
    applied();
    let (start, step) = nest.append(function, shape, shape.preheader, |ir| {
        let start =
            stream.address.emit(ir, |ir, value| Some(shape.stepping(ir.function, value).map_or(value, |it| it.start)));
        let step =
            stream.address.emit(ir, |ir, value| shape.stepping(ir.function, value).map(|it| ir.constant(it.step)));
        (ir.add(start, stream.address.constant), step)
    });
    // In the block of an access that every turn makes, the step can become part of it.
    let blocks = stream.accesses.iter().map(|&(block, ..)| block);
    let stride = function.as_constant(step).map(|word| word as i32).filter(|stride| WRITE_BACK_STEPS.contains(stride));
    let home = blocks.rev().find(|&block| stride.is_some() && nest.cfg.dominates(block, shape.latch));
    let (pointer, next) = nest.add_variable(function, shape, home.unwrap_or(shape.latch), start, step);
    for &(block, inst, distance) in &stream.accesses {
        let stepped = stride.filter(|_| home.is_some_and(|home| home != block && nest.cfg.dominates(home, block)));
        let data = &mut function.insts[inst];
        data.args[0] = if stepped.is_some() { next } else { pointer };
        let mut access = data.op.access().expect("a stream holds accesses");
        access.offset = distance - stepped.unwrap_or(0);
        // The operand of a slot's access counts as Sp, which a walking pointer is not.
        data.op = if data.op.is_load() { Op::Load(access) } else { Op::Store(access) };
    }
}

/// After a loop of constant length, a variable that started from a constant is one. Gives whether any was used there.
pub fn replace_exit_values(function: &mut Function, _: &Context) -> bool {
    let Some(nest) = Nest::new(function) else { return false };
    let mut finals: FxHashMap<Value, (Shape, Value)> = FxHashMap::default();
    for &shape in &nest.shapes {
        let has_other_exit = |&block: &Block| block != shape.latch && nest.leaves_from(function, shape, block);
        if nest.blocks(shape).iter().any(has_other_exit) {
            continue;
        }
        let Some(Counter { variable, turns: Some(turns), .. }) = nest.counter(function, shape) else { continue };
        if let Some((start, (_, next))) =
            function.as_constant(variable.start).zip(shape.arguments(function, variable.param))
        {
            finals.insert(next, (shape, function.constant(start.wrapping_add(turns.wrapping_mul(variable.step)))));
        }
    }
    let mut changed = false;
    for block in reachable(function) {
        let mut settle = |value: &mut Value, at: Block| {
            if let Some(&(_, constant)) = finals.get(value).filter(|(shape, _)| !nest.contains(*shape, at)) {
                applied();
                (*value, changed) = (constant, true);
            }
        };
        let data = &mut function.blocks[block];
        for &inst in &data.insts {
            function.insts[inst].args.iter_mut().for_each(|arg| settle(arg, block));
        }
        data.terminator.args.iter_mut().for_each(|arg| settle(arg, block));
        for edge in &mut data.terminator.edges {
            edge.args.iter_mut().for_each(|arg| settle(arg, edge.target));
        }
    }
    changed
}

/// Dead code must have been removed.
pub fn count_down(function: &mut Function, _: &Context) {
    let Some(mut nest) = Nest::new(function) else { return };
    let uses = use_counts(function, &nest.cfg.order);
    for shape in nest.shapes.clone() {
        let Some(counter) = nest.counter(function, shape).filter(|counter| counter.has_span) else { continue };
        let condition = function.blocks[shape.latch].terminator.args[0];
        let (param, step) = (counter.variable.param, counter.variable.step);
        let Some((_, next)) = shape.arguments(function, param) else { continue };
        let is_direct = function.definition(next).is_some_and(|inst| inst.args[0] == param);
        let only_counts = is_direct && [param, next].contains(&counter.tested) && uses[param] + uses[next] == 3;
        if !only_counts || condition == next || uses[condition] > 1 {
            continue;
        }
        let (start, stride): (Value, u32) = match counter.turns {
            Some(turns) => (function.constant(turns), 1),
            None if step as i32 > 0 => (nest.append(function, shape, shape.preheader, |ir| counter.span(ir)), step),
            None => {
                let negated = |ir: &mut Builder| {
                    let span = counter.span(ir);
                    ir.sub(0, span)
                };
                (nest.append(function, shape, shape.preheader, negated), step.wrapping_neg())
            }
        };
        applied();
        let step = function.constant(stride.wrapping_neg());
        let (_, left) = nest.add_variable(function, shape, shape.latch, start, step);
        let comparison = if shape.back == 0 { Comparison::Ne } else { Comparison::Eq };
        let test = nest.append(function, shape, shape.latch, |ir| ir.compare(comparison, left, 0));
        function.blocks[shape.latch].terminator.args[0] = test;
    }
}
