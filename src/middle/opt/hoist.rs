//! Code hoisting: what all the successors of a branch or switch begin with is done once, before it.
//!
//! ```text
//! before:  if (c) { W_[p] = W_[q] + 1; } else { W_[p + 4] = W_[q]; }
//! after:   t = W_[q]; if (c) { W_[p] = t + 1; } else { W_[p + 4] = t; }
//! ```
//!
//! Every path ran the instruction already, so nothing is speculated. It passes only what it commutes with, and no call.

use super::analysis::has_hazard;
use super::edit::Replacements;
use super::rule::applied;
use crate::ir::{Block, Context, Exit, Function, Inst, InstData, Op};

/// How far into an arm an instruction may be. This bounds the work, and how much longer its result lives.
const WINDOW: usize = 12;

pub fn hoist_common_code(function: &mut Function, _: &Context) -> bool {
    let cfg = function.cfg();
    let (mut replacements, mut changed) = (Replacements::default(), false);
    // Backwards, so that what has been hoisted into an arm can go on.
    for &fork in cfg.order.iter().rev() {
        let mut arms: Vec<Block> = function.successors(fork).collect();
        arms.sort_unstable();
        arms.dedup();
        let is_own = |&arm: &Block| cfg.predecessors(arm).first() == cfg.predecessors(arm).last();
        if arms.len() < 2 || function.blocks[fork].terminator.exit == Exit::Enter || !arms.iter().all(is_own) {
            continue;
        }
        let front: Vec<Inst> = function.blocks[arms[0]].insts.iter().copied().take(WINDOW).collect();
        for inst in front {
            replacements.resolve_args(function, inst);
            let twins = arms.iter().map(|&arm| twin_in(function, &mut replacements, arm, inst));
            let Some(positions) = twins.collect::<Option<Vec<usize>>>() else { continue };
            applied();
            let twins: Vec<Inst> =
                arms.iter().zip(positions).map(|(&arm, at)| function.blocks[arm].insts.remove(at)).collect();
            function.blur(&twins[..1]);
            function.blocks[fork].insts.push(twins[0]);
            for &twin in &twins[1..] {
                for index in 0..function.insts[twin].results.len() {
                    let [old, new] = [twin, twins[0]].map(|inst| function.insts[inst].results[index]);
                    replacements.set(function, old, new);
                }
            }
            changed = true;
        }
    }
    replacements.apply(function);
    changed
}

/// Where an arm has an equal instruction that can move to its start. What two arms name is defined above both.
fn twin_in(function: &Function, replacements: &mut Replacements, arm: Block, inst: Inst) -> Option<usize> {
    let inst = &function.insts[inst];
    // A comparison is made again wherever it is tested.
    let is_movable = inst.op.is_pure() && !inst.op.is_call() && !matches!(inst.op, Op::Compare(_))
        || inst.op.access().is_some_and(|access| !access.volatile);
    let can_pass = |other: &InstData| match inst.op.has_effect() {
        true => !has_hazard(other),
        false if has_hazard(inst) => !other.op.has_effect(),
        false => other.op.call_info().is_none() && !matches!(other.op, Op::Claim(_)),
    };
    if !is_movable || inst.exact {
        return None;
    }
    for (position, other) in function.body(arm).take(WINDOW).enumerate() {
        let args = other.args.iter().map(|&arg| replacements.resolve(arg));
        if other.op == inst.op && !other.exact && args.eq(inst.args.iter().copied()) {
            return Some(position);
        }
        if !can_pass(other) {
            break;
        }
    }
    None
}
