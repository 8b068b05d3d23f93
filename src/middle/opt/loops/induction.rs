//! Induction-variable strength reduction: an address that is affine in the loop's index becomes a pointer that steps.
//!
//! ```text
//! before:  for (i = 0; i < n; i += 1) { W_[p + 12 * i] = 0; }
//! after:   for (i = 0, q = p; i < n; i += 1, q += 12) { W_[q] = 0; }
//! ```
//!
//! The step is usually free, as a write-back of an access. If the index then has no other use, `count_down` removes it.
//! If it has, an access that can take it as it is may be left alone.

use rustc_hash::FxHashSet;

use super::affine::{Affine, Term};
use super::canonical::{CanonicalLoop, ValueSet, canonical_loops};
use crate::ir::{Access, Block, Context, Function, Inst, Op};
use crate::middle::opt::rule::applied;
use crate::options::tuning;
use crate::target::{OFFSETS, WRITE_BACK_STEPS};

/// Bounds the search for an access's group.
const MOST_GROUPS: usize = 12;

/// The least number of accesses in an average iteration that pays for a pointer's step.
const LEAST_ACCESSES: f32 = 0.7;

/// The most pointers of a loop that is short of registers. A spilled base is only reloaded, but a pointer stored too.
const POINTERS_UNDER_PRESSURE: usize = 5;

/// Accesses at constant distances from one another, which can share a pointer.
struct AccessGroup {
    /// The address of the first.
    address: Affine,
    /// In the order of their blocks, and with their distances from the first.
    accesses: Vec<(Block, Inst, i32)>,
}

impl AccessGroup {
    /// Whether each access can take a base and a shifted index as they are, with no instruction for its address.
    fn is_indexed(&self, function: &Function, varying: &ValueSet) -> bool {
        let mut indices = self.address.terms.iter().filter(|term| varying.contains(&term.value));
        let is_index = |term: &Term| term.factor.is_none() && [1, 2, 4, 8].contains(&term.scale);
        let has_no_offset = |it: &(Block, Inst, i32)| function.insts[it.1].op.access().is_some_and(|it| it.offset == 0);
        indices.next().is_some_and(is_index) && indices.next().is_none() && self.accesses.iter().all(has_no_offset)
    }
}

/// Gives whether it changed anything.
pub fn step_pointers(function: &mut Function, context: &Context) -> bool {
    let loops = canonical_loops(function);
    if loops.is_empty() {
        return false;
    }
    let (frequency, for_size, mut changed) = (function.frequencies(), tuning::FOR_SIZE[context.level()], false);
    for lp in &loops {
        // The inner loop usually needs an outer loop's index anyway, so there a pointer would only add code.
        if lp.has_cmm_call(function) || for_size && !lp.is_innermost() {
            continue;
        }
        let varying = lp.definitions(function);
        let mut groups = group_accesses(function, lp, &varying);
        let accesses = |group: &AccessGroup| group.accesses.iter().map(|it| lp.share(&frequency, it.0)).sum::<f32>();
        groups.retain(|group| accesses(group) >= LEAST_ACCESSES);
        if groups.is_empty() {
            continue;
        }
        // An indexed access is no longer than one with a write-back, and a load is no slower. A pointer then gains only
        // if the index dies, or if the loop is going to be unrolled.
        let needed = needed_values(function, lp, &groups);
        let is_simple = lp.is_innermost() && lp.exits(function).len() == 1;
        let is_free = |group: &AccessGroup| {
            let only_loads = group.accesses.iter().all(|it| function.insts[it.1].op.is_load());
            let keeps_index =
                group.address.terms.iter().any(|it| varying.contains(&it.value) && needed.contains(&it.value));
            group.is_indexed(function, &varying) && keeps_index && (for_size || only_loads && !is_simple)
        };
        groups.retain(|group| !is_free(group));
        if groups.len() > POINTERS_UNDER_PRESSURE && lp.spare_registers(function, context.level()) < 0 {
            continue;
        }
        groups.iter().for_each(|group| give_pointer(function, lp, group));
        changed |= !groups.is_empty();
    }
    changed
}

/// What a loop would still compute if the groups had pointers, and its tests counted by themselves.
fn needed_values(function: &Function, lp: &CanonicalLoop, groups: &[AccessGroup]) -> ValueSet {
    let grouped: FxHashSet<Inst> = groups.iter().flat_map(|group| &group.accesses).map(|it| it.1).collect();
    let mut needed = ValueSet::default();
    for &block in lp.blocks().iter().rev() {
        let edges = function.blocks[block].terminator.edges.iter().filter(|edge| edge.target != lp.header);
        needed.extend(edges.flat_map(|edge| &edge.args));
        for inst in function.blocks[block].insts.iter().rev() {
            let data = &function.insts[*inst];
            if !data.op.is_pure() || data.results.iter().any(|result| needed.contains(result)) {
                needed.extend(&data.args[usize::from(grouped.contains(inst))..]);
            }
        }
    }
    needed
}

fn group_accesses(function: &mut Function, lp: &CanonicalLoop, varying: &ValueSet) -> Vec<AccessGroup> {
    let mut groups: Vec<AccessGroup> = Vec::new();
    for (block, inst) in lp.insts(function).filter(|&(block, _)| lp.owns(block)).collect::<Vec<_>>() {
        let Some(access) = function.insts[inst].op.access() else { continue };
        let Some(mut address) = lp.affine(function, function.insts[inst].args[0], varying) else { continue };
        address.constant = address.constant.wrapping_add_signed(access.offset);
        let is_pointer = matches!(address.terms[..], [Term { factor: None, scale: 1, .. }]);
        if is_pointer || address.terms.iter().all(|term| !varying.contains(&term.value)) {
            continue;
        }
        let distance = |group: &AccessGroup| address.constant.wrapping_sub(group.address.constant) as i32;
        let reaches = |group: &AccessGroup| group.address.terms == address.terms && OFFSETS.contains(&distance(group));
        if let Some(group) = groups.iter_mut().find(|group| reaches(group)) {
            group.accesses.push((block, inst, distance(group)));
        } else if groups.len() < MOST_GROUPS {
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
