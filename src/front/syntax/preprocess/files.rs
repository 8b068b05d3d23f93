//! Finding and reading files, each once.

use super::{Preprocessor, too_many_tokens};
use crate::base::{Diagnostic, Origin, Span};
use crate::front::syntax::lexer::Unreadable::{Binary, TooManyTokens, UnclosedComment};
use crate::front::syntax::lexer::{self, Lexed};
use crate::front::syntax::token::{QUALIFIERS, TokenKind};
use crate::front::syntax::{Fallible, fail, limits, reading, svd};
use rustc_hash::FxHashMap;
use std::cell::Cell;
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;

pub const PREDEFINED_PATH: &str = "<Cmm.h>";

pub struct LexedFile {
    pub path: PathBuf,
    pub lexed: Lexed,
    /// It has said `#pragma once`, or is an SVD file.
    pub is_once: Cell<bool>,
    pub has_been_opened: Cell<bool>,
}

#[derive(Default)]
pub struct FileCache {
    /// The paths are canonical.
    by_path: FxHashMap<PathBuf, Rc<LexedFile>>,
    includes: usize,
    tokens: usize,
}

impl Preprocessor<'_> {
    pub(super) fn predefined_file(&mut self) -> Fallible<Rc<LexedFile>> {
        self.memory_file(PREDEFINED_PATH, Origin::Predefined, include_bytes!("Cmm.h"))
    }

    /// Opens the file that an `#include` names. Only a name in quotes is looked for beside the including file.
    pub(super) fn include(&mut self, name: &str, is_quoted: bool, at: Span) -> Fallible<()> {
        self.files.includes += 1;
        if self.open_files.len() > limits::INCLUDE_DEPTH {
            let message = format!("`#include` is nested more than {} deep", limits::INCLUDE_DEPTH);
            let help = "if files include one another, begin each with `#pragma once`";
            return Err(Diagnostic::error(at, message).help(help).into());
        }
        if self.files.includes > limits::INCLUDES {
            return fail(at, format!("this file reaches more than {} `#include` lines", limits::INCLUDES));
        }
        let file = self.find(name, is_quoted, at)?;
        self.open(file);
        Ok(())
    }

    fn find(&mut self, name: &str, is_quoted: bool, at: Span) -> Fallible<Rc<LexedFile>> {
        let including = self.open_files.last().map(|open| open.file.clone());
        let beside = if is_quoted { including.as_ref().and_then(|file| file.path.parent()) } else { None };
        for wanted in [without_dots(&beside.unwrap_or(Path::new("")).join(name)), name.into()] {
            if let Some((name, text)) = self.options.embedded.iter().find(|(name, _)| Path::new(name) == wanted) {
                return self.memory_file(name, Origin::Memory, text.as_bytes());
            }
        }
        let mut folders = Vec::from_iter(beside);
        folders.extend(self.options.include_dirs.iter().map(PathBuf::as_path));
        let absolute = Some(PathBuf::from(name)).filter(|path| path.is_absolute());
        let mut candidates = absolute.into_iter().chain(folders.iter().map(|folder| folder.join(name)));
        if let Some(path) = candidates.find(|path| path.is_file()) {
            return self.disk_file(&path, at);
        }
        if matches!(name, "Cmm.h" | "MachDeps.h") {
            return self.predefined_file();
        }
        let mut error = Diagnostic::error(at, format!("cannot find the file `{name}` to include"));
        for folder in folders {
            let folder = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
            error = error.note(format!("it is not in `{}`", folder.display()));
        }
        let c_headers = ["std", "string.h", "math.h", "limits.h", "assert.h", "inttypes.h"];
        let is_of_c = c_headers.iter().any(|start| name.starts_with(start));
        let leave_out = "leave it out: Cmm cannot read C's declarations, so `import foreign \"C\"` each function";
        Err(error.help(if is_of_c && !is_quoted { leave_out } else { "name its folder with `-I`" }).into())
    }

    /// `-include` looks in the current folder, and then as `#include` does.
    pub(super) fn first_file(&mut self, path: &Path) -> Fallible<Rc<LexedFile>> {
        let elsewhere = self.options.include_dirs.iter().map(|folder| folder.join(path));
        let found = [path.to_owned()].into_iter().chain(elsewhere).find(|candidate| candidate.is_file());
        self.disk_file(found.as_deref().unwrap_or(path), Span::default())
    }

    pub(super) fn memory_file(&mut self, name: &str, origin: Origin, bytes: &[u8]) -> Fallible<Rc<LexedFile>> {
        self.cached(name.into(), |this| this.load(Path::new(name), origin, bytes, Span::default()))
    }

    pub(super) fn disk_file(&mut self, path: &Path, at: Span) -> Fallible<Rc<LexedFile>> {
        self.cached(path.canonicalize().unwrap_or_else(|_| path.into()), |this| {
            if svd::is_svd(path) {
                return this.load_svd(path, at);
            }
            this.load(path, Origin::Disk, &reading::read(path, limits::FILE_BYTES, at)?, at)
        })
    }

    fn cached(&mut self, key: PathBuf, load: impl FnOnce(&mut Self) -> Fallible<LexedFile>) -> Fallible<Rc<LexedFile>> {
        if let Some(file) = self.files.by_path.get(&key) {
            return Ok(file.clone());
        }
        let file = Rc::new(load(self)?);
        self.files.by_path.insert(key, file.clone());
        Ok(file)
    }

    pub(super) fn load(&mut self, path: &Path, origin: Origin, bytes: &[u8], at: Span) -> Fallible<LexedFile> {
        let bytes = reading::checked(path, bytes, limits::FILE_BYTES, at)?;
        let start = reading::add(path, origin, lexer::printable(bytes).into(), at, self.sources)?;
        let lexed = lexer::lex(bytes, start, self.spellings).map_err(|fault| match fault {
            Binary => reading::about(path, at, "is a binary file, not Cmm source")
                .note("it has a NUL byte outside any comment"),
            UnclosedComment(span) => Diagnostic::error(span, "this comment never ends").help("close it with `*/`"),
            TooManyTokens(span) => too_many_tokens(span),
        })?;
        self.note_structs(&lexed.tokens);
        self.files.tokens += lexed.tokens.len();
        if self.files.tokens > limits::TOKENS {
            return Err(too_many_tokens(at).into());
        }
        Ok(LexedFile { path: path.into(), lexed, is_once: Cell::new(false), has_been_opened: Cell::new(false) })
    }

    fn load_svd(&mut self, path: &Path, at: Span) -> Fallible<LexedFile> {
        let bytes = reading::read(path, limits::SVD_BYTES, at)?;
        let xml = lexer::printable(reading::checked(path, &bytes, limits::SVD_BYTES, at)?);
        let text = match svd::translate(&xml, &mut |name| self.is_reserved(name)) {
            Ok(text) => text,
            Err(svd::Fault { message, offset }) => {
                let start = reading::add(path, Origin::Disk, xml.into(), at, self.sources)? + offset as u32;
                return fail(Span { start, end: start, expansion: 0 }, format!("cannot read this SVD file: {message}"));
            }
        };
        // The file is an input, but messages quote the Cmm that it gives.
        reading::add(path, Origin::Disk, "".into(), at, self.sources)?;
        let name = format!("<{}>", path.file_name().unwrap_or_default().display());
        let mut file = self.load(name.as_ref(), Origin::Memory, text.as_bytes(), at)?;
        // A register may be called `DEBUG`.
        file.lexed.tokens.iter_mut().for_each(|token| token.is_inert = true);
        file.is_once.set(true);
        Ok(file)
    }

    /// Whether a program could not write this word after `->`, or a structure before `at`.
    fn is_reserved(&mut self, word: &str) -> bool {
        let token = self.spellings.token(word, TokenKind::Name, Span::default());
        let is_macro =
            self.macros[token.spelling].as_ref().is_some_and(|it| it.is_predefined && it.parameter_count().is_none());
        let is_qualifier = QUALIFIERS.iter().any(|qualifier| qualifier.0 == word);
        token.kind != TokenKind::Name || is_macro || is_qualifier || matches!(word, "struct" | "enum" | "at" | "Sp")
    }
}

/// Resolves `.` and `..` by their spelling alone, for files that are on no disk.
fn without_dots(path: &Path) -> PathBuf {
    let mut resolved = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if resolved.pop() => {}
            _ => resolved.push(component),
        }
    }
    resolved
}
