//! Code sinking in a small diamond: an instruction that both arms end with moves below the join. What is left is often
//! small enough for if-conversion.
//!
//! ```text
//! before:  if (c) { x = (t ^ 77) & 4095; } else { x = t & 4095; }
//! after:   if (c) { t = t ^ 77; } x = t & 4095;
//! ```

use super::analysis::{UseCounts, arm_exit, has_call, is_cheap_to_speculate};
use super::edit::compute_param;
use super::rule::applied;
use crate::ir::{Block, Context, Exit, Function, Op, StackValues};

const LONGEST_ARM: usize = 12;

pub fn factor_arms(function: &mut Function, _: &Context) -> bool {
    let cfg = function.cfg();
    let join_of = |arm: Block| {
        let edge = arm_exit(function, &cfg, arm)?;
        (function.blocks[arm].insts.len() <= LONGEST_ARM && !has_call(function, arm)).then_some(edge.target)
    };
    let diamond = |&fork: &Block| {
        let terminator = &function.blocks[fork].terminator;
        let (Exit::Branch { .. }, [first, second]) = (terminator.exit, &terminator.edges[..]) else { return None };
        let join = join_of(first.target).filter(|&join| join_of(second.target) == Some(join))?;
        Some(([first.target, second.target], join))
    };
    let diamonds: Vec<_> = cfg.order.iter().filter_map(diamond).collect();
    if diamonds.is_empty() {
        return false;
    }
    let (stack, uses) = (function.stack_values(), function.use_counts(&cfg.order));
    let mut sunk = false;
    for (arms, join) in diamonds {
        if cfg.predecessors(join).len() == 2 {
            sunk |= sink_common(function, arms, join, &stack, &uses);
        }
    }
    sunk
}

/// Sinks only instructions whose other operands are immediates. With two computed operands, one might be a shift that
/// selection folds in for free, and could no longer once they were in different blocks.
fn sink_common(function: &mut Function, arms: [Block; 2], join: Block, stack: &StackValues, uses: &UseCounts) -> bool {
    let mut sunk = false;
    for position in 0..function.blocks[join].params.len() {
        let candidate = |arm: Block| {
            let passed = function.edge(arm, 0).args[position];
            let inst = *function.blocks[arm].insts.iter().find(|&&it| function.insts[it].results[..] == [passed])?;
            let data = &function.insts[inst];
            let can_sink = matches!(data.op, Op::Binary(_) | Op::Unary(_) | Op::Intrinsic(_))
                && is_cheap_to_speculate(data)
                && !function.is_immediate(data.args[0])
                && data.args[1..].iter().all(|&arg| function.is_immediate(arg));
            (can_sink && uses[passed] == 1 && !stack.is_address(data.args[0])).then_some(inst)
        };
        let [Some(first), Some(second)] = arms.map(candidate) else { continue };
        let (a, b) = (&function.insts[first], &function.insts[second]);
        if (&a.op, &a.args[1..]) != (&b.op, &b.args[1..]) {
            continue;
        }
        applied();
        for (arm, inst) in arms.into_iter().zip([first, second]) {
            function.blocks[arm].insts.retain(|&other| other != inst);
            function.edge_mut(arm, 0).args[position] = function.insts[inst].args[0];
        }
        function.blur(&[first]);
        compute_param(function, join, position, first);
        sunk = true;
    }
    sunk
}
