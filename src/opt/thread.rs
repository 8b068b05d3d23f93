//! Copies small blocks into the paths that lead to them, where that saves a branch.

use rustc_hash::FxHashMap;

use super::copy::Duplicator;
use super::edit::{body, incoming_edges, keep_edge, reachable, size, strip_steps};
use crate::ir::cfg::Cfg;
use crate::ir::{Block, Comparison, Exit, Function, Op, Value, eval};
use crate::options::Level;

/// Leads an edge past a branch whose outcome it decides. Gives whether any was.
pub fn thread_jumps(function: &mut Function, level: Level) -> bool {
    let largest = if matches!(level, Level::O1 | Level::Os) { 2 } else { 8 };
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
            let outcomes = incoming[block].iter().map(|&(from, index)| (from, index, outcome(function, from, index)));
            decided.extend(outcomes.filter_map(|(from, index, chosen)| Some((from, index, chosen?))));
        }
    }
    let mut duplicator = Duplicator::default();
    // Backwards, so that the copy of a block already has the edges that lead past its successors.
    for &(from, index, chosen) in decided.iter().rev() {
        let copy = duplicator.copy_target(function, from, index);
        keep_edge(function, copy, chosen);
    }
    duplicator.finish(function);
    !decided.is_empty()
}

/// A constant, or a constant distance from a value.
type Symbolic = (Option<Value>, u32);

/// The edge by which a block is always left when it is entered by this one.
pub fn outcome(function: &Function, from: Block, index: usize) -> Option<usize> {
    let source = &function.blocks[from].terminator;
    let edge = &source.edges[index];
    let target = &function.blocks[edge.target];
    let outside = |value: Value| -> Symbolic {
        let (base, offset) = strip_steps(function, value);
        function.as_constant(value).map_or((Some(base), offset), |word| (None, word))
    };
    let mut local: FxHashMap<Value, Symbolic> =
        target.params.iter().zip(&edge.args).map(|(&param, &arg)| (param, outside(arg))).collect();
    for inst in body(function, edge.target) {
        let args: Vec<Symbolic> =
            inst.args.iter().map(|arg| local.get(arg).copied().unwrap_or_else(|| outside(*arg))).collect();
        let is_equality = matches!(inst.op, Op::Compare(Comparison::Eq | Comparison::Ne));
        let is_decided = args.iter().all(|arg| arg.0.is_none()) || (is_equality && args[0].0 == args[1].0);
        let words: Vec<u32> = args.iter().map(|arg| arg.1).collect();
        let known = eval::operation(&inst.op, &words).filter(|_| is_decided && !inst.exact);
        for (position, &result) in inst.results.iter().enumerate() {
            local.insert(result, known.as_ref().map_or((Some(result), 0), |words| (None, words[position])));
        }
    }
    let &operand = target.terminator.args.first()?;
    let operand = local.get(&operand).copied().unwrap_or_else(|| outside(operand));
    match (target.terminator.exit, operand) {
        (Exit::Branch { .. }, (None, word)) => Some(usize::from(word == 0)),
        (Exit::Branch { .. }, _)
            if matches!(source.exit, Exit::Branch { .. }) && outside(source.args[0]) == operand =>
        {
            Some(index)
        }
        (Exit::Switch, (None, word)) => Some(word as usize).filter(|&word| word < target.terminator.edges.len()),
        _ => None,
    }
}

/// Gives each path into a small returning block its own, so that a fast path shares no exit with a slow one.
pub fn duplicate_returns(function: &mut Function, level: Level) {
    let largest = if level == Level::Os { 1 } else { 4 };
    let blocks = reachable(function);
    let incoming = incoming_edges(function, &blocks);
    let mut duplicator = Duplicator::default();
    for block in blocks {
        let returns = matches!(function.blocks[block].terminator.exit, Exit::XRet { .. } | Exit::XJump { .. });
        if returns && size(function, &[block]) <= largest {
            for &(from, index) in incoming[block].iter().skip(1) {
                if function.blocks[from].terminator.exit != Exit::Switch {
                    duplicator.copy_target(function, from, index);
                }
            }
        }
    }
    duplicator.finish(function);
}
