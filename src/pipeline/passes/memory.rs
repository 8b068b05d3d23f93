use super::*;

#[rustfmt::skip]
pub const BEFORE_INLINING: &[Row] = &[
    pass("static-data",             THOROUGH,  Module(opt::optimise_static_data)),
];

#[rustfmt::skip]
pub const AFTER_INLINING: &[Row] = &[
    // It leaves the facts that `effects` finds, which last until the next pass over the module.
    pass("static-data-2",           THOROUGH,  Module(opt::optimise_static_data)),
    Then(opt::clean, &[
        pass("sink-stores",         THOROUGH,  Rewrite(opt::sink_stores)),
    ]),
];

#[rustfmt::skip]
pub const AFTER_LOOPS: &[Row] = &[
    pass("pool-data",               THOROUGH,  Module(opt::pool_data)),
    pass("effects-2",               THOROUGH,  Module(opt::find_effects)),
    // Only now, since the passes on loops do better with the loads and stores that they can move.
    Then(opt::clean, &[
        pass("load-pre",            THOROUGH,  Rewrite(opt::eliminate_loads)),
    ]),
];
