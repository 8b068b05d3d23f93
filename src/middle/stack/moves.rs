//! Keeps the values that depend on the stack's address right, where a check in the middle of a procedure moves it.

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Rewriter;
use crate::ir::cfg::Cfg;
use crate::ir::liveness::Liveness;
use crate::ir::ssa::SsaBuilder;
use crate::ir::stack_values::{StackAddress, StackValues};
use crate::ir::stack_weights::StackWeights;
use crate::ir::{BinaryOp, Function, Inst, Op, Value};

/// The multiple of a move's distance that each value must gain: for the procedure's own stack, and for the others.
#[derive(Default)]
pub struct Factors([SecondaryMap<Value, Option<u32>>; 2]);

impl Factors {
    pub fn new(function: &Function, cfg: &Cfg, stack: &StackValues) -> Self {
        Self([false, true].map(|switched| {
            let weights = StackWeights::new(function, cfg, stack, switched);
            function.values.keys().map(|value| (value, weights.of(value).factor())).collect()
        }))
    }

    /// For a move of the stack that `sp` is in.
    pub fn of(&self, value: Value, sp: StackAddress) -> Option<u32> {
        self.0[usize::from(sp.switched)][value]
    }
}

/// Adds the distance that the stack has moved to the addresses that live across a check, other than those that
/// `rebase` derives from the check's own result.
pub fn follow_moves(function: &mut Function, cfg: &Cfg) {
    let stack = StackValues::new(function, cfg);
    let liveness = Liveness::with_binds(function, cfg);
    let factors = Factors::new(function, cfg, &stack);
    let mut moved: FxHashMap<Inst, Vec<(Value, u32)>> = FxHashMap::default();
    for &block in &cfg.order {
        for (check, values) in liveness.across(function, block, |inst| inst.op == Op::StackCheck) {
            let Some(own) = stack.address(function.result(check)) else { continue };
            let others = values.into_iter().filter(|&value| stack.exact(value).is_none_or(|at| at.0 != own.base));
            moved.insert(check, others.filter_map(|value| Some((value, factors.of(value, own)?))).collect());
        }
    }
    let followed: FxHashSet<Value> = moved.values().flatten().map(|&(value, _)| value).collect();
    let mut ssa = SsaBuilder::<Value>::default();
    let mut rewriter = Rewriter::new(function);
    for &block in &cfg.order {
        let define = |ssa: &mut SsaBuilder<Value>, values: &[Value]| {
            values.iter().filter(|value| followed.contains(value)).for_each(|&value| ssa.define(block, value, value));
        };
        let read = |ssa: &mut SsaBuilder<Value>, rewriter: &mut Rewriter, value: Value| {
            if followed.contains(&value) { ssa.read(rewriter.function, block, value) } else { value }
        };
        define(&mut ssa, &rewriter.function.blocks[block].params);
        for inst in rewriter.open(block) {
            rewriter.map_args(inst, |rewriter, value| read(&mut ssa, rewriter, value));
            let values = moved.get(&inst).map_or(&[][..], Vec::as_slice);
            let distances: Vec<Value> = (values.iter())
                .map(|&(value, factor)| {
                    let (value, old) = (read(&mut ssa, &mut rewriter, value), rewriter.function.insts[inst].args[0]);
                    rewriter.plus_multiple(BinaryOp::Sub, value, old, factor)
                })
                .collect();
            rewriter.insts.push(inst);
            define(&mut ssa, &rewriter.function.insts[inst].results);
            for (&(value, factor), distance) in values.iter().zip(distances) {
                let address = rewriter.plus_multiple(BinaryOp::Add, distance, rewriter.function.result(inst), factor);
                ssa.define(block, value, address);
            }
        }
        rewriter.map_exit_args(block, |rewriter, value| read(&mut ssa, rewriter, value));
        rewriter.close(block);
    }
    ssa.finish(function);
}
