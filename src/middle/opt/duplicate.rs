//! Copies blocks, and repairs SSA form where a value then has several definitions.

use rustc_hash::FxHashMap;

use crate::ir::{Block, Function, SsaBuilder, Value, reachable};

/// What became of each block and value.
#[derive(Default)]
pub struct Copies {
    pub blocks: FxHashMap<Block, Block>,
    pub values: FxHashMap<Value, Value>,
}

/// Copies blocks of `source`, or of `function` itself. Each must be listed after its dominators. Edges to the first
/// block, and to blocks that are not listed, keep their targets.
pub fn copy_blocks(function: &mut Function, source: Option<&Function>, blocks: &[Block]) -> Copies {
    let mut copies = Copies::default();
    copies.blocks.extend(blocks.iter().map(|&block| (block, function.add_block())));
    let map = |function: &mut Function, values: &FxHashMap<Value, Value>, value: &mut Value| {
        *value = match (values.get(value), source) {
            (Some(&copy), _) => copy,
            (None, Some(source)) => function.immediate(source.values[*value]),
            (None, None) => *value,
        }
    };
    for block in blocks {
        let (mut data, copy) = (source.unwrap_or(function).blocks[*block].clone(), copies.blocks[block]);
        copies.values.extend(data.params.iter().map(|&param| (param, function.add_param(copy))));
        for &inst in &data.insts {
            let mut inst = source.unwrap_or(function).insts[inst].clone();
            inst.args.iter_mut().for_each(|arg| map(function, &copies.values, arg));
            let new = function.append(copy, inst.op, &inst.args, inst.results.len(), inst.span);
            function.insts[new].exact = inst.exact;
            copies.values.extend(inst.results.into_iter().zip(function.insts[new].results.clone()));
        }
        data.terminator.uses_mut().for_each(|value| map(function, &copies.values, value));
        for edge in data.terminator.edges.iter_mut().filter(|edge| edge.target != blocks[0]) {
            edge.target = *copies.blocks.get(&edge.target).unwrap_or(&edge.target);
        }
        function.blocks[copy].terminator = data.terminator;
    }
    copies
}

/// Copies parts of one procedure, but no copy again. Until `finish`, uses outside the copies name the original values.
#[derive(Default)]
pub struct Duplicator {
    definitions: SsaBuilder<Value>,
    /// Of the original values.
    defining_blocks: FxHashMap<Value, Block>,
    /// The copies of each block.
    copies: FxHashMap<Block, Vec<Block>>,
}

impl Duplicator {
    /// The copy may be entered only at its first block.
    pub fn copy(&mut self, function: &mut Function, blocks: &[Block]) -> Copies {
        let copies = copy_blocks(function, None, blocks);
        for &block in blocks {
            self.copies.entry(block).or_default().push(copies.blocks[&block]);
            for value in function.definitions(block).collect::<Vec<_>>() {
                let copy = copies.values[&value];
                function.value_names[copy] = function.value_names[value];
                self.defining_blocks.insert(value, block);
                self.definitions.define(block, value, value);
                self.definitions.define(copies.blocks[&block], value, copy);
            }
        }
        copies
    }

    /// Gives an edge a copy of its target for itself.
    pub fn copy_target(&mut self, function: &mut Function, from: Block, index: usize) -> Block {
        let target = function.edge(from, index).target;
        let copy = self.copy(function, &[target]).blocks[&target];
        function.edge_mut(from, index).target = copy;
        copy
    }

    pub fn finish(mut self, function: &mut Function) {
        if self.defining_blocks.is_empty() {
            return;
        }
        for block in reachable(function) {
            let mut repair = |function: &mut Function, value: &mut Value| {
                if self.defining_blocks.get(value).is_some_and(|&defining| defining != block) {
                    *value = self.definitions.read(function, block, *value);
                }
            };
            for inst in function.blocks[block].insts.clone() {
                let mut args = std::mem::take(&mut function.insts[inst].args);
                args.iter_mut().for_each(|arg| repair(function, arg));
                function.insts[inst].args = args;
            }
            let mut terminator = function.blocks[block].terminator.clone();
            terminator.uses_mut().for_each(|value| repair(function, value));
            function.blocks[block].terminator = terminator;
        }
        let mut joins = Vec::new();
        for (param, original) in self.definitions.finish(function) {
            function.value_names[param] = function.value_names[original];
            joins.push((param, original, self.defining_blocks[&original]));
        }
        function.trace_copies(&self.copies, &joins);
    }
}
