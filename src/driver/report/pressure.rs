//! Register pressure, from the liveness of finished instructions.

use cranelift_entity::{EntityRef, PrimaryMap, SecondaryMap};

use crate::backend::code::{Action, ControlFlow, Item, LiveRegisters, Procedure};
use crate::ir::Block;
use crate::target::abi::{ALLOCATABLE, WORD_REGISTERS};
use crate::target::{Cond, Inst, Op, Reg, set_of};

/// How many registers, other than sp and pc, hold a value that is still needed on either side of each item.
pub fn pressure(procedure: &Procedure) -> Vec<u32> {
    let (items, flow) = (&procedure.items, ControlFlow::new(procedure));
    // To the solver, each item is a block.
    let order: Vec<Block> = (0..items.len()).map(Block::new).collect();
    let mut successors: PrimaryMap<Block, _> = (1..=items.len()).map(|next| vec![Block::new(next)]).collect();
    let (mut effects, mut results) = (SecondaryMap::<Block, (u16, u16)>::new(), SecondaryMap::new());
    for (index, inst, action) in procedure.actions(0..items.len()) {
        let (item, is_certain) = (order[index], inst.cond == Cond::Always);
        let (is_call, clobbers) = match action {
            Action::CallOrJump(transfer) => (transfer.is_call, transfer.kind.clobbers()),
            _ => (false, 0),
        };
        effects[item] = (set_of(&inst.uses), if is_certain { set_of(&inst.defs) | clobbers } else { 0 });
        if is_certain && inst.leaves() && !is_call {
            successors[item].clear();
        }
        successors[item].extend(flow.targets(inst).map(|target| order[flow.starts[target]]));
        if inst.defs.contains(&Reg::PC) {
            results[item] = unread_results(&items[..index]);
        }
    }
    let live = LiveRegisters::new(&order, |at| successors[at].clone(), |at| [effects[at]], |at| results[at]);
    let count = |live: u16| (live & ALLOCATABLE).count_ones();
    let around = |at: Block, inst: &Inst| count(live.live_in[at]).max(count(live.live_out[at] | set_of(&inst.defs)));
    order.iter().zip(items).map(|(&at, item)| item.inst().map_or(0, |inst| around(at, inst))).collect()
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
