//! Checks the use of Sp, wherever its distance from its value on entry is known: an xcall must have a free word for its
//! return address, and a `return` or `jump` must find one in `Sp[0]`.

use rustc_hash::FxHashSet;

use super::exits::{ExitTarget, Exits};
use super::facts::{Facts, SiteKind};
use super::program::Procedure;
use crate::base::{Diagnostic, Diagnostics};
use crate::ir::{Base, Block, Convention, Function, InstData, Op, Value};

/// The furthest that Sp or a slot may be from Sp's entry value, so that distances can be added in 32 bits.
pub const MAX_DISTANCE: u32 = 1 << 28;

/// Whether a procedure can tell that its stored return points have become xcalls, which store addresses of their own,
/// or none. It can if it takes such a label's address elsewhere too, or uses the slot again.
pub fn needs_stored_points(function: &Function, facts: &Facts) -> bool {
    if facts.paired_points.is_empty() {
        return false;
    }
    let points: FxHashSet<Block> = function.return_points().collect();
    let stack = function.stack_values();
    let pairs = facts.calls.iter().filter(|site| site.kind == SiteKind::StoredReturn);
    let mut slots: FxHashSet<_> = pairs.filter_map(|site| stack.exact(function.insts[site.inst].sp()?)).collect();
    // An xcall over the procedure's own return address is an error however it is written.
    slots.remove(&(Base::Entry, 0));
    let is_such_slot = |address: Value, offset: i32| {
        stack.exact(address).is_some_and(|(base, distance)| slots.contains(&(base, distance.wrapping_add(offset))))
    };
    let reads_slot = |inst: &InstData| {
        inst.op.access().is_some_and(|access| inst.op.is_load() && is_such_slot(inst.args[0], access.offset))
    };
    // A `return` that finds nothing else there has forgotten to pop its frame, which stays an error.
    let leaves_through_slot = |(block, destination): (Block, ExitTarget)| {
        let exit = &function.blocks[block].terminator;
        let is_fault = exit.xret().is_some() && matches!(destination, ExitTarget::Nowhere(_));
        !is_fault && exit.sp().is_some_and(|sp| is_such_slot(sp, 0))
    };
    facts.paired_points.iter().any(|point| points.contains(point))
        || function.cfg().insts(function).any(reads_slot)
        || Exits::new(function).iter().any(leaves_through_slot)
}

pub fn check(procedure: &Procedure, diagnostics: &mut Diagnostics) {
    let Procedure { function, facts, cfg, stack, exits } = procedure;
    let is_far = |address: Value, offset: i32| {
        stack.exact(address).is_some_and(|(_, distance)| distance.wrapping_add(offset).unsigned_abs() > MAX_DISTANCE)
    };
    let reaches_far = |inst: &&InstData| {
        inst.results.first().is_some_and(|&result| stack.serves_as_sp(result) && is_far(result, 0))
            || inst.op.access().is_some_and(|access| is_far(inst.args[0], access.offset))
    };
    if let Some(inst) = cfg.insts(function).find(reaches_far) {
        let message = format!("a procedure's stack may reach up to {} MiB from `Sp` on entry", MAX_DISTANCE >> 20);
        return diagnostics.push(Diagnostic::error(inst.span, message).label("this is further"));
    }
    for site in facts.calls.iter().filter(|site| cfg.is_reachable(site.block)) {
        let call = &function.insts[site.inst];
        let offset = if let Op::XCall(..) = call.op { call.sp().and_then(|sp| stack.entry_offset(sp)) } else { None };
        let is_cmm = function.convention == Convention::Cmm;
        let message = match offset {
            Some(-3..) if !is_cmm => "this `xcall` has no word of stack for its return address".to_owned(),
            Some(-3..4) => format!("this call would overwrite the return address of `{}`", function.name),
            _ => continue,
        };
        let help = "make room with `Sp = Sp - 4;` before it, and give it back with `Sp = Sp + 4;`";
        diagnostics.push(Diagnostic::error(call.span, message).label("`Sp[0]` is not free here").help(help));
    }
    for (block, destination) in exits.iter() {
        let (ExitTarget::Nowhere(bytes), exit) = (destination, &function.blocks[block].terminator) else { continue };
        let what = if exit.xret().is_some() { "return" } else { "jump" };
        let error = Diagnostic::error(exit.span, format!("`Sp[0]` holds no return address at this {what}"));
        let help = format!("pop the frame first with `Sp = Sp + {bytes};`, or store a return point in `Sp[0]`");
        diagnostics.push(error.label(format!("`Sp` is {bytes} bytes below its value on entry")).help(help));
    }
}
