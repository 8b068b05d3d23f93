//! Turns diagnostics into text.
//!
//! A place in a macro is shown at the outermost use, which the reader wrote, then in each definition on the way down.

use std::fmt::Write;
use std::ops::Range;

use codespan_reporting::diagnostic::{self as report, Label, LabelStyle};
use codespan_reporting::files::{self, Files};
use codespan_reporting::term;
use codespan_reporting::term::termcolor::Buffer;
use rustc_hash::FxHashSet;

use super::{Diagnostic, Diagnostics, Severity};
use crate::base::source::{Origin, SourceMap, Span};

/// Messages past this many are only counted.
const MOST_MESSAGES: usize = 100;
/// Only the innermost definitions of a longer chain of macros are shown.
const MOST_MACROS: usize = 6;
/// A message about a longer line quotes no source.
const LONGEST_QUOTED_LINE: usize = 2000;

/// `Full` quotes and underlines the source. `Short` is GCC's `file:line:column: error: message`, which editors read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    #[value(alias = "human")]
    Full,
    Short,
}

impl Diagnostics {
    /// All messages in the order of the source, with repeats left out. Only the full format has ANSI colours.
    pub fn render(&self, sources: &SourceMap, format: Format, colour: bool) -> String {
        let mut seen = FxHashSet::default();
        let mut sorted: Vec<_> = self.iter().filter(|&diagnostic| seen.insert(diagnostic)).collect();
        sorted.sort_by_cached_key(|Diagnostic { span, .. }| (span.is_nowhere(), sources.outermost(*span).start));
        let left_out = sorted.len().saturating_sub(MOST_MESSAGES) + self.dropped;
        if left_out > 0 {
            // Warnings must not crowd out the reason for a failure.
            sorted.sort_by_key(|diagnostic| diagnostic.severity == Severity::Warning);
        }
        let mut text = String::new();
        for diagnostic in sorted.iter().take(MOST_MESSAGES) {
            let full = if format == Format::Full { diagnostic.full(sources, colour) } else { None };
            text += &full.unwrap_or_else(|| diagnostic.short(sources));
        }
        if left_out > 0 {
            _ = writeln!(text, "note: {left_out} more messages are not shown");
        }
        text
    }
}

impl Diagnostic {
    fn short(&self, sources: &SourceMap) -> String {
        let mut text = String::new();
        let mut line = |span: Span, kind: &str, message: &str| {
            _ = match sources.used_at(span) {
                Some(at) => writeln!(text, "{}:{}:{}: {kind}: {message}", at.path.display(), at.line, at.column),
                None => writeln!(text, "cmmc: {kind}: {message}"),
            };
        };
        let kind = if self.severity == Severity::Error { "error" } else { "warning" };
        let separator = if self.label.is_empty() { "" } else { ": " };
        line(self.span, kind, &format!("{}{separator}{}", self.message, self.label));
        for (span, message) in macro_trail(sources, self.span).iter().chain(&self.related) {
            line(*span, "note", message);
        }
        for note in self.notes.iter().chain(&self.help) {
            line(self.span, "note", note);
        }
        text
    }

    /// `None` if the source cannot be quoted.
    fn full(&self, sources: &SourceMap, colour: bool) -> Option<String> {
        let trail = macro_trail(sources, self.span);
        let secondary = trail.iter().chain(&self.related).map(|(span, text)| (LabelStyle::Secondary, *span, text));
        let mut labels = vec![];
        for (style, span, text) in [(LabelStyle::Primary, self.span, &self.label)].into_iter().chain(secondary) {
            let span = sources.outermost(span);
            let Some(index) = sources.file_index(span) else { continue };
            let file = &sources.files()[index];
            let range = file.range(span);
            let lines = file.line_index(range.start as u32)..=file.line_index(range.end as u32);
            if lines.into_iter().any(|line| file.line_range(line).len() > LONGEST_QUOTED_LINE) {
                return None;
            }
            labels.push(Label::new(style, index, range).with_message(text));
        }
        let notes = self.notes.iter().map(|note| format!("note: {note}"));
        let help = self.help.iter().map(|help| format!("help: {help}"));
        let is_error = self.severity == Severity::Error;
        let severity = if is_error { report::Severity::Error } else { report::Severity::Warning };
        let notes = notes.chain(help).collect();
        let report = report::Diagnostic { severity, code: None, message: self.message.clone(), labels, notes };
        let mut buffer = if colour { Buffer::ansi() } else { Buffer::no_color() };
        term::emit_to_write_style(&mut buffer, &term::Config::default(), sources, &report).ok()?;
        Some(String::from_utf8_lossy(buffer.as_slice()).into_owned())
    }
}

/// The places in macro definitions that lead to a span, innermost first, each as it is spelled.
fn macro_trail(sources: &SourceMap, mut span: Span) -> Vec<(Span, String)> {
    let mut trail = vec![];
    while let Some(used_at) = sources.macro_use(span) {
        if sources.file(span).is_some_and(|file| file.origin != Origin::Predefined) && trail.len() < MOST_MACROS {
            let name = sources.text(used_at).split(['(', ' ', '\t', '\r', '\n']).next().unwrap_or("");
            trail.push((Span { expansion: 0, ..span }, format!("in this expansion of `{name}`")));
        }
        span = used_at;
    }
    trail
}

/// Quoted lines go by their true file and number, whatever `#line` says.
impl<'a> Files<'a> for SourceMap {
    type FileId = usize;
    type Name = std::path::Display<'a>;
    type Source = &'a str;

    fn name(&'a self, file: usize) -> Result<Self::Name, files::Error> {
        Ok(self.files()[file].path.display())
    }

    fn source(&'a self, file: usize) -> Result<&'a str, files::Error> {
        Ok(&self.files()[file].text)
    }

    fn line_index(&'a self, file: usize, offset: usize) -> Result<usize, files::Error> {
        Ok(self.files()[file].line_index(offset as u32))
    }

    fn line_range(&'a self, file: usize, line: usize) -> Result<Range<usize>, files::Error> {
        Ok(self.files()[file].line_range(line))
    }
}
