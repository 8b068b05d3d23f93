//! What the unit tests of the passes share: a module from source text, and the module after a pass.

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
    let (mut sources, mut diagnostics) = (SourceMap::default(), Diagnostics::default());
    let program = [syntax::parse_file(input, &ParseOptions::default(), &mut sources, &mut diagnostics)];
    let lowered =
        lower::lower_program(&program, &Default::default(), &options(Level::O0), &mut sources, &mut diagnostics);
    lowered.unwrap_or_else(|| panic!("{:?}", diagnostics.iter().collect::<Vec<_>>())).module
}

pub fn after(pass: &str, module: &Module, level: Level) -> Module {
    let mut module = module.clone();
    pipeline::listing(&mut module, &options(level), pass).unwrap_or_else(|error| panic!("{error}"));
    module
}
