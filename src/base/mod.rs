//! What every layer uses: source text and positions, messages, and graph algorithms.

mod diagnostic;
mod entities;
pub mod graph;
mod source;

pub use diagnostic::*;
pub use entities::*;
pub use source::*;
