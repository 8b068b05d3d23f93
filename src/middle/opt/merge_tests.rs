//! Merges two branches with a common destination, where one test can stand for both. Tests of one value against
//! constants are left to `switches`.
//!
//! ```text
//! before:  if (a > b || a == b) { jump g(); }        after:  if (a >= b) { jump g(); }
//! before:  if (a & 1 || a & 8) { jump g(); }         after:  if (a & 9) { jump g(); }
//! ```

use super::analysis::{Condition, binary_operands, both_ways, comparison_for, condition_on_edge, is_fresh, relations};
use super::rule::{Rewrite, rewrite};
use crate::ir::{BinaryOp, Builder, Comparison, Context, Exit, Function, Op, Value, incoming_edges, reachable};

/// The second block may hold a mask and a comparison.
const LONGEST_TEST: usize = 2;

pub fn merge_tests(function: &mut Function, _: &Context) -> bool {
    let blocks = reachable(function);
    let (incoming, uses) = (incoming_edges(function, &blocks), function.use_counts(&blocks));
    let mut merged = false;
    // Backwards, so that a chain folds up into its first test.
    for &second in blocks.iter().rev() {
        let [(first, inward)] = incoming[second][..] else { continue };
        let (outer, inner) = (&function.blocks[first].terminator, &function.blocks[second].terminator);
        let is_chain = [outer, inner].iter().all(|terminator| terminator.exit == Exit::Branch { likely: None })
            && function.blocks[second].params.is_empty()
            && function.body(second).len() <= LONGEST_TEST
            && function.body(second).all(|it| matches!(it.op, Op::Compare(_) | Op::Binary(BinaryOp::And)) && !it.exact)
            && function.definitions(second).all(|value| uses[value] <= 1)
            && is_fresh(function, first, outer.args[0]);
        let Some(outward) = inner.edges.iter().position(|edge| is_chain && *edge == outer.edges[1 - inward]) else {
            continue;
        };
        let (onward, span) = (inner.edges[1 - outward].clone(), outer.span);
        let leaving = condition_on_edge(function, first, 1 - inward).zip(condition_on_edge(function, second, outward));
        let mut ir = Builder::new(function, first, span, false);
        let Some(either) = leaving.and_then(|(a, b)| either(&mut ir, a, b)) else { continue };
        let (comparison, a, b) = either.into_inner();
        let mut insts = std::mem::take(&mut ir.function.blocks[second].insts);
        ir.function.blur(&insts);
        ir.function.blocks[first].insts.append(&mut insts);
        let condition = ir.compare(if inward == 1 { comparison } else { comparison.negated() }, a, b);
        function.blocks[first].terminator.args[0] = condition;
        *function.edge_mut(first, inward) = onward;
        merged = true;
    }
    merged
}

/// A condition that holds exactly if one of two does, and that uses only what the first does.
fn either(ir: &mut Builder, first: Condition, second: Condition) -> Rewrite<Condition> {
    if let Some((other, ..)) = both_ways(second).into_iter().find(|it| (it.1, it.2) == (first.1, first.2)) {
        return rewrite((comparison_for(relations(first.0) | relations(other))?, first.1, first.2));
    }
    let masked = |(comparison, value, zero): Condition| -> Option<(Value, u32)> {
        let (word, mask) = binary_operands(ir.function, value, BinaryOp::And)?;
        (comparison == Comparison::Ne && ir.as_constant(zero) == Some(0)).then_some((word, ir.as_constant(mask)?))
    };
    let ((word, mask), (same, other)) = (masked(first)?, masked(second)?);
    if word != same || !is_fresh(ir.function, ir.block, first.1) {
        return None;
    }
    rewrite((Comparison::Ne, ir.and(word, mask | other), first.2))
}
