//! The definitions of macros.

use super::Preprocessor;
use super::files::PREDEFINED_PATH;
use crate::base::{Diagnostic, Span};
use crate::front::syntax::token::{Spelling, Token, TokenKind};
use crate::front::syntax::{Fallible, fail};
use rustc_hash::FxHashMap;
use std::rc::Rc;

#[derive(Default)]
pub struct Macro {
    pub defined_at: Span,
    /// The position of each, including `...`. `None` for a macro with no list.
    parameters: Option<FxHashMap<Spelling, usize>>,
    pub is_variadic: bool,
    pub body: Vec<BodyItem>,
    /// It comes from `Cmm.h` or is built in, so any other definition replaces it without a warning.
    pub is_predefined: bool,
}

pub struct BodyItem {
    pub kind: BodyItemKind,
    pub token: Token,
    /// `##` stands before it.
    pub is_pasted: bool,
    /// It is within `__VA_OPT__(...)`.
    pub needs_variadic_arguments: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum BodyItemKind {
    Token,
    Parameter(usize),
    /// `#parameter`.
    Quoted(usize),
    FileName,
    Line,
    Counter,
}

impl Macro {
    pub fn parameter_count(&self) -> Option<usize> {
        self.parameters.as_ref().map(FxHashMap::len)
    }

    fn means_the_same_as(&self, other: &Macro) -> bool {
        let meaning = |item: &BodyItem| (item.kind, item.token.spelling, item.is_pasted);
        self.parameter_count() == other.parameter_count()
            && self.body.iter().map(meaning).eq(other.body.iter().map(meaning))
    }
}

impl Preprocessor<'_> {
    pub(super) fn define_built_ins(&mut self) {
        use BodyItemKind::*;
        for (name, kind) in [("__FILE__", FileName), ("__LINE__", Line), ("__COUNTER__", Counter)] {
            let token = self.spellings.token(name, TokenKind::Name, Span::default());
            let body = vec![BodyItem { kind, token, is_pasted: false, needs_variadic_arguments: false }];
            self.macros[token.spelling] = Some(Rc::new(Macro { body, is_predefined: true, ..Macro::default() }));
        }
    }

    pub(super) fn define(&mut self, operands: &[Token], at: Span) -> Fallible<()> {
        let Some(name) = self.macro_name(operands, at)? else { return Ok(()) };
        let new = match self.read_macro(name, &operands[1..]) {
            Ok(new) => new,
            Err(error) => return self.error(*error),
        };
        if let Some(old) = self.macros[name.spelling].as_ref().filter(|old| !old.is_predefined) {
            if new.is_predefined {
                return Ok(());
            }
            if !old.means_the_same_as(&new) {
                let message = format!("the macro {} is redefined", self.spellings.quote(name));
                let warning = Diagnostic::warning(name.span, message);
                self.warn(warning.related(old.defined_at, "its earlier definition").help("`#undef` it first"));
            }
        }
        self.macros[name.spelling] = Some(Rc::new(new));
        Ok(())
    }

    fn read_macro(&mut self, name: Token, mut rest: &[Token]) -> Fallible<Macro> {
        let is_predefined = self.open_files.last().is_some_and(|open| open.file.path.as_os_str() == PREDEFINED_PATH);
        let mut new = Macro { defined_at: name.span, is_predefined, ..Macro::default() };
        if rest.first().is_some_and(|open| open.kind == TokenKind::OpenParen && !open.follows_space) {
            let Some(close) = rest.iter().position(|token| token.kind == TokenKind::CloseParen) else {
                return fail(rest[0].span, "the macro's parameters have no closing `)`");
            };
            self.read_parameters(&mut new, &rest[1..close], self.span_of(&rest[..=close]))?;
            rest = &rest[close + 1..];
        }
        let is_parameter = |spelling| new.parameters.as_ref().is_some_and(|list| list.contains_key(&spelling));
        let mut body = Vec::with_capacity(rest.len());
        for &token in rest {
            match self.split_at_dots(token, |_, part| is_parameter(part)) {
                Some(parts) => body.extend(parts),
                None => body.push(token),
            }
        }
        Ok(Macro { body: self.read_body(&new, &body)?, ..new })
    }

    /// `at` includes the parentheses around the list.
    fn read_parameters(&mut self, new: &mut Macro, list: &[Token], at: Span) -> Fallible<()> {
        let positions = new.parameters.insert(FxHashMap::default());
        if list.is_empty() {
            return Ok(());
        }
        for written in list.split(|token| token.kind == TokenKind::Comma) {
            let is_variadic = written.last().is_some_and(|last| last.kind == TokenKind::Ellipsis);
            let spelling = match written[..written.len() - usize::from(is_variadic)] {
                [] if is_variadic && !new.is_variadic => self.spellings.intern("__VA_ARGS__"),
                [name] if self.spellings.is_word(name) && !new.is_variadic => name.spelling,
                _ => {
                    let error = Diagnostic::error(at, "a macro's parameters are names, and then perhaps `...`");
                    let help = "if these parentheses begin the macro's body, put a space before them";
                    return Err(error.help(help).into());
                }
            };
            new.is_variadic = is_variadic;
            if positions.insert(spelling, positions.len()).is_some() {
                return fail(written[0].span, "the macro already has a parameter of this name");
            }
        }
        Ok(())
    }

    fn read_body(&self, Macro { parameters, is_variadic, .. }: &Macro, tokens: &[Token]) -> Fallible<Vec<BodyItem>> {
        let position = |token: &Token| parameters.as_ref()?.get(&token.spelling).copied();
        let mut body = vec![];
        let mut is_pasted = false;
        // The parentheses that are open since `__VA_OPT__`, its own included.
        let mut optional_depth = 0;
        let mut rest = tokens.iter().peekable();
        while let Some(&token) = rest.next() {
            let kind = match token.kind {
                TokenKind::HashHash if body.is_empty() || rest.peek().is_none() => {
                    return fail(token.span, "`##` needs a token on each side");
                }
                TokenKind::HashHash => {
                    is_pasted = true;
                    continue;
                }
                TokenKind::Hash if parameters.is_some() => match rest.next().and_then(position) {
                    Some(index) => BodyItemKind::Quoted(index),
                    None => return fail(token.span, "`#` must be followed by a parameter of the macro"),
                },
                _ if *is_variadic && optional_depth == 0 && self.spellings.text(token) == "__VA_OPT__" => {
                    if rest.next_if(|open| open.kind == TokenKind::OpenParen).is_none() {
                        return fail(token.span, "expected `(` after `__VA_OPT__`");
                    }
                    optional_depth = 1;
                    continue;
                }
                TokenKind::OpenParen | TokenKind::CloseParen if optional_depth > 0 => {
                    optional_depth += token.kind.paren_change();
                    if optional_depth == 0 {
                        continue;
                    }
                    BodyItemKind::Token
                }
                _ => position(&token).map_or(BodyItemKind::Token, BodyItemKind::Parameter),
            };
            body.push(BodyItem { kind, token, is_pasted, needs_variadic_arguments: optional_depth > 0 });
            is_pasted = false;
        }
        if optional_depth > 0 {
            return fail(self.span_of(tokens), "`__VA_OPT__` has no closing `)`");
        }
        Ok(body)
    }
}
