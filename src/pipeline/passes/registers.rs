use super::*;

#[rustfmt::skip]
pub const REGISTERS: &[Row] = &[
    machine("schedule",             OPTIMISED, Schedule(sched::schedule)),
    machine("check-schedule",       OPTIMISED, CheckSchedule(sched::check)),
    machine("assign-registers",     ALWAYS,    Assign(regalloc::assign)),
    machine("pack-slots",           ALWAYS,    Reassign(regalloc::pack_slots)),
    machine("coalesce",             OPTIMISED, Reassign(regalloc::coalesce)),
    machine("sequence-moves",       ALWAYS,    Reassign(regalloc::sequence_moves)),
    machine("check-allocation",     ALWAYS,    CheckAllocation(regalloc::check)),
];
