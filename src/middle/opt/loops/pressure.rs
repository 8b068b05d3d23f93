//! Register pressure: an estimate of how many more values a loop could keep in registers.
//!
//! What only passes through a loop is spilled around it at no cost to an iteration, and does not count. Each invariant
//! that the loop uses holds a register throughout. Its own values are taken to live from their definition to their
//! last use, with the blocks in reverse postorder.

use rustc_hash::FxHashMap;

use super::canonical::{CanonicalLoop, ValueSet};
use crate::ir::{BinaryOp, Function, InstData, Op, Value};
use crate::options::{Level, tuning};
use crate::target::abi::REGISTER_COUNT;
use crate::target::is_modified_immediate;

/// The registers that a call of C or of a leaf is likely to destroy.
const LOST_TO_CALLS: i32 = 5;

/// The registers that 16-bit instructions cannot name.
const HIGH_REGISTERS: i32 = 6;

impl CanonicalLoop {
    /// Negative if the loop is likely to spill.
    pub fn spare_registers(&self, function: &Function, level: Level) -> i32 {
        // Where each value is made, and where it is last used.
        let mut lives: FxHashMap<Value, (usize, usize)> = FxHashMap::default();
        let (mut invariants, mut now, mut calls) = (ValueSet::default(), 0, false);
        let mut read = |lives: &mut FxHashMap<_, (usize, usize)>, value: Value, now: usize| match lives.get_mut(&value)
        {
            Some(life) => life.1 = now,
            None => _ = invariants.insert(value),
        };
        for &block in self.blocks() {
            let data = &function.blocks[block];
            lives.extend(data.params.iter().map(|&param| (param, (now, now))));
            for inst in function.body(block) {
                now += 1;
                calls |= inst.op.is_call() && self.cfg.dominates(block, self.latch);
                register_operands(function, inst).for_each(|arg| read(&mut lives, arg, now));
                // A comparison lives in the flags.
                let is_flag = matches!(inst.op, Op::Compare(_));
                lives
                    .extend(inst.results.iter().map(|&result| (result, (if is_flag { usize::MAX } else { now }, now))));
            }
            now += 1;
            let staying = data.terminator.edges.iter().filter(|edge| self.contains(edge.target));
            let passed = staying.flat_map(|edge| &edge.args).chain(&data.terminator.args);
            passed.filter(|&&value| !function.is_immediate(value)).for_each(|&value| read(&mut lives, value, now));
        }
        let mut changes = vec![0; now + 1];
        for (first, last) in lives.into_values().filter(|(first, last)| first < last) {
            changes[first] += 1;
            changes[last] -= 1;
        }
        let own =
            changes.into_iter().fold((0, 0), |(live, most), change: i32| (live + change, most.max(live + change))).1;
        let lost = if tuning::FOR_SIZE[level] { HIGH_REGISTERS } else { 0 } + if calls { LOST_TO_CALLS } else { 0 };
        REGISTER_COUNT as i32 - lost - own - invariants.len() as i32
    }
}

/// The operands that an instruction cannot hold as immediates.
pub fn register_operands(function: &Function, inst: &InstData) -> impl Iterator<Item = Value> {
    let takes_immediate = !matches!(inst.op, Op::Binary(BinaryOp::Mul)) && !inst.op.is_store();
    let fits =
        move |word: u32| takes_immediate && [word, !word, word.wrapping_neg()].into_iter().any(is_modified_immediate);
    let is_held = move |arg: Value| match function.as_constant(arg) {
        _ if inst.op.is_call() => function.is_immediate(arg),
        word => word.is_some_and(fits),
    };
    inst.args.iter().copied().filter(move |&arg| !is_held(arg))
}
