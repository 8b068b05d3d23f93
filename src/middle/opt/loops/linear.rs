//! Values in a loop as sums of its stepping variables and its invariants, modulo 2^32.

use smallvec::SmallVec;

use super::{Nest, Shape};
use crate::ir::{BinaryOp, Builder, Function, Op, Value, ValueDef, eval};
use crate::middle::opt::edit::{open_definition, strip_steps};

/// `scale * value * factor`, where the value is an invariant or a stepping variable, and the factor an invariant.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Term {
    pub value: Value,
    pub factor: Option<Value>,
    pub scale: u32,
}

#[derive(Clone, Default)]
pub struct Linear {
    /// Sorted, and none of scale 0.
    pub terms: SmallVec<[Term; 4]>,
    pub constant: u32,
}

/// A header parameter that gains a constant each turn.
#[derive(Clone, Copy)]
pub struct Stepping {
    pub param: Value,
    pub start: Value,
    pub step: u32,
}

impl Shape {
    pub(super) fn stepping(self, function: &Function, param: Value) -> Option<Stepping> {
        if function.values[param] != ValueDef::Param(self.header) {
            return None;
        }
        let (start, next) = self.arguments(function, param)?;
        let (from, step) = strip_steps(function, next);
        (from == param && step != 0).then_some(Stepping { param, start, step })
    }
}

impl Linear {
    fn of(value: Value) -> Self {
        Self { terms: [Term { value, factor: None, scale: 1 }].into_iter().collect(), constant: 0 }
    }

    /// `self + scale * other`
    fn plus(mut self, other: &Self, scale: u32) -> Self {
        self.constant = self.constant.wrapping_add(other.constant.wrapping_mul(scale));
        for &term in &other.terms {
            let scale = term.scale.wrapping_mul(scale);
            match self.terms.iter_mut().find(|mine| (mine.value, mine.factor) == (term.value, term.factor)) {
                Some(mine) => mine.scale = mine.scale.wrapping_add(scale),
                None => self.terms.push(Term { scale, ..term }),
            }
        }
        self.terms.retain(|term| term.scale != 0);
        self.terms.sort_unstable();
        self
    }

    fn times(&self, factor: Value) -> Option<Self> {
        let terms =
            self.terms.iter().map(|&term| term.factor.is_none().then_some(Term { factor: Some(factor), ..term }));
        Some(Self { terms: terms.collect::<Option<_>>()?, constant: 0 }.plus(&Self::of(factor), self.constant))
    }

    /// Computes the terms' sum, with what `replace` gives for each one's value; it may leave a term out.
    pub fn emit(&self, ir: &mut Builder, mut replace: impl FnMut(&mut Builder, Value) -> Option<Value>) -> Value {
        let mut sum = ir.constant(0);
        for term in &self.terms {
            let Some(value) = replace(ir, term.value) else { continue };
            let product = term.factor.map_or(value, |factor| ir.mul(value, factor));
            let scaled = ir.mul(product, term.scale);
            sum = ir.add(sum, scaled);
        }
        sum
    }
}

impl Nest {
    pub(super) fn linear(&self, function: &mut Function, shape: Shape, value: Value) -> Option<Linear> {
        self.expand(function, shape, value, &mut 24)
    }

    fn expand(&self, function: &mut Function, shape: Shape, value: Value, budget: &mut u32) -> Option<Linear> {
        *budget = budget.checked_sub(1)?;
        let (value, constant) = strip_steps(function, value);
        let rest = match function.values[value] {
            ValueDef::Const(word) => Linear { constant: word, ..Linear::default() },
            ValueDef::Address(symbol, offset) => {
                Linear { constant: offset as u32, ..Linear::of(function.immediate(ValueDef::Address(symbol, 0))) }
            }
            _ if self.is_invariant(shape, value) || shape.stepping(function, value).is_some() => Linear::of(value),
            _ => {
                let inst = open_definition(function, value)?;
                let (&Op::Binary(op), &[a, b]) = (&inst.op, &inst.args[..]) else { return None };
                let (a, b) = if op == BinaryOp::Mul && !self.is_invariant(shape, b) { (b, a) } else { (a, b) };
                let first = self.expand(function, shape, a, budget)?;
                match (op, function.as_constant(b)) {
                    (BinaryOp::Add, _) => first.plus(&self.expand(function, shape, b, budget)?, 1),
                    (BinaryOp::Sub, _) => first.plus(&self.expand(function, shape, b, budget)?, u32::MAX),
                    (BinaryOp::Shl | BinaryOp::Mul, Some(c)) => Linear::default().plus(&first, eval::binary(op, 1, c)),
                    (BinaryOp::Mul, None) if self.is_invariant(shape, b) => first.times(b)?,
                    _ => return None,
                }
            }
        };
        Some(Linear { constant: rest.constant.wrapping_add(constant), ..rest })
    }
}
