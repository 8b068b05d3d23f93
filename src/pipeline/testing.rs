//! What the unit tests of the passes share: test files, instructions, and modules before and after a pass.

use std::path::{Path, PathBuf};

use super::{PASSES, Plan};
use crate::base::{Diagnostics, SourceMap};
use crate::front::lower;
use crate::front::syntax::{self, Input, ParseOptions};
use crate::ir::Module;
use crate::options::{Level, Options, Product};
use crate::target::{Cpu, FloatAbi, Fpu, Inst, Op, Reg, Target};

/// The files of a folder under `tests/`, in order.
pub fn files(folder: &str, extension: &str) -> Vec<PathBuf> {
    let entries = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(folder).read_dir().unwrap();
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|own| own == extension));
    paths.sort();
    paths
}

pub fn options(level: Level) -> Options {
    let target = Target { cpu: Cpu::M4, dsp: true, float_abi: FloatAbi::Soft, fpu: Fpu::None, unaligned: true };
    let product = Product::Object;
    Options {
        product,
        target,
        chip: None,
        level,
        effort: 100,
        seed: 0,
        entry_stack: 1024,
        wipe_allowance: 256,
        stresses_stacks: false,
        debug: false,
        verify: true,
    }
}

pub fn inst(op: Op, defs: &[u32], uses: &[u32]) -> Inst {
    let registers = |numbers: &[u32]| numbers.iter().copied().map(Reg).collect::<Vec<_>>();
    Inst::new(op, &registers(defs), &registers(uses))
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
    after_with(pass, module, &options(level))
}

pub fn after_with(pass: &str, module: &Module, options: &Options) -> Module {
    let (mut module, plan) = (module.clone(), Plan::new(Some(pass), options.level));
    plan.run_on_module(PASSES, &mut module, options).unwrap_or_else(|error| panic!("{error}"));
    module
}
