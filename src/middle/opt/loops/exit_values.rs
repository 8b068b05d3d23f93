//! Exit-value replacement: works out before a loop what a counter will be after it. Also deletes a loop that is
//! sure to end, and was only there to compute that. A delay loop stays.
//!
//! ```text
//! before:  i = 0; k = 0; do { W_[p] = i; i += 1; k += 3; } while (i != n); return (i, k);
//! after:   i = 0; do { W_[p] = i; i += 1; } while (i != n); return (n, 3 * n);
//! ```
//!
//! A value is replaced if the result costs nothing, as a constant or the loop's bound does, or if the loop then has no
//! more use for the counter.

use rustc_hash::FxHashMap;

use super::affine::InductionVariable;
use super::canonical::CanonicalLoop;
use super::trip_count::{ExitTest, counted_loops};
use crate::ir::{Block, Context, Function, Terminator, Value};
use crate::middle::opt::analysis::UseCounts;
use crate::middle::opt::rule::applied;
use crate::options::tuning;

/// A value that is `lead` ahead of an induction variable.
struct Counter<'a> {
    lp: &'a CanonicalLoop,
    test: ExitTest,
    has_one_exit: bool,
    variable: InductionVariable,
    lead: u32,
    /// What it is when the test fails, once something has needed that.
    last: Option<Value>,
}

pub fn replace_exit_values(function: &mut Function, context: &Context) -> bool {
    let loops = counted_loops(function);
    let counted: Vec<(&CanonicalLoop, ExitTest)> = loops.iter().filter_map(|(lp, test)| Some((lp, (*test)?))).collect();
    let Some(cfg) = counted.first().map(|(lp, _)| lp.cfg.clone()) else { return false };
    let mut counters = FxHashMap::default();
    for &(lp, test) in counted.iter().filter(|(_, test)| test.is_countable()) {
        counters.extend(worth_replacing(function, lp, test, tuning::FOR_SIZE[context.level()]));
    }
    // One that has no result to begin with is there to take time.
    let mut uses = function.use_counts(&cfg.order);
    let with_results: Vec<_> = counted.into_iter().filter(|(lp, _)| !leaves_nothing(function, lp, &uses)).collect();
    let mut changed = false;
    if !counters.is_empty() {
        cfg.order.iter().for_each(|&block| changed |= replace_uses(function, block, &mut counters));
        uses = function.use_counts(&cfg.order);
    }
    for (lp, test) in with_results {
        if test.ends && is_idle(function, lp) && leaves_nothing(function, lp, &uses) {
            applied();
            let exit = function.edge(test.block, 1 - test.stay).clone();
            let entry = &mut function.blocks[lp.preheader].terminator;
            (*entry, changed) = (Terminator::goto(exit, entry.span), true);
        }
    }
    changed
}

/// Whether a loop has no effect, one exit, and no further cycle in which it might stay.
fn is_idle(function: &Function, lp: &CanonicalLoop) -> bool {
    let has_effect = lp.insts(function).any(|(_, inst)| function.insts[inst].op.has_effect());
    !has_effect && lp.is_innermost() && lp.is_reducible() && lp.exits(function).len() == 1
}

fn leaves_nothing(function: &Function, lp: &CanonicalLoop, uses: &UseCounts) -> bool {
    let inside = lp.use_counts(function);
    lp.definitions(function).iter().all(|value| uses[*value] == inside.get(value).copied().unwrap_or(0))
}

fn worth_replacing<'a>(
    function: &Function,
    lp: &'a CanonicalLoop,
    test: ExitTest,
    for_size: bool,
) -> Vec<(Value, Counter<'a>)> {
    let (uses, has_one_exit) = (lp.use_counts(function), lp.exits(function).len() == 1);
    // An address in the stack must go on being computed from one, and a plain word from plain words.
    let may_move = |value| !function.attributes.bounded && function.stack_values().is_address(value);
    if test.trip_count.is_none() && (may_move(test.variable.start) || may_move(test.bound)) {
        return Vec::new();
    }
    let may_compute = has_one_exit && !lp.has_cmm_call(function) && (!for_size || is_idle(function, lp));
    let mut counters = Vec::new();
    for &param in &function.blocks[lp.header].params {
        let Some(variable) = lp.induction_variable(function, param) else { continue };
        for (value, lead) in [(param, 0), (variable.next, variable.step)] {
            let is_constant = test.trip_count.is_some() && function.is_immediate(variable.start);
            let is_bound = value == test.tested && test.stops_at_bound() && !may_move(value) && !may_move(test.bound);
            let is_free = is_constant || is_bound && has_one_exit && !for_size;
            if is_free || may_compute && variable.only_counts(function, test.tested, &uses) {
                let last = is_bound.then_some(test.bound);
                counters.push((value, Counter { lp, test, has_one_exit, variable, lead, last }));
            }
        }
    }
    counters
}

fn replace_uses(function: &mut Function, block: Block, counters: &mut FxHashMap<Value, Counter>) -> bool {
    if !function.uses(block).any(|value| counters.contains_key(&value)) {
        return false;
    }
    let mut changed = false;
    let mut replace = |function: &mut Function, value: &mut Value, edge: Option<usize>| {
        if let Some(counter) = counters.get_mut(value).filter(|counter| counter.has_ended(block, edge)) {
            applied();
            (*value, changed) = (counter.last_value(function), true);
        }
    };
    for inst in function.blocks[block].insts.clone() {
        let mut args = function.insts[inst].args.clone();
        args.iter_mut().for_each(|arg| replace(function, arg, None));
        function.insts[inst].args = args;
    }
    let mut terminator = function.blocks[block].terminator.clone();
    terminator.args.iter_mut().for_each(|arg| replace(function, arg, None));
    for (index, edge) in terminator.edges.iter_mut().enumerate() {
        edge.args.iter_mut().for_each(|arg| replace(function, arg, Some(index)));
    }
    function.blocks[block].terminator = terminator;
    changed
}

impl Counter<'_> {
    /// Whether the loop has been left by its test, in a block that uses the counter or on one of its edges.
    fn has_ended(&self, block: Block, edge: Option<usize>) -> bool {
        let (cfg, exit) = (&self.lp.cfg, 1 - self.test.stay);
        if self.lp.contains(block) {
            return block == self.test.block && edge == Some(exit);
        }
        let after = cfg.successors(self.test.block)[exit];
        self.has_one_exit || cfg.predecessors(after).len() == 1 && cfg.dominates(after, block)
    }

    fn last_value(&mut self, function: &mut Function) -> Value {
        *self.last.get_or_insert_with(|| {
            let ir = &mut self.lp.builder(function, self.lp.preheader);
            let trips = self.test.trips(ir);
            let travelled = ir.mul(trips, self.variable.step);
            let after = ir.add(self.variable.start, travelled);
            ir.add(after, self.lead.wrapping_sub(self.variable.step))
        })
    }
}
