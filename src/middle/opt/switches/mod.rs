//! Rebuilds the trees of tests that compare one value with constants, whether they were written as a `switch` or as a
//! chain of `if`s.
//!
//! ```text
//! before:  if (c >= 48 && c <= 57) { ... }
//! after:   if (c - 48 <= 9) { ... }
//!
//! before:  if (c == 9 || c == 10 || c == 13 || c == 32) { ... }        c is a byte
//! after:   if (%lt(0xc8000100 << (c - 9), 0)) { ... }
//! ```
//!
//! `tree` finds where each value of the operand's range leads, and what the present tests cost. `plan` finds the
//! cheapest mix of comparisons, bit tests, jump tables and look-up tables, and `build` puts it in if it is clearly
//! better.

mod build;
mod plan;
mod tree;

use rayon::prelude::*;

use self::plan::{Plan, Prices, cheapest_plan};
use self::tree::{Tree, find_trees};
use super::clean::clean;
use crate::ir::{Context, Function, Module};
use crate::options::{Level, Options};

/// The share of a tree's cost that a plan must save. The order of the source's tests may know what is common.
const LEAST_GAIN: f32 = 0.08;

pub fn rebuild_switches(module: &mut Module, options: &Options) {
    // A table would be in flash, which a procedure with a section of its own may have to do without.
    let plans_for = |function: &Function| match module.globals.code_sections.contains_key(&function.symbol) {
        true => Vec::new(),
        false => better_plans(function, options.level),
    };
    let plans: Vec<_> = module.functions.par_iter().map(plans_for).collect();
    for (function, plans) in module.functions.iter_mut().zip(&plans) {
        plans.iter().for_each(|(tree, plan)| build::replace(function, &mut module.globals, tree, plan));
    }
    let context = Context { globals: &module.globals, options };
    let changed = module.functions.par_iter_mut().zip(plans).filter(|(_, plans)| !plans.is_empty());
    changed.for_each(|(function, _)| clean(function, &context));
}

fn better_plans(function: &Function, level: Level) -> Vec<(Tree, Plan)> {
    let better = |tree: Tree| {
        let prices = Prices::new(function, &tree, level);
        let (cost, plan) = cheapest_plan(function, &tree, &prices)?;
        (cost < prices.of_tree(&tree) * (1.0 - LEAST_GAIN)).then_some((tree, plan))
    };
    find_trees(function, level).into_iter().filter_map(better).collect()
}
