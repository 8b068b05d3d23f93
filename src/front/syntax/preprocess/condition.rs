//! The expression of an `#if`, which has C's precedence and 64-bit arithmetic, not Cmm's.

use super::{GaveUp, Preprocessor};
use crate::base::diagnostic::Diagnostic;
use crate::base::source::Span;
use crate::front::syntax::ast::BinaryOperator::{self, *};
use crate::front::syntax::limits;
use crate::front::syntax::literal::{self, Decoded, Number};
use crate::front::syntax::token::{Spellings, Token, TokenKind};

impl Preprocessor<'_> {
    pub(super) fn condition(&mut self, operands: &[Token], at: Span) -> Result<bool, GaveUp> {
        let tokens = self.read_list(operands, at, Self::next_in_condition)?;
        let end = tokens.last().map_or(at, |last| last.span);
        match (Evaluator { spellings: self.spellings, rest: &tokens, end, depth: 0 }).whole() {
            Ok(value) => Ok(value.holds()),
            Err(error) => self.error(*error).map(|()| false),
        }
    }

    /// The next expanded token, with `defined NAME` replaced by its value.
    fn next_in_condition(&mut self) -> Result<Option<Token>, GaveUp> {
        let token = self.next_expanded()?;
        let Some(defined) = token.filter(|&token| self.spellings.text(token) == "defined") else { return Ok(token) };
        let mut name = self.next_unexpanded()?;
        if name.is_some_and(|open| open.kind == TokenKind::OpenParen) {
            name = self.next_unexpanded()?;
            if self.next_unexpanded()?.is_none_or(|close| close.kind != TokenKind::CloseParen) {
                name = None;
            }
        }
        let Some(name) = name.filter(|&name| self.spellings.is_word(name)) else {
            return Err(self.give_up(Diagnostic::error(defined.span, "expected `defined NAME` or `defined(NAME)`")));
        };
        Ok(Some(self.number(self.macros[name.spelling].is_some().into(), defined.span)))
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
    fn whole(mut self) -> Decoded<Integer> {
        let value = self.conditional(true)?;
        if self.rest.is_empty() { Ok(value) } else { Err(self.expected("an operator")) }
    }

    fn conditional(&mut self, is_needed: bool) -> Decoded<Integer> {
        let condition = self.binary(0, is_needed)?;
        if !self.take(TokenKind::Question) {
            return Ok(condition);
        }
        let then = self.nested(|this| this.conditional(is_needed && condition.holds()))?;
        if !self.take(TokenKind::Colon) {
            return Err(self.expected("`:`"));
        }
        let otherwise = self.nested(|this| this.conditional(is_needed && !condition.holds()))?;
        let bits = if condition.holds() { then.bits } else { otherwise.bits };
        Ok(Integer { bits, is_unsigned: then.is_unsigned || otherwise.is_unsigned })
    }

    /// Takes the operators that bind tighter than `floor`.
    fn binary(&mut self, floor: u8, is_needed: bool) -> Decoded<Integer> {
        let mut left = self.operand(is_needed)?;
        while let Some(token) = self.rest.first()
            && let Some(operator) = token.kind.binary_operator().filter(|&operator| precedence(operator) > floor)
        {
            self.rest = &self.rest[1..];
            let is_decided = operator == if left.holds() { LogicalOr } else { LogicalAnd };
            let right = self.binary(precedence(operator), is_needed && !is_decided)?;
            if is_needed && matches!(operator, Divide | Remainder) && !right.holds() {
                return Err(Diagnostic::error(token.span, "division by zero in `#if`").into());
            }
            left = apply(operator, left, right);
        }
        Ok(left)
    }

    fn operand(&mut self, is_needed: bool) -> Decoded<Integer> {
        use TokenKind::{Bang, Minus, OpenParen, Plus, Tilde};
        let is_operand = |token: &&Token| {
            matches!(token.kind, TokenKind::Number | OpenParen | Plus | Minus | Tilde | Bang)
                || self.spellings.is_word(**token)
        };
        let Some(&token) = self.rest.first().filter(is_operand) else { return Err(self.expected("an integer")) };
        self.rest = &self.rest[1..];
        let text = self.spellings.text(token);
        match token.kind {
            TokenKind::Number if text.starts_with('\'') => {
                Ok(Integer { bits: literal::character(text, token.span)?.into(), is_unsigned: false })
            }
            TokenKind::Number => match literal::number(text, token.span)? {
                Number::Integer { value, has_unsigned_suffix } => {
                    Ok(Integer { bits: value, is_unsigned: has_unsigned_suffix || value > i64::MAX as u64 })
                }
                Number::Float(_) => Err(Diagnostic::error(token.span, "`#if` works on integers alone").into()),
            },
            OpenParen => {
                let value = self.nested(|this| this.conditional(is_needed))?;
                if self.take(TokenKind::CloseParen) { Ok(value) } else { Err(self.expected("`)`")) }
            }
            Plus | Minus | Tilde | Bang => {
                let value = self.nested(|this| this.operand(is_needed))?;
                Ok(match token.kind {
                    Minus => Integer { bits: value.bits.wrapping_neg(), ..value },
                    Tilde => Integer { bits: !value.bits, ..value },
                    Bang => Integer::truth(!value.holds()),
                    _ => value,
                })
            }
            // A name that is no macro.
            _ => Ok(Integer::truth(false)),
        }
    }

    fn nested(&mut self, inner: impl FnOnce(&mut Self) -> Decoded<Integer>) -> Decoded<Integer> {
        if self.depth == limits::MACRO_DEPTH {
            let message = format!("this condition is nested more than {} deep", limits::MACRO_DEPTH);
            return Err(Diagnostic::error(self.end, message).into());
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

    fn expected(&self, what: &str) -> Box<Diagnostic> {
        let (span, found) = match self.rest.first() {
            Some(&token) => (token.span, self.spellings.quote(token)),
            None => (self.end, "the end of the line".into()),
        };
        Diagnostic::error(span, format!("expected {what} in the condition, found {found}")).into()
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
