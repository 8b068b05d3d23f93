//! What the compiler tells of the code that it made.

pub mod execution;
mod html;
mod map;
mod pressure;
mod profile;
pub mod stacks;
mod stats;
mod trace;

pub use html::html;
pub use map::map;
pub use profile::Profiler;
pub use stats::stats;
pub use trace::Tracer;

/// Rows of a name and some figures, in columns under their headings.
fn table<const N: usize>(headings: [&str; N], rows: &[[String; N]]) -> String {
    let headings = headings.map(str::to_owned);
    let all = || std::iter::once(&headings).chain(rows);
    let widths: [usize; N] = std::array::from_fn(|column| all().map(|row| row[column].len()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let figures: String = row.iter().zip(widths).skip(1).map(|(cell, width)| format!("  {cell:>width$}")).collect();
        format!("{:1$}{figures}\n", row[0], widths[0])
    };
    all().map(line).collect()
}
