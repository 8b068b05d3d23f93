//! Positions in the program's text.
//!
//! All files share one range of offsets, so a span needs no file number. A span also names the macro expansion that
//! brought its text into the program, and each expansion knows the span of its use, up to text that no macro made.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

/// A range of bytes in a source file, and the macro expansion that brought it into the program.
///
/// The default span is "nowhere": code that the compiler made up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Span {
    pub start: u32,
    pub end: u32,
    pub expansion: u32,
}

impl Span {
    pub fn is_nowhere(self) -> bool {
        self.start == 0
    }
}

/// Where a file's text came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Disk,
    /// The runtime's sources, or text that the caller supplied.
    Memory,
    /// The predefined macros and `-D`, whose insides messages do not show.
    Predefined,
}

pub struct SourceFile {
    pub path: PathBuf,
    pub origin: Origin,
    /// The text without its byte order mark, and with `?` for each byte that is not UTF-8.
    pub text: Arc<str>,
    /// The offset of the first byte.
    pub start: u32,
    line_starts: OnceLock<Vec<u32>>,
    renumberings: Vec<Renumbering>,
}

/// The effect of a `#line`.
struct Renumbering {
    /// The first line that it applies to, counted from 0.
    from_index: usize,
    line: u32,
    path: PathBuf,
}

impl SourceFile {
    /// The offsets in `text` of a span that is spelled in this file.
    pub fn range(&self, span: Span) -> Range<usize> {
        (span.start - self.start) as usize..(span.end - self.start) as usize
    }

    /// The offset in `text` of each line.
    fn line_starts(&self) -> &[u32] {
        let after_newlines = || self.text.match_indices('\n').map(|(at, _)| at as u32 + 1);
        self.line_starts.get_or_init(|| std::iter::once(0).chain(after_newlines()).collect())
    }

    /// The line, counted from 0, that holds this offset in `text`.
    pub fn line_index(&self, offset: u32) -> usize {
        self.line_starts().partition_point(|&start| start <= offset) - 1
    }

    /// The offsets in `text` of a line, with its ending.
    pub fn line_range(&self, index: usize) -> Range<usize> {
        let start_of = |index: usize| self.line_starts().get(index).map_or(self.text.len(), |&start| start as usize);
        start_of(index)..start_of(index + 1)
    }

    /// The file and number that a line is reported with, after any `#line`.
    fn presumed_line(&self, index: usize) -> (&Path, u32) {
        let applying = self.renumberings.partition_point(|renumbering| renumbering.from_index <= index);
        let Some(last) = self.renumberings[..applying].last() else { return (&self.path, index as u32 + 1) };
        (&last.path, last.line.saturating_add((index - last.from_index) as u32))
    }
}

/// One use of a macro.
struct Expansion {
    /// The name and arguments.
    used_at: Span,
    depth: u32,
}

/// A position as people and debuggers count it: from 1, in bytes, and after any `#line`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location<'a> {
    pub path: &'a Path,
    pub line: u32,
    pub column: u32,
}

/// Every file and macro expansion of one compilation.
#[derive(Default)]
pub struct SourceMap {
    files: Vec<SourceFile>,
    /// Expansion n is at index n - 1; 0 means none.
    expansions: Vec<Expansion>,
}

impl SourceMap {
    /// Adds a file, and gives the offset of its first byte. The caller keeps all text together under 4 GB.
    pub fn add_file(&mut self, path: PathBuf, origin: Origin, text: Arc<str>) -> u32 {
        let start = self.next_offset();
        self.files.push(SourceFile { path, origin, text, start, line_starts: OnceLock::new(), renumberings: vec![] });
        start
    }

    /// The offset that the next file will get. A gap of one gives the end of each file a position.
    pub fn next_offset(&self) -> u32 {
        self.files.last().map_or(1, |last| last.start + last.text.len() as u32 + 1)
    }

    /// Records a use of a macro, and gives the `expansion` for the spans of its body.
    pub fn add_expansion(&mut self, used_at: Span) -> u32 {
        self.expansions.push(Expansion { used_at, depth: self.depth(used_at) + 1 });
        self.expansions.len() as u32
    }

    /// Makes the line after the one where `directive` ends go by another number, and perhaps another file's name.
    pub fn renumber(&mut self, directive: Span, line: u32, path: Option<PathBuf>) {
        let Some(index) = self.file_index(directive) else { return };
        let file = &mut self.files[index];
        let from_index = file.line_index(directive.end - file.start) + 1;
        if file.renumberings.last().is_some_and(|last| last.from_index >= from_index) {
            // The file is being included again.
            return;
        }
        let path = path.unwrap_or_else(|| file.presumed_line(from_index).0.to_owned());
        file.renumberings.push(Renumbering { from_index, line, path });
    }

    pub fn files(&self) -> &[SourceFile] {
        &self.files
    }

    /// The index in `files` of the file in which a span is spelled.
    pub fn file_index(&self, span: Span) -> Option<usize> {
        self.files.partition_point(|file| file.start <= span.start).checked_sub(1)
    }

    pub fn file(&self, span: Span) -> Option<&SourceFile> {
        self.file_index(span).map(|index| &self.files[index])
    }

    /// The files that were read from disk, each once, in the order of reading.
    pub fn files_read(&self) -> Vec<&Path> {
        let mut seen = rustc_hash::FxHashSet::default();
        let on_disk = self.files.iter().filter(|file| file.origin == Origin::Disk);
        on_disk.map(|file| file.path.as_path()).filter(|&path| seen.insert(path)).collect()
    }

    /// The use of the macro whose body holds this span.
    pub fn macro_use(&self, span: Span) -> Option<Span> {
        self.expansion(span).map(|expansion| expansion.used_at)
    }

    /// The outermost macro use that led to this span, or else the span itself.
    pub fn outermost(&self, mut span: Span) -> Span {
        while let Some(used_at) = self.macro_use(span) {
            span = used_at;
        }
        span
    }

    /// Where a span is spelled, which may be in a macro's definition.
    pub fn spelled_at(&self, span: Span) -> Option<Location<'_>> {
        let file = self.file(span)?;
        let offset = span.start - file.start;
        let index = file.line_index(offset);
        let (path, line) = file.presumed_line(index);
        Some(Location { path, line, column: offset - file.line_starts()[index] + 1 })
    }

    /// Where a span entered the program: at its outermost macro use.
    pub fn used_at(&self, span: Span) -> Option<Location<'_>> {
        self.spelled_at(self.outermost(span))
    }

    /// The text of a span as it is spelled; empty for nowhere.
    pub fn text(&self, span: Span) -> &str {
        self.file(span).and_then(|file| file.text.get(file.range(span))).unwrap_or("")
    }

    /// The whole line on which a span entered the program, without its line ending.
    pub fn line_text(&self, span: Span) -> &str {
        let span = self.outermost(span);
        let Some(file) = self.file(span) else { return "" };
        file.text[file.line_range(file.line_index(span.start - file.start))].trim_end_matches(['\r', '\n'])
    }

    /// The smallest span that covers both, in the innermost expansion that they share.
    pub fn join(&self, mut first: Span, mut last: Span) -> Span {
        if first.is_nowhere() || last.is_nowhere() {
            return first.max(last);
        }
        while first.expansion != last.expansion {
            let deeper = if self.depth(first) >= self.depth(last) { &mut first } else { &mut last };
            *deeper = self.expansions[deeper.expansion as usize - 1].used_at;
        }
        if self.file_index(first) != self.file_index(last) {
            return first;
        }
        Span { start: first.start.min(last.start), end: first.end.max(last.end), expansion: first.expansion }
    }

    /// How many macro uses enclose a span.
    pub fn depth(&self, span: Span) -> u32 {
        self.expansion(span).map_or(0, |expansion| expansion.depth)
    }

    fn expansion(&self, span: Span) -> Option<&Expansion> {
        self.expansions.get((span.expansion as usize).checked_sub(1)?)
    }
}
