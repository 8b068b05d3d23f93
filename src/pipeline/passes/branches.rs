use super::*;

#[rustfmt::skip]
pub const BRANCHES: &[Row] = &[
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
];

#[rustfmt::skip]
pub const BRANCHES_AFTER_LOOPS: &[Row] = &[
    // The unrolled copies of a state machine's body lead straight into one another's arms.
    pass("clean-4",                 &[O3],     Function(opt::clean)),
    Repeat(opt::clean, &[
        pass("thread-3",            &[O3],     Rewrite(opt::thread_jumps)),
    ]),
    pass("simplify-cfg-2",          OPTIMISED, Function(opt::simplify_cfg)),
    pass("duplicate-returns",       OPTIMISED, Function(opt::duplicate_returns)),
    pass("clean-5",                 OPTIMISED, Function(opt::clean)),
];
