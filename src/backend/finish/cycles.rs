//! The modelled cycles of one run of a finished procedure, if its blocks run as often as is expected of them.

use cranelift_entity::SecondaryMap;

use super::graph::Code;
use super::motion::live_after_each;
use crate::backend::code::NARROW;
use crate::ir::{Block, Loop};
use crate::target::timing::Timing;
use crate::target::{Cond, Cpu, Inst, Op};

#[derive(Clone)]
pub struct Cycles {
    /// Of one run of each block.
    pub by_block: SecondaryMap<Block, u32>,
    total: f64,
    /// The part of the total that is spent in each loop, with those inside it.
    by_loop: SecondaryMap<Loop, f64>,
}

impl Cycles {
    /// A loop may run far more often than is expected, so nothing outside it makes up for slowing it.
    pub fn is_better_than(&self, other: &Self) -> bool {
        self.total < other.total && self.by_loop.iter().all(|(id, &cycles)| cycles <= other.by_loop[id])
    }
}

/// The blocks must be laid out.
pub fn cycles(code: &Code) -> Cycles {
    let (cpu, loops) = (code.module.options.target.cpu, code.source.loops());
    // A wipe takes a cycle for each word of the frame.
    let wiped =
        if code.source.attributes.wipes { code.procedure.machine_frame - code.procedure.saved_bytes } else { 0 };
    let mut cycles =
        Cycles { by_block: SecondaryMap::new(), total: f64::from(wiped / 4), by_loop: SecondaryMap::new() };
    for (index, &block) in code.order.iter().enumerate() {
        let (data, next) = (&code.blocks[block], code.order.get(index + 1));
        let insts = data.nodes.iter().zip(live_after_each(&data.nodes, 0)).map(|(node, live)| (&node.inst, live.flags));
        let falls_through = matches!(data.edges[..], [(target, _)] if Some(&target) == next);
        cycles.by_block[block] = straight_cycles(insts, cpu) - u32::from(falls_through);
        let taken = data.edges.iter().filter(|(target, _)| Some(target) != next).map(|&(_, weight)| f64::from(weight));
        let spent = f64::from(code.frequency[block]) * f64::from(cycles.by_block[block]) + taken.sum::<f64>();
        cycles.total += spent;
        loops.around(block).for_each(|id| cycles.by_loop[id] += spent);
    }
    cycles
}

/// Of instructions that run one after another, each given with whether the flags are live after it.
pub fn straight_cycles<'a>(insts: impl IntoIterator<Item = (&'a Inst, bool)>, cpu: Cpu) -> u32 {
    const LONGEST_IT_BLOCK: u32 = 4;
    let (mut cycles, mut before, mut is_narrow, mut predicated) = (0, None, true, 0);
    for (inst, flags_are_live) in insts {
        let timing = Timing::of(inst, cpu);
        if timing.cycles == 0 {
            continue;
        }
        let is_predicated = inst.cond != Cond::Always && !matches!(inst.op, Op::Branch(_));
        // An `it` takes a cycle after a wide instruction.
        let starts_block = is_predicated && predicated % LONGEST_IT_BLOCK == 0;
        cycles += timing.after(before.as_ref().filter(|_| !starts_block)) + u32::from(starts_block && !is_narrow);
        predicated = if is_predicated { predicated + 1 } else { 0 };
        (before, is_narrow) = (Some(timing), inst.bytes(flags_are_live) == NARROW);
    }
    cycles
}
