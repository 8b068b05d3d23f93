use super::*;

#[rustfmt::skip]
pub const CALLS: &[Row] = &[
    // Across procedures. Inlining goes by size and by the number of callers, so dead code goes first.
    pass("unbind",                  OPTIMISED, Module(opt::unbind)),
    pass("clean",                   OPTIMISED, Function(opt::clean)),
    Repeat(opt::clean, &[
        pass("thread",              OPTIMISED, Rewrite(opt::thread_jumps)),
    ]),
    Stage(selection::BEFORE_INLINING),
    Stage(memory::BEFORE_INLINING),
    pass("global-dce-2",            OPTIMISED, Module(opt::remove_dead_procedures)),
    pass("propagate",               THOROUGH,  Module(opt::propagate_across_calls)),
    pass("inline",                  OPTIMISED, Module(opt::inline)),
    pass("global-dce-3",            OPTIMISED, Module(opt::remove_dead_procedures)),
    // What inlining has made constant may make calls direct, callees small, and other callers dead.
    pass("propagate-2",             THOROUGH,  Module(opt::propagate_across_calls)),
    pass("arguments",               THOROUGH,  Module(opt::remove_dead_arguments)),
    pass("global-dce-inlined",      THOROUGH,  Module(opt::remove_dead_procedures)),
    pass("inline-2",                THOROUGH,  Module(opt::inline_again)),
    pass("global-dce-inlined-2",    THOROUGH,  Module(opt::remove_dead_procedures)),
    pass("find-secrets-2",          OPTIMISED, Module(secrets::find_secrets)),
    // Once inlining has shown which operands are addresses, and before any pass regroups sums.
    pass("distances",               OPTIMISED, Function(stack::pin_distances)),
    pass("slots",                   OPTIMISED, Module(opt::forward_slots)),
    Stage(memory::AFTER_INLINING),
];

#[rustfmt::skip]
pub const CALLS_AFTER_LOOPS: &[Row] = &[
    pass("propagate-3",             THOROUGH,  Module(opt::propagate_across_calls)),
    pass("arguments-2",             THOROUGH,  Module(opt::remove_dead_arguments)),
    pass("block-prims",             THOROUGH,  Module(opt::expand_block_prims)),
    pass("unbounded-tail-calls",    THOROUGH,  Module(opt::make_unbounded_tail_calls)),
];
