//! `-g`: DWARF 4 for lines, procedures, variables and call frames.

mod facts;
mod flow;
mod frame_address;
mod frames;
mod history;
mod lines;
mod unit;
mod writer;

pub use unit::sections;
