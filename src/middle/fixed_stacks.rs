//! Tells an image's runtime when no stack can ever move, so that growth is dropped and a switch leaves SpLim alone.
//!
//! The sources load the word `stacks_move`, which holds 1. If every thread will get its exact need, the loads become 0.

use crate::ir::{BinaryOp, Function, Module, Op};
use crate::options::{Options, Product};
use crate::target::abi::{RUNTIME_PREFIX, UNBOUNDED_NEED};

/// More than any chain of the runtime's own frames.
const RUNTIME_ALLOWANCE: u64 = 1024;

pub fn fix_stacks(module: &mut Module, options: &Options) {
    let program = || module.functions.iter().filter(|function| !function.attributes.runtime);
    if options.product != Product::Image || !program().all(|function| function.attributes.bounded) {
        return;
    }
    // A need too large for its halfword reads as unbounded, and that thread must grow after all.
    if program().map(frame_ceiling).sum::<u64>() + RUNTIME_ALLOWANCE >= 4 * u64::from(UNBOUNDED_NEED) {
        return;
    }
    let Some(flag) = module.globals.find(&format!("{RUNTIME_PREFIX}stacks_move")) else { return };
    for function in module.functions.iter_mut().filter(|function| function.attributes.runtime) {
        let zero = function.constant(0);
        for inst in function.insts.keys() {
            let data = &function.insts[inst];
            if data.op.is_load() && function.as_symbol(data.args[0]) == Some(flag) {
                function.insts[inst].op = Op::Binary(BinaryOp::And);
                function.insts[inst].args = [zero, zero][..].into();
            }
        }
    }
}

/// An upper bound on a frame that is not yet laid out: all that the procedure takes itself, and two slots a value.
fn frame_ceiling(function: &Function) -> u64 {
    let stack = function.stack_values();
    let depth = function.values.keys().filter_map(|value| stack.entry_offset(value)).min().unwrap_or(0);
    let accesses = function.insts.values().filter_map(|inst| Some((inst.op.access()?, inst.args[0])));
    let reach = accesses.filter(|&(_, base)| stack.is_address(base)).map(|(at, _)| at.offset).min().unwrap_or(0);
    u64::from(depth.unsigned_abs()) + u64::from(reach.unsigned_abs()) + 8 * function.values.len() as u64
}
