//! Removes what lowering made in case it was needed, so that the later stages need no optimiser before them.

use cranelift_entity::SecondaryMap;

use crate::front::check::Facts;
use crate::ir::dead_code::{find_return_points, remove_dead_code};
use crate::ir::{Block, CallInfo, Cfg, Convention, Edge, Exit, Function, Op, Terminator, Value};

/// For a procedure that has been checked, and whose calls are known to be bounded or not.
pub fn clean_up(function: &mut Function, facts: &Facts) {
    decide_constant_branches(function);
    if function.root != function.entry() {
        find_return_points(function);
    }
    let cfg = function.cfg();
    keep_sp_across_bounded_calls(function, &cfg);
    remove_dead_code(function);
    remove_unused_registers(function, &cfg, facts.parameters.iter().map(|ty| ty.words()).sum());
}

/// Lowering keeps a branch whose condition is constant only by way of a variable, so that the checks see both arms.
fn decide_constant_branches(function: &mut Function) {
    for block in function.blocks.keys() {
        let exit = &function.blocks[block].terminator;
        let index = match (exit.exit, exit.args.first().and_then(|&arg| function.as_constant(arg))) {
            (Exit::Branch { .. }, Some(word)) => usize::from(word == 0),
            (Exit::Switch, Some(word)) => (word as usize).min(exit.edges.len() - 1),
            _ => continue,
        };
        function.blocks[block].terminator = Terminator::goto(exit.edges[index].clone(), exit.span);
    }
}

/// A bounded call cannot move the stack, so the Sp that it gives is replaced by the Sp that it was given. Block
/// parameters that then always get the same value (trivial φs) are replaced by that value.
fn keep_sp_across_bounded_calls(function: &mut Function, cfg: &Cfg) {
    let mut same = SecondaryMap::<Value, Option<Value>>::new();
    let resolve = |same: &SecondaryMap<Value, Option<Value>>, mut value: Value| {
        while let Some(earlier) = same[value] {
            value = earlier;
        }
        value
    };
    let mut incoming = SecondaryMap::<Block, Vec<&Edge>>::new();
    for inst in cfg.insts(function).filter(|inst| matches!(inst.op, Op::Call(CallInfo { bounded: true, .. }))) {
        same[inst.results[0]] = inst.sp().map(|sp| resolve(&same, sp));
    }
    let edges = cfg.order.iter().flat_map(|&block| &function.blocks[block].terminator.edges);
    edges.filter(|edge| !edge.args.is_empty()).for_each(|edge| incoming[edge.target].push(edge));
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for &block in &cfg.order {
            for (index, &param) in function.blocks[block].params.iter().enumerate() {
                let args = incoming[block].iter().map(|edge| resolve(&same, edge.args[index]));
                let mut others = args.filter(|&arg| arg != param);
                if same[param].is_none()
                    && let Some(only) = others.next().filter(|&first| others.all(|arg| arg == first))
                {
                    same[param] = Some(only);
                    has_changed = true;
                }
            }
        }
    }
    function.substitute(|value| resolve(&same, value));
}

/// Drops the R registers after the last that is used: lowering gives all ten to entries and stored return points.
fn remove_unused_registers(function: &mut Function, cfg: &Cfg, parameter_words: usize) {
    let uses = function.use_counts(&cfg.order);
    let needed = |values: &[Value]| 1 + values.iter().rposition(|&value| uses[value] > 0).unwrap_or(0);
    for &block in &cfg.order {
        for &inst in &function.blocks[block].insts {
            let inst = &mut function.insts[inst];
            if matches!(inst.op, Op::XCall(..)) {
                inst.results.truncate(needed(&inst.results));
            }
        }
    }
    if function.convention == Convention::Cmm {
        let points = function.return_points().map(|point| (point, 0));
        for (block, declared) in points.chain([(function.entry(), parameter_words)]).collect::<Vec<_>>() {
            let params = &mut function.blocks[block].params;
            params.truncate(needed(params).max(1 + declared));
        }
    }
}
