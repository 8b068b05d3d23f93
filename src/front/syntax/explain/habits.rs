//! Guesses from the tokens around a syntax error what was meant: mostly what C or Haskell would have it mean.

use super::Mistake;
use crate::base::diagnostic::Diagnostic;
use crate::front::syntax::token::{Kind, Token};

const RESULTS: &str = "a call is a statement, with its results in parentheses: `(W_ x) = call f(a);`";
const TYPES: &str = "the types are `bits8`, `bits16`, `bits32` (or `W_`), `bits64`, `float32`, `float64` and `gcptr`";
const CONVERT: &str = "Cmm has no casts; convert with `%zx32(e)`, `%sx32(e)`, `%lobits8(e)` and their kin";
const NO_RESULT_TYPE: &str =
    "a procedure declares no result type: write `name(W_ a) { ... }`; data goes in a `section`";
const ITEMS: &str =
    "a section holds labels and typed items: `a: W_ 1;`, `W_[8];`, `W_[] { 1, 2 };`, `bits8[] \"text\";`";
const WHOLE_LOAD: &str = "such a load is a whole right-hand side, as in `x = %volatile W_[p];`";

/// What to write for a word of C's that begins a declaration or a statement.
fn instead_of(word: &str) -> Option<&'static str> {
    Some(match word {
        "const" | "enum" => "name a constant with `#define`; constant data goes in `section \"rodata\"`",
        "volatile" => "mark each access instead, as in `x = %volatile W_[p];`",
        "extern" => "leave the declaration out: a name that nothing defines is an external symbol",
        "typedef" => "name a type with `#define`",
        "struct" | "union" => "`#define` each field's offset, and write `W_[p + OFFSET]`",
        "do" => "write `while (1) { ... if (!c) { break; } }`",
        _ => return None,
    })
}

impl Mistake<'_> {
    /// The habits of C that deserve a message of their own.
    pub(super) fn well_known(&self, previous: Token, found: Token) -> Option<Diagnostic> {
        let both = self.sources.join(previous.span, found.span);
        let (word, next) = (self.spellings.text(previous), self.after.get(1).map(|next| next.kind));
        let is_doubled =
            |first: Kind, second: Option<Kind>| matches!(first, Kind::Plus | Kind::Minus) && second == Some(first);
        if found.kind == Kind::Minus
            && self.phrase().is_empty()
            && (next == Some(Kind::Minus) || previous.kind == Kind::OpenBrace)
        {
            let error = Diagnostic::error(found.span, "a statement cannot begin with `-`");
            return Some(error.help("a comment is `// ...` or `/* ... */`; to count down, write `x -= 1;`"));
        }
        if let [first, ref rest @ ..] = *self.phrase()
            && !rest.first().is_some_and(|second| matches!(second.kind, Kind::Colon | Kind::Assign))
            && let Some(help) = instead_of(self.spellings.text(first))
        {
            let message = format!("Cmm has no {}", self.spellings.quote(first));
            return Some(Diagnostic::error(first.span, message).help(help));
        }
        if word == "sizeof" {
            let error = Diagnostic::error(previous.span, "Cmm has no `sizeof`");
            return Some(error.help("a word has `SIZEOF_W` bytes; for data, subtract its label from one after it"));
        }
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
        if let [Token { kind: Kind::Type(_), span, .. }, _] = *self.phrase()
            && found.kind == Kind::OpenParen
        {
            return Some(Diagnostic::error(span, "unexpected type before a procedure").help(NO_RESULT_TYPE));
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
                Diagnostic::error(token.span, format!("unexpected {quoted} before a name")).help(NO_RESULT_TYPE)
            }
            None => Diagnostic::error(token.span, format!("{quoted} is not a type")).help(TYPES),
        }
    }

    pub(super) fn hint(&self, found: Token) -> Option<String> {
        let previous = self.before.last().map(|previous| previous.kind);
        let next = self.after.get(1).map(|next| next.kind);
        let wants_operand = self.expects("NUMBER");
        let phrase: Vec<Kind> = self.phrase().iter().map(|token| token.kind).collect();
        let (word, first) = (self.spellings.text(found), phrase.first().copied());
        let hint = match (previous, found.kind) {
            (_, Kind::Type(_)) if phrase == [Kind::Static] => {
                "a value that outlives a call goes in a section: `section \"data\" { static x: W_ 1; }`"
            }
            (_, Kind::CloseBrace) if self.is_in_section() => return None,
            _ if self.is_in_section() => ITEMS,
            (Some(Kind::Section), _) => "its name is a string: `section \"data\" { ... }`",
            (Some(Kind::OpenParen), Kind::Name) if word == "void" => "an empty list is `()`",
            (Some(Kind::Static | Kind::Secret | Kind::Modifier(_)), Kind::Name) if first == Some(Kind::Foreign) => {
                "modifiers go before `foreign`"
            }
            (Some(Kind::Minus), _) if word == ">" => "Cmm has no records: write `W_[p + OFFSET]`",
            (_, Kind::Truth(_)) if wants_operand => "write 1 or 0",
            (_, Kind::DotDot | Kind::Ellipsis) if phrase.contains(&Kind::Case) => "list each value: `case 1, 2, 3:`",
            (_, Kind::AssignWith(_)) if word == "/=" && self.expects(")") => "write `!=`",
            (_, Kind::Semicolon) if self.expects("(") && matches!(first, Some(Kind::Call | Kind::XCall)) => {
                "a call has a list of arguments, even an empty one: `call f();`"
            }
            (Some(Kind::Goto), _) => "`goto` takes a label; go to an address with `jump`, or choose with `switch`",
            (Some(Kind::Prim), _) => "a prim's name begins with `%`",
            (_, Kind::Call | Kind::Foreign | Kind::Prim) if wants_operand => RESULTS,
            (Some(Kind::XCall), Kind::Name) => RESULTS,
            (_, Kind::Name) if self.expects("prim") && !self.expects("jump") && next == Some(Kind::OpenParen) => {
                RESULTS
            }
            _ if self.expects("prim") && !self.expects("jump") => {
                "only a call gives a list of results; assign a value without parentheses, as in `x = 1;`"
            }
            (Some(Kind::Return), _) if self.expects(";") => "results go in parentheses: `return (a, b);`",
            (Some(Kind::CloseParen), _) if first == Some(Kind::Return) && found.kind.binary_operator().is_some() => {
                "the parentheses go around the whole result"
            }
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
            (Some(Kind::Type(_)), Kind::CloseParen) if self.expects("^") && !self.expects("NAME") => CONVERT,
            (_, Kind::Name | Kind::Number)
                if matches!(phrase[..], [.., Kind::Assign, Kind::OpenParen, Kind::Name, Kind::CloseParen]) =>
            {
                CONVERT
            }
            (Some(Kind::Type(_)), Kind::OpenParen) => "memory is `W_[address]`, in square brackets",
            (Some(Kind::Type(_)), Kind::Star) => "an address is a plain `W_`, and `W_[p]` is the word at it",
            (Some(Kind::Star), Kind::Star) => return None,
            (_, Kind::Star) if wants_operand || self.expects("jump") => "the word at an address is `W_[p]`",
            (_, Kind::Bang) if wants_operand => "`!` binds more loosely than arithmetic; write `(!x)`",
            (_, Kind::Order(_)) => WHOLE_LOAD,
            _ if found.kind.binary_operator().is_some() && phrase.iter().any(|kind| matches!(kind, Kind::Order(_))) => {
                WHOLE_LOAD
            }
            (Some(Kind::CloseParen), Kind::Assign) if first == Some(Kind::Name) => {
                "no macro has this name; a field is `W_[p + OFFSET]`"
            }
            (_, Kind::Else) => "`else` follows the `}` of an `if`, with no `;` between",
            (Some(Kind::String), Kind::String) => "strings are not joined; write one",
            (Some(Kind::Colon), _) if self.expects("goto") && !self.expects("jump") => {
                "each arm is a block and needs no `break`: `case 1, 2: { ... }`"
            }
            _ if self.expects("{")
                && !self.expects(";")
                && (self.follows_operand() || previous == Some(Kind::Else)) =>
            {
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

    /// The tokens between the last `;` or brace and the fault.
    fn phrase(&self) -> &[Token] {
        let ends_phrase = |token: &Token| matches!(token.kind, Kind::Semicolon | Kind::OpenBrace | Kind::CloseBrace);
        &self.before[self.before.iter().rposition(ends_phrase).map_or(0, |end| end + 1)..]
    }

    /// Looks only so far back, since each error does.
    fn is_in_section(&self) -> bool {
        let mut depth = 0;
        let mut back = self.before.iter().rev().take(10_000).skip_while(|token| {
            depth += i32::from(token.kind == Kind::CloseBrace) - i32::from(token.kind == Kind::OpenBrace);
            depth >= 0
        });
        back.nth(2).is_some_and(|word| word.kind == Kind::Section)
    }
}
