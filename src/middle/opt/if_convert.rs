//! If-conversion: turns a branch around a few cheap instructions into selections.
//!
//! A branch costs only one or two cycles on these cores, so this pays just for the smallest triangles and diamonds.
//!
//! ```text
//! before:  if (a < b) { a = a + 1; }
//! after:   a = %select(a < b, a + 1, a);
//! ```

use super::analysis::{arm_exit, as_comparison, is_cheap_to_speculate, state_variables};
use super::rule::applied;
use crate::ir::{Block, Context, Edge, Exit, Function, Op, Terminator, Value, ValueDef};
use crate::options::tuning;

pub fn convert_branches(function: &mut Function, context: &Context) -> bool {
    let cfg = function.cfg();
    if cfg.order.len() < 2 {
        return false;
    }
    let stack = function.stack_values();
    let is_state = if tuning::THREADS_STATES[context.level()] { state_variables(function) } else { Default::default() };
    let mut converted = false;
    for &block in cfg.order.iter().rev() {
        let Terminator { exit, ref args, ref edges, span } = function.blocks[block].terminator;
        let (Exit::Branch { likely: None }, &[condition]) = (exit, &args[..]) else { continue };
        let is_cheap = |arm| function.body(arm).all(is_cheap_to_speculate);
        let follow = |edge: &Edge| match arm_exit(function, &cfg, edge.target) {
            Some(onward) if is_cheap(edge.target) => (Some(edge.target), onward.clone()),
            _ => (None, edge.clone()),
        };
        let ((first_arm, first), (second_arm, second)) = (follow(&edges[0]), follow(&edges[1]));
        let arms = [first_arm, second_arm].into_iter().flatten();
        let choices: Vec<(Value, Value)> = first.args.iter().copied().zip(second.args).collect();
        let differing = || choices.iter().filter(|(a, b)| a != b);
        let costly = arms.clone().filter(|&arm| !goes_on_clamping(function, condition, arm));
        let speculated: usize = costly.map(|arm| function.blocks[arm].insts.len()).sum();
        // The analyses of the stack would lose track of a selected address, and an undefined word needs no move.
        let is_opaque = |value| stack.is_address(value) || function.values[value] == ValueDef::Undefined;
        let mut params = function.blocks[first.target].params.iter().zip(&choices);
        let most = tuning::SPECULATED[context.level()];
        if first.target != second.target
            || params.any(|(&param, (a, b))| a != b && is_state[param])
            || speculated.max(differing().count()) > most
            || speculated + differing().count() > most + 1
            || differing().any(|&(a, b)| is_opaque(a) || is_opaque(b))
        {
            continue;
        }
        for arm in arms {
            let mut insts = std::mem::take(&mut function.blocks[arm].insts);
            function.blur(&insts);
            function.blocks[block].insts.append(&mut insts);
        }
        let select = |(a, b): (Value, Value)| {
            if a == b {
                return a;
            }
            let inst = function.append(block, Op::Select, &[condition, a, b], 1, span);
            function.result(inst)
        };
        let args = choices.into_iter().map(select).collect();
        function.blocks[block].terminator = Terminator::goto(Edge { target: first.target, args }, span);
        applied();
        converted = true;
    }
    converted
}

/// Whether an arm only bounds the value that the condition tests. Two such selections may be one saturation.
fn goes_on_clamping(function: &Function, condition: Value, arm: Block) -> bool {
    let [test, select] = function.blocks[arm].insts[..] else { return false };
    let tested = |test| as_comparison(function, test).filter(|it| function.is_immediate(it.2)).map(|it| it.1);
    function.insts[select].op == Op::Select
        && function.insts[test].results[..] == function.insts[select].args[..1]
        && tested(condition).is_some_and(|value| tested(function.result(test)) == Some(value))
}
