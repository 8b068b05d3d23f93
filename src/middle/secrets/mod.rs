//! Taint analysis for the passes that must treat secrets with care.
//!
//! The check of the source has marked each place where a secret appears: a `Classify`, or a load. From there secrets
//! follow values alone, as the constant-time check will see them; memory hides them. `module` follows them across calls
//! and notes the outcome in each procedure. `procedure` follows them within one, as it is at the time. So a `secret`
//! costs nothing in code that no secret reaches.

mod module;
mod procedure;

pub use module::find_secrets;
pub use procedure::SecretValues;
