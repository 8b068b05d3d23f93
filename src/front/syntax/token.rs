//! Tokens, and the table of their spellings.

use super::ast::{BinaryOperator, Mark, Modifier};
use crate::base::{HandleKind, Scalar, Span, Type};
use rustc_hash::FxHashMap;
use std::fmt;
use std::rc::Rc;

#[derive(Clone, Copy, Debug)]
pub struct Token {
    pub kind: TokenKind,
    pub spelling: Spelling,
    pub span: Span,
    pub follows_space: bool,
    /// The name of a macro, met within that macro's own expansion, and so never expanded ("painted blue").
    pub is_inert: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenKind {
    Name,
    /// Also a character in quotes.
    Number,
    String,
    /// Text that is no token, which is an error unless the preprocessor drops it.
    Stray,

    Type(Type),
    Truth(bool),
    Call,
    Case,
    Default,
    Else,
    Export,
    Foreign,
    Goto,
    If,
    Import,
    Jump,
    Likely,
    Never,
    Prim,
    Reserve,
    Return,
    Returns,
    Section,
    Switch,

    // The grammar also takes these as names.
    Align,
    Break,
    Continue,
    For,
    Modifier(Modifier),
    Secret,
    Static,
    While,
    XCall,

    OpenParen,
    CloseParen,
    OpenBracket,
    CloseBracket,
    OpenBrace,
    CloseBrace,
    Comma,
    Semicolon,
    Colon,
    DoubleColon,
    Dot,
    DotDot,
    Arrow,
    Ellipsis,
    Backtick,
    Question,
    Hash,
    HashHash,
    Assign,
    AssignWith(BinaryOperator),
    Star,
    Percent,
    Plus,
    Minus,
    Ampersand,
    Caret,
    Shift(BinaryOperator),
    Comparison(BinaryOperator),
    /// `/`, `|`, `&&` and `||`, which have no other meaning.
    Operator(BinaryOperator),
    Tilde,
    Bang,

    // Given by the token prepass, from the neighbouring tokens.
    /// `Sp` before `[`.
    IndexedSp,
    /// `%public`, `%volatile`, `%acquire` or another memory order.
    Mark(Mark),
    /// `const`, `gc` or the like, before a type.
    Qualifier(Modifier),
    Struct,
    Enum,
    /// `static_assert` at the top level.
    Assertion,
    /// `channel` or `semaphore`, as an item of a section.
    Handle(HandleKind),
    /// `bounded`, between `import` and a name.
    Bounded,
    /// `at`, after a section's name or a field.
    At,
    /// A name that begins with a dot, after an operand.
    Member,
    /// A `*` that ends a type, before `)` or `,`.
    LastStar,
    /// The `(` of a call's list of results.
    OpenResults,
    /// The `(` before `likely`.
    OpenHint,
    /// The `[` of a `jump`'s list of registers.
    OpenRegisters,
    /// `GP_ARG_REGS` or a similar macro of GHC's, at the end of a `jump`.
    AllRegisters,
    /// A word of GHC's, standing for itself and its operands.
    Ghc,

    // Marks among the preprocessor's pending tokens.
    /// The end of an expansion of the macro that `spelling` names.
    EndOfMacro,
    /// The end of a list that is being expanded by itself.
    EndOfList,
}

impl TokenKind {
    /// Whether this is `;` or a brace, at which error recovery resumes and any expression ends.
    pub fn is_boundary(self) -> bool {
        matches!(self, Self::Semicolon | Self::OpenBrace | Self::CloseBrace)
    }

    /// What this token adds to the number of open parentheses.
    pub fn paren_change(self) -> i32 {
        i32::from(self == Self::OpenParen) - i32::from(self == Self::CloseParen)
    }

    /// Whether the grammar takes this as a name.
    pub fn is_name(self) -> bool {
        use TokenKind::*;
        matches!(self, Name | Align | Break | Continue | For | Modifier(_) | Secret | Static | While | XCall)
    }

    pub fn modifier(self) -> Option<Modifier> {
        match self {
            Self::Modifier(modifier) | Self::Qualifier(modifier) => Some(modifier),
            Self::Static => Some(Modifier::Static),
            Self::Secret => Some(Modifier::Secret),
            _ => None,
        }
    }

    /// The meaning of this token between two operands.
    pub fn binary_operator(self) -> Option<BinaryOperator> {
        Some(match self {
            Self::Star => BinaryOperator::Multiply,
            Self::Percent => BinaryOperator::Remainder,
            Self::Plus => BinaryOperator::Add,
            Self::Minus => BinaryOperator::Subtract,
            Self::Ampersand => BinaryOperator::And,
            Self::Caret => BinaryOperator::Xor,
            Self::Shift(operator) | Self::Comparison(operator) | Self::Operator(operator) => operator,
            _ => return None,
        })
    }
}

/// Keywords and punctuation.
#[rustfmt::skip]
const FIXED_SPELLINGS: &[(&str, TokenKind)] = {
    use {BinaryOperator as B, Scalar::*, TokenKind::*, super::ast::Modifier as M, crate::base::Type::Plain};
    &[
        ("bits8", Type(Plain(Bits8))), ("b8", Type(Plain(Bits8))),
        ("bits16", Type(Plain(Bits16))), ("b16", Type(Plain(Bits16))),
        ("bits32", Type(Plain(Bits32))), ("b32", Type(Plain(Bits32))),
        ("bits64", Type(Plain(Bits64))), ("b64", Type(Plain(Bits64))),
        ("float32", Type(Plain(Float32))), ("f32", Type(Plain(Float32))),
        ("float64", Type(Plain(Float64))), ("f64", Type(Plain(Float64))), ("gcptr", Type(Plain(GcPtr))),
        ("True", Truth(true)), ("False", Truth(false)),
        ("call", Call), ("case", Case), ("default", Default), ("else", Else), ("export", Export), ("foreign", Foreign),
        ("goto", Goto), ("if", If), ("import", Import), ("jump", Jump), ("likely", Likely), ("never", Never),
        ("prim", Prim), ("reserve", Reserve), ("return", Return), ("returns", Returns), ("section", Section),
        ("switch", Switch), ("align", Align), ("break", Break), ("continue", Continue), ("for", For),
        ("secret", Secret), ("static", Static), ("while", While), ("xcall", XCall),
        ("inline", Modifier(M::Inline)), ("noinline", Modifier(M::NoInline)),
        ("exact", Modifier(M::Exact)), ("pinned", Modifier(M::Pinned)),
        ("(", OpenParen), (")", CloseParen), ("[", OpenBracket), ("]", CloseBracket),
        ("{", OpenBrace), ("}", CloseBrace), (",", Comma), (";", Semicolon), (":", Colon), ("::", DoubleColon),
        (".", Dot), ("..", DotDot), ("...", Ellipsis), ("->", Arrow),
        ("`", Backtick), ("?", Question), ("#", Hash), ("##", HashHash),
        ("=", Assign), ("*=", AssignWith(B::Multiply)), ("/=", AssignWith(B::Divide)), ("%=", AssignWith(B::Remainder)),
        ("+=", AssignWith(B::Add)), ("-=", AssignWith(B::Subtract)),
        ("<<=", AssignWith(B::ShiftLeft)), (">>=", AssignWith(B::ShiftRight)),
        ("&=", AssignWith(B::And)), ("^=", AssignWith(B::Xor)), ("|=", AssignWith(B::Or)),
        ("*", Star), ("/", Operator(B::Divide)), ("%", Percent), ("+", Plus), ("-", Minus),
        ("<<", Shift(B::ShiftLeft)), (">>", Shift(B::ShiftRight)), ("&", Ampersand), ("^", Caret),
        ("==", Comparison(B::Equal)), ("<", Comparison(B::Less)), ("<=", Comparison(B::LessOrEqual)),
        ("!=", Comparison(B::NotEqual)), (">", Comparison(B::Greater)), (">=", Comparison(B::GreaterOrEqual)),
        ("|", Operator(B::Or)), ("&&", Operator(B::LogicalAnd)), ("||", Operator(B::LogicalOr)),
        ("~", Tilde), ("!", Bang),
    ]
};

/// The modifiers that are names unless a type follows them.
pub const QUALIFIERS: [(&str, Modifier); 6] = [
    ("const", Modifier::Const),
    ("volatile", Modifier::Volatile),
    ("public", Modifier::Public),
    ("gc", Modifier::Gc),
    ("global", Modifier::Global),
    ("extern", Modifier::Extern),
];

fn fixed_spelling(is_wanted: impl Fn(TokenKind) -> bool) -> Result<&'static str, fmt::Error> {
    Ok(FIXED_SPELLINGS.iter().find(|fixed| is_wanted(fixed.1)).ok_or(fmt::Error)?.0)
}

impl fmt::Display for BinaryOperator {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(fixed_spelling(|kind| kind.binary_operator() == Some(*self))?)
    }
}

impl fmt::Display for Modifier {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match QUALIFIERS.iter().find(|qualifier| qualifier.1 == *self) {
            Some((word, _)) => out.write_str(word),
            None => out.write_str(fixed_spelling(|kind| kind.modifier() == Some(*self))?),
        }
    }
}

/// An interned spelling.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Spelling(u32);
cranelift_entity::entity_impl!(Spelling);

pub struct Spellings {
    interned: FxHashMap<Rc<str>, Spelling>,
    texts: cranelift_entity::PrimaryMap<Spelling, Rc<str>>,
}

impl Default for Spellings {
    fn default() -> Self {
        let mut spellings = Spellings { interned: FxHashMap::default(), texts: cranelift_entity::PrimaryMap::new() };
        FIXED_SPELLINGS.iter().for_each(|(text, _)| _ = spellings.intern(text));
        spellings
    }
}

impl Spellings {
    pub fn intern(&mut self, text: &str) -> Spelling {
        self.interned.get(text).copied().unwrap_or_else(|| {
            let text: Rc<str> = text.into();
            let spelling = self.texts.push(text.clone());
            self.interned.insert(text, spelling);
            spelling
        })
    }

    /// A token of the kind that its spelling has if that is fixed, and else of the given kind.
    pub fn token(&mut self, text: &str, kind: TokenKind, span: Span) -> Token {
        let spelling = self.intern(text);
        let kind = FIXED_SPELLINGS.get(spelling.0 as usize).map_or(kind, |&(_, fixed)| fixed);
        Token { kind, spelling, span, follows_space: false, is_inert: false }
    }

    pub fn text(&self, token: Token) -> &str {
        &self.texts[token.spelling]
    }

    /// Whether a token is a name or a keyword, which are alike to the preprocessor.
    pub fn is_word(&self, token: Token) -> bool {
        token.kind == TokenKind::Name
            || token.kind != TokenKind::Stray && self.text(token).starts_with(char::is_alphabetic)
    }

    pub fn quote(&self, token: Token) -> String {
        quote(self.text(token))
    }

    /// Tokens as text, with one space wherever there was any.
    pub fn join(&self, tokens: &[Token]) -> String {
        let mut text = String::new();
        for &token in tokens {
            if token.follows_space && !text.is_empty() {
                text.push(' ');
            }
            text.push_str(self.text(token));
        }
        text
    }
}

/// A spelling in backticks, shortened if it is long.
pub fn quote(text: &str) -> String {
    match text.char_indices().nth(40) {
        Some((cut, _)) => format!("`{}...`", &text[..cut]),
        None if text == "`" => "a backtick".into(),
        None => format!("`{text}`"),
    }
}
