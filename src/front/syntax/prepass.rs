//! The token prepass, between preprocessor and parser: what is easier on a list of tokens than in an LR(1) grammar.
//!
//! Afterwards every stray token has been reported, braces match, nesting is within its limits, and each token whose
//! kind depends on its neighbours has that kind (`context`).

use super::token::{Spellings, Token, TokenKind};
use super::{context, lexer, limits};
use crate::base::{Diagnostic, Diagnostics, SourceMap};

/// Empties the braces that follow a `)`, or a list of results after it. Outside procedures, only a body does.
pub fn remove_bodies(tokens: &mut Vec<Token>) {
    let (mut depth, mut follows_list, mut follows_arrow) = (0, false, false);
    tokens.retain(|token| {
        let was_inside = depth > 0;
        match token.kind {
            TokenKind::OpenBrace if was_inside || follows_list || follows_arrow => depth += 1,
            TokenKind::CloseBrace if was_inside => depth -= 1,
            _ => {}
        }
        follows_arrow = follows_list && token.kind == TokenKind::Arrow || follows_arrow && !token.kind.is_boundary();
        follows_list = token.kind == TokenKind::CloseParen;
        !was_inside || depth == 0
    });
}

pub struct TokenPrepass<'a> {
    pub spellings: &'a Spellings,
    pub sources: &'a SourceMap,
    pub diagnostics: &'a mut Diagnostics,
}

/// The operators counted in an open bracket. The tree within it is no deeper than `operators + deepest_inner`.
#[derive(Default)]
struct Nesting {
    /// The operators of the enclosing chains.
    outer: usize,
    /// The operators since the last comma.
    operators: usize,
    /// The deepest bracket closed since the last comma.
    deepest_inner: usize,
    /// The deepest element before the last comma.
    deepest_earlier: usize,
}

impl TokenPrepass<'_> {
    /// Gives the tokens for the parser, or `None` if they are too broken to parse.
    pub fn run(self, mut tokens: Vec<Token>) -> Option<Vec<Token>> {
        let mut strays = tokens.iter().filter(|token| token.kind == TokenKind::Stray);
        let errors: Vec<_> = strays.clone().filter_map(|&token| self.stray(token)).take(limits::ERRORS).collect();
        self.diagnostics.extend(errors);
        let unmatched = self.unmatched_brace(&tokens);
        // A quote that is not closed takes the braces of its line with it, and has been reported.
        if unmatched.is_some() && strays.any(|&token| self.spellings.text(token).contains(['{', '}'])) {
            return None;
        }
        if let Some(error) = unmatched.or_else(|| too_deep(&tokens)) {
            self.diagnostics.push(error);
            return None;
        }
        context::classify(&mut tokens, self.spellings, self.sources, self.diagnostics);
        Some(tokens)
    }

    /// The error for a stray token, or `None` for the empty one that stands in for a macro use that had an error.
    fn stray(&self, token: Token) -> Option<Diagnostic> {
        let error = |message: &str| Diagnostic::error(token.span, message);
        let text = self.spellings.text(token);
        Some(match text.chars().next()? {
            _ if text == lexer::NOT_UTF8 => {
                error("this text is not UTF-8").help("save the file as UTF-8; in a string, write a byte as in `\\xe9`")
            }
            '"' => error("this string does not end on its line").help("close it with `\"`; `\\n` is a new line"),
            '\'' => error("this character literal has no closing `'`"),
            '\\' => error("unexpected `\\`").help("a backslash joins two lines only at the very end of the first"),
            '\u{1b}' => error("unexpected terminal escape code").help("remove the colour codes from the file"),
            '\u{2018}'..='\u{201f}' => error("unexpected typographic quotation mark").help("write `\"` or `'`"),
            '\u{2010}'..='\u{2015}' | '\u{2212}' => error("unexpected typographic dash").help("write `-`"),
            other if other.is_whitespace() => {
                error(&format!("unexpected kind of space, U+{:04X}", other as u32)).help("write a plain space")
            }
            other => error(&format!("unexpected character `{}` (U+{:04X})", other.escape_debug(), other as u32)),
        })
    }

    /// Matching by count only shows that a brace is missing; indentation suggests where.
    fn unmatched_brace(&self, tokens: &[Token]) -> Option<Diagnostic> {
        let (mut open, mut pairs, mut extra) = (vec![], vec![], None);
        for token in tokens {
            match token.kind {
                TokenKind::OpenBrace => open.push(token.span),
                TokenKind::CloseBrace if let Some(start) = open.pop() => pairs.push((start, token.span)),
                TokenKind::CloseBrace => {
                    extra = Some(token.span);
                    break;
                }
                _ => {}
            }
        }
        let error = match extra {
            Some(extra) => Diagnostic::error(extra, "this `}` closes nothing"),
            None => Diagnostic::error(*open.last()?, "this `{` has no closing `}`"),
        };
        let sources = self.sources;
        let indent = |span| sources.line_text(span).bytes().take(200).take_while(u8::is_ascii_whitespace).count();
        pairs.retain(|&(start, _)| extra.is_some() || sources.outermost(start) > sources.outermost(error.span));
        let suspect = pairs.iter().find(|pair| indent(pair.0) != indent(pair.1));
        let Some(&(start, end)) = suspect else { return Some(error) };
        let error = error.related(start, "the mistake may be in this block");
        Some(error.related(end, "which ends here, at another indentation"))
    }
}

fn too_deep(tokens: &[Token]) -> Option<Diagnostic> {
    let (mut enclosing, mut level, mut braces) = (Vec::<Nesting>::new(), Nesting::default(), 0);
    let mut previous = TokenKind::Semicolon;
    for token in tokens {
        // Each step of `a[i](x)->b` makes the tree deeper, as an operator does.
        let follows_bracket = matches!(previous, TokenKind::CloseParen | TokenKind::CloseBracket);
        let is_suffix = matches!(token.kind, TokenKind::OpenParen | TokenKind::OpenBracket | TokenKind::Name);
        level.operators +=
            usize::from(is_suffix && follows_bracket || previous == TokenKind::Name && token.kind == previous);
        previous = token.kind;
        let depth = level.deepest_earlier.max(level.operators + level.deepest_inner);
        match token.kind {
            TokenKind::OpenParen | TokenKind::OpenBracket => {
                let inner = Nesting { outer: level.outer + level.operators, ..Nesting::default() };
                enclosing.push(std::mem::replace(&mut level, inner));
            }
            TokenKind::CloseParen | TokenKind::CloseBracket => {
                level = enclosing.pop().unwrap_or_default();
                level.deepest_inner = level.deepest_inner.max(depth);
            }
            TokenKind::Comma => level = Nesting { outer: level.outer, deepest_earlier: depth, ..Nesting::default() },
            kind if kind.is_boundary() => {
                braces += usize::from(kind == TokenKind::OpenBrace);
                braces -= usize::from(kind == TokenKind::CloseBrace);
                enclosing.clear();
                level = Nesting::default();
            }
            TokenKind::Tilde | TokenKind::Bang | TokenKind::Arrow | TokenKind::Dot => level.operators += 1,
            other => level.operators += usize::from(other.binary_operator().is_some()),
        }
        if braces + enclosing.len() > limits::NESTING {
            let message = format!("brackets are nested more than {} deep", limits::NESTING);
            return Some(Diagnostic::error(token.span, message));
        }
        if level.outer + level.operators + level.deepest_inner > limits::OPERATORS {
            let message = format!("this expression chains more than {} operators", limits::OPERATORS);
            return Some(Diagnostic::error(token.span, message).help("compute it in several statements"));
        }
    }
    None
}
