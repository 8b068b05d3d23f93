//! Code hoisting and sinking in a small diamond: instructions that both arms begin with move above the branch, and one
//! that both end with below the join. What is left is often small enough for if-conversion.
//!
//! ```text
//! before:  if (c) { x = ((a * b) ^ 77) & 4095; } else { x = (a * b) & 4095; }
//! after:   t = a * b; if (c) { t = t ^ 77; } x = t & 4095;
//! ```

use super::analysis::{UseCounts, arm_exit, has_call, is_cheap_to_speculate};
use super::edit::{Replacements, compute_param};
use super::rule::applied;
use crate::ir::{Block, Context, Exit, Function, InstData, Op, StackValues};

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
        Some((fork, [first.target, second.target], join))
    };
    let diamonds: Vec<_> = cfg.order.iter().filter_map(diamond).collect();
    if diamonds.is_empty() {
        return false;
    }
    let (stack, uses) = (function.stack_values(), function.use_counts(&cfg.order));
    let (mut replacements, mut sunk) = (Replacements::default(), false);
    for (fork, arms, join) in diamonds {
        if cfg.predecessors(join).len() == 2 {
            sunk |= sink_common(function, arms, join, &stack, &uses);
        }
        hoist_common(function, fork, arms, &mut replacements);
    }
    replacements.apply(function) | sunk
}

fn hoist_common(function: &mut Function, fork: Block, [first, second]: [Block; 2], replacements: &mut Replacements) {
    // An operand that both arms can name is defined above them.
    for inst in function.blocks[second].insts.clone() {
        replacements.resolve_all(&mut function.insts[inst].args);
        let data = &function.insts[inst];
        let is_twin = |other: &InstData| is_cheap_to_speculate(other) && other.op == data.op && other.args == data.args;
        let (Some(at), true) = (function.body(first).position(is_twin), is_cheap_to_speculate(data)) else { continue };
        applied();
        let twin = function.blocks[first].insts.remove(at);
        function.blocks[second].insts.retain(|&other| other != inst);
        function.blocks[fork].insts.push(twin);
        replacements.set(function, function.result(inst), function.result(twin));
    }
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
        compute_param(function, join, position, first);
        sunk = true;
    }
    sunk
}
