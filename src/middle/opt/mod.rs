//! The middle end's passes. `docs/optimiser.md` has their order and the rules that all of them keep.

mod arms;
mod calls;
mod copy;
mod demanded;
mod edit;
#[cfg(test)]
mod exhaustive;
mod flow;
mod frame;
mod if_convert;
mod loops;
mod memory;
mod prune;
mod ranges;
mod rule;
mod runtime;
mod simplify;
mod sink;
mod speculate;
mod strength;
mod stretches;
#[cfg(test)]
mod tests;
mod thread;

pub use self::calls::{forward_slots, inline, propagate_arguments};
use self::edit::reachable;
use self::flow::tidy_flow;
pub use self::prune::prune;
pub use self::runtime::optimise_alone;
use self::simplify::simplify;
use crate::ir::dead_code::{find_return_points, remove_dead_code};
use crate::ir::{Context, Function, Module, Op};
use crate::options::{Level, Options};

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
    remove_dead_code(function);
    tidy_flow(function);
    for _ in 0..MOST_ROUNDS {
        let mut again = simplify(function, context);
        remove_dead_code(function);
        again |= drop_dead_return_points(function);
        again |= tidy_flow(function);
        again |= memory::forward_memory(function, context.globals, &|_| false);
        if !again {
            break;
        }
    }
    remove_dead_code(function);
}

pub fn thread_jumps(function: &mut Function, context: &Context) {
    clean(function, context);
    for _ in 0..MOST_ROUNDS {
        if !thread::thread_jumps(function, context.options.level) {
            break;
        }
        clean(function, context);
    }
}

pub fn rotate_loops(function: &mut Function, context: &Context) {
    for _ in 0..MOST_ROUNDS {
        if !loops::rotate_loops(function, context.options.level) {
            break;
        }
        clean(function, context);
        // One loop's last index may be the next one's first.
        if context.options.level == Level::O1 || !loops::settle_final_values(function) {
            break;
        }
        clean(function, context);
    }
}

pub fn convert_branches(function: &mut Function, context: &Context) {
    tidy_flow(function);
    let merged =
        ranges::merge_range_tests(function) | (context.options.level != Level::O1 && arms::factor_arms(function));
    if merged {
        tidy_flow(function);
    }
    if merged | if_convert::convert_branches(function) | demanded::remove_idle_masks(function) {
        clean(function, context);
    }
}

/// From the inside out, since unrolling a loop can make the one around it innermost.
pub fn unroll_fully(function: &mut Function, context: &Context) {
    for _ in 0..MOST_ROUNDS {
        if !loops::unroll_fully(function, context.options.level) {
            break;
        }
        clean(function, context);
    }
}

pub fn hoist_invariants(function: &mut Function, context: &Context) {
    loops::hoist_invariants(function, context.globals);
}

pub fn promote_cells(function: &mut Function, context: &Context) {
    if loops::promote_cells(function, context.globals) {
        clean(function, context);
    }
}

pub fn step_variables(function: &mut Function, context: &Context) {
    if loops::step_pointers(function, context.options.level) {
        clean(function, context);
    }
    loops::count_down(function);
}

pub fn unroll_partly(function: &mut Function, context: &Context) {
    clean(function, context);
    loops::unroll_partly(function, context.options.level);
}

/// Leaves the code in the forms that suit instruction selection, which cleaning would undo.
pub fn polish(function: &mut Function, context: &Context) {
    tidy_flow(function);
    thread::duplicate_returns(function, context.options.level);
    clean(function, context);
    strength::reduce_strength(function, context.options);
    if matches!(context.options.level, Level::O2 | Level::O3) {
        loops::carry_rotations(function);
    }
    calls::make_tail_calls(function);
    remove_dead_code(function);
    sink::sink(function, context.options.level);
    remove_dead_code(function);
    tidy_flow(function);
    if drop_dead_return_points(function) {
        tidy_flow(function);
    }
}

/// Nothing is known of Sp at a return point whose label is not stored, nor then in the code that it shares.
fn drop_dead_return_points(function: &mut Function) -> bool {
    let before = function.return_points().count();
    if before > 0 {
        find_return_points(function);
    }
    function.return_points().count() < before
}
