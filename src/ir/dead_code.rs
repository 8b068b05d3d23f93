//! Removes instructions, block parameters and roots that nothing observable depends on.
//!
//! Marking starts from effects and exits, so a cycle of values that only feed each other goes too.

use cranelift_entity::SecondaryMap;

use super::blocks::{entry_blocks, incoming_edges, reachable, retain_params};
use super::{Block, Edge, Function, InstData, Op, Value, ValueDef};

pub fn remove_dead_code(function: &mut Function) {
    let blocks = reachable(function);
    let incoming = incoming_edges(function, &blocks);
    let entries = entry_blocks(function);
    let mut positions = SecondaryMap::<Value, usize>::with_capacity(function.values.len());
    // For a root after a call, the same root before it.
    let mut sources = SecondaryMap::<Value, Option<Value>>::new();
    let mut pending: Vec<Value> = Vec::new();
    for data in blocks.iter().map(|&block| &function.blocks[block]) {
        data.params.iter().enumerate().for_each(|(position, &param)| positions[param] = position);
        for inst in data.insts.iter().map(|&inst| &function.insts[inst]).filter(|inst| inst.op.has_effect()) {
            let (own, roots) = inst.args.split_at(inst.args.len() - root_count(inst));
            pending.extend(own);
            inst.results
                .iter()
                .rev()
                .zip(roots.iter().rev())
                .for_each(|(&after, &before)| sources[after] = Some(before));
        }
        pending.extend(&data.terminator.args);
    }

    let mut live = SecondaryMap::<Value, bool>::with_capacity(function.values.len());
    while let Some(value) = pending.pop() {
        if std::mem::replace(&mut live[value], true) {
            continue;
        }
        match function.values[value] {
            ValueDef::Result(inst) if function.insts[inst].op.has_effect() => pending.extend(sources[value]),
            ValueDef::Result(inst) => pending.extend(&function.insts[inst].args),
            ValueDef::Param(block) if !entries[block] => {
                let edges = incoming[block].iter().map(|&(from, index)| &function.blocks[from].terminator.edges[index]);
                pending.extend(edges.map(|edge| edge.args[positions[value]]));
            }
            _ => {}
        }
    }

    for block in blocks {
        if !entries[block] {
            retain_params(function, block, &incoming[block], |param| live[param]);
        }
        function.blocks[block].insts.retain(|&inst| {
            let inst = &mut function.insts[inst];
            remove_dead_roots(inst, &live);
            inst.op.has_effect() || inst.results.iter().any(|&result| live[result])
        });
    }
}

fn root_count(inst: &InstData) -> usize {
    if let Op::Call(info) = inst.op { info.roots.into() } else { 0 }
}

fn remove_dead_roots(inst: &mut InstData, live: &SecondaryMap<Value, bool>) {
    let Op::Call(info) = &mut inst.op else { return };
    let count = usize::from(info.roots);
    let (first_arg, first_result) = (inst.args.len() - count, inst.results.len() - count);
    let mut kept = 0;
    for root in 0..count {
        if live[inst.results[first_result + root]] {
            inst.args[first_arg + kept] = inst.args[first_arg + root];
            inst.results[first_result + kept] = inst.results[first_result + root];
            kept += 1;
        }
    }
    inst.args.truncate(first_arg + kept);
    inst.results.truncate(first_result + kept);
    info.roots = kept as u16;
}

/// Gives the root an edge to each label whose address reachable code takes, and drops the root if there is none.
pub fn find_return_points(function: &mut Function) {
    let entry = function.entry();
    let (mut seen, mut pending, mut edges) = (SecondaryMap::<Block, bool>::new(), vec![entry], vec![Edge::to(entry)]);
    while let Some(block) = pending.pop() {
        let data = &function.blocks[block];
        for value in
            data.insts.iter().flat_map(|&inst| &function.insts[inst].args).copied().chain(data.terminator.uses())
        {
            if let ValueDef::Label(point) = function.values[value]
                && !std::mem::replace(&mut seen[point], true)
            {
                edges.push(Edge::to(point));
                pending.push(point);
            }
        }
        pending.extend(function.successors(block).filter(|&next| !std::mem::replace(&mut seen[next], true)));
    }
    match edges.len() {
        1 => function.root = entry,
        _ => function.blocks[function.root].terminator.edges = edges,
    }
}
