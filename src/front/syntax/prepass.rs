//! The token prepass, between preprocessor and parser: what is easier on a list of tokens than in an LR(1) grammar.
//!
//! Afterwards every stray token has been reported, braces match, and nesting is within its limits. The few tokens whose
//! kind depends on their neighbours have that kind, which keeps words such as `volatile` free for use as names:
//!
//! ```text
//! x = % volatile bits32 [ p ]    =>   Name Assign Order(Volatile) Type OpenBracket Name CloseBracket
//! x = a % volatile               =>   Name Assign Name Percent Name
//! ```

use super::ast::MemoryOrder;
use super::token::{Spellings, Token, TokenKind};
use super::{lexer, limits};
use crate::base::{Diagnostic, Diagnostics, SourceMap};

const GHC_HEADS: [&str; 6] =
    ["CLOSURE", "INFO_TABLE", "INFO_TABLE_RET", "INFO_TABLE_FUN", "INFO_TABLE_CONSTR", "INFO_TABLE_SELECTOR"];
const GHC_REGISTER_SETS: [&str; 5] = ["GP_ARG_REGS", "SCALAR_ARG_REGS", "V16_ARG_REGS", "V32_ARG_REGS", "V64_ARG_REGS"];
const GHC_VECTOR_TYPES: [&str; 6] = ["vec128", "vec256", "vec512", "bits128", "bits256", "bits512"];

/// Empties the braces that follow a `)`. Outside procedures, only a body does.
pub fn remove_bodies(tokens: &mut Vec<Token>) {
    let (mut depth, mut follows_list) = (0, false);
    tokens.retain(|token| {
        let was_inside = depth > 0;
        match token.kind {
            TokenKind::OpenBrace if was_inside || follows_list => depth += 1,
            TokenKind::CloseBrace if was_inside => depth -= 1,
            _ => {}
        }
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
    pub fn run(mut self, mut tokens: Vec<Token>) -> Option<Vec<Token>> {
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
        let (mut read, mut written) = (0, 0);
        while read < tokens.len() {
            let (token, length) = self.in_context(&tokens[read..], tokens[..written].last());
            tokens[written] = token;
            (read, written) = (read + length, written + 1);
        }
        tokens.truncate(written);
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

    /// The kind that the first two tokens have together if a memory access follows: `%volatile` or `%public`, say.
    fn access_mark(&self, tokens: &[Token]) -> Option<TokenKind> {
        let [Token { kind: TokenKind::Percent, .. }, word, ..] = *tokens else { return None };
        Some(match self.spellings.text(word) {
            "public" => TokenKind::Public,
            "relaxed" => TokenKind::Order(MemoryOrder::Relaxed),
            "acquire" => TokenKind::Order(MemoryOrder::Acquire),
            "release" => TokenKind::Order(MemoryOrder::Release),
            "seq_cst" => TokenKind::Order(MemoryOrder::SeqCst),
            "volatile" => TokenKind::Order(MemoryOrder::Volatile),
            _ => return None,
        })
    }

    /// The first token as the parser should see it, and how many tokens it stands for.
    fn in_context(&mut self, rest: &[Token], previous: Option<&Token>) -> (Token, usize) {
        let (token, next) = (rest[0], rest.get(1).map(|next| next.kind));
        let with_kind = |kind| Token { kind, ..token };
        if let Some(kind) = self.access_mark(rest)
            && let Some(&accessed) = rest.get(if self.access_mark(&rest[2..]).is_some() { 4 } else { 2 })
            && (matches!(accessed.kind, TokenKind::Type(_)) || self.spellings.text(accessed) == "Sp")
        {
            return (Token { kind, span: self.sources.join(token.span, rest[1].span), ..rest[1] }, 2);
        }
        if token.kind != TokenKind::Name {
            return (token, 1);
        }
        let starts_statement = previous.is_some_and(|last| last.kind.is_boundary() || last.kind == TokenKind::Colon);
        let operands = || rest.iter().take_while(|token| !token.kind.is_boundary());
        let word = self.spellings.text(token);
        let is_unwind = starts_statement && word == "unwind";
        match next {
            Some(TokenKind::OpenBracket) if word == "Sp" => (with_kind(TokenKind::IndexedSp), 1),
            Some(TokenKind::OpenParen) if GHC_HEADS.contains(&word) || word == "__attribute__" => {
                let mut depth = 0;
                let last = operands().position(|token| {
                    depth += token.kind.paren_change();
                    depth == 0 && token.kind == TokenKind::CloseParen
                });
                (with_kind(TokenKind::Ghc), last.map_or_else(|| operands().count(), |last| last + 1))
            }
            Some(TokenKind::Semicolon) if GHC_REGISTER_SETS.contains(&word) => (with_kind(TokenKind::AllRegisters), 1),
            Some(TokenKind::Name) if is_unwind => (with_kind(TokenKind::Ghc), operands().count()),
            Some(TokenKind::Name | TokenKind::OpenBracket) if GHC_VECTOR_TYPES.contains(&word) => {
                let message = format!("`{word}` is one of GHC's vector types, which cmmc does not have");
                let error = Diagnostic::error(token.span, message).help("keep each element in a variable of its own");
                if self.diagnostics.error_count() < limits::ERRORS {
                    self.diagnostics.push(error);
                }
                (with_kind(TokenKind::Stray), 1)
            }
            _ => (token, 1),
        }
    }
}

fn too_deep(tokens: &[Token]) -> Option<Diagnostic> {
    let (mut enclosing, mut level, mut braces) = (Vec::<Nesting>::new(), Nesting::default(), 0);
    for token in tokens {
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
            TokenKind::Tilde | TokenKind::Bang => level.operators += 1,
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
