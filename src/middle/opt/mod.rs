//! The middle end's passes. `docs/optimiser.md` has their order and the rules that all of them keep.

mod arms;
mod calls;
mod copy;
mod demanded;
mod edit;
#[cfg(test)]
mod exhaustive;
mod frame;
mod global_dce;
mod if_convert;
mod loops;
mod memory;
mod range_tests;
mod rule;
mod simplify;
mod simplify_cfg;
mod sink;
mod speculate;
mod strength;
mod stretches;
#[cfg(test)]
mod tests;
mod thread;

pub use self::arms::factor_arms;
pub use self::calls::{forward_slots, inline, make_tail_calls, propagate_arguments};
pub use self::demanded::remove_idle_masks;
use self::edit::reachable;
pub use self::global_dce::remove_dead_procedures;
pub use self::if_convert::convert_branches;
pub use self::loops::*;
pub use self::range_tests::merge_range_tests;
use self::simplify::simplify;
use self::simplify_cfg::tidy_flow;
pub use self::sink::{sink, split_loop_exits};
pub use self::strength::reduce_strength;
pub use self::thread::{duplicate_returns, thread_jumps};
use crate::ir::{Context, Function, Module, Op, dead_code};
use crate::options::Options;

/// Each round of cleaning can uncover more, but rarely after these.
const MOST_ROUNDS: usize = 4;

/// Lets go of the source's variables, keeping only their names.
pub fn unbind(module: &mut Module, _: &Options) {
    for function in &mut module.functions {
        for block in reachable(function) {
            for inst in std::mem::take(&mut function.blocks[block].insts) {
                let (&Op::Bind { variable, .. }, &[value]) = (&function.insts[inst].op, &function.insts[inst].args[..])
                else {
                    function.blocks[block].insts.push(inst);
                    continue;
                };
                if !function.is_immediate(value) {
                    function.value_names[value].get_or_insert(variable);
                }
            }
        }
    }
}

/// The passes that only ever shrink a procedure, until they find no more.
pub fn clean(function: &mut Function, context: &Context) {
    remove_dead_code(function, context);
    tidy_flow(function);
    for _ in 0..MOST_ROUNDS {
        let mut again = simplify(function, context);
        remove_dead_code(function, context);
        again |= drop_dead_return_points(function, context);
        again |= tidy_flow(function);
        again |= memory::forward_memory(function, context.globals, &|_| false);
        if !again {
            break;
        }
    }
    remove_dead_code(function, context);
}

pub fn simplify_cfg(function: &mut Function, _: &Context) {
    tidy_flow(function);
}

pub fn remove_dead_code(function: &mut Function, _: &Context) {
    dead_code::remove_dead_code(function);
}

/// Nothing is known of Sp at a return point whose label is not stored, nor then in the code that it shares.
pub fn drop_dead_return_points(function: &mut Function, _: &Context) -> bool {
    let before = function.return_points().count();
    if before > 0 {
        dead_code::find_return_points(function);
    }
    function.return_points().count() < before
}
