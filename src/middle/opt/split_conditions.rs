//! Turns a branch on the `&` or `|` of two tests into two branches. Neither test then needs a register, and the second
//! is often skipped.
//!
//! ```text
//! before:  if ((a < b) & (c != 0)) { jump g(); }
//! after:   if (a < b) { if (c != 0) { jump g(); } }
//! ```

use super::analysis::{UseCounts, algebraic_definition, is_fresh};
use super::rule::applied;
use crate::ir::{BinaryOp, Block, Comparison, Context, Edge, Exit, Function, Op, Terminator, Value, reachable};

/// Bounds the work on a tree of tests.
const DEEPEST: u32 = 4;

pub fn split_conditions(function: &mut Function, _: &Context) -> bool {
    // A branch that the source makes on a secret must not give away more than it did.
    if function.attributes.handles_secrets {
        return false;
    }
    let blocks = reachable(function);
    let uses = function.use_counts(&blocks);
    // Two tests from before a call would each need a slot, where their result needs one.
    let tests_fresh = |&it: &Block| function.blocks[it].terminator.args.iter().all(|&arg| is_fresh(function, it, arg));
    let mut pending: Vec<Block> = blocks.into_iter().filter(tests_fresh).collect();
    let mut changed = false;
    while let Some(block) = pending.pop() {
        let Some((op, [first, second], is_negated)) = combination(function, &uses, block) else { continue };
        applied();
        let Terminator { exit, mut edges, span, .. } = function.blocks[block].terminator.clone();
        let exit = match exit {
            Exit::Branch { likely } if is_negated => Exit::Branch { likely: likely.map(|first| !first) },
            _ => exit,
        };
        edges.rotate_left(is_negated.into());
        let rest = function.add_block();
        function.blocks[rest].terminator = Terminator::new(exit, &[second], edges.clone(), span);
        edges[usize::from(op == BinaryOp::Or)] = Edge::to(rest);
        function.blocks[block].terminator = Terminator::new(exit, &[first], edges, span);
        pending.extend([block, rest]);
        changed = true;
    }
    changed
}

/// The operator and the tests that a block branches on, and whether its first edge is for their result being 0.
fn combination(function: &Function, uses: &UseCounts, block: Block) -> Option<(BinaryOp, [Value; 2], bool)> {
    let Terminator { exit: Exit::Branch { .. }, args, .. } = &function.blocks[block].terminator else { return None };
    let unshared = |value: Value| if uses[value] == 1 { algebraic_definition(function, value) } else { None };
    let (mut inst, mut is_negated) = (unshared(args[0])?, false);
    if inst.op == Op::Compare(Comparison::Eq) && function.as_constant(inst.args[1]) == Some(0) {
        (inst, is_negated) = (unshared(inst.args[0])?, true);
    }
    let Op::Binary(op @ (BinaryOp::And | BinaryOp::Or)) = inst.op else { return None };
    let are_tests = inst.args.iter().all(|&arg| is_test(function, arg, DEEPEST));
    are_tests.then_some((op, [inst.args[0], inst.args[1]], is_negated))
}

fn is_test(function: &Function, value: Value, depth: u32) -> bool {
    algebraic_definition(function, value).is_some_and(|inst| match inst.op {
        Op::Compare(_) => true,
        Op::Binary(BinaryOp::And | BinaryOp::Or) => {
            depth > 0 && inst.args.iter().all(|&arg| is_test(function, arg, depth - 1))
        }
        _ => false,
    })
}
