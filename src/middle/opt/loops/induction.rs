//! Induction-variable strength reduction: an address that is affine in the loop's index becomes a pointer that steps.
//!
//! ```text
//! before:  for (i = 0; i < n; i += 1) { W_[p + 12 * i] = 0; }
//! after:   for (i = 0, q = p; i < n; i += 1, q += 12) { W_[q] = 0; }
//! ```
//!
//! The step is usually free, as a write-back of an access. If the index then has no other use, `count_down` removes it.

use super::affine::{Affine, Term};
use super::canonical::{CanonicalLoop, canonical_loops};
use crate::ir::{Access, Block, Context, Function, Inst, Op};
use crate::middle::opt::rule::applied;
use crate::options::tuning;
use crate::target::{OFFSETS, WRITE_BACK_STEPS};

/// More would crowd out the loop's own values.
const MOST_POINTERS: usize = 5;

/// The least number of accesses in an average iteration that pays for a pointer's step.
const LEAST_ACCESSES: f32 = 0.7;

/// Accesses at constant distances from one another, which can share a pointer.
struct AccessGroup {
    /// The address of the first.
    address: Affine,
    /// In the order of their blocks, and with their distances from the first.
    accesses: Vec<(Block, Inst, i32)>,
}

/// Gives whether there is a loop.
pub fn step_pointers(function: &mut Function, context: &Context) -> bool {
    let loops = canonical_loops(function);
    if loops.is_empty() {
        return false;
    }
    let frequency = function.frequencies();
    for lp in &loops {
        // The inner loop usually needs an outer loop's index anyway, so there a pointer would only add code.
        if lp.has_cmm_call(function) || (tuning::FOR_SIZE[context.level()] && !lp.is_innermost()) {
            continue;
        }
        let share = |at| if lp.cfg.dominates(at, lp.latch) { 1.0 } else { frequency[at] / frequency[lp.header] };
        let mut groups = group_accesses(function, lp);
        groups.retain(|group| group.accesses.iter().map(|&(block, ..)| share(block)).sum::<f32>() >= LEAST_ACCESSES);
        if groups.len() <= MOST_POINTERS {
            groups.iter().for_each(|group| give_pointer(function, lp, group));
        }
    }
    true
}

fn group_accesses(function: &mut Function, lp: &CanonicalLoop) -> Vec<AccessGroup> {
    let varying = lp.definitions(function);
    let mut groups: Vec<AccessGroup> = Vec::new();
    for (block, inst) in lp.insts(function).filter(|&(block, _)| lp.owns(block)).collect::<Vec<_>>() {
        let Some(access) = function.insts[inst].op.access() else { continue };
        let Some(mut address) = lp.affine(function, function.insts[inst].args[0], &varying) else { continue };
        address.constant = address.constant.wrapping_add_signed(access.offset);
        let is_pointer = matches!(address.terms[..], [Term { factor: None, scale: 1, .. }]);
        if is_pointer || address.terms.iter().all(|term| !varying.contains(&term.value)) {
            continue;
        }
        let distance = |group: &AccessGroup| address.constant.wrapping_sub(group.address.constant) as i32;
        let reaches = |group: &AccessGroup| group.address.terms == address.terms && OFFSETS.contains(&distance(group));
        if let Some(group) = groups.iter_mut().find(|group| reaches(group)) {
            group.accesses.push((block, inst, distance(group)));
        } else if groups.len() <= 2 * MOST_POINTERS {
            groups.push(AccessGroup { address, accesses: vec![(block, inst, 0)] });
        }
    }
    groups
}

fn give_pointer(function: &mut Function, lp: &CanonicalLoop, group: &AccessGroup) {
    applied();
    let (address, ir) = (&group.address, &mut lp.builder(function, lp.preheader));
    let start = address.emit(ir, |ir, term| Some(lp.induction_variable(ir.function, term).map_or(term, |it| it.start)));
    let step = address.emit(ir, |ir, term| lp.induction_variable(ir.function, term).map(|it| ir.constant(it.step)));
    let start = ir.add(start, address.constant);
    // In the block of an access that every iteration makes, the step can become a write-back.
    let blocks = group.accesses.iter().map(|&(block, ..)| block);
    let stride = function.as_constant(step).map(|word| word as i32).filter(|stride| WRITE_BACK_STEPS.contains(stride));
    let step_block = blocks.rev().find(|&block| stride.is_some() && lp.cfg.dominates(block, lp.latch));
    let (pointer, next) = lp.add_variable(function, step_block.unwrap_or(lp.latch), start, step);
    for &(block, inst, distance) in &group.accesses {
        let (base, ahead) = match stride.zip(step_block) {
            Some((stride, above)) if above != block && lp.cfg.dominates(above, block) => (next, stride),
            _ => (pointer, 0),
        };
        let data = &mut function.insts[inst];
        data.args[0] = base;
        let access = Access { offset: distance - ahead, ..data.op.access().expect("a group holds accesses") };
        // The base of an `xload` or `xstore` is taken for Sp, which this pointer is not.
        data.op = if data.op.is_load() { Op::Load(access) } else { Op::Store(access) };
    }
}
