use super::*;

#[rustfmt::skip]
pub const PHYSICAL: &[Row] = &[
    // Physical registers.
    machine("rewrite-registers",    ALWAYS,    Substitute(finish::rewrite_registers)),
    machine("repeated-spills",      OPTIMISED, Physical(finish::drop_repeated_spills)),
    // Before the frame, since it may take a register that must be saved.
    machine("hot-bit-tests",        FASTEST,   Physical(finish::shorten_hot_bit_tests)),
    machine("machine-frame",        ALWAYS,    Physical(finish::make_frame)),
    machine("empty-blocks",         ALWAYS,    Physical(finish::skip_empty_blocks)),
    machine("edge-moves",           OPTIMISED, Physical(finish::hoist_edge_moves)),
    machine("write-back",           OPTIMISED, Physical(finish::fold_steps)),
    machine("bit-tests",            OPTIMISED, Physical(finish::shorten_bit_tests)),
    machine("group-loads",          FOR_SPEED, Physical(finish::group_loads)),
    machine("merge-accesses",       OPTIMISED, Physical(finish::merge_accesses)),
    machine("predicate",            OPTIMISED, Physical(finish::predicate)),
    machine("join-it-blocks",       OPTIMISED, Physical(finish::join_it_blocks)),
    machine("tail-merge",           &[Os],     Physical(finish::merge_tails)),
    machine("empty-blocks-2",       &[Os],     Physical(finish::skip_empty_blocks)),
    machine("block-layout",         ALWAYS,    Physical(finish::lay_out)),
    machine("tail-duplicate",       FOR_SPEED, Physical(finish::duplicate_tails)),
    machine("finish",               ALWAYS,    Emit(finish::emit)),
];

#[rustfmt::skip]
pub const FINISHED: &[Row] = &[
];
