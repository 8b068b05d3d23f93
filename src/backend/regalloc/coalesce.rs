//! Coalescing by recolouring: renames registers after allocation, to remove moves and to allow 16-bit encodings.
//!
//! ```text
//! r2 = add r0, r1         r0 = add r0, r1
//! r0 = copy r2            r0 = copy r0      @ dropped later
//! ```
//!
//! Rounds take turns. In one, the two ends of a move that does nothing are one web, and change together. In the next
//! they may part, so that a move in a cold block can replace one in a hot block, or one move several.

use super::Allocation;
use super::recolour::Recolouring;
use super::webs::{Interference, operands};
use crate::backend::mir::Function;
use crate::options::{Level, tuning};
use crate::target::abi::ALLOCATABLE;
use crate::target::set_of;

pub fn coalesce(function: &Function, allocation: &mut Allocation, level: Level) {
    let mut idle_rounds = 0;
    for round in 0..tuning::COALESCING_ROUNDS[level] {
        let graph = Interference::new(function, allocation, round % 2 == 0, level);
        let allowed = ALLOCATABLE & (set_of(&graph.colour) | !function.callee_saved);
        let mut search = Recolouring::new(graph, allowed, level);
        idle_rounds = if search.improve(round > 0) { 0 } else { idle_rounds + 1 };
        let mut webs = search.graph.mentions.iter();
        for &block in &allocation.cfg.order {
            for (register, &web) in allocation.ops[block].iter_mut().rev().flat_map(operands).zip(&mut webs) {
                *register = search.graph.colour[web as usize];
            }
        }
        if idle_rounds == 2 {
            break;
        }
    }
}
