use super::*;

#[rustfmt::skip]
pub const FORMS_FOR_SELECTION: &[Row] = &[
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
