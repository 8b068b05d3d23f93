//! A linker script's expressions, which have C's operators on unsigned 64-bit numbers.

use super::Fallible;
use super::lexer::{Cursor, Token};
use crate::base::{Diagnostic, Span};

/// Of brackets, operators and symbols that stand for one another.
pub const MOST_DEPTH: usize = 200;

pub enum Expression {
    Number(u64),
    Symbol(Token),
    /// An operator, or a function such as `ORIGIN`.
    Apply(Token, Vec<Expression>),
}

/// From the loosest to the tightest.
const OPERATORS: [&[&str]; 10] = [
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<", "<=", ">", ">="],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];

pub fn parse(cursor: &mut Cursor, depth: usize) -> Fallible<Expression> {
    let condition = binary(cursor, 0, depth)?;
    let Some(mark) = (cursor.peek(0) == "?").then(|| cursor.take()).flatten() else { return Ok(condition) };
    let first = parse(cursor, depth + 1)?;
    cursor.expect(":")?;
    Ok(Expression::Apply(mark.clone(), vec![condition, first, parse(cursor, depth + 1)?]))
}

fn binary(cursor: &mut Cursor, loosest: usize, mut depth: usize) -> Fallible<Expression> {
    let mut left = operand(cursor, depth)?;
    while let Some(level) =
        OPERATORS.iter().position(|level| level.contains(&cursor.peek(0))).filter(|&it| it >= loosest)
        && let Some(operator) = cursor.take()
    {
        depth += 1;
        left = Expression::Apply(operator.clone(), vec![left, binary(cursor, level + 1, depth)?]);
    }
    Ok(left)
}

fn operand(cursor: &mut Cursor, depth: usize) -> Fallible<Expression> {
    if depth > MOST_DEPTH {
        return Err(too_deep(cursor.last));
    }
    let before = *cursor;
    let Some(token) = cursor.take() else { return before.expected("an expression") };
    match &*token.text {
        "(" => parse(cursor, depth + 1).and_then(|inner| cursor.expect(")").map(|()| inner)),
        "-" | "+" | "~" | "!" => Ok(Expression::Apply(token.clone(), vec![operand(cursor, depth + 1)?])),
        text if text.starts_with(|first: char| first.is_ascii_digit()) => {
            number(text).map(Expression::Number).ok_or_else(|| {
                let error = Diagnostic::error(token.span, format!("`{text}` is not a number"));
                error.help("write it as in 4096, 0x1000 or 4K").into()
            })
        }
        _ if !token.is_name() => before.expected("an expression"),
        "ORIGIN" | "LENGTH" if cursor.eat("(") => {
            let region = Expression::Symbol(cursor.name("a region")?);
            cursor.expect(")").map(|()| Expression::Apply(token.clone(), vec![region]))
        }
        _ if cursor.eat("(") => {
            let mut arguments = vec![parse(cursor, depth + 1)?];
            while cursor.eat(",") {
                arguments.push(parse(cursor, depth + 1)?);
            }
            cursor.expect(")").map(|()| Expression::Apply(token.clone(), arguments))
        }
        _ => Ok(Expression::Symbol(token.clone())),
    }
}

fn number(text: &str) -> Option<u64> {
    let text = text.to_ascii_lowercase();
    let scaled =
        [("k", 1 << 10), ("m", 1 << 20)].into_iter().find_map(|(unit, by)| Some((text.strip_suffix(unit)?, by)));
    let (text, scale) = scaled.unwrap_or((&text, 1));
    let bases = [("h", 16), ("o", 8), ("b", 2), ("d", 10)];
    let suffixed = bases.into_iter().find_map(|(suffix, base)| Some((text.strip_suffix(suffix)?, base)));
    let plain = (text, if text.starts_with('0') { 8 } else { 10 });
    let (digits, base) = text.strip_prefix("0x").map(|digits| (digits, 16)).or(suffixed).unwrap_or(plain);
    u64::from_str_radix(digits, base).ok()?.checked_mul(scale)
}

pub fn too_deep(span: Span) -> Box<Diagnostic> {
    Diagnostic::error(span, format!("this depends on itself, or is nested more than {MOST_DEPTH} deep")).into()
}

/// What the names in an expression stand for.
pub trait Names {
    fn is_defined(&self, symbol: &Token) -> bool;
    fn symbol(&mut self, symbol: &Token, depth: usize) -> Fallible<u64>;
    /// Its origin, or else its length.
    fn region(&mut self, region: &Token, wants_origin: bool, depth: usize) -> Fallible<u64>;
}

impl Expression {
    pub fn value(&self, names: &mut impl Names, depth: usize) -> Fallible<u64> {
        let (operator, operands) = match self {
            Self::Number(number) => return Ok(*number),
            Self::Symbol(symbol) => return names.symbol(symbol, depth + 1),
            Self::Apply(operator, operands) => (operator, &operands[..]),
        };
        match (&*operator.text, operands) {
            ("DEFINED", [Self::Symbol(symbol)]) => Ok(names.is_defined(symbol).into()),
            (which @ ("ORIGIN" | "LENGTH"), [Self::Symbol(region)]) => {
                names.region(region, which == "ORIGIN", depth + 1)
            }
            ("?", [condition, first, second]) => {
                if condition.value(names, depth + 1)? != 0 { first } else { second }.value(names, depth + 1)
            }
            (name, _) => {
                let values = operands.iter().map(|it| it.value(names, depth + 1)).collect::<Fallible<Vec<u64>>>()?;
                apply(name, &values).map_err(|fault| Diagnostic::error(operator.span, fault).into())
            }
        }
    }
}

fn apply(operator: &str, operands: &[u64]) -> Result<u64, String> {
    Ok(match (operator, operands) {
        ("/" | "%", [_, 0]) => return Err("this divides by zero".to_owned()),
        ("+" | "ABSOLUTE", &[a]) => a,
        ("-", &[a]) => a.wrapping_neg(),
        ("~", &[a]) => !a,
        ("!", &[a]) => (a == 0).into(),
        ("LOG2CEIL", &[a]) => (64 - a.saturating_sub(1).leading_zeros()).into(),
        ("+", &[a, b]) => a.wrapping_add(b),
        ("-", &[a, b]) => a.wrapping_sub(b),
        ("*", &[a, b]) => a.wrapping_mul(b),
        // ld divides with signs.
        ("/", &[a, b]) => (a as i64).wrapping_div(b as i64) as u64,
        ("%", &[a, b]) => (a as i64).wrapping_rem(b as i64) as u64,
        ("<<", &[a, b]) => a.wrapping_shl(b as u32),
        (">>", &[a, b]) => a.wrapping_shr(b as u32),
        ("&", &[a, b]) => a & b,
        ("|", &[a, b]) => a | b,
        ("^", &[a, b]) => a ^ b,
        ("&&", &[a, b]) => (a != 0 && b != 0).into(),
        ("||", &[a, b]) => (a != 0 || b != 0).into(),
        ("==", &[a, b]) => (a == b).into(),
        ("!=", &[a, b]) => (a != b).into(),
        ("<", &[a, b]) => (a < b).into(),
        ("<=", &[a, b]) => (a <= b).into(),
        (">", &[a, b]) => (a > b).into(),
        (">=", &[a, b]) => (a >= b).into(),
        ("MIN", &[a, b]) => a.min(b),
        ("MAX", &[a, b]) => a.max(b),
        ("ALIGN", &[a, b]) => a.checked_next_multiple_of(b).unwrap_or(a),
        _ => return Err(format!("`{operator}` with these operands has no value before a program is laid out")),
    })
}
