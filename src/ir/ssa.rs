//! Builds SSA form from variables that are assigned many times.
//!
//! The client goes through each block's instructions in order, with blocks in any order, saying what it assigns and
//! asking for what it reads. A read of a variable that the block has not yet assigned gets a placeholder. Once all
//! edges exist, `finish` follows placeholders back through predecessors, keeps as block parameters those at which
//! different values really meet, and replaces the others. A variable that no path has set reads as `Undefined`.
//!
//! A variable that merely passes through some blocks gets no placeholders there: the search jumps up the
//! dominator tree as far as `Shortcuts` can show that nothing assigns it on the way.

use std::hash::Hash;

use cranelift_entity::PrimaryMap;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::blocks::incoming_edges;
use super::cfg::Cfg;
use super::{Block, Function, Value, ValueDef};

pub struct SsaBuilder<Key> {
    /// The latest value in each block, which is the value at its end once the client is done.
    latest: FxHashMap<(Block, Key), Value>,
    /// The blocks that assign each variable.
    assignments: FxHashMap<Key, SmallVec<[Block; 2]>>,
    placeholders: Vec<Placeholder<Key>>,
}

struct Placeholder<Key> {
    block: Block,
    key: Key,
    value: Value,
    /// One for each predecessor, or one for them all.
    inputs: SmallVec<[Value; 2]>,
}

impl<Key> Default for SsaBuilder<Key> {
    fn default() -> Self {
        Self { latest: FxHashMap::default(), assignments: FxHashMap::default(), placeholders: Vec::new() }
    }
}

impl<Key: Copy + Eq + Hash> SsaBuilder<Key> {
    pub fn define(&mut self, block: Block, key: Key, value: Value) {
        self.latest.insert((block, key), value);
        let blocks = self.assignments.entry(key).or_default();
        if blocks.last() != Some(&block) {
            blocks.push(block);
        }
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
        let cfg = function.cfg();
        let undefined = function.immediate(ValueDef::Undefined);
        self.find_inputs(function, &cfg, undefined);
        self.placeholders.sort_by_key(|placeholder| cfg.position(placeholder.block));

        let replacements = self.resolve(function);
        let incoming = incoming_edges(function, &cfg.order);
        let mut parameters = Vec::new();
        let needed = self.placeholders.into_iter().filter(|own| replacements[own.value] == Some(own.value));
        for Placeholder { block, key, value, inputs } in needed {
            function.blocks[block].params.push(value);
            parameters.push((value, key));
            for (&(from, index), &input) in incoming[block].iter().zip(inputs.iter().cycle()) {
                function.edge_mut(from, index).args.push(input);
            }
        }
        function.substitute(|value| replacements[value].unwrap_or(undefined));
        parameters
    }

    /// Gives each placeholder its inputs, which may be new placeholders.
    fn find_inputs(&mut self, function: &mut Function, cfg: &Cfg, undefined: Value) {
        let shortcuts = Shortcuts::new(cfg);
        let mut assignments = std::mem::take(&mut self.assignments);
        for blocks in assignments.values_mut() {
            blocks.retain(|block| cfg.is_reachable(*block));
            blocks.sort_unstable_by_key(|&block| cfg.position(block));
        }
        let mut next = 0;
        while let Some(&Placeholder { block, key, .. }) = self.placeholders.get(next) {
            let assigning = assignments.get(&key).map_or(&[][..], |blocks| blocks);
            let at_end = |from: &Block| {
                let known = self.latest.get(&(*from, key)).copied();
                known.unwrap_or_else(|| self.read(function, shortcuts.source(*from, assigning).unwrap_or(*from), key))
            };
            let inputs = match (cfg.predecessors(block), shortcuts.source(block, assigning)) {
                ([], _) => smallvec![undefined],
                (_, Some(source)) => smallvec![self.read(function, source, key)],
                (predecessors, None) => predecessors.iter().map(at_end).collect(),
            };
            self.placeholders[next].inputs = inputs;
            next += 1;
        }
    }

    /// What each value stands for: itself, unless it is a needless placeholder, and `None` if no path gives it a value.
    /// The iteration is optimistic, so it sees through cycles of placeholders.
    fn resolve(&self, function: &Function) -> PrimaryMap<Value, Option<Value>> {
        let mut resolved: PrimaryMap<Value, _> = function.values.keys().map(Some).collect();
        self.placeholders.iter().for_each(|placeholder| resolved[placeholder.value] = None);
        let mut rounds = 0;
        let mut changed = true;
        while std::mem::take(&mut changed) {
            rounds += 1;
            for &Placeholder { value, ref inputs, .. } in &self.placeholders {
                let mut others = inputs.iter().filter_map(|&input| resolved[input]).filter(|&other| other != value);
                let Some(first) = others.next() else { continue };
                let verdict = if others.all(|other| other == first) { first } else { value };
                // An input that is out of date can make a parameter seem needed, so that verdict may be taken back.
                // After 32 rounds it stands, which ensures an end.
                if rounds < 32 || resolved[value] != Some(value) {
                    changed |= resolved[value].replace(verdict) != Some(verdict);
                }
            }
        }
        resolved
    }
}

/// Finds how far up the dominator tree a variable is sure to have the value that it has at the start of a block.
///
/// A path from a dominator to a block stays between the two in reverse postorder, unless it takes a backward edge that
/// spans the block. So it is enough to look at the variable's last assignment before the block and, if it has any later
/// one, at the nearest target of such an edge.
struct Shortcuts<'a> {
    cfg: &'a Cfg,
    /// By position in `Cfg::order`, as are the positions that they hold.
    nodes: Vec<Shortcut>,
}

#[derive(Clone, Copy, Default)]
struct Shortcut {
    parent: usize,
    /// A dominator further up, by which any is found in logarithmic time (Myers's skew-binary jumps).
    jump: usize,
    depth: usize,
    /// The nearest target of a backward edge that spans the block.
    cycle_start: usize,
}

impl<'a> Shortcuts<'a> {
    fn new(cfg: &'a Cfg) -> Self {
        let mut nodes = vec![Shortcut::default()];
        // The target of each backward edge that may span this block, with its last source.
        let mut cycles: Vec<(usize, usize)> = Vec::new();
        for (position, &block) in cfg.order.iter().enumerate().skip(1) {
            cycles.extend(cfg.predecessors(block).last().map(|&last| (position, cfg.position(last))));
            while cycles.pop_if(|&mut (_, source)| source < position).is_some() {}
            let parent = cfg.dominators(block).nth(1).map_or(0, |parent| cfg.position(parent));
            let (near, far) = (nodes[parent], nodes[nodes[parent].jump]);
            let jump = if near.depth - far.depth == far.depth - nodes[far.jump].depth { far.jump } else { parent };
            let cycle_start = cycles.last().map_or(0, |&(target, _)| target);
            nodes.push(Shortcut { parent, jump, depth: near.depth + 1, cycle_start });
        }
        Self { cfg, nodes }
    }

    /// A strict dominator whose value at its end is this block's at its start. `assigning` is in reverse postorder.
    fn source(&self, block: Block, assigning: &[Block]) -> Option<Block> {
        let start = self.cfg.position(block);
        let node = self.nodes.get(start)?;
        let (earlier, later) = assigning.split_at(assigning.partition_point(|&other| self.cfg.position(other) < start));
        let mut first = earlier.last().map_or(0, |&last| self.cfg.position(last));
        if !later.is_empty() {
            first = first.max(node.cycle_start);
        }
        let mut at = start;
        while at != 0 && self.nodes[at].parent >= first {
            let Shortcut { parent, jump, .. } = self.nodes[at];
            at = if jump >= first { jump } else { parent };
        }
        (at != start).then(|| self.cfg.order[at])
    }
}
