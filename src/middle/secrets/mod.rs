//! Which values and procedures may hold secrets, for the passes that must treat those with care.

mod selections;

pub use selections::find_secret_selections;

use crate::ir::Module;
use crate::options::Options;

pub fn mark_procedures(module: &mut Module, _: &Options) {
    let mut insts = module.functions.iter().flat_map(|function| function.insts.values());
    let has_secrets = insts.any(|inst| inst.op.makes_secret());
    module.functions.iter_mut().for_each(|function| function.attributes.handles_secrets = has_secrets);
}
