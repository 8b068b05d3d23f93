//! Full unrolling, of loops that make only a few iterations.
//!
//! ```text
//! before:  for (i = 0; i < 3; i += 1) { W_[p + 4 * i] = i; }
//! after:   W_[p] = 0; W_[p + 4] = 1; W_[p + 8] = 2;
//! ```
//!
//! `simulation` gives the number of iterations and the size that is left once they are cleaned. The more folds, the
//! larger that may be. A loop with only a maximum trip count keeps its tests. A loop that holds others is unrolled if
//! enough folds, as when the inner ones gain constant trip counts; they have their turn in the next round.

use rustc_hash::{FxHashMap, FxHashSet};

use super::chains::Unroller;
use super::simulation::{Simulation, Unrolled};
use super::trip_count::counted_loops;
use crate::ir::{Context, Edge, Function};
use crate::middle::opt::analysis::{has_call, size};
use crate::middle::opt::duplicate::Duplicator;
use crate::middle::opt::edit::keep_edge;
use crate::middle::opt::rule::applied;
use crate::options::{Level, tuning};

/// The instructions that one procedure may gain in one round, counted before they are cleaned.
const MOST_GROWTH: usize = 4000;

/// How many times the usual size a loop may come to if much folds, and the size that each spared cycle pays for.
const MOST_BOOST: usize = 3;
const SIZE_PER_CYCLE: usize = 6;

/// A loop that is short of registers must have each value in one place at its back edge, which costs a store, a
/// load and a move for each of the first few.
const SPILL_CYCLES: usize = 4;
const MOST_SPILLS: usize = 4;

/// What sets a loop up and counts it: a start, a step, a comparison and a branch.
const OVERHEAD: usize = 4;

/// The highest maximum trip count for which a loop is unrolled though every copy keeps its test.
const MOST_TESTED_TRIPS: u32 = 4;

pub fn unroll_fully(function: &mut Function, context: &Context) -> bool {
    let (level, loops) = (context.level(), counted_loops(function));
    if loops.is_empty() {
        return false;
    }
    let by_header: FxHashMap<_, _> = loops.iter().map(|(lp, test)| (lp.header, (lp, *test))).collect();
    let (stack, largest) = (function.stack_values(), (MOST_BOOST * tuning::FULL_UNROLL_SIZE[level]).max(8 * OVERHEAD));
    let (mut chosen, mut headers, mut growth) = (Vec::new(), FxHashSet::default(), 0);
    for (lp, test) in &loops {
        if !lp.is_reducible() || lp.blocks().iter().any(|block| headers.contains(block)) {
            continue;
        }
        let simulation =
            Simulation { function, globals: context.globals, stack: &stack, lp, test: *test, loops: &by_header };
        let Some(unrolled) = simulation.run(tuning::FULL_UNROLL_TRIP_COUNT[level], largest) else { continue };
        let keeps_tests = test.is_some_and(|it| it.trip_count.is_none() && it.most_trips == Some(unrolled.trips));
        let is_plain = lp.is_innermost() && !lp.blocks().iter().any(|&block| has_call(function, block));
        let shortage = || if is_plain { (-lp.spare_registers(function, level)).max(0) as usize } else { 0 };
        let copied = (unrolled.trips as usize - 1) * size(function, lp.blocks());
        let fits = growth + copied <= MOST_GROWTH && (!keeps_tests || unrolled.trips <= MOST_TESTED_TRIPS);
        if unrolled.trips == 1 || fits && pays(&unrolled, is_plain && !keeps_tests, shortage(), level) {
            growth += copied;
            headers.insert(lp.header);
            chosen.push((lp, unrolled.trips, test.filter(|test| test.trip_count >= Some(unrolled.trips))));
        }
    }

    let mut duplicator = Duplicator::default();
    for &(lp, trips, passed) in &chosen {
        applied();
        let mut unroller = Unroller { function, duplicator: &mut duplicator, lp };
        let chain = unroller.chain(trips, passed);
        unroller.enter_at(chain.entry);
        // The last back edge is never taken, though the clean-up might be unable to see that.
        let ((latch, back), unreachable) = (chain.onward, function.add_block());
        *function.edge_mut(latch, back) = Edge::to(unreachable);
        if let Some(test) = passed.filter(|test| test.trip_count == Some(trips)) {
            keep_edge(function, chain.last.blocks[&test.block], 1 - test.stay);
        }
    }
    duplicator.finish(function);
    !chosen.is_empty()
}

/// In a loop that is not `plain`, the counting takes little of the time or stays, so folding must give the gain.
fn pays(unrolled: &Unrolled, is_plain: bool, shortage: usize, level: Level) -> bool {
    let &Unrolled { trips, size, savings } = unrolled;
    let (usual, rolled) = (tuning::FULL_UNROLL_SIZE[level], (size + savings) / trips as usize + OVERHEAD);
    let spills = SPILL_CYCLES * shortage.min(MOST_SPILLS) * trips as usize;
    let allowed = if is_plain { usual } else { usual / 4 } + SIZE_PER_CYCLE * (savings + spills);
    size < rolled || size <= allowed.min(MOST_BOOST * usual)
}
