//! The C preprocessor, on tokens that keep their spans.
//!
//! Tokens come from a stack of pending ones, and when that is empty from the innermost open file, whose directives are
//! obeyed on the way. Expanding a macro pushes its body onto the pending stack over an end mark; the macro is *active*
//! until that mark is popped. Its name, met meanwhile, becomes inert for good, which is how C ends recursion:
//!
//! ```text
//! #define a b + 1
//! #define b a * 2      a   =>   b + 1   =>   a * 2 + 1, where `a` is inert
//! ```
//!
//! Every token read or made is charged to one budget, which bounds time and memory whatever the macros do.

mod condition;
mod directive;
mod expand;
mod files;
mod macros;

use super::lexer::Lexed;
use super::token::{Spelling, Spellings, Token, TokenKind};
use super::{Input, ParseOptions, limits};
use crate::base::diagnostic::{Diagnostic, Diagnostics};
use crate::base::source::{SourceMap, Span};
use cranelift_entity::SecondaryMap;
use macros::Macro;
use std::rc::Rc;

/// An error after which the rest of the file cannot be understood has been reported.
pub struct GaveUp;

struct Preprocessor<'a> {
    options: &'a ParseOptions<'a>,
    sources: &'a mut SourceMap,
    spellings: &'a mut Spellings,
    diagnostics: &'a mut Diagnostics,
    files: files::FileCache,
    open_files: Vec<OpenFile>,
    /// A stack: the next token is the last.
    pending: Vec<Token>,
    macros: SecondaryMap<Spelling, Option<Rc<Macro>>>,
    is_active: SecondaryMap<Spelling, bool>,
    /// How many lists, such as arguments, are being expanded within one another.
    list_depth: usize,
    tokens_charged: usize,
    /// The next value of `__COUNTER__`.
    counter: u32,
}

struct OpenFile {
    file: Rc<files::LexedFile>,
    next_token: usize,
    next_directive: usize,
    conditionals: Vec<directive::Conditional>,
}

/// `diagnostics` must be empty, as the limit on errors counts all of them.
pub fn preprocess(
    input: Input,
    options: &ParseOptions,
    sources: &mut SourceMap,
    spellings: &mut Spellings,
    diagnostics: &mut Diagnostics,
) -> Result<Vec<Token>, GaveUp> {
    let preprocessor = Preprocessor {
        options,
        sources,
        spellings,
        diagnostics,
        files: files::FileCache::default(),
        open_files: vec![],
        pending: vec![],
        macros: SecondaryMap::new(),
        is_active: SecondaryMap::new(),
        list_depth: 0,
        tokens_charged: 0,
        counter: 0,
    };
    preprocessor.run(input)
}

impl Preprocessor<'_> {
    fn run(mut self, input: Input) -> Result<Vec<Token>, GaveUp> {
        self.define_built_ins();
        // `-D` precedes the predefined macros, which depend on `DEBUG`, and `-U` follows them.
        for definition in &self.options.defines {
            let (name, body) = definition.split_once('=').unwrap_or((definition, "1"));
            self.obey_option(&format!("#define {name} {body}"))?;
        }
        let predefined = self.predefined_file()?;
        self.read_all(predefined)?;
        for name in &self.options.undefines {
            self.obey_option(&format!("#undef {name}"))?;
        }
        let file = self.main_file(input)?;
        self.read_all(file)
    }

    fn obey_option(&mut self, directive: &str) -> Result<(), GaveUp> {
        let file = self.option_file(&directive.replace(['\r', '\n'], " "))?;
        self.read_all(file).map(drop)
    }

    fn read_all(&mut self, file: Rc<files::LexedFile>) -> Result<Vec<Token>, GaveUp> {
        let mut output = Vec::with_capacity(file.lexed.tokens.len());
        self.open(file);
        while let Some(token) = self.next_expanded()? {
            output.push(token);
        }
        Ok(output)
    }

    fn open(&mut self, file: Rc<files::LexedFile>) {
        self.open_files.push(OpenFile { file, next_token: 0, next_directive: 0, conditionals: vec![] });
    }

    /// The next token as it stands. `None` is the end of the input, or of the list being expanded, whose mark stays.
    fn next_unexpanded(&mut self) -> Result<Option<Token>, GaveUp> {
        while let Some(mut token) = self.pending.pop_if(|token| token.kind != TokenKind::EndOfList) {
            if token.kind != TokenKind::EndOfMacro {
                token.is_inert |= self.is_active[token.spelling];
                return Ok(Some(token));
            }
            self.is_active[token.spelling] = false;
        }
        if self.pending.is_empty() { self.next_from_files() } else { Ok(None) }
    }

    fn next_from_files(&mut self) -> Result<Option<Token>, GaveUp> {
        while let Some(open) = self.open_files.last_mut() {
            let Lexed { tokens, directives } = &open.file.lexed;
            let directive = directives.get(open.next_directive).cloned();
            let text_end = directive.as_ref().map_or(tokens.len(), |line| line.start);
            if open.next_token < text_end && !open.is_skipping() {
                let token = tokens[open.next_token];
                open.next_token += 1;
                self.charge(&[token], token.span)?;
                return Ok(Some(token));
            }
            if let Some(line) = directive {
                (open.next_token, open.next_directive) = (line.end, open.next_directive + 1);
                let file = open.file.clone();
                let line = &file.lexed.tokens[line];
                self.charge(line, line[0].span)?;
                self.obey(line)?;
            } else {
                self.close_file()?;
            }
        }
        Ok(None)
    }

    fn charge(&mut self, tokens: &[Token], at: Span) -> Result<(), GaveUp> {
        self.tokens_charged += tokens.iter().map(|&token| 1 + self.spellings.text(token).len() / 16).sum::<usize>();
        if self.tokens_charged > limits::TOKENS { Err(self.too_many_tokens(at)) } else { Ok(()) }
    }

    fn too_many_tokens(&mut self, at: Span) -> GaveUp {
        let most = limits::TOKENS;
        let message =
            format!("with its includes and macro expansion, this file is larger than the limit of {most} tokens");
        let help = "split the file, or look for a macro that doubles at each level";
        self.give_up(Diagnostic::error(at, message).help(help))
    }

    /// Reports an error after which reading goes on, unless there have been too many.
    fn error(&mut self, diagnostic: Diagnostic) -> Result<(), GaveUp> {
        self.diagnostics.push(diagnostic);
        if self.diagnostics.error_count() < limits::ERRORS { Ok(()) } else { Err(GaveUp) }
    }

    /// Keeps only the first warnings, as a file included over and over could make millions.
    fn warn(&mut self, diagnostic: Diagnostic) {
        if self.diagnostics.iter().nth(limits::ERRORS).is_none() {
            self.diagnostics.push(diagnostic);
        }
    }

    fn give_up(&mut self, diagnostic: Diagnostic) -> GaveUp {
        self.diagnostics.push(diagnostic);
        GaveUp
    }

    /// The span of a list that is not empty.
    fn span_of(&self, tokens: &[Token]) -> Span {
        self.sources.join(tokens[0].span, tokens[tokens.len() - 1].span)
    }
}
