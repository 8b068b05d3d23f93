//! Stores the return address and checks for overflow, as late as is safe.
//!
//! The *frame region* is every block that uses the stack or lets Sp be seen, and all that follows one. Outside it the
//! return address stays in a register. The edges into it store that address and, unless callers pay, check once for
//! all that the procedure and its bounded callees use at a constant distance from the entry Sp. Any other Sp is
//! checked where it is first used.

use cranelift_entity::SecondaryMap;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::bounds::{Needs, StackUse, stack_uses};
use super::moves::follow_moves;
use super::rebase::rebase;
use super::{Rewriter, jump_target, known_procedures};
use crate::ir::cfg::Cfg;
use crate::ir::stack_values::{Base, StackValues, constant_step, exit_sp, sp_operand};
use crate::ir::{Access, Block, Convention, Exit, Function, Inst, Module, Op, Symbol, Value};
use crate::options::{Level, Options, tuning};
use crate::target::abi::{STACK_STUBS, context};

pub fn place_checks(module: &mut Module, options: &Options) {
    for stub in STACK_STUBS {
        module.globals.find_or_declare(stub);
    }
    let (needs, known) = (Needs::of(module), known_procedures(module));
    module.functions.par_iter_mut().filter(|function| function.convention != Convention::Leaf).for_each(|function| {
        function.split_critical_edges();
        if !function.attributes.bounded {
            check_other_bases(function, &needs);
        } else if !function.attributes.runtime {
            let cfg = Cfg::new(function);
            let uses = stack_uses(function, &cfg, &StackValues::new(function, &cfg));
            assert!(uses.iter().all(|used| used.base == Base::Entry), "`{}` has lost its bound", function.name);
        }
        if function.convention == Convention::Cmm {
            enter_frame_region(function, &needs, &known, options.level);
        }
        for block in function.blocks.values_mut() {
            block.insts.retain(|&inst| !matches!(function.insts[inst].op, Op::Claim { .. }));
        }
        rebase(function);
    });
}

fn enter_frame_region(function: &mut Function, needs: &Needs, known: &FxHashMap<Symbol, usize>, level: Level) {
    let cfg = Cfg::new(function);
    let stack = StackValues::new(function, &cfg);
    let uses = stack_uses(function, &cfg, &stack);
    let is_linked = function.interface.linked_entry;
    // With both entries, a bounded procedure checks at its public one.
    let need = if function.attributes.bounded && is_linked { 0 } else { needs.below_entry(&uses) };

    let mut pending: Vec<Block> = function.return_points().collect();
    let takes_stack = |used: &&StackUse| used.inst.is_some() || need > 0 && needs.of_callee(used) > 0;
    pending.extend(uses.iter().filter(takes_stack).map(|used| used.block));
    pending.extend(cfg.order.iter().filter(|&&block| shows_stack(function, &stack, known, block, need > 0)));
    let (in_region, doors) = choose_region(function, &cfg, pending, level);
    let link = fit_doors(function, &in_region, &doors, need);
    for &block in cfg.order.iter().filter(|&&block| !in_region[block]) {
        let link = link.filter(|_| exit_sp(function, block).is_some_and(|sp| stack.entry_offset(sp) == Some(0)));
        let terminator = &mut function.blocks[block].terminator;
        if let (Exit::XRet { linked } | Exit::XJump { linked, .. }, Some(link)) = (&mut terminator.exit, link) {
            *linked = true;
            terminator.args.push(link);
        }
    }
}

/// A region that holds these blocks, and its doors.
fn choose_region(
    function: &Function,
    cfg: &Cfg,
    blocks: Vec<Block>,
    level: Level,
) -> (SecondaryMap<Block, bool>, Vec<Block>) {
    let mut in_region = SecondaryMap::<Block, bool>::new();
    let mut doors = close_region(function, cfg, &mut in_region, blocks);
    // Each door repeats the check, so many are worth replacing by one that is earlier.
    if doors.len() > tuning::PROLOGUES[level] {
        let above = doors.iter().copied().reduce(|a, b| cfg.common_dominator(a, b));
        let start = above.filter(|_| !tuning::FOR_DEBUGGING[level]).unwrap_or(function.entry());
        doors = close_region(function, cfg, &mut in_region, vec![start]);
    }
    (in_region, doors)
}

/// Has each door store the return address and check for `need` bytes. Gives that address, if it comes in a register.
fn fit_doors(
    function: &mut Function,
    in_region: &SecondaryMap<Block, bool>,
    doors: &[Block],
    need: u32,
) -> Option<Value> {
    let (entry, is_linked) = (function.entry(), function.interface.linked_entry);
    let mut rewriter = Rewriter::new(function);
    rewriter.span = rewriter.function.span;
    let link = is_linked.then(|| rewriter.value(Op::ReturnAddress, &[]));
    let mut at_entry = std::mem::take(&mut rewriter.insts);
    for &door in doors {
        let own = rewriter.open(door);
        let first = own.first().map(|&inst| rewriter.function.insts[inst].span);
        if door != entry {
            rewriter.span = first.unwrap_or(rewriter.function.blocks[door].terminator.span);
        }
        if !in_region[door] {
            rewriter.insts.extend(&own);
        }
        let frame = rewriter.value(Op::EntryStack, &[]);
        if let Some(link) = link {
            rewriter.inst(Op::XStore(Access::word(0)), &[frame, link], 0);
        }
        if need > 0 {
            let lowest = rewriter.plus(frame, -(need as i32));
            rewriter.value(Op::StackCheck, &[lowest]);
        }
        if in_region[door] {
            rewriter.insts.extend(own);
        }
        rewriter.close(door);
    }
    at_entry.append(&mut function.blocks[entry].insts);
    function.blocks[entry].insts = at_entry;
    link
}

/// Adds blocks and all that follows them to the region, and gives its doors: blocks in it that are entered only from
/// outside, and blocks outside it whose one edge leads to any other block in it.
fn close_region(
    function: &Function,
    cfg: &Cfg,
    in_region: &mut SecondaryMap<Block, bool>,
    mut pending: Vec<Block>,
) -> Vec<Block> {
    while let Some(block) = pending.pop() {
        if !std::mem::replace(&mut in_region[block], true) {
            pending.extend(function.successors(block));
        }
    }
    let (mut doors, is_entry) = (Vec::new(), crate::ir::blocks::entry_blocks(function));
    for &block in cfg.order.iter().filter(|&&block| in_region[block]) {
        let outside = cfg.predecessors(block).iter().filter(|&&from| !in_region[from]);
        if block == function.entry() || !is_entry[block] && outside.clone().count() == cfg.predecessors(block).len() {
            doors.push(block);
        } else if !is_entry[block] {
            doors.extend(outside);
        }
    }
    doors
}

/// Whether something in a block could see `Sp[0]`, or would see that the stack has yet to move.
fn shows_stack(
    function: &Function,
    stack: &StackValues,
    known: &FxHashMap<Symbol, usize>,
    block: Block,
    may_move: bool,
) -> bool {
    // The runtime leaves stacks that it has freed, or whose return address it has replaced, and must not write to them.
    let is_address =
        |value: &Value| stack.address(*value).is_some_and(|at| !(at.switched && function.attributes.runtime));
    let in_insts = function.blocks[block].insts.iter().map(|&inst| &function.insts[inst]).any(|inst| {
        let is_limit = inst.op.access().is_some_and(|access| access.offset == context::SP_LIM)
            && function.definition(inst.args[0]).is_some_and(|made| made.op == Op::Context);
        let is_step = constant_step(function, inst).is_some() && stack.entry_offset(inst.results[0]).is_some();
        let makes_base = inst.op != Op::EntryStack && inst.results.iter().any(is_address);
        !is_step && (inst.args.iter().any(is_address) || makes_base) || is_limit && may_move
    });
    let terminator = &function.blocks[block].terminator;
    let sp = exit_sp(function, block).filter(|sp| is_address(sp) || stack.address(*sp).is_none());
    let is_linked_jump = |callee: Value| function.as_symbol(callee).is_some_and(|symbol| known.contains_key(&symbol));
    let loses_track = |param: Value| stack.entry_offset(param).is_none();
    let receives_address = function.blocks[block].params.iter().any(|param| is_address(param) && loses_track(*param));
    let passes_address = terminator.edges.iter().any(|edge| {
        edge.args
            .iter()
            .zip(&function.blocks[edge.target].params)
            .any(|(arg, &param)| is_address(arg) && loses_track(param))
    });
    let hands_out_address =
        terminator.args.iter().filter(|value| is_address(value)).count() > usize::from(sp.is_some());
    let leaves_with_other_sp = sp.is_some_and(|sp| stack.entry_offset(sp) != Some(0));
    let jumps_out_of_sight = jump_target(function, block).is_some_and(|callee| !is_linked_jump(callee));
    in_insts || receives_address || passes_address || hands_out_address || leaves_with_other_sp || jumps_out_of_sight
}

/// Checks each Sp that is at no constant distance from the entry's. A check covers all the uses that it dominates, as a
/// second one might move the stack while an address in it is stored. A stack of the program's own never moves.
fn check_other_bases(function: &mut Function, needs: &Needs) {
    let cfg = Cfg::new(function);
    let stack = StackValues::new(function, &cfg);
    let mut wanted: Vec<(StackUse, i32)> = Vec::new();
    for used in stack_uses(function, &cfg, &stack) {
        let lowest = needs.lowest(&used).clamp(-0x7000_0000, 0) as i32;
        let is_in_use_already = lowest == 0 && (matches!(used.base, Base::Switched(_)) || used.inst.is_none());
        if used.base == Base::Entry || is_in_use_already {
            continue;
        }
        let is_fixed = match used.base {
            Base::Moved(base) => stack.address(base).is_some_and(|place| place.switched),
            _ => true,
        };
        let mut same_base = wanted.iter_mut().rev().filter(|(earlier, _)| earlier.base == used.base);
        match same_base.find(|(earlier, low)| {
            earlier.block == used.block || (*low <= lowest || !is_fixed) && cfg.dominates(earlier.block, used.block)
        }) {
            Some((_, low)) => *low = lowest.min(*low),
            None => wanted.push((used, lowest)),
        }
    }
    let mut checks: Vec<Inst> = Vec::new();
    for (used, lowest) in wanted {
        let address = used.inst.map_or(exit_sp(function, used.block), |inst| {
            sp_operand(&function.insts[inst]).or(Some(function.insts[inst].args[0]))
        });
        let Some((address, (_, offset))) = address.and_then(|address| Some((address, stack.exact(address)?))) else {
            continue;
        };
        let mut rewriter = Rewriter::new(function);
        rewriter.span = used
            .inst
            .map_or(rewriter.function.blocks[used.block].terminator.span, |inst| rewriter.function.insts[inst].span);
        let lowest = rewriter.plus(address, lowest.wrapping_sub(offset));
        checks.push(rewriter.inst(Op::StackCheck, &[lowest], 1));
        let added = rewriter.insts;
        let insts = &mut function.blocks[used.block].insts;
        let position = insts.iter().position(|&inst| Some(inst) == used.inst).unwrap_or(insts.len());
        insts.splice(position..position, added);
    }
    if !checks.is_empty() {
        follow_moves(function, &cfg);
    }
}
