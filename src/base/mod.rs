//! What every layer uses: source text and positions, messages, and graph algorithms.

pub mod diagnostic;
pub mod entities;
pub mod graph;
pub mod source;
