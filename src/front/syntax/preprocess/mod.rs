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
//! Every token read or made is charged to one budget, which bounds time and memory whatever the macros do. An error
//! after which the file cannot be understood is returned as an `Err`; any other goes to `Preprocessor::error`.

mod condition;
mod directive;
mod dotted;
mod expand;
mod files;
mod macros;
mod print;

use super::lexer::Lexed;
use super::token::{Spelling, Spellings, Token, TokenKind};
use super::{Fallible, Input, ParseOptions, limits};
use crate::base::{Diagnostic, Diagnostics, Origin, SourceMap, Span};
use cranelift_entity::SecondaryMap;
use macros::Macro;
pub use print::text;
use std::rc::Rc;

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
    /// A file that has been read defines a structure, so `a.b` may be a field.
    has_structs: bool,
}

struct OpenFile {
    file: Rc<files::LexedFile>,
    next_token: usize,
    next_directive: usize,
    conditionals: Vec<directive::Conditional>,
}

/// Gives `None` after a fatal error. `diagnostics` must be empty, as the limit on errors counts all of them.
pub fn preprocess(
    input: Input,
    options: &ParseOptions,
    sources: &mut SourceMap,
    spellings: &mut Spellings,
    diagnostics: &mut Diagnostics,
) -> Option<Vec<Token>> {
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
        has_structs: false,
    };
    preprocessor.run(input).map_err(|error| diagnostics.push(*error)).ok()
}

impl Preprocessor<'_> {
    fn run(mut self, input: Input) -> Fallible<Vec<Token>> {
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
        let mut tokens = Vec::new();
        for path in &self.options.first_files {
            let file = self.first_file(path)?;
            tokens.append(&mut self.read_all(file)?);
        }
        let file = match input {
            Input::Path(path) => self.disk_file(path, Span::default())?,
            Input::Text { name, text } => self.memory_file(name, Origin::Memory, text)?,
        };
        let own = self.read_all(file)?;
        Ok(if tokens.is_empty() { own } else { [tokens, own].concat() })
    }

    fn obey_option(&mut self, directive: &str) -> Fallible<()> {
        let line = directive.replace(['\r', '\n'], " ");
        let file = self.load("<command line>".as_ref(), Origin::Predefined, line.as_bytes(), Span::default())?;
        self.read_all(Rc::new(file)).map(drop)
    }

    fn read_all(&mut self, file: Rc<files::LexedFile>) -> Fallible<Vec<Token>> {
        let mut output = Vec::with_capacity(file.lexed.tokens.len());
        self.open(file);
        while let Some(token) = self.next_expanded()? {
            output.push(token);
        }
        Ok(output)
    }

    fn open(&mut self, file: Rc<files::LexedFile>) {
        if !(file.has_been_opened.replace(true) && file.is_once.get()) {
            self.open_files.push(OpenFile { file, next_token: 0, next_directive: 0, conditionals: vec![] });
        }
    }

    /// The next token as it stands. `None` is the end of the input, or of the list being expanded, whose mark stays.
    fn next_unexpanded(&mut self) -> Fallible<Option<Token>> {
        while let Some(mut token) = self.pending.pop_if(|token| token.kind != TokenKind::EndOfList) {
            if token.kind != TokenKind::EndOfMacro {
                token.is_inert |= self.is_active[token.spelling];
                return Ok(Some(token));
            }
            self.is_active[token.spelling] = false;
        }
        if self.pending.is_empty() { self.next_from_files() } else { Ok(None) }
    }

    fn next_from_files(&mut self) -> Fallible<Option<Token>> {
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

    fn charge(&mut self, tokens: &[Token], at: Span) -> Fallible<()> {
        self.tokens_charged += tokens.iter().map(|&token| 1 + self.spellings.text(token).len() / 16).sum::<usize>();
        if self.tokens_charged > limits::TOKENS { Err(too_many_tokens(at).into()) } else { Ok(()) }
    }

    /// Reports an error after which reading goes on, unless it is one too many.
    fn error(&mut self, diagnostic: Diagnostic) -> Fallible<()> {
        if self.diagnostics.error_count() + 1 >= limits::ERRORS {
            return Err(diagnostic.into());
        }
        self.diagnostics.push(diagnostic);
        Ok(())
    }

    /// Keeps only the first warnings, as a file included over and over could make millions.
    fn warn(&mut self, diagnostic: Diagnostic) {
        if self.diagnostics.iter().nth(limits::ERRORS).is_none() {
            self.diagnostics.push(diagnostic);
        }
    }

    /// The span of a list that is not empty.
    fn span_of(&self, tokens: &[Token]) -> Span {
        self.sources.join(tokens[0].span, tokens[tokens.len() - 1].span)
    }
}

fn too_many_tokens(at: Span) -> Diagnostic {
    let most = limits::TOKENS;
    let message = format!("with its includes and macro expansion, this file is larger than the limit of {most} tokens");
    Diagnostic::error(at, message).help("split the file, or look for a macro that doubles at each level")
}
