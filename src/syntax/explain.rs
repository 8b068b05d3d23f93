//! Puts a syntax error into words, and guesses from the tokens around it what was meant.

use super::token::{Kind, Spellings, Token, quote};
use crate::diagnostic::Diagnostic;
use crate::source::{Origin, SourceMap, Span};

pub struct Mistake<'a> {
    pub spellings: &'a Spellings,
    pub sources: &'a SourceMap,
    pub before: &'a [Token],
    /// Begins with the token that the parser could not take.
    pub after: &'a [Token],
    /// The terminals that it could have taken, as the grammar writes them.
    pub expected: &'a [String],
}

/// The terminals worth naming one by one, in the order in which a message lists them.
const PUNCTUATION: [&str; 16] =
    ["`", "=", ",", ")", "]", "..", ":", "(", "[", ";", "{", "goto", "returns", "case", "default", "}"];

impl Mistake<'_> {
    pub fn explain(&self) -> Diagnostic {
        let (previous, found) = (self.before.last().copied(), self.after.first().copied());
        if let Some(error) = previous.zip(found).and_then(|(previous, found)| self.well_known(previous, found)) {
            return error;
        }
        let expected = self.expectation();
        let found_text = found.map_or("the end of the file".into(), |found| self.as_written(found));
        let message = format!("expected {expected}, found {found_text}");
        let error = match (previous, found) {
            (Some(previous), Some(found)) if self.lacks_ending() && self.line(previous) != self.line(found) => {
                Diagnostic::error(self.just_after(previous), message).related(found.span, "before this")
            }
            (_, Some(found)) => Diagnostic::error(found.span, message),
            (previous, None) => {
                Diagnostic::error(previous.map_or(Span::default(), |last| self.just_after(last)), message)
            }
        };
        match found.and_then(|found| self.hint(found)) {
            Some(hint) => error.help(hint),
            None => error,
        }
    }

    fn expects(&self, terminal: &str) -> bool {
        self.expected.iter().any(|expected| expected.trim_matches('"') == terminal)
    }

    /// Whether an expression has just ended.
    fn follows_operand(&self) -> bool {
        use Kind::{CloseBracket, CloseParen, Name, Number};
        let starts_statement =
            |token: &Token| matches!(token.kind, Kind::Semicolon | Kind::OpenBrace | Kind::CloseBrace | Kind::Type(_));
        match self.before {
            _ if self.expects("/") => true,
            [.., earlier, last] if last.kind == Name => !starts_statement(earlier) && !self.expects("return"),
            [.., last] => matches!(last.kind, CloseBracket | CloseParen | Number) && !self.expects("NAME"),
            [] => false,
        }
    }

    /// Whether something was left unfinished, so that the fault is at its end rather than at what follows.
    fn lacks_ending(&self) -> bool {
        !self.expects("jump")
            && !self.expects("section")
            && !self.expects("NAME")
            && [";", ")", "]"].iter().any(|end| self.expects(end))
    }

    fn expectation(&self) -> String {
        let phrase = [
            ("section", "a procedure or a `section`"),
            ("jump", "a statement"),
            ("NUMBER", "an expression"),
            ("TRUTH", "`True` or `False`"),
            ("likely", "`likely`"),
            ("prim", "`call`, `xcall`, `foreign` or `prim`"),
        ];
        if let Some((_, phrase)) = phrase.iter().find(|(terminal, _)| self.expects(terminal)) {
            return phrase.to_string();
        }
        let mut choices: Vec<_> =
            PUNCTUATION.iter().filter(|mark| self.expects(mark)).map(|mark| quote(mark)).collect();
        if self.follows_operand() {
            // The mark that ends the construct says more than all that might continue it.
            if let Some(end) = [";", "{"].iter().find(|end| self.expects(end)) {
                return quote(end);
            }
            choices.retain(|choice| choice != "a backtick" || !self.expects("/"));
        } else {
            let classes = [("NAME", "a name"), ("TYPE", "a type"), ("STRING", "a string"), ("%", "`%`")];
            let named = classes.iter().filter(|(class, _)| self.expects(class));
            choices.splice(..0, named.map(|(_, words)| words.to_string()));
        }
        match choices.split_last() {
            Some((last, [])) => last.clone(),
            Some((last, others)) => format!("{} or {last}", others.join(", ")),
            None => "something else".into(),
        }
    }

    /// The habits of C that deserve a message of their own.
    fn well_known(&self, previous: Token, found: Token) -> Option<Diagnostic> {
        let both = self.sources.join(previous.span, found.span);
        let (word, next) = (self.spellings.text(previous), self.after.get(1).map(|next| next.kind));
        let is_doubled =
            |first: Kind, second: Option<Kind>| matches!(first, Kind::Plus | Kind::Minus) && second == Some(first);
        if is_doubled(found.kind, next) || is_doubled(previous.kind, Some(found.kind)) {
            let sign = self.spellings.text(found);
            return Some(
                Diagnostic::error(found.span, format!("Cmm has no `{sign}{sign}`"))
                    .help(format!("write `x {sign}= 1`, as a statement")),
            );
        }
        if previous.kind == Kind::Ghc && word == "__attribute__" {
            let message = "`__attribute__` is GHC's, and cmmc does not have it";
            return Some(Diagnostic::error(previous.span, message).help("remove it; `-mcpu` chooses the instructions"));
        }
        if previous.kind != Kind::Name || self.line(previous) != self.line(found) {
            return None;
        }
        if found.kind == Kind::OpenParen && self.follows_operand() {
            let help =
                format!("write `(W_ result) = call {word}(...);` first; an operation needs a `%`, as in `%clz(x)`");
            return Some(
                Diagnostic::error(both, "a call is a statement, and cannot be part of an expression").help(help),
            );
        }
        if found.kind == Kind::OpenBracket {
            let help = format!(
                "name the width and a byte address, as in `W_[{word} + 4 * i]`; a `section` or `reserve` makes room"
            );
            return Some(Diagnostic::error(both, "Cmm has no arrays").help(help));
        }
        let starts_phrase = self.before.iter().nth_back(1).is_none_or(|earlier| {
            matches!(
                earlier.kind,
                Kind::Semicolon | Kind::OpenBrace | Kind::CloseBrace | Kind::Colon | Kind::OpenParen | Kind::Static
            )
        });
        if starts_phrase && !self.follows_operand() && matches!(found.kind, Kind::Name | Kind::Star) {
            return Some(self.unknown_word(previous));
        }
        None
    }

    /// A name where a type or a keyword would make sense.
    fn unknown_word(&self, token: Token) -> Diagnostic {
        let (word, quoted) = (self.spellings.text(token), self.spellings.quote(token));
        let keywords =
            ["call", "xcall", "jump", "goto", "return", "switch", "reserve", "static", "inline", "noinline", "secret"];
        let near = keywords.into_iter().find(|keyword| word.len() < 12 && strsim::osa_distance(keyword, word) == 1);
        match near {
            Some(keyword) => Diagnostic::error(token.span, format!("unknown word {quoted}"))
                .help(format!("did you mean `{keyword}`?")),
            None if self.expects("return") => {
                Diagnostic::error(token.span, format!("unexpected {quoted} before a name"))
                    .help("a procedure declares no result type: write `name(W_ a) { ... }`; data goes in a `section`")
            }
            None => Diagnostic::error(token.span, format!("{quoted} is not a type")).help(TYPES),
        }
    }

    fn hint(&self, found: Token) -> Option<String> {
        let previous = self.before.last().map(|previous| previous.kind);
        let next = self.after.get(1).map(|next| next.kind);
        let wants_operand = self.expects("NUMBER");
        let hint = match (previous, found.kind) {
            (_, Kind::Call | Kind::Foreign | Kind::Prim) if wants_operand => RESULTS,
            (Some(Kind::XCall), Kind::Name) => RESULTS,
            _ if self.expects("prim") && !self.expects("jump") => {
                "only a call gives a list of results; assign a value without parentheses, as in `x = 1;`"
            }
            (Some(Kind::Return), _) if self.expects(";") => "results go in parentheses: `return (a, b);`",
            (_, Kind::Semicolon) if self.expects("ALL_REGISTERS") => {
                "a jump names what it passes: `jump f(a, b);` or `jump f [R1, R2];`"
            }
            (_, Kind::Question) => "Cmm has no `?:`; write `%select(condition, a, b)` or an `if`",
            (_, Kind::Hash) => "a directive must be the first thing on its line, and a comment begins with `//`",
            (_, Kind::Comparison(_)) if self.follows_operand() => "comparisons do not chain; write `a < b && b < c`",
            (_, Kind::Assign) if self.follows_operand() && !self.expects(";") => {
                "an assignment is a statement; `==` compares"
            }
            (_, Kind::DoubleColon) => {
                "`::` types a literal; convert a value with `%zx32(e)`, `%sx32(e)`, `%lobits8(e)` and their kin"
            }
            (Some(Kind::Type(_)), Kind::CloseParen) if self.expects("^") && !self.expects("NAME") => {
                "Cmm has no casts; convert with `%zx32(e)`, `%sx32(e)`, `%lobits8(e)` and their kin"
            }
            (Some(Kind::Type(_)), Kind::Star) => "an address is a plain `W_`, and `W_[p]` is the word at it",
            (_, Kind::Star) if wants_operand || self.expects("jump") => "the word at an address is `W_[p]`",
            (_, Kind::Bang) if wants_operand => "`!` binds more loosely than arithmetic; write `(!x)`",
            (_, Kind::Order(_)) => "such a load is a whole right-hand side, as in `x = %volatile W_[p];`",
            (_, Kind::Else) => "`else` follows the `}` of an `if`, with no `;` between",
            (Some(Kind::String), Kind::String) => "strings are not joined; write one",
            (Some(Kind::Colon), _) if self.expects("goto") && !self.expects("jump") => {
                "each arm is a block and needs no `break`: `case 1, 2: { ... }`"
            }
            _ if self.expects("{") && (self.follows_operand() || previous == Some(Kind::Else)) => {
                "the body needs braces, even for one statement"
            }
            (_, Kind::Name) if self.expects("TYPE") && !self.expects("NAME") => TYPES,
            _ if self.expects("NAME")
                && !self.expects("jump")
                && self.spellings.is_word(found)
                && !self.expects("section") =>
            {
                let starts_here = self.before.last().is_some_and(|&previous| self.line(previous) == self.line(found));
                return starts_here.then(|| self.reserved(found));
            }
            _ if self.expects("jump")
                && self.spellings.is_word(found)
                && next == Some(Kind::Colon)
                && found.kind != Kind::Default =>
            {
                return Some(self.reserved(found));
            }
            _ => return None,
        };
        Some(hint.into())
    }

    fn reserved(&self, word: Token) -> String {
        format!("{} is reserved, and cannot be a name", self.as_written(word))
    }

    /// A token in backticks, with `W_` and its kin as they were before expansion.
    fn as_written(&self, token: Token) -> String {
        let is_predefined = self.sources.file(token.span).is_some_and(|file| file.origin == Origin::Predefined);
        match self.sources.macro_use(token.span).map(|used_at| self.sources.text(used_at)) {
            Some(name) if is_predefined && !name.contains('(') => quote(name),
            _ if matches!(token.kind, Kind::Order(_)) => format!("`%{}`", self.spellings.text(token)),
            _ => self.spellings.quote(token),
        }
    }

    fn line(&self, token: Token) -> Option<u32> {
        self.sources.used_at(token.span).map(|at| at.line)
    }

    fn just_after(&self, token: Token) -> Span {
        let span = self.sources.outermost(token.span);
        Span { start: span.end, ..span }
    }
}

const RESULTS: &str = "a call is a statement, with its results in parentheses: `(W_ x) = call f(a);`";
const TYPES: &str = "the types are `bits8`, `bits16`, `bits32` (or `W_`), `bits64`, `float32`, `float64` and `gcptr`";
