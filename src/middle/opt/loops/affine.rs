//! Induction variables, and the values of a loop as affine sums of those and of invariants, modulo 2^32.
//!
//! This is a small scalar evolution: `p + ((i + 1) << 2)` is `1 * p + 4 * i + 4`.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::canonical::{CanonicalLoop, ValueSet};
use crate::ir::ValueDef::{Address, Const, Param};
use crate::ir::{BinaryOp, Builder, Function, Op, Value, eval};
use crate::middle::opt::analysis::{algebraic_definition, split_offset};

/// Bounds the work for one value.
const MOST_EXPANDED: u32 = 24;

/// `scale * value * factor`, where the value is an invariant or an induction variable, and the factor an invariant.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Term {
    pub value: Value,
    pub factor: Option<Value>,
    pub scale: u32,
}

#[derive(Clone, Default)]
pub struct Affine {
    /// Sorted, and none of scale 0.
    pub terms: SmallVec<[Term; 4]>,
    pub constant: u32,
}

/// A header parameter that gains a constant in each iteration.
#[derive(Clone, Copy)]
pub struct InductionVariable {
    pub param: Value,
    pub start: Value,
    /// Its value in the next iteration.
    pub next: Value,
    pub step: u32,
}

impl InductionVariable {
    pub fn rises(self) -> bool {
        self.step as i32 > 0
    }

    pub fn stride(self) -> u32 {
        (self.step as i32).unsigned_abs()
    }

    /// Whether a loop with these `uses` has none for it but its own step, and perhaps its test of `tested`.
    pub fn only_counts(self, function: &Function, tested: Value, uses: &FxHashMap<Value, u32>) -> bool {
        let is_direct = function.definition(self.next).is_some_and(|inst| inst.args[0] == self.param);
        is_direct && uses[&self.param] + uses[&self.next] == 2 + u32::from([self.param, self.next].contains(&tested))
    }
}

/// A value as a base, if it has one, and a constant. All offsets from one symbol have the same base.
pub fn split_base(function: &mut Function, value: Value) -> (Option<Value>, u32) {
    let (base, offset) = split_offset(function, value);
    match function.values[base] {
        Const(word) => (None, word.wrapping_add(offset)),
        Address(symbol, step) => (Some(function.immediate(Address(symbol, 0))), offset.wrapping_add_signed(step)),
        _ => (Some(base), offset),
    }
}

impl CanonicalLoop {
    pub fn induction_variable(&self, function: &Function, param: Value) -> Option<InductionVariable> {
        if function.values[param] != Param(self.header) {
            return None;
        }
        let (start, next) = self.arguments(function, param)?;
        let (from, step) = split_offset(function, next);
        (from == param && step != 0).then_some(InductionVariable { param, start, next, step })
    }
}

impl Affine {
    fn of(value: Value) -> Self {
        Self { terms: smallvec![Term { value, factor: None, scale: 1 }], constant: 0 }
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
        let terms = self.terms.iter().map(|&it| it.factor.is_none().then_some(Term { factor: Some(factor), ..it }));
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

impl CanonicalLoop {
    /// `varying` has the loop's `definitions`.
    pub fn affine(&self, function: &mut Function, value: Value, varying: &ValueSet) -> Option<Affine> {
        let mut budget = MOST_EXPANDED;
        self.expand(function, value, varying, &mut budget)
    }

    fn expand(&self, function: &mut Function, value: Value, varying: &ValueSet, budget: &mut u32) -> Option<Affine> {
        *budget = budget.checked_sub(1)?;
        let (base, constant) = split_base(function, value);
        let offset = Affine { constant, ..Affine::default() };
        let Some(base) = base else { return Some(offset) };
        if !varying.contains(&base) || self.induction_variable(function, base).is_some() {
            return Some(offset.plus(&Affine::of(base), 1));
        }
        let inst = algebraic_definition(function, base)?;
        let (&Op::Binary(op), &[a, b]) = (&inst.op, &inst.args[..]) else { return None };
        let (a, b) = if op == BinaryOp::Mul && varying.contains(&b) { (b, a) } else { (a, b) };
        let first = self.expand(function, a, varying, budget)?;
        Some(match (op, function.as_constant(b)) {
            (BinaryOp::Add, _) => offset.plus(&first, 1).plus(&self.expand(function, b, varying, budget)?, 1),
            (BinaryOp::Sub, _) => offset.plus(&first, 1).plus(&self.expand(function, b, varying, budget)?, u32::MAX),
            (BinaryOp::Shl | BinaryOp::Mul, Some(c)) => offset.plus(&first, eval::binary(op, 1, c)),
            (BinaryOp::Mul, None) if !varying.contains(&b) => offset.plus(&first.times(b)?, 1),
            _ => return None,
        })
    }
}
