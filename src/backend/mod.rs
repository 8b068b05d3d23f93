//! The back end: from the SSA form, through machine instructions on virtual registers, to finished code.

pub mod code;
pub mod constant_time;
pub mod far_branches;
pub mod finish;
pub mod listing;
pub mod mir;
pub mod module_info;
pub mod outline;
pub mod regalloc;
pub mod sched;
pub mod select;
pub mod stubs;
#[cfg(test)]
mod tests;
pub mod wipe;
