//! Small queries and edits that many passes share.

use cranelift_entity::SecondaryMap;

use crate::base::source::Span;
pub use crate::ir::blocks::{entry_blocks, incoming_edges, reachable, retain_params};
use crate::ir::cfg::Cfg;
use crate::ir::stack_values::constant_step;
use crate::ir::{Block, Comparison, Edge, Exit, Function, InstData, Op, Terminator, Value, ValueDef, Values};

/// A block's instructions.
pub fn body(function: &Function, block: Block) -> impl DoubleEndedIterator<Item = &InstData> {
    function.blocks[block].insts.iter().map(|&inst| &function.insts[inst])
}

/// Every operand of a block's instructions, exit and edges.
pub fn uses(function: &Function, block: Block) -> impl Iterator<Item = Value> {
    body(function, block).flat_map(|inst| &inst.args).copied().chain(function.blocks[block].terminator.uses())
}

/// The values that a block defines.
pub fn definitions(function: &Function, block: Block) -> impl Iterator<Item = Value> {
    function.blocks[block].params.iter().chain(body(function, block).flat_map(|inst| &inst.results)).copied()
}

pub fn use_counts(function: &Function, blocks: &[Block]) -> SecondaryMap<Value, u32> {
    let mut counts = SecondaryMap::with_capacity(function.values.len());
    blocks.iter().flat_map(|&block| uses(function, block)).for_each(|value| counts[value] += 1);
    counts
}

/// The block that defines each value; none for an immediate.
pub fn homes(function: &Function, blocks: &[Block]) -> SecondaryMap<Value, Option<Block>> {
    let mut homes = SecondaryMap::with_capacity(function.values.len());
    for &block in blocks {
        definitions(function, block).for_each(|value| homes[value] = Some(block));
    }
    homes
}

/// Whether a block calls a Cmm procedure, which saves every live value on the stack.
pub fn has_cmm_call(function: &Function, block: Block) -> bool {
    body(function, block).any(|inst| inst.op.call_info().is_some())
}

/// Roughly how many machine instructions some blocks come to.
pub fn size(function: &Function, blocks: &[Block]) -> usize {
    let inst_size = |inst: &InstData| match inst.op {
        Op::Claim { .. } | Op::Context | Op::Classify | Op::Declassify | Op::InStack | Op::SetSp => 0,
        _ if inst.op.is_call() => 1 + inst.args.len(),
        _ => 1,
    };
    let exit_size = |block: Block| match function.blocks[block].terminator.exit {
        Exit::Goto | Exit::Enter | Exit::Unreachable => 0,
        Exit::Switch => 1 + function.blocks[block].terminator.edges.len() / 2,
        _ => 1,
    };
    blocks.iter().map(|&block| body(function, block).map(inst_size).sum::<usize>() + exit_size(block)).sum()
}

/// The instruction that computes a value, if algebra may look at it.
pub fn open_definition(function: &Function, value: Value) -> Option<&InstData> {
    function.definition(value).filter(|inst| !inst.exact)
}

/// A value as another plus a constant, looking through a few additions that `see` reveals.
fn strip(function: &Function, value: Value, see: fn(&Function, Value) -> Option<&InstData>) -> (Value, u32) {
    let back = |&(value, total): &(Value, u32)| {
        let (from, step) = constant_step(function, see(function, value)?)?;
        Some((from, total.wrapping_add_signed(step)))
    };
    std::iter::successors(Some((value, 0)), back).take(16).last().unwrap_or((value, 0))
}

/// For algebra, which stops at what is `exact`.
pub fn strip_steps(function: &Function, value: Value) -> (Value, u32) {
    strip(function, value, open_definition)
}

/// For telling addresses apart.
pub fn strip_offset(function: &Function, value: Value) -> (Value, u32) {
    strip(function, value, Function::definition)
}

/// The comparison under which a value is not 0.
pub fn as_test(function: &mut Function, value: Value) -> (Comparison, Value, Value) {
    match open_definition(function, value) {
        Some(InstData { op: Op::Compare(comparison), args, .. }) => (*comparison, args[0], args[1]),
        _ => (Comparison::Ne, value, function.constant(0)),
    }
}

/// The comparison that holds on an edge, if it is a branch's.
pub fn test_on_edge(function: &mut Function, from: Block, index: usize) -> Option<(Comparison, Value, Value)> {
    let terminator = &function.blocks[from].terminator;
    let condition = matches!(terminator.exit, Exit::Branch { .. }).then(|| terminator.args[0])?;
    let (comparison, a, b) = as_test(function, condition);
    Some((if index == 0 { comparison } else { comparison.negated() }, a, b))
}

/// The comparison that holds on the only edge into a block.
pub fn test_on_entry(function: &mut Function, cfg: &Cfg, block: Block) -> Option<(Comparison, Value, Value)> {
    let &[from] = cfg.predecessors(block) else { return None };
    let index = function.successors(from).position(|next| next == block)?;
    test_on_edge(function, from, index)
}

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

/// Exactly `count` values: missing ones are undefined, and extra ones dropped, as when words are passed.
pub fn padded(function: &mut Function, values: &[Value], count: usize) -> Values {
    let mut values = Values::from(values);
    values.resize(count, function.immediate(ValueDef::Undefined));
    values
}

/// Values that are to be replaced by others, which may be replaced in their turn.
#[derive(Default)]
pub struct Replacements {
    next: SecondaryMap<Value, Option<Value>>,
    any: bool,
}

impl Replacements {
    pub fn set(&mut self, function: &mut Function, old: Value, new: Value) {
        let new = self.resolve(new);
        if !function.is_immediate(new) && function.value_names[new].is_none() {
            function.value_names[new] = function.value_names[old];
        }
        self.next[old] = Some(new);
        self.any = true;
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

    /// Gives whether there was anything to replace.
    pub fn apply(mut self, function: &mut Function) -> bool {
        if self.any {
            function.substitute(|value| self.resolve(value));
        }
        self.any
    }
}
