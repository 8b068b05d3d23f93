use super::*;

#[rustfmt::skip]
pub const LOOPS: &[Row] = &[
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
];
