//! Dead-code elimination: removes instructions, block parameters and roots that nothing observable depends on.
//!
//! Marking starts from effects and exits, so a cycle of values that only feed each other goes too.

use cranelift_entity::{EntitySet, SecondaryMap};

use super::blocks::{entry_blocks, incoming_edges, mark, reachable};
use super::{Analysis, Edge, Function, InstData, Value, ValueDef};

/// Marks a procedure that has not been edited since its dead code was removed.
struct AllLive;

impl Analysis<Function> for AllLive {
    fn compute(_: &Function) -> Self {
        Self
    }
}

pub fn remove_dead_code(function: &mut Function) {
    if function.has_analysis::<AllLive>() {
        return;
    }
    let blocks = reachable(function);
    let incoming = incoming_edges(function, &blocks);
    let entries = entry_blocks(function);
    let mut positions = function.value_table::<u32>();
    // For a root after a call, the same root before it.
    let mut sources = SecondaryMap::<Value, Option<Value>>::new();
    let mut pending: Vec<Value> = Vec::new();
    for &block in &blocks {
        let data = &function.blocks[block];
        data.params.iter().zip(0..).for_each(|(&param, position)| positions[param] = position);
        for inst in function.body(block).filter(|inst| inst.op.has_effect()) {
            pending.extend(&inst.args[..inst.args.len() - inst.roots().len()]);
            inst.roots().for_each(|(before, after)| sources[after] = Some(before));
        }
        pending.extend(&data.terminator.args);
    }

    let live = mark(pending, |value, pending| match function.values[value] {
        ValueDef::Result(inst) if function.insts[inst].op.has_effect() => pending.extend(sources[value]),
        ValueDef::Result(inst) => pending.extend(&function.insts[inst].args),
        ValueDef::Param(block) if !entries[block] => {
            let edges = incoming[block].iter().map(|&(from, index)| function.edge(from, index));
            pending.extend(edges.map(|edge| edge.args[positions[value] as usize]));
        }
        _ => {}
    });

    for block in blocks {
        if !entries[block] {
            function.retain_params(block, &incoming[block], |param| live[param]);
        }
        let is_all_needed = |inst: &InstData| match inst.op.has_effect() {
            true => inst.roots().all(|(_, after)| live[after]),
            false => inst.results.iter().any(|&result| live[result]),
        };
        if function.body(block).all(is_all_needed) {
            continue;
        }
        function.blocks[block].insts.retain(|&inst| {
            let inst = &mut function.insts[inst];
            inst.retain_roots(|after| live[after]);
            inst.op.has_effect() || inst.results.iter().any(|&result| live[result])
        });
    }
    function.analysis::<AllLive>();
}

/// Gives the root an edge to each label whose address reachable code takes, and drops the root if there is none.
pub fn find_return_points(function: &mut Function) {
    let entry = function.entry();
    let (mut seen, mut pending, mut edges) = (EntitySet::new(), vec![entry], vec![Edge::to(entry)]);
    while let Some(block) = pending.pop() {
        for value in function.uses(block) {
            if let ValueDef::Label(point) = function.values[value]
                && seen.insert(point)
            {
                edges.push(Edge::to(point));
                pending.push(point);
            }
        }
        pending.extend(function.successors(block).filter(|&next| seen.insert(next)));
    }
    match edges.len() {
        1 => function.root = entry,
        _ => function.blocks[function.root].terminator.edges = edges,
    }
}
