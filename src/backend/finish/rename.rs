//! Register renaming: gives a value that lives within one block the free register with which its code is shortest.
//!
//! The allocator chose before it knew which registers the frame would save and which copies would go. A copy from or
//! to the value goes if both ends get one register. For size, ties go to the lowest register, so that code which does
//! the same tends to look the same, and can be shared.
//!
//! ```text
//! ldr.w r10, [r0, #4]         ldr r1, [r0, #4]
//! ldr.w r3, [r10]             ldr r1, [r1]
//! mov r1, r3
//! ```

use super::graph::{Code, WINDOW};
use super::motion::{Live, has_free_operands, live_after_each};
use crate::backend::code::NARROW;
use crate::backend::mir::Node;
use crate::ir::Convention;
use crate::options::tuning;
use crate::target::abi::ALLOCATABLE;
use crate::target::{Cond, Flags, Inst, LOW_REGISTERS, Op, Operand, Reg, registers, set_of};

pub fn rename_registers(code: &mut Code) {
    if code.source.attributes.handles_secrets {
        return;
    }
    // A debugger finds a Cmm frame by r7, even where nothing else needs it.
    let usable = ALLOCATABLE & if code.source.convention == Convention::Cmm { !Reg::CMM_SP.bit() } else { !0 };
    let (live_out, prefers_lowest) = (code.live_registers().live_out, tuning::FOR_SIZE[code.level()]);
    for &block in &code.order {
        let nodes = &mut code.blocks[block].nodes;
        let mut live = live_after_each(nodes, live_out[block]);
        for start in 0..nodes.len() {
            rename(&mut nodes[start..], &mut live[start..], usable, prefers_lowest);
        }
        nodes.retain(|node| !is_idle_copy(&node.inst));
    }
}

fn is_idle_copy(inst: &Inst) -> bool {
    inst.op == Op::Mov(Operand::Reg) && inst.defs == inst.uses && inst.flags != Flags::Set
}

/// The index of the last reader of what the first node defines, if every reader could take another register.
fn last_reader(nodes: &[Node], live: &[Live], register: Reg) -> Option<usize> {
    for (index, Node { inst, .. }) in nodes.iter().enumerate().take(WINDOW).skip(1) {
        let is_written = inst.writes() & register.bit() != 0;
        if inst.reads() & register.bit() != 0 && (!has_free_operands(inst) || is_written && inst.cond != Cond::Always) {
            return None;
        }
        if is_written || !live[index].has(register) {
            return Some(index);
        }
    }
    None
}

fn rename(nodes: &mut [Node], live: &mut [Live], usable: u16, prefers_lowest: bool) {
    let first = &nodes[0].inst;
    let &[old] = &first.defs[..] else { return };
    if old.bit() & usable == 0 || first.cond != Cond::Always || !has_free_operands(first) || !live[0].has(old) {
        return;
    }
    let Some(last) = last_reader(nodes, live, old) else { return };
    let involved: Vec<usize> = (0..=last).filter(|&at| at == 0 || nodes[at].inst.uses.contains(&old)).collect();
    let copies = involved.iter().map(|&at| &nodes[at].inst).filter(|inst| inst.op == Op::Mov(Operand::Reg));
    let partners = copies.fold(0, |set, copy| set | set_of(&copy.defs) | set_of(&copy.uses));
    let is_short = |&at: &usize| nodes[at].inst.bytes(live[at].flags) == NARROW;
    if !prefers_lowest && partners == 0 && involved.iter().all(is_short) {
        return;
    }
    let busy = (0..last).fold(0, |set, at| set | live[at].registers | nodes[at].inst.writes());
    let renamed = |at: usize, new: Reg| {
        let mut inst = nodes[at].inst.clone();
        let operands = if at == 0 { &mut inst.defs } else { &mut inst.uses };
        operands.iter_mut().filter(|operand| **operand == old).for_each(|operand| *operand = new);
        inst
    };
    let cost = |&new: &Reg| {
        let insts = involved.iter().map(|&at| (renamed(at, new), live[at].flags));
        let bytes: u32 = insts.map(|(inst, flags)| if is_idle_copy(&inst) { 0 } else { inst.bytes(flags) }).sum();
        (bytes, if prefers_lowest { new.0 } else { 0 })
    };
    let choices = std::iter::once(old).chain(registers((LOW_REGISTERS | partners) & usable & !busy));
    let Some(new) = choices.min_by_key(cost).filter(|&new| new != old) else { return };
    let insts: Vec<Inst> = involved.iter().map(|&at| renamed(at, new)).collect();
    involved.into_iter().zip(insts).for_each(|(at, inst)| nodes[at].inst = inst);
    live[..last].iter_mut().for_each(|live| live.registers ^= old.bit() | new.bit());
}
