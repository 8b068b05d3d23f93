//! `-g`: DWARF 4 for lines, procedures, variables and call frames.

mod facts;
mod flow;
mod frame_address;
mod frames;
mod history;
mod interpret;
mod lines;
mod stack_path;
mod unit;
mod writer;

pub use unit::sections;
