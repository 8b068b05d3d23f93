//! Optimises the runtime alone, for `-O0`: how long it masks interrupts must not depend on the level.

use rayon::prelude::*;

use crate::ir::{Context, Module};
use crate::middle::opt;
use crate::options::{Level, Options};

pub fn optimise_alone(module: &mut Module, options: &Options) {
    let options = &Options { level: Level::O1, ..options.clone() };
    let (runtime, program): (Vec<_>, Vec<_>) =
        std::mem::take(&mut module.functions).into_iter().partition(|function| function.attributes.runtime);
    module.functions = runtime;
    opt::unbind(module, options);
    opt::inline(module, options);
    let context = Context { globals: &module.globals, options };
    module.functions.par_iter_mut().for_each(|function| opt::thread_jumps(function, &context));
    module.functions.splice(..0, program);
    opt::prune(module, options);
}
