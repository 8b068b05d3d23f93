//! Hints for syntax errors: a guess, from the tokens nearby, at what was meant. Mostly that is a form of C or Haskell.

use super::Mistake;
use crate::base::Diagnostic;
use crate::front::syntax::token::{Token, TokenKind};

const RESULTS: &str = "in an expression a call has no keyword, as in `x = f(a) + 1;`; or write `(W_ x) = call f(a);`";
const TYPES: &str = "the types are `bits8` to `bits64` (`W_` is `bits32`), `int8` to `int64`, `float32`, `float64`, \
                     `gcptr` and structures";
const CONVERT: &str =
    "a conversion is written as a call: `int32(e)`, `bits8(e)`; only a pointer has a cast, `(Node *) e`";
const RESULT_TYPE: &str = "a result's type follows the parameters, and may be left out: `name(W_ a) -> int32 { ... }`";
pub const ITEMS: &str =
    "a section holds labels and typed items: `a: W_ 1;`, `W_[8];`, `W_[] { 1, 2 };`, `bits8[] \"text\";`";

/// What to write for a word of C's that begins a declaration or a statement.
fn instead_of(word: &str) -> Option<&'static str> {
    Some(match word {
        "typedef" => "`struct Node { ... };` makes `Node` a type; name any other with `#define`",
        "union" => "point at the memory with each type in turn: `(Other *) p`",
        "unsigned" | "signed" | "long" | "short" => TYPES,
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
        if word == "sizeof" && self.follows_operand() {
            return error(found.span, "expected `(` after `sizeof`", "write `sizeof(x)`");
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
        // A type and a name have been read, and only what goes on with a declaration could follow.
        let is_declared = self.expects("=") && self.expects(",") && !self.expects("/");
        let base = self.phrase().iter().find(|token| matches!(token.kind, Type(_) | Name))?;
        match found.kind {
            _ if is_declared && let Some(error) = self.misspelt_keyword(*base) => Some(error),
            OpenParen if is_declared => error(base.span, "unexpected type before a procedure", RESULT_TYPE),
            Star if matches!(word, "const" | "volatile") => {
                error(previous.span, &format!("`{word}` goes before the type"), &format!("write `{word} W_ *p`"))
            }
            Colon if is_declared && next == Some(Number) => {
                error(both, "Cmm has no bit-fields", "declare the whole word, and take its bits with `>>` and `&`")
            }
            _ => None,
        }
    }

    /// A name that has been taken for a type, where a keyword would make more sense.
    fn misspelt_keyword(&self, token: Token) -> Option<Diagnostic> {
        const KEYWORDS: [&str; 14] = [
            "call", "xcall", "jump", "goto", "return", "switch", "reserve", "static", "inline", "noinline", "secret",
            "struct", "const", "enum",
        ];
        let word = self.spellings.text(token);
        let near = KEYWORDS.into_iter().find(|keyword| word.len() < 12 && strsim::osa_distance(keyword, word) == 1)?;
        let error = Diagnostic::error(token.span, format!("unknown word {}", self.spellings.quote(token)));
        Some(error.help(format!("did you mean `{near}`?")))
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
            (_, CloseBrace) if self.is_in_section() => return None,
            _ if self.is_in_section() && (found.kind == Foreign || phrase.starts_with(&[Name, OpenParen])) => {
                "to put a procedure in a section, write that before it: `section \".ramfunc\" f() { ... }`"
            }
            _ if self.is_in_section() => ITEMS,
            _ if phrase.starts_with(&[Section, String, At]) && is_word => {
                "only data has an address; for a procedure, name a region of the linker script"
            }
            (Some(Section), _) => "its name is a string: `section \"data\" { ... }`",
            (Some(Name), CloseParen | Comma) if wants_name && self.expects("LAST_STAR") => {
                "each parameter has a type and a name, as in `W_ a`; an empty list is `()`"
            }
            (Some(Type(_) | Name), Qualifier(_)) => "such a word goes before the type",
            (Some(Type(_) | Name), OpenParen) if next == Some(Star) => {
                "a procedure's address is a `W_`, and `f(x)` calls it"
            }
            (Some(Static | Secret | Modifier(_)), Name) if first == Some(Foreign) => "modifiers go before `foreign`",
            (_, Truth(_)) if wants_operand => "write 1 or 0",
            (_, DotDot | Ellipsis) if phrase.contains(&Case) => "list each value: `case 1, 2, 3:`",
            (_, AssignWith(_)) if word == "/=" && self.expects(")") => "write `!=`",
            (_, Semicolon) if self.expects("(") && matches!(first, Some(Call | XCall)) => {
                "a call has a list of arguments, even an empty one: `call f();`"
            }
            (_, Semicolon) if self.expects("=") && !may_end && !wants_name => {
                "an expression is no statement; to read a device and drop the value, write `W_ dropped = p->data;`"
            }
            (Some(Goto), _) => "`goto` takes a label; go to an address with `jump`, or choose with `switch`",
            (Some(Prim), _) => "a prim's name begins with `%`",
            (_, Call | Foreign | Prim) if wants_operand => RESULTS,
            (Some(XCall), Name) => RESULTS,
            _ if wants_call => "only a call gives a list of results; assign each value by itself, as in `x = 1;`",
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
            (_, DoubleColon) => "`::` types a literal; convert a value as in `int32(e)` or `bits8(e)`",
            (Some(Type(_)), CloseParen) if self.expects("^") && !wants_name => CONVERT,
            (_, Name | Number)
                if matches!(phrase[..], [.., before, OpenParen, Name, CloseParen] if before != If) && may_end =>
            {
                CONVERT
            }
            (Some(Type(_)), OpenParen) => "memory is `W_[address]`, in square brackets",
            (_, OpenBrace) if wants_operand && previous == Some(Assign) => "only a declaration takes a list in braces",
            (_, Bang) if wants_operand => "`!` binds more loosely than arithmetic; write `(!x)`",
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
        let back = self.before.iter().rev().take(10_000).skip_while(|token| {
            depth += i32::from(token.kind == TokenKind::CloseBrace) - i32::from(token.kind == TokenKind::OpenBrace);
            depth >= 0
        });
        let head = Vec::from_iter(back.skip(1).map(|token| token.kind).take_while(|kind| !kind.is_boundary()));
        matches!(head[..], [TokenKind::String, TokenKind::Section, ..] | [.., TokenKind::At, _, TokenKind::Section])
    }
}
