//! Builds SSA form from variables that are assigned many times.
//!
//! The client goes through each block's instructions in order, with blocks in any order, saying what it assigns and
//! asking for what it reads. A read of a variable that the block has not yet assigned gets a placeholder. Once all
//! edges exist, `finish` follows placeholders back through predecessors, keeps as block parameters those at which
//! different values really meet, and replaces the others. A variable that no path has set reads as `Undefined`.

use std::hash::Hash;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::cfg::Cfg;
use super::{Block, Function, Value, ValueDef};

pub struct SsaBuilder<Key> {
    /// The latest value in each block, which is the value at its end once the client is done.
    latest: FxHashMap<(Block, Key), Value>,
    placeholders: Vec<Placeholder<Key>>,
}

struct Placeholder<Key> {
    block: Block,
    key: Key,
    value: Value,
    /// One for each predecessor.
    inputs: SmallVec<[Value; 2]>,
}

impl<Key> Default for SsaBuilder<Key> {
    fn default() -> Self {
        Self { latest: FxHashMap::default(), placeholders: Vec::new() }
    }
}

impl<Key: Copy + Eq + Hash> SsaBuilder<Key> {
    pub fn define(&mut self, block: Block, key: Key, value: Value) {
        self.latest.insert((block, key), value);
    }

    pub fn read(&mut self, function: &mut Function, block: Block, key: Key) -> Value {
        *self.latest.entry((block, key)).or_insert_with(|| {
            let value = function.values.push(ValueDef::Param(block));
            self.placeholders.push(Placeholder { block, key, value, inputs: SmallVec::new() });
            value
        })
    }

    /// Gives the new block parameters, each with its variable.
    pub fn finish(mut self, function: &mut Function) -> Vec<(Value, Key)> {
        if self.placeholders.is_empty() {
            return Vec::new();
        }
        let cfg = Cfg::new(function);
        let undefined = function.immediate(ValueDef::Undefined);
        let mut next = 0;
        while let Some(&Placeholder { block, key, .. }) = self.placeholders.get(next) {
            let mut inputs: SmallVec<[Value; 2]> =
                cfg.predecessors(block).iter().map(|&from| self.read(function, from, key)).collect();
            if inputs.is_empty() {
                inputs.push(undefined);
            }
            self.placeholders[next].inputs = inputs;
            next += 1;
        }
        self.placeholders.sort_by_key(|placeholder| cfg.position(placeholder.block));

        let meaning = self.resolve(undefined);
        let mut parameters = Vec::new();
        for placeholder in self.placeholders.iter().filter(|placeholder| meaning[placeholder.value].is_none()) {
            function.blocks[placeholder.block].params.push(placeholder.value);
            parameters.push((placeholder.value, placeholder.key));
            let mut previous = None;
            for (&from, &input) in cfg.predecessors(placeholder.block).iter().zip(&placeholder.inputs) {
                if previous.replace(from) != Some(from) {
                    let edges = function.blocks[from].terminator.edges.iter_mut();
                    edges.filter(|edge| edge.target == placeholder.block).for_each(|edge| edge.args.push(input));
                }
            }
        }
        function.substitute(|value| meaning[value].unwrap_or(value));
        parameters
    }

    /// What each needless placeholder stands for. The iteration is optimistic, so it sees through cycles of them.
    fn resolve(&self, undefined: Value) -> SecondaryMap<Value, Option<Value>> {
        #[derive(Clone, Copy, Default, PartialEq)]
        enum State {
            #[default]
            Itself,
            Unknown,
            Same(Value),
        }
        let mut states = SecondaryMap::<Value, State>::new();
        self.placeholders.iter().for_each(|placeholder| states[placeholder.value] = State::Unknown);
        let mut rounds = 0;
        let mut changed = true;
        while std::mem::take(&mut changed) {
            rounds += 1;
            for placeholder in &self.placeholders {
                let known = placeholder.inputs.iter().filter_map(|&input| match states[input] {
                    State::Itself => Some(input),
                    State::Unknown => None,
                    State::Same(value) => Some(value),
                });
                let mut others = known.filter(|&value| value != placeholder.value);
                let state = match others.next() {
                    None => continue,
                    Some(first) if others.all(|value| value == first) => State::Same(first),
                    Some(_) => State::Itself,
                };
                // A stale input can make a meeting seem real, so that verdict may be taken back, but not for ever.
                if states[placeholder.value] != state && (rounds < 32 || states[placeholder.value] != State::Itself) {
                    states[placeholder.value] = state;
                    changed = true;
                }
            }
        }
        let mut meaning = SecondaryMap::new();
        for placeholder in &self.placeholders {
            meaning[placeholder.value] = match states[placeholder.value] {
                State::Itself => None,
                State::Unknown => Some(undefined),
                State::Same(value) => Some(value),
            };
        }
        meaning
    }
}
