//! `-g`: DWARF 4 for lines, procedures, variables, types and call frames.

mod entries;
mod facts;
mod flow;
mod frame_address;
mod frames;
mod history;
mod interpret;
mod layouts;
mod lines;
mod locals;
mod marks;
mod stack_path;
mod types;
mod unit;
mod writer;

pub use layouts::runtime_layouts;
pub use unit::sections;
