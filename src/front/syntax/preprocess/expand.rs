//! The expansion of macros.
//!
//! A token of a macro's body keeps its offsets in the definition and gains the expansion's number. A token of an
//! argument keeps its span, so a fault in an argument is shown where the argument was written.

use super::Preprocessor;
use super::macros::{BodyItemKind, Macro};
use crate::base::{Diagnostic, Span};
use crate::front::syntax::token::{Token, TokenKind};
use crate::front::syntax::{Fallible, fail, lexer, limits};

#[derive(Default)]
struct MacroArgument {
    written: Vec<Token>,
    /// Made when first needed, since an argument that is only quoted or pasted must not be expanded.
    expanded: Option<Vec<Token>>,
}

/// A way to take the next token of the input.
type Reader<P> = fn(&mut P) -> Fallible<Option<Token>>;

impl Preprocessor<'_> {
    pub(super) fn next_expanded(&mut self) -> Fallible<Option<Token>> {
        while let Some(token) = self.next_unexpanded()? {
            if let Some(parts) = self.split_at_dots(token, |this, part| this.macros[part].is_some()) {
                self.charge(&parts, token.span)?;
                self.pending.extend(parts.into_iter().rev());
            } else if token.is_inert || self.macros[token.spelling].is_none() || !self.expand(token)? {
                return Ok(Some(token));
            }
        }
        Ok(None)
    }

    /// Expands a list as if nothing followed it.
    pub(super) fn expand_list(&mut self, tokens: &[Token], at: Span) -> Fallible<Vec<Token>> {
        if !self.has_structs && tokens.iter().all(|token| self.macros[token.spelling].is_none()) {
            return Ok(tokens.to_vec());
        }
        self.read_list(tokens, at, Self::next_expanded)
    }

    /// Puts a list before the input, and collects what `next` makes of it.
    pub(super) fn read_list(&mut self, tokens: &[Token], at: Span, next: Reader<Self>) -> Fallible<Vec<Token>> {
        let Some(&first) = tokens.first() else { return Ok(vec![]) };
        self.list_depth += 1;
        check_depth(self.list_depth, at)?;
        self.pending.push(Token { kind: TokenKind::EndOfList, ..first });
        self.pending.extend(tokens.iter().rev());
        let mut expanded = vec![];
        while let Some(token) = next(self)? {
            expanded.push(token);
        }
        self.pending.pop();
        self.list_depth -= 1;
        Ok(expanded)
    }

    /// Replaces a use of a macro, and says whether it was one: a macro with parameters needs a `(`.
    fn expand(&mut self, name: Token) -> Fallible<bool> {
        let Some(definition) = self.macros[name.spelling].clone() else { return Ok(false) };
        let (mut arguments, mut used_at) = (vec![], name.span);
        if let Some(wanted) = definition.parameter_count() {
            let next = self.next_unexpanded()?;
            if next.is_none_or(|next| next.kind != TokenKind::OpenParen) {
                self.pending.extend(next);
                return Ok(false);
            }
            (arguments, used_at) = self.read_arguments(name, definition.is_variadic.then_some(wanted))?;
            if wanted == 0 && arguments.len() == 1 && arguments[0].written.is_empty() {
                arguments.clear();
            } else if definition.is_variadic && arguments.len() + 1 == wanted {
                arguments.push(MacroArgument::default());
            }
            if arguments.len() != wanted {
                self.wrong_count(name, &definition, arguments.len(), used_at)?;
                // The parser passes over a stray token that has no text without a further message.
                self.pending.push(self.spellings.token("", TokenKind::Stray, used_at));
                return Ok(true);
            }
        }
        check_depth(self.sources.depth(used_at) as usize + 1, used_at)?;
        let mut body = self.substitute(&definition, &mut arguments, used_at)?;
        if let Some(first) = body.first_mut() {
            first.follows_space = name.follows_space;
        }
        self.is_active[name.spelling] = true;
        self.pending.push(Token { kind: TokenKind::EndOfMacro, ..name });
        self.pending.extend(body.into_iter().rev());
        Ok(true)
    }

    fn wrong_count(&mut self, name: Token, definition: &Macro, given: usize, at: Span) -> Fallible<()> {
        let least = definition.parameter_count().unwrap_or(0) - usize::from(definition.is_variadic);
        let at_least = if definition.is_variadic { "at least " } else { "" };
        let wanted = format!("{at_least}{least} argument{}", if least == 1 { "" } else { "s" });
        let name = self.spellings.quote(name);
        let error = Diagnostic::error(at, format!("the macro {name} takes {wanted}, but is given {given}"));
        if definition.is_predefined {
            return self.error(error.note("this macro is predefined; `#undef` frees its name"));
        }
        self.error(error.related(definition.defined_at, "it is defined here"))
    }

    /// Reads up to the closing parenthesis, making at most `most` arguments. Also gives the span of the whole use.
    fn read_arguments(&mut self, name: Token, most: Option<usize>) -> Fallible<(Vec<MacroArgument>, Span)> {
        let (mut arguments, mut written, mut depth) = (vec![], vec![], 0);
        while let Some(token) = self.next_unexpanded()? {
            self.charge(&[token], name.span)?;
            let is_end = depth == 0 && token.kind == TokenKind::CloseParen;
            if is_end || depth == 0 && token.kind == TokenKind::Comma && Some(arguments.len() + 1) != most {
                arguments.push(MacroArgument { written: std::mem::take(&mut written), expanded: None });
                if is_end {
                    return Ok((arguments, self.sources.join(name.span, token.span)));
                }
            } else {
                depth += token.kind.paren_change();
                written.push(token);
            }
        }
        fail(name.span, format!("the arguments of the macro {} have no closing `)`", self.spellings.quote(name)))
    }

    fn substitute(&mut self, definition: &Macro, arguments: &mut [MacroArgument], at: Span) -> Fallible<Vec<Token>> {
        let expansion = self.sources.add_expansion(at);
        let has_variadic_arguments = arguments.last().is_some_and(|last| !last.written.is_empty());
        let mut output: Vec<Token> = Vec::with_capacity(definition.body.len());
        // Where the output of the current chain of `##` begins. Any part of the chain may be empty.
        let mut chain_start = 0;
        for (index, item) in definition.body.iter().enumerate() {
            let span = if item.token.span.is_nowhere() { at } else { Span { expansion, ..item.token.span } };
            let is_operand = item.is_pasted || definition.body.get(index + 1).is_some_and(|next| next.is_pasted);
            let start = output.len();
            if !item.is_pasted {
                chain_start = start;
            }
            match item.kind {
                _ if item.needs_variadic_arguments && !has_variadic_arguments => {}
                BodyItemKind::Token => output.push(Token { span, ..item.token }),
                BodyItemKind::Parameter(position) if is_operand => output.extend(&arguments[position].written),
                BodyItemKind::Parameter(position) => {
                    let MacroArgument { written, expanded } = &mut arguments[position];
                    if expanded.is_none() {
                        *expanded = Some(self.expand_list(written, at)?);
                    }
                    output.extend(expanded.iter().flatten());
                }
                BodyItemKind::Quoted(n) => output.push(self.string(&self.spellings.join(&arguments[n].written), span)),
                BodyItemKind::FileName => {
                    let path = self.sources.used_at(at).map(|at| at.path.display().to_string());
                    output.push(self.string(&path.unwrap_or_default(), span));
                }
                BodyItemKind::Line => output.push(self.number(self.sources.used_at(at).map_or(0, |at| at.line), span)),
                BodyItemKind::Counter => {
                    output.push(self.number(self.counter, span));
                    self.counter += 1;
                }
            }
            if let Some(first) = output.get_mut(start) {
                first.follows_space = item.token.follows_space;
            }
            self.tokens_charged += usize::from(output.len() == start);
            self.charge(&output[start..], at)?;
            if chain_start == start {
                continue;
            }
            let is_variadic = definition.is_variadic && item.kind == BodyItemKind::Parameter(arguments.len() - 1);
            if is_variadic && output[start - 1].kind == TokenKind::Comma {
                // GNU's `, ## __VA_ARGS__` pastes nothing, but drops the comma before an empty list.
                output.truncate(output.len() - usize::from(!has_variadic_arguments));
            } else if start < output.len() {
                let right = output.remove(start);
                output[start - 1] = self.paste(output[start - 1], right, span)?;
            }
        }
        Ok(output)
    }

    fn paste(&mut self, left: Token, right: Token, span: Span) -> Fallible<Token> {
        let text = [self.spellings.text(left), self.spellings.text(right)].concat();
        if let Ok(lexed) = lexer::lex(text.as_bytes(), 0, self.spellings)
            && let [token] = lexed.tokens[..]
            && self.spellings.text(token) == text
        {
            self.charge(&[token], span)?;
            return Ok(Token { span, follows_space: left.follows_space, ..token });
        }
        let (left, right) = (self.spellings.quote(left), self.spellings.quote(right));
        self.error(Diagnostic::error(span, format!("pasting {left} and {right} does not make one token")))?;
        Ok(self.spellings.token("", TokenKind::Stray, span))
    }

    fn string(&mut self, text: &str, span: Span) -> Token {
        let escaped = text.replace('\\', "\\\\").replace('"', "\\\"");
        self.spellings.token(&format!("\"{escaped}\""), TokenKind::String, span)
    }

    pub(super) fn number(&mut self, value: u32, span: Span) -> Token {
        self.spellings.token(&value.to_string(), TokenKind::Number, span)
    }
}

fn check_depth(depth: usize, at: Span) -> Fallible<()> {
    let most = limits::MACRO_DEPTH;
    if depth <= most { Ok(()) } else { fail(at, format!("macros are nested more than {most} deep")) }
}
