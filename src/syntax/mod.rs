//! From text to a tree: lexer, preprocessor and parser.

pub mod ast;

use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::source::{SourceMap, Span};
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
}

/// Reads, preprocesses and parses one file. After errors, the tree holds what could be understood.
pub fn parse_file(
    _input: Input,
    _options: &ParseOptions,
    _sources: &mut SourceMap,
    diagnostics: &mut Diagnostics,
) -> ast::File {
    diagnostics.push(Diagnostic::error(Span::default(), "the parser is not built yet"));
    ast::File::default()
}
