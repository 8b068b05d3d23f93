//! Instruction scheduling: reorders each stretch between calls so that it takes fewer cycles, spills included.
//!
//! `simulate` prices an order by playing greedy spilling on it. `paper` gives the orders of Stoffelen's push-up and
//! push-down passes, and `search` anneals from the best of them. The winner's evictions, reloads and recomputations are
//! written into the block by `plan`, so that the allocator repeats them. Budgets count moves, never seconds.

mod check;
mod paper;
mod plan;
mod region;
mod search;
mod simulate;
mod solvable;
mod tidy;

pub use check::check;

use rayon::prelude::*;

use crate::backend::mir::Function;
use crate::backend::module_info::ModuleInfo;
use crate::backend::regalloc::NextUses;
use crate::ir::loops::Loops;
use crate::ir::{self};
use crate::options::{Options, tuning};
use region::Region;
use search::Candidate;
use simulate::CYCLE;
use solvable::Solvable;

pub fn schedule(function: &mut Function, source: &ir::Function, module: &ModuleInfo) {
    let ModuleInfo { options, progress, .. } = module;
    let cfg = function.cfg();
    cfg.order.iter().for_each(|&block| tidy::tidy(function, block));
    let loops = Loops::new(&cfg);
    let uses = NextUses::new(function, &cfg, &loops);
    let solvable = Solvable::new(function, &cfg, source.attributes.handles_secrets);
    let regions: Vec<Region> = cfg
        .order
        .iter()
        .flat_map(|&block| region::regions(function, &loops, &uses, &solvable, block, options))
        .collect();
    let starts: Vec<Candidate> = regions.par_iter().map(|region| paper::best_order(region, options.seed)).collect();

    let wishes: Vec<u64> =
        regions.iter().zip(&starts).map(|(region, start)| moves_wanted(region, start, options)).collect();
    let weight = |at: usize| f64::from(function.frequency[regions[at].block]) * f64::from(starts[at].cost.total);
    let total_weight: f64 = (0..regions.len()).filter(|&at| wishes[at] > 0).map(weight).sum();
    let work = with_effort(tuning::SEARCH_WORK[options.level], options);
    let total_wish: u64 = regions.iter().zip(&wishes).map(|(region, wish)| wish * region.steps.len() as u64).sum();
    // If there is not enough for all, the hottest get most.
    let granted = |at: usize| match total_wish <= work {
        true => wishes[at],
        false => wishes[at].min((work as f64 * weight(at) / total_weight) as u64 / regions[at].steps.len() as u64),
    };
    let chains = tuning::SEARCH_RUNS[options.level];
    let budgets: Vec<u64> = (0..regions.len()).map(granted).collect();
    progress.inc_length(
        chains * regions.iter().zip(&budgets).map(|(region, moves)| moves * region.steps.len() as u64).sum::<u64>(),
    );
    let best: Vec<Candidate> = (regions.par_iter().zip(starts).zip(budgets))
        .map(|((region, start), moves)| search::anneal(region, start, moves, chains, options.seed, progress))
        .collect();
    plan::apply(function, &regions, &best);
}

fn moves_wanted(region: &Region, start: &Candidate, options: &Options) -> u64 {
    let (spills, cycles) = (u64::from(start.cost.spills), u64::from(start.cost.total / CYCLE));
    let size = tuning::MOVES_REGION_SIZE[options.level].min(region.steps.len() as u64);
    let for_spills = tuning::MOVES_PER_SPILL[options.level] * spills * spills;
    with_effort(for_spills + tuning::MOVES_PER_CYCLE[options.level] * cycles * size, options)
}

fn with_effort(budget: u64, options: &Options) -> u64 {
    if tuning::SEARCH_IS_LONG[options.level] { budget * u64::from(options.effort) / 100 } else { budget }
}
