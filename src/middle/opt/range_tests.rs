//! Merges two branches that test a range, or its opposite, into one unsigned comparison.
//!
//! ```text
//! before:  if (c >= 48 && c <= 57) { ... }
//! after:   if (c - 48 <= 9) { ... }
//! ```

use super::analysis::{Interval, KnownBits, condition_on_edge};
use super::rule::applied;
use crate::ir::{Block, Builder, Comparison, Context, Exit, Function, Value, incoming_edges, reachable};

pub fn merge_range_tests(function: &mut Function, _: &Context) -> bool {
    let blocks = reachable(function);
    let incoming = incoming_edges(function, &blocks);
    let uses = function.use_counts(&blocks);
    let mut merged = false;
    for second in blocks {
        let [(first, inward)] = incoming[second][..] else { continue };
        let [test] = function.blocks[second].insts[..] else { continue };
        let (outer, inner) = (&function.blocks[first].terminator, &function.blocks[second].terminator);
        let is_chain = [outer, inner].iter().all(|terminator| terminator.exit == Exit::Branch { likely: None })
            && outer.edges[inward].target == second
            && function.blocks[second].params.is_empty()
            && function.insts[test].results[..] == inner.args[..]
            && uses[inner.args[0]] == 1;
        // Both branches must leave the range by the same edge.
        let outward = inner.edges.iter().position(|edge| is_chain && *edge == outer.edges[1 - inward]);
        let Some(outward) = outward else { continue };
        let (inside, span) = (inner.edges[1 - outward].clone(), outer.span);
        let ranges = (passing_range(function, first, inward), passing_range(function, second, 1 - outward));
        let (Some((x, a, signed)), Some((y, b, also_signed))) = ranges else { continue };
        let (low, high) = (a.0.max(b.0), a.1.min(b.1));
        if x != y || signed != also_signed || low > high {
            continue;
        }
        applied();
        let mut ir = Builder::new(function, first, span, false);
        let distance = ir.add(x, (low as u32).wrapping_neg());
        let comparison = if inward == 0 { Comparison::LeU } else { Comparison::GtU };
        function.blocks[first].terminator.args[0] = ir.compare(comparison, distance, (high - low) as u32);
        *function.edge_mut(first, inward) = inside;
        merged = true;
    }
    merged
}

/// The value that a branch compares with a constant, the range in which it takes an edge, and whether that is signed.
fn passing_range(function: &mut Function, block: Block, edge: usize) -> Option<(Value, Interval, bool)> {
    use Comparison::*;
    let (comparison, x, bound) = condition_on_edge(function, block, edge)?;
    let (least, most) = KnownBits::default().interval(comparison);
    let (bound, _) = KnownBits::constant(function.as_constant(bound)?).interval(comparison);
    let range = match comparison {
        LtU | LtS => (least, bound - 1),
        LeU | LeS => (least, bound),
        GtU | GtS => (bound + 1, most),
        GeU | GeS => (bound, most),
        Eq | Ne => return None,
    };
    Some((x, range, comparison.is_signed()))
}
