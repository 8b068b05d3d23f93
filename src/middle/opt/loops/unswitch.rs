//! Loop unswitching: a branch on an invariant condition moves before the loop, and chooses between two versions of it.
//!
//! ```text
//! before:  do { if (flag) { W_[p] += 1; } else { W_[p] = 0; } p += 4; } while (p != end);
//! after:   if (flag) { do { W_[p] += 1; p += 4; } while (p != end); }
//!          else { do { W_[p] = 0; p += 4; } while (p != end); }
//! ```
//!
//! The cost is the code that both versions keep. Where one arm leaves the loop at once that is next to nothing, so
//! trivial unswitching needs no rule of its own. Selections are left alone, since they may not become branches.

use rustc_hash::FxHashSet;

use super::canonical::{CanonicalLoop, ValueSet, canonical_loops, set_branch};
use crate::ir::{Block, Context, Edge, Exit, Frequencies, Function, InstData, Value, Values};
use crate::middle::opt::analysis::{Crossing, Survivors, has_call, is_cheap_to_speculate, size};
use crate::middle::opt::duplicate::Duplicator;
use crate::middle::opt::edit::keep_edge;
use crate::middle::opt::rule::applied;
use crate::options::tuning;

/// How many instructions deep a condition may be computed inside the loop.
const CONDITION_DEPTH: u32 = 3;

/// How many of a loop's conditions are priced.
const MOST_CONDITIONS: usize = 8;

/// The instructions that one procedure may gain in one round.
const MOST_GROWTH: isize = 600;

/// The comparison and branch that each version loses.
const TEST_SIZE: isize = 2;

pub fn unswitch_loops(function: &mut Function, context: &Context) -> bool {
    let loops = canonical_loops(function);
    if loops.is_empty() {
        return false;
    }
    let (frequency, largest) = (function.frequencies(), tuning::UNSWITCH_GROWTH[context.level()]);
    let (mut duplicator, mut copied, mut total) = (Duplicator::default(), FxHashSet::<Block>::default(), 0);
    let survivors = Survivors::new(function);
    // Outer loops first, where the branch is spared most often.
    for lp in loops.iter().rev() {
        if copied.contains(&lp.header) || total >= MOST_GROWTH {
            continue;
        }
        let varying = lp.definitions(function);
        let Some((condition, growth)) = choose(function, lp, &varying, &frequency, largest) else { continue };
        // An address in the stack changes when the stack moves.
        let crossing = lp.blocks().iter().map(|&block| Crossing::in_block(function, block)).max();
        if !survivors.allows(condition, crossing.unwrap_or_default()) {
            continue;
        }
        applied();
        total += growth.max(0);
        copied.extend(lp.blocks());
        let copy = duplicator.copy(function, lp.blocks());
        function.edge_mut(copy.blocks[&lp.latch], lp.back).target = copy.blocks[&lp.header];
        for &block in lp.blocks() {
            if condition_of(function, block) == Some(condition) {
                keep_edge(function, block, 0);
                keep_edge(function, copy.blocks[&block], 1);
            }
        }
        let (early, entry) = (compute_early(function, lp, condition, &varying), function.edge(lp.preheader, 0).clone());
        let other = Edge::new(copy.blocks[&lp.header], &entry.args);
        set_branch(function, lp.preheader, early, entry, other);
    }
    duplicator.finish(function);
    !copied.is_empty()
}

fn condition_of(function: &Function, block: Block) -> Option<Value> {
    let terminator = &function.blocks[block].terminator;
    matches!(terminator.exit, Exit::Branch { .. }).then(|| terminator.args[0])
}

/// The condition that costs least of those that pay, and the instructions that it would add.
fn choose(
    function: &Function,
    lp: &CanonicalLoop,
    varying: &ValueSet,
    frequency: &Frequencies,
    largest: usize,
) -> Option<(Value, isize)> {
    let branches = lp.blocks().iter().filter_map(|&block| Some((block, condition_of(function, block)?)));
    let invariant = branches.filter(|&(_, condition)| is_invariant(function, condition, varying, CONDITION_DEPTH));
    let candidates: Vec<(Block, Value)> = invariant.take(MOST_CONDITIONS).collect();
    if candidates.is_empty() {
        return None;
    }
    // Beside a call, a branch is too small a part of an iteration to be worth any code.
    let always_calls = lp.blocks().iter().any(|&at| lp.cfg.dominates(at, lp.latch) && has_call(function, at));
    // Each further condition may double both versions again.
    let conditions: ValueSet = candidates.iter().map(|&(_, condition)| condition).collect();
    let allowed = if always_calls { 0 } else { largest >> (conditions.len() - 1).min(2) };
    let whole = size(function, lp.blocks()) as isize;
    let priced = candidates.into_iter().filter_map(|(block, condition)| {
        let [first, second] = [0, 1].map(|edge| version_size(function, lp, condition, edge) as isize - TEST_SIZE);
        let growth = first + second + TEST_SIZE - whole;
        (growth as f32 <= allowed as f32 * lp.share(frequency, block).min(1.0)).then_some((condition, growth))
    });
    priced.min_by_key(|&(_, growth)| growth)
}

/// The size of what can still be reached if each branch on `condition` takes this edge.
fn version_size(function: &Function, lp: &CanonicalLoop, condition: Value, edge: usize) -> usize {
    let mut reached = FxHashSet::from_iter([lp.header]);
    let mut total = 0;
    for &block in lp.blocks() {
        if reached.contains(&block) {
            let is_decided = condition_of(function, block) == Some(condition);
            let taken = function.successors(block).enumerate().filter(|&(index, _)| !is_decided || index == edge);
            reached.extend(taken.map(|(_, target)| target));
            total += size(function, &[block]);
        }
    }
    total
}

fn is_invariant(function: &Function, value: Value, varying: &ValueSet, depth: u32) -> bool {
    let follows = |inst: &InstData| {
        is_cheap_to_speculate(inst) && inst.args.iter().all(|&arg| is_invariant(function, arg, varying, depth - 1))
    };
    !varying.contains(&value) || depth > 0 && function.definition(value).is_some_and(follows)
}

/// Computes a value that `is_invariant` in the preheader.
fn compute_early(function: &mut Function, lp: &CanonicalLoop, value: Value, varying: &ValueSet) -> Value {
    let (true, Some(inst)) = (varying.contains(&value), function.definition(value).cloned()) else { return value };
    let args: Values = inst.args.iter().map(|&arg| compute_early(function, lp, arg, varying)).collect();
    lp.builder(function, lp.preheader).emit(inst.op, &args, 1)[0]
}
