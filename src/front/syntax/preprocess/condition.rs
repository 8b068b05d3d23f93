//! The expression of an `#if`, which has C's precedence and 64-bit arithmetic, not Cmm's.

use super::Preprocessor;
use crate::base::Span;
use crate::front::syntax::ast::BinaryOperator::{self, *};
use crate::front::syntax::literal::{self, Number};
use crate::front::syntax::token::{Spellings, Token, TokenKind};
use crate::front::syntax::{Fallible, fail, limits};

impl Preprocessor<'_> {
    pub(super) fn condition(&mut self, operands: &[Token], at: Span) -> Fallible<bool> {
        let tokens = self.read_list(operands, at, Self::next_in_condition)?;
        let end = tokens.last().map_or(at, |last| last.span);
        let holds = Evaluator { spellings: self.spellings, rest: &tokens, end, depth: 0 }.whole();
        holds.or_else(|error| self.error(*error).map(|()| false))
    }

    /// The next expanded token, with `defined NAME` replaced by its value.
    fn next_in_condition(&mut self) -> Fallible<Option<Token>> {
        let token = self.next_expanded()?;
        let Some(defined) = token.filter(|&token| self.spellings.text(token) == "defined") else { return Ok(token) };
        let mut name = self.next_unexpanded()?;
        if name.is_some_and(|open| open.kind == TokenKind::OpenParen) {
            name = self.next_unexpanded()?;
            if self.next_unexpanded()?.is_none_or(|close| close.kind != TokenKind::CloseParen) {
                name = None;
            }
        }
        match name.filter(|&name| self.spellings.is_word(name)) {
            Some(name) => Ok(Some(self.number(self.macros[name.spelling].is_some().into(), defined.span))),
            None => fail(defined.span, "expected `defined NAME` or `defined(NAME)`"),
        }
    }
}

#[derive(Clone, Copy)]
struct Integer {
    bits: u64,
    is_unsigned: bool,
}

impl Integer {
    fn truth(holds: bool) -> Integer {
        Integer { bits: holds.into(), is_unsigned: false }
    }

    fn holds(self) -> bool {
        self.bits != 0
    }

    fn exact(self) -> i128 {
        if self.is_unsigned { self.bits.into() } else { (self.bits as i64).into() }
    }
}

/// In its methods, `is_needed` is false in an operand that `&&`, `||` or `?:` passes over, where `1 / 0` is no error.
struct Evaluator<'a> {
    spellings: &'a Spellings,
    rest: &'a [Token],
    end: Span,
    depth: usize,
}

impl Evaluator<'_> {
    fn whole(mut self) -> Fallible<bool> {
        let value = self.conditional(true)?;
        if self.rest.is_empty() { Ok(value.holds()) } else { self.expected("an operator") }
    }

    fn conditional(&mut self, is_needed: bool) -> Fallible<Integer> {
        let condition = self.binary(0, is_needed)?;
        if !self.take(TokenKind::Question) {
            return Ok(condition);
        }
        let then = self.nested(|this| this.conditional(is_needed && condition.holds()))?;
        if !self.take(TokenKind::Colon) {
            return self.expected("`:`");
        }
        let otherwise = self.nested(|this| this.conditional(is_needed && !condition.holds()))?;
        let bits = if condition.holds() { then.bits } else { otherwise.bits };
        Ok(Integer { bits, is_unsigned: then.is_unsigned || otherwise.is_unsigned })
    }

    /// Takes the operators that bind tighter than `floor`.
    fn binary(&mut self, floor: u8, is_needed: bool) -> Fallible<Integer> {
        let mut left = self.operand(is_needed)?;
        while let Some(token) = self.rest.first()
            && let Some(operator) = token.kind.binary_operator().filter(|&operator| precedence(operator) > floor)
        {
            self.rest = &self.rest[1..];
            let is_decided = operator == if left.holds() { LogicalOr } else { LogicalAnd };
            let right = self.binary(precedence(operator), is_needed && !is_decided)?;
            if is_needed && matches!(operator, Divide | Remainder) && !right.holds() {
                return fail(token.span, "division by zero in `#if`");
            }
            left = apply(operator, left, right);
        }
        Ok(left)
    }

    fn operand(&mut self, is_needed: bool) -> Fallible<Integer> {
        use TokenKind::{Bang, CloseParen, Minus, OpenParen, Plus, Tilde};
        let Some(&token) = self.rest.first() else { return self.expected("an integer") };
        let is_word = self.spellings.is_word(token);
        if !is_word && !matches!(token.kind, TokenKind::Number | OpenParen | Plus | Minus | Tilde | Bang) {
            return self.expected("an integer");
        }
        self.rest = &self.rest[1..];
        let mut operand = || self.nested(|this| this.operand(is_needed));
        match token.kind {
            Plus => operand(),
            Minus => operand().map(|value| Integer { bits: value.bits.wrapping_neg(), ..value }),
            Tilde => operand().map(|value| Integer { bits: !value.bits, ..value }),
            Bang => operand().map(|value| Integer::truth(!value.holds())),
            OpenParen => {
                let value = self.nested(|this| this.conditional(is_needed))?;
                if self.take(CloseParen) { Ok(value) } else { self.expected("`)`") }
            }
            // A name that is no macro.
            _ if is_word => Ok(Integer::truth(false)),
            _ => match literal::number(self.spellings.text(token), token.span)? {
                Number::Integer { value, has_unsigned_suffix } => {
                    Ok(Integer { bits: value, is_unsigned: has_unsigned_suffix || value > i64::MAX as u64 })
                }
                Number::Float(_) => fail(token.span, "`#if` works on integers alone"),
            },
        }
    }

    fn nested(&mut self, inner: impl FnOnce(&mut Self) -> Fallible<Integer>) -> Fallible<Integer> {
        if self.depth == limits::MACRO_DEPTH {
            return fail(self.end, format!("this condition is nested more than {} deep", limits::MACRO_DEPTH));
        }
        self.depth += 1;
        let value = inner(self);
        self.depth -= 1;
        value
    }

    fn take(&mut self, kind: TokenKind) -> bool {
        let is_next = self.rest.first().is_some_and(|token| token.kind == kind);
        self.rest = &self.rest[usize::from(is_next)..];
        is_next
    }

    fn expected<T>(&self, what: &str) -> Fallible<T> {
        let (span, found) = match self.rest.first() {
            Some(&token) => (token.span, self.spellings.quote(token)),
            None => (self.end, "the end of the line".into()),
        };
        fail(span, format!("expected {what} in the condition, found {found}"))
    }
}

fn precedence(operator: BinaryOperator) -> u8 {
    match operator {
        LogicalOr => 1,
        LogicalAnd => 2,
        Or => 3,
        Xor => 4,
        And => 5,
        Equal | NotEqual => 6,
        Less | LessOrEqual | Greater | GreaterOrEqual => 7,
        ShiftLeft | ShiftRight => 8,
        Add | Subtract => 9,
        Multiply | Divide | Remainder => 10,
    }
}

fn apply(operator: BinaryOperator, left: Integer, right: Integer) -> Integer {
    let is_unsigned = left.is_unsigned || right.is_unsigned && !matches!(operator, ShiftLeft | ShiftRight);
    let (a, b) = (Integer { is_unsigned, ..left }.exact(), Integer { is_unsigned, ..right }.exact());
    let count = right.bits.min(64);
    let exact = match operator {
        Multiply => a.wrapping_mul(b),
        Divide => a.checked_div(b).unwrap_or(0),
        Remainder => a.checked_rem(b).unwrap_or(0),
        Add => a + b,
        Subtract => a - b,
        ShiftLeft => a << count,
        ShiftRight => a >> count,
        And => a & b,
        Xor => a ^ b,
        Or => a | b,
        Equal => return Integer::truth(a == b),
        NotEqual => return Integer::truth(a != b),
        Less => return Integer::truth(a < b),
        LessOrEqual => return Integer::truth(a <= b),
        Greater => return Integer::truth(a > b),
        GreaterOrEqual => return Integer::truth(a >= b),
        LogicalAnd => return Integer::truth(a != 0 && b != 0),
        LogicalOr => return Integer::truth(a != 0 || b != 0),
    };
    Integer { bits: exact as u64, is_unsigned }
}
