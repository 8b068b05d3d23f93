//! Keeps a word of memory that a loop reads and writes in a variable, if nothing else in the loop can write it.
//!
//! The word is loaded once before the loop. Its stores move to the loop's exits too, if one is sure to have been made by
//! then and no other load can tell.

use super::certain::FiniteLoops;
use super::{Nest, Shape};
use crate::ir::ssa::SsaBuilder;
use crate::ir::{Access, BinaryOp, Block, Builder, Context, Function, Inst, InstData, Op, Size, Value};
use crate::middle::opt::memory::alias::{Aliases, Location, is_barrier};
use crate::middle::opt::rule::applied;
use crate::middle::opt::speculate::{Destination, can_speculate};

/// Each holds a register all through the loop.
const MOST_CELLS: usize = 4;
const MOST_ACCESSES: usize = 64;

#[derive(Clone, Copy)]
struct Visit {
    block: Block,
    inst: Inst,
    location: Location,
    is_store: bool,
}

/// Gives whether it changed anything. A secret would not come out of a variable public, as it does out of memory.
pub fn promote_scalars(function: &mut Function, context: &Context) -> bool {
    let globals = context.globals;
    let Some(nest) = Nest::new(function).filter(|_| !function.attributes.handles_secrets) else { return false };
    let aliases = Aliases::new(function, &nest.cfg, globals);
    let (mut variables, mut changed) = (SsaBuilder::default(), false);
    let mut late_stores = Vec::new();
    for &shape in nest.shapes.iter().filter(|shape| shape.is_innermost) {
        let Some(visits) = visits(function, nest.blocks(shape), &aliases) else { continue };
        let exits: Vec<Block> =
            nest.blocks(shape).iter().copied().filter(|&block| nest.leaves_from(function, shape, block)).collect();
        let is_certain =
            |visit: &&Visit| exits.iter().chain([&shape.latch]).all(|&end| nest.cfg.dominates(visit.block, end));
        // An innermost loop holds no other.
        let sure = nest.sure_to_run(function, shape, &FiniteLoops::default());
        let mut done: Vec<Location> = Vec::new();
        for &first in visits.iter().filter(|visit| !visit.is_store).filter(is_certain) {
            let (own, others): (Vec<Visit>, Vec<Visit>) = (visits.iter().copied())
                .filter(|visit| aliases.may_overlap(visit.location, first.location))
                .partition(|visit| visit.location == first.location);
            let InstData { op, args, span, .. } = function.insts[first.inst].clone();
            let to = Destination { reaches_it: sure.contains(&first.inst), block: None, globals: Some(globals) };
            let is_cell = nest.is_invariant(shape, args[0])
                && can_speculate(function, &function.insts[first.inst], to)
                && own.iter().any(|visit| visit.is_store)
                && own.iter().all(|visit| is_plain(function, &function.insts[visit.inst], &aliases))
                && !others.iter().any(|visit| visit.is_store);
            if !is_cell || done.contains(&first.location) || done.len() == MOST_CELLS {
                continue;
            }
            applied();
            done.push(first.location);
            changed = true;
            let initial = Builder::new(function, shape.preheader, span, false).emit(op.clone(), &args, 1)[0];
            variables.define(shape.preheader, first.inst, initial);
            let stores_late =
                others.is_empty() && !exits.is_empty() && own.iter().filter(is_certain).any(|visit| visit.is_store);
            for visit in own {
                if visit.is_store {
                    variables.define(visit.block, first.inst, function.insts[visit.inst].args[1]);
                } else {
                    // A copy, which cleaning removes.
                    let operands = [variables.read(function, visit.block, first.inst), function.constant(0)];
                    let load = &mut function.insts[visit.inst];
                    (load.op, load.args) = (Op::Binary(BinaryOp::Add), operands[..].into());
                }
                function.blocks[visit.block]
                    .insts
                    .retain(|&inst| inst != visit.inst || !(visit.is_store && stores_late));
            }
            late_stores.extend(exits.iter().filter(|_| stores_late).map(|&exit| (shape, exit, first.inst, initial)));
        }
    }
    store_on_exits(function, &nest, &mut variables, late_stores);
    variables.finish(function);
    changed
}

/// Each cell is named by its first load, and comes with the value that was loaded before the loop.
fn store_on_exits(
    function: &mut Function,
    nest: &Nest,
    variables: &mut SsaBuilder<Inst>,
    stores: Vec<(Shape, Block, Inst, Value)>,
) {
    for (shape, exit, cell, initial) in stores {
        let Some(&InstData { op: Op::Load(access), ref args, span, .. }) = function.definition(initial) else {
            continue;
        };
        let (address, value) = (args[0], variables.read(function, exit, cell));
        for index in 0..function.blocks[exit].terminator.edges.len() {
            if !nest.contains(shape, function.blocks[exit].terminator.edges[index].target) {
                applied();
                let landing = function.split_edge(exit, index);
                function.append(landing, Op::Store(access), &[address, value], 0, span);
            }
        }
    }
}

fn is_plain(function: &Function, inst: &InstData, aliases: &Aliases) -> bool {
    matches!(inst.op, Op::Load(access) | Op::Store(access) if access == Access::new(Size::Word, access.offset))
        && !inst.exact
        && inst.args[1..].iter().all(|&stored| aliases.can_forward(function, stored))
}

/// In reverse postorder. `None` if they are too many, or must stay in order with something.
fn visits(function: &Function, blocks: &[Block], aliases: &Aliases) -> Option<Vec<Visit>> {
    let mut visits = Vec::new();
    for (block, &inst) in
        blocks.iter().flat_map(|&block| function.blocks[block].insts.iter().map(move |inst| (block, inst)))
    {
        let data = &function.insts[inst];
        if is_barrier(&data.op) || matches!(data.op, Op::Claim { .. }) || visits.len() > MOST_ACCESSES {
            return None;
        }
        let is_store = data.op.is_store();
        visits.extend(aliases.location(function, data).map(|location| Visit { block, inst, location, is_store }));
    }
    Some(visits)
}
