use super::*;
use crate::backend::{far_branches, outline};

#[rustfmt::skip]
pub const PHYSICAL: &[Row] = &[
    // Physical registers.
    machine("rewrite-registers",    ALWAYS,    Substitute(finish::rewrite_registers)),
    machine("repeated-spills",      OPTIMISED, Physical(finish::drop_repeated_spills)),
    // Before the frame, since it may take a register that must be saved.
    machine("hot-bit-tests",        FASTEST,   Physical(finish::shorten_hot_bit_tests)),
    machine("machine-frame",        ALWAYS,    Physical(finish::make_frame)),
    machine("empty-blocks",         ALWAYS,    Physical(finish::skip_empty_blocks)),
    machine("propagate",            THOROUGH,  Physical(finish::propagate)),
    machine("rename",               THOROUGH,  Physical(finish::rename_registers)),
    machine("empty-blocks-2",       THOROUGH,  Physical(finish::skip_empty_blocks)),
    machine("edge-moves",           FOR_SPEED, Physical(finish::hoist_edge_moves)),
    // For size, a step of a pointer is best left to a list of registers.
    machine("merge-lists",          &[Os],     Physical(finish::merge_accesses)),
    machine("write-back",           OPTIMISED, Physical(finish::fold_steps)),
    machine("bit-tests",            OPTIMISED, Physical(finish::shorten_bit_tests)),
    machine("narrow-forms",         THOROUGH,  Physical(finish::choose_narrow_forms)),
    machine("group-loads",          FOR_SPEED, Physical(finish::group_loads)),
    machine("merge-accesses",       FOR_SPEED, Physical(finish::merge_accesses)),
    machine("tail-merge",           &[Os],     Physical(finish::merge_tails)),
    machine("predicate",            OPTIMISED, Physical(finish::predicate)),
    machine("join-it-blocks",       OPTIMISED, Physical(finish::join_it_blocks)),
    machine("block-layout",         ALWAYS,    Physical(finish::lay_out)),
    machine("jumping-arms",         &[Os],     Physical(finish::hoist_jumping_arms)),
    machine("block-layout-2",       &[Os],     Physical(finish::lay_out)),
    machine("tail-duplicate",       FOR_SPEED, Physical(finish::duplicate_tails)),
    // Last, since it lets the flags outlive a block.
    machine("repeated-compares",    THOROUGH,  Physical(finish::drop_repeated_compares)),
    machine("finish",               ALWAYS,    Emit(finish::emit)),
];

#[rustfmt::skip]
pub const FINISHED: &[Row] = &[
    pass("outline",                 &[Os],     Finished(outline::outline)),
    pass("far-branches",            &[Os],     Finished(far_branches::shorten_far_branches)),
];
