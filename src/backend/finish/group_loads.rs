//! Post-allocation scheduling: groups loads so that they pipeline, and parts an address from the access that awaits it.
//!
//! A load takes two cycles, but one after another load. So spills and reloads, which the scheduler never saw, move:
//!
//! ```text
//! ldr r1, [sp]            ldr r1, [sp]
//! add r0, r0, r1          ldr r2, [sp, #4]
//! ldr r2, [sp, #4]        add r0, r0, r1
//! ```

use std::ops::Range;

use super::graph::{Code, WINDOW};
use super::motion::tolerates;
use crate::backend::mir::Node;
use crate::target::timing::{Timing, Unit};
use crate::target::{Cond, Cpu, Op, Vfp};

pub fn group_loads(code: &mut Code) {
    for &block in &code.order {
        move_for_speed(&mut code.blocks[block].nodes, code.module.options.target.cpu);
    }
}

/// Unlike `motion::commute`, it goes by what selection noted of the accesses, which still holds within a block.
fn commute(a: &Node, b: &Node) -> bool {
    let allows = |own: &Node, other: &Node| own.inst.cond == Cond::Always && tolerates(&own.inst, &other.inst);
    // Only an instruction of the FPU can touch a spill slot there.
    let is_apart = |spill: &Node, other: &Node| {
        let is_move = matches!(spill.inst.op, Op::Vfp(Vfp::FromCore(_) | Vfp::ToCore(_)));
        is_move && spill.inst.memory.spill && !matches!(other.inst.op, Op::Vfp(_))
    };
    allows(a, b) && allows(b, a) && (!a.conflicts_with(b) || is_apart(a, b) || is_apart(b, a))
}

/// Moves each instruction that stalls, or each run of loads, to the nearest place where the block takes fewer cycles.
fn move_for_speed(nodes: &mut [Node], cpu: Cpu) {
    let mut timings: Vec<Timing> = nodes.iter().map(|node| Timing::of(&node.inst, cpu)).collect();
    let exit = nodes.len() - 1;
    for index in 1..exit {
        let cost = |at: usize, before: Option<usize>| timings[at].after(before.map(|before| &timings[before]));
        if cost(index, Some(index - 1)) < 2 || timings[index].unit == Unit::Alu {
            continue;
        }
        let is_load = |at: usize| timings[at].unit == Unit::Load;
        let run_end = (index + 1..exit).find(|&at| !is_load(at) || !is_load(index)).unwrap_or(exit);
        // Exchanging `first..middle` with `middle..end` changes the cost at three joints.
        let gains = |&(first, middle, end): &(usize, usize, usize)| {
            let before = first.checked_sub(1);
            let old = cost(first, before) + cost(middle, Some(middle - 1)) + cost(end, Some(end - 1));
            old > cost(middle, before) + cost(first, Some(end - 1)) + cost(end, Some(middle - 1))
        };
        let passes = |other: usize, moved: &[Node]| moved.iter().all(|node| commute(&nodes[other], node));
        let upwards = |Range { start, end }: Range<usize>| {
            let above = (start.saturating_sub(WINDOW)..start).rev().take_while(|&at| passes(at, &nodes[start..end]));
            above.map(|first| (first, start, end)).find(gains)
        };
        let downwards = |Range { start, end }: Range<usize>| {
            let below = (end..exit.min(end + WINDOW)).take_while(|&at| passes(at, &nodes[start..end]));
            below.map(|last| (start, end, last + 1)).find(gains)
        };
        let mut best = upwards(index..run_end).or_else(|| downwards(index..run_end));
        // Or the instruction before it gets out of the way, or one from below comes between the two.
        best = best.or_else(|| upwards(index - 1..index)).or_else(|| downwards(index - 1..index));
        best = best.or_else(|| (index + 1..exit.min(index + 6)).find_map(|filler| upwards(filler..filler + 1)));
        if let Some((first, middle, end)) = best {
            nodes[first..end].rotate_left(middle - first);
            timings[first..end].rotate_left(middle - first);
        }
    }
}
