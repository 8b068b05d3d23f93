//! Hints for syntax errors: a guess, from the tokens nearby, at what was meant. Mostly that is a form of C or Haskell.

use super::Mistake;
use crate::base::Diagnostic;
use crate::front::syntax::token::{Token, TokenKind};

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
    /// A message in place of "expected ...", for the constructs of C that people most often write.
    pub(super) fn known_mistake(&self, previous: Token, found: Token) -> Option<Diagnostic> {
        use TokenKind::*;
        let error = |span, message: &str, help: &str| Some(Diagnostic::error(span, message).help(help));
        let both = self.sources.join(previous.span, found.span);
        let (word, next) = (self.spellings.text(previous), self.after.get(1).map(|next| next.kind));
        let is_doubled = |sign, second| matches!(sign, Plus | Minus) && second == Some(sign);
        if found.kind == Minus && self.phrase().is_empty() && (next == Some(Minus) || previous.kind == OpenBrace) {
            let help = "a comment is `// ...` or `/* ... */`; to count down, write `x -= 1;`";
            return error(found.span, "a statement cannot begin with `-`", help);
        }
        if let [first, ref rest @ ..] = *self.phrase()
            && !rest.first().is_some_and(|second| matches!(second.kind, Colon | Assign))
            && let Some(help) = instead_of(self.spellings.text(first))
        {
            return error(first.span, &format!("Cmm has no {}", self.spellings.quote(first)), help);
        }
        if word == "sizeof" {
            let help = "a word has `SIZEOF_W` bytes; for data, subtract its label from one after it";
            return error(previous.span, "Cmm has no `sizeof`", help);
        }
        if is_doubled(found.kind, next) || is_doubled(previous.kind, Some(found.kind)) {
            let sign = self.spellings.text(found);
            let help = format!("write `x {sign}= 1`, as a statement");
            return error(found.span, &format!("Cmm has no `{sign}{sign}`"), &help);
        }
        if previous.kind == Ghc && word == "__attribute__" {
            let message = "`__attribute__` is GHC's, and cmmc does not have it";
            return error(previous.span, message, "remove it; `-mcpu` chooses the instructions");
        }
        if previous.kind != Name || self.line(previous) != self.line(found) {
            return None;
        }
        let precedes_phrase = |kind: TokenKind| kind.is_boundary() || matches!(kind, Colon | OpenParen | Static);
        let starts_phrase = self.before.iter().nth_back(1).is_none_or(|earlier| precedes_phrase(earlier.kind));
        match found.kind {
            OpenParen if let [Token { kind: Type(_), span, .. }, _] = *self.phrase() => {
                error(span, "unexpected type before a procedure", NO_RESULT_TYPE)
            }
            OpenParen if self.follows_operand() => {
                let call = format!("write `(W_ result) = call {word}(...);` first");
                let help = call + "; an operation needs a `%`, as in `%clz(x)`";
                error(both, "a call is a statement, and cannot be part of an expression", &help)
            }
            OpenBracket => {
                let help = format!("name the width and a byte address, as in `W_[{word} + 4 * i]`");
                error(both, "Cmm has no arrays", &(help + "; a `section` or `reserve` makes room"))
            }
            Name | Star if starts_phrase && !self.follows_operand() => Some(self.unknown_word(previous)),
            _ => None,
        }
    }

    /// A name where a type or a keyword would make sense.
    fn unknown_word(&self, token: Token) -> Diagnostic {
        let (word, quoted) = (self.spellings.text(token), self.spellings.quote(token));
        let keywords =
            ["call", "xcall", "jump", "goto", "return", "switch", "reserve", "static", "inline", "noinline", "secret"];
        let near = keywords.into_iter().find(|keyword| word.len() < 12 && strsim::osa_distance(keyword, word) == 1);
        let (message, help) = match near {
            Some(keyword) => (format!("unknown word {quoted}"), format!("did you mean `{keyword}`?")),
            None if self.expects("return") => (format!("unexpected {quoted} before a name"), NO_RESULT_TYPE.into()),
            None => (format!("{quoted} is not a type"), TYPES.into()),
        };
        Diagnostic::error(token.span, message).help(help)
    }

    /// The help that goes with "expected ...", if there is a likely cause.
    pub(super) fn hint(&self, found: Token) -> Option<String> {
        use TokenKind::*;
        let (is_at_statement, wants_name) = (self.expects("jump"), self.expects("NAME"));
        let previous = self.before.last().map(|previous| previous.kind);
        let next = self.after.get(1).map(|next| next.kind);
        let (wants_operand, wants_call) = (self.expects("NUMBER"), self.expects("prim") && !is_at_statement);
        let phrase: Vec<TokenKind> = self.phrase().iter().map(|token| token.kind).collect();
        let (word, first) = (self.spellings.text(found), phrase.first().copied());
        let (follows_operand, may_end) = (self.follows_operand(), self.expects(";"));
        let (is_operator, is_word) = (found.kind.binary_operator().is_some(), self.spellings.is_word(found));
        let reserved = || format!("{} is reserved, and cannot be a name", self.as_written(found));
        let hint = match (previous, found.kind) {
            (_, Type(_)) if phrase == [Static] => {
                "a value that outlives a call goes in a section: `section \"data\" { static x: W_ 1; }`"
            }
            (_, CloseBrace) if self.is_in_section() => return None,
            _ if self.is_in_section() => ITEMS,
            (Some(Section), _) => "its name is a string: `section \"data\" { ... }`",
            (Some(OpenParen), Name) if word == "void" => "an empty list is `()`",
            (Some(Static | Secret | Modifier(_)), Name) if first == Some(Foreign) => "modifiers go before `foreign`",
            (Some(Minus), _) if word == ">" => "Cmm has no records: write `W_[p + OFFSET]`",
            (_, Truth(_)) if wants_operand => "write 1 or 0",
            (_, DotDot | Ellipsis) if phrase.contains(&Case) => "list each value: `case 1, 2, 3:`",
            (_, AssignWith(_)) if word == "/=" && self.expects(")") => "write `!=`",
            (_, Semicolon) if self.expects("(") && matches!(first, Some(Call | XCall)) => {
                "a call has a list of arguments, even an empty one: `call f();`"
            }
            (Some(Goto), _) => "`goto` takes a label; go to an address with `jump`, or choose with `switch`",
            (Some(Prim), _) => "a prim's name begins with `%`",
            (_, Call | Foreign | Prim) if wants_operand => RESULTS,
            (Some(XCall), Name) => RESULTS,
            (_, Name) if wants_call && next == Some(OpenParen) => RESULTS,
            _ if wants_call => {
                "only a call gives a list of results; assign a value without parentheses, as in `x = 1;`"
            }
            (Some(Return), _) if may_end => "results go in parentheses: `return (a, b);`",
            (Some(CloseParen), _) if first == Some(Return) && is_operator => {
                "the parentheses go around the whole result"
            }
            (_, Semicolon) if self.expects("ALL_REGISTERS") => {
                "a jump names what it passes: `jump f(a, b);` or `jump f [R1, R2];`"
            }
            (_, Question) => "Cmm has no `?:`; write `%select(condition, a, b)` or an `if`",
            (_, Hash) => "a directive must be the first thing on its line, and a comment begins with `//`",
            (_, Comparison(_)) if follows_operand => "comparisons do not chain; write `a < b && b < c`",
            (_, Assign) if follows_operand && !may_end => "an assignment is a statement; `==` compares",
            (_, DoubleColon) => {
                "`::` types a literal; convert a value with `%zx32(e)`, `%sx32(e)`, `%lobits8(e)` and their kin"
            }
            (Some(Type(_)), CloseParen) if self.expects("^") && !wants_name => CONVERT,
            (_, Name | Number) if matches!(phrase[..], [.., Assign, OpenParen, Name, CloseParen]) => CONVERT,
            (Some(Type(_)), OpenParen) => "memory is `W_[address]`, in square brackets",
            (Some(Type(_)), Star) => "an address is a plain `W_`, and `W_[p]` is the word at it",
            (Some(Star), Star) => return None,
            (_, Star) if wants_operand || is_at_statement => "the word at an address is `W_[p]`",
            (_, Bang) if wants_operand => "`!` binds more loosely than arithmetic; write `(!x)`",
            (_, Order(_)) => WHOLE_LOAD,
            _ if is_operator && phrase.iter().any(|kind| matches!(kind, Order(_))) => WHOLE_LOAD,
            (Some(CloseParen), Assign) if first == Some(Name) => "no macro has this name; a field is `W_[p + OFFSET]`",
            (_, Else) => "`else` follows the `}` of an `if`, with no `;` between",
            (Some(String), String) => "strings are not joined; write one",
            (Some(Colon), _) if self.expects("goto") && !is_at_statement => {
                "each arm is a block and needs no `break`: `case 1, 2: { ... }`"
            }
            _ if self.expects("{") && !may_end && (follows_operand || previous == Some(Else)) => {
                "the body needs braces, even for one statement"
            }
            (_, Name) if self.expects("TYPE") && !wants_name => TYPES,
            _ if wants_name && !is_at_statement && is_word && !self.expects("section") => {
                let starts_here = self.before.last().is_some_and(|&previous| self.line(previous) == self.line(found));
                return starts_here.then(reserved);
            }
            _ if is_at_statement && is_word && next == Some(Colon) && found.kind != Default => return Some(reserved()),
            _ => return None,
        };
        Some(hint.into())
    }

    /// The tokens between the last `;` or brace and the fault.
    fn phrase(&self) -> &[Token] {
        self.before.rsplit(|token| token.kind.is_boundary()).next().unwrap_or_default()
    }

    /// The search backwards is limited, since every error makes one.
    fn is_in_section(&self) -> bool {
        let mut depth = 0;
        let mut back = self.before.iter().rev().take(10_000).skip_while(|token| {
            depth += i32::from(token.kind == TokenKind::CloseBrace) - i32::from(token.kind == TokenKind::OpenBrace);
            depth >= 0
        });
        back.nth(2).is_some_and(|word| word.kind == TokenKind::Section)
    }
}
