//! What every layer uses: source text and positions, messages, the source's types, and graph algorithms.

mod diagnostic;
mod entities;
pub mod graph;
mod source;
mod types;

pub use diagnostic::*;
pub use entities::*;
pub use source::*;
pub use types::*;

pub fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a.abs() } else { gcd(b, a % b) }
}
