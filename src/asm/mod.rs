//! The assembler: from finished procedures and data blocks to sections, or to text for GNU as.

mod data;
mod section;

pub use data::data_sections;
pub use section::*;
