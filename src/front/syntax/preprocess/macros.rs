//! The definitions of macros.

use super::{GaveUp, Preprocessor};
use crate::base::diagnostic::Diagnostic;
use crate::base::source::Span;
use crate::front::syntax::literal::Decoded;
use crate::front::syntax::token::{Spelling, Token, TokenKind};
use rustc_hash::FxHashMap;
use std::rc::Rc;

#[derive(Default)]
pub struct Macro {
    pub defined_at: Span,
    /// `None` for a macro with no list. The count includes `...`.
    pub parameter_count: Option<usize>,
    pub is_variadic: bool,
    pub body: Vec<BodyItem>,
    /// It comes from `Cmm.h` or is built in, so any other definition replaces it without a warning.
    pub is_predefined: bool,
}

pub struct BodyItem {
    pub kind: BodyItemKind,
    pub token: Token,
    /// `##` stands before it.
    pub is_pasted: bool,
    /// It is within `__VA_OPT__(...)`.
    pub needs_variadic_arguments: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum BodyItemKind {
    Token,
    Parameter(usize),
    /// `#parameter`.
    Quoted(usize),
    FileName,
    LineNumber,
    Counter,
}

#[derive(Default)]
struct Parameters {
    positions: FxHashMap<Spelling, usize>,
    is_variadic: bool,
}

impl Macro {
    fn means_the_same_as(&self, other: &Macro) -> bool {
        let meaning = |item: &BodyItem| (item.kind, item.token.spelling, item.is_pasted);
        self.parameter_count == other.parameter_count
            && self.body.iter().map(meaning).eq(other.body.iter().map(meaning))
    }
}

fn fail<T>(span: Span, message: &str) -> Decoded<T> {
    Err(Diagnostic::error(span, message).into())
}

impl Preprocessor<'_> {
    pub(super) fn define_built_ins(&mut self) {
        use BodyItemKind::*;
        for (name, kind) in [("__FILE__", FileName), ("__LINE__", LineNumber), ("__COUNTER__", Counter)] {
            let token = self.spellings.token(name, TokenKind::Name, Span::default());
            let body = vec![BodyItem { kind, token, is_pasted: false, needs_variadic_arguments: false }];
            self.macros[token.spelling] = Some(Rc::new(Macro { body, is_predefined: true, ..Macro::default() }));
        }
    }

    pub(super) fn define(&mut self, operands: &[Token], at: Span) -> Result<(), GaveUp> {
        let Some(name) = self.macro_name(operands, at)? else { return Ok(()) };
        let new = match self.read_macro(name, &operands[1..]) {
            Ok(new) => new,
            Err(error) => return self.error(*error),
        };
        if let Some(old) = self.macros[name.spelling].as_ref().filter(|old| !old.is_predefined) {
            if new.is_predefined {
                return Ok(());
            }
            if !old.means_the_same_as(&new) {
                let warning =
                    Diagnostic::warning(name.span, format!("the macro {} is redefined", self.spellings.quote(name)));
                self.warn(warning.related(old.defined_at, "its earlier definition").help("`#undef` it first"));
            }
        }
        self.macros[name.spelling] = Some(Rc::new(new));
        Ok(())
    }

    fn read_macro(&mut self, name: Token, mut rest: &[Token]) -> Decoded<Macro> {
        let parameters = match rest.first() {
            Some(open) if open.kind == TokenKind::OpenParen && !open.follows_space => {
                Some(self.read_parameters(&mut rest)?)
            }
            _ => None,
        };
        Ok(Macro {
            defined_at: name.span,
            parameter_count: parameters.as_ref().map(|parameters| parameters.positions.len()),
            is_variadic: parameters.as_ref().is_some_and(|parameters| parameters.is_variadic),
            body: self.read_body(rest, parameters.as_ref())?,
            is_predefined: self.open_files.last().is_some_and(|open| open.file.is_predefined()),
        })
    }

    /// Takes a list in parentheses from the front of `rest`.
    fn read_parameters(&mut self, rest: &mut &[Token]) -> Decoded<Parameters> {
        let Some(close) = rest.iter().position(|token| token.kind == TokenKind::CloseParen) else {
            return fail(rest[0].span, "the macro's parameters have no closing `)`");
        };
        let (list, whole) = (&rest[1..close], self.span_of(&rest[..=close]));
        *rest = &rest[close + 1..];
        let mut parameters = Parameters::default();
        if list.is_empty() {
            return Ok(parameters);
        }
        for written in list.split(|token| token.kind == TokenKind::Comma) {
            let is_variadic = written.last().is_some_and(|last| last.kind == TokenKind::Ellipsis);
            let spelling = match written[..written.len() - usize::from(is_variadic)] {
                [] if is_variadic && !parameters.is_variadic => self.spellings.intern("__VA_ARGS__"),
                [name] if self.spellings.is_word(name) && !parameters.is_variadic => name.spelling,
                _ => {
                    let error = Diagnostic::error(whole, "a macro's parameters are names, and then perhaps `...`");
                    return Err(error
                        .help("if these parentheses begin the macro's body, put a space before them")
                        .into());
                }
            };
            parameters.is_variadic = is_variadic;
            if parameters.positions.insert(spelling, parameters.positions.len()).is_some() {
                return fail(written[0].span, "the macro already has a parameter of this name");
            }
        }
        Ok(parameters)
    }

    fn read_body(&self, tokens: &[Token], parameters: Option<&Parameters>) -> Decoded<Vec<BodyItem>> {
        let position = |token: &Token| parameters?.positions.get(&token.spelling).copied();
        let is_variadic = parameters.is_some_and(|parameters| parameters.is_variadic);
        let mut body = vec![];
        let mut is_pasted = false;
        // The parentheses that are open since `__VA_OPT__`, its own included.
        let mut optional_depth = 0;
        let mut rest = tokens.iter().peekable();
        while let Some(&token) = rest.next() {
            let kind = match token.kind {
                TokenKind::HashHash if body.is_empty() || rest.peek().is_none() => {
                    return fail(token.span, "`##` needs a token on each side");
                }
                TokenKind::HashHash => {
                    is_pasted = true;
                    continue;
                }
                TokenKind::Hash if parameters.is_some() => match rest.next().and_then(position) {
                    Some(index) => BodyItemKind::Quoted(index),
                    None => return fail(token.span, "`#` must be followed by a parameter of the macro"),
                },
                TokenKind::Name if is_variadic && optional_depth == 0 && self.spellings.text(token) == "__VA_OPT__" => {
                    if rest.next_if(|open| open.kind == TokenKind::OpenParen).is_none() {
                        return fail(token.span, "expected `(` after `__VA_OPT__`");
                    }
                    optional_depth = 1;
                    continue;
                }
                TokenKind::OpenParen | TokenKind::CloseParen if optional_depth > 0 => {
                    optional_depth += token.kind.paren_change();
                    if optional_depth == 0 {
                        continue;
                    }
                    BodyItemKind::Token
                }
                _ => position(&token).map_or(BodyItemKind::Token, BodyItemKind::Parameter),
            };
            body.push(BodyItem { kind, token, is_pasted, needs_variadic_arguments: optional_depth > 0 });
            is_pasted = false;
        }
        if optional_depth > 0 {
            return fail(self.span_of(tokens), "`__VA_OPT__` has no closing `)`");
        }
        Ok(body)
    }
}
