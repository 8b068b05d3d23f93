//! Takes what the two arms of a small diamond have in common out of it: equal first steps go above the branch, and an
//! equal last step below the join. What is left is often small enough to become a selection.

use cranelift_entity::SecondaryMap;

use super::edit::{Replacements, body, incoming_edges, use_counts};
use super::if_convert::is_cheap;
use super::rule::applied;
use crate::ir::cfg::Cfg;
use crate::ir::stack_values::StackValues;
use crate::ir::{Block, Context, Exit, Function, Inst, Op, Value, ValueDef};

const LONGEST_ARM: usize = 12;

/// Gives whether anything moved.
pub fn factor_arms(function: &mut Function, _: &Context) -> bool {
    let cfg = Cfg::new(function);
    let incoming = incoming_edges(function, &cfg.order);
    let join_of = |arm: Block| {
        let data = &function.blocks[arm];
        let is_plain = incoming[arm].len() == 1 && data.params.is_empty() && data.terminator.exit == Exit::Goto;
        let is_short = data.insts.len() <= LONGEST_ARM && !body(function, arm).any(|inst| inst.op.is_call());
        (is_plain && is_short).then(|| data.terminator.edges[0].target)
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
    let (stack, uses) = (StackValues::new(function, &cfg), use_counts(function, &cfg.order));
    let (mut replacements, mut sunk) = (Replacements::default(), false);
    for (fork, arms, join) in diamonds {
        if incoming[join].len() == 2 {
            sunk |= sink_last_steps(function, arms, join, &stack, &uses);
        }
        hoist_first_steps(function, fork, arms, &mut replacements);
    }
    replacements.apply(function) | sunk
}

fn hoist_first_steps(
    function: &mut Function,
    fork: Block,
    [first, second]: [Block; 2],
    replacements: &mut Replacements,
) {
    // An operand that both arms can name is defined above them.
    for inst in function.blocks[second].insts.clone() {
        replacements.resolve_all(&mut function.insts[inst].args);
        let data = &function.insts[inst];
        let is_twin = |&other: &Inst| {
            let other = &function.insts[other];
            is_cheap(function, other) && (&other.op, &other.args) == (&data.op, &data.args)
        };
        let twin = function.blocks[first].insts.iter().copied().find(is_twin);
        let (Some(twin), true) = (twin, is_cheap(function, data)) else { continue };
        function.blocks[first].insts.retain(|&other| other != twin);
        function.blocks[second].insts.retain(|&other| other != inst);
        applied();
        function.blocks[fork].insts.push(twin);
        replacements.set(function, function.result(inst), function.result(twin));
    }
}

/// Only steps with one computed operand, which cannot have taken a shift with them for nothing.
fn sink_last_steps(
    function: &mut Function,
    arms: [Block; 2],
    join: Block,
    stack: &StackValues,
    uses: &SecondaryMap<Value, u32>,
) -> bool {
    let mut sunk = false;
    for position in 0..function.blocks[join].params.len() {
        let last_step = |arm: Block| {
            let passed = function.blocks[arm].terminator.edges[0].args[position];
            let inst = function.blocks[arm]
                .insts
                .iter()
                .copied()
                .find(|&inst| function.insts[inst].results[..] == [passed])?;
            let data = &function.insts[inst];
            let is_step = matches!(data.op, Op::Binary(_) | Op::Unary(_) | Op::Intrinsic(_))
                && data.results.len() == 1
                && !function.is_immediate(data.args[0])
                && data.args[1..].iter().all(|&arg| function.is_immediate(arg));
            (is_step && is_cheap(function, data) && uses[passed] == 1 && stack.place(data.args[0]).is_none())
                .then_some(inst)
        };
        let [Some(first), Some(second)] = arms.map(last_step) else { continue };
        let (a, b) = (&function.insts[first], &function.insts[second]);
        if (&a.op, &a.args[1..]) != (&b.op, &b.args[1..]) {
            continue;
        }
        for (arm, inst) in arms.into_iter().zip([first, second]) {
            function.blocks[arm].insts.retain(|&other| other != inst);
            function.blocks[arm].terminator.edges[0].args[position] = function.insts[inst].args[0];
        }
        let operand = function.values.push(ValueDef::Param(join));
        let result = std::mem::replace(&mut function.blocks[join].params[position], operand);
        (function.insts[first].args[0], function.insts[first].results[0]) = (operand, result);
        function.values[result] = ValueDef::Result(first);
        function.blocks[join].insts.insert(0, first);
        applied();
        sunk = true;
    }
    sunk
}
