//! Loop rotation: moves a loop's test from its top to its bottom, by giving the way in a copy of the header. An iteration
//! then takes one branch rather than two, and the body is sure to run once the loop is entered.
//!
//! ```text
//! before:  while (p < n) { W_[p] = 0; p += 4; }
//! after:   if (p < n) { do { W_[p] = 0; p += 4; } while (p < n); }
//! ```

use super::nest::{LoopNest, LoopShape};
use crate::ir::{Context, Exit, Function};
use crate::middle::opt::analysis::{has_call, size};
use crate::middle::opt::duplicate::Duplicator;
use crate::middle::opt::jump_threading::decided_exit;
use crate::middle::opt::rule::applied;
use crate::options::{Level, tuning};

const LARGEST_HEADER: usize = 12;

/// Gives whether it rotated any.
pub fn rotate_loops(function: &mut Function, context: &Context) -> bool {
    let Some(nest) = LoopNest::new(function) else { return false };
    let mut chosen = nest.shapes.clone();
    chosen.retain(|&shape| pays(function, &nest, shape, context.level()));
    // A block of its own for the new header, which might otherwise be an inner loop's too.
    for shape in &chosen {
        let inward = function.successors(shape.header).position(|next| nest.contains(*shape, next));
        function.split_edge(shape.header, inward.expect("a header leads into its loop"));
    }
    let mut duplicator = Duplicator::default();
    for shape in &chosen {
        applied();
        duplicator.copy_target(function, shape.preheader, 0);
    }
    duplicator.finish(function);
    !chosen.is_empty()
}

fn pays(function: &mut Function, nest: &LoopNest, shape: LoopShape, level: Level) -> bool {
    let tests_first = matches!(function.blocks[shape.header].terminator.exit, Exit::Branch { .. })
        && nest.is_exiting(function, shape, shape.header)
        && !nest.is_exiting(function, shape, shape.latch);
    // All arms of a dispatch loop already branch straight to its header.
    let dispatches =
        function.successors(shape.header).any(|next| function.blocks[next].terminator.exit == Exit::Switch);
    // For size, the test must vanish from the way in.
    tests_first
        && !dispatches
        && size(function, &[shape.header]) <= LARGEST_HEADER
        && !has_call(function, shape.header)
        && (!tuning::FOR_SIZE[level]
            || (size(function, &[shape.header]) <= 2
                && decided_exit(function, &nest.cfg, shape.preheader, 0).is_some()))
}
