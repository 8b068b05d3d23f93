//! Instruction scheduling before register allocation: reorders each call-free region to save cycles, spills included.
//!
//! A `plan` for a `region` is an order together with its spills. `heuristics` gives the orders of Stoffelen's push-up
//! and push-down passes, and `greedy` their spills. `search` anneals from the best of them, by `moves` whose prices the
//! `ledger` keeps. `effort` decides how long to search and which results to keep. `advice` writes those into the
//! blocks, so that the allocator repeats them. Budgets count moves, never seconds.
//!
//! Where registers are short, an order shortens live ranges. Where they are not, it groups loads, which then pipeline:
//!
//! ```text
//! a = ldr [p]        2 cycles        a = ldr [p]        2
//! c = add c, a       1               b = ldr [p, #4]    1
//! b = ldr [p, #4]    2               c = add c, a       1
//! c = eor c, b       1               c = eor c, b       1
//! ```

mod advice;
mod check;
mod effort;
mod greedy;
mod heuristics;
mod ledger;
mod local;
mod moves;
mod plan;
mod region;
mod search;
mod supply;

pub use check::check;
pub use effort::Judge;

use rayon::prelude::*;

use crate::backend::mir::Function;
use crate::backend::module_info::ModuleInfo;
use crate::ir;
use effort::Searches;
use plan::Plan;

pub fn schedule(function: &mut Function, source: &ir::Function, module: &ModuleInfo, judge: &Judge) {
    let options = module.options;
    let cfg = function.cfg();
    cfg.order.iter().for_each(|&block| local::reorder(function, block));
    let regions = region::regions(function, &cfg, source.attributes.handles_secrets, options);
    if !regions.is_empty() {
        let starts: Vec<Plan> = regions.par_iter().map(heuristics::best_order).collect();
        *function = Searches { function, regions: &regions, starts: &starts, module }.best(judge);
    }
}
