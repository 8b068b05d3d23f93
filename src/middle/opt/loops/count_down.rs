//! Replaces an induction variable that only counts iterations by one that counts down to zero. The subtraction sets the
//! flags, so the loop needs neither a comparison nor a register for its bound.
//!
//! ```text
//! before:  if (n != 0) { i = 0; do { ...; i += 1; } while (i < n); }
//! after:   if (n != 0) { k = n; do { ...; k -= 1; } while (k != 0); }
//! ```

use super::affine::InductionVariable;
use super::canonical::canonical_loops;
use crate::ir::{Comparison, Context, Function};
use crate::middle::opt::rule::applied;

/// Dead code must have been removed.
pub fn count_down(function: &mut Function, _: &Context) {
    let loops = canonical_loops(function);
    let Some(uses) = loops.first().map(|lp| function.use_counts(&lp.cfg.order)) else { return };
    for lp in &loops {
        let Some(test) = lp.exit_test(function).filter(|test| test.has_distance) else { continue };
        let condition = function.blocks[lp.latch].terminator.args[0];
        let InductionVariable { param, next, .. } = test.variable;
        let is_direct = function.definition(next).is_some_and(|inst| inst.args[0] == param);
        // The three uses are the increment, the test and the back edge.
        let only_counts = is_direct && [param, next].contains(&test.tested) && uses[param] + uses[next] == 3;
        if !only_counts || condition == next || uses[condition] > 1 {
            continue;
        }
        let (start, stride) = match test.trip_count {
            Some(trip_count) => (function.constant(trip_count), 1),
            None => (test.distance(&mut lp.builder(function, lp.preheader)), test.variable.stride()),
        };
        applied();
        let step = function.constant(stride.wrapping_neg());
        let (_, left) = lp.add_variable(function, lp.latch, start, step);
        let comparison = if lp.back == 0 { Comparison::Ne } else { Comparison::Eq };
        function.blocks[lp.latch].terminator.args[0] = lp.builder(function, lp.latch).compare(comparison, left, 0);
    }
}
