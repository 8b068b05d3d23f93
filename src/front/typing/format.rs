//! `print`: its format is taken apart here, and each piece becomes a call of the runtime (`runtime/format.cmm`).
//!
//! ```text
//! print("t = {} flags {:08x}\n", t, f);
//!   =>   print_str("t = "); print_i32(t); print_str(" flags "); format_bits32(f, 8, '0', 2, 'a'); print_char('\n');
//! ```

use super::operand::{Inferred, Operand};
use super::typer::{Typer, Typing};
use crate::base::{Diagnostic, Scalar, Span, Type, count};
use crate::front::syntax::ast::{self, ExprKind};
use crate::front::tree::{Argument, Call, CallKind, Callee, Expr, StatementKind};

/// The largest width, and the most decimal places.
const MAX_WIDTH: u32 = 1000;

const NOTATION: &str = "a place is `{}`, or as in `{:08x}`: `<` or `>`, a width with `0` to fill, `.N` for a float, \
                        and `x`, `X`, `b`, `c` or `s`; `{{` and `}}` are braces";

enum Piece {
    Text(Vec<u8>),
    Place(Style),
}

/// What stands between the braces.
#[derive(Clone, Copy, Default)]
struct Style {
    is_left_aligned: Option<bool>,
    fills_with_zeros: bool,
    width: u32,
    places: Option<u32>,
    letter: Option<u8>,
}

/// A procedure of the runtime, and its arguments after the value.
type Formatter = (&'static str, Vec<u32>);

impl<'a> Typer<'a, '_> {
    pub fn print(&mut self, call: &'a ast::Call, span: Span) -> Typing<StatementKind> {
        self.refuse_c_annotations(call)?;
        let Some((ast::Argument { value: ast::Expr { kind: ExprKind::String(text), span: at }, .. }, rest)) =
            call.arguments.split_first()
        else {
            let error = Diagnostic::error(
                call.arguments.first().map_or(span, |it| it.value.span),
                "`print` begins with a string in quotes",
            );
            return self.fail(error.help("write it as in `print(\"{}\\n\", x);`, or `print(\"{:s}\", text);`"));
        };
        self.count_repeated(text.len());
        let pieces = parse(text).map_err(|fault| self.report(Diagnostic::error(*at, fault).help(NOTATION)))?;
        let places = pieces.iter().filter(|piece| matches!(piece, Piece::Place(_))).count();
        if places != rest.len() {
            let message = format!("this format takes {}, but is given {}", count(places, "argument"), rest.len());
            let error = Diagnostic::error(rest.get(places).map_or(*at, |extra| extra.value.span), message);
            let looks_like_c = places == 0 && text.contains(&b'%');
            return self.fail(if looks_like_c {
                error.help("write `{}` for `%d`, and `{:08x}` for `%08x`")
            } else {
                error
            });
        }
        let (mut calls, mut sources) = (Vec::new(), rest.iter());
        for piece in pieces {
            match piece {
                Piece::Text(text) => calls.extend(self.print_text(&text, *at, span).into_iter().map(Ok)),
                Piece::Place(style) => {
                    calls.extend(sources.next().map(|source| self.print_value(style, &source.value, span)))
                }
            }
        }
        Ok(StatementKind::Print(calls.into_iter().collect::<Typing<_>>()?))
    }

    /// `print_str` would stop at a NUL.
    fn print_text(&mut self, text: &[u8], at: Span, span: Span) -> Vec<Call> {
        let print = |run: &[u8]| match run {
            [byte] => self.runtime_call(("print_char", Vec::new()), Expr::number((*byte).into(), Type::WORD, at), span),
            _ => {
                let address = Expr::address(self.scope.string(run, at), at);
                self.runtime_call(("print_str", Vec::new()), address, span)
            }
        };
        text.chunk_by(|a, b| *a != 0 && *b != 0).map(print).collect()
    }

    fn print_value(&mut self, style: Style, source: &'a ast::Expr, span: Span) -> Typing<Call> {
        // A literal is printed as it is written: with its sign, and with all of a float's digits.
        let context = match self.exact(source) {
            Ok(exact) if !exact.fits(32) && !exact.is_mask => {
                Some(if exact.value < 0 { Type::Signed } else { Type::Plain }(Scalar::Bits64))
            }
            Ok(exact) if exact.value < 0 => Some(Type::INT32),
            _ => None,
        };
        let operand = self.operand(source)?;
        let is_untyped_float = matches!(operand, Operand::Value(Inferred::Untyped { is_float: true }));
        let value = self.value_of(
            operand,
            source,
            if is_untyped_float { Some(Type::Plain(Scalar::Float64)) } else { context },
        )?;
        let is_text = matches!(source.unwrapped().kind, ExprKind::String(_))
            || self.target_of(value.ty).is_some_and(|target| target.ty == Type::Plain(Scalar::Bits8));
        let formatter = style.formatter(value.ty, is_text).map_err(|fault| {
            self.report(Diagnostic::error(source.span, format!("{fault}, but this is {}", self.a(value.ty))))
        })?;
        if matches!(formatter.0, "print_str" | "format_text") {
            self.check_as_word(&value, "the text that `print` takes");
        }
        // Only decimal digits show a sign.
        let value = if style.letter.is_none() && value.ty.is_signed() { self.promoted(value) } else { value };
        Ok(self.runtime_call(formatter, value, span))
    }

    fn runtime_call(&mut self, (name, rest): Formatter, value: Expr, span: Span) -> Call {
        let symbol = self.scope.runtime(name);
        let values =
            [value].into_iter().chain(rest.into_iter().map(|word| Expr::number(word.into(), Type::WORD, span)));
        let arguments = values.map(|value| Argument { value, is_root: false }).collect();
        let kind = CallKind::Call(Callee { address: Expr::address(symbol, span), known: Some(symbol), onward: None });
        Call {
            kind,
            arguments,
            results: Vec::new(),
            secret_results: Vec::new(),
            undeclared: None,
            never_returns: false,
            span,
        }
    }
}

impl Style {
    fn formatter(self, ty: Type, is_text: bool) -> Result<Formatter, String> {
        let letter = self.letter.or(is_text.then_some(b's'));
        // As in Rust, text is on the left unless the format says otherwise, and zeros are before a number's digits.
        let is_number = !matches!(letter, Some(b's' | b'c'));
        let has_zeros = self.fills_with_zeros && is_number;
        let is_left_aligned = self.is_left_aligned.unwrap_or(!is_number) && !has_zeros;
        let width = if is_left_aligned { self.width.wrapping_neg() } else { self.width };
        let padded =
            |name, more: &[u32]| (name, [&[width, u32::from(if has_zeros { b'0' } else { b' ' })], more].concat());
        let wide = |narrow, wide| if ty.words() == 1 { narrow } else { wide };
        let shown = |what: &str| format!("`{}` is for {what}", char::from(letter.unwrap_or_default()));
        Ok(match (letter, self.places) {
            (None, Some(places)) if ty.is_float() => padded(wide("format_f32", "format_f64"), &[places]),
            (None, None) if ty.is_float() => padded(wide("format_shortest_f32", "format_shortest_f64"), &[]),
            (Some(_), _) if ty.is_float() => {
                return Err(shown(if letter == Some(b's') { "an address" } else { "an integer" }));
            }
            (_, Some(places)) => return Err(format!("`.{places}` is for a float")),
            (Some(b's'), _) if ty.bits() != 32 || ty.is_signed() => return Err(shown("the address of a string")),
            (Some(b'c'), _) if ty.words() > 1 || ty.is_pointer() => return Err(shown("a character")),
            (Some(b's'), _) if width == 0 => ("print_str", Vec::new()),
            (Some(b's'), _) => ("format_text", vec![width]),
            (Some(b'c'), _) if width == 0 => ("print_char", Vec::new()),
            (Some(b'c'), _) => ("format_char", vec![width]),
            (Some(b'b'), _) => padded(wide("format_bits32", "format_bits64"), &[0, 0]),
            (Some(x), _) => padded(wide("format_bits32", "format_bits64"), &[2, u32::from(x - (b'x' - b'a'))]),
            (None, _) if width == 0 && ty.words() == 1 => {
                (if ty.is_signed() { "print_i32" } else { "print_u32" }, Vec::new())
            }
            (None, _) if ty.is_signed() => padded(wide("format_i32", "format_i64"), &[]),
            (None, _) => padded(wide("format_u32", "format_u64"), &[]),
        })
    }

    fn parse(mut text: &[u8]) -> Result<Self, String> {
        let written = format!("`{{{}}}`", String::from_utf8_lossy(&text[..text.len().min(40)]).escape_debug());
        let mut style = Self::default();
        if text.is_empty() {
            return Ok(style);
        }
        if take(&mut text, b":").is_none() {
            return Err(format!("{written} names its argument, but arguments are taken in order"));
        }
        style.is_left_aligned = take(&mut text, b"<>").map(|sign| sign == b'<');
        style.fills_with_zeros = take(&mut text, b"0").is_some();
        style.width = take_number(&mut text)?.unwrap_or(0);
        if take(&mut text, b".").is_some() {
            style.places =
                Some(take_number(&mut text)?.ok_or_else(|| format!("{written} has no number after its `.`"))?);
        }
        style.letter = take(&mut text, b"xXbcs");
        if text.is_empty() { Ok(style) } else { Err(format!("{written} is not a format that `print` has")) }
    }
}

fn parse(mut text: &[u8]) -> Result<Vec<Piece>, String> {
    let (mut pieces, mut plain) = (Vec::new(), Vec::new());
    loop {
        text = match text {
            [brace @ b'{', b'{', rest @ ..] | [brace @ b'}', b'}', rest @ ..] => {
                plain.push(*brace);
                rest
            }
            [b'{', rest @ ..] => {
                let end = rest.iter().position(|&byte| byte == b'}').ok_or("this format has a `{` with no `}`")?;
                pieces.extend([Piece::Text(std::mem::take(&mut plain)), Piece::Place(Style::parse(&rest[..end])?)]);
                &rest[end + 1..]
            }
            [b'}', ..] => return Err("this format has a `}` with no `{`".into()),
            [byte, rest @ ..] => {
                plain.push(*byte);
                rest
            }
            [] => break,
        };
    }
    pieces.push(Piece::Text(plain));
    Ok(pieces)
}

/// The first byte, if it is one of these.
fn take(text: &mut &[u8], choices: &[u8]) -> Option<u8> {
    if choices.contains(text.first()?) { text.split_off_first().copied() } else { None }
}

fn take_number(text: &mut &[u8]) -> Result<Option<u32>, String> {
    let mut number = None;
    while let Some(digit) = take(text, b"0123456789") {
        number = Some(number.unwrap_or(0) * 10 + u32::from(digit - b'0'));
        if number > Some(MAX_WIDTH) {
            return Err(format!("a format's width and its decimal places may be up to {MAX_WIDTH}"));
        }
    }
    Ok(number)
}
