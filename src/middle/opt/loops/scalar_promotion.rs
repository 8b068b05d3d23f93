//! Scalar promotion: keeps a location that a loop updates in a variable, if nothing else there writes it.
//!
//! ```text
//! before:  do { W_[p] += n; n >>= 1; } while (n != 0);
//! after:   t = W_[p]; do { t += n; n >>= 1; } while (n != 0); W_[p] = t;
//! ```
//!
//! Outer loops come first, so a location is loaded once for a whole nest where it can be. Its stores move to the loop's
//! exits if nothing else in the loop may read it, the loop has no barrier, and a store comes before each exit. Without
//! the last, the pass would make a store that the program does not, and that could undo an interrupt handler's or
//! fault; only a private frame is safe from that. Otherwise the stores stay, at a cycle each.

use smallvec::smallvec;

use super::canonical::{CanonicalLoop, canonical_loops};
use super::effects::LoopEffects;
use super::must_execute::finite_loops;
use crate::ir::{Access, BinaryOp, Block, Builder, Context, Function, Inst, InstData, Op, Size, SsaBuilder};
use crate::middle::opt::analysis::{
    Aliases, Crossing, InsertionPoint, MemoryLocation, Survivors, can_speculate, is_barrier, low_mask,
};
use crate::middle::opt::rule::applied;
use crate::middle::secrets::SecretValues;
use crate::options::tuning;

/// The least number of accesses that an average iteration must be spared, for each variable.
const LEAST_SPARED: f32 = 0.4;

/// A variable shortens the lives of the values that it stands for, so this many fit beyond the spare registers.
const BEYOND_SPARE: i32 = 2;

/// A location at an invariant address, and all of a loop's accesses of it.
struct Promotion {
    accesses: Vec<(Block, Inst)>,
    /// One that can be made before the loop. There is none if the loop only stores.
    load: Option<Inst>,
    sinks_stores: bool,
    spared: f32,
}

/// Gives whether it changed anything.
pub fn promote_scalars(function: &mut Function, context: &Context) -> bool {
    let loops = canonical_loops(function);
    if loops.is_empty() {
        return false;
    }
    let (aliases, secrets) = (Aliases::new(function, context.globals), SecretValues::new(function));
    let (survivors, frequency) = (Survivors::new(function), function.frequencies());
    let (finite, for_size) = (finite_loops(function, &loops), tuning::FOR_SIZE[context.level()]);
    let may_overflow = aliases.may_overflow(function);
    // Each location's variable is named by its first access.
    let (mut variables, mut exit_stores, mut changed) = (SsaBuilder::default(), Vec::new(), false);
    for lp in loops.iter().rev() {
        let effects = LoopEffects::new(function, lp, &aliases);
        if effects.crossing == Crossing::XCall || !effects.keeps_registers {
            continue;
        }
        let (sure, exits) = (lp.sure_to_run(function, &finite), lp.exits(function));
        let has_barrier = effects.insts.iter().any(|&(_, inst)| is_barrier(&function.insts[inst].op));
        let may_sink = !has_barrier && !exits.is_empty() && (!for_size || exits.len() == 1);
        let located = |it: &(Block, Inst)| (*it, aliases.location(function, &function.insts[it.1]));
        let located: Vec<_> = effects.insts.iter().map(located).collect();
        let consider = |location: MemoryLocation| {
            let part = |is_own| located.iter().filter(move |it| (it.1 == Some(location)) == is_own).map(|it| it.0);
            let (accesses, others): (Vec<_>, Vec<_>) = (part(true).collect(), part(false).collect());
            let is_plain = |&(_, inst): &(Block, Inst)| {
                let data = &function.insts[inst];
                let survives = data.args[1..].iter().all(|&stored| survivors.allows(stored, effects.crossing));
                is_plain_access(function, data, &aliases) && !secrets.is_moved_by(data) && survives
            };
            if !accesses.iter().all(is_plain) || effects.writes(&others, location) {
                return None;
            }
            let (stores, loads): (Vec<(Block, Inst)>, Vec<_>) =
                accesses.iter().partition(|it| function.insts[it.1].op.is_store());
            let can_hoist = |&inst: &Inst| {
                let to =
                    InsertionPoint { reaches_it: sure.contains(&inst), block: None, globals: Some(context.globals) };
                can_speculate(function, &function.insts[inst], to)
            };
            let load = loads.iter().map(|it| it.1).find(can_hoist);
            let follows_store = |exit: &(Block, usize)| stores.iter().any(|it| lp.cfg.dominates(it.0, exit.0));
            // A stack check at an exit would come between the stores that stay and those that have moved.
            let is_overtaken = may_overflow && others.iter().any(|it| function.insts[it.1].op.is_store());
            let sinks_stores = may_sink
                && (!is_overtaken || location.in_own_frame().is_some())
                && (exits.iter().all(follows_store) || aliases.is_private(location) && load.is_some())
                && !effects.reads(function, &others, location);
            let spared = if sinks_stores { &accesses } else { &loads };
            let spared = spared.iter().map(|it| lp.share(&frequency, it.0)).sum();
            let can_start = load.is_some() || loads.is_empty();
            (can_start && spared >= LEAST_SPARED).then_some(Promotion { accesses, load, sinks_stores, spared })
        };
        let mut promotions: Vec<_> =
            stored_locations(function, lp, &effects).into_iter().filter_map(consider).collect();
        if promotions.is_empty() {
            continue;
        }
        promotions.sort_by(|a, b| b.spared.total_cmp(&a.spared));
        let spare = lp.spare_registers(function, context.level());
        promotions.truncate(if for_size { spare } else { spare + BEYOND_SPARE }.max(0) as usize);
        let varying = lp.definitions(function);
        for promotion in promotions {
            let mut all = promotion.accesses.iter().map(|&(_, inst)| &function.insts[inst]);
            let Some(model) = all.find(|it| it.op.is_store() && !varying.contains(&it.args[0])).cloned() else {
                continue;
            };
            promote(function, lp, &promotion, &model, &mut variables);
            if promotion.sinks_stores {
                function.lose_stores(aliases.location(function, &model).and_then(MemoryLocation::frame_bytes));
                exit_stores.extend(exits.iter().map(|&exit| (exit, promotion.accesses[0].1, model.clone())));
            }
            changed = true;
        }
    }
    for ((exiting, index), variable, InstData { op, args, span, .. }) in exit_stores {
        applied();
        let operands = [args[0], variables.read(function, exiting, variable)];
        let landing = function.split_edge(exiting, index);
        function.append(landing, op, &operands, 0, span);
    }
    variables.finish(function);
    changed
}

/// The locations that a loop stores to at invariant addresses.
fn stored_locations(function: &Function, lp: &CanonicalLoop, effects: &LoopEffects) -> Vec<MemoryLocation> {
    let (varying, mut locations) = (lp.definitions(function), Vec::new());
    let all = effects.insts.iter().map(|&(_, inst)| &function.insts[inst]);
    for store in all.filter(|inst| inst.op.is_store() && !varying.contains(&inst.args[0])) {
        locations.extend(effects.movable_location(function, store).filter(|it| !locations.contains(it)));
    }
    locations
}

/// `model` is one of the stores, with an invariant address.
fn promote(
    function: &mut Function,
    lp: &CanonicalLoop,
    promotion: &Promotion,
    model: &InstData,
    variables: &mut SsaBuilder<Inst>,
) {
    applied();
    let (variable, access) = (promotion.accesses[0].1, model.op.access().expect("a store is an access"));
    if promotion.load.is_some() {
        let initial =
            Builder::new(function, lp.preheader, model.span, false).emit(Op::Load(access), &model.args[..1], 1);
        variables.define(lp.preheader, variable, initial[0]);
    }
    // A store truncates, so each load becomes a mask. For a word that is a copy, which `clean` removes.
    let mask = function.constant(low_mask(8 * access.size.bytes()));
    for &(block, inst) in &promotion.accesses {
        if function.insts[inst].op.is_load() {
            let args = smallvec![variables.read(function, block, variable), mask];
            (function.insts[inst].op, function.insts[inst].args) = (Op::Binary(BinaryOp::And), args);
        } else {
            variables.define(block, variable, function.insts[inst].args[1]);
            function.blocks[block].insts.retain(|&other| other != inst || !promotion.sinks_stores);
        }
    }
}

/// Whether an access is of ordinary memory, whose value a variable can stand for.
fn is_plain_access(function: &Function, inst: &InstData, aliases: &Aliases) -> bool {
    let is_plain = |access: Access| access == Access::new(access.size, access.offset) && access.size != Size::Double;
    matches!(inst.op, Op::Load(access) | Op::Store(access) if is_plain(access))
        && !inst.exact
        && inst.args[1..].iter().all(|&stored| aliases.can_forward(function, stored))
}
