//! The canonical frame address (CFA) of a Cmm procedure, by which a debugger knows its frame.
//!
//! A debugger stops a backtrace if the CFA ever falls from callee to caller, and `next` and `finish` wait for a CFA
//! that they have seen to come back. So the entry Sp will not do as it is:
//!
//! - A thread's stack may lie below the machine stack, on which the C that it calls runs. An Sp below sp therefore gets
//!   its top bit set.
//! - A stack that grows moves. There the CFA is a number that stands for the thread, less the frame's depth.
//!
//! A stack that can move is a plain heap block that begins at SpLim. The word below a stack that shares a block with
//! its record is a field of that record, and none of those has the bit that marks a plain block (`runtime/layout.h`).

use gimli::write::Expression;
use gimli::{DwOp, constants as dw};

use super::stack_path::{StackPath, register};
use crate::target::Reg;
use crate::target::abi::{context, heap};

/// Frames further than this many bits from either end of a stack are taken to be on another.
const STACK_BITS: u32 = 24;

/// A thread's number is `record << THREAD_SHIFT | THREADS_BASE`. Records are 8 bytes apart or more, so the numbers are
/// a megabyte apart, and above any machine stack.
const THREAD_SHIFT: u32 = 17;
const THREADS_BASE: u32 = 0xc000_0000;

/// `context` is given only if stacks can move, and SpLim therefore follows them.
pub fn of(entry_sp: StackPath, context: Option<StackPath>) -> Expression {
    let mut formula = Formula(Expression::new());
    let Some(context) = context else {
        formula.above_machine_stack(entry_sp);
        return formula.0;
    };
    let limit = |formula: &mut Formula| _ = formula.word(context, context::SP_LIM);
    let header = |formula: &mut Formula| {
        limit(formula);
        formula.with(heap::HEADER_BYTES, dw::DW_OP_minus).op(dw::DW_OP_deref);
    };
    // Each of these branches is taken if the frame is not on a stack that can move.
    let mut exits = Vec::new();

    // A C entry that has no use for a context block makes none, and other words stand in its place.
    exits.push(formula.word(context, context::CALM).exit_if_any_bit_from(1));
    // A C entry's own stack lies between its context block and its top.
    formula.value(entry_sp).value(context).op(dw::DW_OP_minus);
    formula.value(entry_sp).word(context, context::ENTRY_TOP).op(dw::DW_OP_minus);
    exits.push(formula.op(dw::DW_OP_xor).exit_if_any_bit_from(31));

    limit(formula.value(entry_sp));
    exits.push(formula.op(dw::DW_OP_minus).exit_if_any_bit_from(STACK_BITS));
    header(&mut formula);
    exits.push(formula.op(dw::DW_OP_not).with(heap::PLAIN_BLOCK, dw::DW_OP_and).exit_if_any_bit_from(0));

    formula.word(context, context::CURRENT).with(THREAD_SHIFT, dw::DW_OP_shl).with(THREADS_BASE, dw::DW_OP_or);
    header(&mut formula);
    limit(formula.with(heap::SIZE_MASK, dw::DW_OP_and));
    formula.op(dw::DW_OP_plus).value(entry_sp).op(dw::DW_OP_minus);
    exits.push(formula.op(dw::DW_OP_dup).exit_if_any_bit_from(STACK_BITS));
    let done = formula.op(dw::DW_OP_minus).0.op_skip();

    // The result is the top of the evaluation stack, whatever an exit has left below it.
    let otherwise = formula.0.next_index();
    exits.into_iter().for_each(|exit| formula.0.set_target(exit, otherwise));
    formula.above_machine_stack(entry_sp);
    let end = formula.0.next_index();
    formula.0.set_target(done, end);
    formula.0
}

/// An expression in the making, in postfix order.
struct Formula(Expression);

impl Formula {
    fn op(&mut self, op: DwOp) -> &mut Self {
        self.0.op(op);
        self
    }

    fn with(&mut self, constant: u32, op: DwOp) -> &mut Self {
        self.0.op_constu(constant.into());
        self.op(op)
    }

    fn value(&mut self, path: StackPath) -> &mut Self {
        path.append_to(&mut self.0);
        self
    }

    fn word(&mut self, block: StackPath, offset: i32) -> &mut Self {
        self.value(block).0.op_plus_uconst(offset as u64);
        self.op(dw::DW_OP_deref)
    }

    /// Takes the last value, and gives the index of a branch that has no target yet.
    fn exit_if_any_bit_from(&mut self, lowest: u32) -> usize {
        self.with(lowest, dw::DW_OP_shr).0.op_bra()
    }

    /// `Sp | (Sp < sp) << 31`
    fn above_machine_stack(&mut self, cmm_sp: StackPath) {
        self.value(cmm_sp).op(dw::DW_OP_dup).0.op_breg(register(Reg::SP), 0);
        self.op(dw::DW_OP_lt).with(31, dw::DW_OP_shl).op(dw::DW_OP_or);
    }
}
