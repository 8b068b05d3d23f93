use super::*;

#[rustfmt::skip]
pub const BRANCHES: &[Row] = &[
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
];

#[rustfmt::skip]
pub const BRANCHES_AFTER_LOOPS: &[Row] = &[
    pass("clean-4",                 &[O3],     Function(opt::clean)),
    Then(opt::clean, &[
        pass("ranges-2",            THOROUGH,  Rewrite(opt::propagate_ranges)),
    ]),
    // Only now, since it may leave cycles that the passes on loops would not recognise.
    Repeat(opt::clean, &[
        pass("thread-3",            THOROUGH,  Rewrite(opt::thread_states)),
    ]),
    pass("simplify-cfg-2",          OPTIMISED, Function(opt::simplify_cfg)),
    pass("duplicate-returns",       OPTIMISED, Function(opt::duplicate_returns)),
    pass("clean-5",                 OPTIMISED, Function(opt::clean)),
    pass("merge-tails",             &[Os],     Function(opt::merge_tails)),
];
