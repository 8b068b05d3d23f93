//! From the syntax tree to the first SSA form.

pub mod arith;
