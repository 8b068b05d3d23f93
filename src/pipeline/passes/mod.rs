//! The table of all passes, in the order in which they run. The levels' thresholds are in `options/tuning.rs`.

mod branches;
mod calls;
mod loops;
mod memory;
mod physical;
mod registers;
mod selection;

use super::machine::MachinePass::*;
use super::table::PassKind::{Check, CheckFinished, Finished, Function, Module, Rewrite};
use super::table::Row::{self, Repeat, RuntimeAlone, Stage, Then};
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
    pass("exposed-frames",          ALWAYS,    Module(stack::find_exposed_frames)),
    pass("pinned",                  OPTIMISED, Module(stack::drop_pinned_checks)),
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

    Stage(calls::CALLS),
    Stage(branches::BRANCHES),
    Stage(selection::EXPRESSIONS),
    Stage(loops::LOOPS),
    Stage(calls::CALLS_AFTER_LOOPS),
    Stage(memory::AFTER_LOOPS),
    Stage(branches::BRANCHES_AFTER_LOOPS),
    Stage(selection::FORMS_FOR_SELECTION),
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

    Stage(selection::SELECTION),
    Stage(registers::REGISTERS),
    Stage(physical::PHYSICAL),
    // The finished code of the whole module.
    Stage(physical::FINISHED),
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
    ("prune", "global-dce-4"),
    ("stored-secrets", "find-secrets-3"),
    ("allocate", "sequence-moves"),
];
