//! Positions in the program's text.

/// A range of bytes in a source file, and the macro expansion that brought it into the program.
///
/// The default span is "nowhere": code that the compiler made up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Span {
    pub start: u32,
    pub end: u32,
    pub expansion: u32,
}
