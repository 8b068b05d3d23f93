//! Predictive commoning: a load of what the previous iteration stored becomes a variable.
//!
//! ```text
//! before:  do { W_[p + 4] = W_[p] * 3; p += 4; } while (p != end);
//! after:   t = W_[p]; do { t = t * 3; W_[p + 4] = t; p += 4; } while (p != end);
//! ```
//!
//! Nothing may write the location between the store and the end of its iteration, nor between the start of the next and
//! the load. Elsewhere in the loop anything may, which is what scalar promotion cannot allow. Only innermost, reducible
//! loops are taken, since there reverse postorder is the order of an iteration.

use smallvec::smallvec;

use super::affine::split_base;
use super::canonical::{CanonicalLoop, ValueSet, canonical_loops};
use super::effects::LoopEffects;
use super::must_execute::FiniteLoops;
use super::scalar_promotion::is_plain_access;
use crate::ir::{BinaryOp, Context, Function, Inst, InstData, Op, Value};
use crate::middle::opt::analysis::{Aliases, Crossing, low_mask};
use crate::middle::opt::rule::applied;
use crate::middle::secrets::SecretValues;

pub fn carry_loads(function: &mut Function, context: &Context) -> bool {
    let mut loops = canonical_loops(function);
    loops.retain(|lp| lp.is_innermost() && lp.is_reducible());
    if loops.is_empty() {
        return false;
    }
    let (aliases, secrets) = (Aliases::new(function, context.globals), SecretValues::new(function));
    let mut changed = false;
    for lp in &loops {
        let effects = LoopEffects::new(function, lp, &aliases);
        if effects.crossing != Crossing::Nothing {
            continue;
        }
        let (sure, varying) = (lp.sure_to_run(function, &FiniteLoops::new()), lp.definitions(function));
        let is_plain = |function: &Function, inst: Inst| {
            is_plain_access(function, &function.insts[inst], &aliases) && !secrets.is_moved_by(&function.insts[inst])
        };
        // Whether nothing in a part of the iteration writes what an access does.
        let is_kept = |function: &Function, access: Inst, part| {
            let location = effects.movable_location(function, &function.insts[access]);
            location.is_some_and(|location| !effects.writes(part, location))
        };
        let mut carried = Vec::new();
        for (position, &(_, load)) in effects.insts.iter().enumerate() {
            let is_candidate = function.insts[load].op.is_load() && sure.contains(&load) && is_plain(function, load);
            if !is_candidate || !is_kept(function, load, &effects.insts[..position]) {
                continue;
            }
            let Some((first, next)) = addresses(function, lp, load, &varying) else { continue };
            let wanted = bytes_at(function, load, next);
            let provider = effects.insts.iter().enumerate().rfind(|&(position, &(block, store))| {
                function.insts[store].op.is_store()
                    && lp.cfg.dominates(block, lp.latch)
                    && is_plain(function, store)
                    && bytes_at(function, store, function.insts[store].args[0]) == wanted
                    && is_kept(function, store, &effects.insts[position + 1..])
            });
            carried.extend(provider.map(|(_, &(_, store))| (load, first, store)));
        }
        if !carried.is_empty() {
            carried.truncate(lp.spare_registers(function, context.level()).max(0) as usize);
        }
        for (load, first, store) in carried {
            applied();
            let InstData { op, span, .. } = function.insts[load].clone();
            let mask = function.constant(op.access().map_or(0, |access| low_mask(8 * access.size.bytes())));
            let initial = function.append(lp.preheader, op, &[first], 1, span);
            let (initial, stored) = (function.result(initial), function.insts[store].args[1]);
            let param = function.add_param(lp.header);
            function.edge_mut(lp.preheader, 0).args.push(initial);
            function.edge_mut(lp.latch, lp.back).args.push(stored);
            (function.insts[load].op, function.insts[load].args) = (Op::Binary(BinaryOp::And), smallvec![param, mask]);
            changed = true;
        }
    }
    changed
}

/// A load's address operand in the first iteration, and in the next one.
fn addresses(function: &Function, lp: &CanonicalLoop, load: Inst, varying: &ValueSet) -> Option<(Value, Value)> {
    let address = function.insts[load].args[0];
    if varying.contains(&address) { lp.arguments(function, address) } else { Some((address, address)) }
}

/// The base, offset and size of what an access would touch with this address operand.
fn bytes_at(function: &mut Function, access: Inst, address: Value) -> Option<(Option<Value>, u32, u32)> {
    let (access, (base, offset)) = (function.insts[access].op.access()?, split_base(function, address));
    Some((base, offset.wrapping_add_signed(access.offset), access.size.bytes()))
}
