//! From text to a syntax tree: `lexer`, `preprocess`, the token `prepass`, and the LALRPOP parser of `grammar/`, whose
//! actions are in `build`. `explain` puts the parser's errors into words, and `svd` makes Cmm of an SVD file.

pub mod ast;
mod build;
mod context;
mod explain;
mod lexer;
mod limits;
mod literal;
mod prepass;
mod preprocess;
mod reading;
mod svd;
#[cfg(test)]
mod tests;
mod token;

lalrpop_util::lalrpop_mod!(grammar, "/cmm.rs");

use crate::base::{Diagnostic, Diagnostics, SourceMap, Span};
use ast::File;
use build::TreeBuilder;
pub use reading::read_text;
use std::path::{Path, PathBuf};
pub use svd::is_svd;

/// The error is boxed because it is rare and large.
type Fallible<T> = Result<T, Box<Diagnostic>>;

fn fail<T>(span: Span, message: impl Into<String>) -> Fallible<T> {
    Err(Diagnostic::error(span, message).into())
}

#[derive(Clone, Copy)]
pub enum Input<'a> {
    /// A file on disk.
    Path(&'a Path),
    /// Text at hand, under the name that messages give it.
    Text { name: &'a str, text: &'a [u8] },
}

/// What the preprocessor knows before it reads a file.
#[derive(Clone, Default)]
pub struct ParseOptions<'a> {
    /// `-I`, searched in order after the including file's folder.
    pub include_dirs: Vec<PathBuf>,
    /// `-include`: files that are read before the input.
    pub first_files: Vec<PathBuf>,
    /// `-D`, each as `NAME`, `NAME=BODY` or `NAME(a, b)=BODY`.
    pub defines: Vec<String>,
    /// `-U`, applied after `defines`.
    pub undefines: Vec<String>,
    /// Names and texts that `#include` finds before it looks on disk, by that name or relative to the including file.
    pub embedded: &'a [(&'a str, &'a str)],
    /// Gives each procedure that has a parameter list an empty body, which is quicker to parse.
    pub skips_bodies: bool,
}

/// Reads, preprocesses and parses one file. After errors, the tree holds what could be understood.
pub fn parse_file(input: Input, options: &ParseOptions, sources: &mut SourceMap, messages: &mut Diagnostics) -> File {
    // The limit on errors is for each file.
    let mut diagnostics = Diagnostics::default();
    let file = parse(input, options, sources, &mut diagnostics);
    messages.extend(diagnostics.iter().cloned());
    file.unwrap_or(File { items: vec![], is_partial: true })
}

/// What the preprocessor makes of one file.
pub fn preprocessed(
    input: Input,
    options: &ParseOptions,
    sources: &mut SourceMap,
    messages: &mut Diagnostics,
) -> String {
    let (spellings, mut diagnostics) = (&mut token::Spellings::default(), Diagnostics::default());
    let tokens = preprocess::preprocess(input, options, sources, spellings, &mut diagnostics).unwrap_or_default();
    messages.extend(diagnostics.iter().cloned());
    preprocess::text(&tokens, spellings, sources)
}

fn parse(input: Input, options: &ParseOptions, sources: &mut SourceMap, diagnostics: &mut Diagnostics) -> Option<File> {
    let spellings = &mut token::Spellings::default();
    let mut tokens = preprocess::preprocess(input, options, sources, spellings, diagnostics)?;
    if options.skips_bodies {
        prepass::remove_bodies(&mut tokens);
    }
    let tokens = prepass::TokenPrepass { spellings, sources, diagnostics }.run(tokens)?;
    let mut builder = TreeBuilder { spellings, sources, tokens: &tokens, diagnostics, progress: Default::default() };
    let numbered = tokens.iter().enumerate().map(|(index, &token)| Ok((index, token, index + 1)));
    let outcome = grammar::FileParser::new().parse(&mut builder, numbered);
    Some(builder.finish(outcome))
}
