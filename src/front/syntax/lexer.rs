//! From bytes to tokens.
//!
//! The lexer works on bytes, since comments may hold any. It joins spliced lines first, and maps offsets back later.
//! Text that is no token becomes `TokenKind::Stray`, to be reported only if it reaches the parser.

use super::limits;
use super::token::{Spellings, Token, TokenKind};
use crate::base::Span;
use logos::{Lexer, Logos};
use std::borrow::Cow;
use std::ops::Range;

#[derive(Logos)]
#[logos(utf8 = false)]
// ASCII's letters and digits, and Latin-1's letters in UTF-8.
#[logos(subpattern letter = br"[A-Za-z_$@]|\xc3[\x80-\x96\x98-\xb6\xb8-\xbf]")]
#[logos(subpattern word_part = br"(?&letter)|[0-9]")]
enum Lexeme {
    /// Byte order marks of concatenated files and DOS's end-of-file mark are space too.
    #[regex(br"[ \t\x0b\x0c\x1a]+|\xef\xbb\xbf")]
    #[token(b"//", rest_of_line)]
    #[token(b"/*", block_comment)]
    Space,
    #[regex(br"[\r\n]+")]
    Newline,
    #[regex(br"\.?(?&letter)(\.?(?&word_part))*", final_dot)]
    Word,
    /// More than the valid numbers, so that an invalid one gets one message.
    #[regex(br"\.?[0-9]+(\.[0-9]+)?([eE][+-][0-9])?[0-9A-Za-z_]*", final_dot)]
    Number,
    #[regex(br#"["']"#, quoted)]
    Quoted(TokenKind),
    #[regex(br"[()\[\]{},;`?~]|::?|\.(\.\.?)?|##?|->|&&|\|\||(<<|>>|[-+*/%&^|=!<>])=?")]
    Punctuation,
    #[regex(br"[\xc2-\xf4][\x80-\xbf]*", priority = 1)]
    OtherCharacter,
}

fn rest_of_line(lexer: &mut Lexer<Lexeme>) {
    let rest = lexer.remainder();
    lexer.bump(rest.iter().position(|byte| matches!(byte, b'\r' | b'\n')).unwrap_or(rest.len()));
}

/// Gives whether the comment ends. One that does not is a lexical error.
fn block_comment(lexer: &mut Lexer<Lexeme>) -> bool {
    let end = lexer.remainder().windows(2).position(|pair| pair == b"*/");
    lexer.bump(end.map_or(0, |end| end + 2));
    end.is_some()
}

/// Takes a dot, unless it begins `..`.
fn final_dot(lexer: &mut Lexer<Lexeme>) {
    if lexer.remainder().starts_with(b".") && !lexer.remainder().starts_with(b"..") {
        lexer.bump(1);
    }
}

/// Takes the text up to the closing quote, or else to the end of the line as a stray token.
fn quoted(lexer: &mut Lexer<Lexeme>) -> TokenKind {
    let quote = lexer.slice()[0];
    let mut is_escaped = false;
    while let Some(&byte) = lexer.remainder().first().filter(|byte| !matches!(byte, b'\r' | b'\n')) {
        lexer.bump(1);
        if byte == quote && !is_escaped {
            return if quote == b'"' { TokenKind::String } else { TokenKind::Number };
        }
        is_escaped = byte == b'\\' && !is_escaped;
    }
    TokenKind::Stray
}

#[derive(Default)]
pub struct Lexed {
    pub tokens: Vec<Token>,
    /// The tokens of each line that begins with `#`.
    pub directives: Vec<Range<usize>>,
}

pub enum Unreadable {
    Binary,
    UnclosedComment(Span),
    TooManyTokens(Span),
}

/// Splits a text whose first byte has the offset `start`.
pub fn lex(bytes: &[u8], start: u32, spellings: &mut Spellings) -> Result<Lexed, Unreadable> {
    let (joined, splices) = join_lines(bytes);
    let span_of = |range: Range<usize>| {
        let original = |offset: usize| {
            let before = splices.partition_point(|&(joined_offset, _)| joined_offset <= offset);
            start + (offset + splices[..before].last().map_or(0, |&(_, removed)| removed)) as u32
        };
        Span { start: original(range.start), end: original(range.end - 1) + 1, expansion: 0 }
    };
    let mut lexed = Lexed::default();
    let (mut follows_space, mut line_start) = (true, 0);
    // The end of the text ends a line too.
    for (lexeme, range) in Lexeme::lexer(&joined).spanned().chain([(Ok(Lexeme::Newline), 0..0)]) {
        let text = &joined[range.clone()];
        let kind = match lexeme {
            Ok(Lexeme::Newline) => {
                if lexed.tokens.get(line_start).is_some_and(|first| first.kind == TokenKind::Hash) {
                    lexed.directives.push(line_start..lexed.tokens.len());
                }
                (follows_space, line_start) = (true, lexed.tokens.len());
                continue;
            }
            Ok(Lexeme::Space) => {
                follows_space = true;
                continue;
            }
            Err(()) if text == b"/*" => return Err(Unreadable::UnclosedComment(span_of(range))),
            Ok(Lexeme::Word) => TokenKind::Name,
            Ok(Lexeme::Number) => TokenKind::Number,
            Ok(Lexeme::Quoted(kind)) if kind != TokenKind::Stray => kind,
            _ if text.contains(&0) => return Err(Unreadable::Binary),
            // The table of spellings gives punctuation its kind.
            _ => TokenKind::Stray,
        };
        let span = span_of(range);
        if lexed.tokens.len() == limits::TOKENS {
            return Err(Unreadable::TooManyTokens(span));
        }
        let token = match std::str::from_utf8(text) {
            Ok(text) => spellings.token(text, kind, span),
            Err(_) => spellings.token(NOT_UTF8, TokenKind::Stray, span),
        };
        lexed.tokens.push(Token { follows_space, ..token });
        follows_space = false;
    }
    Ok(lexed)
}

/// The spelling of a stray token that is not UTF-8.
pub const NOT_UTF8: &str = "\u{fffd}";

/// Removes each backslash that ends a line, with the line's end. As in GCC, spaces may stand between the two.
/// Also gives the offset of each splice in the result, with the number of bytes removed up to there.
fn join_lines(bytes: &[u8]) -> (Cow<'_, [u8]>, Vec<(usize, usize)>) {
    let (mut joined, mut splices, mut copied) = (vec![], vec![], 0);
    for backslash in (0..bytes.len()).filter(|&at| bytes[at] == b'\\') {
        let spaces = bytes[backslash + 1..].iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count();
        let ending = match bytes[backslash + 1 + spaces..] {
            [b'\r', b'\n', ..] => 2,
            [b'\r' | b'\n', ..] => 1,
            _ => continue,
        };
        joined.extend_from_slice(&bytes[copied..backslash]);
        copied = backslash + 1 + spaces + ending;
        splices.push((joined.len(), copied - joined.len()));
    }
    if splices.is_empty() {
        return (Cow::Borrowed(bytes), splices);
    }
    joined.extend_from_slice(&bytes[copied..]);
    (Cow::Owned(joined), splices)
}

/// The name of the encoding, if these bytes are text in a wide one.
pub fn wide_encoding(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => Some("UTF-32"),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => Some("UTF-16"),
        [9..=126, 0, 9..=126, 0, 9..=126, 0, ..] | [0, 9..=126, 0, 9..=126, 0, 9..=126, ..] => Some("UTF-16"),
        _ => None,
    }
}

/// The text for messages, byte for byte: `?` for what is not UTF-8 or would upset a terminal, and LF for a lone CR.
pub fn printable(bytes: &[u8]) -> String {
    let mut shown = Vec::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        shown.extend_from_slice(chunk.valid().as_bytes());
        shown.resize(shown.len() + chunk.invalid().len(), b'?');
    }
    for (at, byte) in shown.iter_mut().enumerate().filter(|(_, byte)| byte.is_ascii_control()) {
        *byte = match *byte {
            b'\r' if bytes.get(at + 1) != Some(&b'\n') => b'\n',
            b'\t' | b'\r' | b'\n' => *byte,
            _ => b'?',
        };
    }
    String::from_utf8(shown).expect("only ASCII was put in")
}
