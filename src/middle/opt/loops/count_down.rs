//! Replaces an induction variable that only counts iterations by one that counts down to zero. The subtraction sets the
//! flags, so the loop needs neither a comparison nor a register for its bound.
//!
//! ```text
//! before:  if (n != 0) { i = 0; do { ...; i += 1; } while (i < n); }
//! after:   if (n != 0) { k = n; do { ...; k -= 1; } while (k != 0); }
//! ```

use super::nest::LoopNest;
use crate::ir::{Comparison, Context, Function};
use crate::middle::opt::rule::applied;

/// Dead code must have been removed.
pub fn count_down(function: &mut Function, _: &Context) {
    let Some(mut nest) = LoopNest::new(function) else { return };
    let uses = function.use_counts(&nest.cfg.order);
    for shape in nest.shapes.clone() {
        let Some(test) = nest.exit_test(function, shape).filter(|test| test.has_distance) else { continue };
        let condition = function.blocks[shape.latch].terminator.args[0];
        let param = test.variable.param;
        let Some((_, next)) = shape.arguments(function, param) else { continue };
        let is_direct = function.definition(next).is_some_and(|inst| inst.args[0] == param);
        // The three uses are the increment, the test and the back edge.
        let only_counts = is_direct && [param, next].contains(&test.tested) && uses[param] + uses[next] == 3;
        if !only_counts || condition == next || uses[condition] > 1 {
            continue;
        }
        let (start, stride) = nest.append(function, shape, shape.preheader, |ir| match test.trip_count {
            Some(trip_count) => (ir.constant(trip_count), 1),
            None => (test.distance(ir), test.variable.stride()),
        });
        applied();
        let step = function.constant(stride.wrapping_neg());
        let (_, left) = nest.add_variable(function, shape, shape.latch, start, step);
        let comparison = if shape.back == 0 { Comparison::Ne } else { Comparison::Eq };
        let goes_on = nest.append(function, shape, shape.latch, |ir| ir.compare(comparison, left, 0));
        function.blocks[shape.latch].terminator.args[0] = goes_on;
    }
}
