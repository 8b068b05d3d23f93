//! Copies small blocks into the paths that lead to them, where that saves a branch.

use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::copy::Duplicator;
use super::edit::{
    body, incoming_edges, keep_edge, open_definition, reachable, size, strip_steps, test_on_edge, test_on_entry,
};
use super::rule::applied;
use crate::ir::cfg::Cfg;
use crate::ir::{Block, Comparison, Context, Exit, Function, InstData, Op, Value, eval};
use crate::options::tuning;

/// Leads an edge past a branch whose outcome it decides. Gives whether any was.
pub fn thread_jumps(function: &mut Function, context: &Context) -> bool {
    let largest = tuning::THREADED_BLOCK[context.level()];
    let cfg = Cfg::new(function);
    let incoming = incoming_edges(function, &cfg.order);
    let mut decided = Vec::new();
    for &block in &cfg.order {
        // A way past a loop's header would be a second way into the loop.
        let is_join = incoming[block].iter().all(|&(from, _)| cfg.position(from) < cfg.position(block));
        let is_small = function.blocks[block].terminator.edges.len() > 1
            && body(function, block).count() < largest
            && !body(function, block).any(|inst| inst.op.is_call());
        if incoming[block].len() > 1 && is_join && is_small {
            let outcomes =
                incoming[block].iter().map(|&(from, index)| (from, index, outcome(function, &cfg, from, index)));
            decided.extend(outcomes.filter_map(|(from, index, chosen)| Some((from, index, chosen?))));
        }
    }
    let mut duplicator = Duplicator::default();
    // Backwards, so that the copy of a block already has the edges that lead past its successors.
    for &(from, index, chosen) in decided.iter().rev() {
        applied();
        let copy = duplicator.copy_target(function, from, index);
        keep_edge(function, copy, chosen);
    }
    duplicator.finish(function);
    !decided.is_empty()
}

/// A constant, or a constant distance from a value.
type Symbolic = (Option<Value>, u32);

/// How many blocks before an edge are searched for tests that hold on it.
const TESTS_RECALLED: usize = 4;

/// The edge by which a block is always left when it is entered by this one.
pub fn outcome(function: &mut Function, cfg: &Cfg, from: Block, index: usize) -> Option<usize> {
    let above = std::iter::successors(Some(from), |&block| cfg.immediate_dominator(block)).take(TESTS_RECALLED);
    let mut tests: Vec<_> = above.filter_map(|block| test_on_entry(function, cfg, block)).collect();
    tests.extend(test_on_edge(function, from, index));
    let function = &*function;
    let outside = |value: Value| -> Symbolic {
        let (base, offset) = strip_steps(function, value);
        function.as_constant(value).map_or((Some(base), offset), |word| (None, word))
    };
    let compare = |asked: Comparison, a: Symbolic, b: Symbolic| {
        if a.0 == b.0 && (a.0.is_none() || matches!(asked, Comparison::Eq | Comparison::Ne)) {
            return Some(eval::compare(asked, a.1, b.1));
        }
        let both_ways = tests.iter().flat_map(|&(held, x, y)| [(held, x, y), (held.swapped(), y, x)]);
        let mut alike = both_ways.filter(|&(_, x, y)| (outside(x), outside(y)) == (a, b));
        alike.find(|&(held, ..)| held == asked || held == asked.negated()).map(|(held, ..)| held == asked)
    };

    let edge = &function.blocks[from].terminator.edges[index];
    let target = &function.blocks[edge.target];
    let mut local: FxHashMap<Value, Symbolic> =
        target.params.iter().zip(&edge.args).map(|(&param, &arg)| (param, outside(arg))).collect();
    let meaning =
        |local: &FxHashMap<Value, Symbolic>, value: Value| local.get(&value).copied().unwrap_or_else(|| outside(value));
    for inst in body(function, edge.target).filter(|inst| !inst.exact) {
        let args: Vec<Symbolic> = inst.args.iter().map(|&arg| meaning(&local, arg)).collect();
        let words: Option<Vec<u32>> = args.iter().map(|&(base, word)| base.is_none().then_some(word)).collect();
        let known = match inst.op {
            Op::Compare(comparison) => compare(comparison, args[0], args[1]).map(|holds| smallvec![holds.into()]),
            _ => words.and_then(|words| eval::operation(&inst.op, &words)),
        };
        local.extend(inst.results.iter().zip(known.unwrap_or_default()).map(|(&result, word)| (result, (None, word))));
    }
    let operand = meaning(&local, *target.terminator.args.first()?);
    match (target.terminator.exit, operand) {
        (Exit::Branch { .. }, _) => {
            let by_definition = || match open_definition(function, operand.0.filter(|_| operand.1 == 0)?)? {
                InstData { op: Op::Compare(comparison), args, .. } => {
                    compare(*comparison, outside(args[0]), outside(args[1]))
                }
                _ => None,
            };
            compare(Comparison::Ne, operand, (None, 0)).or_else(by_definition).map(|taken| usize::from(!taken))
        }
        (Exit::Switch, (None, word)) => Some(word as usize).filter(|&word| word < target.terminator.edges.len()),
        _ => None,
    }
}

/// Gives each path into a small returning block its own, so that a fast path shares no exit with a slow one.
pub fn duplicate_returns(function: &mut Function, context: &Context) {
    let level = context.level();
    let largest = tuning::DUPLICATED_RETURN[level];
    let blocks = reachable(function);
    let incoming = incoming_edges(function, &blocks);
    let mut duplicator = Duplicator::default();
    for block in blocks {
        let returns = match function.blocks[block].terminator.exit {
            Exit::Return => !tuning::FOR_SIZE[level] && !function.attributes.secret,
            exit => matches!(exit, Exit::XRet { .. } | Exit::XJump { .. }),
        };
        if returns && size(function, &[block]) <= largest {
            for &(from, index) in incoming[block].iter().skip(1) {
                if function.blocks[from].terminator.exit != Exit::Switch {
                    applied();
                    duplicator.copy_target(function, from, index);
                }
            }
        }
    }
    duplicator.finish(function);
}
