//! Takes procedures through the machine passes, leaves before their callers.

use rayon::prelude::*;

use super::fault::{Result, guarded};
use crate::backend::code::Procedure;
use crate::backend::finish::{self, Code};
use crate::backend::module_info::ModuleInfo;
use crate::backend::regalloc::Allocation;
use crate::backend::sched::Judge;
use crate::backend::{listing, mir};
use crate::ir::{self, Module};
use crate::options::Level;

/// A machine pass, by the stage that it takes and the stage that it gives.
#[derive(Clone, Copy)]
pub enum MachinePass {
    Select(fn(&ir::Function, &ModuleInfo) -> mir::Function),
    Virtual(fn(&mut mir::Function)),
    /// May ask what the later passes would make of a schedule.
    Schedule(fn(&mut mir::Function, &ir::Function, &ModuleInfo, &Judge)),
    /// Takes the procedure before and after.
    CheckSchedule(fn(&mir::Function, &mir::Function) -> Result<(), String>),
    Assign(fn(&mir::Function, Level) -> Allocation),
    Reassign(fn(&mir::Function, &mut Allocation, Level)),
    CheckAllocation(fn(&mir::Function, &Allocation) -> Result<(), String>),
    Substitute(for<'a> fn(&mir::Function, &Allocation, &'a ir::Function, &'a ModuleInfo<'a>) -> Code<'a>),
    Physical(fn(&mut Code)),
    Emit(fn(Code) -> Procedure),
}

enum Stage<'a> {
    Source,
    Virtual(mir::Function),
    Scheduled { before: mir::Function, after: mir::Function },
    Allocated(mir::Function, Allocation),
    Physical(Code<'a>),
    Finished(Procedure),
}

pub type MachinePasses = [(&'static str, MachinePass)];

/// Gives the code of `Module::functions`, in their order, and notes in `info` what it shows of them.
pub fn compile(passes: &MachinePasses, module: &Module, info: &mut ModuleInfo) -> Result<Vec<Procedure>> {
    let mut procedures: Vec<Option<Procedure>> = vec![None; module.functions.len()];
    let mut waiting: Vec<usize> = (0..procedures.len()).collect();
    while !waiting.is_empty() {
        let ready: Vec<usize>;
        (ready, waiting) = waiting.into_par_iter().partition(|&at| info.is_ready_for(&module.functions[at]));
        let finish = |&at: &usize| match run(Stage::Source, passes, passes.len(), &module.functions[at], info)? {
            Stage::Finished(procedure) => Ok(procedure),
            _ => unreachable!("the last machine pass gives finished code"),
        };
        let finished: Vec<Result<Procedure>> = ready.par_iter().map(finish).collect();
        for (at, procedure) in ready.into_iter().zip(finished) {
            info.note(procedures[at].insert(procedure?));
        }
    }
    Ok(procedures.into_iter().flatten().collect())
}

/// One procedure after the first `count` passes.
pub fn listing(passes: &MachinePasses, count: usize, source: &ir::Function, info: &ModuleInfo) -> Result<String> {
    let globals = info.globals;
    let body = match run(Stage::Source, passes, count, source, info)? {
        Stage::Source => String::new(),
        Stage::Virtual(function) | Stage::Scheduled { after: function, .. } => listing::selected(&function, globals),
        Stage::Allocated(function, allocation) => listing::allocated(&function, &allocation, globals),
        Stage::Physical(code) => listing::physical(&code, globals),
        Stage::Finished(procedure) => listing::finished(&procedure, globals),
    };
    Ok(format!("{}:\n{body}\n", source.name))
}

/// Runs the first `count` passes.
fn run<'a>(
    start: Stage<'a>,
    passes: &MachinePasses,
    count: usize,
    source: &'a ir::Function,
    info: &'a ModuleInfo,
) -> Result<Stage<'a>> {
    (0..count).try_fold(start, |stage, at| {
        let ((name, kind), later) = (passes[at], &passes[at + 1..]);
        guarded(name, Some(&source.name), || stage.after(kind, later, source, info))
    })
}

/// The cycles of a scheduled procedure, once the later passes have laid it out.
fn judge(
    function: &mir::Function,
    later: &MachinePasses,
    source: &ir::Function,
    info: &ModuleInfo,
) -> Option<finish::Cycles> {
    use MachinePass::{CheckAllocation, CheckSchedule, Emit};
    let is_needed = |(_, kind): &(&str, MachinePass)| !matches!(kind, CheckSchedule(_) | CheckAllocation(_) | Emit(_));
    let passes: Vec<_> = later.iter().copied().filter(is_needed).collect();
    let Ok(Stage::Physical(code)) = run(Stage::Virtual(function.clone()), &passes, passes.len(), source, info) else {
        return None;
    };
    Some(finish::cycles(&code))
}

impl<'a> Stage<'a> {
    fn after(
        mut self,
        kind: MachinePass,
        later: &MachinePasses,
        source: &'a ir::Function,
        info: &'a ModuleInfo,
    ) -> Result<Self, String> {
        use MachinePass::*;
        let level = info.options.level;
        // A pass either changes a stage where it is, or makes the next from it.
        match (kind, &mut self) {
            (Virtual(run), Stage::Virtual(function)) => run(function),
            (Reassign(run), Stage::Allocated(function, allocation)) => run(function, allocation, level),
            (CheckAllocation(check), Stage::Allocated(function, allocation)) => check(function, allocation)?,
            (Physical(run), Stage::Physical(code)) => run(code),
            _ => {
                self = match (kind, self) {
                    (Select(run), Stage::Source) => Stage::Virtual(run(source, info)),
                    (Schedule(run), Stage::Virtual(before)) => {
                        let mut after = before.clone();
                        run(&mut after, source, info, &|scheduled| judge(scheduled, later, source, info));
                        Stage::Scheduled { before, after }
                    }
                    (CheckSchedule(check), Stage::Scheduled { before, after }) => {
                        check(&before, &after)?;
                        Stage::Virtual(after)
                    }
                    (Assign(run), Stage::Virtual(function)) => {
                        let allocation = run(&function, level);
                        Stage::Allocated(function, allocation)
                    }
                    (Substitute(run), Stage::Allocated(function, allocation)) => {
                        Stage::Physical(run(&function, &allocation, source, info))
                    }
                    (Emit(run), Stage::Physical(code)) => Stage::Finished(run(code)),
                    _ => return Err("the machine passes are out of order".into()),
                }
            }
        }
        Ok(self)
    }
}
