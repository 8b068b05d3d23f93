//! Tokens, and the table of their spellings.

use super::ast::{BinaryOperator, MemoryOrder, Modifier, Type};
use crate::base::source::Span;
use rustc_hash::FxHashMap;
use std::rc::Rc;

#[derive(Clone, Copy, Debug)]
pub struct Token {
    pub kind: Kind,
    pub symbol: Symbol,
    pub span: Span,
    pub follows_space: bool,
    /// The name of a macro, met within that macro's own expansion. It is never expanded.
    pub is_inert: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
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
    DotDot,
    Ellipsis,
    Backtick,
    Question,
    Hash,
    HashHash,
    Assign,
    AssignWith(BinaryOperator),
    Star,
    Slash,
    Percent,
    Plus,
    Minus,
    Shift(BinaryOperator),
    Ampersand,
    Caret,
    Bar,
    Comparison(BinaryOperator),
    AndAnd,
    BarBar,
    Tilde,
    Bang,

    // Made from their context, by `screen`.
    /// `Sp` before `[`.
    IndexedSp,
    /// `%volatile` and its kin.
    Order(MemoryOrder),
    /// `%public`
    Public,
    /// `GP_ARG_REGS` and its kin, at the end of a `jump`.
    AllRegisters,
    /// A word of GHC's, standing for itself and its operands.
    Ghc,

    // Marks among the preprocessor's pending tokens.
    /// The end of an expansion of the macro that `symbol` names.
    EndOfMacro,
    /// The end of a list that is being expanded by itself.
    EndOfList,
}

impl Kind {
    /// The meaning of this token between two operands.
    pub fn binary_operator(self) -> Option<BinaryOperator> {
        Some(match self {
            Kind::Star => BinaryOperator::Multiply,
            Kind::Slash => BinaryOperator::Divide,
            Kind::Percent => BinaryOperator::Remainder,
            Kind::Plus => BinaryOperator::Add,
            Kind::Minus => BinaryOperator::Subtract,
            Kind::Ampersand => BinaryOperator::And,
            Kind::Caret => BinaryOperator::Xor,
            Kind::Bar => BinaryOperator::Or,
            Kind::AndAnd => BinaryOperator::LogicalAnd,
            Kind::BarBar => BinaryOperator::LogicalOr,
            Kind::Shift(operator) | Kind::Comparison(operator) => operator,
            _ => return None,
        })
    }
}

#[rustfmt::skip]
const FIXED_SPELLINGS: &[(&str, Kind)] = {
    use BinaryOperator::*;
    &[
        ("bits8", Kind::Type(Type::Bits8)), ("b8", Kind::Type(Type::Bits8)),
        ("bits16", Kind::Type(Type::Bits16)), ("b16", Kind::Type(Type::Bits16)),
        ("bits32", Kind::Type(Type::Bits32)), ("b32", Kind::Type(Type::Bits32)),
        ("bits64", Kind::Type(Type::Bits64)), ("b64", Kind::Type(Type::Bits64)),
        ("float32", Kind::Type(Type::Float32)), ("f32", Kind::Type(Type::Float32)),
        ("float64", Kind::Type(Type::Float64)), ("f64", Kind::Type(Type::Float64)),
        ("gcptr", Kind::Type(Type::GcPtr)),
        ("True", Kind::Truth(true)), ("False", Kind::Truth(false)),
        ("call", Kind::Call), ("case", Kind::Case), ("default", Kind::Default), ("else", Kind::Else),
        ("export", Kind::Export), ("foreign", Kind::Foreign), ("goto", Kind::Goto), ("if", Kind::If),
        ("import", Kind::Import), ("jump", Kind::Jump), ("likely", Kind::Likely), ("never", Kind::Never),
        ("prim", Kind::Prim), ("reserve", Kind::Reserve), ("return", Kind::Return), ("returns", Kind::Returns),
        ("section", Kind::Section), ("switch", Kind::Switch),
        ("align", Kind::Align), ("break", Kind::Break), ("continue", Kind::Continue), ("for", Kind::For),
        ("secret", Kind::Secret), ("static", Kind::Static), ("while", Kind::While), ("xcall", Kind::XCall),
        ("inline", Kind::Modifier(Modifier::Inline)), ("noinline", Kind::Modifier(Modifier::NoInline)),
        ("exact", Kind::Modifier(Modifier::Exact)), ("pinned", Kind::Modifier(Modifier::Pinned)),
        ("(", Kind::OpenParen), (")", Kind::CloseParen), ("[", Kind::OpenBracket), ("]", Kind::CloseBracket),
        ("{", Kind::OpenBrace), ("}", Kind::CloseBrace), (",", Kind::Comma), (";", Kind::Semicolon),
        (":", Kind::Colon), ("::", Kind::DoubleColon), ("..", Kind::DotDot), ("...", Kind::Ellipsis),
        ("`", Kind::Backtick), ("?", Kind::Question), ("#", Kind::Hash), ("##", Kind::HashHash),
        ("=", Kind::Assign), ("*=", Kind::AssignWith(Multiply)), ("/=", Kind::AssignWith(Divide)),
        ("%=", Kind::AssignWith(Remainder)), ("+=", Kind::AssignWith(Add)), ("-=", Kind::AssignWith(Subtract)),
        ("<<=", Kind::AssignWith(ShiftLeft)), (">>=", Kind::AssignWith(ShiftRight)),
        ("&=", Kind::AssignWith(And)), ("^=", Kind::AssignWith(Xor)), ("|=", Kind::AssignWith(Or)),
        ("*", Kind::Star), ("/", Kind::Slash), ("%", Kind::Percent), ("+", Kind::Plus), ("-", Kind::Minus),
        ("<<", Kind::Shift(ShiftLeft)), (">>", Kind::Shift(ShiftRight)),
        ("&", Kind::Ampersand), ("^", Kind::Caret), ("|", Kind::Bar),
        ("==", Kind::Comparison(Equal)), ("!=", Kind::Comparison(NotEqual)),
        ("<", Kind::Comparison(Less)), ("<=", Kind::Comparison(LessOrEqual)),
        (">", Kind::Comparison(Greater)), (">=", Kind::Comparison(GreaterOrEqual)),
        ("&&", Kind::AndAnd), ("||", Kind::BarBar), ("~", Kind::Tilde), ("!", Kind::Bang),
    ]
};

/// An interned spelling.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Symbol(u32);
cranelift_entity::entity_impl!(Symbol);

pub struct Spellings {
    symbols: FxHashMap<Rc<str>, Symbol>,
    texts: cranelift_entity::PrimaryMap<Symbol, Rc<str>>,
}

impl Default for Spellings {
    fn default() -> Self {
        let mut spellings = Spellings { symbols: FxHashMap::default(), texts: cranelift_entity::PrimaryMap::new() };
        for (text, _) in FIXED_SPELLINGS {
            spellings.intern(text);
        }
        spellings
    }
}

impl Spellings {
    pub fn intern(&mut self, text: &str) -> Symbol {
        self.symbols.get(text).copied().unwrap_or_else(|| {
            let text: Rc<str> = text.into();
            let symbol = self.texts.push(text.clone());
            self.symbols.insert(text, symbol);
            symbol
        })
    }

    /// A token of the kind that its spelling has if that is fixed, and else of the given kind.
    pub fn token(&mut self, text: &str, kind: Kind, span: Span) -> Token {
        let symbol = self.intern(text);
        let kind = FIXED_SPELLINGS.get(symbol.0 as usize).map_or(kind, |&(_, fixed)| fixed);
        Token { kind, symbol, span, follows_space: false, is_inert: false }
    }

    pub fn text(&self, token: Token) -> &str {
        &self.texts[token.symbol]
    }

    /// Whether a token is a name or a keyword, which are alike to the preprocessor.
    pub fn is_word(&self, token: Token) -> bool {
        token.kind == Kind::Name || token.kind != Kind::Stray && self.text(token).starts_with(char::is_alphabetic)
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
