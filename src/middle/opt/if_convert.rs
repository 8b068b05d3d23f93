//! Turns a branch around a few cheap instructions into selections.
//!
//! A branch costs only one or two cycles on these cores, so this pays just for the smallest triangles and diamonds.

use super::edit::{body, incoming_edges};
use super::rule::applied;
use super::speculate::{Destination, can_speculate};
use crate::ir::cfg::Cfg;
use crate::ir::stack_values::StackValues;
use crate::ir::{BinaryOp, Block, Context, Edge, Exit, Function, InstData, Op, Terminator, Value, ValueDef};
use crate::target::Cost;

/// The most instructions that may run in vain, or that an arm may come to with its moves.
const MOST_SPECULATED: usize = 2;

/// Gives whether it converted any.
pub fn convert_branches(function: &mut Function, _: &Context) -> bool {
    let cfg = Cfg::new(function);
    if cfg.order.len() < 2 {
        return false;
    }
    let incoming = incoming_edges(function, &cfg.order);
    let stack = StackValues::new(function, &cfg);
    let mut converted = false;
    for &block in cfg.order.iter().rev() {
        let Terminator { exit: Exit::Branch { likely: None }, args, edges, span } = &function.blocks[block].terminator
        else {
            continue;
        };
        let (condition, span) = (args[0], *span);
        let follow = |edge: &Edge| -> (Option<Block>, Edge) {
            let data = &function.blocks[edge.target];
            let is_arm =
                incoming[edge.target].len() == 1 && data.params.is_empty() && data.terminator.exit == Exit::Goto;
            match is_arm && body(function, edge.target).all(|inst| is_cheap(function, inst)) {
                true => (Some(edge.target), data.terminator.edges[0].clone()),
                false => (None, edge.clone()),
            }
        };
        let ((first_arm, first), (second_arm, second)) = (follow(&edges[0]), follow(&edges[1]));
        let arms = [first_arm, second_arm].into_iter().flatten();
        let choices: Vec<(Value, Value)> = first.args.iter().copied().zip(second.args).collect();
        let differing = || choices.iter().filter(|(a, b)| a != b);
        let speculated: usize = arms.clone().map(|arm| function.blocks[arm].insts.len()).sum();
        let is_opaque = |value| stack.place(value).is_some() || function.values[value] == ValueDef::Undefined;
        if first.target != second.target
            || speculated.max(differing().count()) > MOST_SPECULATED
            || speculated + differing().count() > MOST_SPECULATED + 1
            || differing().any(|&(a, b)| is_opaque(a) || is_opaque(b))
        {
            continue;
        }
        for arm in arms {
            let mut insts = std::mem::take(&mut function.blocks[arm].insts);
            function.blocks[block].insts.append(&mut insts);
        }
        let select = |(a, b): (Value, Value)| match a == b {
            true => a,
            false => {
                let inst = function.append(block, Op::Select, &[condition, a, b], 1, span);
                function.result(inst)
            }
        };
        let args = choices.into_iter().map(select).collect();
        function.blocks[block].terminator = Terminator::goto(Edge { target: first.target, args }, span);
        applied();
        converted = true;
    }
    converted
}

/// Whether an instruction may run in vain, and then takes a cycle at most.
pub fn is_cheap(function: &Function, inst: &InstData) -> bool {
    let is_slow = match inst.op {
        Op::Intrinsic(intrinsic) => inst.results.len() > 1 || intrinsic.row().record.cost != Cost::Alu(1),
        ref op => matches!(op, Op::Binary(BinaryOp::DivU | BinaryOp::DivS)),
    };
    matches!(inst.op, Op::Binary(_) | Op::Unary(_) | Op::Intrinsic(_) | Op::Compare(_) | Op::Select)
        && !is_slow
        && !inst.exact
        && can_speculate(function, inst, Destination::default())
}
