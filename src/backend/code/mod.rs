//! Finished code: what the back end gives the assembler, and the one way to read it.
//!
//! The constant-time check, the wipes, DWARF and the reports all analyse a procedure's final instructions. They share
//! `decode`, which says what an instruction does, and `control_flow`, which says where it leads.

pub mod build;
pub mod call_graph;
mod control_flow;
mod debug_notes;
mod decode;
mod liveness;
mod procedure;
mod size;

pub use control_flow::{ControlFlow, ForwardSolver, SweepQueue};
pub use debug_notes::{Allocated, DebugNotes, Held};
pub use decode::{Action, CallOrJump, InstKey, MemoryAccess, StackPosition, singles};
pub use liveness::LiveRegisters;
pub use procedure::{Item, Procedure};
pub use size::{NARROW, WIDE};
