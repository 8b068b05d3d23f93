//! Runs the table of passes, from the first SSA form to finished code.

mod fault;
#[cfg(test)]
mod file_tests;
mod machine;
mod passes;
mod table;
#[cfg(test)]
pub mod testing;

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use self::fault::Result;
pub use self::fault::{InternalError, caught, guarded};
use self::passes::{FORMER_NAMES, PASSES};
use self::table::{Pass, PassKind, Row, flatten};
use crate::backend::code::Procedure;
use crate::backend::constant_time::Leak;
use crate::backend::listing;
use crate::backend::module_info::ModuleInfo;
use crate::ir::{Context, Function, Module, print, verify};
use crate::options::{Level, Options};

/// Each round of a `Row::Repeat` can uncover more, but rarely after these.
const MOST_ROUNDS: usize = 4;

/// The passes that `--emit` can show, in order, each with its former names.
pub fn pass_names() -> impl Iterator<Item = (&'static str, Vec<&'static str>)> {
    let former = |name| FORMER_NAMES.iter().filter(|&&(_, now)| now == name).map(|&(former, _)| former).collect();
    flatten(PASSES).into_iter().filter(|pass| !pass.kind.is_check()).map(move |pass| (pass.name, former(pass.name)))
}

/// Gives the code of `Module::functions`, which are left as they were before instruction selection, and then the stubs.
pub fn compile(module: &mut Module, options: &Options) -> Result<Vec<Procedure>> {
    let plan = Plan::new(None, options.level);
    plan.run_on_module(PASSES, module, options)?;
    plan.generate_code(module, options)
}

/// Gives the program as it is after a pass, or would be if the level ran that pass.
pub fn listing(module: &mut Module, options: &Options, name: &str) -> Result<String> {
    let name = FORMER_NAMES.iter().find(|&&(former, _)| former == name).map_or(name, |&(_, now)| now);
    let plan = Plan::new(Some(name), options.level);
    plan.run_on_module(PASSES, module, options)?;
    match plan.last.kind {
        PassKind::Module(_) | PassKind::Function(_) | PassKind::Rewrite(_) | PassKind::Check(_) => {
            Ok(print::module(module))
        }
        PassKind::Machine(_) => {
            // A caller needs to know which registers its leaves destroy, and only their finished code shows that.
            let mut info = ModuleInfo::new(module, options);
            let (passes, count) = (Plan::new(None, options.level).machine_passes(), plan.machine_passes().len());
            machine::compile(&passes, module, &mut info)?;
            module.functions.iter().map(|function| machine::listing(&passes, count, function, &info)).collect()
        }
        PassKind::Finished(_) | PassKind::CheckFinished(_) => {
            let procedures = plan.generate_code(module, options)?;
            let text = |code: &Procedure| format!("{}:\n{}\n", code.name, listing::finished(code, &module.globals));
            Ok(procedures.iter().map(text).collect())
        }
    }
}

/// The passes that one compilation runs.
struct Plan {
    passes: Vec<&'static Pass>,
    names: FxHashSet<&'static str>,
    last: &'static Pass,
}

impl Plan {
    fn new(last: Option<&str>, level: Level) -> Self {
        let mut passes = flatten(PASSES);
        if let Some(name) = last {
            passes.truncate(1 + passes.iter().position(|pass| pass.name == name).expect("there is such a pass"));
        }
        let last = passes[passes.len() - 1];
        passes.retain(|pass| pass.levels.contains(&level));
        Self { names: passes.iter().map(|pass| pass.name).collect(), passes, last }
    }

    /// Runs the rows that work on the SSA form.
    fn run_on_module(&self, rows: &'static [Row], module: &mut Module, options: &Options) -> Result<()> {
        let is_planned = |pass: &&Pass| self.names.contains(pass.name);
        for row in rows.iter().filter(|&row| flatten(std::slice::from_ref(row)).iter().any(is_planned)) {
            match *row {
                Row::Pass(Pass { kind: PassKind::Machine(_), .. }) => break,
                Row::RuntimeAlone(rows) => {
                    let (runtime, program): (Vec<_>, Vec<_>) =
                        std::mem::take(&mut module.functions).into_iter().partition(|own| own.attributes.runtime);
                    module.functions = runtime;
                    // What only the program mentions must not look dead meanwhile.
                    let mut held: Vec<_> =
                        program.iter().flat_map(|own| own.references().symbols().collect::<Vec<_>>()).collect();
                    held.retain(|&symbol| !std::mem::replace(&mut module.globals.symbols[symbol].exported, true));
                    self.run_on_module(rows, module, &Options { level: Level::O1, ..options.clone() })?;
                    held.into_iter().for_each(|symbol| module.globals.symbols[symbol].exported = false);
                    module.functions.splice(..0, program);
                    continue;
                }
                Row::Pass(Pass { name, kind: PassKind::Module(run), .. }) => {
                    // It may change signatures, and with them what is known of calls.
                    module.globals.memory = Default::default();
                    caught(name, None, || run(module, options))?
                }
                _ => {}
            }
            let context = Context { globals: &module.globals, options };
            let outcomes: Vec<_> =
                module.functions.par_iter_mut().map(|function| self.run_on_function(row, function, &context)).collect();
            // The first failure in the module's order, whichever thread met one first.
            outcomes.into_iter().try_for_each(|outcome| outcome.map(drop))?;
        }
        Ok(())
    }

    /// Gives whether a rewrite changed the procedure.
    fn run_on_function(&self, row: &'static Row, function: &mut Function, context: &Context) -> Result<bool> {
        // A fault in a clean-up goes under the name of the pass that it follows.
        let clean_after = |row: &'static Row, clean, function: &mut Function| {
            let last = flatten(std::slice::from_ref(row)).pop().expect("a group has a pass");
            run_pass(last.name, PassKind::Function(clean), function, context)
        };
        let mut changed = false;
        match *row {
            Row::Pass(Pass { name, .. }) if !self.names.contains(name) => {}
            Row::Pass(Pass { name, kind, .. }) => changed = run_pass(name, kind, function, context)?,
            Row::Then(clean, rows) => {
                for row in rows {
                    changed |= self.run_on_function(row, function, context)?;
                }
                if changed {
                    clean_after(row, clean, function)?;
                }
            }
            Row::Repeat(clean, rows) => {
                for row in rows.iter().cycle().take(MOST_ROUNDS * rows.len()) {
                    if !self.run_on_function(row, function, context)? {
                        break;
                    }
                    clean_after(row, clean, function)?;
                    changed = true;
                }
            }
            Row::RuntimeAlone(_) => unreachable!("only the table itself has such rows"),
        }
        Ok(changed)
    }

    fn machine_passes(&self) -> Vec<(&'static str, machine::MachinePass)> {
        let kind = |pass: &&Pass| if let PassKind::Machine(kind) = pass.kind { Some((pass.name, kind)) } else { None };
        self.passes.iter().filter_map(kind).collect()
    }

    fn generate_code(&self, module: &mut Module, options: &Options) -> Result<Vec<Procedure>> {
        let mut procedures = machine::compile(&self.machine_passes(), module, &mut ModuleInfo::new(module, options))?;
        for &&Pass { name, kind, .. } in &self.passes {
            match kind {
                PassKind::Finished(run) => caught(name, None, || run(&mut procedures, module, options))?,
                PassKind::CheckFinished(check) => {
                    let outcome = caught(name, None, || check(&procedures[..module.functions.len()], options))?;
                    let Err(Leak { procedure, sink }) = outcome else { continue };
                    return Err(InternalError { pass: name, procedure: Some(procedure), message: sink.to_string() });
                }
                _ => {}
            }
        }
        Ok(procedures)
    }
}

/// Runs a pass on one procedure, and verifies what it leaves. Of a module pass, only the latter remains to be done.
fn run_pass(name: &'static str, kind: PassKind, function: &mut Function, context: &Context) -> Result<bool> {
    guarded(name, Some(&function.name.clone()), || {
        let mut changed = false;
        match kind {
            PassKind::Check(check) => return check(function, context).map(|()| false),
            PassKind::Function(run) => run(function, context),
            PassKind::Rewrite(run) => changed = run(function, context),
            _ => {}
        }
        if context.options.verify {
            verify::function(function, context.globals)?;
        }
        Ok(changed)
    })
}

#[test]
fn each_name_stands_for_one_pass() {
    let mut names: Vec<&str> = flatten(PASSES).iter().map(|pass| pass.name).collect();
    names.extend(FORMER_NAMES.iter().map(|&(former, _)| former));
    names.sort();
    assert_eq!(names.windows(2).find(|pair| pair[0] == pair[1]), None);
    assert_eq!(pass_names().flat_map(|(_, former)| former).count(), FORMER_NAMES.len());
}
