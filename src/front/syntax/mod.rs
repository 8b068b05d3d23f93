//! From text to a syntax tree: `lexer`, `preprocess`, the token `prepass`, and the LALRPOP parser of `grammar/`, whose
//! actions are in `build`. `explain` puts the parser's errors into words.

pub mod ast;
mod build;
mod explain;
mod lexer;
mod limits;
mod literal;
mod prepass;
mod preprocess;
#[cfg(test)]
mod tests;
mod token;

lalrpop_util::lalrpop_mod!(grammar, "/cmm.rs");

use crate::base::diagnostic::Diagnostics;
use crate::base::source::SourceMap;
use std::path::{Path, PathBuf};

/// The file to parse.
#[derive(Clone, Copy)]
pub enum Input<'a> {
    Path(&'a Path),
    /// Text at hand, under the name that messages give it.
    Text {
        name: &'a str,
        text: &'a [u8],
    },
}

/// What the preprocessor knows before it reads a file.
#[derive(Clone, Default)]
pub struct ParseOptions<'a> {
    /// `-I`, searched in order after the including file's folder.
    pub include_dirs: Vec<PathBuf>,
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
pub fn parse_file(
    input: Input,
    options: &ParseOptions,
    sources: &mut SourceMap,
    diagnostics: &mut Diagnostics,
) -> ast::File {
    // The limit on errors is for each file.
    let mut found = Diagnostics::default();
    let file = parse(input, options, sources, &mut found);
    diagnostics.extend(found);
    file.unwrap_or(ast::File { items: vec![], is_partial: true })
}

fn parse(
    input: Input,
    options: &ParseOptions,
    sources: &mut SourceMap,
    diagnostics: &mut Diagnostics,
) -> Result<ast::File, preprocess::GaveUp> {
    let spellings = &mut token::Spellings::default();
    let mut tokens = preprocess::preprocess(input, options, sources, spellings, diagnostics)?;
    if options.skips_bodies {
        prepass::remove_bodies(&mut tokens);
    }
    prepass::TokenPrepass { spellings, sources, diagnostics }.run(&mut tokens)?;
    let mut builder =
        build::TreeBuilder { spellings, sources, tokens: &tokens, diagnostics, progress: Default::default() };
    let numbered = tokens.iter().enumerate().map(|(index, &token)| Ok((index, token, index + 1)));
    let outcome = grammar::FileParser::new().parse(&mut builder, numbered);
    Ok(builder.finish(outcome))
}
