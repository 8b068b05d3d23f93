//! Folds the step of a pointer into a nearby access, as pre- or post-indexed addressing.
//!
//! ```text
//! ldr r1, [r0]            ldr r1, [r0], #8
//! ldr r2, [r0, #4]        ldr r2, [r0, #-4]
//! add r0, r0, #8
//! ```

use super::graph::{Code, WINDOW};
use crate::backend::mir::Node;
use crate::options::{Level, tuning};
use crate::target::{Address, Cond, Flags, Inst, OFFSETS, Op, Reg, Size, WRITE_BACK_STEPS};

pub fn fold_steps(code: &mut Code) {
    for &block in &code.order {
        let nodes = &mut code.blocks[block].nodes;
        let mut is_gone = vec![false; nodes.len()];
        for index in 0..nodes.len() {
            is_gone[index] = fold_step(nodes, &is_gone, index, code.module.options.level);
        }
        code.blocks[block].remove(&is_gone);
    }
}

/// The register and the amount of `r = r + constant`.
pub fn pointer_step(inst: &Inst) -> Option<(Reg, i32)> {
    let amount = inst.added_constant()?;
    let is_plain = inst.cond == Cond::Always && inst.flags == Flags::Keep;
    (is_plain && inst.defs[0] == inst.uses[0] && inst.defs[0] != Reg::SP).then_some((inst.defs[0], amount))
}

/// The offset of an access of one register that touches `base` only as its base.
fn offset_from(inst: &Inst, base: Reg) -> Option<i32> {
    let (Op::Load { address, size, .. } | Op::Store { address, size }) = inst.op else { return None };
    let Address::Offset(offset) = address else { return None };
    let writes_base_or_pc = inst.defs.contains(&base) || inst.defs.contains(&Reg::PC);
    let is_only_base = inst.uses[0] == base && !inst.uses[1..].contains(&base) && !writes_base_or_pc;
    (is_only_base && size != Size::Double && inst.cond == Cond::Always).then_some(offset)
}

fn set_address(inst: &mut Inst, new: Address) {
    if let Op::Load { address, .. } | Op::Store { address, .. } = &mut inst.op {
        *address = new;
    }
}

/// Has an access do a pointer's step, and adjusts the accesses between the two. Gives whether the step can go.
fn fold_step(nodes: &mut [Node], is_gone: &[bool], index: usize, level: Level) -> bool {
    let step = pointer_step(&nodes[index].inst).filter(|(_, amount)| WRITE_BACK_STEPS.contains(amount));
    let Some((base, amount)) = step else { return false };
    let touches = |&at: &usize| !is_gone[at] && (nodes[at].inst.reads() | nodes[at].inst.writes()) & base.bit() != 0;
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
