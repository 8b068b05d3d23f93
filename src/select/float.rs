//! FPU instructions.
//!
//! A float lives in core registers. Within a block, d0 to d7 remember the operands and results of recent operations, so
//! a chain of them stays in the FPU, and the moves of its inner results back to the core are swept away.

use super::Selector;
use crate::ir::{FloatOp, InstData, Precision, Value};
use crate::thumb::{Cond, Inst, Op, Reg, Vfp};

const PAIRS: usize = 8;

/// The words in each d register, and when it was last used. A single takes the low half.
#[derive(Default)]
pub struct FloatRegisters {
    held: [(Vec<Value>, u32); PAIRS],
    clock: u32,
}

impl FloatRegisters {
    /// Takes the least recently used pair for these words.
    fn take(&mut self, words: &[Value]) -> u8 {
        let pair = (0..PAIRS).min_by_key(|&pair| self.held[pair].1).unwrap_or(0);
        self.held[pair].0 = words.to_vec();
        self.touch(pair)
    }

    fn touch(&mut self, pair: usize) -> u8 {
        self.clock += 1;
        self.held[pair].1 = self.clock;
        pair as u8
    }
}

/// A pair's number as a d register, or its low half's as an s register.
fn number(pair: u8, words: usize) -> u8 {
    if words == 1 { 2 * pair } else { pair }
}

impl Selector<'_> {
    pub(super) fn float(&mut self, op: FloatOp, precision: Precision, inst: &InstData) {
        let width = if matches!(op, FloatOp::FromInt | FloatOp::Resize) { inst.args.len() } else { precision.words() };
        let operands: Vec<u8> = inst.args.chunks(width).map(|words| self.in_fpu(words)).collect();
        let (n, m) = (number(operands[0], width), number(operands[operands.len().min(2) - 1], width));
        let compute = |d: u8| Inst::new(Op::Vfp(Vfp::Compute { op, precision, d, n, m }), &[], &[]);
        let cond = match op {
            FloatOp::Eq => Some(Cond::Eq),
            FloatOp::Lt => Some(Cond::Mi),
            FloatOp::Le => Some(Cond::Ls),
            _ => None,
        };
        if let Some(cond) = cond {
            self.push(compute(n));
            self.push(Inst::new(Op::Vfp(Vfp::ReadFlags), &[], &[]));
            return self.boolean_from_flags(inst.results[0], cond);
        }
        let pair = match operands[..] {
            [_, _, accumulator] => {
                self.floats.held[usize::from(accumulator)].0 = inst.results.to_vec();
                accumulator
            }
            _ => self.floats.take(&inst.results),
        };
        let d = number(pair, inst.results.len());
        self.push(compute(d));
        let defs: Vec<Reg> = inst.results.iter().map(|&result| self.define(result)).collect();
        self.push(Inst::new(Op::Vfp(if defs.len() == 1 { Vfp::ToCore(d) } else { Vfp::ToCorePair(d) }), &defs, &[]));
    }

    fn in_fpu(&mut self, words: &[Value]) -> u8 {
        if let Some(pair) = self.floats.held.iter().position(|(held, _)| held == words) {
            return self.floats.touch(pair);
        }
        let (pair, uses) = (self.floats.take(words), self.registers_of(words));
        let op = if words.len() == 1 { Vfp::FromCore(2 * pair) } else { Vfp::FromCorePair(pair) };
        self.push(Inst::new(Op::Vfp(op), &[], &uses));
        pair
    }
}
