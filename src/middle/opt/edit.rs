//! Small edits that many passes share.

use cranelift_entity::SecondaryMap;
use smallvec::smallvec;

use crate::base::Span;
use crate::ir::{Block, Edge, Function, Inst, Terminator, Value, ValueDef, Values};

/// Makes a block end by taking one of its edges.
pub fn keep_edge(function: &mut Function, block: Block, index: usize) {
    let terminator = &mut function.blocks[block].terminator;
    *terminator = Terminator::goto(terminator.edges.swap_remove(index), terminator.span);
}

/// A new block that passes its parameters on to `target`.
pub fn add_forwarder(function: &mut Function, target: Block) -> Block {
    let block = function.add_block();
    let params: Vec<Value> = (0..function.blocks[target].params.len()).map(|_| function.add_param(block)).collect();
    function.blocks[block].terminator = Terminator::goto(Edge::new(target, &params), Span::default());
    block
}

/// Puts `inst` first in a block and makes it compute what was a parameter. A new parameter becomes its first operand.
pub fn compute_param(function: &mut Function, block: Block, position: usize, inst: Inst) {
    let operand = function.values.push(ValueDef::Param(block));
    let result = std::mem::replace(&mut function.blocks[block].params[position], operand);
    (function.insts[inst].args[0], function.insts[inst].results) = (operand, smallvec![result]);
    function.values[result] = ValueDef::Result(inst);
    function.blocks[block].insts.insert(0, inst);
}

/// Exactly `count` values: missing ones are undefined, and extra ones dropped, as when words are passed.
pub fn padded(function: &mut Function, values: &[Value], count: usize) -> Values {
    let mut values = Values::from(values);
    values.resize(count, function.immediate(ValueDef::Undefined));
    values
}

/// Values that are to be replaced by others, which may be replaced too.
#[derive(Default)]
pub struct Replacements {
    next: SecondaryMap<Value, Option<Value>>,
}

impl Replacements {
    pub fn set(&mut self, function: &mut Function, old: Value, new: Value) {
        let new = self.resolve(new);
        if !function.is_immediate(new) && function.value_names[new].is_none() {
            function.value_names[new] = function.value_names[old];
        }
        function.trace_replacement(old, new);
        self.next[old] = Some(new);
    }

    pub fn contains(&self, value: Value) -> bool {
        self.next[value].is_some()
    }

    pub fn resolve(&mut self, mut value: Value) -> Value {
        while let Some(next) = self.next[value] {
            if let Some(further) = self.next[next] {
                self.next[value] = Some(further);
            }
            value = next;
        }
        value
    }

    pub fn resolve_all<'a>(&mut self, values: impl IntoIterator<Item = &'a mut Value>) {
        values.into_iter().for_each(|value| *value = self.resolve(*value));
    }

    /// Edits the procedure only if an operand is to be replaced, so that its analyses may be kept.
    pub fn resolve_args(&mut self, function: &mut Function, inst: Inst) {
        if function.insts[inst].args.iter().any(|&arg| self.contains(arg)) {
            self.resolve_all(&mut function.insts[inst].args);
        }
    }

    /// Gives whether there was anything to replace.
    pub fn apply(mut self, function: &mut Function) -> bool {
        let any = !self.next.is_empty();
        if any {
            function.substitute(|value| self.resolve(value));
        }
        any
    }
}
