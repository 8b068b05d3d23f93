//! CFG simplification: bypasses empty blocks, drops branches that have only one way to go, removes redundant block
//! parameters (trivial φs), and merges straight chains of blocks.
//!
//! ```text
//! before:  block0(a, b): branch a, block1, block2      after:  block0(a, b): return b
//!          block1:       goto block3(b)
//!          block2:       goto block3(b)
//!          block3(x):    return x
//! ```

use std::cell::LazyCell;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::analysis::is_cycle_header;
use super::edit::{Replacements, keep_edge};
use crate::base::Span;
use crate::ir::{Analysis, Context, Edge, Exit, Function, Terminator, Value, entry_blocks, incoming_edges};

/// `simplify_cfg` with the signature of a row in the table of passes.
pub fn pass(function: &mut Function, _: &Context) {
    simplify_cfg(function);
}

/// Marks a procedure that has not been edited since the pass began on it, not even by the pass.
struct AlreadySimple;

impl Analysis<Function> for AlreadySimple {
    fn compute(_: &Function) -> Self {
        Self
    }
}

/// Gives whether some value was replaced, so that more may fold.
pub fn simplify_cfg(function: &mut Function) -> bool {
    if function.blocks[function.root].terminator.edges.is_empty() || function.has_analysis::<AlreadySimple>() {
        return false;
    }
    function.analysis::<AlreadySimple>();
    bypass_empty_blocks(function);
    let replaced = remove_redundant_params(function);
    merge_chains(function);
    replaced
}

fn bypass_empty_blocks(function: &mut Function) {
    let cfg = function.cfg();
    let counts = LazyCell::new(|| function.use_counts(&cfg.order));
    let (mut can_bypass, mut own_uses) = (function.block_table::<bool>(), function.value_table::<u32>());
    for &block in &cfg.order {
        let data = &function.blocks[block];
        // An empty loop header stays, or its loop would fuse with an inner one.
        if data.insts.is_empty() && !is_cycle_header(&cfg, block) {
            data.terminator.uses().for_each(|value| own_uses[value] += 1);
            can_bypass[block] = data.params.iter().all(|&param| own_uses[param] == counts[param]);
        }
    }
    // Backwards, so that a block's own edge has already been led past the empty blocks that follow it.
    for &block in cfg.order.iter().rev() {
        if function.blocks[block].terminator.exit == Exit::Enter {
            continue;
        }
        for index in 0..function.blocks[block].terminator.edges.len() {
            let edge = function.edge(block, index);
            let middle = &function.blocks[edge.target];
            if can_bypass[edge.target] && middle.terminator.exit == Exit::Goto {
                let onward = &middle.terminator.edges[0];
                let passed: FxHashMap<Value, Value> = middle.params.iter().copied().zip(edge.args.clone()).collect();
                let args = onward.args.iter().map(|arg| *passed.get(arg).unwrap_or(arg)).collect();
                *function.edge_mut(block, index) = Edge { target: onward.target, args };
            }
        }
        if let Some(index) = only_choice(function, &function.blocks[block].terminator) {
            keep_edge(function, block, index);
        }
    }
}

/// The one edge that a branch or switch needs, if each other is the same or leads straight to `unreachable`.
fn only_choice(function: &Function, terminator: &Terminator) -> Option<usize> {
    let is_possible = |edge: &Edge| {
        let target = &function.blocks[edge.target];
        !target.insts.is_empty() || target.terminator.exit != Exit::Unreachable
    };
    let mut possible = terminator.edges.iter().enumerate().filter(|(_, edge)| is_possible(edge));
    let (index, first) = possible.next()?;
    (terminator.edges.len() > 1 && possible.all(|(_, edge)| edge == first)).then_some(index)
}

/// Removes parameters that always get one value, or the same values as an earlier parameter.
fn remove_redundant_params(function: &mut Function) -> bool {
    let cfg = function.cfg();
    let incoming = incoming_edges(function, &cfg.order);
    let entries = entry_blocks(function);
    let mut replacements = Replacements::default();
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for &block in cfg.order.iter().filter(|&&block| !entries[block]) {
            let mut seen = FxHashMap::default();
            for position in 0..function.blocks[block].params.len() {
                let param = function.blocks[block].params[position];
                if replacements.contains(param) {
                    continue;
                }
                let passed = incoming[block].iter().map(|&(from, index)| function.edge(from, index).args[position]);
                let passed = passed.map(|arg| replacements.resolve(arg));
                let arguments: SmallVec<[Option<Value>; 4]> = passed.map(|arg| (arg != param).then_some(arg)).collect();
                let mut others = arguments.iter().flatten().copied();
                let only = others.next().filter(|&first| others.all(|other| other == first));
                let same = only.unwrap_or_else(|| *seen.entry(arguments).or_insert(param));
                if same != param {
                    replacements.set(function, param, same);
                    changed = true;
                }
            }
        }
    }
    for &block in &cfg.order {
        function.retain_params(block, &incoming[block], |param| !replacements.contains(param));
    }
    replacements.apply(function)
}

/// Appends each block that has one way in, by a plain `goto`, to the block before it.
fn merge_chains(function: &mut Function) {
    let cfg = function.cfg();
    for &block in &cfg.order {
        while let Terminator { exit: Exit::Goto, edges, .. } = &function.blocks[block].terminator
            && let next = edges[0].target
            && cfg.predecessors(next).len() == 1
            && function.blocks[next].params.is_empty()
        {
            let dead_end = Terminator::new(Exit::Unreachable, &[], Vec::new(), Span::default());
            let mut insts = std::mem::take(&mut function.blocks[next].insts);
            function.blocks[block].insts.append(&mut insts);
            function.blocks[block].terminator = std::mem::replace(&mut function.blocks[next].terminator, dead_end);
        }
    }
}
