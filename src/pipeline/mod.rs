//! The one table of passes, from the first SSA form to finished instructions.

#[cfg(test)]
pub mod testing;

use std::panic::{AssertUnwindSafe, catch_unwind};

use rayon::prelude::*;

use crate::backend::code::Procedure;
use crate::backend::{self, Program, Stage, constant_time, wipe};
use crate::ir::{Context, Function, Module, print, verify};
use crate::middle::{self, opt, stack};
use crate::object::link;
use crate::options::{Level, Options};

type MachineStep = fn(Stage, &Function, &Program) -> backend::Outcome;

enum Step {
    Module(fn(&mut Module, &Options)),
    /// Runs on all procedures in parallel.
    Function(fn(&mut Function, &Context)),
    /// The same, for a check that changes nothing and so has no listing.
    Check(fn(&Function, &Context) -> Result<(), String>),
    /// These come last. Each procedure goes through them all, once the leaves that it calls have.
    Machine(MachineStep),
}

struct Pass {
    name: &'static str,
    levels: &'static [Level],
    step: Step,
}

const ALWAYS: &[Level] = &[Level::O0, Level::O1, Level::O2, Level::O3, Level::Os];
const OPTIMISED: &[Level] = &[Level::O1, Level::O2, Level::O3, Level::Os];
const THOROUGH: &[Level] = &[Level::O2, Level::O3, Level::Os];

const fn module_pass(name: &'static str, levels: &'static [Level], run: fn(&mut Module, &Options)) -> Pass {
    Pass { name, levels, step: Step::Module(run) }
}

const fn function_pass(name: &'static str, levels: &'static [Level], run: fn(&mut Function, &Context)) -> Pass {
    Pass { name, levels, step: Step::Function(run) }
}

const fn check(name: &'static str, run: fn(&Function, &Context) -> Result<(), String>) -> Pass {
    Pass { name, levels: ALWAYS, step: Step::Check(run) }
}

const fn machine_pass(name: &'static str, levels: &'static [Level], run: MachineStep) -> Pass {
    Pass { name, levels, step: Step::Machine(run) }
}

const PASSES: &[Pass] = &[
    module_pass("lower", ALWAYS, |_, _| {}),
    module_pass("prune", ALWAYS, opt::prune),
    check("check-layouts", stack::check_layouts),
    module_pass("find-secrets", ALWAYS, |module, _| middle::secrets::mark_procedures(module)),
    module_pass("find-wipes", ALWAYS, |module, _| wipe::mark_entries(module)),
    // Before anything rewrites addresses.
    function_pass("claims", ALWAYS, stack::settle_claims),
    function_pass("keep-variables", &[Level::O0], |function, _| middle::keep_alive::keep_variables_alive(function)),
    module_pass("fixed-stacks", ALWAYS, middle::fixed_stacks::fix_stacks),
    module_pass("optimise-runtime", &[Level::O0], opt::optimise_alone),
    module_pass("unbind", OPTIMISED, opt::unbind),
    function_pass("clean", OPTIMISED, opt::thread_jumps),
    module_pass("prune", OPTIMISED, opt::prune),
    module_pass("inline", OPTIMISED, opt::inline),
    module_pass("prune", OPTIMISED, opt::prune),
    // Once inlining has shown which operands are addresses, and before any pass regroups sums.
    function_pass("distances", OPTIMISED, stack::pin_distances),
    module_pass("arguments", THOROUGH, opt::propagate_arguments),
    module_pass("slots", OPTIMISED, opt::forward_slots),
    function_pass("thread", THOROUGH, opt::thread_jumps),
    function_pass("if-convert", OPTIMISED, opt::convert_branches),
    function_pass("rotate", OPTIMISED, opt::rotate_loops),
    function_pass("unroll", THOROUGH, opt::unroll_fully),
    function_pass("hoist", OPTIMISED, opt::hoist_invariants),
    function_pass("cells", THOROUGH, opt::promote_cells),
    function_pass("induction", THOROUGH, opt::step_variables),
    function_pass("unroll-partly", &[Level::O2, Level::O3], opt::unroll_partly),
    // The copies of a state machine's turn lead straight into one another's arms.
    function_pass("thread", &[Level::O3], opt::thread_jumps),
    function_pass("polish", OPTIMISED, opt::polish),
    module_pass("prune", OPTIMISED, opt::prune),
    // After the last pass that makes a selection.
    module_pass("secret-selections", ALWAYS, |module, _| middle::secrets::find_secret_selections(module)),
    // The explicit stack.
    module_pass("leaves", ALWAYS, stack::find_leaves),
    // From here on every call that passes Sp is an xcall.
    function_pass("ssa", ALWAYS, stack::make_frames),
    check("check-maps", stack::check_maps),
    module_pass("bounds", ALWAYS, stack::find_bounds),
    module_pass("checks", ALWAYS, stack::place_checks),
    // The back end.
    function_pass("split-edges", ALWAYS, |function, _| function.split_critical_edges()),
    machine_pass("select", ALWAYS, backend::select),
    machine_pass("schedule", &[Level::O1, Level::O2, Level::O3, Level::Os], backend::schedule),
    machine_pass("allocate", ALWAYS, backend::allocate),
    machine_pass("finish", ALWAYS, backend::finish),
];

/// A fault of the compiler's own.
#[derive(Debug)]
pub struct InternalError {
    pub pass: &'static str,
    pub procedure: Option<String>,
    pub message: String,
}

impl std::fmt::Display for InternalError {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "in the pass `{}`", self.pass)?;
        if let Some(procedure) = &self.procedure {
            write!(out, ", on the procedure `{procedure}`")?;
        }
        write!(out, ": {}", self.message)
    }
}

pub enum Outcome {
    /// In the order of `Module::functions`, which is left as it was before instruction selection; then the stubs.
    Code(Vec<Procedure>),
    /// The program after the pass that was asked for.
    Listing(String),
}

/// The names that `--emit` takes. Where a pass runs several times, its name stands for the last.
pub fn pass_names() -> Vec<&'static str> {
    let mut names: Vec<&str> = Vec::new();
    for pass in PASSES.iter().filter(|pass| !matches!(pass.step, Step::Check(_))) {
        names.retain(|&name| name != pass.name);
        names.push(pass.name);
    }
    names
}

pub fn compile(module: &mut Module, options: &Options, emit_after: Option<&str>) -> Result<Outcome, InternalError> {
    let last = PASSES.iter().rposition(|pass| Some(pass.name) == emit_after);
    let wanted = &PASSES[..last.map_or(PASSES.len(), |last| last + 1)];
    let (middle, machine) = wanted.split_at(wanted.partition_point(|pass| !matches!(pass.step, Step::Machine(_))));
    for pass in middle.iter().filter(|pass| pass.levels.contains(&options.level)) {
        run(pass, module, options)?;
    }
    if machine.is_empty() {
        return Ok(Outcome::Listing(print::module(module)));
    }
    let stages = run_back_end(machine.len(), module, options)?;
    if last.is_some() {
        let listings =
            module.functions.iter().zip(stages).map(|(function, stage)| format!("{}:\n{stage}\n", function.name));
        return Ok(Outcome::Listing(listings.collect()));
    }
    let mut procedures: Vec<Procedure> = stages.into_iter().filter_map(Stage::into_procedure).collect();
    procedures.extend(backend::stubs::stubs(&mut module.globals, options.product));
    guarded("wipe", None, || {
        wipe::add_wipes(&mut procedures, module, &link::indirect_jumpers(&module.functions), options);
        Ok(())
    })?;
    if let Err(leak) = guarded("secrecy", None, || {
        Ok(constant_time::check(&procedures[..module.functions.len()], options.target.cpu))
    })? {
        return Err(InternalError { pass: "secrecy", message: leak.sink.to_string(), procedure: Some(leak.procedure) });
    }
    Ok(Outcome::Code(procedures))
}

/// Gives each procedure as it is after the first `count` machine passes. Leaves go through them all regardless, since
/// their callers need to know which registers they destroy.
fn run_back_end(count: usize, module: &Module, options: &Options) -> Result<Vec<Stage>, InternalError> {
    let passes: Vec<&Pass> = PASSES.iter().filter(|pass| matches!(pass.step, Step::Machine(_))).collect();
    let through = |count: usize, function: &Function, program: &Program| {
        passes[..count].iter().try_fold(Stage::Source, |stage, pass| match pass.step {
            Step::Machine(step) if pass.levels.contains(&options.level) => {
                guarded(pass.name, Some(&function.name), || step(stage, function, program))
            }
            _ => Ok(stage),
        })
    };
    let mut program = Program::new(module, options);
    let mut stages: Vec<Stage> = module.functions.iter().map(|_| Stage::Source).collect();
    let mut waiting: Vec<usize> = (0..stages.len()).collect();
    while !waiting.is_empty() {
        let ready: Vec<usize>;
        (ready, waiting) = waiting.into_par_iter().partition(|&at| program.is_ready_for(&module.functions[at]));
        let finished: Vec<_> =
            ready.par_iter().map(|&at| through(passes.len(), &module.functions[at], &program)).collect();
        for (at, stage) in ready.into_iter().zip(finished) {
            stages[at] = stage?;
            program.note(&stages[at]);
        }
    }
    if count < passes.len() {
        return module.functions.iter().map(|function| through(count, function, &program)).collect();
    }
    Ok(stages)
}

fn run(pass: &Pass, module: &mut Module, options: &Options) -> Result<(), InternalError> {
    if let Step::Module(step) = pass.step {
        guarded(pass.name, None, || {
            step(module, options);
            Ok(())
        })?;
    }
    let context = Context { globals: &module.globals, options };
    let outcomes = module.functions.par_iter_mut().map(|function| {
        guarded(pass.name, Some(&function.name.clone()), || {
            match pass.step {
                Step::Function(step) => step(function, &context),
                Step::Check(check) => return check(function, &context),
                Step::Module(_) | Step::Machine(_) => {}
            }
            if options.verify { verify::function(function, context.globals) } else { Ok(()) }
        })
    });
    // The first failure in the module's order, whichever thread met one first.
    outcomes.collect::<Vec<_>>().into_iter().collect()
}

/// Runs a step, and turns its failure or its panic into an error that says where.
pub fn guarded<T>(
    pass: &'static str,
    procedure: Option<&str>,
    step: impl FnOnce() -> Result<T, String>,
) -> Result<T, InternalError> {
    let outcome = catch_unwind(AssertUnwindSafe(step)).unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        Err(text.unwrap_or("it panicked").to_owned())
    });
    outcome.map_err(|message| InternalError { pass, procedure: procedure.map(str::to_owned), message })
}
