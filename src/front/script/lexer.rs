//! A linker script's tokens.

use logos::{Lexer, Logos};

use super::Fallible;
use crate::base::{Diagnostic, Span};

#[derive(Logos)]
#[logos(skip r"[ \t\r\n\x0b\x0c\u{a0}\u{feff}]+")]
enum Lexeme {
    #[token("/*", block_comment)]
    Comment,
    /// ld does not know `//`, but scripts that go through C's preprocessor have it.
    #[regex(r"(//|#)[^\r\n]*", allow_greedy = true)]
    RestOfLine,
    #[regex(r#"[A-Za-z0-9_.$]+|"[^"\r\n]*"|<<|>>|[<>=!]=|&&|\|\|"#)]
    #[regex(r".", priority = 0)]
    Other,
}

fn block_comment(lexer: &mut Lexer<Lexeme>) -> bool {
    let end = lexer.remainder().find("*/");
    lexer.bump(end.map_or(0, |end| end + 2));
    end.is_some()
}

#[derive(Clone)]
pub struct Token {
    /// A word, a mark, or a string with its quotes.
    pub text: String,
    pub span: Span,
    /// Its position among the tokens of all the scripts, once those that they include are in place.
    pub order: u32,
}

impl Token {
    pub fn is_name(&self) -> bool {
        self.text.starts_with(|first: char| first.is_ascii_alphabetic() || "_.$\"".contains(first))
    }

    pub fn name(&self) -> &str {
        self.text.trim_matches('"')
    }
}

/// Splits a text whose first byte has the offset `start`. Its brackets are then known to match.
pub fn lex(text: &str, start: u32) -> Fallible<Vec<Token>> {
    let (mut tokens, mut open) = (Vec::new(), Vec::new());
    for (lexeme, range) in Lexeme::lexer(text).spanned() {
        let span = Span { start: start + range.start as u32, end: start + range.end as u32, expansion: 0 };
        let (text, fail) = (&text[range], |message: &str| Err(Diagnostic::error(span, message).into()));
        let directive = text.strip_prefix('#').map(str::trim_start);
        match (lexeme, text) {
            (Err(()), "/*") => return fail("this comment never ends"),
            _ if directive.is_some_and(|rest| ["if", "define ", "include "].iter().any(|it| rest.starts_with(it))) => {
                let error = Diagnostic::error(span, "this script is for C's preprocessor");
                return Err(error.help("give `-T` what that makes of it").into());
            }
            (Ok(Lexeme::Comment | Lexeme::RestOfLine), _) => continue,
            (_, "(") => open.push((")", span)),
            (_, "{") => open.push(("}", span)),
            (_, ")" | "}") if open.pop().is_none_or(|(closer, _)| closer != text) => {
                return fail(&format!("this `{text}` closes nothing"));
            }
            _ => {}
        }
        tokens.push(Token { text: text.to_owned(), span, order: 0 });
    }
    match open.pop() {
        Some((closer, span)) => Err(Diagnostic::error(span, format!("this has no closing `{closer}`")).into()),
        None => Ok(tokens),
    }
}

/// The tokens that are still to be read.
#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    pub rest: &'a [Token],
    /// Of the last token that has been read.
    pub last: Span,
}

impl<'a> Cursor<'a> {
    pub fn new(tokens: &'a [Token]) -> Self {
        Self { rest: tokens, last: Span::default() }
    }

    /// Empty past the end.
    pub fn peek(&self, ahead: usize) -> &'a str {
        self.rest.get(ahead).map_or("", |token| &token.text)
    }

    pub fn take(&mut self) -> Option<&'a Token> {
        self.rest.split_off_first().inspect(|token| self.last = token.span)
    }

    pub fn eat(&mut self, text: &str) -> bool {
        self.peek(0) == text && self.take().is_some()
    }

    pub fn expect(&mut self, text: &str) -> Fallible<()> {
        if self.eat(text) { Ok(()) } else { self.expected(&format!("`{text}`")) }
    }

    /// That of a region or a section, which may have hyphens.
    pub fn name(&mut self, what: &str) -> Fallible<Token> {
        let Some(mut name) = self.rest.first().filter(|token| token.is_name()).cloned() else {
            return self.expected(what);
        };
        self.take();
        while let [hyphen, part, ..] = self.rest
            && hyphen.text == "-"
            && (name.span.end, hyphen.span.end) == (hyphen.span.start, part.span.start)
        {
            (name.text, name.span.end) = (format!("{}-{}", name.text, part.text), part.span.end);
            (self.rest, self.last) = (&self.rest[2..], part.span);
        }
        Ok(name)
    }

    pub fn expected<T>(&self, what: &str) -> Fallible<T> {
        Err(match self.rest.first() {
            Some(found) => Diagnostic::error(found.span, format!("expected {what}, found `{}`", found.text)),
            None => Diagnostic::error(self.last, format!("expected {what} after this")),
        }
        .into())
    }

    /// Takes one token, or an opening bracket and all up to its match. Gives what is between the brackets.
    pub fn group(&mut self) -> Cursor<'a> {
        let (all, mut depth) = (self.rest, 0);
        while let Some(token) = self.take() {
            depth += i32::from(matches!(&*token.text, "(" | "{")) - i32::from(matches!(&*token.text, ")" | "}"));
            if depth <= 0 {
                break;
            }
        }
        let inside = all.get(1..(all.len() - self.rest.len()).saturating_sub(1)).unwrap_or_default();
        Cursor { rest: inside, last: all.first().map_or(self.last, |open| open.span) }
    }

    /// Takes whole groups up to one of these tokens, or to the end.
    pub fn until(&mut self, ends: &[&str]) -> Cursor<'a> {
        let before = *self;
        while !self.rest.is_empty() && !ends.contains(&self.peek(0)) {
            self.group();
        }
        Cursor { rest: &before.rest[..before.rest.len() - self.rest.len()], ..before }
    }

    /// Takes the tokens that have no space between them, up to a bracket or a separator, as in `../chip-1.ld` or `.text.*`.
    pub fn unspaced(&mut self) -> String {
        let mut text = String::new();
        while let Some(next) = self.rest.first().filter(|next| !"(){};,".contains(&next.text))
            && (text.is_empty() || next.span.start == self.last.end)
        {
            text += next.name();
            self.take();
        }
        text
    }
}
