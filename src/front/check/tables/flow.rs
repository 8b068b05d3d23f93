//! What each indirect callee of one procedure may be.
//!
//! Only the values that a callee is computed from are evaluated. Each starts as the empty set, and sweeps in reverse
//! postorder evaluate again those whose inputs have changed.

use std::collections::BTreeSet;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use super::words::{SetId, Sets};
use crate::ir::{Access, BinaryOp, Function, Op, Size, Value, entry_blocks, incoming_edges};

/// How often a value may change before it counts as anything. Only a walk along a long list takes so many sweeps.
const MOST_CHANGES: u32 = 64;

#[derive(Clone, Copy)]
enum Rule {
    Binary(BinaryOp),
    Merge,
    Load { offset: i32 },
}

/// How each value that is followed comes from its inputs.
fn rules(function: &Function) -> Vec<(Value, Rule, Vec<Value>)> {
    let cfg = function.cfg();
    let (incoming, is_entry) = (incoming_edges(function, &cfg.order), entry_blocks(function));
    let mut rules = Vec::new();
    for &block in &cfg.order {
        for (index, &param) in function.blocks[block].params.iter().enumerate().filter(|_| !is_entry[block]) {
            let inputs = incoming[block].iter().map(|&(from, edge)| function.edge(from, edge).args[index]);
            rules.push((param, Rule::Merge, inputs.collect()));
        }
        for inst in function.body(block) {
            let (rule, inputs) = match inst.op {
                Op::Binary(op) => (Rule::Binary(op), &inst.args[..]),
                Op::Select => (Rule::Merge, &inst.args[1..]),
                Op::Load(Access { size: Size::Word, volatile: false, offset, .. }) => {
                    (Rule::Load { offset }, &inst.args[..])
                }
                _ => continue,
            };
            rules.push((inst.results[0], rule, inputs.to_vec()));
        }
    }
    rules
}

/// Gives the set of each of the callees, and of the values that they come from.
pub fn solve(function: &Function, callees: &[Value], sets: &mut Sets) -> FxHashMap<Value, SetId> {
    let rules = rules(function);
    let ranks: SecondaryMap<Value, Option<usize>> = rules.iter().enumerate().map(|(at, it)| (it.0, Some(at))).collect();
    let (mut known, mut users) = (FxHashMap::default(), FxHashMap::<Value, Vec<usize>>::default());
    // Each with the sweep in which it is due.
    let mut due = BTreeSet::new();
    let mut pending = callees.to_vec();
    while let Some(value) = pending.pop() {
        known.entry(value).or_insert_with(|| {
            let Some(rank) = ranks[value] else { return sets.immediate(function.values[value]) };
            rules[rank].2.iter().for_each(|&input| users.entry(input).or_default().push(rank));
            pending.extend(&rules[rank].2);
            due.insert((0u32, rank));
            SetId::EMPTY
        });
    }
    let mut changes = vec![0; rules.len()];
    while let Some((sweep, rank)) = due.pop_first() {
        let (value, rule, inputs) = &rules[rank];
        let set = match *rule {
            _ if changes[rank] >= MOST_CHANGES => SetId::WILD,
            Rule::Binary(op) => sets.binary(op, known[&inputs[0]], known[&inputs[1]]),
            Rule::Merge => sets.merge(inputs.iter().map(|input| known[input]).collect()),
            Rule::Load { offset } => sets.load(known[&inputs[0]], offset),
        };
        if known.insert(*value, set) != Some(set) {
            changes[rank] += 1;
            due.extend(users.get(value).into_iter().flatten().map(|&user| (sweep + u32::from(user <= rank), user)));
        }
    }
    known
}
