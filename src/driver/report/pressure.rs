//! Register pressure, from the liveness of finished instructions.

use crate::backend::code::{Item, Procedure};
use crate::target::abi::WORD_REGISTERS;
use crate::target::{Cond, Op, Reg};

/// How many registers, other than sp and pc, hold a value that is still needed on either side of each item.
pub fn pressure(procedure: &Procedure) -> Vec<u32> {
    let (items, labels) = (&procedure.items, procedure.label_indices());
    let count = |live: u16| (live & !(Reg::SP.bit() | Reg::PC.bit())).count_ones();
    let (mut live_before, mut pressure) = (vec![0u16; items.len() + 1], vec![0; items.len()]);
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for (index, item) in items.iter().enumerate().rev() {
            let mut live = live_before[index + 1];
            if let Item::Inst(inst) = item {
                let is_certain = inst.cond == Cond::Always;
                if is_certain && inst.leaves() && !matches!(items.get(index + 1), Some(Item::AfterCall)) {
                    live = 0;
                }
                if inst.defs.contains(&Reg::PC) {
                    live |= unread_results(&items[..index]);
                }
                let after = inst.targets().iter().fold(live, |live, label| live | live_before[labels[label]]);
                let destroyed = if let Op::Call(_, kind) | Op::Jump(_, kind) = inst.op { kind.clobbers() } else { 0 };
                let written = if is_certain { set(&inst.defs) | destroyed } else { 0 };
                live = after & !written | set(&inst.uses);
                pressure[index] = count(live).max(count(after | set(&inst.defs)));
            }
            changed |= std::mem::replace(&mut live_before[index], live) != live;
        }
    }
    pressure
}

fn set(registers: &[Reg]) -> u16 {
    registers.iter().fold(0, |set, register| set | register.bit())
}

/// A load of the pc does not name the results that it returns. They are what the code just before sets and never reads.
fn unread_results(before: &[Item]) -> u16 {
    let insts = before.iter().rev().map_while(|item| if let Item::Inst(inst) = item { Some(inst) } else { None });
    let (mut results, mut seen) = (0, !set(&WORD_REGISTERS));
    for inst in insts.take_while(|inst| !inst.leaves() && !matches!(inst.op, Op::Call(..))) {
        results |= set(&inst.defs) & !seen;
        seen |= set(&inst.defs) | set(&inst.uses);
    }
    results
}
