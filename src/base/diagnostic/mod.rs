//! Errors and warnings: what they say, and their collection.

mod render;

pub use render::Format;

use crate::base::source::Span;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Severity {
    Warning,
    #[default]
    Error,
}

/// One message. Texts begin in lower case, end without a full stop, and put code in backticks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[must_use]
pub struct Diagnostic {
    pub severity: Severity,
    pub message: String,
    /// The place at fault, which may be nowhere.
    pub span: Span,
    /// The words under that place.
    pub label: String,
    /// Other places that have a part in it.
    pub related: Vec<(Span, String)>,
    pub notes: Vec<String>,
    /// What to write instead.
    pub help: Vec<String>,
}

impl Diagnostic {
    pub fn error(span: Span, message: impl Into<String>) -> Self {
        Diagnostic { message: message.into(), span, ..Diagnostic::default() }
    }

    pub fn warning(span: Span, message: impl Into<String>) -> Self {
        Diagnostic { severity: Severity::Warning, ..Diagnostic::error(span, message) }
    }

    pub fn label(self, text: impl Into<String>) -> Self {
        Diagnostic { label: text.into(), ..self }
    }

    pub fn related(mut self, span: Span, text: impl Into<String>) -> Self {
        self.related.push((span, text.into()));
        self
    }

    pub fn note(mut self, text: impl Into<String>) -> Self {
        self.notes.push(text.into());
        self
    }

    pub fn help(mut self, text: impl Into<String>) -> Self {
        self.help.push(text.into());
        self
    }
}

/// Keeping more errors than this would only take memory.
const MOST_ERRORS: usize = 10_000;

/// The messages of one compilation, in the order in which they were found.
#[derive(Clone, Debug, Default)]
pub struct Diagnostics {
    list: Vec<Diagnostic>,
    error_count: usize,
    /// Errors that are only counted.
    dropped: usize,
}

impl Diagnostics {
    pub fn push(&mut self, diagnostic: Diagnostic) {
        let is_error = diagnostic.severity == Severity::Error;
        self.error_count += usize::from(is_error);
        if is_error && self.error_count > MOST_ERRORS {
            self.dropped += 1;
        } else {
            self.list.push(diagnostic);
        }
    }

    pub fn extend(&mut self, diagnostics: impl IntoIterator<Item = Diagnostic>) {
        diagnostics.into_iter().for_each(|diagnostic| self.push(diagnostic));
    }

    pub fn error_count(&self) -> usize {
        self.error_count
    }

    pub fn has_errors(&self) -> bool {
        self.error_count > 0
    }

    pub fn iter(&self) -> impl Iterator<Item = &Diagnostic> {
        self.list.iter()
    }

    /// `-Werror`: turns the warnings so far into errors.
    pub fn deny_warnings(&mut self) {
        for warning in self.list.iter_mut().filter(|diagnostic| diagnostic.severity == Severity::Warning) {
            warning.severity = Severity::Error;
            warning.notes.push("`-Werror` makes this warning an error".into());
        }
        self.error_count = self.list.len() + self.dropped;
    }

    /// `-w`: forgets the warnings so far.
    pub fn drop_warnings(&mut self) {
        self.list.retain(|diagnostic| diagnostic.severity == Severity::Error);
    }
}

impl From<Diagnostic> for Diagnostics {
    fn from(diagnostic: Diagnostic) -> Self {
        let mut diagnostics = Diagnostics::default();
        diagnostics.push(diagnostic);
        diagnostics
    }
}

/// A number with its noun: "no operands", "1 operand", "2 operands".
pub fn count(number: usize, noun: &str) -> String {
    match number {
        0 => format!("no {noun}s"),
        1 => format!("1 {noun}"),
        _ => format!("{number} {noun}s"),
    }
}

/// Some code after its article: "a `bits8`", "an `int8`".
pub fn with_article(code: &str) -> String {
    format!("{} `{code}`", if code.starts_with(['a', 'e', 'i', 'o', 'A', 'E', 'I', 'O']) { "an" } else { "a" })
}
