//! Shrink-wrapping: stores the return address and checks for overflow as late as is safe.
//!
//! The *frame region* is every block that uses the stack or lets Sp be seen, and all that follows one. The others
//! are frameless, and keep the return address in a register. Each way into the region has a *prologue block*. That
//! stores the address and, unless callers pay, checks once for all that the procedure and its bounded callees use at a
//! constant distance from the entry Sp. Here only `block2` is in the region:
//!
//! ```text
//!     branch v2, block1, block2             branch v2, block1, block2
//! block1:                               block1:
//!     xret v0, 1                            xret v0, 1
//! block2:                               block2:
//!     v3 = add v0, -4                       v3 = add v0, -4
//!                                           v4 = stackcheck v3
//!     v4, r = xcall @g(v3, n)               v5, r = xcall @g(v4, n)
//! ```

use std::iter::zip;

use cranelift_entity::EntitySet;

use super::needs::{Needs, StackUse, stack_uses};
use super::rewriter::Rewriter;
use crate::ir::{
    Access, Block, Exit, Function, Op, StackValues, Value, accesses_sp_limit, constant_step, entry_blocks,
};
use crate::options::{Level, tuning};

pub fn add_prologues(function: &mut Function, needs: &Needs, level: Level) {
    let (cfg, stack, uses) = (function.cfg(), function.stack_values(), stack_uses(function));
    let is_linked = function.interface.linked_entry;
    // With both entries, a bounded procedure checks at its public one.
    let callers_pay = function.attributes.bounded && is_linked || function.interface.prepaid.is_some();
    let need = if callers_pay { 0 } else { needs.below_entry(&uses) };

    let mut pending: Vec<Block> = function.return_points().collect();
    let takes_stack = |used: &&StackUse| used.inst.is_some() || need > 0 && needs.of_callee(used).checked > 0;
    pending.extend(uses.iter().filter(takes_stack).map(|used| used.block));
    pending.extend(cfg.order.iter().filter(|&&block| exposes_stack(function, &stack, needs, block, need > 0)));
    let mut region = EntitySet::new();
    let mut prologues = close_region(function, &mut region, pending);
    // Each prologue repeats the check, so many are worth replacing by one that is earlier.
    if prologues.len() > tuning::PROLOGUES[level] {
        let above = prologues.iter().copied().reduce(|a, b| cfg.common_dominator(a, b));
        let start = if tuning::FOR_DEBUGGING[level] { None } else { above };
        prologues = close_region(function, &mut region, vec![start.unwrap_or(function.entry())]);
    }
    let Some(link) = fill_prologues(function, &region, &prologues, need) else { return };
    for &block in cfg.order.iter().filter(|&&block| !region.contains(block)) {
        let terminator = &mut function.blocks[block].terminator;
        if terminator.sp().is_some_and(|sp| stack.entry_offset(sp) == Some(0))
            && let Exit::XRet { linked } | Exit::XJump { linked, .. } = &mut terminator.exit
        {
            *linked = true;
            terminator.args.push(link);
        }
    }
}

/// Has each prologue block store the return address and check for `need` bytes. Gives the address, if in a register.
fn fill_prologues(function: &mut Function, region: &EntitySet<Block>, prologues: &[Block], need: u32) -> Option<Value> {
    let (entry, is_linked) = (function.entry(), function.interface.linked_entry);
    let mut rewriter = Rewriter { span: function.span, ..Rewriter::new(function) };
    let link = is_linked.then(|| rewriter.value(Op::ReturnAddress, &[]));
    let at_entry = std::mem::take(&mut rewriter.insts);
    for &block in prologues {
        let function = &*rewriter.function;
        let position = if region.contains(block) { 0 } else { function.blocks[block].insts.len() };
        if block != entry {
            rewriter.span = function.body(block).next().map_or(function.blocks[block].terminator.span, |own| own.span);
        }
        let frame = rewriter.value(Op::EntryStack, &[]);
        if let Some(link) = link {
            rewriter.inst(Op::XStore(Access::word(0)), &[frame, link], 0);
        }
        if need > 0 {
            let lowest = rewriter.plus(frame, -(need as i32));
            rewriter.value(Op::StackCheck, &[lowest]);
        }
        rewriter.insert(block, position);
    }
    function.blocks[entry].insts.splice(..0, at_entry);
    link
}

/// Adds blocks and all that follows them to the region, and gives its prologue blocks. A block of the region that is
/// entered only from outside has the prologue at its start. Otherwise each predecessor outside has it at its end.
fn close_region(function: &Function, region: &mut EntitySet<Block>, mut pending: Vec<Block>) -> Vec<Block> {
    while let Some(block) = pending.pop() {
        if region.insert(block) {
            pending.extend(function.successors(block));
        }
    }
    let (cfg, is_entry, mut prologues) = (function.cfg(), entry_blocks(function), Vec::new());
    for &block in cfg.order.iter().filter(|&&block| region.contains(block)) {
        let outside = cfg.predecessors(block).iter().filter(|&&from| !region.contains(from));
        if block == function.entry() || !is_entry[block] && outside.clone().count() == cfg.predecessors(block).len() {
            prologues.push(block);
        } else if !is_entry[block] {
            prologues.extend(outside);
        }
    }
    prologues
}

/// Whether something in a block could see `Sp[0]`, or would see that the stack has yet to move.
fn exposes_stack(function: &Function, stack: &StackValues, needs: &Needs, block: Block, may_move: bool) -> bool {
    // The runtime leaves stacks that it has freed, or whose return address it has replaced, and must not write to them.
    let is_runtime = function.attributes.runtime;
    let is_address = |value: &Value| stack.address(*value).is_some_and(|at| !(at.switched && is_runtime));
    let in_insts = function.body(block).any(|inst| {
        let is_step = constant_step(function, inst).is_some() && stack.entry_offset(inst.results[0]).is_some();
        let makes_base = inst.op != Op::EntryStack && inst.results.iter().any(is_address);
        !is_step && (inst.args.iter().any(is_address) || makes_base) || may_move && accesses_sp_limit(function, inst)
    });
    let terminator = &function.blocks[block].terminator;
    let sp = terminator.sp().filter(|sp| is_address(sp) || !stack.is_address(*sp));
    let is_linked_jump =
        |callee: Value| function.as_symbol(callee).is_some_and(|symbol| needs.procedures[symbol].is_some());
    let loses_track = |param: Value| stack.entry_offset(param).is_none();
    let receives_address = function.blocks[block].params.iter().any(|param| is_address(param) && loses_track(*param));
    let mut passed = terminator.edges.iter().flat_map(|edge| zip(&edge.args, &function.blocks[edge.target].params));
    let passes_address = passed.any(|(arg, &param)| is_address(arg) && loses_track(param));
    let hands_out_address = terminator.args.iter().filter(|arg| is_address(arg)).count() > usize::from(sp.is_some());
    let leaves_with_other_sp = sp.is_some_and(|sp| stack.entry_offset(sp) != Some(0));
    let jumps_out_of_sight = terminator.jump().is_some_and(|jump| !is_linked_jump(jump.callee));
    in_insts || receives_address || passes_address || hands_out_address || leaves_with_other_sp || jumps_out_of_sight
}
