//! Puts a syntax error into words: what was expected, and where.

mod hints;

pub use hints::ITEMS;

use super::token::{Spellings, Token, TokenKind, quote};
use crate::base::{Diagnostic, Origin, SourceMap, Span};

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
        if let Some(error) = previous.zip(found).and_then(|(previous, found)| self.known_mistake(previous, found)) {
            return error;
        }
        let found_text = found.map_or("the end of the file".into(), |found| self.as_written(found));
        let message = format!("expected {}, found {found_text}", self.expectation());
        let just_after = previous.map_or(Span::default(), |previous| self.sources.outermost(previous.span));
        let just_after = Span { start: just_after.end, ..just_after };
        let error = match (previous, found) {
            (Some(previous), Some(found)) if self.lacks_ending() && self.line(previous) != self.line(found) => {
                Diagnostic::error(just_after, message).related(found.span, "before this")
            }
            _ => Diagnostic::error(found.map_or(just_after, |found| found.span), message),
        };
        Diagnostic { help: Vec::from_iter(found.and_then(|found| self.hint(found))), ..error }
    }

    /// A terminal also tells where the parser is: `jump` can only begin a statement, and `section` only an item.
    fn expects(&self, terminal: &str) -> bool {
        self.expected.iter().any(|expected| expected.trim_matches('"') == terminal)
    }

    /// Whether an expression has just ended.
    fn follows_operand(&self) -> bool {
        use TokenKind::{CloseBracket, CloseParen, Member, Name, Number};
        let starts_statement = |token: &Token| token.kind.is_boundary() || matches!(token.kind, TokenKind::Type(_));
        match self.before {
            _ if self.expects("/") => true,
            // A type's name has just ended.
            _ if self.expects("LAST_STAR") => false,
            [.., earlier, last] if last.kind == Name => !starts_statement(earlier) && !self.expects("return"),
            [.., last] => matches!(last.kind, CloseBracket | CloseParen | Number | Member) && !self.expects("NAME"),
            [] => false,
        }
    }

    /// Whether something was left unfinished, so that the fault is at its end rather than at what follows.
    fn lacks_ending(&self) -> bool {
        let expects = |terminal| self.expects(terminal);
        !["jump", "section", "NAME"].into_iter().any(expects) && [";", ")", "]"].into_iter().any(expects)
    }

    fn expectation(&self) -> String {
        let phrase = [
            ("section", "a definition"),
            ("jump", "a statement"),
            ("NUMBER", "an expression"),
            ("TRUTH", "`True` or `False`"),
            ("likely", "`likely`"),
            ("prim", "a call"),
        ];
        if let Some((_, phrase)) = phrase.iter().find(|(terminal, _)| self.expects(terminal)) {
            return phrase.to_string();
        }
        let mut choices: Vec<_> = PUNCTUATION.into_iter().filter(|mark| self.expects(mark)).map(quote).collect();
        if self.follows_operand() {
            // The mark that ends the construct says more than all that might continue it.
            if let Some(end) = [";", "{"].iter().find(|end| self.expects(end)) {
                return quote(end);
            }
            let continues = |choice: &str| match choice {
                "a backtick" => self.expects("/"),
                "`[`" => self.expects("->"),
                "`(`" => {
                    self.expects("->") && choices.iter().any(|other| !["`(`", "`[`", "a backtick"].contains(&&**other))
                }
                _ => false,
            };
            choices = choices.iter().filter(|choice| !continues(choice)).cloned().collect();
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

    /// A token in backticks, with predefined macros such as `W_` as they were before expansion.
    fn as_written(&self, token: Token) -> String {
        let is_predefined = self.sources.file(token.span).is_some_and(|file| file.origin == Origin::Predefined);
        let is_mark = matches!(token.kind, TokenKind::Mark(_));
        match self.sources.macro_use(token.span).map(|used_at| self.sources.text(used_at)) {
            Some(name) if is_predefined && !name.contains('(') => quote(name),
            _ if is_mark => format!("`%{}`", self.spellings.text(token)),
            _ => self.spellings.quote(token),
        }
    }

    fn line(&self, token: Token) -> Option<u32> {
        self.sources.used_at(token.span).map(|at| at.line)
    }
}
