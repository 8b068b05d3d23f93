//! Replaces an induction variable that only counts iterations by one that counts down to zero. The subtraction sets the
//! flags, so the loop needs neither a comparison nor a register for its bound.
//!
//! ```text
//! before:  if (n != 0) { i = 0; do { ...; i += 1; } while (i < n); }
//! after:   if (n != 0) { k = n; do { ...; k -= 1; } while (k != 0); }
//! ```

use super::affine::InductionVariable;
use super::trip_count::counted_loops;
use crate::ir::{Comparison, Context, Function};
use crate::middle::opt::rule::applied;
use crate::options::tuning;

/// Dead code must have been removed.
pub fn count_down(function: &mut Function, context: &Context) -> bool {
    let loops = counted_loops(function);
    let Some(uses) = loops.first().map(|(lp, _)| function.use_counts(&lp.cfg.order)) else { return false };
    let (stack, mut changed) = (function.stack_values(), false);
    for (lp, test) in loops {
        let Some(test) = test else { continue };
        let condition = function.blocks[test.block].terminator.args[0];
        let InductionVariable { param, start, next, .. } = test.variable;
        // The three uses are the step, the test and the back edge.
        let is_private = uses[param] + uses[next] == 3 && uses[condition] == 1 && [param, next].contains(&test.tested);
        let is_done =
            test.tested == next && function.as_constant(test.bound) == Some(0) && test.comparison == Comparison::Ne;
        // A distance between the stack and anything else would not survive a move of the stack.
        let may_go_stale = stack.is_address(start) != stack.is_address(test.bound) && lp.has_cmm_call(function);
        if !is_private
            || is_done
            || may_go_stale
            || !test.variable.only_counts(function, test.tested, &lp.use_counts(function))
        {
            continue;
        }
        // A test against an immediate is as short as what would compute the count.
        let is_dear = tuning::FOR_SIZE[context.level()] && function.is_immediate(test.bound);
        let ir = &mut lp.builder(function, lp.preheader);
        let (count, stride) = match test.trip_count {
            Some(trip_count) => (ir.constant(trip_count), 1),
            None if is_dear => continue,
            None if test.stops_at_bound() => (test.distance(ir), test.variable.stride()),
            None if test.ends && test.is_countable() && !tuning::FOR_SIZE[context.level()] => (test.trips(ir), 1),
            None => continue,
        };
        applied();
        let (step, zero) = (function.constant(stride.wrapping_neg()), function.constant(0));
        let (_, left) = lp.add_variable(function, test.block, count, step);
        lp.set_test(function, (test.block, test.stay), (Comparison::Ne, left, zero));
        changed = true;
    }
    changed
}
