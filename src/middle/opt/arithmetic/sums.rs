//! A tree of additions and subtractions as a list of terms, and the way back.
//!
//! ```text
//! (p + 8) - ((i + 1) << 2)     has the terms 1 * p and -4 * i, and the constant 4
//! ```

use super::stretch::Stretch;
use crate::ir::BinaryOp::*;
use crate::ir::{Op, Value, eval};
use crate::target::fits_addition;

/// Bounds the work on one sum. What lies beyond is a sum of its own.
const MOST_NODES: usize = 48;

#[derive(Clone, Copy)]
pub struct Term {
    pub value: Value,
    pub factor: u32,
    /// Where it joins the sum. Its value is ready there.
    pub position: usize,
    /// Whether the value is a shift or a product that the instruction which adds it can compute as well.
    pub is_fused: bool,
}

impl Term {
    pub fn is_negative(self) -> bool {
        (self.factor as i32) < 0
    }

    /// Whether it is in a register as it stands, but for its sign.
    pub fn is_plain(self) -> bool {
        !self.is_fused && matches!(self.factor, 1 | u32::MAX)
    }
}

#[derive(Default)]
pub struct Sum {
    pub terms: Vec<Term>,
    pub constant: u32,
    /// The positions of the instructions that it stands for.
    pub nodes: Vec<usize>,
    /// The machine instructions that those come to.
    pub cost: usize,
}

/// The instructions that it takes to add a constant.
pub fn cost_of_adding(word: u32) -> usize {
    usize::from(word != 0) + usize::from(!fits_addition(word) && !fits_addition(word.wrapping_neg()))
}

impl Stretch<'_> {
    /// Takes apart the value that is used at `position`, or is computed there, down to operands that have other uses
    /// or that `is_whole`.
    pub fn sum(&self, root: Value, position: usize, is_whole: &dyn Fn(Value) -> bool) -> Sum {
        let mut sum = Sum::default();
        let mut pending = vec![(root, 1u32, position)];
        while let Some((value, factor, user)) = pending.pop() {
            if let Some(word) = self.known(value) {
                sum.constant = sum.constant.wrapping_add(word.wrapping_mul(factor));
                continue;
            }
            let is_open = |at: usize| at == position || self.uses[value] == 1 && !is_whole(value);
            let node = self.position(value).filter(|&at| sum.nodes.len() < MOST_NODES && is_open(at));
            let inner = node.and_then(|at| match self.at(at).op {
                Op::Binary(op) => Some((at, op, self.at(at).args[0], self.at(at).args[1])),
                _ => None,
            });
            let constant = inner.and_then(|(.., a, b)| self.known(b).or(self.known(a)));
            match (inner, constant) {
                // A factor is spread over a constant, but not over two values: that would take two products.
                (Some((at, op @ (Add | Sub), a, b)), _) if constant.is_some() || matches!(factor, 1 | u32::MAX) => {
                    let fuses = constant.is_none() && (self.is_fusable(b) || self.is_fusable(a));
                    sum.cost += constant.map_or(usize::from(!fuses), |word| cost_of_adding(word).max(1));
                    pending.extend([(b, if op == Sub { factor.wrapping_neg() } else { factor }, at), (a, factor, at)]);
                    sum.nodes.push(at);
                }
                (Some((at, op @ (Shl | Mul), a, b)), Some(word)) if self.known(b).is_some() => {
                    sum.cost += 1;
                    pending.push((a, eval::binary(op, factor, word), user));
                    sum.nodes.push(at);
                }
                _ => {
                    let is_fused = matches!(factor, 1 | u32::MAX) && self.is_fusable(value) && !is_whole(value);
                    sum.cost += usize::from(is_fused);
                    sum.terms.push(Term { value, factor, position: user, is_fused });
                }
            }
        }
        sum
    }

    fn is_fusable(&self, value: Value) -> bool {
        self.private(value).is_some_and(|inst| match inst.op {
            Op::Binary(Shl | Shr | Sar | Rotr) => self.known(inst.args[1]).is_some(),
            ref op => *op == Op::Binary(Mul),
        })
    }

    /// A term without its sign.
    pub fn magnitude(&mut self, term: Term, position: usize) -> Value {
        match (term.factor as i32).unsigned_abs() {
            1 => term.value,
            factor if factor.is_power_of_two() => self.binary(position, Shl, term.value, factor.ilog2()),
            factor => self.binary(position, Mul, term.value, factor),
        }
    }

    /// Adds terms to a value that is ready at `position`. Each joins where it did before, or as soon after that as can
    /// be, so that no operand lives much longer. Gives the total, and where that is ready.
    pub fn add_terms(&mut self, mut total: Value, mut position: usize, mut terms: Vec<Term>) -> (Value, usize) {
        terms.sort_by_key(|term| term.position);
        for term in terms {
            position = position.max(term.position);
            let magnitude = self.magnitude(term, position);
            total = self.binary(position, if term.is_negative() { Sub } else { Add }, total, magnitude);
        }
        (total, position)
    }
}
