//! Local rewrites on physical registers: write-back addressing, and shorter tests of bits.

use super::{Code, live_before, reads, writes};
use crate::backend::mir::{Node, flag_readers};
use crate::ir::Size;
use crate::options::{Level, tuning};
use crate::target::immediates::{OFFSETS, WRITE_BACK_STEPS};
use crate::target::{Address, AluOp, CompareOp, Cond, Flags, Inst, LOW_REGISTERS, Op, Operand, Reg, Shift, registers};

/// How far apart two instructions may be and still be combined.
pub const WINDOW: usize = 48;

/// Runs of a block for each entry of its procedure.
const HOT: f32 = 16.0;

pub fn fold_steps(code: &mut Code) {
    let level = code.level();
    for &block in &code.order {
        let nodes = &mut code.blocks[block].nodes;
        let mut is_gone = vec![false; nodes.len()];
        for index in 0..nodes.len() {
            is_gone[index] = fold_step(nodes, &is_gone, index, level);
        }
        remove(nodes, &is_gone);
    }
}

pub fn remove(nodes: &mut Vec<Node>, is_gone: &[bool]) {
    let mut marks = is_gone.iter();
    nodes.retain(|_| marks.next() == Some(&false));
}

/// The register and the amount of `r = r + constant`.
pub fn step(inst: &Inst) -> Option<(Reg, i32)> {
    let Op::Alu(op @ (AluOp::Add | AluOp::Sub), Operand::Imm(amount)) = inst.op else { return None };
    let is_plain = inst.cond == Cond::Always
        && inst.flags == Flags::Keep
        && inst.defs[0] == inst.uses[0]
        && inst.defs[0] != Reg::SP;
    is_plain.then(|| (inst.defs[0], if op == AluOp::Add { amount as i32 } else { (amount as i32).wrapping_neg() }))
}

/// The offset of an access that touches a register only as its base.
fn offset_from(inst: &Inst, base: Reg) -> Option<i32> {
    match inst.op {
        Op::Load { address: Address::Offset(offset), size, .. }
        | Op::Store { address: Address::Offset(offset), size }
            if size != Size::Double =>
        {
            let is_only_base = inst.uses[0] == base
                && !inst.uses[1..].contains(&base)
                && !inst.defs.iter().any(|&def| def == base || def == Reg::PC);
            (is_only_base && inst.cond == Cond::Always).then_some(offset)
        }
        _ => None,
    }
}

fn set_address(inst: &mut Inst, new: Address) {
    if let Op::Load { address, .. } | Op::Store { address, .. } = &mut inst.op {
        *address = new;
    }
}

/// Has an access do a pointer's step, and adjusts the accesses between the two. Gives whether the step can go.
fn fold_step(nodes: &mut [Node], is_gone: &[bool], index: usize, level: Level) -> bool {
    let Some((base, amount)) = step(&nodes[index].inst).filter(|(_, amount)| WRITE_BACK_STEPS.contains(amount)) else {
        return false;
    };
    let touches = |at: &usize| {
        !is_gone.get(*at).is_some_and(|&gone| gone)
            && (reads(&nodes[*at].inst) | writes(&nodes[*at].inst)) & base.bit() != 0
    };
    let mut between: Vec<(usize, i32)> = Vec::new();
    let mut found = None;
    for at in (index.saturating_sub(WINDOW)..index).rev().filter(touches) {
        match offset_from(&nodes[at].inst, base) {
            Some(0) => found = Some((at, Address::PostIndex(amount))),
            Some(offset) if offset == amount => found = Some((at, Address::PreIndex(amount))),
            // A negative offset needs a wide instruction.
            Some(offset) if OFFSETS.contains(&(offset - amount)) && !tuning::FOR_SIZE[level] => {
                between.push((at, offset - amount));
                continue;
            }
            _ => {}
        }
        break;
    }
    if found.is_none() {
        between.clear();
        let next = (index + 1..nodes.len().min(index + WINDOW)).find(touches);
        found = next.and_then(|at| match offset_from(&nodes[at].inst, base)? {
            0 => Some((at, Address::PreIndex(amount))),
            offset if offset == -amount => Some((at, Address::PostIndex(amount))),
            _ => None,
        });
    }
    let Some((at, address)) = found else { return false };
    set_address(&mut nodes[at].inst, address);
    nodes[at].inst.defs.push(base);
    between.into_iter().for_each(|(at, offset)| set_address(&mut nodes[at].inst, Address::Offset(offset)));
    true
}

/// A small constant that the next instruction may overwrite joins its IT block, where it takes 16 bits.
pub fn join_it_blocks(code: &mut Code) {
    // The constant-time check would take the register to keep its old value on some path.
    if !code.source.attributes.handles_secrets {
        code.blocks.values_mut().for_each(|data| join_in_block(&mut data.nodes));
    }
}

fn join_in_block(nodes: &mut [Node]) {
    for index in 1..nodes.len() {
        let (first, second) = (&nodes[index - 1].inst, &nodes[index].inst);
        let is_default =
            matches!(first.op, Op::Mov(Operand::Imm(..256))) && !first.reads_flags() && !first.writes_flags();
        let overwrites =
            matches!(second.op, Op::Alu(..) | Op::Mov(_)) && second.cond != Cond::Always && second.defs == first.defs;
        if is_default && overwrites && first.defs[0].is_low() && !second.uses.contains(&first.defs[0]) {
            nodes[index - 1].inst.cond = second.cond.negated();
        }
    }
}

/// Before the frame is made, a dead register may also be one that has to be saved for it, which a hot loop repays: an
/// `it` is free after a 16-bit instruction.
pub fn shorten_hot_bit_tests(code: &mut Code) {
    let live_in = code.live_registers();
    for block in code.order.clone() {
        if code.frequency[block] >= HOT {
            let live_out = code.live_out(&live_in, block) | Reg::CMM_SP.bit();
            shorten_in_block(&mut code.blocks[block].nodes, live_out);
        }
    }
}

/// `tst` of one bit, or of the lowest bits, becomes a 16-bit shift into a dead register.
pub fn shorten_bit_tests(code: &mut Code) {
    let live_in = code.live_registers();
    for block in code.order.clone() {
        let live_out = code.live_out(&live_in, block);
        shorten_in_block(&mut code.blocks[block].nodes, live_out);
    }
}

fn shorten_in_block(nodes: &mut [Node], live_out: u16) {
    let mut live = live_out;
    for index in (0..nodes.len()).rev() {
        let inst = &nodes[index].inst;
        let scratch = registers(!live & LOW_REGISTERS).next();
        live = live_before(inst, live);
        let (Op::Compare(CompareOp::Tst, Operand::Imm(mask @ 1..0x8000_0000)), Some(scratch)) = (&inst.op, scratch)
        else {
            continue;
        };
        let is_low_mask = mask & (mask + 1) == 0;
        if !inst.uses[0].is_low()
            || !(is_low_mask || mask.is_power_of_two())
            || !flag_readers(&nodes[index + 1..]).all(|inst| matches!(inst.cond, Cond::Eq | Cond::Ne))
        {
            continue;
        }
        let shift = Op::Mov(Operand::Shifted(Shift::Lsl, mask.leading_zeros() as u8));
        nodes[index].inst = Inst::new(shift, &[scratch], &inst.uses).setting_flags().at(inst.span);
        for node in nodes[index + 1..].iter_mut().filter(|_| !is_low_mask) {
            node.inst.cond = match node.inst.cond {
                Cond::Eq => Cond::Pl,
                Cond::Ne => Cond::Mi,
                other => other,
            };
            if node.inst.writes_flags() {
                break;
            }
        }
    }
}
