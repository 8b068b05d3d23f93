//! Takes procedures through the machine passes, leaves before their callers.

use rayon::prelude::*;

use super::fault::{InternalError, guarded};
use crate::backend::code::Procedure;
use crate::backend::finish::Code;
use crate::backend::module_info::ModuleInfo;
use crate::backend::regalloc::Allocation;
use crate::backend::{listing, mir};
use crate::ir::{self, Module};
use crate::options::{Level, Options};

/// A machine pass, by the stage that it takes and the stage that it gives.
#[derive(Clone, Copy)]
pub enum MachinePass {
    Select(fn(&ir::Function, &ModuleInfo) -> mir::Function),
    Virtual(fn(&mut mir::Function)),
    Schedule(fn(&mut mir::Function, &ir::Function, &ModuleInfo)),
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

/// Gives the code of `Module::functions`, in their order, and what it has shown of them.
pub fn compile<'a>(
    passes: &MachinePasses,
    module: &'a Module,
    options: &'a Options,
) -> Result<(Vec<Procedure>, ModuleInfo<'a>), InternalError> {
    let mut info = ModuleInfo::new(module, options);
    let mut procedures: Vec<Option<Procedure>> = vec![None; module.functions.len()];
    let mut waiting: Vec<usize> = (0..procedures.len()).collect();
    while !waiting.is_empty() {
        let ready: Vec<usize>;
        (ready, waiting) = waiting.into_par_iter().partition(|&at| info.is_ready_for(&module.functions[at]));
        let finish = |&at: &usize| match run(passes, &module.functions[at], &info)? {
            Stage::Finished(procedure) => Ok(procedure),
            _ => unreachable!("the last machine pass gives finished code"),
        };
        let finished: Vec<Result<Procedure, InternalError>> = ready.par_iter().map(finish).collect();
        for (at, procedure) in ready.into_iter().zip(finished) {
            info.note(procedures[at].insert(procedure?));
        }
    }
    Ok((procedures.into_iter().flatten().collect(), info))
}

/// One procedure after these passes.
pub fn listing(passes: &MachinePasses, source: &ir::Function, info: &ModuleInfo) -> Result<String, InternalError> {
    let body = match run(passes, source, info)? {
        Stage::Source => String::new(),
        Stage::Virtual(function) | Stage::Scheduled { after: function, .. } => {
            listing::selected(&function, info.globals)
        }
        Stage::Allocated(function, allocation) => listing::allocated(&function, &allocation, info.globals),
        Stage::Physical(code) => listing::physical(&code, info.globals),
        Stage::Finished(procedure) => listing::finished(&procedure, info.globals),
    };
    Ok(format!("{}:\n{body}\n", source.name))
}

fn run<'a>(
    passes: &MachinePasses,
    source: &'a ir::Function,
    info: &'a ModuleInfo<'a>,
) -> Result<Stage<'a>, InternalError> {
    passes.iter().try_fold(Stage::Source, |stage, &(name, kind)| {
        guarded(name, Some(&source.name), || advance(kind, stage, source, info))
    })
}

fn advance<'a>(
    kind: MachinePass,
    mut stage: Stage<'a>,
    source: &'a ir::Function,
    info: &'a ModuleInfo<'a>,
) -> Result<Stage<'a>, String> {
    use MachinePass::*;
    let level = info.options.level;
    // A pass either changes a stage where it is, or makes the next from it.
    match (kind, &mut stage) {
        (Virtual(run), Stage::Virtual(function)) => run(function),
        (Reassign(run), Stage::Allocated(function, allocation)) => run(function, allocation, level),
        (CheckAllocation(check), Stage::Allocated(function, allocation)) => check(function, allocation)?,
        (Physical(run), Stage::Physical(code)) => run(code),
        _ => {
            stage = match (kind, stage) {
                (Select(run), Stage::Source) => Stage::Virtual(run(source, info)),
                (Schedule(run), Stage::Virtual(before)) => {
                    let mut after = before.clone();
                    run(&mut after, source, info);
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
    Ok(stage)
}
