//! The one table of passes, from the first SSA form to finished instructions.

use std::panic::{AssertUnwindSafe, catch_unwind};

use rayon::prelude::*;

use crate::ir::{Function, Globals, Module, print, verify};
use crate::opt;
use crate::options::{Level, Options};
use crate::thumb::Procedure;

/// What a pass over one procedure may read.
pub struct Context<'a> {
    pub globals: &'a Globals,
    pub options: &'a Options,
}

enum Step {
    Module(fn(&mut Module, &Options)),
    /// Runs on all procedures in parallel.
    Function(fn(&mut Function, &Context)),
}

struct Pass {
    name: &'static str,
    levels: &'static [Level],
    step: Step,
}

const ALWAYS: &[Level] = &[Level::O0, Level::O1, Level::O2, Level::O3, Level::Os];

const fn module_pass(name: &'static str, levels: &'static [Level], run: fn(&mut Module, &Options)) -> Pass {
    Pass { name, levels, step: Step::Module(run) }
}

const fn function_pass(name: &'static str, levels: &'static [Level], run: fn(&mut Function, &Context)) -> Pass {
    Pass { name, levels, step: Step::Function(run) }
}

const PASSES: &[Pass] = &[
    module_pass("lower", ALWAYS, |_, _| {}),
    module_pass("prune", ALWAYS, opt::prune),
    function_pass("keep-variables", &[Level::O0], |function, _| crate::debug::keep_variables_alive(function)),
    module_pass("fixed-stacks", ALWAYS, crate::runtime::fix_stacks),

    // The explicit stack.
    module_pass("ssa", ALWAYS, |_, _| {}),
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
    /// In the order of `Module::functions`, which is left as it was before instruction selection.
    Code(Vec<Procedure>),
    /// The program after the pass that was asked for.
    Listing(String),
}

/// The names that `--emit` takes. Where a pass runs several times, its name stands for the last.
pub fn pass_names() -> Vec<&'static str> {
    let mut names: Vec<&str> = Vec::new();
    for pass in PASSES {
        names.retain(|&name| name != pass.name);
        names.push(pass.name);
    }
    names
}

pub fn compile(module: &mut Module, options: &Options, emit_after: Option<&str>) -> Result<Outcome, InternalError> {
    let last = PASSES.iter().rposition(|pass| Some(pass.name) == emit_after);
    for (index, pass) in PASSES.iter().enumerate() {
        if pass.levels.contains(&options.level) {
            run(pass, module, options)?;
        }
        if last == Some(index) {
            return Ok(Outcome::Listing(print::module(module)));
        }
    }
    Ok(Outcome::Code(Vec::new()))
}

fn run(pass: &Pass, module: &mut Module, options: &Options) -> Result<(), InternalError> {
    if let Step::Module(step) = pass.step {
        guarded(pass.name, None, || Ok(step(module, options)))?;
    }
    let context = Context { globals: &module.globals, options };
    let outcomes = module.functions.par_iter_mut().map(|function| {
        guarded(pass.name, Some(&function.name.clone()), || {
            if let Step::Function(step) = pass.step {
                step(function, &context);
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
