//! The values of numbers, characters and strings.

use super::ast::FloatLiteral;
use super::{Fallible, fail};
use crate::base::{Diagnostic, Span};

pub enum Number {
    Integer { value: u64, has_unsigned_suffix: bool },
    Float(FloatLiteral),
}

fn fail_with_help<T>(span: Span, message: &str, help: &str) -> Fallible<T> {
    Err(Diagnostic::error(span, message).help(help).into())
}

/// A number, or a character in quotes.
pub fn number(text: &str, span: Span) -> Fallible<Number> {
    let body = text.trim_end_matches(['u', 'U', 'l', 'L']);
    let suffix = text[body.len()..].to_ascii_lowercase();
    let (radix, digits) = match body.as_bytes() {
        [b'\'', ..] => return character(text, span),
        [b'0', b'x' | b'X', ..] => (16, &body[2..]),
        [b'0', b'b' | b'B', ..] => (2, &body[2..]),
        _ if body.contains(['.', 'e', 'E']) => return float(text, span),
        // GHC reads `09` as decimal.
        [b'0', ..] if !body.contains(['8', '9']) => (8, body),
        _ => (10, body),
    };
    let is_suffix = matches!(suffix.as_str(), "" | "u" | "l" | "ul" | "lu" | "ll" | "ull" | "llu");
    if !is_suffix || digits.is_empty() || !digits.chars().all(|digit| digit.is_digit(radix)) {
        let help = "write `42`, `0x2a`, `0b101010` or, in octal, `052`; `42::bits8` gives a type";
        return fail_with_help(span, "this is not a number", help);
    }
    match u64::from_str_radix(digits, radix) {
        Ok(value) => Ok(Number::Integer { value, has_unsigned_suffix: suffix.contains('u') }),
        Err(_) => fail(span, "this number does not fit in `bits64`, the widest type"),
    }
}

fn float(text: &str, span: Span) -> Fallible<Number> {
    let has_digits_at_both_ends = !text.starts_with('.') && !text.ends_with('.');
    let help = "a float has digits on both sides of its point and no suffix: `0.5`, `1e-3`, `2.0::float64`";
    match (text.parse::<f32>(), text.parse::<f64>()) {
        (Ok(single), Ok(double)) if has_digits_at_both_ends => Ok(Number::Float(FloatLiteral { single, double })),
        _ => fail_with_help(span, "this is not a number", help),
    }
}

fn character(text: &str, span: Span) -> Fallible<Number> {
    match string(text, span)?[..] {
        [byte] => Ok(Number::Integer { value: byte.into(), has_unsigned_suffix: false }),
        _ => fail_with_help(span, "a character literal holds exactly one byte", "write a string in double quotes"),
    }
}

/// `text` includes the quotes.
pub fn string(text: &str, span: Span) -> Fallible<Vec<u8>> {
    let mut bytes = Vec::with_capacity(text.len());
    let mut rest = &text[1..text.len() - 1];
    while let Some((plain, escaped)) = rest.split_once('\\') {
        bytes.extend_from_slice(plain.as_bytes());
        let (byte, length) = escape(escaped, span)?;
        bytes.push(byte);
        rest = &escaped[length..];
    }
    bytes.extend_from_slice(rest.as_bytes());
    Ok(bytes)
}

/// The byte that the text after a backslash stands for, and the length of that text.
fn escape(text: &str, span: Span) -> Fallible<(u8, usize)> {
    let hex_digit = |byte: &u8| char::from(*byte).to_digit(16);
    match text.as_bytes() {
        [b'a', ..] => Ok((7, 1)),
        [b'b', ..] => Ok((8, 1)),
        [b'f', ..] => Ok((12, 1)),
        [b'n', ..] => Ok((b'\n', 1)),
        [b'r', ..] => Ok((b'\r', 1)),
        [b't', ..] => Ok((b'\t', 1)),
        [byte @ (b'\\' | b'\'' | b'"'), ..] => Ok((*byte, 1)),
        [b'0', rest @ ..] if !rest.first().is_some_and(u8::is_ascii_digit) => Ok((0, 1)),
        [b'x', a, b, ..] if let Some((high, low)) = hex_digit(a).zip(hex_digit(b)) => Ok(((high << 4 | low) as u8, 3)),
        [b'x', ..] => fail_with_help(span, "the escape `\\x` takes two hexadecimal digits", "write it as in `\\x0a`"),
        [b'0'..=b'9', ..] => {
            let digits = &text[..text.bytes().take(3).take_while(u8::is_ascii_digit).count()];
            let example = u8::from_str_radix(digits, 8).unwrap_or(b'A');
            let message = format!("the escape `\\{digits}` is ambiguous: GHC reads it as decimal, and C as octal");
            fail_with_help(span, &message, &format!("write two hexadecimal digits, as in `\\x{example:02x}`"))
        }
        _ => {
            let letter = text.chars().next().unwrap_or(' ').escape_debug();
            let known = r#"the escapes are \a \b \f \n \r \t \\ \' \" \0 and \x with two digits"#;
            fail_with_help(span, &format!("unknown escape `\\{letter}`"), known)
        }
    }
}
