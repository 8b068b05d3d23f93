//! Which values of one procedure may be secret.

use cranelift_entity::EntityRef;

use crate::base::graph::reached;
use crate::ir::{Function, InstData, Op, Value};

/// A snapshot. A value that is made later counts as public until it is inserted.
#[derive(Default)]
pub struct SecretValues(Vec<bool>);

impl SecretValues {
    pub fn new(function: &Function) -> Self {
        let receives = function.attributes.receives_secrets;
        if !receives && !function.has_secret_marks() {
            return Self::default();
        }
        let mut sources = sources(function);
        if receives {
            sources.extend(&function.blocks[function.entry()].params);
            sources.extend(function.cfg().insts(function).filter_map(|inst| inst.call()).flat_map(|call| call.results));
        }
        let mut users = vec![Vec::new(); function.values.len()];
        for_each_flow(function, |from, to| users[from.index()].push(to.index()));
        Self(reached(users.len(), sources.into_iter().map(Value::index), |value| users[value].iter().copied()))
    }

    pub fn contains(&self, value: Value) -> bool {
        self.0.get(value.index()) == Some(&true)
    }

    /// Whether an access loads or stores a secret. No variable may then stand for its memory: a load decides whether
    /// its value is secret, whatever was stored, but a variable would pass secrecy on.
    pub fn is_moved_by(&self, access: &InstData) -> bool {
        access.op.makes_secret() || access.args[1..].iter().any(|&stored| self.contains(stored))
    }

    pub fn insert(&mut self, value: Value) {
        self.0.resize(self.0.len().max(value.index() + 1), false);
        self.0[value.index()] = true;
    }
}

/// The values that are marked as secret.
pub(super) fn sources(function: &Function) -> Vec<Value> {
    function.cfg().insts(function).filter(|inst| inst.op.makes_secret()).flat_map(|inst| inst.results.clone()).collect()
}

/// Gives each pair of values of which the second is secret if the first is, but for those that a callee joins.
pub(super) fn for_each_flow(function: &Function, mut flow: impl FnMut(Value, Value)) {
    for &block in &function.cfg().order {
        for inst in function.body(block) {
            inst.roots().for_each(|(before, after)| flow(before, after));
            if inst.op.is_pure() && inst.op != Op::Declassify {
                inst.args.iter().for_each(|&arg| inst.results.iter().for_each(|&result| flow(arg, result)));
            }
        }
        for edge in &function.blocks[block].terminator.edges {
            edge.args.iter().zip(&function.blocks[edge.target].params).for_each(|(&arg, &param)| flow(arg, param));
        }
    }
}
