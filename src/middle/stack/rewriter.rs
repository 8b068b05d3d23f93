//! Rebuilds blocks instruction by instruction.

use rustc_hash::FxHashSet;

use crate::base::Span;
use crate::ir::{BinaryOp, Block, Function, Inst, InstData, Op, SsaBuilder, Value, ValueDef};

/// Collects a block's new list of instructions.
pub struct Rewriter<'a> {
    pub function: &'a mut Function,
    pub insts: Vec<Inst>,
    pub span: Span,
}

impl<'a> Rewriter<'a> {
    pub fn new(function: &'a mut Function) -> Self {
        Self { function, insts: Vec::new(), span: Span::default() }
    }

    /// Empties a block, and gives the instructions that it had.
    pub fn open(&mut self, block: Block) -> Vec<Inst> {
        std::mem::take(&mut self.function.blocks[block].insts)
    }

    /// Puts what was collected at the end of a block.
    pub fn close(&mut self, block: Block) {
        self.function.blocks[block].insts.append(&mut self.insts);
    }

    /// Puts what was collected before the instruction at a position in a block.
    pub fn insert(&mut self, block: Block, position: usize) {
        self.function.blocks[block].insts.splice(position..position, self.insts.drain(..));
    }

    pub fn inst(&mut self, op: Op, args: &[Value], results: usize) -> Inst {
        let inst = self.function.add_inst(op, args, results, self.span);
        self.insts.push(inst);
        inst
    }

    pub fn value(&mut self, op: Op, args: &[Value]) -> Value {
        let inst = self.inst(op, args, 1);
        self.function.result(inst)
    }

    /// Makes an instruction the definition of a value that already has uses.
    pub fn give_result(&mut self, inst: Inst, value: Value) {
        self.function.insts[inst].results[0] = value;
        self.function.values[value] = ValueDef::Result(inst);
    }

    pub fn map_args(&mut self, inst: Inst, mut map: impl FnMut(&mut Self, Value) -> Value) {
        self.span = self.function.insts[inst].span;
        for index in 0..self.function.insts[inst].args.len() {
            self.function.insts[inst].args[index] = map(self, self.function.insts[inst].args[index]);
        }
    }

    pub fn map_exit_args(&mut self, block: Block, mut map: impl FnMut(&mut Self, Value) -> Value) {
        let mut terminator = self.function.blocks[block].terminator.clone();
        self.span = terminator.span;
        terminator.uses_mut().for_each(|value| *value = map(self, *value));
        self.function.blocks[block].terminator = terminator;
    }

    /// `value + factor * other`, or with `BinaryOp::Sub` the difference.
    pub fn plus_multiple(&mut self, op: BinaryOp, value: Value, mut other: Value, factor: u32) -> Value {
        if factor != 1 {
            let factor = self.function.constant(factor);
            other = self.value(Op::Binary(BinaryOp::Mul), &[other, factor]);
        }
        self.value(Op::Binary(op), &[value, other])
    }

    pub fn plus(&mut self, value: Value, bytes: i32) -> Value {
        if bytes == 0 {
            return value;
        }
        let bytes = self.function.constant(bytes as u32);
        self.value(Op::Binary(BinaryOp::Add), &[value, bytes])
    }
}

/// Rebuilds a procedure in which some values get new definitions, and repairs its SSA form.
///
/// `emit` is given each instruction with its operands up to date, and a copy as it was. It adds the instruction to the
/// block, and tells the `SsaBuilder` of any new definition of one of `values`.
pub fn redefine(
    function: &mut Function,
    values: &FxHashSet<Value>,
    mut emit: impl FnMut(&mut Rewriter, &mut SsaBuilder<Value>, Block, Inst, &InstData),
) {
    let (cfg, mut ssa) = (function.cfg(), SsaBuilder::default());
    let mut rewriter = Rewriter::new(function);
    for &block in &cfg.order {
        let define = |ssa: &mut SsaBuilder<Value>, defined: &[Value]| {
            defined.iter().filter(|value| values.contains(value)).for_each(|&value| ssa.define(block, value, value));
        };
        let read = |ssa: &mut SsaBuilder<Value>, rewriter: &mut Rewriter, value: Value| {
            if values.contains(&value) { ssa.read(rewriter.function, block, value) } else { value }
        };
        define(&mut ssa, &rewriter.function.blocks[block].params);
        for inst in rewriter.open(block) {
            let original = rewriter.function.insts[inst].clone();
            rewriter.map_args(inst, |rewriter, value| read(&mut ssa, rewriter, value));
            emit(&mut rewriter, &mut ssa, block, inst, &original);
            define(&mut ssa, &original.results);
        }
        rewriter.map_exit_args(block, |rewriter, value| read(&mut ssa, rewriter, value));
        rewriter.close(block);
    }
    ssa.finish(function);
}
