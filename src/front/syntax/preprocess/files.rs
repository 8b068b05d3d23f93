//! Finding and reading files, each once.

use super::{Preprocessor, too_many_tokens};
use crate::base::{Diagnostic, Origin, Span};
use crate::front::syntax::lexer::Unreadable::{Binary, TooManyTokens, UnclosedComment};
use crate::front::syntax::lexer::{self, Lexed};
use crate::front::syntax::{Fallible, fail, limits};
use rustc_hash::FxHashMap;
use std::cell::Cell;
use std::io::Read;
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;

pub const PREDEFINED_PATH: &str = "<Cmm.h>";

pub struct LexedFile {
    pub path: PathBuf,
    pub lexed: Lexed,
    /// It has said `#pragma once`.
    pub is_once: Cell<bool>,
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
        if !file.is_once.get() {
            self.open(file);
        }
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

    pub(super) fn memory_file(&mut self, name: &str, origin: Origin, bytes: &[u8]) -> Fallible<Rc<LexedFile>> {
        self.cached(name.into(), |this| this.load(Path::new(name), origin, bytes, Span::default()))
    }

    pub(super) fn disk_file(&mut self, path: &Path, at: Span) -> Fallible<Rc<LexedFile>> {
        self.cached(path.canonicalize().unwrap_or_else(|_| path.into()), |this| {
            let mut bytes = vec![];
            std::fs::File::open(path)
                .and_then(|file| file.take(limits::FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
                .or_else(|error| fail(at, format!("cannot read `{}`: {error}", path.display())))?;
            this.load(path, Origin::Disk, &bytes, at)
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
        let about_file = |fault: &str| Diagnostic::error(at, format!("`{}` {fault}", path.display()));
        if let Some(encoding) = lexer::wide_encoding(bytes) {
            return Err(about_file(&format!("is encoded as {encoding}")).help("save it as UTF-8").into());
        }
        if bytes.len() > limits::FILE_BYTES {
            return Err(about_file(&format!("is larger than the limit of {} MB", limits::FILE_BYTES >> 20)).into());
        }
        let start = self.sources.next_offset();
        if start as usize + bytes.len() > limits::TOTAL_BYTES {
            let fault = format!("takes the sources past the limit of {} MB in all", limits::TOTAL_BYTES >> 20);
            return Err(about_file(&fault).into());
        }
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        self.sources.add_file(path.into(), origin, lexer::printable(bytes).into());
        let lexed = lexer::lex(bytes, start, self.spellings).map_err(|fault| match fault {
            Binary => about_file("is a binary file, not Cmm source").note("it has a NUL byte outside any comment"),
            UnclosedComment(span) => Diagnostic::error(span, "this comment never ends").help("close it with `*/`"),
            TooManyTokens(span) => too_many_tokens(span),
        })?;
        self.note_structs(&lexed.tokens);
        self.files.tokens += lexed.tokens.len();
        if self.files.tokens > limits::TOKENS {
            return Err(too_many_tokens(at).into());
        }
        Ok(LexedFile { path: path.into(), lexed, is_once: Cell::new(false) })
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
