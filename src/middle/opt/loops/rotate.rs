//! Moves a loop's test from its top to its bottom, by giving the way in a copy of the header.

use super::{Nest, Shape};
use crate::ir::{Context, Exit, Function};
use crate::middle::opt::copy::Duplicator;
use crate::middle::opt::edit::{body, size};
use crate::middle::opt::rule::applied;
use crate::middle::opt::thread::outcome;
use crate::options::{Level, tuning};

const LARGEST_HEADER: usize = 12;

pub fn rotate_loops(function: &mut Function, context: &Context) -> bool {
    let level = context.level();
    let Some(nest) = Nest::new(function) else { return false };
    let chosen: Vec<Shape> = nest.shapes.iter().copied().filter(|&shape| pays(function, &nest, shape, level)).collect();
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

fn pays(function: &mut Function, nest: &Nest, shape: Shape, level: Level) -> bool {
    let tests_first = matches!(function.blocks[shape.header].terminator.exit, Exit::Branch { .. })
        && nest.leaves_from(function, shape, shape.header)
        && !nest.leaves_from(function, shape, shape.latch);
    // All arms of a dispatch loop already branch straight to its header.
    let dispatches =
        function.successors(shape.header).any(|next| function.blocks[next].terminator.exit == Exit::Switch);
    // For size, the test must vanish from the way in.
    tests_first
        && !dispatches
        && size(function, &[shape.header]) <= LARGEST_HEADER
        && !body(function, shape.header).any(|inst| inst.op.is_call())
        && (!tuning::FOR_SIZE[level]
            || (size(function, &[shape.header]) <= 2 && outcome(function, &nest.cfg, shape.preheader, 0).is_some()))
}
