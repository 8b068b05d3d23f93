//! Instruction scheduling before register allocation: reorders each call-free region to take fewer cycles, spills included.
//!
//! `simulate` prices an order by playing greedy spilling on it. `paper` gives the orders of Stoffelen's push-up and
//! push-down passes, and `search` anneals from the best of them. `plan` writes the winner's evictions, reloads and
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
mod local;
mod paper;
mod plan;
mod region;
mod search;
mod simulate;
mod xor_inversion;

pub use check::check;

use rayon::prelude::*;

use crate::backend::mir::Function;
use crate::backend::module_info::ModuleInfo;
use crate::backend::regalloc::NextUses;
use crate::ir::loops::Loops;
use crate::ir::{self};
use crate::options::{Options, tuning};
use region::Region;
use search::Schedule;
use simulate::CYCLE;
use xor_inversion::Invertible;

pub fn schedule(function: &mut Function, source: &ir::Function, module: &ModuleInfo) {
    let ModuleInfo { options, progress, .. } = module;
    let cfg = function.cfg();
    cfg.order.iter().for_each(|&block| local::reorder(function, block));
    let loops = Loops::new(&cfg);
    let uses = NextUses::new(function, &cfg, &loops);
    let invertible = Invertible::new(function, &cfg, source.attributes.handles_secrets);
    let regions: Vec<Region> = cfg
        .order
        .iter()
        .flat_map(|&block| region::regions(function, &loops, &uses, &invertible, block, options))
        .collect();
    let starts: Vec<Schedule> = regions.par_iter().map(|region| paper::best_order(region, options.seed)).collect();

    let wishes: Vec<u64> =
        regions.iter().zip(&starts).map(|(region, start)| moves_wanted(region, start, options)).collect();
    let weight = |at: usize| f64::from(function.frequency[regions[at].block]) * f64::from(starts[at].cost.total);
    let total_weight: f64 = (0..regions.len()).filter(|&at| wishes[at] > 0).map(weight).sum();
    let work = with_effort(tuning::SEARCH_WORK[options.level], options);
    let total_wish: u64 = regions.iter().zip(&wishes).map(|(region, wish)| wish * region.insts.len() as u64).sum();
    // If there is not enough for all, the hottest get most.
    let granted = |at: usize| match total_wish <= work {
        true => wishes[at],
        false => wishes[at].min((work as f64 * weight(at) / total_weight) as u64 / regions[at].insts.len() as u64),
    };
    let chains = tuning::SEARCH_RUNS[options.level];
    let budgets: Vec<u64> = (0..regions.len()).map(granted).collect();
    progress.inc_length(
        chains * regions.iter().zip(&budgets).map(|(region, moves)| moves * region.insts.len() as u64).sum::<u64>(),
    );
    let best: Vec<Schedule> = (regions.par_iter().zip(starts).zip(budgets))
        .map(|((region, start), moves)| search::anneal(region, start, moves, chains, options.seed, progress))
        .collect();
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
