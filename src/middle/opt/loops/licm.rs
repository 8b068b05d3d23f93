//! Moves what does not change in a loop out of it.

use cranelift_entity::SecondaryMap;

use super::certain::FiniteLoops;
use super::{Nest, Shape};
use crate::ir::loops::frequencies;
use crate::ir::{BinaryOp, Block, Context, Function, Globals, Inst, InstData, Op, Value};
use crate::middle::opt::edit::{body, open_definition, use_counts};
use crate::middle::opt::memory::alias::{Aliases, Location, is_barrier};
use crate::middle::opt::rule::applied;
use crate::middle::opt::speculate::{Destination, can_speculate};
use crate::middle::opt::stretches::ends_stretch;

/// Each hoisted value holds a register all through the loop. Past these, more would only be spilled.
const MOST_LOADS: usize = 6;
const MOST_STORES_COMPARED: usize = 32;

/// The least share of a loop's turns in which a block must run for its work to be hoisted.
const LEAST_SHARE: f32 = 0.2;

/// What is worked out once for all of a procedure's loops.
struct Analyses<'a> {
    globals: &'a Globals,
    aliases: Aliases<'a>,
    frequency: SecondaryMap<Block, f32>,
    uses: SecondaryMap<Value, u32>,
    finite: FiniteLoops,
}

pub fn hoist_invariants(function: &mut Function, context: &Context) {
    let globals = context.globals;
    let Some(mut nest) = Nest::new(function) else { return };
    let analyses = Analyses {
        globals,
        aliases: Aliases::new(function, &nest.cfg, globals),
        frequency: frequencies(function, &nest.cfg, &nest.loops),
        uses: use_counts(function, &nest.cfg.order),
        finite: nest.finite_loops(function),
    };
    for shape in nest.shapes.clone() {
        if !nest.blocks(shape).iter().any(|&block| ends_stretch(function, block)) {
            hoist(function, &mut nest, shape, &analyses);
        }
    }
}

fn hoist(function: &mut Function, nest: &mut Nest, shape: Shape, analyses: &Analyses) {
    let Analyses { globals, aliases, frequency, uses, finite } = analyses;
    let written = written_locations(function, nest.blocks(shape), aliases);
    let sure = nest.sure_to_run(function, shape, finite);
    // A load that some turns skip is not worth a register.
    let last_common = nest.last_common_block(function, shape);
    let mut loads = 0;
    for block in nest.blocks(shape).to_vec() {
        let is_hot =
            frequency[block] >= LEAST_SHARE * frequency[shape.header] || nest.cfg.dominates(block, shape.latch);
        if nest.loops.innermost(block) != Some(shape.id) || !is_hot {
            continue;
        }
        for inst in std::mem::take(&mut function.blocks[block].insts) {
            regroup(function, nest, shape, inst, uses);
            let data = &function.insts[inst];
            let is_steady = |read: Location| {
                let is_spared =
                    |written: &Vec<Location>| !written.iter().any(|&other| aliases.may_overlap(read, other));
                loads < MOST_LOADS && nest.cfg.dominates(block, last_common) && written.as_ref().is_some_and(is_spared)
            };
            let to = Destination {
                reaches_it: sure.contains(&inst),
                block: Some((&nest.cfg, shape.preheader)),
                globals: Some(globals),
            };
            let moves = data.args.iter().all(|&arg| nest.is_invariant(shape, arg))
                && !data.exact
                && can_speculate(function, data, to)
                && if data.op.is_load() {
                    aliases.location(function, data).is_some_and(is_steady)
                } else {
                    gains(data)
                };
            if moves {
                applied();
                loads += usize::from(data.op.is_load());
            }
            let home = if moves { shape.preheader } else { block };
            data.results.iter().for_each(|&result| nest.homes[result] = Some(home));
            function.blocks[home].insts.push(inst);
        }
    }
}

/// Makes `a + (b + x)` into `(a + b) + x` where only `x` changes, as in the address of an element of a row.
fn regroup(function: &mut Function, nest: &mut Nest, shape: Shape, inst: Inst, uses: &SecondaryMap<Value, u32>) {
    let split = |sum: Value| {
        let data = open_definition(function, sum).filter(|data| data.op == Op::Binary(BinaryOp::Add))?;
        let mut orders = [(data.args[0], data.args[1]), (data.args[1], data.args[0])].into_iter();
        orders.find(|&(steady, changing)| {
            nest.is_invariant(shape, steady)
                && !nest.is_invariant(shape, changing)
                && function.as_constant(steady).is_none()
        })
    };
    let Some((a, inner)) = function.insts[inst].results.first().and_then(|&sum| split(sum)) else { return };
    let Some((b, x)) = split(inner).filter(|_| uses[inner] == 1) else { return };
    applied();
    let steady = nest.append(function, shape, shape.preheader, |ir| ir.add(a, b));
    function.insts[inst].args = [steady, x][..].into();
}

/// A carry would have to leave the flags.
fn gains(inst: &InstData) -> bool {
    !matches!(inst.op, Op::AddCarry | Op::SubBorrow)
}

/// `None` if they are too many to tell, or if loads must stay in order with something.
fn written_locations(function: &Function, blocks: &[Block], aliases: &Aliases) -> Option<Vec<Location>> {
    let mut written = Vec::new();
    for inst in blocks.iter().flat_map(|&block| body(function, block)) {
        if is_barrier(&inst.op) || matches!(inst.op, Op::Claim { .. }) || written.len() > MOST_STORES_COMPARED {
            return None;
        }
        written.extend(aliases.location(function, inst).filter(|_| inst.op.is_store()));
    }
    Some(written)
}
