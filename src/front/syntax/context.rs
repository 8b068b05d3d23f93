//! Gives each token the kind that it has among its neighbours.
//!
//! That keeps the grammar LR(1), and it keeps words such as `const`, `struct` and `volatile` free for use as names: each
//! is a keyword only where a name would be a syntax error.
//!
//! ```text
//! x = % volatile bits32 [ p ]    =>   Name Assign Mark Type OpenBracket Name CloseBracket
//! x = a % volatile               =>   Name Assign Name Percent Name
//! const Log * log = const ;      =>   Qualifier Name Star Name Assign Name Semicolon
//! ```

use super::ast::{Mark, MemoryOrder};
use super::limits;
use super::token::TokenKind::{self, *};
use super::token::{QUALIFIERS, Spellings, Token};
use crate::base::{self, Diagnostic, Diagnostics, HandleKind, SourceMap};

const GHC_HEADS: [&str; 6] =
    ["CLOSURE", "INFO_TABLE", "INFO_TABLE_RET", "INFO_TABLE_FUN", "INFO_TABLE_CONSTR", "INFO_TABLE_SELECTOR"];
const GHC_REGISTER_SETS: [&str; 5] = ["GP_ARG_REGS", "SCALAR_ARG_REGS", "V16_ARG_REGS", "V32_ARG_REGS", "V64_ARG_REGS"];
const GHC_VECTOR_TYPES: [&str; 6] = ["vec128", "vec256", "vec512", "bits128", "bits256", "bits512"];

/// The most stars at the end of a type with no name after it, which bounds the search for that end.
const MOST_LAST_STARS: usize = 16;

pub fn classify(tokens: &mut Vec<Token>, spellings: &Spellings, sources: &SourceMap, diagnostics: &mut Diagnostics) {
    let (previous, phrase) = (Semicolon, Phrase::default());
    let (braces, is_in_section, is_at_struct, fields_depth) = (0, false, false, None);
    let mut context = Context {
        spellings,
        sources,
        diagnostics,
        previous,
        braces,
        is_in_section,
        is_at_struct,
        fields_depth,
        phrase,
    };
    let (mut read, mut written) = (0, 0);
    while read < tokens.len() {
        let (token, length) = context.first_of(&tokens[read..]);
        context.pass(token.kind);
        tokens[written] = token;
        (read, written) = (read + length, written + 1);
    }
    tokens.truncate(written);
}

struct Context<'a> {
    spellings: &'a Spellings,
    sources: &'a SourceMap,
    diagnostics: &'a mut Diagnostics,
    previous: TokenKind,
    /// How many are open.
    braces: usize,
    is_in_section: bool,
    /// `struct`, or the name after it, came last.
    is_at_struct: bool,
    /// How many braces are open around the fields that are being read, if any are.
    fields_depth: Option<usize>,
    phrase: Phrase,
}

/// What has been seen since the last `;` or brace.
#[derive(Default)]
struct Phrase {
    brackets: usize,
    is_jump: bool,
    /// It is an `import`, and has had no list of parameters.
    is_import: bool,
    /// The range of a `switch` has been opened, and its value has not begun.
    is_at_range: bool,
}

impl Context<'_> {
    fn pass(&mut self, kind: TokenKind) {
        let phrase = &mut self.phrase;
        phrase.is_at_range =
            kind == OpenBracket && self.previous == Switch || phrase.is_at_range && phrase.brackets > 0;
        match kind {
            OpenParen | OpenBracket | OpenResults | OpenHint | OpenRegisters => {
                (phrase.brackets, phrase.is_import) = (phrase.brackets + 1, false);
            }
            CloseParen | CloseBracket => phrase.brackets = phrase.brackets.saturating_sub(1),
            Jump => phrase.is_jump = true,
            Import => phrase.is_import = true,
            _ if kind.is_boundary() => *phrase = Phrase::default(),
            _ => {}
        }
        self.braces = self.braces + usize::from(kind == OpenBrace) - usize::from(kind == CloseBrace);
        let begins_procedure = self.previous == String && self.braces == 0 && kind != At;
        let ends_section = kind.is_boundary() && self.braces == 0 || begins_procedure;
        self.is_in_section = kind == Section || self.is_in_section && !ends_section;
        self.fields_depth = match kind {
            OpenBrace if self.is_at_struct => Some(self.braces),
            _ => self.fields_depth.filter(|&depth| depth <= self.braces),
        };
        self.is_at_struct = kind == Struct || self.previous == Struct;
        self.previous = kind;
    }

    fn starts_statement(&self) -> bool {
        self.previous.is_boundary() || self.previous == Colon && self.phrase.brackets == 0
    }

    /// Whether a word, which is before this token, begins an item of a section and is not its label.
    fn starts_item(&self, next: TokenKind) -> bool {
        self.is_in_section && self.braces == 1 && self.starts_statement() && next != Colon
    }

    fn follows_operand(&self) -> bool {
        let ends_range = self.phrase.is_at_range && self.phrase.brackets == 0;
        matches!(self.previous, Name | Member | Number | CloseParen | CloseBracket)
            && !ends_range
            && !self.phrase.is_import
    }

    /// The first token as the parser should see it, and how many tokens it stands for.
    fn first_of(&mut self, rest: &[Token]) -> (Token, usize) {
        let token = rest[0];
        let kind = match token.kind {
            Percent if let Some(mark) = self.mark_before_access(rest) => {
                return (
                    Token { kind: TokenKind::Mark(mark), span: self.sources.join(token.span, rest[1].span), ..rest[1] },
                    2,
                );
            }
            Name if let Some(length) = self.ghc_form(rest) => return (Token { kind: Ghc, ..token }, length),
            Name => self.word(rest),
            OpenParen if kind_at(rest, 1) == Likely => OpenHint,
            OpenParen if self.starts_statement() && self.is_list_of_results(rest) => OpenResults,
            OpenBracket if self.is_list_of_registers(rest) => OpenRegisters,
            Star if ends_type(rest) => LastStar,
            kind => kind,
        };
        (Token { kind, ..token }, 1)
    }

    fn mark(&self, tokens: &[Token]) -> Option<Mark> {
        let [Token { kind: Percent, .. }, word, ..] = *tokens else { return None };
        Some(match self.spellings.text(word) {
            "public" => Mark::Public,
            "relaxed" => Mark::Order(MemoryOrder::Relaxed),
            "acquire" => Mark::Order(MemoryOrder::Acquire),
            "release" => Mark::Order(MemoryOrder::Release),
            "seq_cst" => Mark::Order(MemoryOrder::SeqCst),
            "volatile" => Mark::Order(MemoryOrder::Volatile),
            _ => return None,
        })
    }

    fn mark_before_access(&self, rest: &[Token]) -> Option<Mark> {
        let mark = self.mark(rest)?;
        let accessed = &rest[if self.mark(&rest[2..]).is_some() { 4 } else { 2 }..];
        let is_infix = self.follows_operand() || self.previous.is_name() && !matches!(self.previous, While | XCall);
        (self.is_word_or_type(accessed) || matches!(kind_at(accessed, 0), Star | OpenParen) && !is_infix)
            .then_some(mark)
    }

    /// Whether the first token is one that cannot follow an operand.
    fn is_word_or_type(&self, tokens: &[Token]) -> bool {
        let kind = kind_at(tokens, 0);
        matches!(kind, Type(_)) || kind.is_name() && !self.is_register_set(tokens)
    }

    fn is_register_set(&self, tokens: &[Token]) -> bool {
        kind_at(tokens, 1) == Semicolon && GHC_REGISTER_SETS.contains(&self.spellings.text(tokens[0]))
    }

    /// How many tokens a word of GHC's takes with its operands.
    fn ghc_form(&self, rest: &[Token]) -> Option<usize> {
        let word = self.spellings.text(rest[0]);
        let phrase = || rest.iter().take_while(|token| !token.kind.is_boundary()).count();
        match kind_at(rest, 1) {
            OpenParen if GHC_HEADS.contains(&word) || word == "__attribute__" => {
                Some(bracketed(&rest[1..]).map_or_else(phrase, |length| length + 1))
            }
            Name if word == "unwind" && self.starts_statement() => Some(phrase()),
            _ => None,
        }
    }

    fn word(&mut self, rest: &[Token]) -> TokenKind {
        let (word, next) = (self.spellings.text(rest[0]), kind_at(rest, 1));
        let is_marked_access = matches!(next, Caret | Bang) && kind_at(rest, 2) == OpenBracket;
        let precedes_type = !self.phrase.is_import && self.is_word_or_type(&rest[1..]);
        match word {
            _ if word.starts_with('.') && self.follows_operand() => Member,
            "Sp" if next == OpenBracket => IndexedSp,
            _ if (self.previous == DoubleColon || is_marked_access)
                && let Some(ty) = base::Type::signed_named(word) =>
            {
                Type(ty)
            }
            _ if self.is_register_set(rest) => AllRegisters,
            _ if matches!(next, Name | OpenBracket) && GHC_VECTOR_TYPES.contains(&word) => {
                let message = format!("`{word}` is one of GHC's vector types, which cmmc does not have");
                let error = Diagnostic::error(rest[0].span, message).help("keep each element in a variable of its own");
                if self.diagnostics.error_count() < limits::ERRORS {
                    self.diagnostics.push(error);
                }
                Stray
            }
            "channel" if self.starts_item(next) => Handle(HandleKind::Channel),
            "semaphore" if self.starts_item(next) => Handle(HandleKind::Semaphore),
            "at" if self.begins_address(rest) => At,
            "struct" if precedes_type => Struct,
            "enum" if precedes_type || self.starts_statement() && is_list_in_braces(&rest[1..]) => Enum,
            "static_assert"
                if self.braces == 0 && self.starts_statement() && after_brackets(&rest[1..]) == Semicolon =>
            {
                Assertion
            }
            "bounded" if self.previous == Import && begins_import(after_limits(&rest[1..])) => Bounded,
            _ if precedes_type && let Some(found) = QUALIFIERS.iter().find(|it| it.0 == word) => Qualifier(found.1),
            _ => Name,
        }
    }

    /// Whether this `at` follows a section's name or a field. A field called `at` has no expression after it.
    fn begins_address(&self, rest: &[Token]) -> bool {
        let follows_field = self.fields_depth.is_some() && (self.previous.is_name() || self.previous == CloseBracket);
        let follows_section = self.is_in_section && self.braces == 0 && self.previous == String;
        let is_name = matches!(kind_at(rest, 1), Semicolon | Comma | OpenBracket | Assign)
            || rest.get(1).is_some_and(|&next| self.spellings.text(next) == "at");
        follows_section || follows_field && !is_name
    }

    /// A lone target in parentheses is left to the rule for assignments, unless the call has a keyword.
    fn is_list_of_results(&self, rest: &[Token]) -> bool {
        let Some(length) = bracketed(rest).filter(|&length| kind_at(rest, length) == Assign) else { return false };
        let inside = &rest[1..length - 1];
        let is_named_type = matches!(kind_at(inside, 0), Type(_)) || kind_at(inside, 0).is_name();
        let declares = is_named_type && (kind_at(inside, 1) == Star || self.is_word_or_type(&inside[1..]));
        declares
            || inside.is_empty()
            || inside.iter().any(|token| token.kind == Comma)
            || matches!(kind_at(rest, length + 1), Call | XCall | Foreign | Prim)
    }

    /// Brackets in a `jump` hold an index only if more of the jump follows them.
    fn is_list_of_registers(&self, rest: &[Token]) -> bool {
        let goes_on = |kind: TokenKind| {
            matches!(kind, OpenParen | OpenBracket | Arrow | Dot | Backtick | Name) || kind.binary_operator().is_some()
        };
        let is_access = matches!(self.previous, Type(_) | IndexedSp | Caret | Bang);
        self.phrase.is_jump && self.phrase.brackets == 0 && !is_access && !goes_on(after_brackets(rest))
    }
}

/// The end of the text counts as a closing brace.
fn kind_at(tokens: &[Token], index: usize) -> TokenKind {
    tokens.get(index).map_or(CloseBrace, |token| token.kind)
}

/// How many tokens the first one's brackets take, if it opens any and they close within the phrase.
fn bracketed(tokens: &[Token]) -> Option<usize> {
    let mut depth = 0;
    let last = tokens.iter().take_while(|token| !token.kind.is_boundary()).position(|token| {
        depth +=
            token.kind.paren_change() + i32::from(token.kind == OpenBracket) - i32::from(token.kind == CloseBracket);
        depth <= 0
    })?;
    (last > 0).then_some(last + 1)
}

fn after_brackets(tokens: &[Token]) -> TokenKind {
    bracketed(tokens).map_or(CloseBrace, |length| kind_at(tokens, length))
}

/// What follows `bounded` and its numbers, given what follows the word.
fn after_limits(tokens: &[Token]) -> TokenKind {
    if kind_at(tokens, 0) == OpenParen { after_brackets(tokens) } else { kind_at(tokens, 0) }
}

fn begins_import(kind: TokenKind) -> bool {
    kind.is_name() || kind == Foreign
}

fn ends_type(rest: &[Token]) -> bool {
    let next = rest.iter().take(MOST_LAST_STARS + 1).find(|token| token.kind != Star);
    next.is_some_and(|next| matches!(next.kind, CloseParen | Comma))
}

/// Tells `enum { A, B }` from a procedure called `enum`, whose body is empty or has a `;`, a label or a block.
fn is_list_in_braces(tokens: &[Token]) -> bool {
    let inside = tokens.iter().skip(1).position(|token| token.kind.is_boundary() || token.kind == Colon);
    kind_at(tokens, 0) == OpenBrace && inside.is_some_and(|length| length > 0 && tokens[1 + length].kind == CloseBrace)
}
