use super::*;

#[rustfmt::skip]
pub const CALLS: &[Row] = &[
    // Across procedures. Inlining goes by size and by the number of callers, so dead code goes first.
    pass("unbind",                  OPTIMISED, Module(opt::unbind)),
    pass("clean",                   OPTIMISED, Function(opt::clean)),
    Repeat(opt::clean, &[
        pass("thread",              OPTIMISED, Rewrite(opt::thread_jumps)),
    ]),
    Stage(memory::BEFORE_INLINING),
    pass("global-dce-2",            OPTIMISED, Module(opt::remove_dead_procedures)),
    pass("inline",                  OPTIMISED, Module(opt::inline)),
    pass("global-dce-3",            OPTIMISED, Module(opt::remove_dead_procedures)),
    pass("find-secrets-2",          OPTIMISED, Module(secrets::find_secrets)),
    // Once inlining has shown which operands are addresses, and before any pass regroups sums.
    pass("distances",               OPTIMISED, Function(stack::pin_distances)),
    pass("arguments",               THOROUGH,  Module(opt::propagate_arguments)),
    Stage(memory::AFTER_INLINING),
    pass("slots",                   OPTIMISED, Module(opt::forward_slots)),
];

#[rustfmt::skip]
pub const CALLS_AFTER_LOOPS: &[Row] = &[
];
