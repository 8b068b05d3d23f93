use super::*;

#[rustfmt::skip]
pub const LOOPS: &[Row] = &[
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
];
