//! The limits on a source file. They bound the time and memory of reading it, and the depth of its tree.

/// Bytes in one file.
pub const FILE_BYTES: usize = 32 << 20;
/// Bytes in an SVD file.
pub const SVD_BYTES: usize = 128 << 20;
/// Registers and fields in an SVD file, with its lists and derived parts written out.
pub const SVD_PARTS: usize = 400_000;
/// Bytes in all the files of a compilation, which share 32-bit offsets.
pub const TOTAL_BYTES: usize = 256 << 20;
/// Tokens that the preprocessor reads or makes for one file and its includes. A long token counts as several.
pub const TOKENS: usize = 5_000_000;
/// Files that include one another.
pub const INCLUDE_DEPTH: usize = 200;
/// `#include` lines obeyed for one file.
pub const INCLUDES: usize = 10_000;
/// Macros used within one another's bodies or arguments, and the nesting of an `#if`'s expression.
pub const MACRO_DEPTH: usize = 256;
/// Brackets of all kinds within one another.
pub const NESTING: usize = 1000;
/// Operators in one chain, together with those of the chains in brackets on its deepest path.
pub const OPERATORS: usize = 10_000;
/// Errors after which a file is given up.
pub const ERRORS: usize = 200;
