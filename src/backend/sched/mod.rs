//! Instruction scheduling before register allocation: reorders each call-free region to save cycles, spills included.
//!
//! `simulate` prices an order by playing greedy spilling on it. `heuristics` gives the orders of Stoffelen's push-up
//! and push-down passes, and `search` anneals from the best of them. `plan` writes the winner's evictions, reloads and
//! rematerialisations into the block, so that the allocator repeats them. Budgets count moves, never seconds.
//!
//! Where registers are short, an order shortens live ranges. Where they are not, it groups loads, which then pipeline:
//!
//! ```text
//! a = ldr [p]        2 cycles        a = ldr [p]        2
//! c = add c, a       1               b = ldr [p, #4]    1
//! b = ldr [p, #4]    2               c = add c, a       1
//! c = eor c, b       1               c = eor c, b       1
//! ```

mod check;
mod heuristics;
mod local;
mod plan;
mod region;
mod search;
mod simulate;
mod spread;

pub use check::check;

use rayon::prelude::*;

use crate::backend::mir::Function;
use crate::backend::module_info::ModuleInfo;
use crate::ir;
use crate::options::{Options, tuning};
use region::Region;
use search::Schedule;
use simulate::CYCLE;

pub fn schedule(function: &mut Function, source: &ir::Function, module: &ModuleInfo) {
    let ModuleInfo { options, progress, .. } = module;
    let cfg = function.cfg();
    cfg.order.iter().for_each(|&block| local::reorder(function, block));
    let regions = region::regions(function, &cfg, source.attributes.handles_secrets, options);
    let starts: Vec<Schedule> = regions.par_iter().map(|region| heuristics::best_order(region, options.seed)).collect();

    let all = || 0..regions.len();
    let size = |at: usize| regions[at].insts.len() as u64;
    let work_of = |moves: &[u64]| all().map(|at| moves[at] * size(at)).sum::<u64>();
    let wishes: Vec<u64> = all().map(|at| moves_wanted(&regions[at], &starts[at], options)).collect();
    let weight = |at: usize| f64::from(function.frequency[regions[at].block]) * f64::from(starts[at].cost.total);
    let total_weight: f64 = all().filter(|&at| wishes[at] > 0).map(weight).sum();
    let work = with_effort(tuning::SEARCH_WORK[options.level], options);
    // If there is not enough for all, the hottest get most.
    let share = |at: usize| wishes[at].min((work as f64 * weight(at) / total_weight) as u64 / size(at));
    let budgets: Vec<u64> = if work_of(&wishes) <= work { wishes } else { all().map(share).collect() };
    progress.inc_length(tuning::SEARCH_RUNS[options.level] * work_of(&budgets));
    let anneal = |(region, start, moves)| search::anneal(region, start, moves, options, progress);
    let best: Vec<Schedule> = (&regions, starts, budgets).into_par_iter().map(anneal).collect();
    plan::apply(function, &regions, &best);
}

fn moves_wanted(region: &Region, start: &Schedule, options: &Options) -> u64 {
    let (spills, cycles) = (u64::from(start.cost.spills), u64::from(start.cost.total / CYCLE));
    let size = tuning::MOVES_REGION_SIZE[options.level].min(region.insts.len() as u64);
    let for_spills = tuning::MOVES_PER_SPILL[options.level] * spills * spills;
    with_effort(for_spills + tuning::MOVES_PER_CYCLE[options.level] * cycles * size, options)
}

fn with_effort(budget: u64, options: &Options) -> u64 {
    if tuning::SEARCH_IS_LONG[options.level] { budget * u64::from(options.effort) / 100 } else { budget }
}
