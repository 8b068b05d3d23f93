//! The assembler: from finished procedures and data blocks to sections, or to text for GNU as.
//!
//! `pieces` encodes what it can at once and forms IT blocks, `pools` places the literals, and `layout` relaxes the
//! rest. Bytes and text both come from that one layout. An operand with no encoding is an internal error.

mod code;
mod data;
mod encoding;
mod forms;
mod frame_maps;
mod layout;
mod names;
mod pieces;
mod pools;
mod section;
mod share_maps;
#[cfg(test)]
mod tests;
mod text;

pub use code::assemble;
pub use data::data_sections;
pub use forms::control::long_branch_bits;
pub use names::{name_in_references, named_as_a_section, promised_name, respell_symbols};
pub use section::*;
pub use text::{LineKind, Listing};
