//! The explicit stack: frames for `call`, bounds, overflow checks and frame maps.
//!
//! These passes write an address in the frame as `Op::EntryStack` plus a constant, even in a Cmm procedure, and leave
//! it to `rebase` to express it through whichever Sp is current there.

mod bounds;
mod check_maps;
mod checks;
mod claims;
mod distances;
mod frames;
mod leaves;
mod maps;
mod moves;
mod rebase;
mod residence;

pub use bounds::find_bounds;
pub use check_maps::{check_layouts, check_maps};
pub use checks::place_checks;
pub use claims::settle_claims;
pub use distances::pin_distances;
pub use frames::make_frames;
pub use leaves::find_leaves;

use crate::base::source::Span;
use crate::ir::{BinaryOp, Block, Exit, Function, Inst, Linkage, Module, Op, Symbol, Value, ValueDef};
use rustc_hash::FxHashMap;

/// Collects a block's new list of instructions.
struct Rewriter<'a> {
    function: &'a mut Function,
    insts: Vec<Inst>,
    span: Span,
}

impl<'a> Rewriter<'a> {
    fn new(function: &'a mut Function) -> Self {
        Self { function, insts: Vec::new(), span: Span::default() }
    }

    /// Empties a block, and gives the instructions that it had.
    fn open(&mut self, block: Block) -> Vec<Inst> {
        std::mem::take(&mut self.function.blocks[block].insts)
    }

    /// Puts what was collected at the end of a block.
    fn close(&mut self, block: Block) {
        self.function.blocks[block].insts.append(&mut self.insts);
    }

    fn inst(&mut self, op: Op, args: &[Value], results: usize) -> Inst {
        let inst = self.function.add_inst(op, args, results, self.span);
        self.insts.push(inst);
        inst
    }

    fn value(&mut self, op: Op, args: &[Value]) -> Value {
        let inst = self.inst(op, args, 1);
        self.function.result(inst)
    }

    /// Makes an instruction the definition of a value that already has uses.
    fn give_result(&mut self, inst: Inst, value: Value) {
        self.function.insts[inst].results[0] = value;
        self.function.values[value] = ValueDef::Result(inst);
    }

    fn map_args(&mut self, inst: Inst, mut map: impl FnMut(&mut Self, Value) -> Value) {
        self.span = self.function.insts[inst].span;
        for index in 0..self.function.insts[inst].args.len() {
            self.function.insts[inst].args[index] = map(self, self.function.insts[inst].args[index]);
        }
    }

    fn map_exit_args(&mut self, block: Block, mut map: impl FnMut(&mut Self, Value) -> Value) {
        let mut terminator = self.function.blocks[block].terminator.clone();
        self.span = terminator.span;
        terminator.uses_mut().for_each(|value| *value = map(self, *value));
        self.function.blocks[block].terminator = terminator;
    }

    /// `value + factor * other`, or with `BinaryOp::Sub` the difference.
    fn plus_multiple(&mut self, op: BinaryOp, value: Value, mut other: Value, factor: u32) -> Value {
        if factor != 1 {
            let factor = self.function.constant(factor);
            other = self.value(Op::Binary(BinaryOp::Mul), &[other, factor]);
        }
        self.value(Op::Binary(op), &[value, other])
    }

    fn plus(&mut self, value: Value, bytes: i32) -> Value {
        if bytes == 0 {
            return value;
        }
        let bytes = self.function.constant(bytes as u32);
        self.value(Op::Binary(BinaryOp::Add), &[value, bytes])
    }
}

/// The index of each procedure that a direct call is sure to reach.
fn known_procedures(module: &Module) -> FxHashMap<Symbol, usize> {
    let functions = module.functions.iter().enumerate();
    let strong = functions.filter(|(_, function)| module.globals.symbols[function.symbol].linkage != Linkage::Weak);
    strong.map(|(index, function)| (function.symbol, index)).collect()
}

/// The callee of a block that ends in a jump.
fn jump_target(function: &Function, block: Block) -> Option<Value> {
    let terminator = &function.blocks[block].terminator;
    matches!(terminator.exit, Exit::XJump { .. }).then(|| terminator.args[0])
}
