//! Jump threading: an edge that decides the branch of the small block it enters gets a copy of that block without it.
//!
//! ```text
//! before:  ok = 0; if (W_[p]) { W_[p] = 0; ok = 1; } if (ok) { jump g(); }
//! after:   if (W_[p]) { W_[p] = 0; jump g(); }
//! ```
//!
//! The block is run symbolically on the edge's arguments, under the conditions of the last few branches before it.

use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::analysis::{as_comparison, both_ways, condition_on_edge, condition_on_entry, has_call, split_offset};
use super::duplicate::Duplicator;
use super::edit::keep_edge;
use super::rule::applied;
use crate::ir::Comparison::{self, Eq, Ne};
use crate::ir::{Block, Cfg, Context, Exit, Function, Op, Value, eval, incoming_edges};
use crate::options::tuning;

pub fn thread_jumps(function: &mut Function, context: &Context) -> bool {
    let largest = tuning::THREADED_BLOCK[context.level()];
    let cfg = function.cfg();
    let incoming = incoming_edges(function, &cfg.order);
    let mut decided = Vec::new();
    for &block in &cfg.order {
        // A way past a loop's header would be a second way into the loop.
        let is_join = incoming[block].iter().all(|&(from, _)| cfg.position(from) < cfg.position(block));
        let is_small = function.blocks[block].terminator.edges.len() > 1
            && function.body(block).len() < largest
            && !has_call(function, block);
        if incoming[block].len() > 1 && is_join && is_small {
            let decide = |&(from, index): &_| Some((from, index, decided_exit(function, &cfg, from, index)?));
            decided.extend(incoming[block].iter().filter_map(decide));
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

/// How many blocks before an edge are searched for conditions that hold on it.
const BLOCKS_CONSULTED: usize = 4;

/// The edge by which a block is always left when it is entered by this one.
pub fn decided_exit(function: &mut Function, cfg: &Cfg, from: Block, index: usize) -> Option<usize> {
    let above = cfg.dominators(from).take(BLOCKS_CONSULTED);
    let mut conditions: Vec<_> = above.filter_map(|block| condition_on_entry(function, cfg, block)).collect();
    conditions.extend(condition_on_edge(function, from, index));
    let function = &*function;
    let outside = |value: Value| -> Symbolic {
        let (base, offset) = split_offset(function, value);
        function.as_constant(value).map_or((Some(base), offset), |word| (None, word))
    };
    let compare = |asked: Comparison, a: Symbolic, b: Symbolic| {
        if a.0 == b.0 && (a.0.is_none() || matches!(asked, Eq | Ne)) {
            return Some(eval::compare(asked, a.1, b.1));
        }
        let known = conditions.iter().flat_map(|&condition| both_ways(condition));
        let mut alike = known.filter(|&(_, x, y)| (outside(x), outside(y)) == (a, b));
        alike.find(|&(held, ..)| held == asked || held == asked.negated()).map(|(held, ..)| held == asked)
    };

    let edge = function.edge(from, index);
    let target = &function.blocks[edge.target];
    let mut local: FxHashMap<Value, Symbolic> =
        target.params.iter().zip(&edge.args).map(|(&param, &arg)| (param, outside(arg))).collect();
    let meaning = |local: &FxHashMap<_, _>, value| local.get(&value).copied().unwrap_or_else(|| outside(value));
    for inst in function.body(edge.target).filter(|inst| !inst.exact) {
        let args: Vec<Symbolic> = inst.args.iter().map(|&arg| meaning(&local, arg)).collect();
        let words: Option<Vec<u32>> = args.iter().map(|&(base, word)| base.is_none().then_some(word)).collect();
        let known = match inst.op {
            Op::Compare(comparison) => compare(comparison, args[0], args[1]).map(|holds| smallvec![holds.into()]),
            _ => words.and_then(|words| eval::operation(&inst.op, &words)),
        };
        local.extend(inst.results.iter().zip(known.unwrap_or_default()).map(|(&result, word)| (result, (None, word))));
    }
    let operand = meaning(&local, *target.terminator.args.first()?);
    // The condition may have been computed before the block.
    let by_definition = || {
        let (Some(value), 0) = operand else { return None };
        let (test, a, b) = as_comparison(function, value)?;
        compare(test, outside(a), outside(b))
    };
    match (target.terminator.exit, operand) {
        (Exit::Branch { .. }, _) => Some(usize::from(!compare(Ne, operand, (None, 0)).or_else(by_definition)?)),
        (Exit::Switch, (None, word)) if (word as usize) < target.terminator.edges.len() => Some(word as usize),
        _ => None,
    }
}
