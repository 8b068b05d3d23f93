//! Lets callers check for the frames of unbounded procedures too, as they do for bounded ones.
//!
//! A procedure is *prepaid* if it has no check, and its need is part of each caller's. All its callers must be known,
//! and each cycle must keep one procedure that checks. A caller then checks for a path that it may not take, so only
//! small needs are prepaid; but what only C entries lead to, outside cycles, is prepaid at any size that fits their
//! stacks. If no check is left below an entry, it is as good as bounded.
//!
//! ```text
//! parse -> statement -> expression -> operand -> expression      `expression` checks for itself and `operand`
//! ```

use super::needs::{Need, Needs, StackUse};
use crate::base::graph::components;
use crate::ir::{CallGraph, Convention, Function, Module, has_unknown_callers};
use crate::options::Options;

/// The most bytes by which a check may come to ask for more than the path that is taken needs.
const LARGEST_PREPAID: u32 = 96;

/// How often each tangle of cycles gives up one procedure, before all of it does.
const MOST_ROUNDS: usize = 16;

/// `uses` are each procedure's, and `needs` has those of the bounded ones. Fills in `Interface::prepaid` and `needs`.
pub fn choose_prepaid(
    module: &mut Module,
    graph: &CallGraph,
    uses: &[&[StackUse]],
    needs: &mut Needs,
    options: &Options,
) {
    let functions = &module.functions;
    let is_unknown = has_unknown_callers(module);
    let can_pay = |function: &Function| !function.attributes.bounded && !function.attributes.exposes_frame;
    let is_candidate = |at: usize| {
        let is_plain = functions[at].convention == Convention::Cmm && !is_unknown[at] && can_pay(&functions[at]);
        is_plain && graph.callers[at].iter().all(|&caller| can_pay(&functions[caller]))
    };
    let order = break_cycles(graph, (0..functions.len()).map(is_candidate).collect());

    let is_entry = |at: usize| matches!(functions[at].convention, Convention::C(_));
    let mut has_known_depth: Vec<bool> = (0..functions.len()).map(is_entry).collect();
    for &at in order.iter().rev() {
        has_known_depth[at] = graph.callers[at].iter().all(|&caller| has_known_depth[caller]);
    }
    let mut prepaid = vec![None; functions.len()];
    for is_generous in [true, false] {
        for &at in &order {
            let need = needs.below_entry(uses[at]);
            prepaid[at] = (need <= LARGEST_PREPAID || is_generous && has_known_depth[at]).then_some(need);
            needs.procedures[functions[at].symbol] = Some(Need::all_checked(prepaid[at].unwrap_or(0)));
        }
        let mut entries = (0..functions.len()).filter(|&at| is_entry(at) && can_pay(&functions[at]));
        if entries.all(|at| needs.below_entry(uses[at]) <= options.entry_stack) {
            break;
        }
    }
    module.functions.iter_mut().zip(prepaid).for_each(|(function, prepaid)| function.interface.prepaid = prepaid);
}

/// Drops candidates until no cycle is left among them, and gives the rest, callees first.
fn break_cycles(graph: &CallGraph, mut is_candidate: Vec<bool>) -> Vec<usize> {
    for round in 0.. {
        let among = |edges: &[usize]| edges.iter().copied().filter(|&other| is_candidate[other]).collect::<Vec<_>>();
        let mut parts = components(is_candidate.len(), |at| among(&graph.callees[at]).into_iter());
        parts.retain(|members| is_candidate[members[0]]);
        let cycles =
            parts.iter().filter(|members| members.len() > 1 || graph.callees[members[0]].contains(&members[0]));
        // The procedure that most paths go through is likely to break most cycles.
        let paths = |&&at: &&usize| among(&graph.callers[at]).len() * among(&graph.callees[at]).len();
        let dropped: Vec<usize> = match round {
            ..MOST_ROUNDS => cycles.filter_map(|members| members.iter().max_by_key(paths)).copied().collect(),
            _ => cycles.flatten().copied().collect(),
        };
        if dropped.is_empty() {
            return parts.concat();
        }
        dropped.into_iter().for_each(|at| is_candidate[at] = false);
    }
    unreachable!("the round after the last finds no cycle")
}
