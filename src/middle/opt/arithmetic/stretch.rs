//! A run of one block's instructions with no call among them, and the edits that are made to it.
//!
//! Within a stretch any operand may be used later than it was, as no value thereby becomes live across a call. An edit
//! only adds instructions and replaces values. The old instructions stay as they are until the pass ends, so a pattern
//! that is matched after an edit is still true, and the counts of uses only decide what pays.

use cranelift_entity::SecondaryMap;

use crate::ir::dead_code::remove_dead_code;
use crate::ir::{BinaryOp, Block, Function, Inst, InstData, IntoValue, Intrinsic, Op, Results, Value, ValueDef};
use crate::middle::opt::edit::Replacements;

pub struct Stretch<'a> {
    pub function: &'a mut Function,
    pub block: Block,
    /// A *position* is an index into these.
    pub insts: &'a [Inst],
    pub uses: &'a SecondaryMap<Value, u32>,
    /// Where each instruction is in its block, of which `start` is the first here.
    indices: &'a SecondaryMap<Inst, usize>,
    start: usize,
    edits: &'a mut Edits,
}

#[derive(Default)]
struct Edits {
    /// New instructions of the present block, each with the index of the old one that it goes before.
    added: Vec<(usize, Inst)>,
    removed: Vec<usize>,
    replacements: Replacements,
}

/// Lets `visit` edit each stretch, and then removes what that has left unused. Gives whether there was an edit.
pub fn edit_stretches(function: &mut Function, visit: impl FnMut(&mut Stretch)) -> bool {
    edit_stretches_from(2, function, visit)
}

/// The same for those with at least so many instructions.
pub fn edit_stretches_from(least: usize, function: &mut Function, mut visit: impl FnMut(&mut Stretch)) -> bool {
    let cfg = function.cfg();
    let uses = &function.use_counts(&cfg.order);
    let mut indices = SecondaryMap::with_capacity(function.insts.len());
    let (mut edits, mut changed) = (Edits::default(), false);
    for &block in &cfg.order {
        let old = function.blocks[block].insts.clone();
        old.iter().enumerate().for_each(|(index, &inst)| indices[inst] = index);
        let is_boundary =
            |inst: &Inst| matches!(&function.insts[*inst].op, op if op.is_call() || matches!(op, Op::Claim(_)));
        let stretches: Vec<&[Inst]> = old.split(is_boundary).filter(|insts| insts.len() >= least).collect();
        for insts in stretches {
            let start = indices[insts[0]];
            visit(&mut Stretch { function, block, insts, uses, indices: &indices, start, edits: &mut edits });
        }
        if !edits.added.is_empty() {
            let mut kept: Vec<Option<(usize, Inst)>> = old.into_iter().enumerate().map(Some).collect();
            edits.removed.drain(..).for_each(|index| kept[index] = None);
            let mut all: Vec<(usize, Inst)> = edits.added.drain(..).chain(kept.into_iter().flatten()).collect();
            all.sort_by_key(|&(index, _)| index);
            function.blocks[block].insts = all.into_iter().map(|(_, inst)| inst).collect();
            changed = true;
        }
    }
    changed |= edits.replacements.apply(function);
    if changed {
        remove_dead_code(function);
    }
    changed
}

impl Stretch<'_> {
    pub fn at(&self, position: usize) -> &InstData {
        &self.function.insts[self.insts[position]]
    }

    /// Where a value is computed, if that is here and not `exact`.
    pub fn position(&self, value: Value) -> Option<usize> {
        let ValueDef::Result(inst) = self.function.values[value] else { return None };
        let position = self.indices[inst].checked_sub(self.start)?;
        (self.insts.get(position) == Some(&inst) && !self.function.insts[inst].exact).then_some(position)
    }

    /// Whether an operand of some instruction here may be used before the one at `position`.
    pub fn is_ready(&self, value: Value, position: usize) -> bool {
        let ValueDef::Result(inst) = self.function.values[value] else { return true };
        let own = self.indices[inst].wrapping_sub(self.start);
        self.insts.get(own) != Some(&inst) || own < position
    }

    /// The instruction behind a value, if its operands may be used here.
    pub fn local(&self, value: Value) -> Option<&InstData> {
        self.position(value).map(|position| self.at(position))
    }

    /// The same, if the value has no other use.
    pub fn private(&self, value: Value) -> Option<&InstData> {
        if self.uses[value] == 1 { self.local(value) } else { None }
    }

    /// The `x` and `c` of a local `x op c`.
    pub fn with_constant(&self, value: Value, op: BinaryOp) -> Option<(Value, u32)> {
        let inst = self.local(value).filter(|inst| inst.op == Op::Binary(op))?;
        Some((inst.args[0], self.known(inst.args[1])?))
    }

    pub fn known(&self, value: Value) -> Option<u32> {
        self.function.as_constant(value)
    }

    /// Adds an instruction before the one at `position`, and after those that have been added there.
    pub fn emit(&mut self, position: usize, op: Op, args: &[Value], results: usize) -> Results {
        let inst = self.function.add_inst(op, args, results, self.at(position).span);
        self.edits.added.push((self.start + position, inst));
        self.function.insts[inst].results.clone()
    }

    pub fn binary(&mut self, position: usize, op: BinaryOp, a: impl IntoValue, b: impl IntoValue) -> Value {
        let args = [a.value(self.function), b.value(self.function)];
        self.emit(position, Op::Binary(op), &args, 1)[0]
    }

    /// `new` must be computed no later than `old` is.
    pub fn replace(&mut self, old: Value, new: Value) {
        self.edits.replacements.set(self.function, old, new);
    }

    /// Puts an intrinsic in the place of the instruction at `position`.
    pub fn substitute(&mut self, position: usize, intrinsic: Intrinsic, args: &[Value]) {
        let results = self.at(position).results.clone();
        let new = self.emit(position, Op::Intrinsic(intrinsic), args, results.len());
        results.into_iter().zip(new).for_each(|(old, new)| self.replace(old, new));
    }

    /// Removes a store for which another has been added.
    pub fn remove(&mut self, position: usize) {
        self.edits.removed.push(self.start + position);
    }
}
