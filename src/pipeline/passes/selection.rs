use super::*;

#[rustfmt::skip]
pub const BEFORE_INLINING: &[Row] = &[
    // A procedure that only puts a word together is then small enough to inline.
    Then(opt::clean, &[
        pass("merge-bytes",         THOROUGH,  Rewrite(opt::merge_bytes)),
    ]),
];

#[rustfmt::skip]
pub const EXPRESSIONS: &[Row] = &[
    // Whole expressions, before the loop passes take their invariant parts away.
    Then(opt::clean, &[
        pass("merge-bytes-2",       THOROUGH,  Rewrite(opt::merge_bytes)),
        pass("reassociate",         THOROUGH,  Rewrite(opt::reassociate_for_loops)),
        pass("far-offsets",         THOROUGH,  Rewrite(opt::split_far_offsets)),
        pass("wide",                THOROUGH,  Rewrite(opt::combine_wide)),
    ]),
];

#[rustfmt::skip]
pub const FORMS_FOR_SELECTION: &[Row] = &[
    // Unrolling has made new expressions, and stepped pointers new sums.
    Then(opt::clean, &[
        pass("merge-bytes-3",       THOROUGH,  Rewrite(opt::merge_bytes)),
        pass("demanded-bits-2",     THOROUGH,  Rewrite(opt::remove_idle_masks)),
        pass("reassociate-2",       THOROUGH,  Rewrite(opt::reassociate)),
        pass("far-offsets-2",       THOROUGH,  Rewrite(opt::split_far_offsets)),
    ]),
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
];

#[rustfmt::skip]
pub const SELECTION: &[Row] = &[
    // Virtual registers. Each procedure goes through all machine passes, once the leaves that it calls have.
    machine("select",               ALWAYS,    Select(select::select)),
    machine("reuse-flags",          OPTIMISED, Virtual(select::reuse_flags)),
];
