//! The front end: from source text to a checked module in SSA form, with every error and warning.

pub mod check;
pub mod lower;
pub mod runtime;
pub mod syntax;
