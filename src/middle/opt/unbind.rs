//! Removes the `bind` instructions, which tie values to source variables for a debugger and so keep them alive. Each
//! value keeps its variable's name, for listings.

use crate::ir::{InstData, Module, Op, reachable};
use crate::options::Options;

pub fn unbind(module: &mut Module, _: &Options) {
    for function in &mut module.functions {
        for block in reachable(function) {
            for inst in std::mem::take(&mut function.blocks[block].insts) {
                let InstData { op, args, .. } = &function.insts[inst];
                match *op {
                    Op::Bind { .. } if function.is_immediate(args[0]) => {}
                    Op::Bind { variable, .. } => _ = function.value_names[args[0]].get_or_insert(variable),
                    _ => function.blocks[block].insts.push(inst),
                }
            }
        }
    }
}
