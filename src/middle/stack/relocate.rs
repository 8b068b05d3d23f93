//! Keeps the values that depend on the stack's address right, where a check in the middle of a procedure moves it.
//!
//! Such a value becomes a distance from the checked address before the check, and an address again after it:
//!
//! ```text
//! v7 = stackcheck v5          v6 = sub p, v5
//! store [p], 2                v7 = stackcheck v5
//!                             v8 = add v6, v7
//!                             store [v8], 2
//! ```

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use super::rewriter::redefine;
use crate::ir::stack_weights::StackWeights;
use crate::ir::{BinaryOp, Function, Inst, Liveness, Op, StackAddress, StackValues, Value};

/// The multiple of a move's distance that each value must gain: for the procedure's own stack, and for the others.
pub struct Factors([SecondaryMap<Value, Option<u32>>; 2]);

impl Factors {
    pub fn new(function: &Function, stack: &StackValues) -> Self {
        Self([false, true].map(|switched| {
            let weights = StackWeights::new(function, &function.cfg(), stack, switched);
            function.values.keys().map(|value| (value, weights.of(value).factor())).collect()
        }))
    }

    /// For a move of the stack that `sp` is in.
    pub fn of(&self, value: Value, sp: StackAddress) -> Option<u32> {
        self.0[usize::from(sp.switched)][value]
    }
}

/// Leaves out the addresses that `rebase` derives from the check's own result.
pub fn relocate_across_checks(function: &mut Function) {
    let stack = function.stack_values();
    let factors = Factors::new(function, &stack);
    let liveness = Liveness::with_binds(function, &function.cfg());
    let mut moved: FxHashMap<Inst, Vec<(Value, u32)>> = FxHashMap::default();
    for (check, values) in liveness.all_across(function, |inst| inst.op == Op::StackCheck) {
        let Some(own) = stack.address(function.result(check)) else { continue };
        let others = values.into_iter().filter(|&value| stack.exact(value).is_none_or(|at| at.0 != own.base));
        moved.insert(check, others.filter_map(|value| Some((value, factors.of(value, own)?))).collect());
    }
    let values = moved.values().flatten().map(|&(value, _)| value).collect();
    redefine(function, &values, |rewriter, ssa, block, inst, _| {
        let Some(values) = moved.get(&inst) else { return rewriter.insts.push(inst) };
        let (old, new) = (rewriter.function.insts[inst].args[0], rewriter.function.result(inst));
        let mut distances = Vec::new();
        for &(value, factor) in values {
            let address = ssa.read(rewriter.function, block, value);
            distances.push(rewriter.plus_multiple(BinaryOp::Sub, address, old, factor));
        }
        rewriter.insts.push(inst);
        for (&(value, factor), distance) in values.iter().zip(distances) {
            ssa.define(block, value, rewriter.plus_multiple(BinaryOp::Add, distance, new, factor));
        }
    });
}
