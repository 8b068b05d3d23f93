//! Loop rotation: moves a loop's test from its top to its bottom, by giving the way in a copy of the header. An
//! iteration then takes one branch rather than two, and the body is sure to run once the loop is entered.
//!
//! ```text
//! before:  while (p < n) { W_[p] = 0; p += 4; }
//! after:   if (p < n) { do { W_[p] = 0; p += 4; } while (p < n); }
//! ```

use super::canonical::{CanonicalLoop, canonical_loops};
use crate::ir::{Context, Exit, Function};
use crate::middle::opt::analysis::{has_call, size};
use crate::middle::opt::duplicate::Duplicator;
use crate::middle::opt::jump_threading::decided_exit;
use crate::middle::opt::rule::applied;
use crate::options::{Level, tuning};

pub fn rotate_loops(function: &mut Function, context: &Context) -> bool {
    let mut chosen = canonical_loops(function);
    chosen.retain(|lp| pays(function, lp, context.level()));
    // A block of its own for the new header, which might otherwise be an inner loop's too.
    for lp in &chosen {
        let inward = function.successors(lp.header).position(|next| lp.contains(next));
        function.split_edge(lp.header, inward.expect("a header leads into its loop"));
    }
    let mut duplicator = Duplicator::default();
    for lp in &chosen {
        applied();
        duplicator.copy_target(function, lp.preheader, 0);
    }
    duplicator.finish(function);
    !chosen.is_empty()
}

fn pays(function: &mut Function, lp: &CanonicalLoop, level: Level) -> bool {
    let tests_first = matches!(function.blocks[lp.header].terminator.exit, Exit::Branch { .. })
        && lp.is_exiting(function, lp.header)
        && !lp.is_exiting(function, lp.latch);
    // All arms of a dispatch loop already branch straight to its header.
    let dispatches = function.successors(lp.header).any(|next| function.blocks[next].terminator.exit == Exit::Switch);
    let size = size(function, &[lp.header]);
    let is_possible =
        tests_first && !dispatches && size <= tuning::ROTATED_HEADER[level] && !has_call(function, lp.header);
    // For size, the test must vanish from the way in.
    is_possible && (!tuning::FOR_SIZE[level] || decided_exit(function, &lp.cfg, lp.preheader, 0).is_some())
}
