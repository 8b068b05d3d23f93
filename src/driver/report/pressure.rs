//! Register pressure, from the liveness of finished instructions.

use crate::backend::code::{Action, ControlFlow, Item, LiveRegisters, Procedure};
use crate::ir::Block;
use crate::target::abi::{ALLOCATABLE, WORD_REGISTERS};
use crate::target::{Cond, Op, Reg, set_of};

/// How many registers, other than sp and pc, hold a value that is still needed on either side of each item.
pub fn pressure(procedure: &Procedure) -> Vec<u32> {
    // To the solver, each item is a block.
    let (items, flow) = (&procedure.items, ControlFlow::new(procedure));
    let order: Vec<Block> = (0..items.len() as u32).map(Block::from_u32).collect();
    let mut successors: Vec<Vec<Block>> = (1..=items.len() as u32).map(|next| vec![Block::from_u32(next)]).collect();
    let (mut effects, mut results) = (vec![(0, 0); items.len()], vec![0; items.len()]);
    for (index, inst, action) in procedure.actions(0..items.len()) {
        let transfer = if let Action::Transfer(transfer) = action { Some(transfer) } else { None };
        effects[index].0 = set_of(&inst.uses);
        if inst.cond == Cond::Always {
            effects[index].1 = set_of(&inst.defs) | transfer.map_or(0, |transfer| transfer.kind.clobbers());
            if inst.leaves() && !transfer.is_some_and(|transfer| transfer.is_call) {
                successors[index].clear();
            }
        }
        successors[index].extend(flow.targets(inst).map(|target| order[flow.starts[target]]));
        if inst.defs.contains(&Reg::PC) {
            results[index] = unread_results(&items[..index]);
        }
    }
    let at = |item: Block| item.as_u32() as usize;
    let live = LiveRegisters::new(
        &order,
        |item| successors[at(item)].clone(),
        |item| [effects[at(item)]],
        |item| results[at(item)],
    );
    let count = |live: u16| (live & ALLOCATABLE).count_ones();
    let around = |item: Block| {
        Some(count(live.live_in[item]).max(count(live.live_out[item] | set_of(&items[at(item)].inst()?.defs))))
    };
    order.iter().map(|&item| around(item).unwrap_or(0)).collect()
}

/// A load of the pc does not name the results that it returns. They are what the code just before sets and never reads.
fn unread_results(before: &[Item]) -> u16 {
    let insts = before.iter().rev().map_while(Item::inst);
    let (mut results, mut seen) = (0, !set_of(&WORD_REGISTERS));
    for inst in insts.take_while(|inst| !inst.leaves() && !matches!(inst.op, Op::Call(..))) {
        results |= set_of(&inst.defs) & !seen;
        seen |= set_of(&inst.defs) | set_of(&inst.uses);
    }
    results
}
