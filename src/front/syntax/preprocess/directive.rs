//! The lines that begin with `#`.

use super::{OpenFile, Preprocessor};
use crate::base::{Diagnostic, Span};
use crate::front::syntax::token::{Token, TokenKind};
use crate::front::syntax::{Fallible, fail, literal};

const DIRECTIVES: [&str; 15] = [
    "include", "define", "undef", "if", "ifdef", "ifndef", "elif", "elifdef", "elifndef", "else", "endif", "error",
    "warning", "line", "pragma",
];

/// An `#if` whose `#endif` is still to come.
pub struct Conditional {
    opened_at: Span,
    else_at: Option<Span>,
    state: GroupState,
}

#[derive(Clone, Copy, PartialEq)]
enum GroupState {
    /// No condition has held yet.
    Seeking,
    Reading,
    /// An earlier group was read, or the whole conditional is in skipped text.
    Finished,
}

impl OpenFile {
    pub(super) fn is_skipping(&self) -> bool {
        self.conditionals.last().is_some_and(|conditional| conditional.state != GroupState::Reading)
    }
}

impl Preprocessor<'_> {
    fn current_file(&mut self) -> &mut OpenFile {
        self.open_files.last_mut().expect("a directive comes from an open file")
    }

    pub(super) fn obey(&mut self, line: &[Token]) -> Fallible<()> {
        let [_, word, operands @ ..] = line else { return Ok(()) };
        let (at, whole) = (self.span_of(&line[..2]), self.span_of(line));
        let name = DIRECTIVES.into_iter().find(|&name| name == self.spellings.text(*word)).unwrap_or("");
        let is_skipping = self.current_file().is_skipping();
        let text = || self.spellings.join(operands);
        match name {
            "if" | "ifdef" | "ifndef" => {
                let state = if is_skipping { GroupState::Finished } else { self.test(name, operands, at)? };
                self.current_file().conditionals.push(Conditional { opened_at: at, else_at: None, state });
            }
            "elif" | "elifdef" | "elifndef" | "else" | "endif" => self.end_group(name, operands, at)?,
            _ if is_skipping => {}
            "include" => self.include_named(operands, at)?,
            "define" => self.define(operands, at)?,
            "undef" => {
                if let Some(name) = self.macro_name(operands, at)? {
                    self.macros[name.spelling] = None;
                }
            }
            "error" => self.error(Diagnostic::error(whole, format!("#error {}", text())))?,
            "warning" => self.warn(Diagnostic::warning(whole, format!("#warning {}", text()))),
            "pragma" if text() == "once" => self.current_file().file.is_once.set(true),
            "pragma" => {}
            "line" => self.renumber(operands, whole)?,
            // The marker that another preprocessor leaves.
            _ if word.kind == TokenKind::Number => self.renumber(&line[1..], whole)?,
            _ => self.unknown_directive(*word, at)?,
        }
        Ok(())
    }

    fn unknown_directive(&mut self, word: Token, at: Span) -> Fallible<()> {
        let text = self.spellings.text(word);
        let is_near = |name: &&str| text.len() < 20 && strsim::osa_distance(name, text) <= name.len() / 4;
        let near = DIRECTIVES.into_iter().find(is_near);
        let help = near.map_or("a comment begins with `//`".into(), |name| format!("did you mean `#{name}`?"));
        let message = format!("unknown preprocessor directive {}", self.spellings.quote(word));
        self.error(Diagnostic::error(at, message).help(help))
    }

    /// Evaluates an `#if`, `#elif`, `#else` or the like, where no earlier group of the conditional has been read.
    fn test(&mut self, directive: &str, operands: &[Token], at: Span) -> Fallible<GroupState> {
        let holds = if directive == "else" {
            true
        } else if directive.ends_with("def") {
            let name = self.macro_name(operands, at)?;
            if name.is_some() {
                self.expect_end(&operands[1..]);
            }
            name.is_some_and(|name| self.macros[name.spelling].is_some()) != directive.ends_with("ndef")
        } else {
            self.condition(operands, at)?
        };
        Ok(if holds { GroupState::Reading } else { GroupState::Seeking })
    }

    fn end_group(&mut self, directive: &str, operands: &[Token], at: Span) -> Fallible<()> {
        let Some(mut conditional) = self.current_file().conditionals.pop() else {
            return self.error(Diagnostic::error(at, format!("`#{directive}` without `#if`")));
        };
        if matches!(directive, "else" | "endif") && !self.current_file().is_skipping() {
            self.expect_end(operands);
        }
        if directive == "endif" {
            return Ok(());
        }
        if let Some(else_at) = conditional.else_at {
            let error = Diagnostic::error(at, format!("`#{directive}` after `#else`"));
            self.error(error.related(else_at, "the last group begins here"))?;
        }
        if directive == "else" {
            conditional.else_at = Some(at);
        }
        let is_seeking = conditional.state == GroupState::Seeking;
        conditional.state = if is_seeking { self.test(directive, operands, at)? } else { GroupState::Finished };
        self.current_file().conditionals.push(conditional);
        Ok(())
    }

    fn expect_end(&mut self, extra: &[Token]) {
        if !extra.is_empty() {
            self.warn(Diagnostic::warning(self.span_of(extra), "the directive ignores this text"));
        }
    }

    pub(super) fn close_file(&mut self) -> Fallible<()> {
        let unclosed = self.open_files.pop().and_then(|mut closed| closed.conditionals.pop());
        if let Some(open) = unclosed { fail(open.opened_at, "this conditional has no `#endif`") } else { Ok(()) }
    }

    /// The first operand, if it can name a macro.
    pub(super) fn macro_name(&mut self, operands: &[Token], at: Span) -> Fallible<Option<Token>> {
        let name = operands.first().copied();
        if name.is_some_and(|name| self.spellings.is_word(name) && self.spellings.text(name) != "defined") {
            return Ok(name);
        }
        self.error(Diagnostic::error(name.map_or(at, |name| name.span), "expected the name of a macro")).map(|()| None)
    }

    fn include_named(&mut self, operands: &[Token], at: Span) -> Fallible<()> {
        let is_computed = operands.first().is_some_and(|&first| self.spellings.is_word(first));
        let operands = if is_computed { self.expand_list(operands, at)? } else { operands.to_vec() };
        let text = self.spellings.join(&operands);
        let is_quoted = operands.len() == 1 && text.starts_with('"');
        let (open, close) = if is_quoted { ('"', '"') } else { ('<', '>') };
        let Some(name) = text.strip_prefix(open).and_then(|rest| rest.strip_suffix(close)) else {
            return Err(Diagnostic::error(at, "expected a file's name").help("write `#include \"name.h\"`").into());
        };
        self.include(name, is_quoted, self.span_of(&operands))
    }

    fn renumber(&mut self, operands: &[Token], line: Span) -> Fallible<()> {
        let operands = self.expand_list(operands, line)?;
        let number = operands.first().and_then(|&number| self.spellings.text(number).parse().ok());
        let decode = |name: Token| literal::string(self.spellings.text(name), name.span).ok();
        let name = operands.get(1).map(|&name| if name.kind == TokenKind::String { decode(name) } else { None });
        let (Some(number), None | Some(Some(_))) = (number, &name) else {
            let help = "write `#line 12` or `#line 12 \"name.cmm\"`";
            return self.error(Diagnostic::error(line, "expected a line's number").help(help));
        };
        let path = name.flatten().map(|bytes| String::from_utf8_lossy(&bytes).into_owned().into());
        self.sources.renumber(line, number, path);
        Ok(())
    }
}
