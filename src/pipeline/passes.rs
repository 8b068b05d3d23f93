//! The table of all passes, in the order in which they run. The levels' thresholds are in `options/tuning/`.

use super::machine::MachinePass::*;
use super::table::PassKind::{Check, CheckFinished, Finished, Function, Module, Rewrite};
use super::table::Row::{self, Repeat, RuntimeAlone, Then};
use super::table::{machine, pass};
use crate::backend::{constant_time, far_branches, finish, outline, regalloc, sched, select, stubs, wipe};
use crate::middle::{callbacks, fixed_stacks, keep_alive, opt, secrets, stack, unaligned, views};
use crate::options::Level::{self, O0, O1, O2, O3, Og, Os};

const ALWAYS: &[Level] = &[O0, Og, O1, O2, O3, Os];
const DEBUGGING: &[Level] = &[O0, Og];
const QUICK: &[Level] = &[O0, Og, O1];
const TIDIED: &[Level] = &[Og, O1, O2, O3, Os];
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
    pass("distances",               TIDIED,    Function(stack::pin_distances)),
    pass("exposed-frames",          ALWAYS,    Module(stack::find_exposed_frames)),
    pass("pinned",                  OPTIMISED, Module(stack::drop_pinned_checks)),
    pass("trace-variables",         ALWAYS,    Function(views::trace_variables)),
    pass("keep-variables",          DEBUGGING, Function(keep_alive::keep_variables_alive)),
    pass("fixed-stacks",            ALWAYS,    Module(fixed_stacks::fix_stacks)),

    // How long the runtime masks interrupts must not depend on the level.
    RuntimeAlone(&[
        pass("unbind-runtime",      QUICK,     Module(opt::unbind)),
        pass("inline-runtime",      QUICK,     Module(opt::inline)),
        pass("clean-runtime",       QUICK,     Function(opt::clean)),
        Repeat(opt::clean, &[
            pass("thread-runtime",  QUICK,     Rewrite(opt::thread_jumps)),
        ]),
    ]),
    pass("global-dce-runtime",      DEBUGGING, Module(opt::remove_dead_procedures)),
    pass("simplify",                &[Og],     Function(opt::clean_values)),

    // Across procedures. Inlining goes by size and by the number of callers, so dead code goes first.
    pass("unbind",                  OPTIMISED, Module(opt::unbind)),
    pass("clean",                   OPTIMISED, Function(opt::clean)),
    Repeat(opt::clean, &[
        pass("thread",              OPTIMISED, Rewrite(opt::thread_jumps)),
    ]),
    // A procedure that only puts a word together is then small enough to inline.
    Then(opt::clean, &[
        pass("merge-bytes",         THOROUGH,  Rewrite(opt::merge_bytes)),
    ]),
    pass("static-data",             THOROUGH,  Module(opt::optimise_static_data)),
    pass("global-dce-2",            OPTIMISED, Module(opt::remove_dead_procedures)),
    pass("propagate",               THOROUGH,  Module(opt::propagate_across_calls)),
    pass("inline",                  OPTIMISED, Module(opt::inline)),
    pass("global-dce-3",            OPTIMISED, Module(opt::remove_dead_procedures)),
    // What inlining has made constant may make calls direct, callees small, and other callers dead.
    pass("propagate-2",             THOROUGH,  Module(opt::propagate_across_calls)),
    pass("arguments",               THOROUGH,  Module(opt::remove_dead_arguments)),
    pass("global-dce-4",            THOROUGH,  Module(opt::remove_dead_procedures)),
    pass("inline-2",                THOROUGH,  Module(opt::inline_again)),
    pass("global-dce-5",            THOROUGH,  Module(opt::remove_dead_procedures)),
    pass("find-secrets-2",          OPTIMISED, Module(secrets::find_secrets)),
    // Inlining has shown more operands to be addresses.
    pass("distances-2",             OPTIMISED, Function(stack::pin_distances)),
    pass("slots",                   OPTIMISED, Module(opt::forward_slots)),
    // It leaves the facts that `effects` finds, which last until the next pass over the module.
    pass("static-data-2",           THOROUGH,  Module(opt::optimise_static_data)),
    Then(opt::clean, &[
        pass("sink-stores",         THOROUGH,  Rewrite(opt::sink_stores)),
    ]),

    // Branches.
    pass("clean-2",                 THOROUGH,  Function(opt::clean)),
    Then(opt::clean, &[
        pass("split-conditions",    THOROUGH,  Rewrite(opt::split_conditions)),
        pass("ranges",              THOROUGH,  Rewrite(opt::propagate_ranges)),
    ]),
    Repeat(opt::clean, &[
        pass("thread-2",            THOROUGH,  Rewrite(opt::thread_jumps)),
    ]),
    pass("simplify-cfg",            OPTIMISED, Function(opt::simplify_cfg)),
    Then(opt::clean, &[
        pass("merge-tests",         THOROUGH,  Rewrite(opt::merge_tests)),
    ]),
    Then(opt::clean, &[
        pass("overflow-tests",      OPTIMISED, Rewrite(opt::find_overflow_tests)),
    ]),
    // Before if-conversion takes the last test of a chain.
    pass("switches",                OPTIMISED, Module(opt::rebuild_switches)),
    pass("effects",                 THOROUGH,  Module(opt::find_effects)),
    Then(opt::clean, &[
        Then(opt::simplify_cfg, &[
            pass("hoist-common",    THOROUGH,  Rewrite(opt::hoist_common_code)),
            pass("factor-arms",     THOROUGH,  Rewrite(opt::factor_arms)),
        ]),
        pass("if-convert",          OPTIMISED, Rewrite(opt::convert_branches)),
        pass("demanded-bits",       OPTIMISED, Rewrite(opt::remove_idle_masks)),
    ]),

    // Whole expressions, before the loop passes take their invariant parts away.
    Then(opt::clean, &[
        pass("merge-bytes-2",       THOROUGH,  Rewrite(opt::merge_bytes)),
        pass("reassociate",         THOROUGH,  Rewrite(opt::reassociate_for_loops)),
        pass("far-offsets",         THOROUGH,  Rewrite(opt::split_far_offsets)),
        pass("wide",                THOROUGH,  Rewrite(opt::combine_wide)),
    ]),

    // Loops. First what gives them trip counts: word-sized counters, tests at the bottom, and invariant bounds.
    Then(opt::clean, &[
        pass("counters",            THOROUGH,  Rewrite(opt::resize_counters)),
    ]),
    Repeat(opt::clean, &[
        pass("rotate",              OPTIMISED, Rewrite(opt::rotate_loops)),
    ]),
    Then(opt::clean, &[
        pass("licm",                OPTIMISED, Rewrite(opt::hoist_invariants)),
    ]),
    // A header may now be down to its test.
    Then(opt::clean, &[
        pass("rotate-2",            &[Os],     Rewrite(opt::rotate_loops)),
    ]),
    // One loop's exit value may be the next one's start, and unrolling one may give its neighbours constant counts.
    Repeat(opt::clean, &[
        pass("exit-values",         THOROUGH,  Rewrite(opt::replace_exit_values)),
    ]),
    Repeat(opt::clean, &[
        pass("unroll",              THOROUGH,  Rewrite(opt::unroll_fully)),
    ]),
    Repeat(opt::clean, &[
        pass("unswitch",            THOROUGH,  Rewrite(opt::unswitch_loops)),
    ]),
    Then(opt::clean, &[
        pass("scalar-promotion",    THOROUGH,  Rewrite(opt::promote_scalars)),
    ]),
    Then(opt::clean, &[
        pass("licm-2",              FASTEST,   Rewrite(opt::hoist_invariants)),
    ]),
    // Once addresses have pointers, an index may do nothing but count.
    Then(opt::clean, &[
        pass("induction",           THOROUGH,  Rewrite(opt::step_pointers)),
    ]),
    Then(opt::clean, &[
        pass("exit-values-2",       FASTEST,   Rewrite(opt::replace_exit_values)),
    ]),
    Then(opt::remove_dead_code, &[
        pass("count-down",          THOROUGH,  Rewrite(opt::count_down)),
    ]),
    Then(opt::clean, &[
        pass("unroll-partly",       FASTEST,   Rewrite(opt::unroll_partly)),
    ]),

    // What unrolling has made constant, and what would have hindered the passes on loops.
    pass("propagate-3",             THOROUGH,  Module(opt::propagate_across_calls)),
    pass("arguments-2",             THOROUGH,  Module(opt::remove_dead_arguments)),
    pass("block-prims",             THOROUGH,  Module(opt::expand_block_prims)),
    pass("unbounded-tail-calls",    THOROUGH,  Module(opt::make_unbounded_tail_calls)),
    pass("pool-data",               THOROUGH,  Module(opt::pool_data)),
    pass("effects-2",               THOROUGH,  Module(opt::find_effects)),
    // Only now, since the passes on loops do better with the loads and stores that they can move.
    Then(opt::clean, &[
        pass("load-pre",            THOROUGH,  Rewrite(opt::eliminate_loads)),
    ]),
    pass("clean-3",                 &[O3],     Function(opt::clean)),
    Then(opt::clean, &[
        pass("ranges-2",            THOROUGH,  Rewrite(opt::propagate_ranges)),
    ]),
    // Only now, since it may leave cycles that the passes on loops would not recognise.
    Repeat(opt::clean, &[
        pass("thread-3",            THOROUGH,  Rewrite(opt::thread_states)),
    ]),
    pass("simplify-cfg-2",          OPTIMISED, Function(opt::simplify_cfg)),
    pass("duplicate-returns",       OPTIMISED, Function(opt::duplicate_returns)),
    pass("clean-4",                 OPTIMISED, Function(opt::clean)),
    pass("merge-tails",             &[Os],     Function(opt::merge_tails)),
    // Unrolling has made new expressions, and stepped pointers new sums.
    Then(opt::clean, &[
        pass("merge-bytes-3",       THOROUGH,  Rewrite(opt::merge_bytes)),
        pass("demanded-bits-2",     THOROUGH,  Rewrite(opt::remove_idle_masks)),
        pass("reassociate-2",       THOROUGH,  Rewrite(opt::reassociate)),
        pass("far-offsets-2",       THOROUGH,  Rewrite(opt::split_far_offsets)),
    ]),
    // Only now, since no other pass can see into these instructions.
    Then(opt::clean, &[
        pass("dsp",                 OPTIMISED, Rewrite(opt::find_dsp)),
    ]),

    // Forms that suit instruction selection, which cleaning would undo.
    pass("strength",                TIDIED,    Function(opt::reduce_strength)),
    pass("tail-calls",              OPTIMISED, Function(opt::make_tail_calls)),
    pass("dce",                     TIDIED,    Function(opt::remove_dead_code)),
    pass("split-loop-exits",        &[O3],     Function(opt::split_loop_exits)),
    pass("rotations",               OPTIMISED, Function(opt::leave_rotated)),
    pass("sink",                    OPTIMISED, Function(opt::sink)),
    pass("dce-2",                   OPTIMISED, Function(opt::remove_dead_code)),
    pass("simplify-cfg-3",          OPTIMISED, Function(opt::simplify_cfg)),
    pass("read-only",               THOROUGH,  Function(opt::mark_read_only_loads)),
    Then(opt::simplify_cfg, &[
        pass("return-points",       OPTIMISED, Rewrite(opt::drop_dead_return_points)),
    ]),
    pass("global-dce-6",            OPTIMISED, Module(opt::remove_dead_procedures)),
    pass("split-unaligned",         ALWAYS,    Function(unaligned::split_unaligned)),
    // For the back end, after the last pass that makes a selection.
    pass("find-secrets-3",          ALWAYS,    Module(secrets::find_secrets)),

    // The explicit stack. From `ssa` on, every call that passes Sp is an xcall.
    pass("pinned-2",                OPTIMISED, Module(stack::drop_pinned_checks)),
    pass("guard-pinned",            FOR_SPEED, Module(stack::guard_pinned_checks)),
    pass("leaves",                  ALWAYS,    Module(stack::find_leaves)),
    pass("ssa",                     ALWAYS,    Function(stack::make_frames)),
    pass("check-maps",              ALWAYS,    Check(stack::check_maps)),
    pass("bounds",                  ALWAYS,    Module(stack::find_bounds)),
    pass("checks",                  ALWAYS,    Module(stack::place_checks)),
    pass("split-edges",             ALWAYS,    Function(|function, _| function.split_critical_edges())),

    // Virtual registers. Each procedure goes through all machine passes, once the leaves that it calls have.
    machine("select",               ALWAYS,    Select(select::select)),
    machine("reuse-flags",          TIDIED,    Virtual(select::reuse_flags)),
    machine("schedule",             OPTIMISED, Schedule(sched::schedule)),
    machine("check-schedule",       OPTIMISED, CheckSchedule(sched::check)),
    machine("assign-registers",     ALWAYS,    Assign(regalloc::assign)),
    machine("pack-slots",           ALWAYS,    Reassign(regalloc::pack_slots)),
    machine("coalesce",             TIDIED,    Reassign(regalloc::coalesce)),
    machine("sequence-moves",       ALWAYS,    Reassign(regalloc::sequence_moves)),
    machine("check-allocation",     ALWAYS,    CheckAllocation(regalloc::check)),

    // Physical registers.
    machine("rewrite-registers",    ALWAYS,    Substitute(finish::rewrite_registers)),
    machine("repeated-spills",      TIDIED,    Physical(finish::drop_repeated_spills)),
    // Before the frame, since it may take a register that must be saved.
    machine("hot-bit-tests",        FASTEST,   Physical(finish::shorten_hot_bit_tests)),
    machine("machine-frame",        ALWAYS,    Physical(finish::make_frame)),
    machine("empty-blocks",         ALWAYS,    Physical(finish::skip_empty_blocks)),
    machine("propagate-copies",     THOROUGH,  Physical(finish::propagate)),
    machine("rename",               THOROUGH,  Physical(finish::rename_registers)),
    machine("empty-blocks-2",       THOROUGH,  Physical(finish::skip_empty_blocks)),
    machine("edge-moves",           FOR_SPEED, Physical(finish::hoist_edge_moves)),
    // For size, a step of a pointer is best left to a list of registers.
    machine("merge-lists",          &[Os],     Physical(finish::merge_accesses)),
    machine("write-back",           OPTIMISED, Physical(finish::fold_steps)),
    machine("bit-tests",            OPTIMISED, Physical(finish::shorten_bit_tests)),
    machine("narrow-forms",         THOROUGH,  Physical(finish::choose_narrow_forms)),
    machine("group-loads",          FOR_SPEED, Physical(finish::group_loads)),
    machine("merge-accesses",       FOR_SPEED, Physical(finish::merge_accesses)),
    machine("cross-jump",           &[Os],     Physical(finish::cross_jump)),
    machine("predicate",            OPTIMISED, Physical(finish::predicate)),
    machine("join-it-blocks",       OPTIMISED, Physical(finish::join_it_blocks)),
    machine("block-layout",         ALWAYS,    Physical(finish::lay_out)),
    machine("jumping-arms",         &[Os],     Physical(finish::hoist_jumping_arms)),
    machine("block-layout-2",       &[Os],     Physical(finish::lay_out)),
    machine("tail-duplicate",       FOR_SPEED, Physical(finish::duplicate_tails)),
    // Last, since it lets the flags outlive a block.
    machine("repeated-compares",    THOROUGH,  Physical(finish::drop_repeated_compares)),
    machine("finish",               ALWAYS,    Emit(finish::emit)),

    // The finished code of the whole module.
    pass("outline",                 &[Os],     Finished(outline::outline)),
    pass("far-branches",            &[Os],     Finished(far_branches::shorten_far_branches)),
    pass("stubs",                   ALWAYS,    Finished(stubs::add_stubs)),
    pass("wipe",                    ALWAYS,    Finished(wipe::add_wipes)),
    pass("check-constant-time",     ALWAYS,    CheckFinished(constant_time::check)),
];

/// What released versions called a pass, and the pass that `--emit` takes that name for.
pub const FORMER_NAMES: &[(&str, &str)] = &[
    ("optimise-runtime", "global-dce-runtime"),
    ("hoist", "licm"),
    ("cells", "scalar-promotion"),
    ("range-tests", "switches"),
    ("polish", "return-points"),
    ("prune", "global-dce-6"),
    ("stored-secrets", "find-secrets-3"),
    ("allocate", "sequence-moves"),
];
