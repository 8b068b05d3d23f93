//! What each priority above 0 adds to the machine stack. It runs on top of what it pre-empts, and only once at a time:
//!
//! ```text
//! an exception frame, for the interrupted code
//! the registers that the handler of pre-emption saves
//! a context block
//! the most that one of its threads needs; before and after those, a basic exception frame
//! ```
//!
//! A thread that pre-empts by a jump takes only the last two.

use super::machine_stack::{MachineStack, StackNeed};
use crate::object::program::Program;
use crate::target::abi::{self, BASIC_FRAME_BYTES, HIGHEST_PRIORITY, LARGEST_CONTEXT};
use crate::target::{Target, names};

/// The priorities that may have threads, ascending, each with its share.
pub fn priority_shares(program: &Program, stacks: &MachineStack, target: Target) -> Vec<(u32, StackNeed)> {
    // An object has neither the handler nor the runtime's code.
    let handler = program.procedures.iter().find(|it| it.name == names::PENDSV);
    let handler = handler.map_or(abi::preemption_frame(LARGEST_CONTEXT), |it| it.machine_frame);
    let under_threads = abi::exception_frame(target) + handler - BASIC_FRAME_BYTES;
    let mut least = StackNeed { bytes: BASIC_FRAME_BYTES, uncounted: None };
    let of_runtime = names::RUN_AT_ANY_PRIORITY.into_iter().filter_map(|name| program.globals.find(name));
    of_runtime.for_each(|procedure| least.raise(0, stacks.need(procedure)));

    let share = |priority| {
        let threads = program.globals.urgent_threads.iter().filter(|it| it.priority.is_none_or(|it| it == priority));
        let needs = threads.map(|thread| thread.procedure.map_or(stacks.need_of_any(), |it| stacks.need(it)));
        let mut share = None;
        for need in needs.flat_map(|need| [need, least]) {
            share.get_or_insert_with(StackNeed::default).raise(under_threads, need);
        }
        Some((priority, share?))
    };
    (1..=HIGHEST_PRIORITY).filter_map(share).collect()
}
