//! Tests that the optimiser learns from, and tests that it must not move code past.

use crate::generate::Generator;
use crate::generate::build::{guarded, not};
use crate::generate::control::Counting;
use crate::generate::expression::COMPARISONS;
use crate::program::*;

/// From the arena to where the boards have no memory.
const TO_NOWHERE: u64 = 0xd000_0000;

/// A statement that would fault if it ran where a condition does not hold.
struct Hazard {
    is_safe: Expr,
    statement: Statement,
}

impl Generator<'_> {
    /// Nested branches that all compare the same two values, in the signed order and in the unsigned one.
    pub(crate) fn correlated_tests(&mut self) -> Statement {
        let ty = if self.chance(80) { WORD } else { self.integer_type() };
        let first = self.steady(ty, |input| input);
        let second = if self.chance(25) { self.constant(ty) } else { self.steady(ty, |input| input) };
        let (sum, depth) = (self.target(WORD, &[]), self.pick(&[2, 2, 3]));
        self.decision_tree(&[first, second], sum, depth)
    }

    fn decision_tree(&mut self, operands: &[Expr; 2], sum: Var, depth: u32) -> Statement {
        if depth == 0 {
            let mut value = self.read(sum).by("add", self.below(256));
            for _ in 0..2 {
                value = value.by("mul", 3).with("xor", self.compared(operands));
            }
            return Statement::Assign(sum, value);
        }
        let mut condition = self.compared(operands);
        if self.chance(20) {
            condition = operation(self.pick(&["&&", "||"]), WORD, [condition, self.compared(operands)]);
        }
        let [then, otherwise] = [(); 2].map(|()| vec![self.decision_tree(operands, sum, depth - 1)]);
        Statement::If { condition, likely: None, then, otherwise }
    }

    /// Any comparison of two integers, in either order. A constant may be off by one.
    pub(super) fn compared(&mut self, operands: &[Expr; 2]) -> Expr {
        let mut operands = operands.clone();
        if let Kind::Constant(bits) = operands[1].kind {
            operands[1] = constant(operands[1].ty, bits.wrapping_add(self.pick(&[0, 0, 1, u64::MAX])));
        }
        if self.chance(30) {
            operands.reverse();
        }
        operation(self.pick(&COMPARISONS), WORD, operands)
    }

    /// A loop with an invariant division or load in it, and before that something that keeps it from faulting.
    pub(crate) fn guarded_hazard(&mut self, list: &mut Vec<Statement>) {
        let Counting { start, condition, step, .. } = self.counting();
        let Hazard { is_safe, statement } = if self.chance(50) { self.division() } else { self.wild_access() };
        let mut body = match self.below(8) {
            0..=2 => vec![guarded(is_safe, vec![statement])],
            3 => vec![guarded(not(is_safe), vec![Statement::Break]), statement],
            4 => vec![guarded(not(is_safe), vec![Statement::Continue]), statement],
            // As an assertion in firmware does, this parks the program for good.
            _ => vec![Statement::Loop { condition: not(is_safe), step: vec![], body: vec![] }, statement],
        };
        if self.chance(30) {
            let other = self.body(1);
            body = if self.chance(50) { [body, other] } else { [other, body] }.concat();
        }
        list.extend(start);
        list.push(Statement::Loop { condition, step, body });
    }

    fn division(&mut self) -> Hazard {
        let (ty, mask) = (self.integer_type(), self.pick(&[1, 1, 2, 0x81]));
        let (dividend, divisor) = (self.steady(ty, |input| input), self.steady(ty, |input| input.by("and", mask)));
        let (name, bound) = self.pick(&[("ne", 0), ("ne", 0), ("gt", 0), ("geu", 1), ("gtu", 1)]);
        let is_safe = operation(name, WORD, [divisor.clone(), constant(ty, bound)]);
        let result = dividend.with(self.pick(&["divu", "modu", "quot", "rem"]), divisor);
        Hazard { is_safe, statement: self.accumulation(result) }
    }

    fn wild_access(&mut self) -> Hazard {
        let detour = self.steady(WORD, |input| input.by("and", 1).by("mul", TO_NOWHERE));
        let address = self.constant(Type::Pointer).with("add", detour.clone());
        let loaded = load(WORD, address.clone());
        let statement = match self.below(3) {
            0 => Statement::Store { ty: WORD, access: Access::Plain, address, value: loaded.by("mul", 3) },
            _ => self.accumulation(loaded),
        };
        Hazard { is_safe: operation("eq", WORD, [detour, constant(WORD, 0)]), statement }
    }
}
