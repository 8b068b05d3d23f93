//! Finds the states of state machines: parameters of a loop that it tests, and that it sets to several constants and
//! never computes. Jump threading leads each assignment straight to its arm, so if-conversion must leave them be.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashSet;

use super::patterns::{as_comparison, is_cycle_header, split_offset};
use crate::ir::{Block, Exit, Function, Op, Value, ValueDef, entry_blocks, incoming_edges};

/// With two, it is a flag, which is as cheap to test as to jump on.
const LEAST_STATES: usize = 3;

/// Bounds the work: the most arguments that are followed for one variable.
const MOST_ARGUMENTS: usize = 512;

/// Marks the parameters that hold a state, in a header or on the way to one.
pub fn state_variables(function: &Function) -> SecondaryMap<Value, bool> {
    let (cfg, mut is_state) = (function.cfg(), SecondaryMap::new());
    let tested = cfg.order.iter().filter_map(|&block| {
        let terminator = &function.blocks[block].terminator;
        let operand = match terminator.exit {
            Exit::Switch => terminator.args[0],
            Exit::Branch { .. } => {
                as_comparison(function, terminator.args[0]).filter(|it| function.is_immediate(it.2))?.1
            }
            _ => return None,
        };
        let (value, _) = split_offset(function, operand);
        matches!(function.values[value], ValueDef::Param(header) if is_cycle_header(&cfg, header)).then_some(value)
    });
    let candidates: FxHashSet<Value> = tested.collect();
    if candidates.is_empty() {
        return is_state;
    }
    let (incoming, entries) = (incoming_edges(function, &cfg.order), entry_blocks(function));
    'candidates: for candidate in candidates {
        let (mut sources, mut pending, mut work) = (FxHashSet::default(), vec![candidate], 0);
        while let Some(value) = pending.pop() {
            work += 1;
            let is_computed = function.definition(value).is_some_and(|inst| matches!(inst.op, Op::Binary(_)));
            if is_computed || work > MOST_ARGUMENTS {
                continue 'candidates;
            }
            if let (true, ValueDef::Param(block)) = (sources.insert(value), function.values[value])
                && !entries[block]
                && let Some(position) = function.blocks[block].params.iter().position(|&param| param == value)
            {
                // The first state may come from anywhere.
                let counts = |&(from, arg): &(Block, Value)| {
                    value != candidate || cfg.position(from) >= cfg.position(block) || function.is_immediate(arg)
                };
                let args =
                    incoming[block].iter().map(|&(from, index)| (from, function.edge(from, index).args[position]));
                pending.extend(args.filter(counts).map(|(_, arg)| arg));
            }
        }
        if sources.iter().filter(|&&source| function.as_constant(source).is_some()).count() >= LEAST_STATES {
            let params = sources.into_iter().filter(|&source| matches!(function.values[source], ValueDef::Param(_)));
            params.for_each(|param| is_state[param] = true);
        }
    }
    is_state
}
