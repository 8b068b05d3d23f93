//! `-g`: DWARF 4 for lines, procedures, variables and call frames.

mod facts;
mod flow;
mod frame_address;
mod frames;
mod history;
mod keep_alive;
mod lines;
mod unit;
mod writer;

pub use keep_alive::keep_variables_alive;
pub use unit::sections;
