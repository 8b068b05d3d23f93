//! Peepholes that reach a 16-bit form, mostly by writing a dead register.
//!
//! ```text
//! cmn r0, #1                  adds r3, r0, #1
//! mov r4, r0; cmp r0, #0      movs r4, r0
//! ldr r1, [r0], #4            ldm r0!, {r1}           @ for size
//! cmp r8, #0; beq 1f          mov r3, r8; cbz r3, 1f  @ for size
//! ```

use super::graph::{Code, WINDOW};
use super::motion::{Live, commute, live_after_each};
use crate::backend::code::NARROW;
use crate::backend::code::build::{branch, copy};
use crate::backend::mir::{Node, starts_with_zero_test};
use crate::options::tuning;
use crate::target::{
    Address, AluOp, CompareOp, Cond, Flags, Inst, LOW_REGISTERS, Op, Operand, Provenance, Reg, Size, registers,
};

pub fn choose_narrow_forms(code: &mut Code) {
    let (live_out, for_size) = (code.live_registers().live_out, tuning::FOR_SIZE[code.level()]);
    for &block in &code.order {
        let nodes = &mut code.blocks[block].nodes;
        test_by_copies(nodes);
        let live = live_after_each(nodes, live_out[block]);
        for (Node { inst, .. }, &live) in nodes.iter_mut().zip(&live) {
            let shorter = compare_by_adding(inst, live).or_else(|| if for_size { list_of_one(inst) } else { None });
            if let Some(shorter) = shorter {
                *inst = shorter;
            }
            order_operands(inst);
        }
        let exit = nodes.len() - 1;
        if let (Op::BranchIfZero(..), Some(scratch)) = (&nodes[exit].inst.op, scratches(live[exit]).next())
            && for_size
            && !nodes[exit].inst.uses[0].is_low()
        {
            let tested = std::mem::replace(&mut nodes[exit].inst.uses[0], scratch);
            nodes.insert(exit, Node::new(copy(scratch, tested).at(nodes[exit].inst.span)));
        }
    }
}

fn scratches(live: Live) -> impl Iterator<Item = Reg> {
    registers(LOW_REGISTERS & !live.registers & !Reg::CMM_SP.bit())
}

/// A comparison with `-k` sets all four flags as an addition of k does, unless k is 0 or has its top bit set.
fn compare_by_adding(inst: &Inst, live: Live) -> Option<Inst> {
    let added = match inst.op {
        Op::Compare(CompareOp::Cmn, Operand::Imm(word)) => word,
        Op::Compare(CompareOp::Cmp, Operand::Imm(word)) => word.wrapping_neg(),
        _ => return None,
    };
    if !(1..256).contains(&added) || inst.cond != Cond::Always {
        return None;
    }
    let add = |to| Inst::new(Op::Alu(AluOp::Add, Operand::Imm(added)), &[to], &inst.uses).setting_flags().at(inst.span);
    scratches(live).map(add).find(|add| add.bytes(true) == NARROW)
}

/// An access that steps its base by a word.
fn list_of_one(inst: &Inst) -> Option<Inst> {
    let op = match inst.op {
        Op::Load { size: Size::Word, address: Address::PostIndex(4), .. } => Op::LoadMultiple { write_back: true },
        Op::Store { size: Size::Word, address: Address::PostIndex(4) } => Op::StoreMultiple { write_back: true },
        _ => return None,
    };
    let is_low = inst.defs.iter().chain(&inst.uses).all(|register| register.is_low());
    (is_low && !inst.memory.unaligned && !inst.memory.volatile).then(|| Inst { op, ..inst.clone() })
}

/// So that instructions which do the same look the same.
fn order_operands(inst: &mut Inst) {
    let commutes =
        matches!(inst.op, Op::Alu(AluOp::Add | AluOp::And | AluOp::Orr | AluOp::Eor, Operand::Reg) | Op::Mul);
    if commutes && !inst.uses.contains(&Reg::SP) && !inst.uses.is_sorted() {
        inst.uses.sort();
        if let Provenance::Allocated { is_swapped, .. } = &mut inst.provenance {
            *is_swapped ^= true;
        }
    }
}

/// Has a copy set the flags, in place of a later test of either of its registers against zero.
fn test_by_copies(nodes: &mut Vec<Node>) {
    let mut kept: Vec<Node> = Vec::with_capacity(nodes.len());
    let tests: Vec<bool> = (0..nodes.len()).map(|at| starts_with_zero_test(&nodes[at..])).collect();
    for (node, is_test) in nodes.drain(..).zip(tests) {
        let Some(at) = is_test.then(|| sinkable_copy(&kept, node.inst.uses[0])).flatten() else {
            kept.push(node);
            continue;
        };
        kept[at].inst.flags = Flags::Set;
        kept[at..].rotate_left(1);
        if let Op::BranchIfZero(cond, label) = node.inst.op {
            kept.push(Node::new(branch(label).when(cond).at(node.inst.span)));
        }
    }
    *nodes = kept;
}

fn sinkable_copy(nodes: &[Node], tested: Reg) -> Option<usize> {
    let mut unchanged = (0..nodes.len()).rev().take(WINDOW);
    let touches =
        |inst: &Inst| inst.writes() & tested.bit() != 0 || inst.op == Op::Mov(Operand::Reg) && inst.uses[0] == tested;
    let at = unchanged.find(|&at| touches(&nodes[at].inst))?;
    let inst = &nodes[at].inst;
    let is_copy = inst.op == Op::Mov(Operand::Reg) && inst.cond == Cond::Always && inst.flags == Flags::Keep;
    if !is_copy || inst.uses[0] == Reg::SP || inst.defs[0] == Reg::SP {
        return None;
    }
    let is_no_longer = !tested.is_low() || inst.defs[0].is_low() && inst.uses[0].is_low();
    (is_no_longer && nodes[at + 1..].iter().all(|node| commute(inst, &node.inst))).then_some(at)
}
