//! The table of all passes, in the order in which they run. The levels' thresholds are in `options/tuning.rs`.

use super::machine::MachinePass::*;
use super::table::PassKind::{Check, CheckFinished, Finished, Function, Module, Rewrite};
use super::table::Row::{self, Repeat, RuntimeAlone, Then};
use super::table::{machine, pass};
use crate::backend::{constant_time, finish, regalloc, sched, select, stubs, wipe};
use crate::middle::{callbacks, fixed_stacks, keep_alive, opt, secrets, stack};
use crate::options::Level::{self, O0, O1, O2, O3, Os};

const ALWAYS: &[Level] = &[O0, O1, O2, O3, Os];
const OPTIMISED: &[Level] = &[O1, O2, O3, Os];
const THOROUGH: &[Level] = &[O2, O3, Os];
const FOR_SPEED: &[Level] = &[O1, O2, O3];
const FASTEST: &[Level] = &[O2, O3];

#[rustfmt::skip]
pub const PASSES: &[Row] = &[
    // The first SSA form. What is legal, secret or a root is settled here, so none of that depends on the level.
    pass("lower",                   ALWAYS,    Module(|_, _| {})),
    pass("global-dce",              ALWAYS,    Module(opt::remove_dead_procedures)),
    pass("check-layouts",           ALWAYS,    Check(stack::check_layouts)),
    pass("find-secrets",            ALWAYS,    Module(secrets::find_secrets)),
    pass("find-wipes",              ALWAYS,    Module(wipe::mark_entries)),
    pass("find-callbacks",          ALWAYS,    Module(callbacks::find_callbacks)),
    // Before anything rewrites addresses.
    pass("claims",                  ALWAYS,    Function(stack::settle_claims)),
    pass("keep-variables",          &[O0],     Function(keep_alive::keep_variables_alive)),
    pass("fixed-stacks",            ALWAYS,    Module(fixed_stacks::fix_stacks)),

    // How long the runtime masks interrupts must not depend on the level.
    RuntimeAlone(&[
        pass("unbind-runtime",      &[O0],     Module(opt::unbind)),
        pass("inline-runtime",      &[O0],     Module(opt::inline)),
        pass("clean-runtime",       &[O0],     Function(opt::clean)),
        Repeat(opt::clean, &[
            pass("thread-runtime",  &[O0],     Rewrite(opt::thread_jumps)),
        ]),
    ]),
    pass("global-dce-runtime",      &[O0],     Module(opt::remove_dead_procedures)),

    // Across procedures. Inlining goes by size and by the number of callers, so dead code goes first.
    pass("unbind",                  OPTIMISED, Module(opt::unbind)),
    pass("clean",                   OPTIMISED, Function(opt::clean)),
    Repeat(opt::clean, &[
        pass("thread",              OPTIMISED, Rewrite(opt::thread_jumps)),
    ]),
    pass("global-dce-2",            OPTIMISED, Module(opt::remove_dead_procedures)),
    pass("inline",                  OPTIMISED, Module(opt::inline)),
    pass("global-dce-3",            OPTIMISED, Module(opt::remove_dead_procedures)),
    pass("find-secrets-2",          OPTIMISED, Module(secrets::find_secrets)),
    // Once inlining has shown which operands are addresses, and before any pass regroups sums.
    pass("distances",               OPTIMISED, Function(stack::pin_distances)),
    pass("arguments",               THOROUGH,  Module(opt::propagate_arguments)),
    pass("slots",                   OPTIMISED, Module(opt::forward_slots)),

    // Branches.
    pass("clean-2",                 THOROUGH,  Function(opt::clean)),
    Repeat(opt::clean, &[
        pass("thread-2",            THOROUGH,  Rewrite(opt::thread_jumps)),
    ]),
    pass("simplify-cfg",            OPTIMISED, Function(opt::simplify_cfg)),
    Then(opt::clean, &[
        Then(opt::simplify_cfg, &[
            pass("range-tests",     OPTIMISED, Rewrite(opt::merge_range_tests)),
            pass("factor-arms",     THOROUGH,  Rewrite(opt::factor_arms)),
        ]),
        pass("if-convert",          OPTIMISED, Rewrite(opt::convert_branches)),
        pass("demanded-bits",       OPTIMISED, Rewrite(opt::remove_idle_masks)),
    ]),

    // Loops. One loop's exit value may be the next one's start, and unrolling a loop may make its parent innermost.
    Repeat(opt::clean, &[
        pass("rotate",              OPTIMISED, Rewrite(opt::rotate_loops)),
        pass("exit-values",         THOROUGH,  Rewrite(opt::replace_exit_values)),
    ]),
    Repeat(opt::clean, &[
        pass("unroll",              THOROUGH,  Rewrite(opt::unroll_fully)),
    ]),
    pass("licm",                    OPTIMISED, Function(opt::hoist_invariants)),
    Then(opt::clean, &[
        pass("scalar-promotion",    THOROUGH,  Rewrite(opt::promote_scalars)),
    ]),
    Then(opt::clean, &[
        pass("induction",           THOROUGH,  Rewrite(opt::step_pointers)),
    ]),
    pass("count-down",              THOROUGH,  Function(opt::count_down)),
    pass("clean-3",                 FASTEST,   Function(opt::clean)),
    pass("unroll-partly",           FASTEST,   Function(opt::unroll_partly)),
    // The unrolled copies of a state machine's body lead straight into one another's arms.
    pass("clean-4",                 &[O3],     Function(opt::clean)),
    Repeat(opt::clean, &[
        pass("thread-3",            &[O3],     Rewrite(opt::thread_jumps)),
    ]),
    pass("simplify-cfg-2",          OPTIMISED, Function(opt::simplify_cfg)),
    pass("duplicate-returns",       OPTIMISED, Function(opt::duplicate_returns)),
    pass("clean-5",                 OPTIMISED, Function(opt::clean)),

    // Forms that suit instruction selection, which cleaning would undo.
    pass("strength",                OPTIMISED, Function(opt::reduce_strength)),
    pass("carry-rotations",         FASTEST,   Function(opt::carry_rotations)),
    pass("tail-calls",              OPTIMISED, Function(opt::make_tail_calls)),
    pass("dce",                     OPTIMISED, Function(opt::remove_dead_code)),
    pass("split-loop-exits",        &[O3],     Function(opt::split_loop_exits)),
    pass("sink",                    OPTIMISED, Function(opt::sink)),
    pass("dce-2",                   OPTIMISED, Function(opt::remove_dead_code)),
    pass("simplify-cfg-3",          OPTIMISED, Function(opt::simplify_cfg)),
    Then(opt::simplify_cfg, &[
        pass("return-points",       OPTIMISED, Rewrite(opt::drop_dead_return_points)),
    ]),
    pass("global-dce-4",            OPTIMISED, Module(opt::remove_dead_procedures)),
    // For the back end, after the last pass that makes a selection.
    pass("find-secrets-3",          ALWAYS,    Module(secrets::find_secrets)),

    // The explicit stack. From `ssa` on, every call that passes Sp is an xcall.
    pass("leaves",                  ALWAYS,    Module(stack::find_leaves)),
    pass("ssa",                     ALWAYS,    Function(stack::make_frames)),
    pass("check-maps",              ALWAYS,    Check(stack::check_maps)),
    pass("bounds",                  ALWAYS,    Module(stack::find_bounds)),
    pass("checks",                  ALWAYS,    Module(stack::place_checks)),
    pass("split-edges",             ALWAYS,    Function(|function, _| function.split_critical_edges())),

    // Virtual registers. Each procedure goes through all machine passes, once the leaves that it calls have.
    machine("select",               ALWAYS,    Select(select::select)),
    machine("reuse-flags",          OPTIMISED, Virtual(select::reuse_flags)),
    machine("schedule",             OPTIMISED, Schedule(sched::schedule)),
    machine("check-schedule",       OPTIMISED, CheckSchedule(sched::check)),
    machine("assign-registers",     ALWAYS,    Assign(regalloc::assign)),
    machine("pack-slots",           ALWAYS,    Reassign(regalloc::pack_slots)),
    machine("coalesce",             OPTIMISED, Reassign(regalloc::coalesce)),
    machine("sequence-moves",       ALWAYS,    Reassign(regalloc::sequence_moves)),
    machine("check-allocation",     ALWAYS,    CheckAllocation(regalloc::check)),

    // Physical registers.
    machine("rewrite-registers",    ALWAYS,    Substitute(finish::rewrite_registers)),
    machine("repeated-spills",      OPTIMISED, Physical(finish::drop_repeated_spills)),
    // Before the frame, since it may take a register that must be saved.
    machine("hot-bit-tests",        FASTEST,   Physical(finish::shorten_hot_bit_tests)),
    machine("machine-frame",        ALWAYS,    Physical(finish::make_frame)),
    machine("empty-blocks",         ALWAYS,    Physical(finish::skip_empty_blocks)),
    machine("edge-moves",           OPTIMISED, Physical(finish::hoist_edge_moves)),
    machine("write-back",           OPTIMISED, Physical(finish::fold_steps)),
    machine("bit-tests",            OPTIMISED, Physical(finish::shorten_bit_tests)),
    machine("group-loads",          FOR_SPEED, Physical(finish::group_loads)),
    machine("merge-accesses",       OPTIMISED, Physical(finish::merge_accesses)),
    machine("predicate",            OPTIMISED, Physical(finish::predicate)),
    machine("join-it-blocks",       OPTIMISED, Physical(finish::join_it_blocks)),
    machine("tail-merge",           &[Os],     Physical(finish::merge_tails)),
    machine("empty-blocks-2",       &[Os],     Physical(finish::skip_empty_blocks)),
    machine("block-layout",         ALWAYS,    Physical(finish::lay_out)),
    machine("tail-duplicate",       FOR_SPEED, Physical(finish::duplicate_tails)),
    machine("finish",               ALWAYS,    Emit(finish::emit)),

    // The finished code of the whole module.
    pass("stubs",                   ALWAYS,    Finished(stubs::add_stubs)),
    pass("wipe",                    ALWAYS,    Finished(wipe::add_wipes)),
    pass("check-constant-time",     ALWAYS,    CheckFinished(constant_time::check)),
];

/// What released versions called a pass, and the pass that `--emit` takes that name for.
pub const FORMER_NAMES: &[(&str, &str)] = &[
    ("optimise-runtime", "global-dce-runtime"),
    ("hoist", "licm"),
    ("cells", "scalar-promotion"),
    ("polish", "return-points"),
    ("prune", "global-dce-4"),
    ("stored-secrets", "find-secrets-3"),
    ("allocate", "sequence-moves"),
];
