//! A compiler from Cmm with an explicit stack pointer to ARM Cortex-M.

mod asm;
mod backend;
mod check;
mod debug;
mod diagnostic;
mod driver;
mod elf;
mod finish;
mod graph;
mod ir;
mod link;
mod lower;
mod machine;
mod opt;
mod options;
mod pipeline;
mod regalloc;
mod report;
mod runtime;
mod sched;
mod secrecy;
mod select;
mod slots;
mod source;
mod stack;
mod syntax;
#[cfg(test)]
mod testing;
mod thumb;
mod wipe;

pub use driver::Build;
#[doc(hidden)]
pub use driver::main;
