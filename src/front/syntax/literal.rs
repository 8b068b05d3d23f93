//! The values of numbers, characters and strings.

use super::ast::FloatLiteral;
use crate::base::diagnostic::Diagnostic;
use crate::base::source::Span;

pub enum Number {
    Integer { value: u64, has_unsigned_suffix: bool },
    Float(FloatLiteral),
}

/// The error is boxed because it is rare and large.
pub type Decoded<T> = Result<T, Box<Diagnostic>>;

pub fn number(text: &str, span: Span) -> Decoded<Number> {
    let body = text.trim_end_matches(['u', 'U', 'l', 'L']);
    let suffix = text[body.len()..].to_ascii_lowercase();
    let (radix, digits) = match body.as_bytes() {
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
        return Err(Diagnostic::error(span, "this is not a number").help(help).into());
    }
    match u64::from_str_radix(digits, radix) {
        Ok(value) => Ok(Number::Integer { value, has_unsigned_suffix: suffix.contains('u') }),
        Err(_) => Err(Diagnostic::error(span, "this number does not fit in `bits64`, the widest type").into()),
    }
}

fn float(text: &str, span: Span) -> Decoded<Number> {
    let has_digits_at_both_ends = !text.starts_with('.') && !text.ends_with('.');
    match (text.parse::<f32>(), text.parse::<f64>()) {
        (Ok(single), Ok(double)) if has_digits_at_both_ends => Ok(Number::Float(FloatLiteral { single, double })),
        _ => Err(Diagnostic::error(span, "this is not a number")
            .help("a float has digits on both sides of its point and no suffix: `0.5`, `1e-3`, `2.0::float64`")
            .into()),
    }
}

/// `text` includes the quotes.
pub fn character(text: &str, span: Span) -> Decoded<u8> {
    match string(text, span)?[..] {
        [byte] => Ok(byte),
        _ => Err(Diagnostic::error(span, "a character literal holds exactly one byte")
            .help("write a string in double quotes")
            .into()),
    }
}

/// `text` includes the quotes.
pub fn string(text: &str, span: Span) -> Decoded<Vec<u8>> {
    let mut bytes = Vec::with_capacity(text.len());
    let mut rest = &text[1..text.len() - 1];
    while let Some((plain, escaped)) = rest.split_once('\\') {
        bytes.extend_from_slice(plain.as_bytes());
        let (byte, length) = escape(escaped).map_err(|(message, help)| Diagnostic::error(span, message).help(help))?;
        bytes.push(byte);
        rest = &escaped[length..];
    }
    bytes.extend_from_slice(rest.as_bytes());
    Ok(bytes)
}

/// The byte that the text after a backslash stands for and the length of that text, or else a message and help.
fn escape(text: &str) -> Result<(u8, usize), (String, String)> {
    let hex_digit = |byte: &u8| char::from(*byte).to_digit(16);
    let byte = match text.as_bytes() {
        [b'a', ..] => 7,
        [b'b', ..] => 8,
        [b'f', ..] => 12,
        [b'n', ..] => b'\n',
        [b'r', ..] => b'\r',
        [b't', ..] => b'\t',
        [byte @ (b'\\' | b'\'' | b'"'), ..] => *byte,
        [b'0', rest @ ..] if !rest.first().is_some_and(u8::is_ascii_digit) => 0,
        [b'x', high, low, ..] if let Some((high, low)) = hex_digit(high).zip(hex_digit(low)) => {
            return Ok(((high << 4 | low) as u8, 3));
        }
        [b'x', ..] => {
            return Err(("the escape `\\x` takes two hexadecimal digits".into(), "write it as in `\\x0a`".into()));
        }
        [b'0'..=b'9', ..] => {
            let digits = &text[..text.bytes().take(3).take_while(u8::is_ascii_digit).count()];
            let example = u8::from_str_radix(digits, 8).unwrap_or(b'A');
            return Err((
                format!("the escape `\\{digits}` is ambiguous: GHC reads it as decimal, and C as octal"),
                format!("write two hexadecimal digits, as in `\\x{example:02x}`"),
            ));
        }
        _ => {
            let letter = text.chars().next().unwrap_or(' ').escape_debug();
            let known = r#"the escapes are \a \b \f \n \r \t \\ \' \" \0 and \x with two digits"#;
            return Err((format!("unknown escape `\\{letter}`"), known.into()));
        }
    };
    Ok((byte, 1))
}
