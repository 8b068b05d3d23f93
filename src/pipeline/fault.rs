//! Faults of the compiler's own, with the pass and the procedure in which they arose.

use std::panic::{AssertUnwindSafe, catch_unwind};

pub type Result<T, E = InternalError> = std::result::Result<T, E>;

#[derive(Debug)]
pub struct InternalError {
    pub pass: &'static str,
    pub procedure: Option<String>,
    pub message: String,
}

impl std::fmt::Display for InternalError {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "in the pass `{}`", self.pass)?;
        if let Some(procedure) = &self.procedure {
            write!(out, ", on the procedure `{procedure}`")?;
        }
        write!(out, ": {}", self.message)
    }
}

/// Runs some work, and turns its panic into an error that says where.
pub fn caught<T>(pass: &'static str, procedure: Option<&str>, work: impl FnOnce() -> T) -> Result<T> {
    guarded(pass, procedure, || Ok(work()))
}

/// The same for work that may also fail.
pub fn guarded<T>(pass: &'static str, procedure: Option<&str>, work: impl FnOnce() -> Result<T, String>) -> Result<T> {
    let outcome = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        Err(text.unwrap_or("it panicked").to_owned())
    });
    outcome.map_err(|message| InternalError { pass, procedure: procedure.map(str::to_owned), message })
}
