//! What the unit tests of the passes share: a module from source text, and the module after a pass.

use super::{PASSES, Plan};
use crate::base::diagnostic::Diagnostics;
use crate::base::source::SourceMap;
use crate::front::lower;
use crate::front::syntax::{self, Input, ParseOptions};
use crate::ir::Module;
use crate::options::{Level, Options, Product};
use crate::pipeline;
use crate::target::{Cpu, FloatAbi, Fpu, Target};

pub fn options(level: Level) -> Options {
    let target = Target { cpu: Cpu::M4, float_abi: FloatAbi::Soft, fpu: Fpu::None };
    Options {
        product: Product::Object,
        target,
        level,
        effort: 100,
        seed: 0,
        entry_stack: 1024,
        wipe_allowance: 256,
        verify: true,
    }
}

pub fn lowered(input: Input) -> Module {
    try_lowering(input).unwrap_or_else(|diagnostics| panic!("{diagnostics:?}"))
}

/// Without the runtime's sources, so calls of the runtime are external.
pub fn try_lowering(input: Input) -> Result<Module, Diagnostics> {
    let (mut sources, mut diagnostics) = (SourceMap::default(), Diagnostics::default());
    let program = [syntax::parse_file(input, &ParseOptions::default(), &mut sources, &mut diagnostics)];
    let lowered =
        lower::lower_program(&program, &Default::default(), &options(Level::O0), &mut sources, &mut diagnostics);
    lowered.map(|lowered| lowered.module).ok_or(diagnostics)
}

pub fn after(pass: &str, module: &Module, level: Level) -> Module {
    let mut module = module.clone();
    pipeline::listing(&mut module, &options(level), pass).unwrap_or_else(|error| panic!("{error}"));
    module
}

/// Runs only these rows of the table, in the table's order and with the clean-ups of their groups.
pub fn run_only(passes: &[&str], module: &mut Module, level: Level) -> Result<(), String> {
    let mut plan = Plan::new(None, level);
    if let Some(name) = passes.iter().find(|&name| !plan.names.contains(name)) {
        return Err(format!("{level:?} has no pass `{name}`"));
    }
    plan.names.retain(|name| passes.contains(name));
    plan.run_on_module(PASSES, module, &options(level)).map_err(|error| error.to_string())
}
