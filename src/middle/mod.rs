//! The passes over the IR: the optimiser, and the layout of the explicit stack.

pub mod callbacks;
pub mod fixed_stacks;
pub mod keep_alive;
pub mod opt;
pub mod secrets;
pub mod stack;
pub mod unaligned;
pub mod views;
